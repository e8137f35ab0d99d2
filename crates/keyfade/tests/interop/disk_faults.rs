//! A kill or a disk error at each system call that changes the disk, injected by strace.

use super::*;

const CHANGES: [&str; 9] = [
    "fsync",
    "fdatasync",
    "pwrite64",
    "rename",
    "renameat",
    "renameat2",
    "linkat",
    "unlink",
    "mkdir",
];

/// Runs `line` with `fault` at each such call in turn, each time in a fresh directory, and gives
/// `check` the result. It returns how many faults landed.
fn at_each_change(
    prepare: impl Fn(&Scratch),
    fault: &str,
    line: &str,
    mut check: impl FnMut(&Scratch, Ran),
) -> usize {
    let mut landed = 0;
    for call in CHANGES {
        for number in 1.. {
            let scratch = Scratch::new();
            prepare(&scratch);
            let inject = format!("{call}:{}", fault.replace("=N", &format!("={number}")));
            // The shell turns a kill into an exit code.
            let script = format!("strace -o trace -e {call} -e inject={inject} {line}; exit $?");
            fs::write(scratch.path("script"), script).unwrap();
            let ran = scratch.run("sh script", b"");
            let trace = fs::read_to_string(scratch.path("trace")).unwrap();
            if !trace.contains("INJECTED") && !trace.contains("killed by SIGKILL") {
                ran.ends(0, "");
                break;
            }
            landed += 1;
            check(&scratch, ran);
        }
    }
    landed
}

#[test]
fn an_interrupted_creation_can_simply_be_run_again() {
    for (line, public_file, usage) in [
        ("keygen -o new --window 2y --interval 2y --max-tags 0", "recipient.txt", "encrypt -i new"),
        (
            "keygen -o new --window never --interval 2y --anchor elsewhere",
            "recipient.txt",
            "encrypt -i new",
        ),
        ("group init -o new --users 3", "group.pub", "group issue new 1 -o key"),
        (
            "authority init -o new --scheme boneh-franklin",
            "authority.pub",
            "authority issue new a -o key",
        ),
    ] {
        let line = format!("keyfade {line}");
        let full_disk = line.contains("--anchor").then_some("error=ENOSPC:when=N+");
        for fault in ["signal=KILL:when=N"].into_iter().chain(full_disk) {
            let landed = at_each_change(
                |_| (),
                fault,
                &line,
                |scratch, _| {
                    // A key that may have been published is whole, and is never replaced.
                    let published = fs::read(scratch.path("new").join(public_file)).ok();
                    let again = scratch.run(&line, b"");
                    match published {
                        None => again.ends(0, ""),
                        Some(_) => again.ends(1, "already holds a key"),
                    };
                    scratch.run(&format!("keyfade {usage}"), b"").ends(0, "");
                },
            );
            assert!(landed >= 10, "{line}: {landed}");
        }
    }
}

fn with_a_file(scratch: &Scratch) {
    scratch.keygen("key", "--window never --interval 2y --max-tags 0");
    scratch.run("keyfade encrypt -i key -o file", b"text").ends(0, "");
}

fn is_forgotten(scratch: &Scratch) -> bool {
    let code = scratch.run("keyfade decrypt -i key file", b"").code;
    assert!([0, 4].contains(&code));
    code == 4
}

#[test]
fn decrypt_fails_exactly_if_it_has_not_forgotten() {
    let line = "keyfade decrypt -i key --forget -o out file";
    let (mut failed, mut warned) = (0, 0);
    for fault in ["error=EIO:when=N", "error=EIO:when=N+"] {
        at_each_change(with_a_file, fault, line, |scratch, ran| {
            assert_eq!(ran.code == 0, is_forgotten(scratch), "{ran:?}");
            assert!(ran.code != 0 || !ran.stderr.contains("not forgotten"), "{ran:?}");
            warned += usize::from(ran.stderr.contains("may stay recoverable"));
            if ran.code != 0 {
                failed += 1;
                scratch.run(line, b"").ends(0, "");
            }
            assert_eq!(fs::read(scratch.path("out")).unwrap(), b"text");
        });
    }
    assert!(failed >= 10 && warned >= 2, "{failed} {warned}");
}

#[test]
fn forget_says_so_if_it_fails_after_forgetting() {
    let mut late = 0;
    at_each_change(
        with_a_file,
        "error=EIO:when=N+",
        "keyfade forget -i key file",
        |scratch, ran| {
            let says_forgotten = ran.code == 0 || ran.stderr.contains("has forgotten it, but");
            late += usize::from(says_forgotten && ran.code != 0);
            assert_eq!(says_forgotten, is_forgotten(scratch), "{ran:?}");
            let anchors = fs::read(scratch.path("key/anchor")).unwrap();
            assert_eq!(anchors.chunks(4096).filter(|slot| slot[0] != 0).count(), 1);
        },
    );
    assert!(late >= 2);
}

#[test]
fn a_kill_at_any_step_leaves_the_file_or_its_output_and_a_whole_journal() {
    let (line, mut outcomes) = ("keyfade decrypt -i key --forget -o out file", [0, 0]);
    at_each_change(with_a_file, "signal=KILL:when=N", line, |scratch, _| {
        let was_forgotten = is_forgotten(scratch);
        outcomes[usize::from(was_forgotten)] += 1;
        if !was_forgotten {
            scratch.run(line, b"").ends(0, "");
        }
        assert_eq!(fs::read(scratch.path("out")).unwrap(), b"text");
        scratch
            .run("keyfade forget -i key --journal key/journal.txt --dry-run", b"")
            .ends(0, "1 file");
    });
    assert!(outcomes[0] >= 5 && outcomes[1] >= 2, "{outcomes:?}");
}
