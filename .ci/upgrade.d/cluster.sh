# A released cluster, upgraded one process at a time over the same Redis: the servers, then the keeper.

start_service
redis=$(free_address) one=$(free_address) two=$(free_address)
keeper=(keeper --state keeper --store "redis://$redis" --epoch 2s --clearance-window 2s --rate 8)
serve=(serve --to "$service" --store "redis://$redis" --quic --drain 1s)

start redis redis-server --bind "${redis%:*}" --port "${redis#*:}" --save '' --appendonly no \
    --maxmemory-policy noeviction
start keeper "$old" "${keeper[@]}"
run "$old" keeper --state keeper --add-server one
run "$old" keeper --state keeper --add-server two
start one "$old" "${serve[@]}" --state one --listen "$one"
cp one/server.pub released.pub
start two "$new" "${serve[@]}" --state two --listen "$two"
accepts "$one" released.pub
accepts "$two" released.pub

stop one
start one "$new" "${serve[@]}" --state one --listen "$one"
accepts "$one" released.pub

stop keeper
start keeper "$new" "${keeper[@]}"
# Outlast the epochs that the released keeper installed: 6 s ahead, 2 s long, and open for 6 s more.
sleep 15
run "$new" inspect one/server.pub
grep -q ML-KEM-768 out
for key in released.pub one/server.pub; do
    accepts "$one" "$key"
    accepts "$two" "$key"
done
