//! Epochs that survive a restart.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use keyfade_server::store_key::StoreKey;

use super::*;

fn on_disk(builder: ServerBuilder) -> ServerBuilder {
    builder.store(Store::file()).epoch(Duration::from_secs(100))
}

fn files(world: &World) -> Vec<PathBuf> {
    let listing = fs::read_dir(world.state.path().join("slots")).unwrap();
    listing.map(|entry| entry.unwrap().path()).collect()
}

fn slots(world: &World) -> Vec<Vec<u8>> {
    let server = world.server();
    (1..).map_while(|number| Some(server.peek_slot(0, number)?.to_vec())).collect()
}

#[tokio::test]
async fn a_restart_keeps_every_live_slot_and_every_puncture() {
    let mut world = World::with(on_disk).await;
    let (client, fresh) = (world.client(), slots(&world));
    let held = world.hold(&client, b"pay").await;
    world.deliver_only(&held.flight).await;
    let mut calls = tokio::task::JoinSet::new();
    for client in vec![client.clone(); 30] {
        calls.spawn(async move { call(&client, b"").await.unwrap() });
    }
    assert_eq!(calls.join_all().await, [EarlyData::Accepted; 30]);
    let punctured = slots(&world);
    assert!(punctured != fresh);
    let file = fs::read(&files(&world)[0]).unwrap();
    assert!(!file.windows(48).any(|bytes| bytes == &fresh[0][..48]), "a slot is in the clear");

    // Without the replay record, only the punctures stand in a replay's way.
    world.stop().await;
    fs::remove_file(world.state.path().join("taken")).unwrap();
    world.start(on_disk);
    assert!(slots(&world) == punctured);
    world.deliver_only(&held.flight).await;
    assert_eq!(world.take_inbox(), b"pay");
    assert_eq!(outcome(&client).await, EarlyData::Accepted);
}

#[tokio::test]
async fn downtime_across_an_epoch_s_start_does_not_cost_that_epoch() {
    let world = World::with(on_disk).await;
    world.wait(70);
    world.stop().await;
    world.time.elapsed.fetch_add(45 * SECOND, SeqCst);
    world.start(on_disk);
    assert_eq!(outcome(&world.client()).await, EarlyData::Accepted);
}

#[tokio::test]
async fn a_cleared_flight_stays_cleared_across_a_restart() {
    let named = |name| move |builder| on_disk(builder).server_name(name);
    let mut world = World::with(named("one.test")).await;
    let client = world.provisioned().server_name("two.test").build().unwrap();
    let held = world.hold(&client, b"pay").await;
    let flight = held.flight.clone();
    let outcome = world.release(held, world.server()).await.unwrap();
    assert_eq!(outcome, EarlyData::Rejected(Reason::Negotiation));
    world.stop().await;
    world.start(named("two.test"));
    world.deliver_only(&flight).await;
    assert_eq!(world.take_inbox(), b"pay");
}

#[tokio::test]
async fn a_restored_or_cut_file_or_a_run_without_files_revives_no_slot() {
    for fault in ["restored", "cut", "memory"] {
        let world = World::with(on_disk).await;
        let (path, backup) = (files(&world).remove(0), world.state.path().join("backup"));
        fs::copy(&path, &backup).unwrap();
        assert_eq!(outcome(&world.client()).await, EarlyData::Accepted);
        world.stop().await;
        match fault {
            "restored" => fs::rename(&backup, &path).unwrap(),
            "cut" => fs::File::options().write(true).open(&path).unwrap().set_len(999).unwrap(),
            _ => drop(on_disk(world.builder(world.state.path())).store(Store::memory()).start()),
        }
        world.start(on_disk);
        assert!(slots(&world).is_empty() && files(&world).is_empty(), "{fault}");
        assert_eq!(outcome(&world.client()).await, EarlyData::Rejected(Reason::EpochSkipped));
        world.wait(110);
        assert_eq!(outcome(&world.client()).await, EarlyData::Accepted);
    }
}

#[tokio::test]
async fn a_closed_epoch_loses_its_file_and_its_key_and_a_new_key_carries_on() {
    let world = World::with(on_disk).await;
    let step = || StoreKey::open(world.state.path()).unwrap().step();
    world.wait(129);
    assert_eq!((files(&world).len(), step()), (2, 0));
    world.wait(1);
    assert_eq!((files(&world).len(), step()), (1, 1));

    let client = world.client();
    for new_key in [true, false] {
        world.stop().await;
        world.start(|builder| on_disk(builder).new_key(new_key));
        world.wait(1);
    }
    assert_eq!((files(&world).len(), step()), (1, 2));
    assert_eq!(outcome(&client).await, EarlyData::Rejected(Reason::KeyRetired));
    assert_eq!(outcome(&client).await, EarlyData::Accepted);
}

#[tokio::test]
async fn a_new_key_disowns_the_files_of_a_rollback() {
    let mut world = World::with(on_disk).await;
    let held = world.hold(&world.client(), b"pay").await;
    // As after a rollback, the file still has the slots of a flight that was delivered.
    world.stop().await;
    world.start(|builder| on_disk(builder).new_key(true));
    world.deliver_only(&held.flight).await;
    assert_eq!((world.take_inbox().len(), files(&world).len()), (0, 1));
}

#[tokio::test]
async fn a_run_without_files_erases_the_key_to_what_the_disk_kept() {
    let world = World::with(on_disk).await;
    world.stop().await;
    world.start(|builder| on_disk(builder).store(Store::memory()));
    assert_eq!(StoreKey::open(world.state.path()).unwrap().step(), 1);
}

#[tokio::test]
async fn a_key_that_replaces_a_restored_one_starts_past_every_step_that_has_begun() {
    let world = World::with(on_disk).await;
    world.stop().await;
    // The servers of a restored keeper have stepped this far, though its key has not.
    StoreKey::open(world.state.path()).unwrap().advance_to(9).unwrap();
    world.time.elapsed.fetch_add(1000 * SECOND, SeqCst);
    world.start(|builder| on_disk(builder).new_key(true));
    assert_eq!(outcome(&world.client()).await, EarlyData::Accepted);
}
