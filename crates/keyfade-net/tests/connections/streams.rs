//! Streams as `AsyncRead + AsyncWrite`, and clients that misbehave.

use std::io::ErrorKind::{TimedOut, UnexpectedEof};

use super::*;

/// Both ends of a connection whose early data, `hi`, was accepted.
async fn pair(world: &mut World) -> (Stream, Stream) {
    world.shared.intercept_next.store(true, SeqCst);
    let (client, server) = (world.client(), world.server());
    let accept = async { server.accept(world.intercepted.recv().await.unwrap()).await };
    let (client, server) = tokio::join!(client.connect(b"hi"), accept);
    (client.unwrap(), server.unwrap().unwrap())
}

#[tokio::test]
async fn two_writes_then_a_read_work_whatever_became_of_the_flight() {
    let world = World::new().await;
    for expected in [EarlyData::Accepted, EarlyData::Rejected(Reason::EpochSkipped)] {
        let mut stream = world.client().connect(b"a").await.unwrap();
        stream.write_all(b"b").await.unwrap();
        stream.write_all(b"c").await.unwrap();
        let mut reply = [0; 3];
        stream.read_exact(&mut reply).await.unwrap();
        assert_eq!((&reply, stream.early_data()), (b"abc", expected));
        world.restart().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn halves_in_separate_tasks_move_megabytes_both_ways() {
    let world = World::new().await;
    let data = pattern(20 << 20);
    let stream = world.client().connect(&data[..3 << 20]).await.unwrap();
    let (mut reader, mut writer) = tokio::io::split(stream);
    let rest = data[3 << 20..].to_vec();
    tokio::spawn(async move {
        writer.write_all(&rest).await.unwrap();
        writer.shutdown().await.unwrap();
    });
    let mut reply = Vec::new();
    reader.read_to_end(&mut reply).await.unwrap();
    assert!(reply == data);
}

#[tokio::test]
async fn a_server_that_replies_and_leaves_without_reading_on_loses_nothing() {
    let mut world = World::new().await;
    let (mut client, mut server) = pair(&mut world).await;
    tokio::spawn(async move {
        server.write_all(&pattern(3 << 20)).await.unwrap();
        server.shutdown().await.unwrap();
    });
    let mut reply = Vec::new();
    client.read_to_end(&mut reply).await.unwrap();
    assert!(reply == pattern(3 << 20));
}

#[tokio::test]
async fn a_server_can_close_its_side_first_and_still_read() {
    let mut world = World::new().await;
    let (mut client, mut server) = pair(&mut world).await;
    server.shutdown().await.unwrap();
    assert_eq!(client.read(&mut [0]).await.unwrap(), 0);
    client.write_all(b" there").await.unwrap();
    client.shutdown().await.unwrap();
    let mut request = Vec::new();
    server.read_to_end(&mut request).await.unwrap();
    assert_eq!(request, b"hi there");
}

#[tokio::test]
async fn a_cut_is_an_error_and_not_an_end() {
    let mut world = World::new().await;
    let (client, mut server) = pair(&mut world).await;
    drop(client);
    let mut request = Vec::new();
    assert_eq!(server.read_to_end(&mut request).await.unwrap_err().kind(), UnexpectedEof);
    assert_eq!(request, b"hi");
}

#[tokio::test]
async fn stalled_clients_time_out() {
    let mut world = World::new().await;
    let flight = world.hold(&world.client(), b"pay").await.flight;
    tokio::time::pause();
    for len in [0, 100] {
        let (mut wire, transport) = pipe();
        wire.write_all(&flight[..len]).await.unwrap();
        let error = world.server().accept(transport).await.unwrap_err();
        assert!(error.to_string().contains("took too long"), "{error}");
    }
    // This one never finishes the handshake after its data was accepted.
    let (mut wire, transport) = pipe();
    wire.write_all(&flight).await.unwrap();
    let mut stream = world.server().accept(transport).await.unwrap().unwrap();
    assert_eq!(stream.read_to_end(&mut Vec::new()).await.unwrap_err().kind(), TimedOut);
}

#[tokio::test]
async fn garbage_gets_an_error_and_the_server_carries_on() {
    let mut world = World::new().await;
    let flight = world.hold(&world.client(), b"pay").await.flight;
    let mut samples = vec![b"GET / HTTP/1.1\r\n\r\n".to_vec(), vec![0; 4000], vec![0x16; 40_000]];
    // Everything in the hello before its key share, which has no structure.
    samples.extend((0..250).map(|position| {
        let mut damaged = flight.clone();
        damaged[position] ^= 0xa5;
        damaged.truncate(flight.len() - 1);
        damaged
    }));
    for garbage in samples {
        world.deliver_only(&garbage).await;
    }
    assert_eq!(world.take_inbox(), b"");
    assert_eq!(outcome(&world.client()).await, EarlyData::Accepted);
}
