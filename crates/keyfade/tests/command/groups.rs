//! Files for part of a group.

use std::fs;

use super::*;

pub(super) fn with_group(options: &str, users: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.run(&format!("keyfade group init -o club {options}"), b"").ends(0, "");
    scratch.run(&format!("keyfade group issue club {users} -o keys"), b"").ends(0, "");
    scratch
}

pub(super) fn encrypt(scratch: &Scratch, options: &str) -> Ran {
    scratch.run(&format!("keyfade encrypt --group club/group.pub {options}"), b"text")
}

fn to_list(scratch: &Scratch, list: &str) -> Ran {
    fs::write(scratch.path("list"), list).unwrap();
    encrypt(scratch, "--members list")
}

pub(super) fn decrypt(scratch: &Scratch, user: &str, file: &[u8]) -> Ran {
    scratch.run(&format!("keyfade decrypt --group club/group.pub -i keys/{user}.key"), file)
}

/// Which of users 1 to 5 can read the file. Each of the others gets exit 3.
pub(super) fn readers(scratch: &Scratch, file: &[u8]) -> String {
    let reads = |user: &char| match decrypt(scratch, &user.to_string(), file) {
        ran if ran.code == 0 => ran.stdout == b"text",
        ran => !ran.ends(3, "is not among its recipients").stdout.is_empty(),
    };
    ('1'..='5').filter(reads).collect()
}

#[test]
fn every_scheme_reaches_its_members_revokes_and_names_a_leaked_key() {
    for scheme in keyfade_broadcast::Scheme::ALL {
        let capacity = if scheme.is_identity_based() { "--max-recipients" } else { "--users" };
        let scratch = with_group(&format!("--scheme {scheme} {capacity} 5"), "1-5");
        assert_eq!(
            scratch.run("keyfade group trace club --key keys/4.key", b"").ends(0, "").text(),
            "4\n"
        );
        if !scheme.can_revoke() {
            assert_eq!(readers(&scratch, &encrypt(&scratch, "").stdout), "12345");
            to_list(&scratch, "1-4").ends(2, "always reaches every user");
            scratch.run("keyfade group revoke club 2", b"").ends(2, "cannot revoke");
            continue;
        }
        scratch.run("keyfade group revoke club 2", b"").ends(0, "1 user revoked");
        assert_eq!(
            readers(&scratch, &to_list(&scratch, "5\n1-3\n").ends(0, "leaving out 1").stdout),
            "135",
            "{scheme}"
        );
    }
}

#[test]
fn a_revocation_holds_for_new_files_and_survives_a_lost_file() {
    let scratch = with_group("--users 5", "1-5");
    let before = encrypt(&scratch, "").stdout;
    fs::copy(scratch.path("club/group.pub"), scratch.path("old.pub")).unwrap();
    scratch.run("keyfade group revoke club 2-3", b"").ends(0, "");
    fs::write(scratch.path("out"), "5\r\n").unwrap();
    let after = encrypt(&scratch, "--except out").stdout;
    assert_eq!([&before, &after].map(|file| readers(&scratch, file)), ["12345", "14"]);
    // A recipient's copy of group.pub never goes out of date.
    scratch.run("keyfade decrypt --group old.pub -i keys/2.key -i keys/4.key", &after).ends(0, "");
    scratch.run("keyfade group issue club 3 -o again", b"").ends(1, "user 3 is revoked");

    // As after a crash between the two writes, and after each file is lost.
    let current = fs::read(scratch.path("club/group.pub")).unwrap();
    for accident in ["cp old.pub club/group.pub", "rm club/group.pub"] {
        scratch.run(accident, b"").ends(0, "");
        let list = scratch.run("keyfade group list club", b"").ends(0, "").text();
        assert_eq!(list, "issued   1\nissued   4-5\nrevoked  2-3\n");
        assert!(fs::read(scratch.path("club/group.pub")).unwrap() == current);
    }
    fs::remove_file(scratch.path("club/register")).unwrap();
    scratch.run("keyfade group revoke club 3 --undo", b"").ends(0, "1 user revoked");
    assert_eq!(readers(&scratch, &encrypt(&scratch, "").stdout), "1345");

    // Cutting the revocations off the end is damage, and lets nobody back in.
    let public_len = fs::metadata(scratch.path("old.pub")).unwrap().len() as usize - 29;
    fs::write(scratch.path("club/group.pub"), &current[..public_len]).unwrap();
    encrypt(&scratch, "").ends(5, "cut short");
}

#[test]
fn members_files_work_as_people_save_them() {
    let scratch = with_group("--users 5", "1-5");
    for list in [
        "\u{feff}4\r\n\r\n1-2 # the founders\r\n2\r\n",
        "Subscriber\r04\r1 \u{2013} 2\r",
        "User ID;Name\n\"1\";Ash\n2.0;Bo\n;\n4;Cy\n",
    ] {
        assert_eq!(readers(&scratch, &to_list(&scratch, list).ends(0, "").stdout), "124");
    }
    for (list, message) in [
        ("# nobody\n", "lists nobody"),
        ("1\n\n6\n", "line 3: \"6\" names an unknown user"),
        ("0-2\n", "line 1: \"0-2\" names an unknown user"),
        ("1\n99999999999\n", "line 2: \"99999999999\" names an unknown user"),
        ("4-2\n", "runs backwards"),
        ("1O\n2\n", "line 1: \"1O\" is not a user's number"),
        ("1\n2,3\n", "line 2: it has several columns"),
        ("1.000\n", "is not a user's number"),
    ] {
        to_list(&scratch, list).ends(5, message);
    }
    to_list(&scratch, "1").ends(0, "");
    encrypt(&scratch, "--members list --except list").ends(5, "the set is empty");
}

#[test]
fn named_users_need_a_list_that_fits() {
    let scratch = with_group("--max-recipients 2", "1-2");
    scratch.run("keyfade group issue club Ann@X.org -o keys/ann.key", b"").ends(0, "");
    encrypt(&scratch, "").ends(2, "list them with --members");
    to_list(&scratch, "ANN@x.org\nann@x.org\n1\n\n2\n")
        .ends(5, "line 5: there are too many recipients");
    scratch.run("keyfade group revoke club 1", b"").ends(0, "");
    let file = encrypt(&scratch, "--members list").ends(0, "").stdout;
    assert_eq!(["ann", "1", "2"].map(|user| decrypt(&scratch, user, &file).code), [0, 3, 0]);
}

#[test]
fn a_changed_file_is_damage_for_members_and_others_alike() {
    let scratch = with_group("--users 9", "1-5");
    let file = to_list(&scratch, "1\n9").stdout;
    for place in (2..file.len()).step_by(11).chain([file.len() - 1]) {
        let mut changed = file.clone();
        changed[place] ^= 2;
        assert!(decrypt(&scratch, "1", &changed).ends(5, "").stdout.is_empty());
        decrypt(&scratch, "1", &file[..place]).ends(5, "");
        if place < 300 {
            decrypt(&scratch, "3", &changed).ends(5, "");
        }
    }
    let mut huge = file.clone();
    huge[5] = 0xff;
    decrypt(&scratch, "1", &huge).ends(5, "past the limit");
}

#[test]
fn misuse_is_named_and_destroys_nothing() {
    let scratch = with_group("--users 5", "1-2");
    let run = |line: &str, input: &[u8]| scratch.run(&format!("keyfade {line}"), input);
    let file = encrypt(&scratch, "").stdout;
    run("decrypt -i keys/1.key", &file).ends(2, "--group");
    run("decrypt -i keys/1.key --group club/group.pub -o keys/2.key", &file)
        .ends(1, "never overwritten");
    run("decrypt -i keys/1.key --group club/group.pub -o club/group.pub", &file)
        .ends(1, "never overwritten");
    run("group issue club 1 -o keys/1.key", b"").ends(0, "");
    run("group issue club 3 -o keys/1.key", b"").ends(2, "is not the key of user 3");
    run("group issue club 6 -o six", b"").ends(2, "numbered 1 to 5");
    run("group init -o club --users 5", b"").ends(1, "already holds a key");
    run("group init -o new --scheme ge-wei --users 5", b"").ends(2, "--max-recipients");
    run("group init -o new --users 5 --trade-off 0.5", b"").ends(2, "only zhandry");
    run("group init -o new --scheme zhandry-risky --users 1000000000", b"").ends(5, "does not fit");
    assert!(!scratch.path("new").exists());
    run("group trace club --decoder cat", b"").ends(2, "only plbe, augbe");

    run("group init -o other --users 5", b"").ends(0, "");
    run("group issue other 1 -o stranger", b"").ends(0, "");
    run("decrypt -i stranger --group club/group.pub", &file).ends(3, "the key is for group");
    run("decrypt -i stranger --group other/group.pub", &file).ends(3, "the file is for group");
    run("group trace club --key stranger", b"").ends(3, "not the key of any user");
}

#[test]
fn inspect_and_plan_report_the_true_sizes() {
    let scratch = with_group("--users 1000", "1-2");
    fs::write(scratch.path("file"), to_list(&scratch, "2\n10-20").stdout).unwrap();
    let json = |line: &str| -> Vec<serde_json::Value> {
        let text = scratch.run(&format!("keyfade {line} --json"), b"").ends(0, "").text();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    assert_eq!(json("inspect file -i keys/2.key")[0]["members"], serde_json::json!(["2", "10-20"]));
    assert_eq!(json("inspect keys/2.key")[0]["user"], "2");
    let key_len = fs::metadata(scratch.path("keys/2.key")).unwrap().len();
    let plan = json("plan group --users 1000 --rank-by header");
    let bgw = plan.iter().find(|row| row["scheme"] == "bgw").unwrap();
    assert!(
        plan.len() == 13
            && bgw["user_key_bytes"] == key_len
            && json("inspect club")[0]["user_key_bytes"] == key_len
    );
    assert_eq!(plan[0]["header_bytes"], 257);
    assert_eq!(json("plan group --preset video-streaming --tracing")[0]["scheme"], "augbe");
}

#[test]
fn a_group_of_version_1_still_works() {
    let scratch = Scratch::new();
    let sample = format!("{}/tests/frozen/group-1/.", env!("CARGO_MANIFEST_DIR"));
    assert!(scratch.command("cp -r").args([&sample, "."]).status().unwrap().success());
    assert_eq!(decrypt(&scratch, "1", &fs::read(scratch.path("file")).unwrap()).stdout, b"text\n");
    assert_eq!(scratch.run("keyfade group list club", b"").text(), "issued   1\nrevoked  2\n");
    scratch.run("keyfade group issue club 1 -o keys/1.key", b"").ends(0, "");
}
