# What the demo's tests are written with. It prints TAP, as many test runners do.
count=0 status=0

# check NAME EXPECTED COMMAND
check() {
    count=$((count + 1))
    actual=$(sh -c "$3" 2>&1 | tr '\n' ' ')
    actual=${actual% }
    [ "$actual" = "$2" ] && echo "ok $count - $1" && return
    echo "not ok $count - $1"
    [ "$2" ] && echo "# expected '$2', got '$actual'" || echo "# unexpected: $actual"
    status=1
}
