//! The tunnel over QUIC.

use std::io::ErrorKind::ConnectionReset;
use std::net::{Shutdown, UdpSocket};
use std::sync::mpsc;

use super::*;

/// An application's socket and the service's, for one connection through both commands.
fn ends(scratch: &Scratch, options: &str) -> ([TcpStream; 2], [Listening; 2]) {
    let (sender, sockets) = mpsc::channel();
    let service = upstream(move |socket| sender.send(socket).unwrap());
    let server = scratch.serve(&service, &format!("--quic {options}"));
    let forwarder = scratch.listen(&format!("{} --quic", server.connect()));
    let application = dial(&forwarder.address);
    ([application, sockets.recv_timeout(DEADLINE).unwrap()], [server, forwarder])
}

fn rest(mut socket: &TcpStream) -> Result<Vec<u8>, std::io::ErrorKind> {
    let mut bytes = Vec::new();
    socket.read_to_end(&mut bytes).map(|_| bytes).map_err(|error| error.kind())
}

#[test]
fn one_port_and_one_key_serve_quic_and_tcp() {
    let scratch = Scratch::new();
    let server = scratch.serve(&echo(), "--quic");
    let described = scratch.run("keyfade inspect state/server.pub --json", b"").ends(0, "").text();
    assert_eq!(described.parse::<serde_json::Value>().unwrap()["quic"], true);
    for len in [0, 1, 16_384, 16_385, 8 << 20] {
        let data: Vec<u8> = (0..len).map(|i| (i % 251) as u8).collect();
        for (options, outcome) in
            [("--quic", "accepted"), ("--quic --no-early-data", "not sent"), ("", "accepted")]
        {
            let ran = scratch.run(&format!("{} {options}", server.connect()), &data);
            assert!(ran.ends(0, outcome).stdout == data, "{len} bytes {options}");
            assert_eq!(server.logs("early data").contains("quic"), !options.is_empty());
            server.logs("closed");
        }
    }
}

#[test]
fn the_service_may_speak_and_close_first() {
    let scratch = Scratch::new();
    let ([mut application, mut service], _commands) = ends(&scratch, "--proxy-protocol");
    service.write_all(b"220 ready").unwrap();
    service.shutdown(Shutdown::Write).unwrap();
    assert_eq!(rest(&application), Ok(b"220 ready".into()));
    application.write_all(b"QUIT").unwrap();
    application.shutdown(Shutdown::Write).unwrap();
    let received = String::from_utf8(rest(&service).unwrap()).unwrap();
    assert!(received.starts_with("PROXY TCP4 127.0.0.1 127.0.0.1 "), "{received}");
    assert!(received.ends_with("\r\nQUIT"), "{received}");
}

#[test]
fn an_abort_arrives_as_an_abort() {
    for aborting in [0, 1] {
        let scratch = Scratch::new();
        let (mut sockets, _commands) = ends(&scratch, "");
        sockets.rotate_left(aborting);
        let [from, to] = sockets;
        rustix::net::sockopt::set_socket_linger(&from, Some(std::time::Duration::ZERO)).unwrap();
        drop(from);
        assert_eq!(rest(&to), Err(ConnectionReset));
    }
}

#[test]
fn a_stopped_or_killed_server_resets_both_ends() {
    use rustix::process::{Pid, Signal, kill_process};
    for signal in [Signal::TERM, Signal::KILL] {
        let scratch = Scratch::new();
        let (sockets, [mut server, _forwarder]) =
            ends(&scratch, "--clearance-window 2s --drain 1s");
        kill_process(Pid::from_child(&server.child), signal).unwrap();
        assert_eq!(server.child.wait().unwrap().success(), signal == Signal::TERM);
        assert_eq!(sockets.each_ref().map(rest), [Err(ConnectionReset), Err(ConnectionReset)]);
    }
}

#[test]
fn each_failure_names_its_cause() {
    let scratch = Scratch::new();
    let server = scratch.serve(&echo(), "");
    // Connected elsewhere, so the port stays ours and refuses everyone else.
    let reserved = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = reserved.local_addr().unwrap();
    reserved.connect(address).unwrap();
    let connect = format!("keyfade connect {address} --server-key state/server.pub --quic");
    scratch.run(&connect, b"pay").ends(1, "check that the server has QUIC turned on");
    drop(server);

    drop(scratch.serve(&echo(), "--quic"));
    scratch.run(&connect, b"pay").ends(6, "nothing listens on UDP");
    let serve = format!("keyfade serve --quic --listen {address} --to {address} --state other");
    scratch.run(&serve, b"").ends(1, "cannot listen");
    assert!(!scratch.path("other").exists());
}

#[test]
fn every_scheme_carries_a_first_flight_on_both_transports() {
    for scheme in ["bfe", "ibbe-bfe", "ntru-bfe", "hybrid", "hybrid -k 6"] {
        let scratch = Scratch::new();
        let options = format!("--quic --state state --scheme {scheme} --epoch 6h --rate 0.001");
        let server = scratch.listen(&format!("keyfade serve --to {} {options}", echo()));
        for transport in ["", "--quic"] {
            let ran = scratch.run(&format!("{} {transport}", server.connect()), &[7; 16_384]);
            assert_eq!(ran.ends(0, "accepted").stdout, [7; 16_384], "{scheme} {transport}");
        }
        let described = scratch.run("keyfade inspect state", b"").ends(0, "").text();
        assert!(described.contains(scheme.trim_end_matches(" -k 6")));
    }
    let plans =
        Scratch::new().run("keyfade plan connections --compare --json", b"").ends(0, "").text();
    assert_eq!(plans.lines().count(), 5);
}
