#!/bin/sh
expected="Report for March"
actual=$(cat report.txt)
[ "$actual" = "$expected" ] && echo "PASSED" && exit
echo "FAILED: expected '$expected', got '$actual'"
exit 1
