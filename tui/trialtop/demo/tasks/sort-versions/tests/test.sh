#!/bin/sh
expected="1.2.0 1.9.1 1.10.0"
actual=$(cat sorted.txt | xargs)
[ "$actual" = "$expected" ] && echo "PASSED" && exit
echo "FAILED: expected '$expected', got '$actual'"
exit 1
