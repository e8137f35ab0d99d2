//! The file commands, as the guide uses them.

use std::fs;

use serde_json::Value;

use super::*;

fn inspect(scratch: &Scratch, arguments: &str) -> Value {
    serde_json::from_slice(
        &scratch.run(&format!("keyfade inspect {arguments} --json"), b"").ends(0, "").stdout,
    )
    .unwrap()
}

#[test]
fn a_drop_box_reads_each_file_once() {
    let scratch = Scratch::new();
    let made = scratch
        .run("keyfade keygen -o box --window 30d --read-once", b"")
        .ends(0, "files expire 30 days after");
    assert_eq!(made.text(), fs::read_to_string(scratch.path("box/recipient.txt")).unwrap());
    scratch.run("keyfade encrypt -R box/recipient.txt -o tip.age", b"a tip").ends(0, "");

    scratch.run("keyfade decrypt -i box tip.age", b"").ends(2, "say --forget or --keep");
    assert_eq!(
        scratch.run("keyfade decrypt -i box --keep tip.age", b"").ends(0, "").stdout,
        b"a tip"
    );
    assert_eq!(inspect(&scratch, "tip.age -i box")["status"], "readable");
    scratch.run("keyfade decrypt -i box -o tip.txt tip.age", b"").ends(0, "");
    scratch
        .run("keyfade decrypt -i box -o tip.txt tip.age", b"")
        .ends(4, "has forgotten this file");
    assert_eq!(fs::read(scratch.path("tip.txt")).unwrap(), b"a tip");
    assert_eq!(inspect(&scratch, "tip.age -i box")["status"], "forgotten");
    assert_eq!(inspect(&scratch, "box")["punctures"], 1);
}

#[test]
fn a_tag_is_forgotten_after_a_dry_run_and_a_yes() {
    let scratch = Scratch::new();
    scratch.keygen("key", "--window never");
    let tagged = scratch.run("keyfade recipient key --tag acme", b"").ends(0, "").text();
    scratch.run(&format!("keyfade encrypt -r {tagged} -a -o a.age"), b"a").ends(0, "");
    scratch.run("keyfade encrypt -i key --tag ACME -o b.age", b"b").ends(0, "");
    scratch.run("keyfade encrypt -i key --tag other -o c.age", b"c").ends(0, "");

    let dry_run = |tag| {
        scratch.run(&format!("keyfade forget -i key --tag {tag} --dry-run a.age b.age c.age"), b"")
    };
    assert_eq!(dry_run("acme").ends(0, "2 of 3 files").text(), "a.age\nb.age\n");
    dry_run("acmee").ends(0, "0 of 3 files");
    scratch.run("setsid -w keyfade forget -i key --tag acme", b"y\n").ends(2, "add --yes");
    scratch.run("keyfade decrypt -i key a.age", b"").ends(0, "");

    scratch.run("keyfade forget -i key --tag acme --yes", b"").ends(0, "future files included");
    let codes = ["a", "b", "c"]
        .map(|name| scratch.run(&format!("keyfade decrypt -i key {name}.age"), b"").code);
    assert_eq!(codes, [4, 4, 0]);
}

#[test]
fn each_way_of_failing_has_its_own_code_and_words() {
    let scratch = Scratch::new();
    let recipient = scratch.keygen("key", "--window 30d");
    scratch.keygen("other", "--window 30d");
    let file = scratch.run(&format!("keyfade encrypt -r {recipient}"), b"text").ends(0, "").stdout;
    scratch.run("keyfade decrypt -i other", &file).ends(3, "not for this key");
    scratch.run("keyfade decrypt -i key", &file[..file.len() - 1]).ends(5, "damaged or cut short");
    scratch.run("keyfade decrypt", &file).ends(2, "name a key with -i");

    let mut recipients = keyfade_file::Recipients::default();
    recipients.add(&recipient).unwrap();
    let mut old = Vec::new();
    recipients.encrypt(std::time::UNIX_EPOCH, &b"text"[..], &mut old).unwrap();
    scratch.run("keyfade decrypt -i key", &old).ends(4, "has expired");

    scratch
        .run("keyfade forget -i key --between 2001-01-01 2190-01-01T00:00:00Z --yes", b"")
        .ends(0, "future files");
    scratch.run("keyfade decrypt -i key", &file).ends(4, "forgotten the file's span of time");

    for (line, code, message) in [
        ("keyfade keygen -o new", 2, "--window"),
        ("keyfade keygen -o key --window 1d", 1, "already holds a key"),
        ("keyfade forget -i key", 2, "required"),
        ("keyfade forget -i key --expired --tag a", 2, "cannot be used with"),
        ("keyfade forget -i key --before 01/02/2027", 2, "write a time as"),
        ("keyfade encrypt -r alice", 5, "start with age1"),
        ("keyfade encrypt -i key absent -o new", 1, "cannot read \"absent\""),
        ("keyfade plan files --rate 0 --window 1d", 2, "above zero"),
    ] {
        assert!(scratch.run(line, b"").ends(code, message).stdout.is_empty());
    }
    assert!(!scratch.path("new").exists());
}

#[test]
fn a_key_long_unused_refuses_at_once_and_erases_unattended() {
    let scratch = Scratch::new();
    let (day, now) = (std::time::Duration::from_secs(86_400), std::time::SystemTime::now());
    let options = keyfade_file::KeyOptions::new(keyfade_file::Window::Of(day));
    for name in ["new", "noted"] {
        let mut key = options.clone().create(scratch.path(name), now - 9 * day).unwrap();
        let mut recipients = keyfade_file::Recipients::default();
        recipients.push(key.recipient().clone());
        let file = fs::File::create(scratch.path(&format!("{name}.age"))).unwrap();
        recipients.encrypt(now - 9 * day, &b"text"[..], file).unwrap();
        if name == "noted" {
            key.expire(now - day / 2);
        }
    }
    let is_erased = |name| inspect(&scratch, &format!("{name}.age -i {name}"))["erased"] == true;

    scratch.run("keyfade decrypt -i new new.age", b"").ends(4, "not erased yet");
    scratch.run("setsid -w keyfade forget -i new --expired", b"").ends(0, "long step");
    assert!(inspect(&scratch, "new")["expiry"] == "held" && !is_erased("new"));
    let dry_run = scratch.run("keyfade forget -i new --expired --yes --dry-run new.age", b"");
    assert!(dry_run.ends(0, "would erase").text() == "new.age\n" && !is_erased("new"));
    scratch.run("keyfade forget -i new --expired --yes", b"").ends(0, "erased every file");

    scratch.run("setsid -w keyfade forget -i noted --expired", b"").ends(0, "erased every file");
    assert!(is_erased("new") && is_erased("noted"));
}

#[test]
fn a_journal_is_summarised_and_applied_only_with_consent() {
    let scratch = Scratch::new();
    scratch.keygen("key", "--window never");
    for line in [
        "keyfade encrypt -i key -o a.age",
        "keyfade encrypt -i key -o b.age",
        "cp -r key backup",
        "keyfade forget -i key a.age",
        "keyfade forget -i key --between 2020-01-01T00:00Z 2190-01-01T00:00Z --yes",
    ] {
        scratch.run(line, b"text").ends(0, "");
    }
    let journal = fs::read(scratch.path("key/journal.txt")).unwrap();
    let apply = |options: &str, journal: &[u8]| {
        scratch.run(&format!("setsid -w keyfade forget -i backup --journal - {options}"), journal)
    };
    let summary = "1 file, 0 tags and 1 span of time; every file dated from 2020-01-01T00:00:00Z";
    assert!(apply("", &journal).ends(2, summary).stderr.contains("add --yes"));
    assert_eq!(apply("--dry-run b.age", &journal).ends(0, summary).text(), "b.age\n");
    let last_line = journal.trim_ascii().iter().rposition(|&byte| byte == b'\n').unwrap();
    apply("--yes", &journal[..=last_line]).ends(5, "cut off: it has 1 of its 2 entries");
    scratch.run("keyfade decrypt -i backup a.age", b"").ends(0, "");
    apply("--yes", &journal).ends(0, summary);
    scratch.run("keyfade decrypt -i backup b.age", b"").ends(4, "");
}

#[test]
fn whoever_else_opens_a_forgotten_file_is_named() {
    let scratch = Scratch::new();
    for name in ["key", "other"] {
        scratch.keygen(name, "--window never");
    }
    scratch.run("keyfade authority init -o org --scheme boneh-franklin", b"").ends(0, "");
    let plain = "age1ql3z7hjy54pw3hyww5ayyfg7zqgvc7w3j2elw8zmrj2kg5sfn9aqmcac8p";
    for name in ["a", "b"] {
        let to = format!("-i key -i other -r {plain} --authority org/authority.pub --to ann");
        scratch.run(&format!("keyfade encrypt {to} --tag t -o {name}"), b"text").ends(0, "");
    }
    let other = inspect(&scratch, "other")["key_id"].as_str().unwrap().to_owned();
    for line in [
        "forget -i key --tag t --dry-run a",
        "forget -i key a --dry-run",
        "forget -i key a",
        "forget -i key a",
        "decrypt -i key --forget b",
        "decrypt -i key b",
        "inspect b -i key",
    ] {
        let ran = scratch.run(&format!("keyfade {line}"), b"");
        let said = ran.text() + &ran.stderr;
        let (_, readers) = said.split_once("may still open for").expect(line);
        assert!([&other, "\"ann\"", "X25519"].iter().all(|it| readers.contains(it)), "{said}");
    }
}

#[test]
fn any_input_may_be_a_pipe_or_the_error_says_that_it_cannot() {
    let scratch = Scratch::new();
    scratch.keygen("key", "--window never");
    let shell = |line: &str| {
        fs::write(scratch.path("script"), line).unwrap();
        scratch.run("sh script", b"")
    };
    for (line, code, message) in [
        ("echo text > plain; keyfade group init -o club --users 3", 0, ""),
        ("keyfade group issue club 1 -o 1.key", 0, ""),
        ("cat key/recipient.txt | keyfade encrypt -R - -o file plain", 0, ""),
        ("cat key/identity.txt | keyfade decrypt -i - file | cmp - plain", 0, ""),
        ("cat key/identity.txt | keyfade decrypt -i -", 2, "only once"),
        ("cat key/recipient.txt | keyfade encrypt -R - -", 2, "only once"),
        ("cat file | keyfade inspect - -i key | grep readable", 0, ""),
        ("cat key/recipient.txt | keyfade inspect -", 2, "from a pipe"),
        ("cat file | keyfade forget -i key /dev/stdin --dry-run", 0, "1 of 1 files"),
        ("keyfade forget -i key --dry-run file", 0, "1 of 1 files"),
        ("cat file | keyfade forget -i key -", 0, "forgot"),
        ("echo 1 | keyfade encrypt --group club/group.pub --members - -o file plain", 0, ""),
        ("cat 1.key | keyfade decrypt --group club/group.pub -i absent -i - file", 0, "skipping"),
        ("cat club/group.pub | keyfade decrypt --group - -i 1.key file", 2, "cannot be a pipe"),
    ] {
        shell(line).ends(code, message);
    }
}

#[test]
fn a_passphrase_never_comes_from_the_data() {
    let scratch = Scratch::new();
    fs::write(scratch.path("right"), "\u{feff}open sesame\r\n").unwrap();
    fs::write(scratch.path("wrong"), "open barley\n").unwrap();
    let with = |file: &str, line: &str, input: &[u8]| {
        scratch.run(&format!("env KEYFADE_PASSPHRASE_FILE={file} keyfade {line}"), input)
    };
    with("right", "keygen -o key --window 1d --passphrase --anchor anchor --post-quantum", b"")
        .ends(0, "");
    scratch.run("setsid -w keyfade encrypt -i key", b"open sesame\n").ends(1, "name that with -R");
    let file = with("right", "encrypt -i key", b"open sesame\n").ends(0, "").stdout;

    scratch.run("setsid -w keyfade decrypt -i key", &file).ends(1, "cannot ask on a terminal");
    with("wrong", "decrypt -i key", &file).ends(1, "not the passphrase");
    assert_eq!(
        with("right", "decrypt -i key --forget", &file).ends(0, "").stdout,
        b"open sesame\n"
    );
    with("right", "decrypt -i key", &file).ends(4, "forgotten");
}

#[test]
fn plan_recommends_the_cheapest_interval() {
    let ran = Scratch::new()
        .run("keyfade plan files --rate 2/h --window 30d --max-tags 0 --json", b"")
        .ends(0, "");
    let plan: Value = serde_json::from_slice(&ran.stdout).unwrap();
    let rows = plan["candidates"].as_array().unwrap();
    let column = |name| rows.iter().map(|row| row[name].as_f64().unwrap()).collect::<Vec<_>>();
    assert!(column("decrypt_us").is_sorted() && column("derive_us").iter().rev().is_sorted());
    let cheapest = rows.iter().min_by_key(|row| row["total_us"].as_f64().unwrap() as u64).unwrap();
    assert_eq!(plan["recommended_interval_s"], cheapest["interval_s"]);
}
