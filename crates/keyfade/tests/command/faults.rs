//! Nothing is lost to a full disk, a closed pipe, a kill or a race.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Instant;

use super::*;

/// A key, and files `0.age`, `1.age`, ... that each hold `len` bytes.
fn with_files(count: usize, len: usize) -> Scratch {
    let scratch = Scratch::new();
    let mut recipients = keyfade_file::Recipients::default();
    recipients.add(&scratch.keygen("key", "--window never")).unwrap();
    for number in 0..count {
        let file = fs::File::create(scratch.path(&format!("{number}.age"))).unwrap();
        recipients.encrypt(std::time::SystemTime::now(), &vec![7; len][..], file).unwrap();
    }
    scratch
}

fn code_of(scratch: &Scratch, number: usize) -> i32 {
    scratch.run(&format!("keyfade decrypt -i key {number}.age"), b"").code
}

#[test]
fn a_full_disk_or_a_closed_pipe_forgets_nothing() {
    let scratch = with_files(1, 1 << 20);
    scratch.run("keyfade decrypt -i key --forget -o /dev/full 0.age", b"").ends(1, "No space left");
    scratch.run("keyfade decrypt -i key --forget -o absent/out 0.age", b"").ends(1, "cannot write");

    let mut child = scratch.command("keyfade decrypt -i key --forget 0.age").spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(1));

    // A limit on file size stands in for a disk that fills: first under the output, then the key.
    fs::write(scratch.path("out"), "old").unwrap();
    fs::write(scratch.path("limited"), "trap '' XFSZ; ulimit -f 18; exec keyfade \"$@\"").unwrap();
    scratch
        .run("sh limited decrypt -i key --forget -o out 0.age", b"")
        .ends(1, "cannot write the output");
    scratch.run("sh limited forget -i key 0.age", b"").ends(1, "key.new");
    assert_eq!(fs::read(scratch.path("out")).unwrap(), b"old");
    assert_eq!(code_of(&scratch, 0), 0);
}

#[test]
fn a_kill_leaves_the_file_readable_or_its_whole_output() {
    const LEN: usize = 2 << 20;
    let scratch = with_files(25, LEN);
    let decrypt = |number| {
        scratch
            .command(&format!("keyfade decrypt -i key --forget -o {number}.out {number}.age"))
            .spawn()
            .unwrap()
    };
    assert!(decrypt(23).wait().unwrap().success());
    let start = Instant::now();
    assert!(decrypt(24).wait().unwrap().success());
    let whole_run = start.elapsed();

    // Half of a file is far more than a pipe holds. Once it is written, the command is decrypting,
    // and it cannot finish.
    let mut command = scratch.command("keyfade decrypt -i key --forget -o 0.out");
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    let file = fs::read(scratch.path("0.age")).unwrap();
    child.stdin.as_mut().unwrap().write_all(&file[..LEN / 2]).unwrap();
    child.kill().unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(9));
    assert_eq!((code_of(&scratch, 0), scratch.path("0.out").exists()), (0, false));

    let mut interrupted = 0;
    for number in 0..23 {
        let mut child = decrypt(number);
        // Only picks the moment of the kill: every moment must pass.
        std::thread::sleep(whole_run * number as u32 / 20);
        child.kill().unwrap();
        interrupted += u32::from(child.wait().unwrap().signal() == Some(9));
        let output = fs::read(scratch.path(&format!("{number}.out"))).ok();
        assert!(matches!(
            (code_of(&scratch, number), output.map(|bytes| bytes.len())),
            (0, None) | (0 | 4, Some(LEN))
        ));
    }
    assert!(interrupted > 0, "every command finished before its kill");
    let names = fs::read_dir(scratch.path("")).unwrap().map(|entry| entry.unwrap().file_name());
    assert!(
        names.into_iter().all(|name| !name.to_string_lossy().starts_with('.')),
        "a temporary file is left"
    );
}

#[test]
fn concurrent_punctures_all_persist() {
    let scratch = with_files(9, 10);
    let start = |number| {
        let line = if number % 2 == 0 { "decrypt --forget" } else { "forget" };
        scratch
            .command(&format!("keyfade {line} -i key {number}.age"))
            .stdout(Stdio::null())
            .spawn()
            .unwrap()
    };
    for mut child in (0..8).map(start).collect::<Vec<_>>() {
        assert!(child.wait().unwrap().success());
    }
    assert_eq!(
        (0..9).map(|number| code_of(&scratch, number)).collect::<Vec<_>>(),
        [4, 4, 4, 4, 4, 4, 4, 4, 0]
    );
}

#[test]
fn many_files_are_forgotten_in_one_update_or_not_at_all() {
    let scratch = with_files(40, 10);
    let names: String = (0..40).map(|number| format!(" {number}.age")).collect();
    fs::write(scratch.path("bad.age"), "not encrypted").unwrap();
    scratch.run(&format!("keyfade forget -i key {names} bad.age"), b"").ends(5, "bad.age");
    assert_eq!(code_of(&scratch, 0), 0);

    // Each update moves the anchor to the other slot, so 40 of them would bring it back.
    let first_slot_is_live = || fs::read(scratch.path("key/anchor")).unwrap()[0] != 0;
    assert!(first_slot_is_live());
    scratch.run(&format!("keyfade forget -i key {names}"), b"").ends(0, "");
    assert!(!first_slot_is_live());
    assert_eq!([code_of(&scratch, 0), code_of(&scratch, 39)], [4, 4]);
    scratch.run("keyfade forget -i key 0.age", b"").ends(0, "gone already");
}
