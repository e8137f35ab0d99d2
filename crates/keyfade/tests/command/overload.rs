//! A server at its limits, or with a part that has failed, says so and goes on.

use std::fs;
use std::process::Stdio;

use keyfade_net::{EarlyData, ErrorKind};

use super::*;

#[test]
fn a_dead_upstream_is_no_doubt_and_shows_in_health() {
    let (scratch, port, service) = (Scratch::new(), fixed_address(), fixed_address());
    let fleet = Fleet::new(&scratch);
    fleet.issue(Role::Client, "pump", "pump");
    for (rules, identity) in
        [("", ""), ("--client-ca ca.pem", "--cert pump.pem --cert-key pump-key.pem")]
    {
        let server =
            scratch.serve(&service, &format!("--quic --store file --metrics {port} {rules}"));
        assert_eq!(metric(&port, r#"upstream_up{route="default"}"#), 1.0);
        for options in ["", "--quic", "--no-early-data", "--quic --no-early-data"] {
            let connect = format!("{} {identity} {options}", server.connect());
            scratch.run(&connect, &[7; 100_000]).ends(1, "service behind it is down");
        }
        assert_eq!(metric(&port, r#"upstream_up{route="default"}"#), 0.0);
        assert_eq!(metric(&port, r#"clients_refused_total{reason="service_down"}"#), 4.0);
        assert_eq!(["/health", "/health/upstream"].map(|path| get(&port, path).0), [200, 503]);
        let _service = TcpListener::bind(&service).unwrap();
        assert_eq!(get(&port, "/health/upstream").0, 200);
        assert_eq!(metric(&port, r#"upstream_up{route="default"}"#), 1.0);
    }
}

#[test]
fn a_missed_epoch_and_a_lost_record_show_in_health() {
    let (scratch, port) = (Scratch::new(), fixed_address());
    let start = || scratch.serve(&echo(), &format!("--epoch 2m --metrics {port}"));
    let state = || {
        let [missing, lost] =
            ["epoch_missing", "replay_record_lost"].map(|name| metric(&port, name));
        (get(&port, "/health/slots").1, missing, lost)
    };
    let server = start();
    assert_eq!((state(), get(&port, "/health/certificate").0), (("ok\n".into(), 0.0, 0.0), 200));
    drop(server);
    let server = start();
    assert_eq!(state(), ("the current epoch's slots are missing\n".into(), 1.0, 0.0));
    drop(server);
    fs::remove_file(scratch.path("state/taken")).unwrap();
    let server = start();
    assert_eq!(state(), ("the replay record was lost just now\n".into(), 1.0, 1.0));
    scratch.run(&server.connect(), b"ping").ends(0, "rejected");
}

#[test]
fn a_server_short_of_descriptors_refuses_clients_plainly_and_keeps_its_epochs() {
    let (scratch, traffic, port) = (Scratch::new(), Traffic::new(), fixed_address());
    let options =
        format!("--state state --rate 30 --epoch 1s --clearance-window 2s --quic --metrics {port}");
    let server =
        scratch.listen(&format!("prlimit --nofile=128 keyfade serve --to {} {options}", echo()));
    let (tunnel, limit) = (scratch.listen(&server.connect()), metric(&port, "connections_limit"));
    let hold = |_| {
        let mut socket = dial(&tunnel.address);
        socket.write_all(b"x").and_then(|()| socket.read_exact(&mut [0])).map(|()| socket).unwrap()
    };
    let held = Vec::from_iter((0..limit as usize).map(hold));
    for options in ["", "--quic"] {
        scratch
            .run(&format!("{} {options}", server.connect()), b"ping")
            .ends(1, "too many connections");
    }
    let silent = Vec::from_iter((0..200).map(|_| dial(&server.address)));
    server.logs("too many unfinished handshakes");
    let elsewhere = scratch.client(&traffic.scatter(&server.address), "state");
    assert_eq!(traffic.send(&elsewhere), Err(ErrorKind::Refused));
    for _ in 0..2 {
        server.logs("an epoch is ready");
    }
    drop((held, silent));
    eventually("room", || traffic.send(&elsewhere) == Ok(EarlyData::Accepted));
}

#[test]
fn a_burst_of_a_hundred_times_the_rate_leaves_no_doubt() {
    for quic in [false, true] {
        let (scratch, traffic) = (Scratch::new(), Traffic::new());
        let server = scratch.serve(&traffic.upstream, "--quic");
        let client = scratch.client_builder(&server.address, "state").quic(quic).build().unwrap();
        let outcomes = traffic.burst(&client, quic, 200, 3);
        assert!(outcomes.iter().all(Result::is_ok), "{outcomes:?}");
        assert!(outcomes.iter().filter(|&&it| it == Ok(EarlyData::Accepted)).count() >= 50);
        traffic.assert_at_most_once();
    }
}

#[test]
fn a_log_that_nobody_reads_stalls_nothing_and_repeats_are_summarised() {
    let (scratch, address) = (Scratch::new(), fixed_address());
    let serve =
        format!("keyfade serve -v --listen {address} --to 127.0.0.1:1 --state state --rate 2");
    let (log, writer) = std::io::pipe().unwrap();
    rustix::fs::fcntl_setfl(&writer, rustix::fs::OFlags::NONBLOCK).unwrap();
    while (&writer).write(&[b'\n'; 512]).is_ok() {}
    rustix::fs::fcntl_setfl(&writer, rustix::fs::OFlags::empty()).unwrap();
    let child = scratch.command(&serve).stdout(Stdio::null()).stderr(writer).spawn().unwrap();
    let mut server = Listening::unlogged(child);

    eventually("a key", || scratch.path("state/server.pub").exists());
    let traffic = Traffic::new();
    let client = scratch.client(&address, "state");
    assert!((0..30).all(|_| traffic.send(&client) == Err(ErrorKind::Refused)));
    let log = std::thread::spawn(|| std::io::read_to_string(log).unwrap());
    server.signal(rustix::process::Signal::TERM);
    assert!(server.child.wait().unwrap().success());
    let log = log.join().unwrap();
    assert_eq!(log.matches("warning: the upstream is down").count(), 11);
    assert!(log.contains("20 lines like the one above were left out"), "{log}");
}

#[test]
fn a_server_cannot_be_dumped() {
    let scratch = Scratch::new();
    for (setting, is_dumpable) in [("", true), ("-u KEYFADE_ALLOW_DEBUGGER", false)] {
        // The kernel gives the files of a process that is not dumpable to root's group.
        let as_user = if rustix::process::geteuid().is_root() {
            "setpriv --regid=1 --clear-groups"
        } else {
            ""
        };
        let serve = "keyfade serve --to 127.0.0.1:1 --state state --rate 1";
        let server = scratch.listen(&format!("{as_user} env {setting} {serve}"));
        let status = fs::metadata(format!("/proc/{}/mem", server.child.id())).unwrap();
        assert_eq!(std::os::unix::fs::MetadataExt::gid(&status) != 0, is_dumpable);
    }
}
