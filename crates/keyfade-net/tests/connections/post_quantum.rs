//! The weekly ML-KEM key, and a client that never steps back from it.

use std::time::Duration;

use keyfade_core::Entropy;
use keyfade_flight::admission::Offer;
use keyfade_flight::catalog::Catalog;
use keyfade_flight::endpoint::Endpoint;
use keyfade_flight::ml_kem;
use keyfade_lab::eavesdropper;
use keyfade_puncture::bfe::Ciphertext;

use super::*;

async fn record(world: &mut World, client: &Client) -> Vec<u8> {
    let held = world.hold(client, b"secret").await;
    let flight = held.flight.clone();
    assert_eq!(world.release(held, world.server()).await.unwrap(), EarlyData::Accepted);
    flight
}

/// Whether a snapshot's pairing key opens a flight, with each of these ML-KEM keys or with none. The
/// flight's own choice of ML-KEM key is ignored.
fn opens(snapshot: &[u8], ml_kem_keys: Option<&Catalog>, flight: &[u8]) -> bool {
    let (mut state, entropy) =
        (ServerState::from_bytes(snapshot).unwrap(), || Entropy::from_os().unwrap());
    let mut identity =
        Offer::in_hello(eavesdropper::records(flight).next().unwrap().1).unwrap().identity;
    let inner = ml_kem::Ciphertext::split(&identity).unwrap().1.to_vec();
    let epoch = Ciphertext::verify(state.key.public_key(), &inner).unwrap().epoch();
    let mut slots = state.key.take_epoch(epoch, entropy()).unwrap().open(entropy()).unwrap();
    let mut psk = slots.decapsulate(&inner).unwrap();
    if let Some(catalog) = ml_kem_keys {
        identity[5..13].copy_from_slice(&catalog.ml_kem.current().unwrap().digest()[..8]);
        let ciphertext = ml_kem::Ciphertext::split(&identity).unwrap().0.unwrap();
        psk = catalog.ml_kem.find(&ciphertext).unwrap().unwrap(&ciphertext, (&inner, &psk));
    }
    eavesdropper::early_data(flight, psk.as_bytes()).unwrap().is_some_and(|data| data == b"secret")
}

#[tokio::test]
async fn a_snapshot_opens_an_old_client_s_flight_but_not_a_refreshed_one_s() {
    let mut world = World::new().await;
    let (client, snapshot) = (world.client(), world.snapshot());
    let (stolen, stolen_keys) = (snapshot.to_bytes(), snapshot.catalog());
    world.wait_days(7);
    let (old, refreshed) = (record(&mut world, &client).await, record(&mut world, &client).await);

    assert!(opens(&stolen, Some(&stolen_keys), &old));
    assert!(!opens(&stolen, Some(&stolen_keys), &refreshed));
    // The pairing key alone, which is what a quantum computer would give, opens neither.
    assert!(!opens(&stolen, None, &old) && !opens(&stolen, None, &refreshed));
    // The control: only the new ML-KEM key was missing.
    assert!(opens(&stolen, Some(&world.snapshot().catalog()), &refreshed));
}

#[tokio::test]
async fn keys_in_the_field_keep_working_and_a_client_follows_the_weekly_key() {
    let world = World::new().await;
    let (first, regular) = (world.server().key(), world.client());
    let endpoint = Endpoint { pins: first.pins().into(), ..Endpoint::default() };
    let catalog = Catalog { ml_kem: Default::default(), ..world.snapshot().catalog() };
    let without_ml_kem = ServerKey::new(&catalog, endpoint);
    assert!(first.is_post_quantum() && !without_ml_kem.is_post_quantum());

    let refreshes = || world.server().metrics_snapshot().key_refreshes;
    for (days, keys, refreshed) in [(0, 1, 1), (6, 1, 1), (1, 2, 2), (6, 2, 2), (2, 3, 3)] {
        world.wait_days(days);
        assert_eq!(outcome(&regular).await, EarlyData::Accepted);
        assert_eq!((world.snapshot().ml_kem.count(), refreshes()), (keys, refreshed));
    }
    world.restart().await;
    world.wait(60);
    for key in [first, without_ml_kem] {
        let client = world.stranger().server_key(key).build().unwrap();
        assert_eq!(outcome(&client).await, EarlyData::Accepted);
    }
}

#[tokio::test]
async fn a_directory_without_ml_kem_keys_gains_one_and_clears_flights_for_those_it_lost() {
    let world = World::new().await;
    let (client, before) = (world.client(), world.server().key());
    world.stop().await;
    let state = ServerState { ml_kem: Default::default(), ..world.snapshot() };
    keyfade_vault::KeyDirectory::open(&world.state).unwrap().replace(&state.to_bytes()).unwrap();
    world.start(|builder| builder);
    let after = world.server().key();
    assert!(after.digest() == before.digest() && after.is_post_quantum() && after != before);
    assert_eq!(world.snapshot().ml_kem.current(), after.ml_kem());

    world.wait(60);
    assert_eq!(outcome(&client).await, EarlyData::Rejected(Reason::KeyRetired));
    assert_eq!(outcome(&client).await, EarlyData::Accepted);
}

#[tokio::test]
async fn a_client_refuses_a_weaker_scheme_and_a_key_that_was_replaced() {
    let listing = |it: ServerBuilder| it.epoch(Duration::from_secs(6 * 3600)).rate(0.001);
    let world = World::with(|builder| listing(builder).scheme(Scheme::Hybrid)).await;
    let client = world.client();
    world.restart().await;
    assert!(client.refresh().await.unwrap_err().to_string().contains("less post-quantum"));
    assert_eq!(outcome(&client).await, EarlyData::Rejected(Reason::KeyRetired));

    let (client, backup) = (world.client(), tempfile::tempdir().unwrap());
    world.stop().await;
    copy_files(world.state.path(), backup.path());
    world.start(|builder| builder.new_key(true));
    client.refresh().await.unwrap();
    world.stop().await;
    copy_files(backup.path(), world.state.path());
    world.start(|builder| builder);
    assert!(client.refresh().await.unwrap_err().to_string().contains("replaced it already"));
}
