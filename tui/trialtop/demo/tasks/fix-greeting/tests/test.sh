#!/bin/sh
expected="Hello, World!"
actual=$(sh greet.sh World)
[ "$actual" = "$expected" ] && echo "PASSED" && exit
echo "FAILED: expected '$expected', got '$actual'"
exit 1
