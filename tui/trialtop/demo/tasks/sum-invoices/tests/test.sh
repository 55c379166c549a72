#!/bin/sh
expected="505"
actual=$(cat total.txt)
[ "$actual" = "$expected" ] && echo "PASSED" && exit
echo "FAILED: expected '$expected', got '$actual'"
exit 1
