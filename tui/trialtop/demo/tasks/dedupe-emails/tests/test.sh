#!/bin/sh
expected="admin@example.com help@example.com sales@example.com"
actual=$(xargs <unique.txt)
[ "$actual" = "$expected" ] && echo "PASSED" && exit
echo "FAILED: expected '$expected', got '$actual'"
exit 1
