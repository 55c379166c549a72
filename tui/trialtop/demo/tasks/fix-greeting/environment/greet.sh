echo 'Hello, $1!'
