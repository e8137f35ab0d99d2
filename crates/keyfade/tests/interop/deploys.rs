//! keyfade among the programs that it is deployed with: HAProxy, Redis, nginx, mosquitto and systemd.

use std::net::TcpStream;
use std::os::unix::net::UnixDatagram;
use std::process::Stdio;
use std::time::{Duration, Instant};

use keyfade_net::{EarlyData, ErrorKind, Reason};
use rustix::process::Signal;

use super::devices::Nginx;
use super::redis::{Member, Node};
use super::*;

/// A third of the default times, so the keeper's slots last for 12 s.
const SIZE: &str = "--epoch 3s --clearance-window 3s --rate 40";

fn daemon(scratch: &Scratch, line: &str, address: &str) -> Listening {
    let child = scratch.command(line).stderr(Stdio::inherit()).spawn().expect(line);
    eventually(line, || TcpStream::connect(address).is_ok());
    Listening::unlogged(child)
}

fn haproxy(scratch: &Scratch, servers: &[Member]) -> (Listening, String) {
    let address = fixed_address();
    let mut config = format!(
        "defaults\n mode tcp\n timeout connect 5s\n timeout client 1m\n timeout server 1m\n retries 3\n \
         option redispatch 1\nlisten keyfade\n bind {address}\n balance roundrobin\n"
    );
    for (server, version) in servers.iter().zip(["send-proxy", "send-proxy-v2"]) {
        config += &format!(" server {version} {} {version}\n", server.address);
    }
    fs::write(scratch.path("haproxy.cfg"), config).unwrap();
    (daemon(scratch, "haproxy -db -f haproxy.cfg", &address), address)
}

#[test]
fn a_cluster_behind_haproxy_fails_requests_only_while_a_part_is_dead() {
    let (scratch, traffic) = (Scratch::new(), Traffic::new());
    let mut node = Node::start(&scratch, "");
    let mut keeper = Some(scratch.keeper(&node.url(), SIZE));
    let store = format!("{} --quic --accept-proxy-protocol 127.0.0.1", node.url());
    let mut servers = [(); 2].map(|()| scratch.member(&store, &traffic));
    let (_haproxy, front) = haproxy(&scratch, &servers);
    let (state, direct) = (servers[0].state.clone(), servers[1].address.clone());
    // HAProxy balances no UDP, so QUIC goes straight to one server.
    let during = |event: &mut dyn FnMut()| {
        let client = |quic| scratch.client_builder(if quic { &direct } else { &front }, &state);
        let outcomes = traffic.during_fresh(client, event);
        traffic.assert_at_most_once();
        outcomes
    };
    let without_failures = |event: &mut dyn FnMut()| {
        let outcomes = during(&mut || {
            event();
            traffic.recover(20);
        });
        assert!(outcomes.iter().all(Result::is_ok), "{outcomes:?}");
        outcomes
    };

    let mut draining = Vec::new();
    let outcomes = without_failures(&mut || {
        for turn in 0..10 {
            traffic.pass(10);
            draining.push(servers[turn % 2].take_over(&scratch));
        }
    });
    let accepted = outcomes.iter().filter(|&&it| it == Ok(EarlyData::Accepted)).count();
    assert!(accepted * 100 >= outcomes.len() * 99, "{outcomes:?}");

    without_failures(&mut || {
        node.signal(Signal::STOP);
        let resumes = Instant::now() + Duration::from_secs(5);
        servers[0].reports("does not answer");
        std::thread::sleep(resumes.saturating_duration_since(Instant::now()));
        node.signal(Signal::CONT);
    });

    let outcomes = without_failures(&mut || {
        keeper.as_ref().unwrap().signal(Signal::HUP);
        traffic.pass(5);
        keeper
            .take()
            .unwrap()
            .child
            .try_wait()
            .unwrap()
            .inspect(|_| panic!("SIGHUP ended the keeper"));
        eventually("a long absence", || {
            metric(&servers[0].metrics, "derivation_lag_seconds") > 10.0
        });
        keeper = Some(scratch.keeper(&node.url(), SIZE));
    });
    assert!(outcomes.contains(&Ok(EarlyData::Rejected(Reason::EpochSkipped))));
    assert!(!outcomes.contains(&Ok(EarlyData::Rejected(Reason::KeyRetired))));

    let outcomes = during(&mut || {
        node.kill();
        traffic.pass(6);
        node.restart();
        servers.iter().for_each(|server| server.reports("ok\n"));
    });
    assert!(outcomes.contains(&Err(ErrorKind::DeliveryUnknown)));
    without_failures(&mut || {});

    during(&mut || _ = traffic.interrupt(|| servers[0].restart(&scratch)));
    without_failures(&mut || {});

    // What was cleared without a keeper is forgotten with Redis's data, so the key must go too.
    drop(keeper);
    node.restart();
    let keeper =
        scratch.spawn(&format!("keyfade keeper --state keeper --store {} {SIZE}", node.url()));
    keeper.logs("because Redis lost its data");
    during(&mut || traffic.recover(20));
}

#[test]
fn the_documented_redis_user_is_enough_with_or_without_config() {
    let guide =
        fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/operations.md"))
            .unwrap();
    let rule = guide
        .split("```text\n")
        .find(|it| it.starts_with("ACL SETUSER"))
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    for program in ["redis-server".into(), setting("VALKEY")] {
        for rule in [rule.into(), rule.replace("+config|get", "")] {
            let (scratch, traffic) = (Scratch::new(), Traffic::new());
            let node = Node::run(&scratch, &program, fixed_port(), "");
            assert_eq!(node.ask(&scratch, &rule), "OK\n");
            let store = node.url().replace("//", "//keyfade:PASSWORD@");
            let _keeper = scratch.keeper(&store, "--epoch 10m --rate 0.1");
            let server = scratch.member(&store, &traffic);
            assert_eq!(traffic.send(&server.client(&scratch)), Ok(EarlyData::Accepted));
            server.reports("ok\n");
            if !rule.contains("config") {
                node.ask(&scratch, "save");
                server.reports("has taken a snapshot");
            }
        }
    }
}

#[test]
fn one_file_serves_nginx_and_mosquitto_on_one_port() {
    let (scratch, address, broker) = (Scratch::new(), fixed_address(), fixed_address());
    let (nginx, port_of) = (Nginx::start(&scratch), |address: &str| address[10..].to_owned());
    let settings =
        format!("user root\nlistener {} 127.0.0.1\nallow_anonymous true\n", port_of(&broker));
    fs::write(scratch.path("mosquitto.conf"), settings).unwrap();
    let _mosquitto = daemon(&scratch, "mosquitto -c mosquitto.conf", &broker);
    let fleet = Fleet::new(&scratch);
    fleet.issue(Role::Client, "pump", "pump");
    fs::rename(scratch.path("ca.pem"), scratch.path("fleet-ca.pem")).unwrap();
    let guide =
        fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/routes.md")).unwrap();
    let config = guide.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    let config =
        config.replace("127.0.0.1:8443", &address).replace("127.0.0.1:8080", &nginx.address);
    fs::write(scratch.path("keyfade.toml"), config.replace("127.0.0.1:1883", &broker)).unwrap();
    let server = scratch.spawn("keyfade serve --config keyfade.toml");
    server.logs("listening on");

    let connect =
        |route| format!("keyfade connect {address} --server-key state/routes/{route}/server.pub");
    let page = scratch.run(&connect("web"), b"GET / HTTP/1.0\r\n\r\n").ends(0, "accepted").text();
    let curl = format!("curl -sS --cacert state/routes/web/cert.pem https://{address}/");
    assert!(page.contains("hello") && scratch.run(&curl, b"").ends(0, "").text().contains("hello"));

    let tunnel = scratch
        .listen(&format!("{} --quic --cert pump.pem --cert-key pump-key.pem", connect("broker")));
    let publish = format!(
        "mosquitto_pub -h 127.0.0.1 -p {} -t level -m 42 -r -q 1",
        port_of(&tunnel.address)
    );
    scratch.run(&publish, b"").ends(0, "");
    let tls = "--tls-alpn mqtt --cafile state/routes/broker/cert.pem --insecure";
    let subscribe =
        format!("mosquitto_sub -h 127.0.0.1 -p {} -t level -C 1 -W 20 {tls}", port_of(&address));
    assert_eq!(
        scratch
            .run(&format!("{subscribe} --cert pump.pem --key pump-key.pem"), b"")
            .ends(0, "")
            .text(),
        "42\n"
    );
    assert_ne!(scratch.run(&subscribe.replace("-W 20", "-W 2"), b"").code, 0);
}

#[test]
fn systemd_passes_the_sockets_and_hears_of_readiness() {
    let (scratch, address) = (Scratch::new(), fixed_address());
    let notices = UnixDatagram::bind(scratch.path("notify")).unwrap();
    notices.set_read_timeout(Some(DEADLINE)).unwrap();
    let activate = format!(
        "systemd-socket-activate -l {address} -E NOTIFY_SOCKET={}",
        scratch.path("notify").display()
    );
    let serve = format!(
        "{} serve --to {} --state state --rate 2 --quic",
        env!("CARGO_BIN_EXE_keyfade"),
        echo()
    );
    let server = daemon(&scratch, &format!("{activate} {serve}"), &address);
    let hears = |notice: &str| {
        let mut buffer = [0; 100];
        let len = notices.recv(&mut buffer).unwrap();
        assert_eq!(str::from_utf8(&buffer[..len]).unwrap().trim(), notice);
    };
    hears("READY=1");
    for options in ["", "--quic"] {
        let connect = format!("keyfade connect {address} --server-key state/server.pub {options}");
        scratch.run(&connect, b"ping").ends(0, "accepted");
    }
    server.signal(Signal::TERM);
    hears("STOPPING=1");
}

#[test]
fn a_certificate_that_expires_shows_in_health() {
    let (scratch, port) = (Scratch::new(), fixed_address());
    // Made a day ago, it has five seconds left.
    let request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost -days 1 -keyout key.pem -out cert.pem";
    scratch.run(&format!("faketime -f -86395 {request}"), b"").ends(0, "");
    let _server =
        scratch.serve(&echo(), &format!("--cert cert.pem --cert-key key.pem --metrics {port}"));
    eventually("the end", || get(&port, "/health/certificate").1.contains("has expired"));
    assert_eq!(get(&port, "/health").0, 200);
}

#[test]
fn the_authorities_in_ssl_cert_dir_are_trusted_as_openssl_trusts_them() {
    let scratch = Scratch::new();
    Fleet::new(&scratch).issue(Role::Server, "localhost", "server");
    let server = scratch.serve(&echo(), "--cert server.pem --cert-key server-key.pem --ca ca.pem");
    fs::create_dir(scratch.path("roots")).unwrap();
    fs::copy(scratch.path("ca.pem"), scratch.path("roots/ca.pem")).unwrap();
    let connect = format!("env SSL_CERT_DIR=missing:roots {} --no-early-data", server.connect());
    assert_eq!(scratch.run(&connect, b"ping").code, 1);
    scratch.run("openssl rehash roots", b"").ends(0, "");
    scratch.run(&connect, b"ping").ends(0, "");
}
