# Released groups with their registers, keys and files: one numbered, one named and one that traces.

while read -r -u 3 group member revoked late options; do
    printf '%s\n' "$member" "$revoked" "$late" >"$group.members"
    encrypt=(encrypt --group "$group/group.pub" --members "$group.members")
    decrypt=(decrypt --group "$group/group.pub" -i)

    run "$old" group init -o "$group" $options
    run "$old" group issue "$group" "$member" -o "$group.member"
    run "$old" group issue "$group" "$revoked" -o "$group.revoked"
    run "$old" "${encrypt[@]}" -o "$group.before" plain
    run "$old" group revoke "$group" "$revoked"

    run "$new" group list "$group"
    grep -q "$revoked" out
    run "$new" group issue "$group" "$late" -o "$group.late"
    run "$new" "${encrypt[@]}" -o "$group.after" plain
    for reader in "$old" "$new"; do
        for key in member late; do
            opens "$reader" "${decrypt[@]}" "$group.$key" "$group.before"
            opens "$reader" "${decrypt[@]}" "$group.$key" "$group.after"
        done
        opens "$reader" "${decrypt[@]}" "$group.revoked" "$group.before"
        exits 3 "$reader" "${decrypt[@]}" "$group.revoked" "$group.after"
    done

    # The released register and public file take a roster and an edition.
    cp "$group/group.pub" "$group.released"
    printf '%s\n' ann@example.com dan@example.com >"$group.today"
    run "$new" group sync "$group" --list "$group.today" -o "$group.keys" --yes --max-leavers 1
    run "$new" encrypt --group "$group/group.pub" --members "$group.today" -o "$group.synced" plain
    opens "$old" decrypt --group "$group.released" -i "$group.keys/dan@example.com.key" "$group.synced"
    exits 3 "$new" "${decrypt[@]}" "$group.revoked" "$group.synced"
    exits 4 "$new" encrypt --group "$group.released" --members "$group.members" plain
done 3<<GROUPS
club 17 42 99 --users 100
staff ann@example.com bob@example.com cat@example.com --max-recipients 8
shows 3 11 14 --users 16 --scheme augbe
GROUPS
