//! Stored backups, rosters, editions and registers still mean the same.

use super::*;

fn thawed(sample: &str) -> Scratch {
    let scratch = Scratch::new();
    let sample = format!("{}/tests/frozen/{sample}/.", env!("CARGO_MANIFEST_DIR"));
    assert!(scratch.command("cp -r").args([&sample, "."]).status().unwrap().success());
    scratch
}

#[test]
fn a_backup_of_version_1_restores() {
    let scratch = thawed("backup-1");
    scratch.keyfade("restore spare -o key").ends(0, "");
    assert_eq!(scratch.keyfade("decrypt -i key kept").text(), "text\n");
    scratch.keyfade("decrypt -i key forgotten").ends(4, "");
    std::fs::rename(scratch.path("backups"), scratch.path("key/backups")).unwrap();
    assert!(scratch.keyfade("inspect key").text().contains("/tmp/spare, behind"));
}

#[test]
fn a_group_of_version_2_keeps_its_roster_and_its_publisher() {
    let scratch = thawed("group-2");
    assert!(scratch.keyfade("group list club").text().contains("3          ann@example.com"));
    scratch.keyfade("encrypt --group club/group.pub -o file").ends(0, "");
    scratch.keyfade("group publish club").ends(0, "serial number 3");
    scratch.keyfade("encrypt --group club/group.pub -o file").ends(0, "");
}

#[test]
fn an_authority_s_register_of_version_2_keeps_its_leavers_and_its_edition() {
    let scratch = thawed("authority-2");
    scratch.write("today", "ann\nbob\n");
    let ran = scratch.keyfade("authority sync org --list today -o out --yes").ends(0, "");
    assert!(ran.text().contains("returns  bob"));
    scratch.keyfade("authority publish org").ends(0, "serial number 3");
}
