//! Stale public files and registers.

use std::fs;

use super::*;

/// The kind, how to make one, how to change it, and how to encrypt with the file `copy`.
const KINDS: [[&str; 4]; 2] = [
    ["group", "--users 4", "revoke dir 2 --allow-unknown", "encrypt --group copy"],
    ["authority", "--scheme boneh-franklin", "rotate dir", "encrypt --authority copy --to ann"],
];

#[test]
fn a_sender_refuses_a_public_file_older_than_one_that_it_has_seen() {
    for [kind, options, change, encrypt] in KINDS {
        let scratch = Scratch::new();
        let public = || fs::read(scratch.path(&format!("dir/{kind}.pub"))).unwrap();
        let send = |file: &[u8], sender: &str| {
            scratch.write("copy", file);
            scratch.run(
                &format!("env XDG_CACHE_HOME={} keyfade {encrypt}", scratch.path(sender).display()),
                b"",
            )
        };
        scratch.keyfade(&format!("{kind} init -o dir {options}")).ends(0, "");
        let first = public();
        scratch.run("cp -a dir backup", b"").ends(0, "");
        scratch.keyfade(&format!("{kind} {change}")).ends(0, "");
        send(&first, "cache").ends(4, "old copy");
        send(&first, "sender").ends(0, "");
        send(&public(), "sender").ends(0, "");
        send(&first, "sender").ends(4, "serial number 2");
        assert!(scratch.keyfade("inspect dir").text().contains("serial number 2"));

        // On a new machine, a restored directory that is changed makes a rival edition.
        fs::remove_dir_all(scratch.path("dir")).unwrap();
        fs::remove_dir_all(scratch.path("cache")).unwrap();
        fs::rename(scratch.path("backup"), scratch.path("dir")).unwrap();
        scratch.keyfade(&format!("{kind} {}", change.replace('2', "3"))).ends(0, "");
        send(&public(), "sender").ends(5, "contradicts");
        // No serial number makes up for a master key that was replaced.
        scratch.keyfade(&format!("{kind} publish dir --serial 10")).ends(0, "serial number 10");
        send(&public(), "sender").ends(if kind == "group" { 0 } else { 5 }, "");
    }
}

#[test]
fn a_sender_who_knows_of_a_theft_refuses_whatever_the_thief_publishes() {
    let scratch = Scratch::new();
    let send =
        |from| scratch.keyfade(&format!("encrypt --authority {from}/authority.pub --to ann"));
    scratch.keyfade("authority init -o dir --scheme boneh-franklin").ends(0, "");
    scratch.run("cp -a dir loot", b"").ends(0, "");
    scratch.keyfade("authority rotate dir --stolen").ends(0, "");
    for (change, code) in [
        ("publish loot --serial 10", 4),
        ("rotate loot", 5),
        ("rotate loot", 5),
        ("rotate loot --stolen", 5),
    ] {
        scratch.keyfade(&format!("authority {change}")).ends(0, "would refuse");
        send("loot").ends(code, "");
        send("dir").ends(0, "");
    }
    scratch.keyfade("authority rotate dir").ends(0, "");
    send("dir").ends(0, "");
}

#[test]
fn an_authority_s_edition_cannot_be_dropped_or_moved_to_other_keys() {
    let scratch = Scratch::new();
    let lines = || {
        let text = fs::read_to_string(scratch.path("dir/authority.pub")).unwrap();
        <[String; 2]>::try_from(Vec::from_iter(text.split_whitespace().map(String::from))).unwrap()
    };
    scratch.keyfade("authority init -o dir --scheme boneh-franklin").ends(0, "");
    let [_, old_keys] = lines();
    scratch.keyfade("authority rotate dir").ends(0, "");
    let [edition, keys] = lines();
    for (text, code) in [
        (format!("{old_keys}\n{edition}"), 5),
        (keys.clone(), 4),
        (format!("> {keys}\r\n> {edition}"), 0),
    ] {
        scratch.write("copy", text);
        scratch.keyfade("recipient --authority copy --to ann").ends(code, "");
    }
}

#[test]
fn a_fetch_brings_the_new_edition() {
    let scratch = Scratch::new();
    scratch.keyfade("authority init -o dir --scheme boneh-franklin").ends(0, "");
    fs::copy(scratch.path("dir/authority.pub"), scratch.path("copy")).unwrap();
    let service = scratch.listen("keyfade authority serve dir");
    scratch.keyfade("authority publish dir --valid-for 30d").ends(0, "valid until");
    scratch.keyfade("authority invite dir ann -o invitation").ends(0, "");
    let fetch = format!(
        "authority fetch {} --authority copy --invitation invitation -o key",
        service.address
    );
    scratch.keyfade(&fetch).ends(0, "new edition");
    let [ours, theirs] =
        ["copy", "dir/authority.pub"].map(|name| fs::read(scratch.path(name)).unwrap());
    assert_eq!(ours, theirs);
    fs::remove_file(scratch.path("dir/authority.pub")).unwrap();
    scratch.keyfade("authority issue dir bob -o bob").ends(0, "");
    assert_eq!(fs::read(scratch.path("dir/authority.pub")).unwrap(), theirs);
}

#[test]
fn a_restored_register_issues_nothing_until_it_is_accepted() {
    let scratch = Scratch::new();
    let copy = |from, to| scratch.write(to, fs::read(scratch.path(from)).unwrap());
    scratch.keyfade("authority init -o dir --scheme boneh-franklin").ends(0, "");
    let service = scratch.listen("keyfade authority serve dir");
    let fetch = format!("authority fetch {} --authority dir/authority.pub -o key", service.address);
    scratch.keyfade("authority invite dir ann -o invitation").ends(0, "");
    scratch.keyfade(&format!("{fetch} --invitation invitation")).ends(0, "");
    copy("dir/register.sqlite", "backup");
    copy("dir/serial", "serial");
    scratch.keyfade("authority revoke dir ann").ends(0, "");

    copy("backup", "moved");
    fs::rename(scratch.path("moved"), scratch.path("dir/register.sqlite")).unwrap();
    scratch.keyfade(&fetch).ends(1, "cannot issue keys");
    // No number of later changes makes it look current.
    for name in ["bob", "cat", "dan"] {
        scratch.keyfade(&format!("authority invite dir {name}")).ends(0, "");
    }
    scratch.keyfade("authority issue dir ann -o key").ends(1, "--restored-register");
    scratch.keyfade("authority serve dir --listen 127.0.0.1:0").ends(1, "is older than");
    scratch.keyfade("authority init -o dir --restored-register").ends(0, "in force");
    scratch.keyfade(&fetch).ends(0, "");

    // Even with the count of its own time, it is behind the keys.
    scratch.keyfade("authority rotate dir --stolen").ends(0, "");
    copy("backup", "dir/register.sqlite");
    copy("serial", "dir/serial");
    scratch.keyfade("authority issue dir ann -o key").ends(1, "is older than");
    scratch.keyfade("authority init -o dir --restored-register").ends(0, "before a theft");
    scratch.keyfade(&fetch).ends(1, "unknown");
}

#[test]
fn a_decoder_is_traced_from_the_public_file_alone() {
    for scheme in ["plbe", "augbe", "zhandry"] {
        let scratch = Scratch::new();
        scratch.keyfade(&format!("group init -o dir --users 4 --scheme {scheme}")).ends(0, "");
        scratch.keyfade("group issue dir 3 -o key").ends(0, "");
        fs::rename(scratch.path("dir/group.pub"), scratch.path("group.pub")).unwrap();
        fs::remove_dir_all(scratch.path("dir")).unwrap();
        scratch.write("pirate", "keyfade decrypt --group group.pub -i key");
        let trace = "keyfade group trace group.pub --false-accusation 0.001 --decoder";
        let output = scratch.command(trace).arg("sh pirate").output().unwrap();
        let expected = if scheme == "zhandry" { (2, "") } else { (0, "3\n") };
        assert_eq!(
            (output.status.code().unwrap(), str::from_utf8(&output.stdout).unwrap()),
            expected
        );
        scratch.keyfade("group trace group.pub --key key").ends(2, "name the group's directory");
    }
}
