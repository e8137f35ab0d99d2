# A released authority with its register, and its members' keys, credentials and invitations.

address=$(free_address)
fetch=(authority fetch "$address" --authority org.pub)

run "$old" authority init -o org --period 100y
cp org/authority.pub org.pub
run "$old" encrypt --authority org.pub --to ann --to bob --to cat -o before-rotation plain
run "$old" authority rotate org --scheme boneh-franklin
run "$old" authority issue org offline -o offline.key
for member in ann bob cat dan revoked; do
    run "$old" authority invite org "$member" -o "$member.invitation"
done

start service "$old" authority serve org --listen "$address"
run "$old" "${fetch[@]}" --invitation ann.invitation -o ann.key
run "$old" "${fetch[@]}" --invitation revoked.invitation -o revoked.key
run "$new" "${fetch[@]}" --invitation dan.invitation -o dan.key
run "$new" "${fetch[@]}" -o dan.key
stop service
run "$old" authority revoke org revoked
run "$old" encrypt --authority org.pub --to ann --to offline -o after-rotation plain
run "$old" sign -i ann.key -o signature plain
run "$old" recipient --authority org.pub --to ann
mv out ann.recipient
run "$old" authority list org --json
mv out members

run "$new" authority list org --json
python3 - <<'PYTHON'
import json

before, after = ([json.loads(line) for line in open(name)] for name in ["members", "out"])
assert len(before) == 6 and all(a.items() <= b.items() for a, b in zip(before, after, strict=True))
PYTHON
opens "$new" decrypt -i ann.key before-rotation
opens "$new" decrypt -i offline.key after-rotation
run "$new" verify --authority org.pub --from ann --signature signature plain
run "$new" sign -i ann.key -o new-signature plain
run "$old" verify --authority org.pub --from ann --signature new-signature plain
run "$new" encrypt -R ann.recipient -o by-recipient plain
opens "$old" decrypt -i ann.key by-recipient

# The register has a hash of each released key, so this fails unless the same key comes out.
run "$new" authority issue org offline -o again.key
opens "$new" decrypt -i again.key after-rotation

run "$new" authority rotate org
run "$new" encrypt --authority org/authority.pub --to ann --to bob --to cat --to dan -o newest plain
start service "$new" authority serve org --listen "$address"
run "$old" "${fetch[@]}" -o dan.key
# The released fetch stores the keys without their edition.
cmp org.pub <(tail -1 org/authority.pub)
run "$old" "${fetch[@]}" --invitation bob.invitation -o bob.key
run "$new" "${fetch[@]}" --invitation cat.invitation -o cat.key
run "$new" "${fetch[@]}" -o ann.key
for reader in "$old" "$new"; do
    opens "$reader" decrypt -i dan.key newest
    for member in ann bob cat; do
        opens "$reader" decrypt -i "$member.key" before-rotation
        opens "$reader" decrypt -i "$member.key" newest
    done
    exits 1 "$reader" "${fetch[@]}" -o revoked.key
    grep -q 'is revoked' err
    exits 1 "$reader" "${fetch[@]}" --invitation ann.invitation -o second.key
    grep -q 'has been used' err
done
stop service

printf '%s\n' ann bob cat offline revoked eve >today
run "$new" authority sync org --list today -o invitations --yes
diff <(tr -s ' ' <out) <(printf '%s\n' 'joins eve' 'leaves dan' 'barred revoked')
