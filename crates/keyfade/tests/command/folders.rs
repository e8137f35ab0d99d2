//! `decrypt --into`.

use std::fs;

use serde_json::Value;

use super::*;

fn drop_box(files: &[(&str, &str)]) -> Scratch {
    let scratch = Scratch::new();
    scratch.keygen("box", "--window never --interval 2y --read-once");
    for (name, text) in files {
        scratch
            .write(name, scratch.run("keyfade encrypt -i box", text.as_bytes()).ends(0, "").stdout);
    }
    scratch
}

fn statuses(ran: &Ran) -> Vec<String> {
    let status =
        |line| serde_json::from_str::<Value>(line).unwrap()["status"].as_str().unwrap().into();
    ran.text().lines().map(status).collect()
}

#[test]
fn each_file_gets_its_result_and_a_bad_one_stops_no_other() {
    let scratch = drop_box(&[("in/1.txt.age", "one"), ("in/4.age", "four"), ("in/6.age", "six")]);
    let read = |name| fs::read(scratch.path(name)).unwrap();
    scratch.write("in/2.age", read("in/1.txt.age"));
    scratch.write("in/3.age", read("in/6.age").split_last().unwrap().1);
    scratch.keyfade("forget -i box --header-only in/4.age").ends(0, "");
    scratch.keygen("other", "--window never --interval 2y");
    scratch.keyfade("encrypt -i other -o in/5.age").ends(0, "");

    let ran = scratch.keyfade("decrypt -i box --into out --json in").ends(5, "6 files");
    assert_eq!(
        statuses(&ran),
        ["read", "duplicate", "damaged", "forgotten", "not-for-key", "read"]
    );
    assert_eq!(scratch.names_in("out"), ["1.txt", "6"]);
    assert_eq!([read("out/1.txt"), read("out/6")], [b"one", b"six"]);

    let ran = scratch.keyfade("decrypt -i box --into out --json --remove in absent").ends(1, "");
    assert_eq!(statuses(&ran)[..2], ["duplicate", "duplicate"]);
    assert_eq!(scratch.names_in("in"), ["3.age", "4.age", "5.age"]);
    fs::remove_file(scratch.path("box/journal.txt")).unwrap();
    scratch.keyfade("inspect -i box --none-opens in/3.age in/4.age").ends(0, "2 forgotten");
}

#[test]
fn outputs_stay_in_the_folder_and_replace_nothing() {
    let names = [
        "in/...age",
        "in/.age",
        "in/-rf.age",
        "in/a/tip.age",
        "in/b/tip.age",
        "in/empty.age",
        "in/link.age",
        "in/x\ny.age",
    ];
    let scratch = drop_box(&names.map(|name| (name, name)));
    scratch.write("out/empty", "");
    std::os::unix::fs::symlink("../outside", scratch.path("out/link")).unwrap();
    let printed = scratch.keyfade("decrypt -i box --into out in").ends(0, "8 read").text();
    assert_eq!(printed.lines().count(), 8);

    let outputs = scratch.names_in("out");
    let texts = outputs.iter().flat_map(|name| fs::read_to_string(scratch.path("out").join(name)));
    let mut texts = Vec::from_iter(texts.filter(|text| !text.is_empty()));
    texts.sort();
    assert_eq!(texts, Vec::from_iter(std::collections::BTreeSet::from(names)));
    assert!(outputs.iter().all(|name| !name.starts_with(['.', '-'])), "{outputs:?}");
    assert!(
        !scratch.path("outside").exists()
            && scratch.path("out/empty").metadata().unwrap().len() == 0
    );
}

#[test]
fn a_file_whose_output_fails_is_not_forgotten() {
    let scratch = drop_box(&[("in/large.age", &"x".repeat(200_000)), ("in/small.age", "small")]);
    scratch.write(
        "limited",
        "trap '' XFSZ; ulimit -f 200; keyfade decrypt -i box --into out --json in",
    );
    assert_eq!(statuses(&scratch.run("sh limited", b"").ends(1, "")), ["failed", "read"]);
    assert_eq!(scratch.names_in("out"), ["small"]);
    let ran = scratch.keyfade("decrypt -i box --into out --json in").ends(4, "");
    assert_eq!(statuses(&ran), ["read", "duplicate"]);
}

#[test]
fn keeping_forgets_nothing_and_wrong_usage_reads_nothing() {
    let scratch = drop_box(&[("a.age", "a"), ("b.age", "b")]);
    scratch.keyfade("decrypt -i box a.age b.age").ends(2, "--into");
    scratch.keyfade("decrypt -i box --into box a.age").ends(2, "inside the key");
    for _ in 0..2 {
        scratch.keyfade("decrypt -i box --keep --into out a.age b.age").ends(0, "2 read");
    }
    assert_eq!(scratch.names_in("out"), ["a", "b"]);
}

#[test]
fn only_what_was_read_is_removed() {
    let scratch = drop_box(&[
        ("in/tip.age", "first"),
        ("in/unread.age", "x"),
        ("in/.tmp-x", "y"),
        ("next", "second"),
        ("last", "z"),
    ]);
    scratch.keyfade("forget -i box in/unread.age").ends(0, "");
    scratch.run("mkfifo slow in/pipe", b"").ends(0, "");
    let mut child =
        scratch.command("keyfade decrypt -i box --into out --remove in slow").spawn().unwrap();
    // This returns once the command has read the folder, and opened the pipe.
    let mut pipe = fs::File::create(scratch.path("slow")).unwrap();
    fs::rename(scratch.path("next"), scratch.path("in/tip.age")).unwrap();
    std::io::copy(&mut fs::File::open(scratch.path("last")).unwrap(), &mut pipe).unwrap();
    drop(pipe);
    assert_eq!(child.wait().unwrap().code(), Some(4));
    assert_eq!(scratch.names_in("in"), ["pipe", "tip.age", "unread.age"]);
    assert_eq!(scratch.names_in("out"), ["_.tmp-x", "slow", "tip"]);
    scratch.keyfade("decrypt -i box --into in in").ends(2, "another folder");
}
