//! Three servers, a keeper and a Redis Cluster, under load, through one fault after another.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use keyfade_net::{Client, EarlyData, ErrorKind, Reason};

use super::redis::{Member, Node};
use super::*;

const SIZE: &str = "--epoch 1s --clearance-window 1s --rate 120";
/// Requests that outlast every epoch that was installed when they began.
const STREAK: usize = 400;

/// A port that sends each connection's first bytes to all `servers` at once, and then joins the
/// connection to the first of them.
fn splitter(servers: Vec<String>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for (turn, mut client) in listener.incoming().flatten().enumerate() {
            let sockets: Vec<_> =
                servers.iter().map(|it| TcpStream::connect(it).unwrap()).collect();
            let mut flight = [0; 20_000];
            let len = client.read(&mut flight).unwrap();
            for position in turn..turn + sockets.len() {
                (&sockets[position % sockets.len()]).write_all(&flight[..len]).unwrap();
            }
            std::thread::spawn(move || splice(&client, &sockets[0]));
        }
    });
    address
}

fn total(servers: &[Member], name: &str) -> usize {
    servers.iter().map(|server| metric(&server.metrics, name) as usize).sum()
}

#[test]
fn no_fault_delivers_twice_and_early_data_comes_back_by_itself() {
    let (scratch, traffic) = (Scratch::new(), Traffic::new());
    let mut nodes = Node::cluster(&scratch);
    let store = format!("{},{}", nodes[1].url(), nodes[2].url());
    let mut keeper = Some(scratch.keeper(&store, SIZE));
    let mut servers = [(); 3].map(|()| scratch.member(&store, &traffic));
    let clients: Vec<Client> = servers.iter().map(|server| server.client(&scratch)).collect();

    let mut calm = Vec::new();
    let mut through = |fault: &mut dyn FnMut()| {
        let outcomes = traffic.during(&clients, || {
            traffic.pass(10);
            fault();
            traffic.recover(STREAK);
        });
        calm.extend(traffic.during(&clients, || traffic.pass(150)));
        traffic.assert_at_most_once();
        outcomes
    };

    // A second keeper and a new key cost no client an error.
    let outcomes = through(&mut || {
        // The keeper may rename a file while it is being copied.
        eventually("a copy", || scratch.run("cp -rT keeper copy", b"").code == 0);
        let second = format!("keyfade keeper --state copy --store {store} {SIZE}");
        // A copy that was made during an update is refused too, as damaged.
        assert_ne!(scratch.run(&second, b"").code, 0);
        keeper = None;
        keeper = Some(scratch.keeper(&store, &SIZE.replace("120", "130")));
    });
    assert!(outcomes.iter().all(Result::is_ok), "{outcomes:?}");
    assert!(outcomes.contains(&Ok(EarlyData::Rejected(Reason::KeyRetired))));

    let split = splitter(servers.iter().map(|server| server.address.clone()).collect());
    let client = servers[0].client_through(&scratch, &split);
    let counts = || {
        [r#"flights_refused_total{reason="replayed"}"#, "flights_accepted_total"]
            .map(|name| total(&servers, name))
    };
    let (before, delivered) = (counts(), traffic.delivered());
    let outcomes: Vec<_> = (0..90).map(|_| traffic.send(&client)).collect();
    eventually("one taker for each flight", || {
        counts() == [before[0] + 180, before[1] + 90] && traffic.delivered() == delivered + 90
    });
    assert!(outcomes.contains(&Err(ErrorKind::DeliveryUnknown)));

    through(&mut || {
        let (mut kills, mut has_interrupted) = (0, false);
        while kills < 6 || !has_interrupted {
            assert!(kills < 60, "no kill landed during a request");
            has_interrupted |= traffic.interrupt(|| servers[kills % 3].restart(&scratch));
            kills += 1;
            traffic.pass(20);
        }
    });
    through(&mut || {
        keeper = None;
        servers[0].reports("no keeper is running");
        eventually("a lag", || metric(&servers[0].metrics, "derivation_lag_seconds") > 2.0);
        keeper = Some(scratch.keeper(&store, SIZE));
    });
    // The first node has the keeper's announcement, and the second is the first seed.
    let mut interrupted = 0;
    for node in &mut nodes[..2] {
        let outcomes = through(&mut || {
            node.kill();
            servers[0].reports("cannot use the Redis");
            traffic.pass(200);
            node.restart();
        });
        let errors = outcomes.iter().filter(|outcome| outcome.is_err()).count();
        assert!(errors < 20, "{outcomes:?}");
        interrupted += errors;
    }
    assert!(interrupted > 0, "no request met a dead node");

    let accepted = calm.iter().filter(|&&outcome| outcome == Ok(EarlyData::Accepted)).count();
    println!("{} requests; {accepted} of {} accepted in the calm", traffic.count(), calm.len());
    assert!(accepted * 100 >= calm.len() * 99 && traffic.count() > 3000);
    for node in &nodes {
        assert!(node.ask(&scratch, "keys keyfade:*").lines().count() > 5, "a node is idle");
    }
}
