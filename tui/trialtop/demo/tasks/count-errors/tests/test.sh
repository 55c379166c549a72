#!/bin/sh
expected="3"
actual=$(cat count.txt)
[ "$actual" = "$expected" ] && echo "PASSED" && exit
echo "FAILED: expected '$expected', got '$actual'"
exit 1
