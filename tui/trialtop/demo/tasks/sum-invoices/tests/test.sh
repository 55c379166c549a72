check "the total is right" "505" "cat reports/total.txt"
check "it is one line" "1" "grep -c . reports/total.txt"
