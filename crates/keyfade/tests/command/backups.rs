//! Backups that forget, and changing a passphrase.

use std::fs;

use super::*;

fn key_with_files(options: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("old", "old\n");
    scratch.write("new", "new\n");
    let keygen = format!("keygen -o key --window never --interval 2y {options}");
    with_passphrase(&scratch, "old", &keygen).ends(0, "");
    for name in ["a", "b"] {
        scratch
            .run(&format!("keyfade encrypt -R key/recipient.txt -o {name}"), b"text")
            .ends(0, "");
    }
    scratch
}

fn with_passphrase(scratch: &Scratch, file: &str, arguments: &str) -> Ran {
    let variables = format!("KEYFADE_PASSPHRASE_FILE={file} KEYFADE_NEW_PASSPHRASE_FILE=new");
    scratch.run(&format!("env {variables} keyfade {arguments}"), b"")
}

fn opens(scratch: &Scratch, key: &str) -> [i32; 2] {
    ["a", "b"].map(|file| scratch.keyfade(&format!("decrypt -i {key} {file}")).code)
}

#[test]
fn a_refreshed_backup_has_forgotten_and_its_earlier_key_file_is_dead() {
    let scratch = key_with_files("");
    scratch.keyfade("backup -i key -o spare").ends(0, "same filesystem");
    scratch.keyfade("decrypt -i spare a").ends(2, "restore it before");
    assert!(scratch.keyfade("inspect spare").text().contains("a backup"));
    let earlier = fs::read(scratch.path("spare/key")).unwrap();

    scratch.keyfade("forget -i key a").ends(0, "spare\" still reads");
    assert!(scratch.keyfade("inspect key").text().contains("behind the key"));
    scratch.keyfade("restore spare -o stale").ends(0, "readable again");
    scratch.keyfade("restore spare -o caught-up --journal key/journal.txt").ends(0, "");
    assert_eq!([opens(&scratch, "stale"), opens(&scratch, "caught-up")], [[0, 0], [4, 0]]);

    scratch.keyfade("backup -i key --refresh").ends(0, "refreshed");
    assert!(!scratch.keyfade("forget -i key a").ends(0, "").stderr.contains("still reads"));
    // Without any journal, only the key's own mathematics can refuse the file.
    fs::rename(scratch.path("spare/journal.txt"), scratch.path("journal")).unwrap();
    scratch.keyfade("restore spare -o fresh").ends(0, "");
    assert_eq!(opens(&scratch, "fresh"), [4, 0]);
    scratch.write("spare/key", earlier);
    scratch.keyfade("restore spare -o never").ends(5, "does not open with its anchor");

    scratch.keyfade("backup -i key -o spare").ends(0, "");
    scratch.keyfade("restore spare -o repaired").ends(0, "");
    scratch.keyfade("backup -i stale -o spare").ends(2, "forgotten more than this key");
}

#[test]
fn nothing_is_overwritten_and_an_absent_medium_is_not_replaced() {
    let scratch = key_with_files("");
    scratch.keygen("other", "--window never --interval 2y");
    scratch.keyfade("backup -i key -o spare").ends(0, "");
    scratch.keyfade("backup -i other -o spare").ends(2, "another key's backup");
    scratch.keyfade("backup -i key -o other").ends(1, "already holds a key");
    scratch.keyfade("backup -i key -o key/inside").ends(2, "inside");
    scratch.keyfade("restore spare -o other").ends(1, "already holds a key");
    scratch.keyfade("restore other -o copy").ends(2, "not a backup");
    scratch.keyfade("forget -i other --tag x --yes").ends(0, "");
    scratch.keyfade("restore spare -o copy --journal other/journal.txt").ends(3, "another key");
    assert!(!scratch.path("copy").exists());

    fs::rename(scratch.path("spare"), scratch.path("unmounted")).unwrap();
    scratch.keyfade("forget -i key a").ends(0, "still reads");
    scratch.keyfade("backup -i key --refresh").ends(0, "not attached");
    scratch.keyfade("backup -i key -o spare").ends(2, "attach its medium");
    scratch.keyfade("backup -i key --drop spare").ends(0, "");
    assert!(!scratch.keyfade("forget -i key b").ends(0, "").stderr.contains("still reads"));
}

#[test]
fn a_new_passphrase_replaces_the_old_in_the_key_and_then_in_its_backup() {
    let scratch = key_with_files("--passphrase");
    let run = |file, arguments| with_passphrase(&scratch, file, arguments);
    run("old", "backup -i key -o spare").ends(0, "");
    run("new", "passphrase -i key").ends(1, "not the passphrase");
    run("old", "passphrase -i key").ends(0, "the new passphrase");
    run("old", "decrypt -i key a").ends(1, "not the passphrase");
    run("new", "backup -i key --refresh").ends(0, "refreshed");
    run("old", "restore spare -o copy").ends(1, "not the passphrase");
    run("new", "restore spare -o copy").ends(0, "");
    run("old", "decrypt -i copy a").ends(1, "not the passphrase");
    run("new", "passphrase -i copy --remove").ends(0, "no passphrase");
    assert_eq!(opens(&scratch, "copy"), [0, 0]);
    run("new", "passphrase -i spare").ends(2, "is a backup");
}

#[test]
fn a_restored_key_knows_of_every_backup_and_repairs_a_damaged_one() {
    let scratch = key_with_files("");
    scratch.keyfade("backup -i key -o a/below-a-file").ends(1, "");
    for name in ["first", "second"] {
        scratch.keyfade(&format!("backup -i key -o {name}")).ends(0, "");
    }
    scratch.keyfade("restore first -o copy").ends(0, "");
    let warnings = scratch.keyfade("forget -i copy a").ends(0, "second\" still reads").stderr;
    assert!(!warnings.contains("below-a-file"));
    fs::remove_file(scratch.path("second/anchor")).unwrap();
    scratch.keyfade("backup -i copy --refresh").ends(0, "");
    scratch.keyfade("restore second -o last").ends(0, "");
    assert_eq!(opens(&scratch, "last"), [4, 0]);
}
