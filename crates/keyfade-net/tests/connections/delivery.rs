//! At most once.

use super::*;

#[tokio::test]
async fn data_reaches_the_application_before_the_client_hears_anything() {
    let mut world = World::new().await;
    let held = world.hold(&world.client(), b"pay").await;
    let (mut wire, transport) = pipe();
    wire.write_all(&held.flight).await.unwrap();

    let mut stream = world.server().accept(transport).await.unwrap().unwrap();
    assert_eq!(stream.early_data(), EarlyData::Accepted);
    let mut request = [0; 3];
    stream.read_exact(&mut request).await.unwrap();
    assert_eq!(&request, b"pay");
}

#[tokio::test]
async fn every_byte_arrives_once_on_both_sides_of_the_limit() {
    let world = World::new().await;
    let key = world.server().key();
    let sizes = [0, 1, 16_383, 16_384, 16_385, 100_000];
    let check = async |early_data: bool, expected: EarlyData| {
        for request in sizes.map(pattern) {
            let client = world.stranger().server_key(key.clone()).early_data(early_data);
            assert_eq!(call(&client.build().unwrap(), &request).await.unwrap(), expected);
            assert!(world.take_inbox() == request, "{} bytes", request.len());
        }
    };
    check(true, EarlyData::Accepted).await;
    check(false, EarlyData::NotSent(Reason::NotOffered)).await;
    world.restart().await;
    check(true, EarlyData::Rejected(Reason::EpochSkipped)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flight_replayed_at_once_later_and_after_a_restart_is_delivered_once() {
    let mut world = World::new().await;
    let flight = world.hold(&world.client(), b"pay").await.flight;
    let copies = (0..16).map(|_| {
        let transport = tokio::io::join(Cursor::new(flight.clone()), tokio::io::sink());
        tokio::spawn(serve(world.shared.clone(), world.server(), transport))
    });
    for copy in copies.collect::<Vec<_>>() {
        copy.await.unwrap();
    }
    world.deliver_only(&flight).await;
    world.restart().await;
    world.deliver_only(&flight).await;
    world.wait(90);
    world.deliver_only(&flight).await;
    assert_eq!(world.take_inbox(), b"pay");
}

#[tokio::test]
async fn a_dropped_answer_never_makes_the_client_send_again() {
    for restart in [false, true] {
        let mut world = World::new().await;
        let held = world.hold(&world.client(), b"pay").await;
        world.deliver_only(&held.flight).await;
        if restart {
            world.restart().await;
        }
        assert_in_doubt(world.release(held, world.server()).await, Reason::Replayed);
        assert_eq!(world.take_inbox(), b"pay");
    }
}

#[tokio::test]
async fn a_server_that_lost_its_record_clears_only_flights_that_left_later() {
    let mut world = World::new().await;
    let held = world.hold(&world.client(), b"pay").await;
    let late = world.hold(&world.client(), b"sell").await;
    world.deliver_only(&held.flight).await;
    world.deliver_only(&late.flight).await;
    world.stop().await;
    std::fs::remove_file(world.state.path().join("taken")).unwrap();
    world.start(|builder| builder);

    world.wait(1);
    assert_eq!(outcome(&world.client()).await, EarlyData::Rejected(Reason::EpochSkipped));
    world.wait(13);
    // Starting again must not make the record look older.
    world.restart().await;
    assert_in_doubt(world.release(held, world.server()).await, Reason::RecordLost);
    world.wait(1);
    assert_in_doubt(world.release(late, world.server()).await, Reason::LateClearance);
    assert_eq!(world.take_inbox(), b"paysellrequest");
}

#[tokio::test]
async fn another_server_with_the_same_certificate_clears_nothing() {
    let mut world = World::new().await;
    let elsewhere = tempfile::tempdir().unwrap();
    let twin =
        world.builder(elsewhere.path()).certificate_key(world.state.path().join("cert-key.pem"));
    let held = world.hold(&world.client(), b"pay").await;
    world.deliver_only(&held.flight).await;
    assert_in_doubt(world.release(held, twin.start().unwrap()).await, Reason::UnknownKey);
    assert_eq!(world.take_inbox(), b"pay");
}

#[tokio::test]
async fn a_cleared_flight_is_never_accepted_later() {
    let mut world = World::with(|builder| builder.server_name("one.test")).await;
    let client = world.provisioned().server_name("other.test").build().unwrap();
    let held = world.hold(&client, b"pay").await;
    let flight = held.flight.clone();
    let outcome = world.release(held, world.server()).await.unwrap();
    assert_eq!(outcome, EarlyData::Rejected(Reason::Negotiation));

    let key = world.server().key();
    let ciphertext = flight
        .windows(key.kem().ciphertext_len())
        .find_map(|bytes| keyfade_puncture::bfe::Ciphertext::verify(key.kem(), bytes).ok());
    for &number in ciphertext.unwrap().slots() {
        assert!(world.server().peek_slot(0, number).unwrap().iter().all(|&byte| byte == 0));
    }
    world.deliver_only(&flight).await;
    assert_eq!(world.take_inbox(), b"pay");
}

#[tokio::test]
async fn a_connection_that_takes_a_flight_and_drops_its_data_clears_it() {
    let world = World::with(|builder| builder.alpn("echo")).await;
    let current = world.server().key();
    let endpoint =
        keyfade_flight::endpoint::Endpoint { pins: current.pins().into(), ..Default::default() };
    let without_alpn = ServerKey::new(&world.snapshot().catalog(), endpoint);
    let client = world.stranger().server_key(without_alpn).build().unwrap();

    assert_eq!(outcome(&client).await, EarlyData::Rejected(Reason::Negotiation));
    assert_eq!(world.take_inbox(), b"request");
    assert_eq!(outcome(&client).await, EarlyData::Accepted);
}

#[tokio::test]
async fn a_slow_flight_of_an_open_epoch_is_still_cleared() {
    let mut world = World::with(|builder| builder.server_name("one.test")).await;
    let held =
        world.hold(&world.provisioned().server_name("two.test").build().unwrap(), b"pay").await;
    world.wait(25);
    let outcome = world.release(held, world.server()).await.unwrap();
    assert_eq!(outcome, EarlyData::Rejected(Reason::Negotiation));
}

#[tokio::test]
async fn a_slow_flight_is_still_accepted() {
    let mut world = World::new().await;
    let held = world.hold(&world.client(), b"pay").await;
    world.wait(19);
    assert_eq!(world.release(held, world.server()).await.unwrap(), EarlyData::Accepted);
}

#[tokio::test]
async fn a_cut_connection_leaves_doubt_unless_idempotent() {
    let mut world = World::new().await;
    let held = world.hold(&world.client(), b"pay").await;
    drop(held.socket);
    assert_eq!(held.client.await.unwrap().unwrap_err().kind(), ErrorKind::DeliveryUnknown);
    assert_eq!(world.take_inbox(), b"");

    let client = world.provisioned().idempotent(true).build().unwrap();
    let held = world.hold(&client, b"get").await;
    drop(held.socket);
    held.client.await.unwrap().unwrap();
    assert_eq!(world.take_inbox(), b"get");
}

#[tokio::test]
async fn an_idempotent_client_sends_again_without_clearance() {
    let mut world = World::new().await;
    let held = world.hold(&world.provisioned().idempotent(true).build().unwrap(), b"get").await;
    world.deliver_only(&held.flight).await;
    let outcome = world.release(held, world.server()).await.unwrap();
    assert_eq!(
        (outcome, world.take_inbox()),
        (EarlyData::Rejected(Reason::Replayed), b"getget".into())
    );
}

#[tokio::test]
async fn a_flight_with_a_damaged_ciphertext_delivers_and_punctures_nothing() {
    let mut world = World::new().await;
    let held = world.hold(&world.client(), b"pay").await;
    let start = held.flight.windows(5).position(|header| header == b"kf\x12\x01\x01").unwrap();
    let end = start + world.server().key().kem().ciphertext_len();
    for position in (start..start + 60).chain((start + 60..end).step_by(13)) {
        let mut damaged = held.flight.clone();
        damaged[position] ^= 1 << (position % 8);
        world.deliver_only(&damaged).await;
    }
    for len in (0..end).step_by(29) {
        world.deliver_only(&held.flight[..len]).await;
    }
    assert_eq!(world.take_inbox(), b"");
    assert_eq!(world.release(held, world.server()).await.unwrap(), EarlyData::Accepted);
}

#[tokio::test]
async fn a_full_epoch_costs_a_round_trip_and_no_request() {
    let world = World::with(|builder| builder.rate(0.1).failure_rate(0.5).hashes(2)).await;
    let mut outcomes = Vec::new();
    for _ in 0..25 {
        outcomes.push(outcome(&world.client()).await);
    }
    assert_eq!(outcomes[0], EarlyData::Accepted);
    assert!(outcomes.contains(&EarlyData::Rejected(Reason::EpochFull)));
    assert_eq!(world.take_inbox(), b"request".repeat(25));
    world.wait(40);
    assert_eq!(outcome(&world.client()).await, EarlyData::Accepted);
}
