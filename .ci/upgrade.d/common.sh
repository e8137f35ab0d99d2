# Functions for the checks. Each check runs in a subshell, in an empty directory of its own.

set -E
trap 'echo "failed at ${BASH_SOURCE[0]##*/}:$LINENO: $BASH_COMMAND" >&2' ERR
trap 'kill -9 $(jobs -p) 2>/dev/null || true' EXIT
exec </dev/null

old=$released/keyfade new=$current/keyfade

fail() {
    echo "failed at $(caller 1): $*" >&2
    exit 1
}

# exits CODE COMMAND...: its standard output goes to the file `out`, and its messages to `err`.
exits() {
    local status=0
    timeout 120 "${@:2}" >out 2>err || status=$?
    [[ $status == "$1" ]] || fail "exit $status, not $1, from ${*:2}: $(cat err)"
}

run() { exits 0 "$@"; }

# opens COMMAND...: it prints exactly the file `plain`.
opens() {
    run "$@"
    cmp -s out plain || fail "wrong output from $*"
}
head -c 100000 /dev/urandom >plain

free_address() {
    python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print("%s:%d" % s.getsockname())'
}

# start NAME COMMAND...: runs a server until `stop NAME`, and waits until it is ready.
declare -A running
start() {
    local deadline=$((SECONDS + 120))
    : >"$1.log"
    "${@:2}" >>"$1.log" 2>&1 &
    running[$1]=$!
    until grep -qE 'listening on|keeping the cluster|Serving HTTP|Ready to accept' "$1.log"; do
        kill -0 "${running[$1]}" 2>/dev/null && ((SECONDS < deadline)) || fail "${*:2}: $(cat "$1.log")"
        sleep 0.1
    done
}

stop() {
    kill "${running[$1]}"
    wait "${running[$1]}" || fail "$1 did not stop cleanly: $(cat "$1.log")"
}

# Starts the HTTP service that stands behind the servers, at $service.
start_service() {
    service=$(free_address)
    printf 'GET / HTTP/1.0\r\n\r\n' >request
    start service python3 -u -m http.server --bind "${service%:*}" "${service#*:}"
}

# is_accepted PROGRAM ARGUMENT...: whether one `connect` gets its request through as early data.
is_accepted() {
    timeout 120 "$1" connect "${@:2}" <request >out 2>err &&
        grep -q 'early data accepted' err && grep -q '200 OK' out
}

# accepts ADDRESS SERVER_PUB: both clients get early data through, over TCP and QUIC. A restarted
# server may need an epoch first. No try has a cache, which would hide a change of the server's key.
accepts() {
    local client transport deadline=$((SECONDS + 60))
    for client in "$old" "$new"; do
        for transport in "" --quic; do
            until is_accepted "$client" "$1" $transport --server-key "$2" --cache "$(mktemp -d -p .)"; do
                ((SECONDS < deadline)) || fail "no early data for $client $transport: $(cat err)"
                sleep 0.5
            done
        done
    done
}

# Prints the flags with which rustc and rustdoc find these libraries in the working tree's build.
link_flags() {
    python3 - "$scratch/artifacts.json" "$@" <<'PYTHON'
import json, sys

messages = [json.loads(line) for line in open(sys.argv[1])]
libraries = {
    message["target"]["name"]: name
    for message in messages
    for name in message.get("filenames", [])
    if name.endswith(".rlib")
}
for name in sys.argv[2:]:
    print(f"--extern={name}={libraries[name]}")
for message in messages:
    for path in message.get("linked_paths", []):
        print(f"-L{path}")
PYTHON
    echo "-Ldependency=$current/deps"
}
