//! The commands in the README and the guides run as they are printed, but on free ports.

use std::path::Path;

use super::*;

/// These build, install or measure. The other steps of CI and the test of the units cover them.
const NOT_RUN: [&str; 8] = [
    "cargo ",
    "sudo ",
    "systemctl ",
    "cp contrib/",
    "echo 'OPTIONS=",
    "keyfade bench",
    ".ci/",
    "bindings/build",
];
const PORTS: [&str; 5] = ["6379", "8080", "8443", "8444", "9000"];

/// `start` replaces the last server of the same kind, unless it takes over, and waits until this one is ready.
const PRELUDE: &str = r#"
set -eo pipefail; shopt -s expand_aliases
export HOME=$PWD PYTHONUNBUFFERED=1 KEYFADE_PASSPHRASE_FILE=$PWD/passphrase
trap 'set +e; kill -9 $(jobs -p); gpgconf --kill all' EXIT
trap 'echo "failed: $BASH_COMMAND" >&2' ERR
declare -A running
start() {
    if [[ ${running[$1 $2]} && $* != *--take-over* ]]; then kill -9 ${running[$1 $2]}; wait ${running[$1 $2]} || rm -rf state cache; fi
    local log=$(mktemp -p .)
    "$@" >"$log" 2>&1 &
    running[$1 $2]=$!
    until grep -qE 'listening on|keeping the cluster|Serving HTTP|Ready to accept' "$log"; do
        kill -0 $! || { cat "$log" >&2; return 1; }
        sleep 0.05
    done
}
mkdir -m 700 bin gnupg; ln -s "$CURRENT_AGE" "$SOPS" bin
for file in passphrase README.md {notes,tip,letter}.txt {contract,report}.pdf match.mp4; do echo text >$file; done
"#;

/// Returns what the guide printed.
fn follow(guide: &str, preparation: &str) -> String {
    follow_and(guide, preparation, "")
}

fn follow_and(guide: &str, preparation: &str, afterwards: &str) -> String {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let text = fs::read_to_string(root.join(guide)).unwrap().replace("\\\n", "");
    let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let commands: Vec<_> = blocks.flat_map(str::lines).filter_map(as_script).collect();
    let mut script = format!("{PRELUDE}{preparation}\n{}\n{afterwards}\n", commands.join("\n"));
    let free = PORTS.map(|_| fixed_port().to_string());
    // In two passes, since a free port may contain a printed one.
    for (index, port) in PORTS.iter().enumerate() {
        script = script.replace(port, &format!("${{port_{index}}}"));
    }
    for (index, port) in free.iter().enumerate() {
        script = script.replace(&format!("${{port_{index}}}"), port);
    }
    let scratch = Scratch::new();
    fs::write(scratch.path("guide.sh"), script).unwrap();
    scratch.run("timeout 300 bash guide.sh", b"").ends(0, "").text()
}

fn as_script(line: &str) -> Option<String> {
    let line = line.replace("cargo run --release --", "keyfade").replace("FINGERPRINT", "$signer");
    let (command, comment) = line.split_once('#').unwrap_or((&line, ""));
    let command = command.trim();
    if NOT_RUN.iter().any(|start| command.starts_with(start)) {
        return None;
    }
    Some(match comment.trim().strip_prefix("exit ") {
        Some(code) => format!("status=0; {command} || status=$?; test $status = {code}"),
        None if comment.ends_with("and asks") => format!("{command} --yes"),
        None if command.ends_with('&') || command.contains("--listen") => {
            format!("start {}", command.trim_end_matches('&'))
        }
        None => command.into(),
    })
}

#[test]
fn the_readme() {
    assert!(follow("README.md", "").lines().filter(|&line| line == "text").count() >= 2);
}

#[test]
fn connections() {
    assert_eq!(follow("docs/connections.md", "").matches("<h1>Directory listing").count(), 5);
}

#[test]
fn links() {
    assert_eq!(follow("docs/links.md", "").matches("<h1>Directory listing").count(), 3);
}

#[test]
fn certificates() {
    assert_eq!(follow("docs/certificates.md", "").matches("<h1>Directory listing").count(), 2);
}

#[test]
fn operations() {
    let service = "start python3 -m http.server --bind 127.0.0.1 8080";
    assert!(follow("docs/operations.md", service).contains("200 OK"));
}

#[test]
fn routes() {
    let guide = include_str!("../../../../docs/routes.md");
    let config = guide.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    let preparation = format!(
        "start python3 -m http.server --bind 127.0.0.1 8080
        openssl req -x509 -newkey ed25519 -nodes -subj /CN=fleet -keyout ca.key -out fleet-ca.pem
        grep -v proxy-protocol >keyfade.toml <<END\n{config}END"
    );
    assert!(follow("docs/routes.md", &preparation).contains("200 OK"));
}

#[test]
fn files() {
    let preparation = "echo 'word: swordfish' >config.yaml
        gpg -q --batch --passphrase '' --quick-generate-key alice@example.com ed25519
        signer=$(gpg -K --with-colons | awk -F: '/^fpr/ {print $10}')";
    let printed =
        follow_and("docs/files.md", preparation, "cmp tips/tip.txt tip.txt; cat evidence.json");
    assert!(
        printed.contains("word: swordfish") && printed.contains(r#""opens":false"#),
        "{printed}"
    );
}

#[test]
fn identities() {
    let printed = follow("docs/identities.md", "ln -s org/authority.pub");
    assert!(printed.contains("alice@example.com") && printed.contains("text\n"));
}

#[test]
fn groups() {
    let preparation = r#"echo 1-500 >paid.txt; echo 99 >late.txt; ln -s keys/150.key leaked.key
        printf '#!/bin/sh\nkeyfade decrypt -i 3.key --group shows/group.pub' >sandbox; chmod +x sandbox"#;
    let printed = follow("docs/groups.md", preparation);
    assert!(printed.contains("\n150\n") && printed.ends_with("\n3\n"), "{printed}");
}

#[test]
fn backups() {
    let afterwards = "KEYFADE_PASSPHRASE_FILE=new-passphrase keyfade inspect new-key";
    assert!(
        follow_and("docs/backups.md", "echo word >new-passphrase", afterwards)
            .contains("usb/spare")
    );
}

#[test]
fn mail() {
    let guide = include_str!("../../../../docs/mail.md");
    let recipe = guide.split("```text\n").nth(1).unwrap().split("```").next().unwrap();
    // procmail takes the home directory from the account, unless it is told another.
    let preparation = format!(
        "cat >.procmailrc <<'END'\n{recipe}END
        procmail() {{ command procmail -m HOME=$HOME $2; }}
        mkdir .cargo; ln -s \"$(dirname \"$(command -v keyfade)\")\" .cargo/bin
        printf 'From a@example.com Mon Jan  4 09:00:00 2027\\nSubject: Hello\\n\\nFrom here, with love\\n' >message.eml
        status=0; procmail -m ~/.procmailrc <message.eml || status=$?; test $status = 75"
    );
    let afterwards =
        "tail -n +2 message.eml | cmp - Maildir/new/*; rmdir spool; keyfade inspect mail-key";
    assert!(follow_and("docs/mail.md", &preparation, afterwards).contains("punctures:          1"));
}

#[test]
fn rosters() {
    let preparation = r#"printf 'Name,Email,Team,Status\nAnn,ann@example.com,legal,active\n' >staff.csv
        cp staff.csv tomorrow.csv; echo Bob,bob@example.com,sales,active >>staff.csv; cp staff.csv subscribers.csv
        printf '#!/bin/sh\nkeyfade decrypt -i keys/bob@example.com.key --group shows/group.pub' >sandbox; chmod +x sandbox"#;
    let printed = follow("docs/rosters.md", preparation);
    assert!(printed.contains("text\nleaves   bob@example.com\n"), "{printed}");
    assert!(printed.ends_with("text\nbob@example.com\n"), "{printed}");
}
