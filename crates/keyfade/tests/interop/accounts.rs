//! Keys under other accounts: root, a stranger, a read-only directory and the systemd timer.

use std::time::{Duration, SystemTime};

use super::*;

/// `owner` and `stranger` run a command as two unprivileged users. The checkout may be closed to
/// them, so they get a copy of the program.
const PRELUDE: &str = r#"set -e
trap 'rm -rf ./*' EXIT
as() { id=$1; shift; setpriv --reuid=$id --regid=$id --clear-groups "$@"; }
owner() { as 60001 "$@"; }
stranger() { as 60002 "$@"; }
chmod 755 .; mkdir -p bin home; cp "$1" bin; PATH=$PWD/bin:$PATH; chown 60001 home; cd home
"#;

fn as_root(script: &str) -> Ran {
    let scratch = Scratch::new();
    fs::write(scratch.path("script"), format!("{PRELUDE}{script}")).unwrap();
    let sudo = if rustix::process::geteuid().is_root() { "" } else { "sudo" };
    scratch.run(&format!("{sudo} sh -x script {}", env!("CARGO_BIN_EXE_keyfade")), b"").ends(0, "")
}

#[test]
fn a_container_s_user_can_use_an_empty_volume_that_it_does_not_own() {
    as_root(
        r#"mkdir -m 2777 state key; mkdir -m 700 key/lost+found
        owner keyfade keygen -o key --window 1d
        owner sh -c 'keyfade serve --listen 127.0.0.1:0 --to 127.0.0.1:1 --state state --store file \
            --rate 1 2>log & until grep -q listening log; do kill -0 $! || exit 1; sleep 0.05; done
            kill $!; wait $!'
        test -z "$(find state key -mindepth 1 -perm /077)""#,
    );
}

#[test]
fn a_run_by_root_never_locks_the_owner_out() {
    as_root(
        r#"owner keyfade keygen -o key --window 1d
        owner keyfade group init -o club --users 3
        owner keyfade authority init -o org --scheme boneh-franklin
        owner keyfade authority issue org ann -o ann
        echo text | owner keyfade encrypt -i key -o file
        serve() { "$@" sh -c 'keyfade serve --listen 127.0.0.1:0 --to 127.0.0.1:1 --state state \
            --rate 1 $0 2>log & until grep -q listening log; do kill -0 $! || exit 1; sleep 0.05; done
            kill -INT $!; kill $!; wait $!; rm log' "$options"; }
        serve owner

        umask 077
        rm key/lock key/clock key/recipient.txt
        keyfade forget -i key file
        keyfade group issue club 1 -o ../1.key
        keyfade group revoke club 1
        keyfade authority rotate org
        keyfade authority issue org ann -o ann
        options='--new-key --store file' serve env
        test -z "$(find . ! -user 60001)"
        owner keyfade forget -i key --tag tag --yes"#,
    );
}

#[test]
fn a_user_who_cannot_give_files_back_changes_nothing() {
    let ran = as_root(
        r#"owner keyfade keygen -o key --window never
        echo text | owner keyfade encrypt -i key -o file
        chmod -R a+rwX key
        if stranger keyfade forget -i key file; then exit 1; fi
        owner keyfade decrypt -i key file"#,
    );
    assert!(ran.text().ends_with("text\n") && ran.stderr.contains("would lock out its owner"));
}

#[test]
fn a_read_only_key_decrypts_whatever_needs_no_update() {
    let ran = as_root(
        r#"owner faketime -f -3h keyfade keygen -o key --window 30d >/dev/null
        echo text | owner keyfade encrypt -i key -o file
        mv key moved; chmod -R a-w moved
        owner keyfade decrypt -i moved file
        rm moved/lock
        owner keyfade decrypt -i moved file
        if owner keyfade decrypt -i moved --forget file; then exit 1; fi"#,
    );
    assert!(
        ran.text() == "text\ntext\n" && ran.stderr.contains("cannot forget the file"),
        "{ran:?}"
    );
}

#[test]
fn the_timer_erases_a_passphrase_key_after_a_long_gap() {
    let scratch = Scratch::new();
    let (day, now) = (Duration::from_secs(86_400), SystemTime::now());
    let options = keyfade_file::KeyOptions::new(keyfade_file::Window::Of(30 * day));
    drop(options.passphrase("word").create(scratch.path("key"), now - 90 * day).unwrap());
    fs::create_dir_all(scratch.path("config/keyfade")).unwrap();
    fs::write(scratch.path("config/keyfade/name.passphrase"), "word\n").unwrap();

    let unit =
        format!("{}/../../contrib/systemd/keyfade-expire@.service", env!("CARGO_MANIFEST_DIR"));
    let unit = fs::read_to_string(unit).unwrap().replace("%h/.cargo/bin/", "");
    let unit = unit.replace("%E", "config").replace("%i", "name").replace("%f", "key");
    let value = |name: &str| unit.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    let run = |when: &str| {
        let (variable, command) = (value("Environment="), value("ExecStart="));
        scratch.run(&format!("setsid -w env {variable} faketime -f {when} {command}"), b"")
    };
    assert!(!run("+0").ends(0, "not yet erased").stderr.contains("erased every"));
    scratch.run("env KEYFADE_PASSPHRASE_FILE=config/keyfade/name.passphrase keyfade backup -i key -o spare", b"").ends(0, "");
    run("+25h").ends(0, "erased every file").ends(0, "still reads");
    let refresh = unit.lines().rev().find_map(|line| line.strip_prefix("ExecStart=")).unwrap();
    scratch
        .run(&format!("setsid -w env {} {refresh}", value("Environment=")), b"")
        .ends(0, "refreshed");
}
