//! Finding the server: its name, and TCP where UDP is blocked.

use std::time::Duration;

use tokio::net::UdpSocket;
use tokio::time::sleep;

use super::quic::echo;
use super::slow_link::*;
use super::*;

/// A server whose TCP port is also the UDP port of a link to it.
async fn both_transports() -> (World, SlowLink) {
    loop {
        let world = super::quic::world().await;
        if let Ok(front) = UdpSocket::bind(&world.address).await {
            let link = SlowLink::from(front, echo(&world, &world.server()));
            return (world, link);
        }
    }
}

/// Returns whether the request went over QUIC.
async fn call_auto(client: &Client, request: &[u8]) -> Result<bool, Error> {
    let result = async {
        let mut stream = client.connect_auto(request).await?;
        stream.read_exact(&mut vec![0; request.len()]).await.unwrap();
        assert_eq!(stream.early_data(), EarlyData::Accepted);
        Ok(matches!(stream, AnyStream::Quic(_)))
    };
    let result = result.await;
    client.settle().await;
    result
}

#[tokio::test(start_paused = true)]
async fn blocked_udp_costs_one_wait_and_is_remembered_for_a_day() {
    let ((world, link), _ticker) = (both_transports().await, tick(Duration::from_millis(2)));
    let cache = tempfile::tempdir().unwrap();
    let key = world.server().key();
    let run = async |request| {
        let client =
            link.client(&world).server_key(key.clone()).quic_auto().cache_directory(&cache);
        call_auto(&client.build().unwrap(), request).await.unwrap()
    };
    assert!(run(b"a").await);
    link.set_fault(lose(|_, _| true));
    assert!(!run(b"b").await);
    sleep(ROUND_TRIP).await;
    link.set_fault(random_loss(0.0, 0));
    assert!(!run(b"c").await && link.traffic().is_empty());
    world.wait_days(1);
    assert!(run(b"d").await);
    assert_eq!(world.take_inbox(), b"abcd");
}

#[tokio::test(start_paused = true)]
async fn a_flight_on_both_transports_is_delivered_once_whichever_copy_comes_first() {
    let ((world, link), _ticker) = (both_transports().await, tick(Duration::from_millis(2)));
    // TCP starts after 1.5 s. Each pair delays QUIC's datagrams to the server, and back.
    for (delays, over_quic) in [([1000, 0], true), ([3000, 0], false), ([0, 3000], true)] {
        link.set_fault(Box::new(move |way, datagram| {
            vec![(Duration::from_millis(delays[way as usize]), datagram)]
        }));
        let client = link.client(&world).build().unwrap();
        assert_eq!(call_auto(&client, b"pay").await.unwrap(), over_quic, "{delays:?}");
        sleep(Duration::from_secs(5)).await;
        assert_eq!(world.take_inbox(), b"pay");
    }

    // The server has taken the flight, but no answer gets back over UDP.
    link.set_fault(lose(|way, _| way == Way::ToClient));
    let client = link.client(&world).build().unwrap();
    assert_in_doubt(
        call_auto(&client, b"pay").await.map(|_| EarlyData::Accepted),
        Reason::Replayed,
    );
    assert!(!call_auto(&client, b" next").await.unwrap());
    assert_eq!(world.take_inbox(), b"pay next");
}

#[tokio::test]
async fn a_server_without_quic_is_reached_over_tcp_with_or_without_its_key() {
    let world = World::new().await;
    for client in
        [world.provisioned(), world.stranger().ca_file(world.state.path().join("cert.pem"))]
    {
        assert!(!call_auto(&client.build().unwrap(), b"a").await.unwrap());
    }
}

#[tokio::test]
async fn any_valid_host_name_works_and_is_still_checked() {
    let longest = ["a".repeat(63).as_str(); 4].join(".")[2..].to_owned();
    for name in [
        "x",
        "7",
        "example.test.",
        "under_score.test",
        "1.2.3.test",
        "xn--bcher-kva.test",
        &longest,
    ] {
        let world = World::with(|builder| builder.server_name(name)).await;
        let by_authority =
            |name| world.stranger().ca_file(world.state.path().join("cert.pem")).server_name(name);
        for client in [world.provisioned(), by_authority(name)] {
            assert_eq!(outcome(&client.build().unwrap()).await, EarlyData::Accepted, "{name}");
        }
        let refused = call(&by_authority("y").build().unwrap(), b"a").await.unwrap_err();
        assert_eq!(refused.kind(), ErrorKind::Untrusted);
    }
    assert!(
        Client::builder("[fe80::1%1]:443")
            .server_key(World::new().await.server().key())
            .build()
            .is_ok()
    );
    for name in ["", ".test", "a..test", "*.test", "bücher.test", "a:b", &"a".repeat(64)] {
        let error = Client::builder("127.0.0.1:1").server_name(name).build().unwrap_err();
        assert!(error.to_string().contains("is not a host name"), "{name}: {error}");
    }
}
