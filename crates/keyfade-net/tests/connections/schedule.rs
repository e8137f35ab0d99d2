//! Epochs, clocks, restarts and changes of key.

use std::time::Duration;

use keyfade_flight::server_state::ServerState;
use keyfade_vault::KeyDirectory;

use super::*;

fn next_epoch_on_disk(world: &World) -> u64 {
    let directory = KeyDirectory::open(&world.state).unwrap();
    ServerState::from_bytes(directory.key()).unwrap().key.next_epoch()
}

#[tokio::test]
async fn epochs_follow_each_other_without_a_gap_and_are_erased() {
    let world = World::new().await;
    let client = world.client();
    for _ in 0..20 {
        assert_eq!(outcome(&client).await, EarlyData::Accepted);
        world.wait(5);
    }
    let open = [0, 1, 2, 3, 4].map(|epoch| world.server().peek_slot(epoch, 1).is_some());
    assert_eq!(open, [false, false, true, true, false]);
    assert_eq!(next_epoch_on_disk(&world), 4);
}

#[tokio::test]
async fn early_data_resumes_with_the_next_epoch_after_a_restart() {
    let world = World::new().await;
    let client = world.client();
    world.wait(5);
    world.restart().await;
    assert_eq!(outcome(&client).await, EarlyData::Rejected(Reason::EpochSkipped));
    world.wait(34);
    assert_eq!(outcome(&client).await, EarlyData::NotSent(Reason::Paused));
    world.wait(1);
    assert_eq!(outcome(&client).await, EarlyData::Accepted);
}

#[tokio::test]
async fn a_restored_directory_reopens_no_epoch() {
    let mut world = World::new().await;
    let (client, backup) = (world.client(), tempfile::tempdir().unwrap());
    copy_files(world.state.path(), backup.path());
    world.wait(45);
    let flight = world.hold(&world.client(), b"pay").await.flight;
    world.deliver_only(&flight).await;

    world.stop().await;
    copy_files(backup.path(), world.state.path());
    world.start(|builder| builder);
    for _ in 0..3 {
        world.deliver_only(&flight).await;
        world.wait(10);
    }
    assert_eq!(world.take_inbox(), b"pay");
    assert_eq!(outcome(&client).await, EarlyData::Accepted);
}

#[tokio::test]
async fn a_client_whose_clock_is_behind_falls_back_once() {
    let world = World::new().await;
    world.wait(100);
    for error in [-DAY, -45_000] {
        world.time.client_error.store(error, SeqCst);
        let client = world.client();
        assert_eq!(outcome(&client).await, EarlyData::Rejected(Reason::EpochClosed));
        assert_eq!(outcome(&client).await, EarlyData::Accepted);
    }
}

#[tokio::test]
async fn a_client_whose_clock_is_far_ahead_is_in_doubt_once_even_across_runs() {
    let world = World::new().await;
    world.wait(29);
    world.time.client_error.store(10_000, SeqCst);
    assert_eq!(outcome(&world.client()).await, EarlyData::Accepted);

    world.time.client_error.store(DAY, SeqCst);
    let cache = tempfile::tempdir().unwrap();
    let run = || world.provisioned().cache_directory(&cache).build().unwrap();
    assert_in_doubt(call(&run(), b"pay").await, Reason::EpochAhead);
    assert_eq!(outcome(&run()).await, EarlyData::Accepted);
}

#[tokio::test]
async fn a_server_whose_clock_leaps_ahead_burns_no_epochs() {
    let world = World::new().await;
    world.time.server_error.store(1000 * DAY, SeqCst);
    assert_eq!(outcome(&world.client()).await, EarlyData::Rejected(Reason::ClockJumped));
    world.wait(40);
    world.restart().await;
    assert_eq!(outcome(&world.client()).await, EarlyData::Rejected(Reason::ClockJumped));
    assert_eq!(next_epoch_on_disk(&world), 2);

    world.time.server_error.store(0, SeqCst);
    world.wait(30);
    assert_eq!(outcome(&world.client()).await, EarlyData::Accepted);
}

#[tokio::test]
async fn a_server_whose_clock_was_right_to_leap_heals_by_itself() {
    let world = World::new().await;
    for error in [&world.time.server_error, &world.time.client_error] {
        error.store(3 * DAY, SeqCst);
    }
    world.wait(1);
    assert!(world.server().check_early_data().is_err());
    world.wait(170);
    assert_eq!(outcome(&world.client()).await, EarlyData::Accepted);
}

#[tokio::test]
async fn a_server_whose_clock_steps_back_carries_on() {
    let world = World::new().await;
    world.time.server_error.store(-DAY, SeqCst);
    world.wait(75);
    assert_eq!(outcome(&world.client()).await, EarlyData::Accepted);
}

#[tokio::test]
async fn a_key_that_has_run_out_is_replaced_once_the_operator_trusts_the_clock() {
    let world = World::new().await;
    let (client, old) = (world.client(), world.server().key());
    world.stop().await;
    for error in [&world.time.server_error, &world.time.client_error] {
        error.store(2600 * DAY, SeqCst);
    }
    world.start(|builder| builder.trust_clock(true));
    assert_ne!(world.server().key().digest(), old.digest());
    assert_eq!(outcome(&client).await, EarlyData::NotSent(Reason::StaleKey));
    assert_eq!(outcome(&client).await, EarlyData::Accepted);
}

#[tokio::test]
async fn new_settings_replace_the_key_and_break_no_client() {
    let world = World::new().await;
    let client = world.client();
    world.stop().await;
    world.start(|builder| builder.rate(2.0).epoch(Duration::from_secs(10)));
    assert_eq!(outcome(&client).await, EarlyData::Rejected(Reason::KeyRetired));
    assert_eq!(outcome(&client).await, EarlyData::Accepted);
}

#[tokio::test]
async fn an_epoch_that_cannot_be_saved_is_never_served() {
    let world = World::new().await;
    let obstacle = world.state.path().join("key.new");
    std::fs::create_dir(&obstacle).unwrap();
    for seconds in [28, 13] {
        world.time.elapsed.fetch_add(seconds * SECOND, SeqCst);
        assert!(world.server().catch_up().is_err());
    }
    assert!(world.server().peek_slot(1, 1).is_none());
    let client = world.client();
    assert_in_doubt(call(&client, b"pay").await, Reason::StoreFailed);
    for _ in 0..4 {
        world.time.elapsed.fetch_add(45 * SECOND, SeqCst);
        assert_eq!(outcome(&client).await, EarlyData::NotSent(Reason::StaleKey));
    }

    std::fs::remove_dir(&obstacle).unwrap();
    world.wait(45);
    assert_eq!(outcome(&client).await, EarlyData::NotSent(Reason::StaleKey));
    assert_eq!(outcome(&client).await, EarlyData::Accepted);
}

#[tokio::test]
async fn a_new_key_brings_the_schedule_back_to_the_wall_clock() {
    let world = World::new().await;
    world.time.server_error.store(1_800_000, SeqCst);
    world.wait(1);
    world.time.server_error.store(0, SeqCst);
    let client = world.client();
    world.stop().await;
    world.start(|builder| builder.new_key(true));
    assert_eq!(outcome(&client).await, EarlyData::Rejected(Reason::KeyRetired));
    world.wait(100);
    assert_eq!(outcome(&world.client()).await, EarlyData::Accepted);
}

#[tokio::test]
async fn a_client_without_early_data_learns_a_new_alpn_protocol() {
    let world = World::with(|builder| builder.alpn("old")).await;
    let client = world.provisioned().early_data(false).build().unwrap();
    world.stop().await;
    world.start(|builder| builder.alpn("new"));
    assert_eq!(call(&client, b"pay").await.unwrap_err().kind(), ErrorKind::Network);
    assert_eq!(outcome(&client).await, EarlyData::NotSent(Reason::NotOffered));
}

#[tokio::test]
async fn a_second_server_on_one_directory_is_refused() {
    let world = World::new().await;
    let error = world.builder(world.state.path()).start().unwrap_err();
    assert!(error.to_string().contains("another server is using"), "{error}");
    assert_eq!(outcome(&world.client()).await, EarlyData::Accepted);
}

#[test]
fn absurd_settings_are_refused_before_anything_is_made() {
    let scratch = tempfile::tempdir().unwrap();
    let builder = || Server::builder(scratch.path().join("state"));
    for builder in [
        builder().rate(0.0),
        builder().rate(f64::NAN),
        builder().rate(1e12),
        builder().rate(8e6),
        builder().hashes(0),
        builder().failure_rate(1.0),
        builder().epoch(Duration::ZERO),
        builder().clearance_window(Duration::MAX),
        builder().alpn(""),
        builder().alpn("keyfade-key/1"),
        builder().server_name("a\nb"),
        builder().certificate("cert.pem"),
    ] {
        assert_eq!(builder.start().unwrap_err().kind(), ErrorKind::Usage);
    }
    assert!(!scratch.path().join("state").exists());
}
