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
            let fault = fault.replace("=N", &format!("={number}"));
            let Some(ran) = inject(&scratch, call, &fault, line) else { break };
            landed += 1;
            check(&scratch, ran);
        }
    }
    landed
}

/// `None` if the command finished before the fault was due.
fn inject(scratch: &Scratch, call: &str, fault: &str, line: &str) -> Option<Ran> {
    // The shell turns a kill into an exit code.
    let script = format!("strace -f -o trace -e {call} -e inject={call}:{fault} {line}; exit $?");
    scratch.write("script", script);
    let ran = scratch.run("sh script", b"");
    let trace = fs::read_to_string(scratch.path("trace")).unwrap();
    if trace.contains("INJECTED") || trace.contains("killed by SIGKILL") {
        return Some(ran);
    }
    ran.ends(0, "");
    None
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

/// A kill and a full disk at each change in turn. `check` then sees the directory.
fn survives(prepare: impl Fn(&Scratch), line: &str, check: impl Fn(&Scratch)) {
    let template = Scratch::new();
    prepare(&template);
    // Keys know their places, so each attempt starts from a copy in the same one.
    let (work, saved) = (template.path("").display().to_string(), Scratch::new());
    saved.run(&format!("cp -a {work} copy"), b"").ends(0, "");
    for fault in ["signal=KILL:when=N", "error=ENOSPC:when=N+"] {
        let mut landed = 0;
        for call in CHANGES.into_iter().chain(["write", "syncfs"]) {
            for number in 1.. {
                fs::remove_dir_all(&work).unwrap();
                saved.run(&format!("cp -a copy {work}"), b"").ends(0, "");
                if inject(&template, call, &fault.replace("=N", &format!("={number}")), line)
                    .is_none()
                {
                    break;
                }
                landed += 1;
                check(&template);
            }
        }
        assert!(landed >= 6, "{line}: {landed}");
    }
}

fn restores_to(scratch: &Scratch, name: &str) -> i32 {
    scratch.keyfade(&format!("restore spare -o {name}")).ends(0, "");
    scratch.keyfade(&format!("decrypt -i {name} file")).code
}

#[test]
fn an_interrupted_backup_can_be_run_again_and_spares_the_earlier_one() {
    let line = "keyfade backup -i key -o spare";
    survives(with_a_file, line, |scratch| {
        scratch.run(line, b"").ends(0, "");
        assert_eq!(restores_to(scratch, "copy"), 0);
    });
    let behind = |scratch: &Scratch| {
        with_a_file(scratch);
        scratch.run(line, b"").ends(0, "");
        scratch.keyfade("forget -i key file").ends(0, "still reads");
    };
    survives(behind, line, |scratch| {
        let is_warned = scratch.keyfade("inspect key").text().contains("behind");
        let code = restores_to(scratch, "meanwhile");
        assert!(code == 4 || (code == 0 && is_warned));
        scratch.run(line, b"").ends(0, "");
        assert_eq!(restores_to(scratch, "copy"), 4);
        let anchors = fs::read(scratch.path("spare/anchor")).unwrap();
        assert_eq!(anchors.chunks(4096).filter(|slot| slot[0] != 0).count(), 1);
    });
}

#[test]
fn an_interrupted_restore_can_be_run_again_and_never_brings_a_file_back() {
    let lost = |scratch: &Scratch| {
        with_a_file(scratch);
        scratch.keyfade("backup -i key -o spare").ends(0, "");
        scratch.keyfade("forget -i key file").ends(0, "");
    };
    let line = "keyfade restore spare -o new --journal key/journal.txt";
    survives(lost, line, |scratch| {
        assert_ne!(scratch.keyfade("decrypt -i new file").code, 0);
        if !scratch.path("new/recipient.txt").exists() {
            scratch.run(line, b"").ends(0, "");
        }
        scratch.keyfade("decrypt -i new file").ends(4, "");
    });
}

#[test]
fn an_interrupted_batch_delivers_each_file_once() {
    let tips = |scratch: &Scratch| {
        scratch.keygen("box", "--window never --interval 2y --max-tags 0 --read-once");
        for name in ["a", "b"] {
            let file = scratch.run("keyfade encrypt -i box", name.as_bytes()).stdout;
            scratch.write(&format!("in/{name}/tip.age"), file);
        }
    };
    let line = "keyfade decrypt -i box --into out --remove in";
    survives(tips, line, |scratch| {
        assert!([0, 4].contains(&scratch.run(line, b"").code));
        let read = |name: &String| fs::read_to_string(scratch.path("out").join(name)).unwrap();
        assert_eq!(Vec::from_iter(scratch.names_in("out").iter().map(read)), ["a", "b"]);
        assert!(scratch.names_in("in/a").is_empty() && scratch.names_in("in/b").is_empty());
        assert!(scratch.keyfade("inspect box --json").text().contains("\"punctures\":2"));
    });
}

#[test]
fn an_interrupted_sync_can_be_run_again() {
    for (kind, options) in [("authority", "--scheme boneh-franklin"), ("group", "--users 5")] {
        let line = format!("keyfade {kind} sync dir --list today -o out --yes");
        let changed = |scratch: &Scratch| {
            scratch.keyfade(&format!("{kind} init -o dir {options}")).ends(0, "");
            scratch.write("today", "a@x.org\nb@x.org\n");
            scratch.run(&line, b"").ends(0, "");
            scratch.write("today", "a@x.org\nc@x.org\n");
        };
        survives(changed, &line, |scratch| {
            scratch.run(&line, b"").ends(0, "");
            assert!(scratch.run(&line, b"").ends(0, "nobody joins").stdout.is_empty());
            if kind == "group" {
                scratch.keyfade("encrypt --group dir/group.pub -o file").ends(0, "");
                let open = |name| {
                    scratch
                        .keyfade(&format!(
                            "decrypt --group dir/group.pub -i out/{name}@x.org.key file"
                        ))
                        .code
                };
                return assert_eq!(["a", "b", "c"].map(open), [0, 3, 0]);
            }
            let service = scratch.listen("keyfade authority serve dir");
            let fetch =
                format!("authority fetch {} --authority dir/authority.pub", service.address);
            let enrol = |name| {
                scratch
                    .keyfade(&format!("{fetch} -o {name} --invitation out/{name}@x.org.invitation"))
                    .code
            };
            assert_eq!(["b", "c"].map(enrol), [1, 0]);
        });
    }
}
