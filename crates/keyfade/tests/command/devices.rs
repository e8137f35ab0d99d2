//! Certificates at both ends, as the commands show them.

use std::fs;

use openssl::x509::X509Crl;
use rustix::process::Signal;

use super::*;

const PUMP: &str = "--cert pump.pem --cert-key pump-key.pem";

#[test]
fn a_refused_client_gets_exit_1_and_the_cause_on_every_path() {
    let scratch = Scratch::new();
    let fleet = Fleet::new(&scratch);
    fleet.issue(Role::Client, "pump", "pump");
    fleet.issue(Role::Client, "other", "other");
    let server = scratch.serve(&echo(), "--quic --client-ca ca.pem --allow fan --allow PUMP");
    // More than a refused client can have in transit, so that it is still writing when it is told.
    let request = vec![7; 6 << 20];
    for path in ["", "--quic", "--no-early-data", "--quic --no-early-data"] {
        let connect = |options: &str| {
            scratch.run(&format!("{} {path} {options}", server.connect()), &request)
        };
        assert!(connect(PUMP).ends(0, "").stdout == request);
        for (options, cause) in [
            ("", "certificate is required"),
            ("--cert other.pem --cert-key other-key.pem", "name is not allowed"),
        ] {
            assert_eq!(connect(options).ends(1, cause).stdout, b"");
        }
    }
}

#[test]
fn a_name_stays_one_field_of_the_log() {
    let scratch = Scratch::new();
    Fleet::new(&scratch).issue(Role::Client, "pump\" reason=\"x", "pump");
    for format in ["text", "json"] {
        let server = scratch.serve(&echo(), &format!("--client-ca ca.pem --log-format {format}"));
        scratch.run(&format!("{} {PUMP} --no-early-data", server.connect()), b"x").ends(0, "");
        assert!(server.logs("not sent").contains(r#""pump\" reason=\"x""#));
    }
}

#[test]
fn revocation_lists_are_read_as_people_save_them() {
    let scratch = Scratch::new();
    let fleet = Fleet::new(&scratch);
    let pump = fleet.issue(Role::Client, "pump", "pump");
    let server = scratch.serve(&echo(), "--client-ca ca.pem --crl crl.pem");
    let empty = fs::read(scratch.path("crl.pem")).unwrap();
    fleet.revoke(&[&pump]);
    let pem = fs::read_to_string(scratch.path("crl.pem")).unwrap();
    let der = X509Crl::from_pem(pem.as_bytes()).unwrap().to_der().unwrap();
    let load = |file: &[u8], logged: &str, code: i32| {
        fs::write(scratch.path("crl.pem"), file).unwrap();
        server.signal(Signal::HUP);
        server.logs(logged);
        scratch.run(&format!("{} {PUMP}", server.connect()), b"x").ends(code, "");
    };
    let saved = [
        pem.replace('\n', "\r\n"),
        format!("\u{feff}{pem}"),
        format!("Revoked in May\n\n{}", pem.trim()),
    ];
    for file in saved.iter().map(String::as_bytes).chain([&der[..]]) {
        load(&empty, "reloaded", 0);
        load(file, "reloaded", 1);
    }
    let utf16 = Vec::from_iter(format!("\u{feff}{pem}").encode_utf16().flat_map(u16::to_le_bytes));
    for (file, cause) in
        [(vec![], "no revocation list"), (der.repeat(2), "no revocation list"), (utf16, "UTF-16")]
    {
        load(&file, cause, 1);
    }
}

#[test]
fn one_shot_runs_notice_a_wrong_ca_and_a_listening_client_rereads_its_list() {
    let scratch = Scratch::new();
    let fleet = Fleet::new(&scratch);
    let issued = fleet.issue(Role::Server, "service.test", "server");
    let server = scratch.serve(&echo(), "--cert server.pem --cert-key server-key.pem --ca ca.pem");
    keyfade_net::test_ca::Issued::root("unrelated")
        .unwrap()
        .write(&scratch.path(""), "unrelated")
        .unwrap();
    let wrong = format!("{} --ca unrelated.pem --cache wrong", server.connect());
    assert_eq!(scratch.run(&wrong, b"x").ends(0, "not trusted").stdout, b"x");
    assert_eq!(scratch.run(&wrong, b"x").ends(1, "not trusted").stdout, b"");

    let forwarder = scratch.listen(&format!("{} --ca ca.pem --crl crl.pem", server.connect()));
    let echoes = || {
        let mut socket = dial(&forwarder.address);
        socket.write_all(b"x").is_ok() && socket.read_exact(&mut [0]).is_ok()
    };
    assert!(echoes());
    fleet.revoke(&[&issued]);
    forwarder.signal(Signal::HUP);
    forwarder.logs("reloaded");
    assert!(!echoes());
    forwarder.logs("revoked");
}

#[test]
fn inspect_says_whether_flights_are_post_quantum() {
    let scratch = Scratch::new();
    let _server = scratch.serve(&echo(), "");
    for path in ["state", "state/server.pub"] {
        let report = scratch.run(&format!("keyfade inspect {path}"), b"").ends(0, "").text();
        assert!(report.contains("ML-KEM-768 key"), "{report}");
    }
    fs::write(
        scratch.path("old.pub"),
        include_str!("../../../keyfade-flight/tests/frozen/server-1.pub"),
    )
    .unwrap();
    let report = scratch.run("keyfade inspect --json old.pub", b"").ends(0, "").text();
    assert!(report.contains(r#""post_quantum":false"#), "{report}");
}
