//! What a flood of flights can and cannot erase.

use std::time::Duration;

use keyfade_flight::access::Policy;
use keyfade_flight::admission::{Flight, Offer};
use keyfade_flight::budget::flights_per_source;
use keyfade_flight::options::KeyCheck;

use super::udp::*;
use super::*;

fn come_from(world: &World, address: &str) {
    *world.shared.source.lock().unwrap() = Some(address.parse().unwrap());
}

fn fill(world: &World) -> f64 {
    world.server().metrics_snapshot().epoch_fill
}

#[tokio::test]
async fn a_flood_costs_only_its_own_address_a_round_trip() {
    for store in [Store::memory(), Store::file()] {
        let mut world = World::with(|builder| builder.store(store).server_name("one.test")).await;
        let budget = flights_per_source(&world.snapshot().catalog());
        // Flights for a wrong name erase slots too, and one network counts as one host.
        let (flooder, client) =
            (world.provisioned().server_name("other.test").build().unwrap(), world.client());
        for number in 0..budget {
            come_from(&world, &format!("2001:db8::{number:x}"));
            assert_ne!(outcome(&flooder).await, EarlyData::Rejected(Reason::OverBudget));
        }
        let filled = fill(&world);
        for _ in 0..budget {
            assert_eq!(outcome(&flooder).await, EarlyData::Rejected(Reason::OverBudget));
        }
        assert!(filled < 0.55 && fill(&world) == filled, "{filled}");

        // A flight that was cleared with its slots alive is accepted from no address.
        let held = world.hold(&client, b"pay").await;
        let flight = held.flight.clone();
        let released = world.release(held, world.server()).await;
        assert_eq!(released.unwrap(), EarlyData::Rejected(Reason::OverBudget));
        come_from(&world, "192.0.2.1");
        world.take_inbox();
        world.deliver_only(&flight).await;
        assert_eq!(world.take_inbox(), b"");

        let outcomes = [
            outcome(&client).await,
            outcome(&client).await,
            outcome(&client).await,
            outcome(&client).await,
        ];
        assert!(outcomes.contains(&EarlyData::Accepted), "{outcomes:?}");
        come_from(&world, "2001:db8::1");
        world.wait(40);
        assert_eq!(outcome(&client).await, EarlyData::Accepted);
    }
}

#[tokio::test]
async fn a_flight_that_spared_its_slots_stays_cleared_when_the_replay_record_is_lost() {
    let file_store =
        |it: ServerBuilder| it.store(Store::file()).epoch(Duration::from_secs(600)).rate(0.01);
    let mut world = World::with(file_store).await;
    let client = world.client();
    come_from(&world, "192.0.2.1");
    while outcome(&client).await != EarlyData::Rejected(Reason::OverBudget) {}
    let mut flights = Vec::new();
    for _ in 0..3 {
        let held = world.hold(&client, b"pay").await;
        flights.push(held.flight.clone());
        world.release(held, world.server()).await.unwrap();
    }
    world.stop().await;
    std::fs::remove_file(world.state.path().join("taken")).unwrap();
    world.start(file_store);
    world.wait(20);
    world.take_inbox();
    for flight in flights {
        world.deliver_only(&flight).await;
    }
    assert!(world.take_inbox().is_empty() && fill(&world) < 1.0);
}

#[tokio::test]
async fn quic_clients_prove_their_address_once_unproved_flights_have_spent_their_budget() {
    let world = World::with(|builder| builder.quic(true).rate(0.3)).await;
    let (network, retries) = (quic::network(&world).await, Arc::new(AtomicU64::new(0)));
    let counted = retries.clone();
    network.rule(move |_, datagram| {
        counted.fetch_add(kinds(&datagram).contains(&RETRY).into(), SeqCst);
        vec![datagram]
    });
    // Each client is new, since one that returns proves its address with a token.
    let send = async || {
        let client = network.provisioned(&world).build().unwrap();
        let (before, outcome) =
            (retries.load(SeqCst), quic::call_with(&client, b"x").await.unwrap());
        let was_retried = retries.load(SeqCst) > before;
        client.settle().await;
        (was_retried, outcome == EarlyData::Rejected(Reason::OverBudget))
    };
    let budget = flights_per_source(&world.snapshot().catalog());
    // The last unproved flight's own refresh may already meet a Retry.
    for number in 1..=budget {
        assert!(matches!(send().await, (was_retried, false) if !was_retried || number == budget));
    }
    for _ in 0..budget {
        assert_eq!(send().await, (true, false));
    }
    assert_eq!(send().await, (true, true));
    world.wait(40);
    assert_eq!(send().await, (false, false));
}

#[tokio::test]
async fn with_client_certificates_strangers_erase_no_slot() {
    let pki = Pki::new();
    for (scheme, header) in [(Scheme::TbBfe, b"kf\x12\x01\x01"), (Scheme::Bfe, b"kf\x16\x01\x01")] {
        for is_fleet in [false, true] {
            let mut world = World::with(|builder| {
                let builder =
                    builder.scheme(scheme).epoch(Duration::from_secs(6 * 3600)).rate(0.001);
                if is_fleet { builder.client_ca_file(pki.path("root.pem")) } else { builder }
            })
            .await;
            // A stranger sees flights, and gives one new slots by changing the bytes after its epoch.
            let device = pki.present(world.provisioned(), &pki.issue(Role::Client, "pump"));
            let mut flight = world.hold(&device, b"x").await.flight;
            let start = flight.windows(5).position(|it| it == header).unwrap();
            flight[start + 30] ^= 1;
            world.deliver_only(&flight).await;
            // `tb-bfe` signs the key's whole digest. Without certificates, `bfe` is the control.
            assert_eq!(fill(&world) > 0.0, scheme == Scheme::Bfe && !is_fleet);

            let stranger = world.stranger().ca_file(world.state.path().join("cert.pem"));
            let fetched = stranger.build().unwrap().refresh().await;
            assert_eq!(fetched.err().and_then(|it| it.refusal()).is_some(), is_fleet);
        }
    }
}

#[tokio::test]
async fn one_address_may_carry_the_whole_rated_load_at_any_failure_rate() {
    let world = World::with(|builder| builder.failure_rate(0.3)).await;
    let client = world.client();
    come_from(&world, "192.0.2.1");
    for _ in 0..45 {
        assert_ne!(outcome(&client).await, EarlyData::Rejected(Reason::OverBudget));
    }
}

#[tokio::test]
async fn a_retired_key_s_check_reaches_no_slot_of_the_current_key() {
    let bfe =
        |it: ServerBuilder| it.scheme(Scheme::Bfe).epoch(Duration::from_secs(6 * 3600)).rate(0.001);
    let world = World::with(bfe).await;
    let retired = world.server().key();
    world.stop().await;
    world.start(|builder| bfe(builder).new_key(true));
    let (current, catalog) = (world.server().key(), world.snapshot().catalog());
    let policy = Policy { client_names: Some(Default::default()), ..Policy::default() };
    let (ciphertext, _) =
        current.encapsulate(0, keyfade_core::Entropy::from_os().unwrap()).unwrap();
    let passes = |key: &ServerKey| {
        let key_check = Some(KeyCheck::new(key.digest(), &ciphertext));
        Flight::check(&Offer { key_check, ..Offer::of(ciphertext.clone()) }, &catalog, &policy)
            .is_ok()
    };
    assert_eq!([passes(&current), passes(&retired)], [true, false]);
}

#[tokio::test]
async fn a_client_s_connections_past_256_handshakes_wait_for_their_turn() {
    let world = World::with(|builder| builder).await;
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = Client::builder(silent.local_addr().unwrap().to_string());
    let client = client.server_key(world.server().key()).early_data(false).build().unwrap();
    let mut open = Vec::new();
    for _ in 0..256 {
        let client = client.clone();
        tokio::spawn(async move { client.connect(b"").await });
        open.push(silent.accept().await.unwrap());
    }
    tokio::spawn(async move { client.connect(b"").await });
    assert!(tokio::time::timeout(Duration::from_millis(200), silent.accept()).await.is_err());
    open.pop();
    silent.accept().await.unwrap();
}
