//! Tracing real decoder processes.

use std::fs;

use super::groups::with_group;
use super::*;

/// `open N` decrypts with user N's key, and `coin` succeeds half the time.
const HELPERS: &str = r#"open() { keyfade decrypt --group club/group.pub -i "keys/$1.key" /dev/stdin; }
coin() { [ $(od -An -N1 -tu1 /dev/urandom) -lt 128 ]; }"#;

fn trace(scratch: &Scratch, script: &str, options: &str) -> Ran {
    fs::write(scratch.path("decoder"), format!("{HELPERS}\n{script}\n")).unwrap();
    fs::set_permissions(
        scratch.path("decoder"),
        std::os::unix::fs::PermissionsExt::from_mode(0o700),
    )
    .unwrap();
    scratch.run(&format!("keyfade group trace club --decoder ./decoder {options}"), b"")
}

#[test]
fn one_key_is_traced_by_each_system() {
    for scheme in ["plbe --users 5", "augbe --users 5", "zhandry --users 3 --trade-off 1"] {
        let scratch = with_group(&format!("--scheme {scheme}"), "2-3");
        assert_eq!(trace(&scratch, "open 2", "").ends(0, "accused 1 user").text(), "2\n");
    }
    let scratch = with_group("--scheme zhandry-risky --users 2", "1-2");
    let accused =
        ["1", "2"].map(|user| trace(&scratch, &format!("open {user}"), "--max-queries 200").text());
    assert!(accused == ["1\n", ""] || accused == ["", "2\n"], "{accused:?}");
}

#[test]
fn a_coalition_is_traced_and_revoked_until_its_decoder_is_useless() {
    let scratch = with_group("--scheme augbe --users 7", "1-7");
    let verdict = trace(&scratch, "open 2 || open 6", "--revoke").ends(0, "no longer works");
    assert_eq!(verdict.text(), "6\n2\n");
    assert!(
        trace(&scratch, "open 2 || open 6", "")
            .ends(1, "does not open ordinary files")
            .stdout
            .is_empty()
    );
    assert!(
        scratch.run("keyfade group list club", b"").text().ends_with("revoked  2\nrevoked  6\n")
    );
}

#[test]
fn a_decoder_that_answers_half_the_time_is_traced() {
    let scratch = with_group("--scheme augbe --users 4", "1-4");
    fs::write(scratch.path("list"), "2-4").unwrap();
    let script = "if coin; then open 3; elif coin; then yes; else kill -9 $$; fi";
    assert_eq!(
        trace(&scratch, script, "--members list --success-rate 0.3").ends(0, "").text(),
        "3\n"
    );
}

#[test]
fn hanging_crashing_flooding_and_guessing_are_failed_queries() {
    let scratch = with_group("--scheme augbe --users 2", "1-2");
    for script in
        ["sleep 600 & sleep 600", "exit 3", "yes", "cat", "head -c 64 /dev/urandom", "open 1; yes"]
    {
        let ran =
            trace(&scratch, script, "--timeout 50ms").ends(1, "accused 0 users after 20 queries");
        assert!(ran.stdout.is_empty());
    }
}

/// Writes `count` samples, numbered from 0, and returns the option that names them.
fn samples(scratch: &Scratch, count: u32, content: impl Fn(u32) -> String) -> &'static str {
    let _ = fs::remove_dir_all(scratch.path("samples"));
    fs::create_dir(scratch.path("samples")).unwrap();
    for number in 0..count {
        fs::write(scratch.path(&format!("samples/{number}")), content(number)).unwrap();
    }
    "--sample samples --false-accusation 1e-3"
}

/// Each has a length of its own.
fn episode(number: u32) -> String {
    let plot = u64::from(number + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    format!("MAGIC {plot:016x}{} END", ".".repeat(number as usize))
}

fn generator(scratch: &Scratch, script: &str) -> &'static str {
    fs::create_dir_all(scratch.path("bin")).unwrap();
    fs::write(scratch.path("bin/generate"), script).unwrap();
    scratch.run("chmod +x bin/generate", b"").ends(0, "");
    "--generator generate --false-accusation 1e-3"
}

#[test]
fn a_decoder_that_refuses_a_marker_is_traced() {
    let scratch = with_group("--scheme plbe --users 2", "1-2");
    let script = r#"open 2 > plain
        tail -c 64 plain | grep -qaE '^[0-9a-f]{64}$' || cat plain"#;
    assert_eq!(trace(&scratch, script, "--false-accusation 1e-3").ends(0, "").text(), "2\n");
}

#[test]
fn samples_and_generated_contents_are_the_exact_plaintexts_and_never_repeat() {
    let scratch = with_group("--scheme plbe --users 2", "1-2");
    let script = r#"text=$(open 1); case $text in MAGIC*END) echo "$text" >> seen; printf %s "$text";; esac"#;
    trace(&scratch, script, "").ends(1, "give --sample or --generator");

    // Each content is in two files.
    let options = samples(&scratch, 800, |number| episode(number / 2));
    assert_eq!(trace(&scratch, script, options).ends(0, "").text(), "1\n");
    let mut unused = std::collections::HashSet::<_>::from_iter((0..400).map(episode));
    let seen = fs::read_to_string(scratch.path("seen")).unwrap();
    assert!(seen.lines().all(|content| unused.remove(content)));

    let options = generator(&scratch, r#"printf 'MAGIC%s END' "$(od -An -N12 -tx1 /dev/urandom)""#);
    assert_eq!(trace(&scratch, script, options).ends(0, "").text(), "1\n");
}

#[test]
fn contents_that_can_be_guessed_are_not_used() {
    let scratch = with_group("--scheme plbe --users 2", "1-2");
    for script in [
        "true",
        "head -c 4 /dev/urandom",
        "echo the same long line every time",
        "echo >> count; echo episode $(wc -l < count) of the same long series",
    ] {
        trace(&scratch, "open 1", generator(&scratch, script)).ends(1, "could guess");
    }
    trace(&scratch, "open 1", generator(&scratch, "exit 3")).ends(1, "the generator failed");
    trace(&scratch, "open 1", generator(&scratch, "yes")).ends(1, "past the limit");

    let counted =
        samples(&scratch, 400, |number| format!("episode {number} of the same long series"));
    trace(&scratch, "open 1", counted).ends(1, "after 1 queries: the samples have run out");
    trace(&scratch, "open 1", samples(&scratch, 5, episode)).ends(1, "the samples have run out");
    trace(&scratch, "open 1", "--sample samples/0").ends(2, "a directory of different plaintexts");
}

#[test]
fn a_decoder_that_has_the_samples_or_replays_an_answer_accuses_nobody() {
    let scratch = with_group("--scheme augbe --users 2", "1-2");
    let options = samples(&scratch, 600, episode);
    // It has no key, and tells the samples apart by the length of what follows the age header.
    let script = r#"cat > file; end=$(grep -ab '^--- ' file | cut -d: -f1 | tail -n 1)
        cat samples/$(($(wc -c < file) - end - 106))"#;
    assert!(trace(&scratch, script, options).ends(1, "it guesses the contents").stdout.is_empty());

    let script = "[ -s answer ] || open 1 > answer; cat answer";
    assert!(trace(&scratch, script, "--max-queries 40").ends(1, "accused 0").stdout.is_empty());
}

#[test]
fn the_decoder_dies_with_the_tracer() {
    let scratch = with_group("--scheme plbe --users 2", "1-2");
    scratch.run("mkfifo held", b"").ends(0, "");
    let mut command = scratch.command("keyfade group trace club --timeout 10m --decoder");
    let mut tracer = command.arg("exec 3> held; sleep 50; echo > survived").spawn().unwrap();
    let mut held = fs::File::open(scratch.path("held")).unwrap();
    tracer.kill().and_then(|()| tracer.wait()).unwrap();
    held.read_to_end(&mut Vec::new()).unwrap();
    assert!(!scratch.path("survived").exists());
}
