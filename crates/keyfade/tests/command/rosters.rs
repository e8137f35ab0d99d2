//! `authority sync` and `group sync`.

use std::fs;

use super::*;

const STAFF: [&str; 4] = ["ann", "bob", "cat", "dan"];

fn export(scratch: &Scratch, active: &[&str]) {
    let rows = active.iter().map(|name| format!("Some One;{name}@Example.com;active\r\n"));
    let rows = String::from_iter(rows);
    scratch.write(
        "today.csv",
        format!("\u{feff}Export\r\nName;Email;Status\r\n{rows}X;x@example.com;gone\r\n"),
    );
}

fn sync(scratch: &Scratch, kind: &str, active: &[&str], options: &str) -> Ran {
    export(scratch, active);
    scratch.keyfade(&format!(
        "{kind} sync dir --list today.csv --where status=active -o out {options}"
    ))
}

/// What was printed, without the domain.
fn changes(ran: Ran) -> String {
    let text = ran.ends(0, "").text().replace("@example.com", "");
    Vec::from_iter(text.split_whitespace()).join(" ")
}

fn each_kind(test: impl Fn(&Scratch, &str)) {
    for (kind, options) in [
        ("authority", "--scheme boneh-franklin"),
        ("group", "--users 6"),
        ("group", "--max-recipients 6"),
    ] {
        let scratch = Scratch::new();
        scratch.keyfade(&format!("{kind} init -o dir {options}")).ends(0, "");
        sync(&scratch, kind, &STAFF, "--yes").ends(0, "adds 4");
        test(&scratch, kind);
    }
}

#[test]
fn a_sync_follows_the_list_but_never_undoes_a_revocation_by_name() {
    each_kind(|scratch, kind| {
        let run = |active: &[&str], options| changes(sync(scratch, kind, active, options));
        assert_eq!(scratch.names_in("out").len(), 4);
        assert_eq!(run(&STAFF, ""), "");
        let next = ["ann", "cat", "dan", "eve"];
        for options in ["--dry-run", "--yes"] {
            assert_eq!(run(&next, options), "joins eve leaves bob");
        }
        assert_eq!(run(&["ann", "bob", "dan", "eve"], "--yes"), "returns bob leaves cat");
        for name in ["cat", "dan"] {
            scratch.keyfade(&format!("{kind} revoke dir {name}@example.com")).ends(0, "");
        }
        assert_eq!(run(&["ann", "bob", "cat", "dan", "eve"], "--yes"), "barred cat barred dan");
    });
}

#[test]
fn an_empty_or_cut_off_list_revokes_nobody() {
    each_kind(|scratch, kind| {
        let before = scratch.keyfade(&format!("{kind} list dir")).text();
        let whole = "ann@example.com\nbob@example.com\ncat@example.com\ndan@example.com\n";
        for (len, cause) in
            [(0, "lists nobody"), (32, "--max-leavers"), (whole.len() - 2, "cut off")]
        {
            scratch.write("cut", &whole[..len]);
            scratch.keyfade(&format!("{kind} sync dir --list cut -o out --yes")).ends(5, cause);
        }
        let line = format!(
            "setsid -w keyfade {kind} sync dir --list today.csv --where status=active -o out"
        );
        export(scratch, &STAFF[..3]);
        scratch.run(&line, b"").ends(2, "add --yes");
        assert_eq!(scratch.keyfade(&format!("{kind} list dir")).text(), before);
        sync(scratch, kind, &["ann"], "--yes --max-leavers 3").ends(0, "revokes 3 of 4");
    });
}

#[test]
fn a_numbered_group_goes_by_address_and_never_reuses_a_number() {
    let scratch = Scratch::new();
    scratch.keyfade("group init -o dir --users 6 --scheme augbe").ends(0, "");
    scratch.keyfade("group issue dir 2 -o 2.key").ends(0, "");
    sync(&scratch, "group", &STAFF, "--yes").ends(0, "the 1 user whose");
    sync(&scratch, "group", &["ann", "cat", "dan", "eve"], "--yes").ends(0, "");
    sync(&scratch, "group", &["ann", "cat", "dan", "eve", "fay"], "--yes").ends(5, "0 left");
    assert!(
        scratch.keyfade("group list dir").text().contains("revoked  3          bob@example.com")
    );

    scratch.write("members", "Email\nANN@example.com\nbob@example.com\neve@example.com\n");
    scratch.write("except", "eve@example.com\n");
    let encrypt = "encrypt --group dir/group.pub -o file --members members";
    scratch.keyfade(&format!("{encrypt} --except except")).ends(0, "");
    let opens = |name| {
        scratch
            .keyfade(&format!("decrypt --group dir/group.pub -i out/{name}@example.com.key file"))
            .code
    };
    assert_eq!(["ann", "bob", "cat", "eve"].map(opens), [0, 3, 3, 3]);
    scratch.write("except", "eva@example.com\n");
    scratch.keyfade(&format!("{encrypt} --except except")).ends(1, "leaves nobody out");
    for (entry, cause) in
        [("zed@example.com", "not on the group's roster"), ("4", "by their addresses")]
    {
        scratch.write("members", entry);
        scratch.keyfade(encrypt).ends(5, cause);
    }
    assert_eq!(
        scratch.keyfade("group trace dir --key out/cat@example.com.key").text(),
        "cat@example.com\n"
    );
    let public = fs::read(scratch.path("dir/group.pub")).unwrap();
    assert!(memchr::memmem::find(&public, b"example.com").is_none());
}

#[test]
fn a_restored_group_register_gives_out_no_number_twice() {
    let scratch = Scratch::new();
    scratch.keyfade("group init -o dir --users 9").ends(0, "");
    sync(&scratch, "group", &STAFF, "--yes").ends(0, "");
    let register = fs::read(scratch.path("dir/register")).unwrap();
    sync(&scratch, "group", &["ann", "cat", "dan", "eve"], "--yes").ends(0, "");
    scratch.write("dir/register", register);
    let ran = sync(&scratch, "group", &["ann", "cat", "dan", "fay"], "--yes")
        .ends(0, "register is older");
    assert_eq!(changes(ran), "joins fay leaves 5");
    scratch.keyfade("encrypt --group dir/group.pub -o file").ends(0, "");
    let opens = |name| {
        scratch
            .keyfade(&format!("decrypt --group dir/group.pub -i out/{name}@example.com.key file"))
            .code
    };
    assert_eq!(["bob", "eve", "fay"].map(opens), [3, 3, 0]);
}

#[test]
fn invitations_enrol_devices_and_a_returner_starts_afresh() {
    let scratch = Scratch::new();
    scratch.keyfade("authority init -o dir --scheme boneh-franklin").ends(0, "");
    sync(&scratch, "authority", &STAFF, "--yes").ends(0, "");
    let service = scratch.listen("keyfade authority serve dir");
    let fetch = |options: &str| {
        scratch.keyfade(&format!(
            "authority fetch {} --authority dir/authority.pub {options}",
            service.address
        ))
    };
    scratch.keyfade("authority invite dir ann@example.com --another-device -o second").ends(0, "");
    fetch("-o phone --invitation second").ends(0, "");
    fetch("-o laptop --invitation out/ann@example.com.invitation").ends(0, "");
    scratch.keyfade("authority invite dir ann@example.com --another-device -o third").ends(0, "");
    for options in ["-o watch --invitation third", "-o laptop", "-o phone"] {
        fetch(options).ends(0, "");
    }
    scratch.keyfade("encrypt --authority dir/authority.pub --members today.csv --where status=active -o file").ends(0, "");
    scratch.keyfade("decrypt -i phone file").ends(0, "");
    assert!(!scratch.keyfade("inspect file").text().contains("x@example.com"));

    sync(&scratch, "authority", &STAFF[1..], "--yes").ends(0, "");
    fetch("-o phone").ends(1, "revoked");
    sync(&scratch, "authority", &STAFF, "--yes").ends(0, "takes back 1");
    fetch("-o phone").ends(1, "unknown");
    fetch("-o laptop --invitation out/ann@example.com.invitation").ends(0, "");

    scratch.keyfade("authority invite dir ann@example.com -o replacement").ends(0, "other devices");
    fetch("-o tablet --invitation replacement").ends(0, "");
    fetch("-o laptop").ends(1, "unknown");
    scratch.keyfade("authority rotate dir --stolen").ends(0, "");
    sync(&scratch, "authority", &STAFF, "--yes").ends(0, "adds 4");
}

#[test]
fn a_restored_group_directory_needs_the_newest_public_file() {
    let scratch = Scratch::new();
    scratch.keyfade("group init -o dir --users 9").ends(0, "");
    sync(&scratch, "group", &STAFF[..3], "--yes").ends(0, "");
    scratch.run("cp -a dir backup", b"").ends(0, "");
    sync(&scratch, "group", &STAFF, "--yes").ends(0, "");
    scratch.run("mv dir lost", b"").ends(0, "");
    scratch.run("mv backup dir", b"").ends(0, "");
    sync(&scratch, "group", &STAFF, "--yes").ends(4, "copy the newest group.pub");
    let public = fs::read(scratch.path("dir/group.pub")).unwrap();
    for change in ["issue dir 4 -o twice", "revoke dir ann@example.com", "publish dir --serial 9"] {
        scratch.keyfade(&format!("group {change}")).ends(4, "copy the newest group.pub");
    }
    assert_eq!(fs::read(scratch.path("dir/group.pub")).unwrap(), public);
    assert!(!scratch.path("twice").exists());
    scratch.keyfade("group list dir").ends(0, "");

    scratch.run("cp lost/group.pub dir", b"").ends(0, "");
    let encrypt = "encrypt --group dir/group.pub --members today.csv --where status=active";
    scratch.keyfade(encrypt).ends(4, "lacks some addresses");
    sync(&scratch, "group", &STAFF, "--yes").ends(2, "nothing has changed");
    fs::remove_dir_all(scratch.path("out")).unwrap();
    assert_eq!(changes(sync(&scratch, "group", &STAFF, "--yes")), "joins dan leaves 4");
}

#[test]
fn a_restore_does_not_undo_barring_someone_who_had_left() {
    let scratch = Scratch::new();
    scratch.keyfade("group init -o dir --users 9").ends(0, "");
    sync(&scratch, "group", &STAFF, "--yes").ends(0, "");
    sync(&scratch, "group", &STAFF[1..], "--yes").ends(0, "");
    let register = fs::read(scratch.path("dir/register")).unwrap();
    scratch.keyfade("group revoke dir ann@example.com").ends(0, "");
    scratch.write("dir/register", register);
    assert_eq!(changes(sync(&scratch, "group", &STAFF, "--yes")), "barred ann");
}

#[test]
fn a_table_cut_anywhere_in_its_last_row_revokes_nobody() {
    let scratch = Scratch::new();
    scratch.keyfade("group init -o dir --users 9").ends(0, "");
    let table = "Email,Status\nann@x.org,active\nbob@x.org,active";
    let run = |text: &str| {
        scratch.write("table", text);
        scratch.keyfade("group sync dir --list table --where status=active -o out --yes")
    };
    run(table).ends(0, "adds 2");
    for cut in 1..=",active".len() {
        run(&table[..table.len() - cut]).ends(5, "cut off");
    }
    run("Email,Status\nann@x.org,active\nbob@x.org,gone").ends(0, "revokes 1");
}
