//! Running a server: metrics, logs, reloads, draining, and the file store under faults.

use std::fs;

use keyfade_net::{EarlyData, Reason};
use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};
use serde_json::Value;

use super::*;

#[test]
fn metrics_count_each_outcome_and_show_an_emptied_epoch() {
    let (scratch, traffic, port) = (Scratch::new(), Traffic::new(), fixed_address());
    let options = format!("--state state --rate 0.001 --epoch 1h --metrics {port}");
    let server = scratch.listen(&format!("keyfade serve --to {} {options}", traffic.upstream));
    assert_eq!([get(&port, "/health").0, get(&port, "/health/early-data").0], [200, 200]);
    assert_eq!(get(&port, "/").0, 404);
    dial(&port).write_all(&[0xff; 9000]).unwrap();
    assert_eq!([metric(&port, "epoch_fill_ratio"), metric(&port, "early_data_up")], [0.0, 1.0]);

    let many = traffic.scatter(&server.address);
    let send = || traffic.send(&scratch.client(&many, "state")).unwrap();
    let outcomes: Vec<_> = (0..80).map(|_| send()).collect();
    let count = |wanted| outcomes.iter().filter(|&&outcome| outcome == wanted).count() as f64;
    let (accepted, full) =
        (count(EarlyData::Accepted), count(EarlyData::Rejected(Reason::EpochFull)));
    assert!(accepted + full == 80.0 && full > 0.0);
    let _other = scratch.listen("keyfade serve --to 127.0.0.1:1 --state other --rate 1");
    assert!(traffic.send(&scratch.client(&server.address, "other")).is_err());
    for (name, expected) in [
        ("flights_accepted_total", accepted),
        (r#"flights_fallen_back_total{reason="epoch_full"}"#, full),
        (r#"flights_refused_total{reason="unknown_key"}"#, 1.0),
        ("key_refreshes_total", 80.0),
        ("derivation_lag_seconds", 0.0),
        ("early_data_up", 0.0),
    ] {
        assert_eq!(metric(&port, name), expected, "{name}");
    }
    assert!(metric(&port, "epoch_fill_ratio") > 0.9 && traffic.delivered() == 80);
    traffic.assert_at_most_once();
}

#[test]
fn a_json_log_has_fields_and_no_password() {
    let scratch = Scratch::new();
    let server = scratch.serve(&echo(), "--log-format json");
    scratch.run(&format!("{} --no-early-data", server.connect()), b"ping").ends(0, "");
    let line: Value = serde_json::from_str(&server.logs("early data")).unwrap();
    assert_eq!(
        [&line["level"], &line["transport"], &line["reason"]],
        ["DEBUG", "tcp", "not_offered"]
    );
    assert!(line["timestamp"].is_string() && line["peer"].is_string());

    let serve = "keyfade serve --listen 127.0.0.1:0 --to 127.0.0.1:1 --log-format json --store";
    for (store, code, message) in [
        ("redis://:hunter2@127.0.0.1:x", 2, "write the store as"),
        ("redis://:hunter2@127.0.0.1:1", 1, "--add-server"),
        ("redis://:hunter2@127.0.0.1:1 --rate 5", 2, "the keeper makes the key"),
    ] {
        let log = scratch.run(&format!("{serve} {store}"), b"").ends(code, message).stderr;
        assert_eq!(serde_json::from_str::<Value>(&log).unwrap()["level"], "ERROR");
        assert!(!log.contains("hunter2") && !scratch.path("keyfade-state").exists());
    }
}

#[test]
fn sigterm_lets_connections_finish_while_a_successor_takes_over() {
    let (scratch, address) = (Scratch::new(), fixed_address());
    let serve = format!("keyfade serve --to {} --state state --rate 2 --store file", echo());
    let mut old = scratch.listen_at(&serve, &address);
    let forwarder = scratch.listen(&old.connect());
    let mut socket = dial(&forwarder.address);
    socket.write_all(b"one").unwrap();
    socket.read_exact(&mut [0; 3]).unwrap();

    old.signal(Signal::TERM);
    old.logs("draining");
    let lock = fs::File::open(scratch.path("state/server.lock")).unwrap();
    eventually("the directory", || lock.try_lock().is_ok());
    drop(lock);
    let new = scratch.listen_at(&serve, &address);
    scratch.run(&new.connect(), b"ping").ends(0, "early data accepted");

    socket.write_all(b"two").unwrap();
    socket.shutdown(std::net::Shutdown::Write).unwrap();
    assert_eq!(std::io::read_to_string(socket).unwrap(), "two");
    assert!(old.child.wait().unwrap().success());
}

#[test]
fn sighup_takes_a_certificate_only_if_clients_will() {
    let scratch = Scratch::new();
    let server = scratch.serve(&echo(), "");
    drop(scratch.listen("keyfade serve --to 127.0.0.1:1 --state other --rate 1"));
    fs::copy(scratch.path("state/server.pub"), scratch.path("old.pub")).unwrap();
    fs::write(scratch.path("junk"), "junk").unwrap();
    let connect =
        format!("keyfade connect {} --no-early-data --server-key old.pub", server.address);
    for (key, message) in [
        ("junk", "cannot reload"),
        ("other/cert-key.pem", "not pinned"),
        ("state/spare-cert-key.pem", "reloaded the certificate"),
    ] {
        fs::copy(scratch.path(key), scratch.path("state/cert-key.pem")).unwrap();
        server.signal(Signal::HUP);
        server.logs(message);
        assert_eq!(scratch.run(&connect, b"ping").ends(0, "").stdout, b"ping");
    }
    // Only the new certificate passes this.
    scratch.run(&format!("{connect} --ca state/cert.pem"), b"ping").ends(0, "");
    assert!(
        fs::read(scratch.path("old.pub")).unwrap()
            != fs::read(scratch.path("state/server.pub")).unwrap()
    );
}

#[test]
fn the_file_store_serves_one_epoch_through_many_kills() {
    let (scratch, traffic, address) = (Scratch::new(), Traffic::new(), fixed_address());
    let options = "--state state --store file --epoch 1h --rate 0.3";
    let serve = format!("keyfade serve --to {} {options}", traffic.upstream);
    let mut server = Some(scratch.listen_at(&serve, &address));
    let clients: Vec<_> = (0..8).map(|_| scratch.client(&address, "state")).collect();
    traffic.during(&clients, || {
        let (mut kills, mut has_interrupted) = (0, false);
        while kills < 4 || !has_interrupted {
            assert!(kills < 12, "no kill landed during a request");
            traffic.recover(30);
            has_interrupted |= traffic.interrupt(|| drop(server.take()));
            kills += 1;
            server = Some(scratch.listen_at(&serve, &address));
        }
        traffic.recover(30);
    });
    traffic.assert_at_most_once();
}

/// A limit on file size stands in for a disk that fills. It fails writes in place too.
#[test]
fn a_full_disk_under_the_file_store_loses_nothing_and_passes() {
    let (scratch, traffic) = (Scratch::new(), Traffic::new());
    fs::write(scratch.path("limited"), "trap '' XFSZ; exec keyfade \"$@\"").unwrap();
    let options = "--state state --store file --epoch 2s --clearance-window 1s --rate 100";
    let server = scratch.listen(&format!("sh limited serve --to {} {options}", traffic.upstream));
    let limit = |current| {
        let limit = Rlimit { current, maximum: None };
        prlimit(Some(Pid::from_child(&server.child)), Resource::Fsize, limit).unwrap();
    };
    let clients = [(); 2].map(|()| scratch.client(&server.address, "state"));
    // First the slots cannot be written, and then nothing at all.
    for (room, symptom) in
        [(50_000, "cannot write this epoch's file"), (0, "cannot prepare the next epoch")]
    {
        traffic.during(&clients, || {
            traffic.recover(10);
            limit(Some(room));
            server.logs(symptom);
            traffic.pass(60);
            limit(None);
            traffic.recover(10);
        });
    }
    traffic.assert_at_most_once();
}
