//! Slips that must cost nothing.

use std::fs;

use super::*;

#[test]
fn no_output_replaces_a_certificate_key_a_public_key_or_a_journal() {
    let scratch = Scratch::new();
    drop(scratch.serve(&echo(), ""));
    scratch.keygen("key", "--window 1d");
    scratch.run("keyfade forget -i key --tag old --yes", b"").ends(0, "");
    scratch.run("keyfade authority init -o org --scheme boneh-franklin", b"").ends(0, "");
    for name in
        ["state/spare-cert-key.pem", "state/server.pub", "org/authority.pub", "key/journal.txt"]
    {
        let before = fs::read(scratch.path(name)).unwrap();
        scratch
            .run(&format!("keyfade encrypt -i key -o {name}"), b"text")
            .ends(1, "never overwritten");
        assert_eq!(fs::read(scratch.path(name)).unwrap(), before);
    }
}

#[test]
fn a_directory_with_something_else_in_it_is_left_as_it_is() {
    let scratch = Scratch::new();
    scratch.keygen("key", "--window 1d");
    fs::create_dir_all(scratch.path("notes/old")).unwrap();
    let listing = || scratch.run("ls . key notes", b"").text();
    let before = listing();
    for (line, code, message) in [
        ("serve --listen 127.0.0.1:0 --to 127.0.0.1:1 --state key", 2, "but not a server's"),
        ("keeper --store redis://127.0.0.1:1 --state key", 2, "but not a server's"),
        ("authority init -o notes", 1, "is not empty"),
        ("group init -o notes --users 5", 1, "is not empty"),
        ("keygen -o new --window 6M", 2, "mo for months"),
        ("encrypt -R key", 1, "name a file in it"),
        ("forget -i key --tag old --dry-run", 0, "nothing has changed"),
    ] {
        scratch.run(&format!("keyfade {line}"), b"").ends(code, message);
    }
    assert_eq!(listing(), before);
}

#[test]
fn a_key_that_could_not_be_written_is_not_recorded() {
    let scratch = Scratch::new();
    fs::write(scratch.path("names"), "ecu-16\n\ndevice\necu-17\n").unwrap();
    fs::write(scratch.path("address"), "ann@example.com\n").unwrap();
    for (line, code, message) in [
        ("group init -o club --users 9", 0, ""),
        ("group issue club 5 -o names", 2, "exists"),
        ("group issue club 5 -o -", 2, "name a file"),
        ("group issue club 6 -o missing/6.key", 1, "cannot write"),
        ("encrypt --group club/group.pub --except address -o file", 5, "line 1"),
        ("authority init -o org --scheme boneh-franklin", 0, ""),
        ("authority issue org eve -o missing/eve.key", 1, "cannot write"),
        ("authority issue org --list names -o keys", 5, "line 1: it stands above the heading"),
    ] {
        scratch.run(&format!("keyfade {line}"), b"").ends(code, message);
    }
    for line in ["keyfade group list club --json", "keyfade authority list org --json"] {
        assert_eq!(scratch.run(line, b"").ends(0, "").text(), "");
    }
}

#[test]
fn a_key_of_the_wrong_kind_is_wrong_usage_unless_it_just_fails_to_open_the_file() {
    let scratch = Scratch::new();
    scratch.keygen("key", "--window 1d");
    for (line, code, message) in [
        ("authority init -o org --scheme boneh-franklin", 0, ""),
        ("authority issue org ann -o ann.key", 0, ""),
        ("group init -o club --users 4", 0, ""),
        ("group issue club 1 -o 1.key", 0, ""),
        ("encrypt -i key -o file.age", 0, ""),
        ("encrypt --group club/group.pub -o file.kf", 0, ""),
        ("decrypt -i ann.key file.age", 3, "not for this key"),
        ("decrypt -i 1.key file.age", 3, "a group's key"),
        ("decrypt -i key --group club/group.pub file.kf", 3, "not the key of a group's user"),
        ("decrypt -i club --group club/group.pub file.kf", 2, "keyfade group issue"),
        ("decrypt -i club file.age", 2, "keyfade group issue"),
        ("encrypt -i org", 2, "is an authority"),
        ("encrypt -i 1.key", 2, "a group's key"),
        ("sign -i 1.key", 2, "a group's key"),
        ("sign -i key", 2, "not a key from an authority"),
        ("forget -i ann.key file.age", 2, "keyfade keygen"),
        ("recipient club", 2, "is a group"),
    ] {
        scratch.run(&format!("keyfade {line}"), b"text").ends(code, message);
    }
}
