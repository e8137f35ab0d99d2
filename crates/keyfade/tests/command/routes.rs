//! Several services on one port, Unix sockets, and balancers in front.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::net::{UnixListener, UnixStream};

use rustix::process::Signal;

use super::*;

/// A service that says its name.
fn named(name: &'static str) -> String {
    upstream(move |mut socket| {
        let _ = socket.read_to_end(&mut Vec::new());
        let _ = socket.write_all(name.as_bytes());
    })
}

#[test]
fn each_route_has_its_own_service_certificate_and_clients_and_sighup_changes_them() {
    let (scratch, public, private) = (Scratch::new(), fixed_address(), fixed_address());
    let fleet = Fleet::new(&scratch);
    fleet.issue(Role::Server, "api.test", "api");
    fleet.issue(Role::Client, "pump", "pump");
    let config = format!(
        "state = 'state'
        rate = 2
        [[listener]]
        listen = '{public}'
        quic = true
        routes = ['default', 'api', 'broker']
        [[listener]]
        listen = '{private}'
        routes = ['admin']
        [[route]]
        to = '{}'
        [[route]]
        name = 'api'
        server-name = 'api.test'
        to = '{}'
        cert = 'api.pem'
        cert-key = 'api-key.pem'
        ca = 'ca.pem'
        [[route]]
        name = 'broker'
        alpn = 'mqtt'
        to = '{}'
        client-ca = 'ca.pem'
        [[route]]
        name = 'admin'
        server-name = 'admin.test'
        to = '{}'\n",
        named("web"),
        named("api"),
        named("broker"),
        named("admin"),
    );
    fs::write(scratch.path("serve.toml"), &config).unwrap();
    scratch.run("keyfade serve --config serve.toml --check", b"").ends(0, "");
    assert!(!scratch.path("state").exists());
    scratch.run("keyfade serve --config serve.toml --rate 5", b"").ends(2, "cannot be used with");
    let server = scratch.spawn("keyfade serve --config serve.toml");
    server.logs("listening on");
    let ask = |address: &str, route: &str, options: &str| {
        let directory =
            if route.is_empty() { "state".into() } else { format!("state/routes/{route}") };
        scratch.run(
            &format!("keyfade connect {address} --server-key {directory}/server.pub {options}"),
            b"hello",
        )
    };
    let pump = "--cert pump.pem --cert-key pump-key.pem";
    // Each second round uses the key that the first one fetched.
    for transport in ["", "", "--quic --cache quic", "--quic --cache quic"] {
        for (route, options, service) in
            [("", "", "web"), ("api", "--ca ca.pem", "api"), ("broker", pump, "broker")]
        {
            let ran = ask(&public, route, &format!("{options} {transport}")).ends(0, "accepted");
            assert_eq!((ran.text().as_str(), ran.stderr.lines().count()), (service, 1), "{ran:?}");
        }
    }
    ask(&public, "broker", "--cache other").ends(1, "certificate is required");
    assert_eq!(ask(&private, "admin", "").ends(0, "accepted").text(), "admin");
    assert!(ask(&public, "admin", "").ends(6, "").stdout.is_empty());
    assert!(ask(&private, "", "").ends(6, "").stdout.is_empty());

    let reload = |config: &str, message| {
        fs::write(scratch.path("serve.toml"), config).unwrap();
        server.signal(Signal::HUP);
        server.logs(message);
    };
    let moved = config.replacen("to = '", &format!("to = '{}' # ", named("new")), 1);
    for (broken, message) in [
        (moved.replace("api.pem", "missing.pem"), "missing.pem"),
        (moved.replace("[[route]]", "[[route]"), "line "),
        (moved.replace("quic = true", ""), "--take-over"),
    ] {
        reload(&broken, message);
        assert_eq!(ask(&public, "", "").ends(0, "").text(), "web");
    }
    fs::write(scratch.path("serve.toml"), moved.replace("api.pem", "missing.pem")).unwrap();
    scratch.run("keyfade serve --config serve.toml --check", b"").ends(1, "route \"api\"");
    reload(&moved, "reloaded");
    assert_eq!(ask(&public, "", "").ends(0, "accepted").text(), "new");
}

#[test]
fn both_ends_of_a_tunnel_can_be_unix_sockets() {
    let scratch = Scratch::new();
    let service = UnixListener::bind(scratch.path("service")).unwrap();
    let server = scratch.serve("unix:service", "");
    fs::write(scratch.path("file"), "precious").unwrap();
    scratch.run(&format!("{} --listen unix:file", server.connect()), b"").ends(1, "cannot listen");
    // The second run finds the first one's socket left behind.
    for _ in 0..2 {
        let _tunnel = scratch.listen_at(&server.connect(), "unix:local");
        scratch
            .run(&format!("{} --listen unix:./local", server.connect()), b"")
            .ends(1, "cannot listen");
        let mut near = UnixStream::connect(scratch.path("local")).unwrap();
        near.write_all(b"ping").and_then(|()| near.shutdown(std::net::Shutdown::Write)).unwrap();
        let mut requests = service
            .incoming()
            .flatten()
            .map(|far| (std::io::read_to_string(&far).unwrap_or_default(), far));
        requests.find(|(request, _)| request == "ping").unwrap().1.write_all(b"pong").unwrap();
        assert_eq!(std::io::read_to_string(near).unwrap(), "pong");
    }
}

#[test]
fn only_a_trusted_balancer_s_header_is_believed() {
    let service = upstream(|socket| {
        let mut header = String::new();
        let _ = BufReader::new(&socket).read_line(&mut header);
        let _ = (&socket).write_all(header.as_bytes());
    });
    for (network, is_trusted) in [("127.0.0.0/8", true), ("192.0.2.0/24", false)] {
        let scratch = Scratch::new();
        let server =
            scratch.serve(&service, &format!("--proxy-protocol --accept-proxy-protocol {network}"));
        let address = server.address.clone();
        let header = "PROXY TCP4 198.51.100.7 203.0.113.1 4000 443\r\n";
        let balancer = upstream(move |near| {
            let mut far = dial(&address);
            far.write_all(header.as_bytes()).unwrap();
            splice(&near, &far);
        });
        let ask = |address: &str| {
            scratch.run(&format!("keyfade connect {address} --server-key state/server.pub"), b"")
        };
        let (through, direct) = (ask(&balancer), ask(&server.address));
        assert_eq!((through.text() == header, through.code == 0), (is_trusted, is_trusted));
        assert_eq!(direct.text().starts_with("PROXY TCP4 127.0.0.1 "), !is_trusted);
    }
}
