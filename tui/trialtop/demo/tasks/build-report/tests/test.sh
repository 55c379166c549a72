check "the report names the month" "Report for March" "cat report.txt"
check "the build succeeds" "0" "sh build.sh; echo \$?"
