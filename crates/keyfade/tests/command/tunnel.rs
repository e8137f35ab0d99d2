//! The tunnel is faithful to TCP.

use std::io::ErrorKind::ConnectionReset;
use std::net::Shutdown;
use std::process::Stdio;
use std::sync::mpsc;

use super::*;

/// An application's socket and the service's socket for one connection through both commands.
struct Ends {
    application: TcpStream,
    service: TcpStream,
    server: Listening,
    forwarder: Listening,
    _scratch: Scratch,
}

fn ends(options: &str) -> Ends {
    let (scratch, (sender, sockets)) = (Scratch::new(), mpsc::channel());
    let server = scratch.serve(&upstream(move |socket| sender.send(socket).unwrap()), options);
    let forwarder = scratch.listen(&server.connect());
    let application = dial(&forwarder.address);
    let service = sockets.recv_timeout(DEADLINE).unwrap();
    Ends { application, service, server, forwarder, _scratch: scratch }
}

fn pass(mut from: &TcpStream, mut to: &TcpStream, bytes: &[u8]) {
    from.write_all(bytes).unwrap();
    let mut received = vec![0; bytes.len()];
    to.read_exact(&mut received).unwrap();
    assert_eq!(received, bytes);
}

fn abort(socket: TcpStream) {
    rustix::net::sockopt::set_socket_linger(&socket, Some(std::time::Duration::ZERO)).unwrap();
}

fn rest(mut socket: &TcpStream) -> Result<Vec<u8>, std::io::ErrorKind> {
    let mut bytes = Vec::new();
    socket.read_to_end(&mut bytes).map(|_| bytes).map_err(|error| error.kind())
}

#[test]
fn standard_input_comes_back_whole_at_every_size() {
    let scratch = Scratch::new();
    let server = scratch.serve(&echo(), "");
    for len in [0, 1, 16_383, 16_384, 16_385, 8 << 20] {
        let data: Vec<u8> = (0..len).map(|i| (i % 251) as u8).collect();
        for (option, outcome) in [("", "early data accepted"), ("--no-early-data", "not sent")] {
            let ran =
                scratch.run(&format!("{} {option}", server.connect()), &data).ends(0, outcome);
            assert!(ran.stdout == data, "{len} bytes {option}");
        }
    }
}

#[test]
fn the_service_may_speak_first() {
    let ends = ends("");
    pass(&ends.service, &ends.application, b"220 ready\r\n");
    pass(&ends.application, &ends.service, b"QUIT\r\n");
}

#[test]
fn either_side_may_close_its_half_and_go_on_reading() {
    for application_first in [true, false] {
        let ends = ends("");
        let mut sides = [&ends.application, &ends.service];
        sides.rotate_left(application_first.into());
        let [second, first] = sides;
        first.shutdown(Shutdown::Write).unwrap();
        assert_eq!(rest(second), Ok(vec![]));
        pass(second, first, b"still open");
        second.shutdown(Shutdown::Write).unwrap();
        assert_eq!(rest(first), Ok(vec![]));
    }
}

#[test]
fn an_abort_arrives_as_an_abort() {
    for from_application in [true, false] {
        let ends = ends("");
        pass(&ends.application, &ends.service, b"hello");
        let (from, to) = match from_application {
            true => (ends.application, ends.service),
            false => (ends.service, ends.application),
        };
        abort(from);
        assert_eq!(rest(&to), Err(ConnectionReset));
    }
}

#[test]
fn killing_either_command_resets_both_ends() {
    for kill_server in [true, false] {
        let ends = ends("");
        pass(&ends.application, &ends.service, b"half a request");
        drop(if kill_server { ends.server } else { ends.forwarder });
        assert_eq!(
            (rest(&ends.application), rest(&ends.service)),
            (Err(ConnectionReset), Err(ConnectionReset))
        );
    }
}

#[test]
fn the_proxy_header_comes_before_the_data() {
    let Ends { mut application, service, server, forwarder: _forwarder, .. } =
        ends("--proxy-protocol");
    application.write_all(b"data").unwrap();
    application.shutdown(Shutdown::Write).unwrap();
    let received = String::from_utf8(rest(&service).unwrap()).unwrap();
    let port = server.address.rsplit(':').next().unwrap();
    assert!(received.starts_with("PROXY TCP4 127.0.0.1 127.0.0.1 "), "{received}");
    assert!(received.ends_with(&format!(" {port}\r\ndata")), "{received}");
}

#[test]
fn standard_output_closes_with_the_server_while_input_stays_open() {
    let (scratch, (sender, received)) = (Scratch::new(), mpsc::channel());
    let service = upstream(move |mut socket| {
        socket.write_all(b"bye").unwrap();
        socket.shutdown(Shutdown::Write).unwrap();
        sender.send(rest(&socket)).unwrap();
    });
    let server = scratch.serve(&service, "");
    let mut client = scratch.command(&server.connect()).stdin(Stdio::piped()).spawn().unwrap();
    assert_eq!(std::io::read_to_string(client.stdout.take().unwrap()).unwrap(), "bye");
    client.stdin.take().unwrap().write_all(b"last words").unwrap();
    assert!(client.wait().unwrap().success());
    assert_eq!(received.recv_timeout(DEADLINE).unwrap(), Ok(b"last words".into()));
}

#[test]
fn a_full_standard_output_is_named() {
    let scratch = Scratch::new();
    let server = scratch.serve(&echo(), "");
    std::fs::write(scratch.path("full"), format!("{} >/dev/full", server.connect())).unwrap();
    scratch.run("sh full", b"ping").ends(6, "cannot write to standard output: No space left");
}

#[test]
fn a_dead_upstream_fails_the_connection_and_not_the_server() {
    // Bound but not listening, so that nothing else can take the port.
    let reserved = tokio::net::TcpSocket::new_v4().unwrap();
    reserved.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let scratch = Scratch::new();
    let server = scratch.serve(&reserved.local_addr().unwrap().to_string(), "");
    for _ in 0..2 {
        scratch.run(&server.connect(), b"pay").ends(1, "nothing was delivered");
        server.logs("the upstream is down");
    }
    let nobody =
        format!("keyfade connect {} --server-key state/server.pub", reserved.local_addr().unwrap());
    scratch.run(&nobody, b"pay").ends(1, "cannot connect");
}

#[test]
fn stalled_and_garbage_clients_hold_nobody_up() {
    let scratch = Scratch::new();
    let server = scratch.serve(&echo(), "");
    let _stalled: Vec<_> = (0..100).map(|_| dial(&server.address)).collect();
    dial(&server.address).write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
    server.logs("the TLS handshake failed");
    assert_eq!(scratch.run(&server.connect(), b"ping").ends(0, "accepted").stdout, b"ping");
}

#[test]
fn a_signal_stops_the_server_cleanly() {
    use rustix::process::{Pid, Signal, kill_process};
    let scratch = Scratch::new();
    let mut server = scratch.serve(&echo(), "");
    kill_process(Pid::from_child(&server.child), Signal::TERM).unwrap();
    assert!(server.child.wait().unwrap().success());
}
