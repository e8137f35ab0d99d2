# Keys, files, tags and journals that the released programs made.

echo 'a passphrase' >passphrase
export KEYFADE_PASSPHRASE_FILE=$PWD/passphrase

while read -r -u 3 key options; do
    run "$old" keygen -o "$key" $options
    encrypt=("$old" encrypt -R "$key/recipient.txt")
    for file in kept forgotten later; do
        run "${encrypt[@]}" -o "$key.$file" plain
    done
    run "${encrypt[@]}" --tag 'Case 1' -o "$key.tag-forgotten" plain
    run "${encrypt[@]}" --tag 'Case  2' --armor -o "$key.tag-later" plain
    run "$old" forget -i "$key" "$key.forgotten"
    run "$old" forget -i "$key" --tag 'case 1' --yes

    run "$new" inspect "$key"
    decrypt=("$new" decrypt -i "$key" --keep)
    opens "${decrypt[@]}" "$key.later"
    opens "${decrypt[@]}" "$key.tag-later"
    run "$new" forget -i "$key" "$key.later"
    run "$new" forget -i "$key" --tag 'Case  2' --yes
    for file in forgotten tag-forgotten later tag-later; do
        exits 4 "${decrypt[@]}" "$key.$file"
    done
    opens "${decrypt[@]}" "$key.kept"

    # Senders upgrade at other times than the key's owner.
    for sender in "$old" "$new"; do
        run "$sender" encrypt -R "$key/recipient.txt" plain
        mv out sent
        opens "${decrypt[@]}" sent
    done
done 3<<KEYS
classic --window 30d
locked --window never --passphrase
anchored --window never --anchor $PWD/external-anchor
post-quantum --window never --post-quantum
read-once --window 30d --read-once
KEYS

run "$new" decrypt -i read-once -o received read-once.kept
cmp received plain
exits 4 "$new" decrypt -i read-once -o again read-once.kept

# A restored backup catches up from a released journal.
run "$old" keygen -o live --window never
cp -a live backup
run "$old" encrypt -i live -o kept plain
run "$old" encrypt -i live -o by-file plain
run "$old" encrypt -i live --tag case -o by-tag plain
run "$old" forget -i live by-file
run "$old" forget -i live --tag case --yes
opens "$new" decrypt -i backup by-file
run "$new" forget -i backup --journal live/journal.txt --yes
exits 4 "$new" decrypt -i backup by-file
exits 4 "$new" decrypt -i backup by-tag
opens "$new" decrypt -i backup kept

# age reads a released identity file, and a file made with a released tagged recipient.
run "$old" recipient live --tag staging
run env PATH="$released:$PATH" "$CURRENT_AGE" -r "$(cat out)" -o by-age plain
opens env PATH="$current:$PATH" "$CURRENT_AGE" -d -i live/identity.txt by-age
run "$new" forget -i live --tag staging --yes
exits 4 "$new" decrypt -i live by-age

# A released key takes a backup and a new passphrase, and its files and journal work in a batch.
run "$new" inspect live/journal.txt
grep -q '(no date)' out
run "$new" inspect -i live --none-opens by-file by-tag
run "$new" backup -i locked -o spare
run "$new" restore spare -o restored --journal locked/journal.txt
run "$new" passphrase -i restored --remove
exits 4 "$new" decrypt -i restored --into folder locked.forgotten locked.kept
cmp folder/locked.kept plain
