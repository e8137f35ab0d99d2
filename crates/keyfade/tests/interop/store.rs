//! What a cluster asks of its Redis, and what it does when that forgets too much or too little.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use keyfade_core::time::{HOUR, Reading};
use keyfade_flight::cluster::Block;
use keyfade_flight::schedule::{Schedule, Timing};
use keyfade_net::{EarlyData, ErrorKind, Reason, Server, Store};
use keyfade_server::redis::Redis;
use keyfade_server::store_key::StoreKey;

use super::redis::Node;
use super::*;

const LONG_EPOCH: &str = "--epoch 10m --rate 0.2";

#[test]
fn a_redis_that_would_remember_or_evict_is_refused() {
    let (scratch, traffic) = (Scratch::new(), Traffic::new());
    let good = Node::start(&scratch, "");
    let _keeper = scratch.keeper(&good.url(), LONG_EPOCH);
    let server = scratch.member(&good.url(), &traffic);
    scratch.run("keyfade keeper --state keeper --add-server new", b"").ends(0, "");
    scratch.run("keyfade keeper --state keeper --add-server new", b"").ends(1, "not empty");
    scratch.run("keyfade inspect new", b"").ends(0, "");
    let serve = "keyfade serve --listen 127.0.0.1:0 --to 127.0.0.1:1 --state new";
    scratch.run(serve, b"").ends(1, "belongs to a cluster's server");

    for (options, message) in [
        ("--save 60 1".into(), "takes snapshots"),
        ("--appendonly yes".into(), "append-only file"),
        ("--maxmemory-policy allkeys-lru".into(), "may evict"),
        ("--requirepass secret".into(), "refuses the login"),
        ("--rename-command INFO other".into(), "must allow INFO"),
        (format!("--replicaof 127.0.0.1 {}", good.port), "is a replica"),
    ] {
        let node = Node::start(&scratch, &options);
        for command in [serve, "keyfade keeper --state other"] {
            scratch.run(&format!("{command} --store {}", node.url()), b"").ends(1, message);
        }
        if message == "is a replica" {
            server.reports("has replicas");
            assert_eq!(get(&server.metrics, "/health").0, 200);
            assert_eq!(traffic.send(&server.client(&scratch)), Err(ErrorKind::DeliveryUnknown));
        }
    }
    server.reports("ok\n");
    assert_eq!(traffic.send(&server.client(&scratch)), Ok(EarlyData::Accepted));
    let twice = format!("{serve} --store {0},{0}", good.url());
    scratch.run(&twice, b"").ends(1, "in no Redis Cluster");
}

#[test]
fn a_keeper_on_a_copied_directory_is_refused_while_the_first_lives() {
    let scratch = Scratch::new();
    let node = Node::start(&scratch, "");
    let first = scratch.keeper(&node.url(), LONG_EPOCH);
    let keeper =
        |state| format!("keyfade keeper --state {state} --store {} {LONG_EPOCH}", node.url());
    scratch.run("cp -r keeper copy", b"").ends(0, "");
    scratch.run(&keeper("keeper"), b"").ends(1, "another server is using");
    scratch.run(&keeper("copy"), b"").ends(1, "another keeper is running");
    // A directory of its own makes a cluster of its own.
    scratch.spawn(&keeper("own")).logs("keeping the cluster");
    drop(first);
    scratch.spawn(&keeper("copy")).logs("keeping the cluster");
}

/// The network delivers a flight and drops the answer. Redis fails. The flight arrives again.
#[test]
fn a_flight_that_redis_took_before_it_failed_is_neither_accepted_nor_cleared() {
    for fault in ["restart", "flush", "restored dump"] {
        let (scratch, traffic) = (Scratch::new(), Traffic::new());
        let mut node = Node::start(&scratch, "");
        let _keeper = scratch.keeper(&node.url(), LONG_EPOCH);
        let servers = [(); 2].map(|()| scratch.member(&node.url(), &traffic));
        if fault == "restored dump" {
            node.ask(&scratch, "save");
        }
        let network = TcpListener::bind("127.0.0.1:0").unwrap();
        let client =
            servers[0].client_through(&scratch, &network.local_addr().unwrap().to_string());

        std::thread::scope(|threads| {
            let sending = threads.spawn(|| traffic.send(&client));
            let (mut socket, mut flight) = (network.accept().unwrap().0, [0; 20_000]);
            drop(network);
            let len = socket.read(&mut flight).unwrap();
            let [mut first, mut second] =
                servers.each_ref().map(|it| TcpStream::connect(&it.address).unwrap());
            first.write_all(&flight[..len]).unwrap();
            eventually("delivery", || traffic.delivered() == 1);

            match fault {
                "flush" => drop(node.ask(&scratch, "flushall")),
                _ => node.restart(),
            }
            eventually("the loss", || metric(&servers[1].metrics, "epoch_fill_ratio") == 1.0);
            servers[1].reports("ok\n");
            second.write_all(&flight[..len]).unwrap();
            splice(&socket, &second);
            assert_eq!(sending.join().unwrap(), Err(ErrorKind::DeliveryUnknown), "{fault}");
        });
        assert_eq!(metric(&servers[1].metrics, "replay_record_lost"), 1.0);
        assert_eq!(get(&servers[1].metrics, "/health/slots").0, 503);
        traffic.assert_at_most_once();
    }
}

#[test]
fn a_flood_costs_a_round_trip_until_the_next_epoch() {
    let (scratch, traffic) = (Scratch::new(), Traffic::new());
    let node = Node::start(&scratch, "");
    let _keeper = scratch.keeper(&node.url(), "--epoch 3s --clearance-window 2s --rate 1");
    let server = scratch.member(&node.url(), &traffic);
    eventually("one source's budget", || {
        let flood = (0..20).map(|_| traffic.send(&server.client(&scratch)).unwrap());
        flood.filter(|&outcome| outcome == EarlyData::Rejected(Reason::OverBudget)).count() > 5
    });
    let many = traffic.scatter(&server.address);
    eventually("a full epoch", || {
        let flood: Vec<_> = (0..20)
            .map(|_| traffic.send(&server.client_through(&scratch, &many)).unwrap())
            .collect();
        flood.contains(&EarlyData::Rejected(Reason::EpochFull))
            && metric(&server.metrics, "early_data_up") == 0.0
    });
    let client = server.client(&scratch);
    eventually("early data", || traffic.send(&client).unwrap() == EarlyData::Accepted);
    traffic.assert_at_most_once();

    let step = |state: &str| StoreKey::open(&scratch.path(state)).unwrap().step();
    eventually("the ratchet", || {
        step("keeper") > 0 && step(&format!("server-{}", server.address)) > 0
    });
}

/// To the server this looks the same as a Redis that lies about the time and the keeper's progress.
#[test]
fn a_redis_far_ahead_of_a_server_erases_none_of_its_store_key() {
    let scratch = Scratch::new();
    let node = Node::start(&scratch, "");
    let _keeper = scratch.keeper(&node.url(), "--epoch 1s --clearance-window 1s --rate 1");
    scratch.run("keyfade keeper --state keeper --add-server slow", b"").ends(0, "");
    let step = |state| StoreKey::open(&scratch.path(state)).unwrap().step();
    let before = step("slow");
    eventually("the ratchet", || step("keeper") > before);

    let slow_clock = || {
        let reading = keyfade_vault::platform::read_clocks();
        Reading { wall: reading.wall - 2 * HOUR, ..reading }
    };
    let store = Store::redis(&node.url()).unwrap();
    let server = Server::builder(scratch.path("slow")).store(store).clock(slow_clock).start();
    let trouble = server.unwrap().check_early_data().unwrap_err().to_string();
    assert!(trouble.contains("over an hour ahead"), "{trouble}");
    assert_eq!(step("slow"), before);
}

#[test]
fn a_handshake_costs_one_script_and_redis_cannot_forge_a_key() {
    let (scratch, traffic) = (Scratch::new(), Traffic::new());
    let node = Node::start(&scratch, "");
    let keeper = scratch.keeper(&node.url(), LONG_EPOCH);
    let server = scratch.member(&node.url(), &traffic);
    let client = server.client(&scratch);
    assert_eq!(traffic.send(&client), Ok(EarlyData::Accepted));
    let mut monitor =
        scratch.command(&format!("redis-cli -p {} monitor", node.port)).spawn().unwrap();
    let commands = lines(monitor.stdout.take().unwrap());
    assert_eq!(commands.recv().unwrap(), "OK");
    assert!((0..10).all(|_| traffic.send(&client) == Ok(EarlyData::Accepted)));
    node.ask(&scratch, "echo end");
    let sent = commands
        .iter()
        .take_while(|line| !line.contains(r#""end""#))
        .filter(|line| !line.contains("lua]"));
    // Surveys and leases go on beside handshakes, and name no block.
    assert_eq!(sent.filter(|line| line.contains(r#":0:0""#)).count(), 10);
    monitor.kill().unwrap();
    monitor.wait().unwrap();

    drop(keeper);
    let record = node.ask(&scratch, "keys keyfade:*{10}");
    let forge = "local bytes = redis.call('HGET', KEYS[1], 'catalog')
        local forged = bytes:sub(1, 40) .. string.char(255 - bytes:byte(41)) .. bytes:sub(42)
        return redis.call('HSET', KEYS[1], 'digest', string.rep('x', 32), 'catalog', forged)";
    fs::write(scratch.path("forge.lua"), forge).unwrap();
    assert_eq!(node.ask(&scratch, &format!("--eval forge.lua {record}")), "0\n");
    server.reports("keeper's tag is not valid");
    assert_eq!(traffic.send(&client), Ok(EarlyData::Accepted));
}

#[test]
fn valkey_serves_post_quantum_blocks_over_tls_with_a_password() {
    let (scratch, traffic, port) = (Scratch::new(), Traffic::new(), fixed_port());
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=store";
    let files = "-addext subjectAltName=IP:127.0.0.1 -keyout store.key -out store.pem";
    scratch.run(&format!("openssl {request} {files}"), b"").ends(0, "");
    let tls = "--tls-cert-file store.pem --tls-key-file store.key --tls-auth-clients no";
    let options = format!("--port 0 --tls-port {port} {tls} --requirepass p@ss,word");
    let _node = Node::run(&scratch, &setting("VALKEY"), port, &options);
    fs::write(scratch.path("password"), "\u{feff}p@ss,word\r\n").unwrap();

    let store = format!("rediss://127.0.0.1:{port} --store-password-file password");
    scratch
        .run(&format!("keyfade keeper --state keeper --store {store}"), b"")
        .ends(1, "certificate verify failed");
    fs::copy(scratch.path("store.pem"), scratch.path("trusted.pem")).unwrap();
    let _keeper = scratch.keeper(&store, "--scheme hybrid --epoch 6h --rate 0.01");
    assert!(scratch.run("keyfade inspect keeper --json", b"").text().contains(r#""blocks":3"#));
    let server = scratch.member(&format!("rediss://:p%40ss%2Cword@127.0.0.1:{port}"), &traffic);
    let client = server.client(&scratch);
    assert!((0..20).all(|_| traffic.send(&client) == Ok(EarlyData::Accepted)));
}

#[tokio::test]
async fn a_block_that_comes_after_its_flights_could_be_cleared_is_refused() {
    let scratch = Scratch::new();
    let node = Node::start(&scratch, "");
    let address = Store::redis(&node.url()).unwrap().redis_address().unwrap();
    let redis = Redis::new(address, b"cluster");
    let shards = redis.survey(&[0; 32], 0, None).await;
    let state = |shard: usize| shards[shard].as_ref().unwrap().state;
    let now = state(0).now;
    let timing = Timing::new(HOUR, HOUR / 60).unwrap();
    let cases = [
        (0, Duration::ZERO, true),
        (0, timing.grace, false),
        (1, Duration::ZERO, true),
        (1, timing.epoch, false),
    ];
    for (key, (epoch, age, fits)) in (0..).zip(cases) {
        let schedule = Schedule { start: now - age, timing };
        let block = Block { key: [key; 32], schedule, epoch, number: 0, len: 1 };
        let install = |destination| redis.install(block, destination, &[0; 16], b"slot");
        assert_eq!(install([b'0'; 32]).await, Ok(false));
        assert_eq!(install(state(block.shard()).incarnation).await, Ok(fits), "{epoch} {age:?}");
    }
}

#[test]
fn a_keeper_waits_for_the_clients_of_the_server_whose_directory_it_takes() {
    let (scratch, options) = (Scratch::new(), "--state state --rate 1 --clearance-window 1s");
    let node = Node::start(&scratch, "");
    drop(scratch.listen_at(&format!("keyfade serve --to 127.0.0.1:1 {options}"), &fixed_address()));
    let keeper = scratch.spawn(&format!("keyfade keeper {options} --store {}", node.url()));
    keeper.logs("waiting 1.5s for its clients");
    keeper.logs("keeping the cluster");
    assert!(!scratch.path("state/taken").exists());
}
