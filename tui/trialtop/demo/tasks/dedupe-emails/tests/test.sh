check "every line is an address" "0" "grep -vc @ unique.txt"
check "no line comes twice" "" "uniq -d unique.txt"
check "the lines are sorted" "" "sort -c unique.txt"
check "the addresses are in lower case" "" "grep '[A-Z]' unique.txt"
