check "it greets a name" "Hello, World!" "sh greet.sh World"
check "it greets a name with a space" "Hello, Ada Lovelace!" "sh greet.sh 'Ada Lovelace'"
