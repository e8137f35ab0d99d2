//! What other programs hand us: gpg's status lines, SQLite's rows and Redis's replies.

mod cluster;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use keyfade_authority::{PUBLIC_FILE, Register};
use keyfade_core::encoding::Reader;
use keyfade_file::openpgp;

use crate::support::*;
use crate::{Cases, key_terms, units};

const FINGERPRINT: &str = "0123456789ABCDEF0123456789ABCDEF01234567";

pub fn cases() -> Cases {
    let mut cases = Cases::default();
    gpg(&mut cases);
    register(&mut cases);
    cluster::add(&mut cases);
    cases
}

fn gpg(cases: &mut Cases) {
    let program = scratch_file("bin/gpg", b"#!/bin/sh\nexec /bin/cat \"$0.status\"\n");
    fs::set_permissions(program, Permissions::from_mode(0o700)).unwrap();
    // SAFETY: No other thread has started yet.
    unsafe { std::env::set_var("PATH", scratch("bin")) };

    let signature = b"-----BEGIN PGP SIGNATURE-----\n\nAA\n-----END PGP SIGNATURE-----\n";
    let recipient = frozen("keyfade-file", "classic-1/recipient.txt");
    let signed = scratch_file("signed", &[&recipient[..], signature].concat());
    let lines = [
        "NEWSIG",
        "GOODSIG 89ABCDEF01234567 ann",
        "NOTATION_NAME purpose@keyfade.invalid",
        "NOTATION_DATA recipient-v1",
        &format!("VALIDSIG {FINGERPRINT} 2027-01-15 0 0 4 0 22 8 00 {FINGERPRINT}"),
    ];
    let seed = lines.map(|line| format!("[GNUPG:] {line}\n")).concat();
    cases.add("gpg-status", [seed.into()], move |bytes| {
        scratch_file("bin/gpg.status", bytes);
        openpgp::verify(&signed, FINGERPRINT).ok()?;
        let status = String::from_utf8_lossy(bytes);
        assert!([FINGERPRINT, "GOODSIG", "recipient-v1"].iter().all(|it| status.contains(it)));
        Some(())
    });
}

/// An input is six numbers, and then a name that also serves as a network address.
fn register(cases: &mut Cases) {
    let sample = |name| frozen("keyfade", &format!("authority-1/org/{name}"));
    scratch_file(&format!("org/{PUBLIC_FILE}"), &sample(PUBLIC_FILE));
    let seed = [&[1i64; 6].map(i64::to_be_bytes).concat()[..], b"127.0.0.1"].concat();
    cases.add("register", [seed], move |bytes| {
        let mut reader = Reader::new(bytes);
        let numbers = [(); 6].map(|()| reader.u64().unwrap_or(0) as i64);
        let [since, period, generation, first_at, last_at, times] = numbers;
        let name = String::from_utf8_lossy(reader.rest());

        let path = scratch_file("org/register.sqlite", &sample("register.sqlite"));
        let database = rusqlite::Connection::open(path).unwrap();
        database.execute_batch("PRAGMA synchronous = OFF").unwrap();
        database.execute("INSERT INTO members VALUES (?, ?, NULL, NULL)", (&name, since)).ok()?;
        let row = (&name, period, generation, first_at, last_at, times);
        let insert = "INSERT INTO issued VALUES (?1, ?2, ?3, x'', x'', ?4, ?5, ?6, ?1)";
        database.execute(insert, row).unwrap();

        let register = Register::open(scratch("org")).unwrap();
        for member in register.members(now()).ok()? {
            let _ = (units::time(member.since), member.latest_period.map(key_terms::period_json));
        }
        for key in register.issue_log().ok()? {
            let _ = ([key.first_at, key.last_at].map(units::time), key.period.to_string());
        }
        Some(())
    });
}
