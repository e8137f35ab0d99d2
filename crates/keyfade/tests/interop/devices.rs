//! Client certificates in front of nginx, which reads the name from our PROXY header.

use std::io::Write;
use std::net::{TcpStream, UdpSocket};
use std::process::{Child, Stdio};

use rustix::process::Signal;

use super::redis::Node;
use super::*;

const REQUEST: &[u8] = b"GET / HTTP/1.0\r\n\r\n";
const PUMP: &str = "--cert pump.pem --cert-key pump-key.pem";
const FLEET: &str = "--proxy-protocol=v2 --client-ca ca.pem --crl crl.pem --quic";

/// It logs each request's client name, verification result and address.
pub(crate) struct Nginx {
    child: Child,
    pub(crate) address: String,
}

impl Nginx {
    pub(crate) fn start(scratch: &Scratch) -> Self {
        let address = fixed_address();
        let paths = ["client_body", "proxy", "fastcgi", "scgi", "uwsgi"]
            .map(|it| format!("{it}_temp_path temp;"));
        let config = format!(
            "user root; daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
            http {{
                {}
                log_format named '$proxy_protocol_tlv_ssl_cn $proxy_protocol_tlv_ssl_verify $proxy_protocol_addr';
                access_log access.log named;
                server {{ listen {address} proxy_protocol; return 200 'hello $proxy_protocol_tlv_ssl_cn\\n'; }}
            }}",
            paths.concat()
        );
        fs::write(scratch.path("nginx.conf"), config).unwrap();
        let line = format!(
            "{} -e stderr -p {} -c nginx.conf",
            setting("NGINX"),
            scratch.path("").display()
        );
        // nginx reads that variable as a list of inherited sockets.
        let child =
            scratch.command(&line).env_remove("NGINX").stderr(Stdio::inherit()).spawn().unwrap();
        eventually("nginx", || TcpStream::connect(&address).is_ok());
        Self { child, address }
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[track_caller]
fn assert_logged(scratch: &Scratch, expected: &[&str]) {
    let log = || fs::read_to_string(scratch.path("access.log")).unwrap();
    eventually("nginx's log", || log().lines().count() >= expected.len());
    assert_eq!(Vec::from_iter(log().lines()), expected);
}

/// A relay for one client that passes nothing more to the server once that has sent a Handshake packet.
fn one_round_trip_to(server: &str) -> String {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let (address, server) = (socket.local_addr().unwrap().to_string(), server.parse().unwrap());
    socket.set_read_timeout(Some(DEADLINE)).unwrap();
    std::thread::spawn(move || {
        let (mut buffer, mut client, mut is_answered) = ([0; 2000], None, false);
        while let Ok((len, from)) = socket.recv_from(&mut buffer) {
            // Bare acknowledgements of the hello's first parts are short.
            is_answered |= from == server && len >= 1200;
            let to = if from == server { client } else { Some(server).filter(|_| !is_answered) };
            client = client.or(Some(from));
            to.map(|to| socket.send_to(&buffer[..len], to));
        }
    });
    address
}

#[test]
fn a_device_reaches_nginx_by_name_in_one_round_trip_until_it_is_revoked() {
    let scratch = Scratch::new();
    let (fleet, nginx) = (Fleet::new(&scratch), Nginx::start(&scratch));
    let pump = fleet.issue(Role::Client, "pump-7", "pump");
    let server = scratch.serve(&nginx.address, FLEET);

    let relay = one_round_trip_to(&server.address);
    let mut request = tempfile::NamedTempFile::new().unwrap();
    request.write_all(REQUEST).unwrap();
    let line = format!("keyfade connect {relay} --quic --server-key state/server.pub {PUMP}");
    let mut device = scratch.command(&line).stdin(request.reopen().unwrap()).spawn().unwrap();
    let is_greeted = lines(device.stdout.take().unwrap()).iter().any(|line| line == "hello pump-7");
    device.kill().and_then(|()| device.wait()).unwrap();
    assert!(is_greeted);

    let connect = |path| scratch.run(&format!("{} {PUMP} {path}", server.connect()), REQUEST);
    connect("").ends(0, "accepted");
    connect("--quic --no-early-data").ends(0, "not sent");
    fleet.revoke(&[&pump]);
    server.signal(Signal::HUP);
    server.logs("reloaded");
    for path in ["", "--quic", "--no-early-data", "--quic --no-early-data"] {
        connect(path).ends(1, "revoked");
    }
    assert_logged(&scratch, &["pump-7 0 0.0.0.0", "pump-7 0 127.0.0.1", "pump-7 0 127.0.0.1"]);
}

#[test]
fn curl_uses_ordinary_mutual_tls_on_the_same_port_and_a_ticket_gets_nowhere() {
    let scratch = Scratch::new();
    let (fleet, nginx) = (Fleet::new(&scratch), Nginx::start(&scratch));
    fleet.issue(Role::Client, "pump", "pump");
    fleet.issue(Role::Client, "other", "other");
    fleet.revoke(&[&fleet.issue(Role::Client, "pump", "revoked")]);
    let server = scratch.serve(&nginx.address, &format!("{FLEET} --allow pump"));
    let curl = |stem: &str| {
        let certificate = if stem.is_empty() {
            String::new()
        } else {
            format!("--cert {stem}.pem --key {stem}-key.pem")
        };
        let line =
            format!("curl -sS --noproxy * --max-time 60 --cacert state/cert.pem {certificate}");
        scratch.run(&format!("{line} https://{}/", server.address), b"")
    };
    for stem in ["", "other", "revoked", "ca"] {
        let refused = curl(stem);
        assert!(refused.code != 0 && refused.stdout.is_empty(), "{stem}: {refused:?}");
    }

    // With a certificate too, and with early data that a HelloRetryRequest drops.
    fs::write(scratch.path("request"), REQUEST).unwrap();
    for options in
        ["", "-cert pump.pem -key pump-key.pem -cert_chain pump.pem", "-groups ffdhe2048:X25519"]
    {
        scratch.run("keyfade ticket --server-key state/server.pub -o ticket", b"").ends(0, "");
        let line = format!(
            "timeout 30 openssl s_client -connect {} -tls1_3 -psk_session ticket/session.pem -psk_identity {} \
             -early_data request -ign_eof {options}",
            server.address,
            fs::read_to_string(scratch.path("ticket/identity")).unwrap()
        );
        assert!(!scratch.run(&line, REQUEST).text().contains("hello"));
        server.logs("requires a client certificate");
    }
    assert_eq!(curl("pump").ends(0, "").text(), "hello pump\n");
    assert_logged(&scratch, &["pump 0 127.0.0.1"]);
}

#[test]
fn nginx_sees_no_name_and_a_proved_address_for_an_anonymous_client() {
    let scratch = Scratch::new();
    let nginx = Nginx::start(&scratch);
    let server = scratch.serve(&nginx.address, "--proxy-protocol=v2 --quic");
    scratch.run(&format!("{} --quic", server.connect()), REQUEST).ends(0, "accepted");
    assert_logged(&scratch, &["- 1 127.0.0.1"]);
}

#[test]
fn every_server_of_a_cluster_opens_ml_kem_flights_and_names_the_device() {
    let scratch = Scratch::new();
    let (fleet, nginx) = (Fleet::new(&scratch), Nginx::start(&scratch));
    fleet.issue(Role::Client, "pump", "pump");
    let node = Node::run(&scratch, "redis-server", fixed_port(), "");
    let _keeper = scratch.keeper(&node.url(), "--rate 2");
    for (state, transport) in [("one", ""), ("two", "--quic")] {
        scratch
            .run(&format!("keyfade keeper --state keeper --add-server {state}"), b"")
            .ends(0, "");
        let line = format!(
            "keyfade serve --to {} --state {state} --store {} {FLEET}",
            nginx.address,
            node.url()
        );
        let server = scratch.listen(&line);
        let connect =
            format!("keyfade connect {} --server-key one/server.pub {transport}", server.address);
        assert!(
            scratch
                .run(&format!("{connect} {PUMP}"), REQUEST)
                .ends(0, "accepted")
                .text()
                .ends_with("hello pump\n")
        );
        scratch.run(&connect, REQUEST).ends(1, "certificate is required");
    }
    assert!(scratch.run("keyfade inspect one/server.pub", b"").text().contains("ML-KEM-768 key"));
}
