check "the oldest comes first" "1.2.0 1.9.1 1.10.0" "cat sorted.txt"
