//! One server after another on a state directory: take-overs, restarts and slow starts.

use std::fs;

use keyfade_net::EarlyData;
use rustix::process::Signal;

use super::*;

#[track_caller]
fn assert_echoes(mut socket: &TcpStream) {
    let mut reply = [0; 8];
    socket.write_all(&[0xff; 8]).unwrap();
    socket.read_exact(&mut reply).unwrap();
    assert_eq!(reply, [0xff; 8]);
}

#[test]
fn ten_take_overs_under_load_fail_no_request_and_keep_early_data() {
    for store in ["memory", "file"] {
        let (scratch, traffic, address, port) =
            (Scratch::new(), Traffic::new(), fixed_address(), fixed_address());
        // On a busy machine the take-overs outlast the default drain, which would end the held connections.
        let options =
            format!("--quic --epoch 4s --rate 60 --drain 10m --store {store} --metrics {port}");
        let serve =
            format!("keyfade serve --take-over --to {} --state state {options}", traffic.upstream);
        let mut servers = vec![scratch.listen_at(&serve, &address)];
        // These stay with the first server, so each datagram passes through all that drain.
        let tunnels =
            ["", "--quic"].map(|it| scratch.listen(&format!("{} {it}", servers[0].connect())));
        let held = tunnels.each_ref().map(|tunnel| dial(&tunnel.address));
        held.iter().for_each(assert_echoes);

        let outcomes = traffic.during_fresh(
            |_| scratch.client_builder(&address, "state"),
            || {
                for _ in 0..10 {
                    traffic.pass(12);
                    servers.push(scratch.listen_at(&serve, &address));
                    assert_eq!(get(&port, "/health").0, 200);
                }
                held.iter().for_each(assert_echoes);
                drop(held);
                assert!(servers[..10].iter_mut().all(|old| old.child.wait().unwrap().success()));
                traffic.pass(12);
            },
        );
        let accepted = outcomes.iter().filter(|&&it| it == Ok(EarlyData::Accepted)).count();
        assert!(
            outcomes.iter().all(Result::is_ok) && accepted * 100 >= outcomes.len() * 99,
            "{outcomes:?}"
        );
        traffic.assert_at_most_once();
    }
}

#[test]
fn a_flight_that_reaches_the_old_server_late_is_decided_by_the_new_one_once() {
    let (scratch, traffic, address) = (Scratch::new(), Traffic::new(), fixed_address());
    let serve =
        format!("keyfade serve --take-over --to {} --state state --rate 2", traffic.upstream);
    let old = scratch.listen_at(&serve, &address);
    let network = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = scratch.client(&network.local_addr().unwrap().to_string(), "state");
    std::thread::scope(|threads| {
        let sending = threads.spawn(|| traffic.send(&client));
        let (mut near, mut flight) = (network.accept().unwrap().0, [0; 20_000]);
        drop(network);
        let len = near.read(&mut flight).unwrap();
        let mut far = dial(&address);
        far.write_all(&flight[..10]).unwrap();
        let new = scratch.listen_at(&serve, &address);
        old.logs("draining");
        far.write_all(&flight[10..len]).unwrap();
        old.logs("early data accepted");
        let mut copy = dial(&address);
        copy.write_all(&flight[..len]).unwrap();
        copy.read_exact(&mut [0]).unwrap();
        drop((copy, new));
        splice(&near, &far);
        assert_eq!(sending.join().unwrap(), Ok(EarlyData::Accepted));
    });
    traffic.assert_at_most_once();
}

#[test]
fn a_successor_takes_no_slots_without_the_record_that_goes_with_them() {
    let (scratch, address) = (Scratch::new(), fixed_address());
    let serve =
        format!("keyfade serve --take-over --to {} --state state --rate 0.1 --epoch 1h", echo());
    let _old = scratch.listen_at(&serve, &address);
    fs::remove_file(scratch.path("state/taken")).unwrap();
    let new = scratch.listen_at(&serve, &address);
    eventually("a clearance", || {
        let ran = scratch.run(&format!("{} --cache /dev/null/none", new.connect()), b"ping");
        assert!(!ran.stderr.contains("early data accepted"));
        ran.code == 0
    });
}

#[test]
fn a_successor_with_a_mistake_leaves_the_server_running() {
    let (scratch, address) = (Scratch::new(), fixed_address());
    let serve = format!("keyfade serve --to {} --state state --rate 2 --quic", echo());
    let server = scratch.listen_at(&serve, &address);
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    for (options, message) in [
        (String::new(), "add --take-over"),
        ("--take-over --client-ca missing.pem".into(), "missing.pem"),
        (format!("--take-over --metrics {}", taken.local_addr().unwrap()), "cannot listen"),
    ] {
        scratch.run(&format!("{serve} --listen {address} {options}"), b"").ends(1, message);
        for transport in ["", "--quic"] {
            scratch.run(&format!("{} {transport}", server.connect()), b"ping").ends(0, "accepted");
        }
    }
}

#[test]
fn neither_a_quic_connection_nor_a_silent_client_holds_up_a_plain_restart() {
    let (scratch, address) = (Scratch::new(), fixed_address());
    let serve = format!("keyfade serve --to {} --state state --rate 2 --quic --drain 1h", echo());
    let mut old = scratch.listen_at(&serve, &address);
    let tunnel = scratch.listen(&format!("{} --quic", old.connect()));
    let (held, _silent) = (dial(&tunnel.address), dial(&address));
    assert_echoes(&held);
    old.signal(Signal::TERM);
    let new = scratch.listen_at(&serve, &address);
    for transport in ["", "--quic"] {
        assert_eq!(
            scratch.run(&format!("{} {transport}", new.connect()), b"ping").ends(0, "").stdout,
            b"ping"
        );
    }
    assert_echoes(&held);
    drop(held);
    assert!(old.child.wait().unwrap().success());
}

#[test]
fn a_tunnel_drains_and_sighup_ends_no_daemon() {
    let scratch = Scratch::new();
    let server = scratch.serve(&echo(), "");
    let mut tunnel = scratch.listen(&server.connect());
    scratch.run("keyfade authority init -o org --scheme boneh-franklin", b"").ends(0, "");
    let mut authority = scratch.listen("keyfade authority serve org");
    let held = dial(&tunnel.address);
    assert_echoes(&held);
    for signal in [Signal::HUP, Signal::TERM] {
        [&tunnel, &authority].iter().for_each(|daemon| daemon.signal(signal));
    }
    tunnel.logs("draining");
    tunnel.signal(Signal::HUP);
    assert_echoes(&held);
    drop(held);
    assert!(tunnel.child.wait().unwrap().success() && authority.child.wait().unwrap().success());
}

#[test]
fn ordinary_handshakes_and_health_work_while_a_key_is_made() {
    let (scratch, address, port) = (Scratch::new(), fixed_address(), fixed_address());
    let serve = format!("keyfade serve --to {} --state state --metrics {port}", echo());
    // At this rate the slots take far longer than the test.
    let start_slowly = || {
        let mut server = scratch.spawn(&format!("nice {serve} --listen {address} --rate 5000"));
        server.logs("preparing a new key");
        server.address = address.clone();
        assert_eq!(get(&port, "/health").0, 200);
        server
    };
    let first = start_slowly();
    let mut builder = openssl::ssl::SslConnector::builder(openssl::ssl::SslMethod::tls()).unwrap();
    builder.set_ca_file(scratch.path("state/cert.pem")).unwrap();
    let mut stream = builder.build().connect("localhost", dial(&address)).unwrap();
    stream.write_all(b"x").unwrap();
    stream.read_exact(&mut [0]).unwrap();
    assert!(get(&port, "/health/early-data").1.contains("being derived"));
    assert!(!scratch.path("state/server.pub").exists());
    drop(first);

    // The old key's flights are cleared while its successor is made, as its epochs go by.
    drop(
        scratch.listen_at(&format!("{serve} --rate 1 --epoch 1s --clearance-window 1s"), &address),
    );
    let _server = start_slowly();
    let epoch = || {
        let key = keyfade_vault::KeyDirectory::open(scratch.path("state")).unwrap();
        keyfade_flight::server_state::ServerState::from_bytes(key.key()).unwrap().key.next_epoch()
    };
    let (started, request) = (epoch(), 7u64.to_be_bytes());
    eventually("two more epochs", || epoch() >= started + 2);
    let connect = format!("keyfade connect {address} --server-key state/server.pub");
    let ran = scratch.run(&connect, &request);
    assert!(ran.stdout == request && ran.stderr.contains("rejected"), "{ran:?}");
}

#[test]
fn a_server_starts_on_a_full_disk() {
    let scratch = Scratch::new();
    let serve = format!("serve --to {} --state state --rate 1 --epoch 1s --store file", echo());
    drop(scratch.listen(&format!("keyfade {serve}")));
    fs::write(scratch.path("full"), "trap '' XFSZ; ulimit -f 0; exec keyfade \"$@\"").unwrap();
    let server = scratch.listen(&format!("sh full {serve}"));
    server.logs("cannot prepare the next epoch");
    let connect = format!("{} --no-early-data", server.connect());
    assert_eq!(scratch.run(&connect, b"ping").ends(0, "").stdout, b"ping");
}

#[test]
fn a_client_that_cannot_keep_a_new_key_is_told_what_to_do() {
    let scratch = Scratch::new();
    drop(scratch.serve(&echo(), ""));
    fs::rename(scratch.path("state"), scratch.path("lost")).unwrap();
    let server = scratch.serve(&echo(), "--cert-key lost/spare-cert-key.pem");
    let connect = format!("keyfade connect {} --server-key lost/server.pub", server.address);
    scratch
        .run(&format!("{connect} --cache /dev/null/cache"), b"ping")
        .ends(6, "until it has a writable cache");
    assert!(
        !scratch
            .run(&connect, b"ping")
            .ends(6, "does not know this key")
            .stderr
            .contains("writable")
    );
    scratch.run(&connect, b"ping").ends(0, "accepted");
}
