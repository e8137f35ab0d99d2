//! Showing that files are erased.

use std::fs;

use serde_json::Value;

use super::*;

fn tagged_files() -> Scratch {
    let scratch = Scratch::new();
    scratch.keygen("key", "--window never --interval 2y");
    for (name, tag) in [("acme/1", "acme"), ("acme/.tmpABCDEF/2", "acme"), ("rest/3", "other")] {
        scratch.write(name, scratch.keyfade(&format!("encrypt -i key --tag {tag}")).stdout);
    }
    scratch
}

#[test]
fn the_key_decides_and_not_the_journal() {
    let scratch = tagged_files();
    scratch.run("cp -a key copy", b"").ends(0, "");
    scratch.keyfade("forget -i key --tag acme --yes").ends(0, "");
    fs::rename(scratch.path("key/journal.txt"), scratch.path("copy/journal.txt")).unwrap();
    scratch.keyfade("inspect -i key --none-opens acme").ends(0, "2 forgotten; the key opens none");
    scratch.keyfade("inspect -i copy --none-opens acme").ends(1, "can still open 2");

    let report = scratch.keyfade("inspect -i key --json acme rest/3").ends(0, "").text();
    let rows =
        Vec::from_iter(report.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row["opens"])), [false, false, true]);
    assert_eq!(rows[0]["file"], "acme/.tmpABCDEF/2");
}

#[test]
fn what_could_not_be_tried_is_no_evidence() {
    let scratch = tagged_files();
    scratch.keygen("wrong", "--window never --interval 2y");
    scratch.keyfade("forget -i key --tag acme --yes").ends(0, "");
    scratch.keyfade("inspect -i wrong --none-opens acme").ends(3, "shows nothing");
    scratch.keyfade("inspect -i key --none-opens acme absent").ends(1, "could not be tried");
    scratch.write("acme/cut", fs::read(scratch.path("rest/3")).unwrap().split_last().unwrap().1);
    scratch.keyfade("inspect -i key --none-opens acme").ends(5, "1 damaged");
    fs::create_dir(scratch.path("empty")).unwrap();
    scratch.keyfade("inspect -i key --none-opens empty").ends(3, "0 files");
}

#[test]
fn the_journal_has_dates_and_reads_without_them() {
    let scratch = tagged_files();
    for what in ["--tag acme --yes", "rest/3", "--tag ACME --yes"] {
        scratch.keyfade(&format!("forget -i key {what}")).ends(0, "");
    }
    let entries = |arguments: &str| {
        let ran = scratch.keyfade(&format!("inspect --json {arguments}")).ends(0, "");
        serde_json::from_slice::<Value>(&ran.stdout).unwrap()["entries"].as_array().unwrap().clone()
    };
    let all = entries("key/journal.txt");
    assert_eq!(Vec::from_iter(all.iter().map(|it| &it["forgot"])), ["tag", "file"]);
    assert!(all.iter().all(|entry| entry["date"].is_string()) && all[1]["dated"].is_array());
    assert_eq!(entries("key/journal.txt --tag Acme"), all[..1]);
    assert!(entries("key/journal.txt --tag other").is_empty());

    let journal = fs::read_to_string(scratch.path("key/journal.txt")).unwrap();
    let undated =
        all.iter().fold(journal, |text, it| text.replace(it["date"].as_str().unwrap(), ""));
    scratch.write("undated", undated.replace('\n', "\r\n"));
    assert!(entries("undated").iter().map(|entry| &entry["date"]).eq([&Value::Null; 2]));
}
