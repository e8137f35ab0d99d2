//! Sockets that the caller supplies, and time limits that tell whether data had left.

use std::time::Duration;

use super::*;

fn socket_to(world: &World) -> DuplexStream {
    let (ours, theirs) = tokio::io::duplex(1 << 16);
    echo(&world.shared, world.server(), theirs);
    ours
}

#[tokio::test]
async fn a_client_over_supplied_sockets_opens_none_of_its_own() {
    let mut world = World::new().await;
    world.shared.intercept_next.store(true, SeqCst);
    let client = world.stranger().server_name("localhost").build().unwrap();
    let keyless = client.connect_over(tokio::io::duplex(1).0, b"x").await.unwrap_err();
    assert!(keyless.kind() == ErrorKind::Usage && client.wants_refresh());

    let client = world.client();
    for expects_refresh in [true, false] {
        let mut stream = client.connect_over(socket_to(&world), b"ping").await.unwrap();
        assert_eq!(stream.early_data(), EarlyData::Accepted);
        stream.shutdown().await.unwrap();
        let mut reply = Vec::new();
        stream.read_to_end(&mut reply).await.unwrap();
        assert_eq!((&reply[..], &world.take_inbox()[..]), (&b"ping"[..], &b"ping"[..]));
        client.settle().await;
        assert_eq!(client.wants_refresh(), expects_refresh);
        client.refresh_over(socket_to(&world)).await.unwrap();
    }
    assert!(world.intercepted.try_recv().is_err());
}

#[tokio::test]
async fn a_supplied_socket_that_breaks_leaves_doubt_only_after_a_flight() {
    let world = World::new().await;
    for (early_data, kind) in [(true, ErrorKind::DeliveryUnknown), (false, ErrorKind::Network)] {
        let client = world.provisioned().early_data(early_data).build().unwrap();
        let cut = tokio::io::join(tokio::io::empty(), tokio::io::sink());
        assert_eq!(client.connect_over(cut, b"x").await.unwrap_err().kind(), kind);
    }
}

#[tokio::test]
async fn a_time_limit_before_anything_has_left_is_no_doubt() {
    let world = World::new().await;
    world.shared.intercept_next.store(true, SeqCst);
    let fetching = world.stranger().build().unwrap();
    let error = fetching.connect_within(b"x", Duration::from_millis(20)).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Network && error.is_timeout());
}
