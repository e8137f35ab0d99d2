//! QUIC's first round trip on a link that loses, delays and repeats datagrams.

use std::time::Duration;

use tokio::time::sleep;

use super::quic::{echo, listen, world};
use super::slow_link::*;
use super::udp::{HANDSHAKE, INITIAL, RETRY, bind, kinds, receive, send};
use super::*;

const MILLISECOND: Duration = Duration::from_millis(1);
const LOST: &[Duration] = &[];
const LATE: &[Duration] = &[Duration::from_millis(5)];
const REPEATED: &[Duration] =
    &[Duration::ZERO, Duration::from_millis(2), Duration::from_millis(400)];

async fn roomy_world(configure: impl FnOnce(ServerBuilder) -> ServerBuilder) -> World {
    World::with(|builder| configure(builder.quic(true).rate(20.0))).await
}

/// Harms each of the first datagrams each way in turn. A request that takes `usual` round trips may
/// take 0.2 more if a datagram is late or repeated, and 1.6 more if one is lost.
async fn harm_each(
    world: &World,
    link: &SlowLink,
    client: impl Fn() -> Client,
    len: usize,
    usual: f64,
) {
    let (_ticker, request) = (tick(MILLISECOND), pattern(len));
    link.set_fault(random_loss(0.0, 0));
    round_trips(&client(), &request).await;
    world.take_inbox();
    for (delays, extra) in [(LATE, 0.2), (REPEATED, 0.2), (LOST, 1.6)] {
        // The reply to an ordinary handshake is the server's seventh datagram, and no part of the handshake.
        for harmed in (0..if usual > 1.0 { 6 } else { 8 })
            .flat_map(|at| [(Way::ToServer, at), (Way::ToClient, at)])
        {
            link.set_fault(harm_one(harmed, delays));
            let (taken, _) = round_trips(&client(), &request).await;
            assert!(
                taken <= usual + extra,
                "{taken} round trips with {harmed:?} after {delays:?}{}",
                link.trace()
            );
            assert!(world.take_inbox() == request, "{harmed:?} after {delays:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn one_harmed_datagram_costs_a_certified_client_little_with_or_without_a_cache() {
    let pki = Pki::new();
    let world = roomy_world(|builder| builder.client_ca_file(pki.path("root.pem"))).await;
    let (link, device) =
        (SlowLink::to(echo(&world, &world.server())).await, pki.issue(Role::Client, "pump"));
    let new_client = || pki.present(link.client(&world), &device);
    harm_each(&world, &link, new_client, 100, 1.0).await;
    let returning = new_client();
    harm_each(&world, &link, || returning.clone(), 100, 1.0).await;
}

#[tokio::test(start_paused = true)]
async fn one_harmed_datagram_costs_a_compact_or_a_long_flight_little() {
    let world = roomy_world(|builder| builder.hashes(3)).await;
    let link = SlowLink::to(echo(&world, &world.server())).await;
    for (compact, len) in [(true, 100), (true, 2000), (false, 10_000)] {
        let client = link.client(&world).compact(compact).build().unwrap();
        harm_each(&world, &link, || client.clone(), len, 1.0).await;
    }
}

#[tokio::test(start_paused = true)]
async fn one_harmed_datagram_costs_an_ordinary_handshake_little() {
    let world = world().await;
    let link = SlowLink::to(echo(&world, &world.server())).await;
    let client = link.client(&world).early_data(false).build().unwrap();
    harm_each(&world, &link, || client.clone(), 100, 2.0).await;
}

#[tokio::test(start_paused = true)]
async fn numbered_requests_arrive_once_on_a_link_that_loses_repeats_and_reorders() {
    let (world, _ticker) =
        (roomy_world(|builder| builder.server_name("one.test")).await, tick(MILLISECOND));
    let (server, mut calls) = (echo(&world, &world.server()), tokio::task::JoinSet::new());
    for number in 0..120u8 {
        let link = SlowLink::to(server).await;
        let (mut loss, mut count) = (random_loss(0.1, number.into()), u32::from(number));
        link.set_fault(Box::new(move |way, datagram| {
            count += 1;
            let copies =
                [count * 37 % 50, count * 101 % 700].map(|it| (it * MILLISECOND, datagram.clone()));
            loss(way, datagram)
                .into_iter()
                .flat_map(|_| copies[..1 + usize::from(count % 3 == 0)].to_vec())
                .collect()
        }));
        let name = if number % 3 == 0 { "other.test" } else { "one.test" };
        let client =
            link.client(&world).compact(number % 2 == 0).server_name(name).build().unwrap();
        calls.spawn(async move {
            let (mut stream, mut reply) =
                (client.connect_quic(&[number; 1500]).await.unwrap(), [0; 1500]);
            stream.read_exact(&mut reply).await.unwrap();
            (stream, link)
        });
    }
    let _open = calls.join_all().await;
    sleep(10 * ROUND_TRIP).await;
    let mut inbox = world.take_inbox();
    inbox.sort();
    assert!(inbox.into_iter().eq((0..120).flat_map(|number| [number; 1500])));
}

#[tokio::test(start_paused = true)]
async fn a_clean_link_carries_no_repeat_no_probe_and_no_needless_padding() {
    let (world, _ticker) = (roomy_world(|builder| builder.hashes(3)).await, tick(MILLISECOND));
    let link = SlowLink::to(echo(&world, &world.server())).await;
    for (compact, full_datagrams) in [(true, [1, 1]), (false, [3, 2])] {
        let client = link.client(&world).compact(compact).build().unwrap();
        round_trips(&client, b"first").await;
        link.set_fault(random_loss(0.0, 0));
        assert_eq!(round_trips(&client, &[7; 100]).await.1, EarlyData::Accepted);
        let traffic = link.traffic();
        let full = |way| traffic.iter().filter(|it| it.0 == way && it.1.len() >= 1200).count();
        assert_eq!([Way::ToServer, Way::ToClient].map(full), full_datagrams, "{}", link.trace());
        assert!(traffic.iter().all(|it| traffic.iter().filter(|&other| other == it).count() == 1));
        assert!(!compact || traffic[1].0 == Way::ToClient, "the flight is one datagram");
    }
}

/// Answers each connection with `len` bytes at once.
fn flood(world: &World, len: usize) -> std::net::SocketAddr {
    let mut listener = listen(&world.server());
    let address = listener.local_addr();
    tokio::spawn(async move {
        while let Ok(mut stream) = listener.accept().await {
            tokio::spawn(async move {
                stream.write_all(&vec![0; len]).await?;
                stream.shutdown().await
            });
        }
    });
    address
}

#[tokio::test(start_paused = true)]
async fn an_unproved_address_gets_at_most_three_times_what_it_sent() {
    let (world, _ticker) = (roomy_world(|builder| builder.hashes(3)).await, tick(5 * MILLISECOND));
    let server = flood(&world, 100_000);
    // A forger may send its flight once, or go on sending whatever needs no answer from the server.
    for (compact, passing) in [(true, 1), (true, 2), (true, 99), (false, 4), (false, 99)] {
        let (link, mut count) = (SlowLink::to(server).await, 0);
        let arrived = Arc::new(AtomicU64::new(0));
        let noted = arrived.clone();
        link.set_fault(lose(move |way, datagram| {
            count += usize::from(way == Way::ToServer);
            let is_lost = way == Way::ToClient || count > passing;
            noted.fetch_add(if is_lost { 0 } else { datagram.len() as u64 }, SeqCst);
            is_lost
        }));
        let client = link.client(&world).compact(compact).build().unwrap();
        assert!(client.connect_quic(b"x").await.is_err());
        sleep(Duration::from_secs(3)).await;
        let (sent, got) = (arrived.load(SeqCst) as usize, link.bytes(Way::ToClient));
        assert!(sent < got && got <= 3 * sent, "{got} bytes for {sent}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_cached_token_lifts_that_limit_once() {
    let (world, _ticker) = (roomy_world(|builder| builder.hashes(3)).await, tick(MILLISECOND));
    let (link, cache) = (SlowLink::to(flood(&world, 20_000)).await, tempfile::tempdir().unwrap());
    let fetch = async |cache: &Path| {
        let client = link.client(&world).compact(true).cache_directory(cache).build().unwrap();
        let start = tokio::time::Instant::now();
        client.connect_quic(b"x").await.unwrap().read_exact(&mut [0; 20_000]).await.unwrap();
        let taken = start.elapsed().div_duration_f64(ROUND_TRIP);
        client.settle().await;
        taken
    };
    assert!(fetch(cache.path()).await >= 2.0, "{}", link.trace());
    let copy = tempfile::tempdir().unwrap();
    copy_files(cache.path(), copy.path());
    for _ in 0..6 {
        assert!(fetch(cache.path()).await < 1.2);
    }
    assert!(fetch(copy.path()).await >= 2.0);
}

#[tokio::test(start_paused = true)]
async fn retry_starts_at_256_unanswered_handshakes_and_spares_clients_with_a_token() {
    let world = roomy_world(|builder| builder.clearance_window(Duration::from_secs(3600))).await;
    let (server, _ticker) = (echo(&world, &world.server()), tick(MILLISECOND));
    let link = SlowLink::to(server).await;
    let returning = link.client(&world).build().unwrap();
    round_trips(&returning, b"first").await;

    // Each is the first datagram of a handshake that goes no further: a whole hello, or a part of one.
    let sink = SlowLink::to(server).await;
    let mut crowd = Vec::new();
    for number in 0..=256 {
        sink.set_fault(lose(|_, _| true));
        let client =
            sink.client(&world).early_data(false).compact(number % 2 == 0).build().unwrap();
        assert!(tokio::time::timeout(5 * MILLISECOND, client.connect_quic(b"")).await.is_err());
        sleep(5 * MILLISECOND).await;
        let socket = bind().await;
        send(&socket, &[sink.traffic().remove(0).1], server).await;
        assert_eq!(kinds(&receive(&socket).await.0)[0], if number < 256 { INITIAL } else { RETRY });
        crowd.push(socket);
    }

    world.take_inbox();
    let saw_retry = || link.traffic().iter().any(|(_, datagram)| kinds(datagram) == [RETRY]);
    link.set_fault(random_loss(0.0, 0));
    assert!(round_trips(&returning, b"").await.0 < 1.2 && !saw_retry());
    for delays in [LOST, LATE, REPEATED] {
        for harmed in (0..10).flat_map(|at| [(Way::ToServer, at), (Way::ToClient, at / 2)]) {
            link.set_fault(harm_one(harmed, delays));
            let request = pattern([1, 16_384, 16_385][harmed.1 % 3]);
            let (_, outcome) = round_trips(&link.client(&world).build().unwrap(), &request).await;
            assert!(
                outcome == EarlyData::Accepted && world.take_inbox() == request,
                "{harmed:?} {delays:?}"
            );
            assert!(
                saw_retry() && link.traffic().iter().any(|it| kinds(&it.1).contains(&HANDSHAKE))
            );
        }
    }
}
