# A single server's state and a client's cache across the upgrade, with each client against each
# server.

start_service
address=$(free_address)
serve=(serve --listen "$address" --to "$service" --quic --server-name localhost --drain 1s)

# The memory store loses its slots in a restart, so its epochs are short. `bfe` stands for the schemes
# with a master key for each epoch, of which it is the cheapest.
for scheme in tb-bfe bfe; do
    options=(--state "$scheme" --scheme "$scheme" --epoch 2s --clearance-window 2s --rate 8)
    start server "$old" "${serve[@]}" "${options[@]}"
    cp "$scheme/server.pub" released.pub
    accepts "$address" released.pub
    stop server
    start server "$new" "${serve[@]}" "${options[@]}"
    accepts "$address" released.pub
    run "$new" inspect "$scheme/server.pub"
    grep -q ML-KEM-768 out
    accepts "$address" "$scheme/server.pub"
    stop server
done

# This epoch outlasts the check, so early data after the restart needs the released slot file.
options=(--store file --epoch 1h --rate 0.1)
fetched=("$address" --ca state/cert.pem --server-name localhost --cache cache)
stock=(openssl s_client -connect "$address" -tls1_3 -psk_session ticket/session.pem -early_data request -ign_eof)
start server "$old" "${serve[@]}" --state state "${options[@]}"
cp state/server.pub released.pub
accepts "$address" released.pub
run "$old" connect "${fetched[@]}" <request
run "$old" ticket --server-key released.pub -o ticket
run "${stock[@]}" -psk_identity "$(cat ticket/identity)"
grep -q 'Early data was accepted' out
stop server

start server "$new" "${serve[@]}" --state state "${options[@]}"
accepts "$address" released.pub
# This client has no server.pub, so its first flight needs the key in the released cache.
is_accepted "$new" "${fetched[@]}" || fail "the released cache was not used: $(cat err)"
# The flight that the released server accepted is still spent.
exits 1 "${stock[@]}" -psk_identity "$(cat ticket/identity)"
grep -q 'Early data was rejected' out
stop server

# Released clients also work with a server that never ran the release.
start server "$new" "${serve[@]}" --state fresh "${options[@]}"
accepts "$address" fresh/server.pub
stop server

# A move to a CA's certificate strands no released client that pins the self-signed one.
certify=(openssl req -x509 -newkey ed25519 -nodes)
run "${certify[@]}" -subj /CN=root -keyout ca-key.pem -out ca.pem
run "${certify[@]}" -subj /CN=localhost -addext subjectAltName=DNS:localhost -CA ca.pem -CAkey ca-key.pem \
    -keyout issued-key.pem -out issued.pem
start server "$new" "${serve[@]}" --state state "${options[@]}" --cert issued.pem --cert-key issued-key.pem
run "$old" connect "$address" --server-key released.pub --no-early-data --cache pinned <request
run "$new" connect "$address" --server-name localhost --ca ca.pem --cache issued <request
stop server

# A released server never gets a proof, which it would pass to its service.
start server "$old" "${serve[@]}" --state anonymous "${options[@]}"
run "$new" connect "$address" --server-key anonymous/server.pub --cert issued.pem --cert-key issued-key.pem \
    --cache certified <request
grep -q '200 OK' out
stop server
