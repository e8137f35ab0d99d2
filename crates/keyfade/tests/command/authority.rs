//! The authority's service, as its own process.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::*;

fn fetch(scratch: &Scratch, service: &Listening, options: &str) -> Ran {
    let line = format!("keyfade authority fetch {} --authority org.pub {options}", service.address);
    scratch.run(&line, b"")
}

fn start(options: &str) -> (Scratch, Listening) {
    let scratch = Scratch::new();
    scratch.run(&format!("keyfade authority init -o org {options}"), b"").ends(0, "");
    fs::copy(scratch.path("org/authority.pub"), scratch.path("org.pub")).unwrap();
    let service = scratch.listen("keyfade authority serve org");
    (scratch, service)
}

fn enrol(scratch: &Scratch, service: &Listening, member: &str) -> Ran {
    let invitation =
        scratch.run(&format!("keyfade authority invite org {member}"), b"").ends(0, "");
    let text = invitation.text();
    let (head, tail) = text.trim().split_at(70);
    let mail = format!("Thanks!\r\n\r\n> Hello,\r\n> {head}\r\n> {tail}\r\n> Regards\r\n> Ann\r\n");
    fs::write(scratch.path("mail"), mail).unwrap();
    fetch(scratch, service, &format!("--invitation mail -o {member}"))
}

#[test]
fn two_members_exchange_a_signed_file_until_one_is_revoked() {
    let (scratch, service) = start("--period 100y");
    for member in ["ann", "bob"] {
        enrol(&scratch, &service, member).ends(0, "1 new key");
    }
    for secret in ["ann", "ann.credential", "org/register.sqlite"] {
        assert_eq!(fs::metadata(scratch.path(secret)).unwrap().permissions().mode() & 0o777, 0o600);
    }
    let send = |options: &str| {
        let line = format!("keyfade encrypt --authority org.pub --to ann --to bob {options}");
        scratch.run(&line, b"report").ends(0, "").stdout
    };
    scratch.run("keyfade sign -i ann -o sig", b"report").ends(0, "");
    let plain = scratch.run("keyfade decrypt -i bob", &send("")).ends(0, "").stdout;
    scratch
        .run("keyfade verify --authority org.pub --from ann --signature sig", &plain)
        .ends(0, "");

    fetch(&scratch, &service, "-o ann --at 2100-01-01").ends(1, "in the future");
    scratch.run("keyfade authority revoke org bob", b"").ends(0, "still open what is sent until");
    fetch(&scratch, &service, "-o bob").ends(1, "revoked");
    service.logs(r#"refused "bob""#);
    let issue_next = |member| {
        scratch
            .run(&format!("keyfade authority issue org {member} -o {member} --at 2100-01-01"), b"")
    };
    issue_next("ann").ends(0, "");
    issue_next("bob").ends(1, "revoked");
    let next = send("--at 2100-01-01");
    scratch.run("keyfade decrypt -i ann", &next).ends(0, "");
    scratch.run("keyfade decrypt -i bob", &next).ends(3, "the period from");

    scratch.run("keyfade authority rotate org", b"").ends(0, "");
    fetch(&scratch, &service, "-o ann").ends(0, "has a new master key; updated");
    scratch.run("keyfade decrypt -i ann", &send("")).ends(0, "");
    scratch.run("keyfade decrypt -i bob", &send("")).ends(3, "master key 2");
    let log = scratch.run("keyfade authority list org --log", b"").text();
    assert_eq!((log.matches("127.0.0.1").count(), log.matches("operator").count()), (3, 1));
}

#[test]
fn after_a_theft_the_thief_neither_signs_nor_reads() {
    let (scratch, service) = start("--scheme boneh-franklin --period 10y");
    let run = |line: &str, input: &[u8]| scratch.run(&format!("keyfade {line}"), input);
    let verify =
        |options: &str| run(&format!("verify --authority org.pub --from ann {options}"), b"text");
    let send = |options: &str| {
        run(&format!("encrypt --authority org.pub --to ann {options}"), b"text").ends(0, "").stdout
    };
    enrol(&scratch, &service, "ann").ends(0, "");
    let old_file = send("");
    scratch.run("cp -r org loot", b"").ends(0, "");
    run("authority issue loot ann -o thief --at 2001-01-01 --until now", b"").ends(0, "");
    run("sign -i thief -o forged", b"text").ends(0, "");
    verify("--signature forged").ends(0, "");

    run("authority rotate org --stolen", b"").ends(0, "recorded as stolen");
    let line = format!("keyfade authority fetch {} --authority /dev/stdin -o ann", service.address);
    let mut piped = scratch.command(&line).stdin(std::process::Stdio::piped()).spawn().unwrap();
    piped.stdin.take().unwrap().write_all(&fs::read(scratch.path("org.pub")).unwrap()).unwrap();
    assert!(
        String::from_utf8_lossy(&piped.wait_with_output().unwrap().stderr)
            .contains("replace it before")
    );
    // The member's timer is refused, but still brings the new public key.
    fetch(&scratch, &service, "-o ann").ends(1, "was stolen and has been replaced; updated");
    for options in ["", "--at now", "--at 2001-01-01"] {
        verify(&format!("--signature forged {options}")).ends(5, "master key 1, which was stolen");
        run("decrypt -i thief", &send(options)).ends(3, "master key 2");
    }
    assert_eq!(run("inspect org.pub", b"").text().matches("stolen").count(), 1);
    assert!(run("inspect --json org.pub", b"").text().contains(r#""stolen":true},{"number":2"#));

    fs::remove_file(scratch.path("ann")).unwrap();
    enrol(&scratch, &service, "ann").ends(0, "2 new keys");
    for file in [old_file, send("")] {
        assert_eq!(run("decrypt -i ann", &file).stdout, b"text");
    }
    run("sign -i ann -o genuine", b"text").ends(0, "");
    verify("--signature genuine").ends(0, "");
}

#[test]
fn a_kill_loses_no_enrolment_or_revocation() {
    let (scratch, mut service) = start("--scheme boneh-franklin --period never");
    let mut interrupted = 0;
    for round in 0.. {
        if round >= 12 && interrupted >= 2 {
            break;
        }
        assert!(round < 90, "only {interrupted} kills landed during an enrolment");
        let member = format!("m{round}");
        scratch.run(&format!("keyfade authority invite org {member} -o mail"), b"").ends(0, "");
        let options = format!("--invitation mail -o {member}");
        let line =
            format!("keyfade authority fetch {} --authority org.pub {options}", service.address);
        let mut first_try = scratch.command(&line).spawn().unwrap();
        // The kill lands before the request, once it is on its way, or after the service's commit.
        let pending = scratch.path(&format!("{member}.credential.new"));
        match round % 3 {
            0 => {}
            1 => while !pending.exists() && first_try.try_wait().unwrap().is_none() {},
            _ => drop(service.logs(&format!("gave {member:?}"))),
        }
        drop(service);
        let succeeded = first_try.wait().unwrap().success();
        interrupted += u32::from(round % 3 != 0 && !succeeded && pending.exists());
        service = scratch.listen("keyfade authority serve org");
        if !succeeded {
            fetch(&scratch, &service, &options).ends(0, "1 new key");
        }
        fetch(&scratch, &service, &format!("-o {member}")).ends(0, "0 new keys");
        if round > 0 {
            fetch(&scratch, &service, &format!("-o m{}", round - 1)).ends(1, "revoked");
        }
        fetch(&scratch, &service, "--invitation mail -o thief").ends(1, "has been used");
        scratch.run(&format!("keyfade authority revoke org {member}"), b"").ends(0, "");
    }
}

#[test]
fn a_partial_restore_is_refused_and_a_passphrase_guards_only_the_master_key() {
    let scratch = Scratch::new();
    fs::write(scratch.path("passphrase"), "secret\n").unwrap();
    let unlocked = |line: &str| {
        let line = format!("env KEYFADE_PASSPHRASE_FILE=passphrase keyfade authority {line}");
        scratch.run(&line, b"")
    };
    unlocked("init -o org --scheme boneh-franklin --passphrase").ends(0, "");
    scratch.run("keyfade authority invite org ann", b"").ends(0, "");
    scratch
        .run("setsid keyfade authority issue org ann -o ann", b"")
        .ends(1, "needs its passphrase");
    scratch.run("cp -r org backup", b"").ends(0, "");
    unlocked("rotate org").ends(0, "");

    fs::copy(scratch.path("org/authority.pub"), scratch.path("backup/authority.pub")).unwrap();
    unlocked("issue backup ann -o ann").ends(5, "after the last rotation");
    fs::remove_file(scratch.path("org/register.sqlite")).unwrap();
    unlocked("issue org ann -o ann").ends(1, "missing or empty; restore it");
    fs::write(scratch.path("org/register.sqlite"), "").unwrap();
    unlocked("issue org ann -o ann").ends(1, "missing or empty; restore it");
    unlocked("init -o org --lost-register").ends(0, "nobody is revoked");
    unlocked("init -o org --lost-register").ends(1, "exists");
    unlocked("invite org ann -o org/register.sqlite").ends(1, "never overwritten");
    fs::remove_file(scratch.path("org/authority.pub")).unwrap();
    unlocked("issue org ann -o ann").ends(0, "");
}
