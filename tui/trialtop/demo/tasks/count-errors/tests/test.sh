check "the count is right" "3" "cat count.txt"
check "it is one line" "1" "grep -c . count.txt"
