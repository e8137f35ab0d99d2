//! QUIC: one round trip, and at most once on a network that loses, reorders and repeats.

use std::net::SocketAddr;

use super::udp::*;
use super::*;

pub(super) async fn world() -> World {
    World::with(|builder| builder.quic(true)).await
}

pub(super) fn listen(server: &Server) -> QuicListener {
    server.listen_quic(std::net::UdpSocket::bind("127.0.0.1:0").unwrap()).unwrap()
}

/// An echo service on a new socket, which fills the world's inbox.
pub(super) fn echo(world: &World, server: &Server) -> SocketAddr {
    let (mut listener, shared) = (listen(server), world.shared.clone());
    let address = listener.local_addr();
    world.shared.sessions.lock().unwrap().push(tokio::spawn(async move {
        while let Ok(stream) = listener.accept().await {
            shared.peers.lock().unwrap().extend(stream.peer().map(|peer| peer.name().into()));
            tokio::spawn(echo_stream(shared.clone(), stream));
        }
    }));
    address
}

pub(super) async fn network(world: &World) -> Network {
    Network::to(echo(world, &world.server())).await
}

async fn call(client: ClientBuilder, request: Vec<u8>) -> Result<EarlyData, Error> {
    call_with(&client.build().unwrap(), &request).await
}

pub(super) async fn call_with(client: &Client, request: &[u8]) -> Result<EarlyData, Error> {
    let stream = client.connect_quic(request).await?;
    let (outcome, mut reply) = (stream.early_data(), Vec::new());
    let (mut reader, mut writer) = tokio::io::split(stream);
    let ended = tokio::try_join!(reader.read_to_end(&mut reply), writer.shutdown());
    ended.map_err(|error| error.downcast::<Error>().unwrap())?;
    assert!(reply == request, "the echo differs");
    Ok(outcome)
}

/// Sends a flight from a new address, and waits for the server's verdict on it.
async fn replay(flight: Vec<Datagram>, server: SocketAddr) {
    let socket = bind().await;
    send(&socket, &flight, server).await;
    while !kinds(&receive(&socket).await.0).contains(&HANDSHAKE) {}
}

/// Both ends of a connection, with no network between them.
async fn pair(world: &World, first: &[u8]) -> (QuicStream, QuicStream, QuicListener) {
    let mut listener = listen(&world.server());
    let time = world.time.clone();
    let client = Client::builder(listener.local_addr().to_string())
        .clock(move || time.read(&time.client_error))
        .server_key(world.server().key());
    let client = client.build().unwrap().connect_quic(first).await.unwrap();
    (client, listener.accept().await.unwrap(), listener)
}

#[tokio::test]
async fn the_reply_needs_nothing_from_the_client_but_its_first_flight() {
    for hashes in [1, 6, 32] {
        let world =
            World::with(|builder| builder.quic(true).hashes(hashes).failure_rate(0.1)).await;
        let (network, mut answered) = (network(&world).await, false);
        network.rule(move |way, datagram| {
            answered |= way == Way::ToClient && kinds(&datagram).contains(&HANDSHAKE);
            if answered && way == Way::ToServer { vec![] } else { vec![datagram] }
        });
        let client = network.provisioned(&world).build().unwrap();
        let mut stream = client.connect_quic(b"ping").await.unwrap();
        let mut reply = [0; 4];
        stream.read_exact(&mut reply).await.unwrap();
        assert_eq!((&reply, stream.early_data()), (b"ping", EarlyData::Accepted));
    }
}

#[tokio::test]
async fn every_byte_arrives_once_whatever_becomes_of_the_flight() {
    let world = World::with(|builder| builder.quic(true).server_name("one.test")).await;
    let network = network(&world).await;
    let client = || network.provisioned(&world);
    for (client, expected) in [
        (client(), EarlyData::Accepted),
        (client().early_data(false), EarlyData::NotSent(Reason::NotOffered)),
        (client().server_name("other.test"), EarlyData::Rejected(Reason::Negotiation)),
    ] {
        for request in [0, 1, 16_383, 16_384, 16_385, 5 << 20].map(pattern) {
            assert_eq!(call(client.clone(), request.clone()).await.unwrap(), expected);
            assert!(world.take_inbox() == request, "{} bytes", request.len());
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn losing_repeating_or_delaying_any_datagram_delivers_once() {
    let world = Arc::new(World::with(|builder| builder.quic(true).rate(10.0)).await);
    let server = echo(&world, &world.server());
    let mut calls = tokio::task::JoinSet::new();
    for (number, fault) in (0..72u8).zip(["lose", "repeat", "delay"].into_iter().cycle()) {
        let way = [Way::ToServer, Way::ToClient][usize::from(number / 3 % 2)];
        let (network, mut seen, mut delayed) = (Network::to(server).await, 0, Vec::new());
        network.rule(move |this_way, datagram| {
            if this_way != way {
                return vec![datagram];
            }
            seen += 1;
            match fault {
                _ if seen != 1 + number / 6 => [vec![datagram], delayed.split_off(0)].concat(),
                "lose" => vec![],
                "repeat" => vec![datagram; 3],
                _ => std::mem::replace(&mut delayed, vec![datagram]),
            }
        });
        let call = call(network.provisioned(&world), vec![number; 4000]);
        calls.spawn(async move { (call.await.unwrap(), network).0 });
    }
    assert_eq!(calls.join_all().await, [EarlyData::Accepted; 72]);
    let mut inbox = world.take_inbox();
    inbox.sort();
    assert!(inbox.into_iter().eq((0..72).flat_map(|number| [number; 4000])));
}

#[tokio::test]
async fn a_flight_that_loses_all_its_data_or_arrives_backwards_delivers_once() {
    let world = world().await;
    let network = network(&world).await;
    network
        .rule(|_, datagram| if kinds(&datagram) == [ZERO_RTT] { vec![] } else { vec![datagram] });
    let outcome = call(network.provisioned(&world), pattern(16_384)).await;
    assert!(outcome.unwrap() == EarlyData::Accepted && world.take_inbox() == pattern(16_384));

    let mut flight = Some(Vec::new());
    network.rule(move |_, datagram| match &mut flight {
        Some(held) => {
            held.insert(0, datagram);
            flight.take_if(|held| held.len() == 10).unwrap_or_default()
        }
        None => vec![datagram],
    });
    let outcome = call(network.provisioned(&world), pattern(16_384)).await;
    assert!(outcome.unwrap() == EarlyData::Accepted && world.take_inbox() == pattern(16_384));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replayed_flight_is_delivered_once_and_its_client_sends_nothing_again() {
    for idempotent in [false, true] {
        let world = world().await;
        let network = network(&world).await;
        let (mut flights, resume) = network.hold();
        let client = network.provisioned(&world).idempotent(idempotent);
        let client = tokio::spawn(call(client, b"pay".into()));
        let flight = flights.recv().await.unwrap();

        // One socket would take the copies for one connection, so each gets its own.
        let mut listeners: Vec<_> = (0..8).map(|_| listen(&world.server())).collect();
        let copies = listeners.iter().map(|listener| replay(flight.clone(), listener.local_addr()));
        copies.collect::<tokio::task::JoinSet<_>>().join_all().await;
        let mut accepting = tokio::task::JoinSet::new();
        for mut listener in listeners.drain(..) {
            accepting.spawn(async move { (listener.accept().await.unwrap(), listener) });
        }
        let (mut stream, _listener) = accepting.join_next().await.unwrap().unwrap();
        let mut request = [0; 3];
        stream.read_exact(&mut request).await.unwrap();
        assert_eq!(&request, b"pay");

        resume.store(true, SeqCst);
        let result = client.await.unwrap();
        if idempotent {
            assert_eq!(result.unwrap(), EarlyData::Rejected(Reason::Replayed));
            assert_eq!(world.take_inbox(), b"pay");
        } else {
            assert_in_doubt(result, Reason::Replayed);
            assert_eq!(world.take_inbox(), b"");
        }
        assert!(accepting.try_join_next().is_none(), "a second copy was accepted");
    }
}

#[tokio::test]
async fn without_timely_clearance_no_more_data_leaves() {
    let world = World::with(|builder| builder.quic(true).server_name("one.test")).await;
    let [elsewhere, nowhere] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let other = |state: &TempDir| world.builder(state.path()).quic(true);
    let twin = other(&elsewhere).certificate_key(world.state.path().join("cert-key.pem"));
    for (server, reason) in [
        (twin.start().unwrap(), Some(Reason::UnknownKey)),
        (other(&nowhere).start().unwrap(), None),
        (world.server(), Some(Reason::LateClearance)),
    ] {
        let network = Network::to(echo(&world, &server)).await;
        let (time, went_on) = (world.time.clone(), Arc::new(AtomicBool::new(false)));
        let (noted, mut late) = (went_on.clone(), reason == Some(Reason::LateClearance));
        network.rule(move |way, datagram| {
            if std::mem::take(&mut late) {
                // The epoch closes, so the record reaches back only 15 s.
                time.elapsed.fetch_add(70 * SECOND, SeqCst);
            }
            noted.fetch_or(way == Way::ToServer && kinds(&datagram).is_empty(), SeqCst);
            vec![datagram]
        });
        let client = network.provisioned(&world).server_name("other.test").build().unwrap();
        let error = call_with(&client, b"pay").await.unwrap_err();
        assert!(!went_on.load(SeqCst), "the client sent a 1-RTT packet");
        assert_eq!((error.kind(), error.reason()), (ErrorKind::DeliveryUnknown, reason));
        assert_eq!(error.to_string().contains("not trusted"), reason.is_none(), "{error}");
        client.settle().await;
        assert_eq!(world.take_inbox(), b"");
    }
}

#[tokio::test]
async fn a_client_with_only_udp_fetches_and_refreshes_the_key() {
    let world = world().await;
    let network = network(&world).await;
    let client = network.stranger(&world).ca_file(world.state.path().join("cert.pem"));
    let client = client.build().unwrap();
    assert_eq!(call_with(&client, b"a").await.unwrap(), EarlyData::Accepted);

    world.wait_days(7);
    assert_eq!(call_with(&client, b"b").await.unwrap(), EarlyData::Accepted);
    client.settle().await;
    assert_eq!(world.server().metrics_snapshot().key_refreshes, 2);
    assert_eq!(call_with(&client, b"c").await.unwrap(), EarlyData::Accepted);
    assert_eq!(world.take_inbox(), b"abc");
}

#[tokio::test]
async fn a_key_from_before_quic_costs_one_ordinary_handshake() {
    let world = World::new().await;
    let old_key = world.server().key();
    let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    assert_eq!(world.server().listen_quic(socket).unwrap_err().kind(), ErrorKind::Usage);
    world.stop().await;
    world.start(|builder| builder.quic(true));
    world.wait(45);
    assert_eq!(world.server().key().digest(), old_key.digest());

    let network = network(&world).await;
    let client = network.stranger(&world).server_key(old_key).build().unwrap();
    assert_eq!(call_with(&client, b"a").await.unwrap(), EarlyData::NotSent(Reason::StaleKey));
    client.settle().await;
    assert_eq!(call_with(&client, b"b").await.unwrap(), EarlyData::Accepted);
}

#[tokio::test]
async fn a_draining_terminator_finishes_its_connections_and_frees_the_directory() {
    let world = world().await;
    let upstream = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let terminator = tunnel::Terminator::new(upstream.local_addr().unwrap().to_string()).unwrap();
    let listener = listen(&world.server());
    let network = Network::to(listener.local_addr()).await;
    tokio::spawn(terminator.clone().run_quic(listener));
    let client = network.provisioned(&world).build().unwrap();
    let mut stream = client.connect_quic(b"one").await.unwrap();
    tokio::spawn(echo_stream(world.shared.clone(), upstream.accept().await.unwrap().0));

    world.stop().await;
    let draining = terminator.clone();
    let drained = tokio::spawn(async move { draining.drain().await });
    while world.builder(world.state.path()).start().is_err() {
        tokio::task::yield_now().await;
    }
    assert_eq!((terminator.connections(), drained.is_finished()), (1, false));
    stream.write_all(b"two").await.unwrap();
    stream.shutdown().await.unwrap();
    let mut reply = Vec::new();
    stream.read_to_end(&mut reply).await.unwrap();
    assert_eq!(reply, b"onetwo");
    drained.await.unwrap();
}

#[tokio::test]
async fn a_server_can_speak_first_close_first_and_still_read() {
    let world = world().await;
    let (mut client, mut server, _listener) = pair(&world, b"").await;
    assert!(server.peer_addr().await.unwrap().ip().is_loopback());
    server.write_all(b"ready").await.unwrap();
    server.shutdown().await.unwrap();
    let (mut greeting, mut request) = (Vec::new(), Vec::new());
    client.read_to_end(&mut greeting).await.unwrap();
    client.write_all(b"bye").await.unwrap();
    client.shutdown().await.unwrap();
    drop(client);
    server.read_to_end(&mut request).await.unwrap();
    assert_eq!((&greeting[..], &request[..]), (&b"ready"[..], &b"bye"[..]));
}

#[tokio::test]
async fn a_cut_is_an_error_and_not_an_end() {
    let world = world().await;
    let (client, mut server, _listener) = pair(&world, b"hi").await;
    drop(client);
    let mut request = Vec::new();
    assert!(server.read_to_end(&mut request).await.is_err());
    assert!(server.read(&mut [0]).await.is_err() && server.shutdown().await.is_err());
    assert_eq!(request, b"hi");

    let (mut client, _server, listener) = pair(&world, b"hi").await;
    drop(listener);
    assert!(client.read(&mut [0]).await.is_err());
}

#[tokio::test]
async fn a_flight_from_a_forged_address_gets_no_address_and_times_out() {
    let world = world().await;
    let network = network(&world).await;
    let mut flights = network.hold().0;
    let client = tokio::spawn(call(network.provisioned(&world), b"pay".into()));
    let mut listener = listen(&world.server());
    replay(flights.recv().await.unwrap(), listener.local_addr()).await;
    let mut stream = listener.accept().await.unwrap();

    tokio::time::pause();
    assert!(stream.peer_addr().await.is_err());
    assert!(stream.read_to_end(&mut Vec::new()).await.is_err());
    let error = client.await.unwrap().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::DeliveryUnknown);
    assert!(error.to_string().contains("no answer came"), "{error}");
}

#[tokio::test]
async fn damaged_datagrams_deliver_and_puncture_nothing() {
    let world = world().await;
    let server = echo(&world, &world.server());
    let network = Network::to(server).await;
    let (mut flights, resume) = network.hold();
    let client = tokio::spawn(call(network.provisioned(&world), b"pay".into()));
    let (first, socket) = (flights.recv().await.unwrap().remove(0), bind().await);
    for position in (0..60).chain((60..first.len()).step_by(37)) {
        let mut damaged = first.clone();
        damaged[position] ^= 1 << (position % 8);
        send(&socket, &[damaged, first[..position].into()], server).await;
        tokio::task::yield_now().await;
    }
    resume.store(true, SeqCst);
    assert_eq!(client.await.unwrap().unwrap(), EarlyData::Accepted);
    assert_eq!(world.take_inbox(), b"pay");
}
