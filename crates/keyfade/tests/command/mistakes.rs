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
        ("encrypt -i key -o key/journal.txt", 2, "inside the key"),
        ("encrypt -i key -o key/recipient.txt", 2, "inside the key"),
        ("forget -i key --dry-run", 2, "name files"),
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

#[test]
fn a_message_that_was_read_once_is_replaced_only_by_force() {
    let scratch = Scratch::new();
    scratch.keygen("box", "--window 30d --read-once");
    scratch.keygen("key", "--window 30d");
    for (key, name) in [("box", "a"), ("box", "b"), ("key", "c")] {
        let line = format!("keyfade encrypt -i {key} -o {name}.age");
        scratch.run(&line, name.as_bytes()).ends(0, "");
    }
    fs::write(scratch.path("tip"), "").unwrap();
    std::os::unix::fs::symlink("tip", scratch.path("link")).unwrap();
    for (options, code, contents) in [
        ("-i box -o tip a.age", 0, "a"),
        ("-i box -o tip b.age", 2, "a"),
        ("-i box -o link b.age", 2, "a"),
        ("-i box --keep -o tip b.age", 2, "a"),
        ("-i key --forget -o tip c.age", 2, "a"),
        ("-i box --force -o tip b.age", 0, "b"),
        ("-i key -o tip c.age", 0, "c"),
        // Equal contents lose nothing.
        ("-i key --forget -o tip c.age", 0, "c"),
    ] {
        let message = if code == 2 { "--force" } else { "" };
        scratch.run(&format!("keyfade decrypt {options}"), b"").ends(code, message);
        assert_eq!(fs::read_to_string(scratch.path("tip")).unwrap(), contents, "{options}");
    }
}

#[test]
fn no_command_writes_over_its_own_input() {
    let scratch = Scratch::new();
    scratch.keygen("key", "--window never");
    let shell = |line: &str| {
        fs::write(scratch.path("script"), line).unwrap();
        scratch.run("sh -e script", b"")
    };
    shell(
        "echo text > plain; keyfade encrypt -i key -o file plain; ln -s file soft; ln file hard
        cp key/recipient.txt to; keyfade group init -o club --users 3; echo 1 > list
        keyfade authority init -o org --scheme boneh-franklin; keyfade authority issue org a -o a",
    )
    .ends(0, "");
    let contents = || shell("cat plain file to list key/key").stdout;
    let before = contents();
    for line in [
        "keyfade encrypt -i key -o plain plain",
        "keyfade encrypt -i key -o ./plain < plain",
        "keyfade encrypt -i key plain >> plain",
        "keyfade encrypt -i key -o /dev/stdout plain >> plain",
        "keyfade encrypt -R to -o to plain",
        "keyfade encrypt --group club/group.pub --members list -o list plain",
        "keyfade decrypt -i key --forget --force -o soft file",
        "keyfade decrypt -i key -o hard soft",
        "keyfade decrypt -i key --forget < file >> hard",
        "keyfade decrypt -i key file >> key/key",
        "KEYFADE_PASSPHRASE_FILE=plain keyfade encrypt -p -o plain list",
        "keyfade sign -i a < plain >> plain",
        "keyfade inspect file >> file",
        "keyfade forget -i key --tag t --dry-run file >> file",
        "keyfade-gpg -e -r $(cat to) -o plain plain",
        "KEYFADE_IDENTITY=key keyfade-gpg -d -o soft file",
    ] {
        shell(line).ends(2, "inputs are never overwritten");
    }
    assert!(contents() == before);
    scratch.run("keyfade decrypt -i key file", b"").ends(0, "");
}

#[test]
fn no_file_is_made_that_a_key_at_hand_would_never_open() {
    let scratch = Scratch::new();
    let recipient = scratch.keygen("key", "--window never");
    let tagged = scratch.run("keyfade recipient key/recipient.txt --tag t", b"").ends(0, "").text();
    scratch.run("keyfade forget -i key --tag t --yes", b"").ends(0, "");
    for line in [
        "keyfade encrypt -i key --tag T -o file".into(),
        format!("keyfade encrypt -i key/identity.txt -r {tagged} -o file"),
        "keyfade recipient key --tag T".into(),
        format!("env KEYFADE_IDENTITY=key keyfade-gpg -e -r {tagged} -o file"),
    ] {
        assert!(scratch.run(&line, b"text").ends(4, "would never open").stdout.is_empty());
    }
    assert!(!scratch.path("file").exists());

    fs::write(scratch.path("key/recipient.txt"), scratch.keygen("other", "--window 1d")).unwrap();
    let file = scratch.run("keyfade encrypt -i key", b"text").ends(0, "was replaced").stdout;
    assert_eq!(scratch.run("keyfade recipient key", b"").text().trim(), recipient);
    scratch.run("keyfade decrypt -i key", &file).ends(0, "");
}

#[test]
fn a_damaged_copy_is_forgotten_only_by_its_own_flag() {
    let scratch = Scratch::new();
    scratch.keygen("key", "--window never");
    let file = scratch.run("keyfade encrypt -i key", &[7; 300_000]).ends(0, "").stdout;
    fs::write(scratch.path("part"), [&file[..100_000], b"junk"].concat()).unwrap();
    for options in ["", "--yes"] {
        scratch.run(&format!("keyfade forget -i key part {options}"), b"").ends(5, "damaged");
    }
    scratch.run("keyfade decrypt -i key", &file).ends(0, "");
    scratch.run("keyfade forget -i key part --header-only", b"").ends(0, "forgot \"part\"");
    scratch.run("keyfade decrypt -i key", &file).ends(4, "");
}

#[test]
fn no_option_is_silently_ignored() {
    let scratch = Scratch::new();
    let dependent = ["--authority a", "--at now", "--signer f", "--members m", "--except e"];
    let others = ["--column c", "--where a=b", "--except-column c", "--allow-unknown"];
    let mut lines = Vec::new();
    for target in ["--group g", "-p", "-r r", "-i k"] {
        let is_needless = |it: &&str| target != "--group g" || !it.ends_with(['m', 'e']);
        let options = dependent.into_iter().filter(is_needless).chain(others);
        lines.extend(options.map(|option| format!("encrypt {target} {option}")));
    }
    lines.extend(
        [
            "encrypt --group g --tag t",
            "encrypt --group g --armor",
            "encrypt --authority a --to ann --signer f",
            "decrypt --group g",
            "decrypt --group g -i k --forget",
            "decrypt -i k --force",
            "decrypt -i k --remove file",
            "decrypt -i k --into d -o o file",
            "encrypt --authority a --to ann --except e",
            "inspect --none-opens file",
            "forget -i k --tag t --header-only",
            "forget -i k --expired --header-only",
            "forget -i k --expired --tag t",
            "forget -i k --journal j file",
            "recipient k --authority a",
            "recipient k --at now",
            "recipient --authority a --to ann --valid-for 1d",
        ]
        .map(String::from),
    );
    for line in lines {
        let ran = scratch.run(&format!("setsid -w keyfade {line}"), b"");
        let is_explained =
            ["--help", " needs ", " need --"].iter().any(|it| ran.stderr.contains(it));
        assert!(ran.code == 2 && is_explained, "{line}: {ran:?}");
    }
}

#[test]
fn a_file_is_not_forgotten_if_the_pipe_s_reader_leaves_it_unread() {
    let scratch = Scratch::new();
    scratch.keygen("key", "--window never --interval 2y");
    scratch.run("keyfade encrypt -i key -o file", b"text").ends(0, "");
    let mut child = scratch.command("keyfade decrypt -i key --forget file").spawn().unwrap();
    // One byte shows that all four are in the pipe, so that no write fails.
    std::io::Read::read_exact(&mut child.stdout.take().unwrap(), &mut [0]).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(1));
    assert_eq!(scratch.keyfade("decrypt -i key --forget file").ends(0, "").text(), "text");
}
