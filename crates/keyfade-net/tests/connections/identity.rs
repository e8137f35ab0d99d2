//! Client certificates, on every path and over both transports.

use openssl::pkey::PKey;
use openssl::rsa::Rsa;

use super::udp::*;
use super::*;

async fn fleet(pki: &Pki, configure: impl FnOnce(ServerBuilder) -> ServerBuilder) -> World {
    let require = |builder: ServerBuilder| builder.client_ca_file(pki.path("root.pem"));
    World::with(|builder| configure(require(builder).quic(true).rate(5.0).server_name("one.test")))
        .await
}

/// Sends `request` in accepted early data, after a fallback, and with no flight, over TCP and QUIC.
async fn on_every_path(
    world: &World,
    finish: impl Fn(ClientBuilder) -> Client,
    request: &[u8],
) -> Vec<Result<EarlyData, Error>> {
    let (network, mut results) = (quic::network(world).await, Vec::new());
    let paths = |client: ClientBuilder| {
        [client.clone(), client.clone().server_name("other.test"), client.early_data(false)]
    };
    for client in paths(world.provisioned()) {
        results.push(call(&finish(client), request).await);
    }
    for client in paths(network.provisioned(world)) {
        results.push(quic::call_with(&finish(client), request).await);
    }
    results
}

async fn assert_let_in(world: &World, finish: impl Fn(ClientBuilder) -> Client, request: &[u8]) {
    let expected = [
        EarlyData::Accepted,
        EarlyData::Rejected(Reason::Negotiation),
        EarlyData::NotSent(Reason::NotOffered),
    ];
    let outcomes = on_every_path(world, finish, request).await.into_iter().map(Result::unwrap);
    assert_eq!(Vec::from_iter(outcomes), expected.repeat(2));
    assert!(world.take_inbox() == request.repeat(6));
}

async fn assert_refused(world: &World, finish: impl Fn(ClientBuilder) -> Client, refusal: Refusal) {
    let refreshed = finish(world.provisioned()).refresh().await.map(|_| EarlyData::Accepted);
    for result in on_every_path(world, finish, b"request").await.into_iter().chain([refreshed]) {
        let error = result.unwrap_err();
        assert_eq!((error.kind(), error.refusal()), (ErrorKind::Refused, Some(refusal)), "{error}");
    }
    assert_eq!((world.take_inbox(), world.take_peers()), (vec![], vec![]));
}

#[tokio::test]
async fn each_kind_of_key_proves_its_name_on_every_path() {
    let pki = Pki::new();
    let world = fleet(&pki, |builder| builder).await;
    let keys = [
        PKey::generate_ed25519(),
        PKey::ec_gen("P-256"),
        PKey::ec_gen("P-384"),
        Rsa::generate(2048).and_then(PKey::from_rsa),
    ];
    for (key, len) in keys.into_iter().zip([0, 15_000, 16_384, 100_000]) {
        let request = Request { key: Some(key.unwrap()), ..Request::new(Role::Client, "pump 7") };
        let device = pki.issuer.issue(request).unwrap();
        assert_let_in(&world, |client| pki.present(client, &device), &pattern(len)).await;
        assert_eq!(world.take_peers(), ["pump 7"; 6]);
    }
}

#[tokio::test]
async fn no_byte_comes_from_a_client_that_is_not_let_in() {
    let (pki, other) = (Pki::new(), Pki::new());
    let revoked = pki.issue(Role::Client, "a.fleet");
    pki.revoke(&[&revoked]);
    let world =
        fleet(&pki, |it| it.client_crl_file(pki.path("crl.pem")).allow_client("*.fleet")).await;
    let expired = Request { days_left: -1, ..Request::new(Role::Client, "a.fleet") };
    let mut bare = pki.issue(Role::Client, "a.fleet");
    bare.chain.truncate(1);
    for (device, refusal) in [
        (other.issue(Role::Client, "a.fleet"), Refusal::Untrusted),
        (bare, Refusal::Untrusted),
        (pki.issuer.issue(expired).unwrap(), Refusal::Expired),
        (revoked, Refusal::Revoked),
        (pki.root.issue(Request::new(Role::Client, "a.fleet")).unwrap(), Refusal::NoRevocationList),
        (pki.issue(Role::Server, "a.fleet"), Refusal::WrongPurpose),
        (pki.issue(Role::Client, "a.fleet\0.fleet"), Refusal::BadName),
        (pki.issue(Role::Client, "a\r\nX: y.fleet"), Refusal::BadName),
        (pki.issue(Role::Client, "admin"), Refusal::NotAllowed),
    ] {
        assert_refused(&world, |client| pki.present(client, &device), refusal).await;
    }
    assert_refused(
        &world,
        |client| client.idempotent(true).build().unwrap(),
        Refusal::NoCertificate,
    )
    .await;
    assert_eq!(world.server().metrics_snapshot().flights_accepted, 0);

    let mut device = pki.issue(Role::Client, "B.Fleet");
    assert_let_in(&world, |client| pki.present(client, &device), b"request").await;

    // Having seen the intermediate does not make the server trust it.
    world.take_peers();
    device.chain.truncate(1);
    assert_refused(&world, |client| pki.present(client, &device), Refusal::Untrusted).await;
}

#[tokio::test]
async fn a_psk_whose_early_data_is_dropped_stands_in_for_no_certificate() {
    let pki = Pki::new();
    let world = fleet(&pki, |builder| builder.alpn("echo")).await;
    let pins = world.server().key().pins().into();
    let endpoint =
        keyfade_flight::endpoint::Endpoint { pins, reads_proofs: true, ..Default::default() };
    let without_alpn = ServerKey::new(&world.snapshot().catalog(), endpoint);
    let client = || world.stranger().server_name("one.test").server_key(without_alpn.clone());

    let error = call(&client().build().unwrap(), b"request").await.unwrap_err();
    assert_eq!((error.refusal(), world.take_inbox()), (Some(Refusal::NoCertificate), vec![]));
    let device = pki.present(client(), &pki.issue(Role::Client, "pump"));
    assert_eq!(outcome(&device).await, EarlyData::Rejected(Reason::Negotiation));
    assert_eq!((world.take_inbox(), world.take_peers()), (b"request".into(), vec!["pump".into()]));
    // Only a flight that admission accepted is counted with this reason when no name is wrong.
    let cleared = world.server().metrics_snapshot().flights_cleared;
    assert!(cleared.contains(&(Reason::Negotiation, 2)), "{cleared:?}");
}

#[tokio::test]
async fn a_reload_revokes_a_client_or_its_issuer_even_if_another_file_is_broken() {
    let pki = Pki::new();
    pki.revoke(&[]);
    let world = fleet(&pki, |builder| builder.client_crl_file(pki.path("crl.pem"))).await;
    let [one, two] = ["one", "two"].map(|name| pki.issue(Role::Client, name));
    let refusal = async |device| {
        call(&pki.present(world.provisioned(), device), b"x")
            .await
            .err()
            .and_then(|it| it.refusal())
    };
    assert_eq!([refusal(&one).await, refusal(&two).await], [None, None]);

    pki.revoke(&[&one]);
    std::fs::write(world.state.path().join("cert-key.pem"), "junk").unwrap();
    world.server().reload_certificate().unwrap_err();
    assert_eq!([refusal(&one).await, refusal(&two).await], [Some(Refusal::Revoked), None]);

    // A list that is cut short, expired or forged does not replace the one in force.
    let lists = [pki.issuer.revocation_list(&[], 30), pki.root.revocation_list(&[&pki.issuer], 30)];
    let lists = lists.map(Result::unwrap).concat();
    for (file, cause) in [
        (&lists[..lists.len() - 40], "damaged"),
        (&pki.issuer.revocation_list(&[], -1).unwrap(), "expired"),
        (&Issued::root("root").unwrap().revocation_list(&[], 30).unwrap(), "not signed by"),
    ] {
        std::fs::write(pki.path("crl.pem"), file).unwrap();
        assert!(world.server().reload_certificate().unwrap_err().to_string().contains(cause));
        assert_eq!(refusal(&one).await, Some(Refusal::Revoked));
    }
    // Another issuer's expired list holds no revocation back.
    let stale = Issued::root("other").unwrap().revocation_list(&[], -1).unwrap();
    std::fs::write(pki.path("crl.pem"), [stale, lists].concat()).unwrap();
    let _ = world.server().reload_certificate();
    assert_eq!(refusal(&two).await, Some(Refusal::Revoked));
}

#[tokio::test]
async fn a_proof_costs_no_round_trip_and_shows_the_network_no_name() {
    let pki = Pki::new();
    let mut world = fleet(&pki, |builder| builder).await;
    let device = pki.issue(Role::Client, "a name to hide");
    // The client's first datagrams are all that the server ever gets.
    let (network, mut answered) = (quic::network(&world).await, false);
    network.rule(move |way, datagram| {
        answered |= way == Way::ToClient && kinds(&datagram).contains(&HANDSHAKE);
        if answered && way == Way::ToServer { vec![] } else { vec![datagram] }
    });
    let client = pki.present(network.provisioned(&world), &device);
    assert_eq!(client.connect_quic(b"x").await.unwrap().read_u8().await.unwrap(), b'x');

    // Without a flight, the request follows the server's first answer, and needs no other.
    world.take_inbox();
    let (network, mut has_finished) = (quic::network(&world).await, false);
    network.rule(move |way, datagram| {
        has_finished |= way == Way::ToServer && kinds(&datagram).contains(&HANDSHAKE);
        let is_short = datagram[0] & 0x80 == 0;
        if has_finished && is_short && way == Way::ToClient { vec![] } else { vec![datagram] }
    });
    let client = pki.present(network.provisioned(&world).early_data(false), &device);
    let _stream = client.connect_quic(b"y").await.unwrap();
    while world.take_inbox() != b"y" {
        tokio::task::yield_now().await;
    }

    let mut lengths = Vec::new();
    for device in [device, pki.issue(Role::Client, "b")] {
        let held = world.hold(&pki.present(world.provisioned(), &device), b"x").await;
        let certificate = device.chain[0].to_der().unwrap();
        assert!(
            !certificate.chunks_exact(16).any(|it| held.flight.windows(16).any(|seen| seen == it))
        );
        lengths.push(held.flight.len());
        world.release(held, world.server()).await.unwrap();
    }
    assert_eq!(lengths[0], lengths[1]);
}

#[tokio::test]
async fn a_server_that_asks_for_no_certificate_passes_no_proof_on() {
    let pki = Pki::new();
    let world = World::with(|builder| builder.quic(true).server_name("one.test")).await;
    let device = pki.issue(Role::Client, "pump");
    assert_let_in(&world, |client| pki.present(client, &device), b"request").await;
    assert!(world.take_peers().is_empty());
}

#[tokio::test]
async fn no_proof_goes_in_a_flight_until_the_key_says_that_the_server_reads_them() {
    let pki = Pki::new();
    let world = fleet(&pki, |builder| builder).await;
    let pins = world.server().key().pins().into();
    let endpoint = keyfade_flight::endpoint::Endpoint { pins, ..Default::default() };
    let old = world.stranger().server_key(ServerKey::new(&world.snapshot().catalog(), endpoint));
    let client = pki.present(old, &pki.issue(Role::Client, "pump"));
    assert_eq!(outcome(&client).await, EarlyData::NotSent(Reason::StaleKey));
    assert_eq!(outcome(&client).await, EarlyData::Accepted);
}

#[test]
fn a_chain_or_key_that_no_server_takes_is_refused_at_once() {
    let pki = Pki::new();
    let mut long = pki.issue(Role::Client, "pump");
    long.chain.resize(9, pki.root.chain[0].clone());
    let key = Some(Rsa::generate(1024).and_then(PKey::from_rsa).unwrap());
    let weak = pki.issuer.issue(Request { key, ..Request::new(Role::Client, "pump") }).unwrap();
    for (device, cause) in [(long, "may have 8 certificates"), (weak, "RSA with 2,048")] {
        let (chain, key) = device.write(pki.files.path(), "client").unwrap();
        let client = Client::builder("localhost:1").ca_file(pki.path("root.pem"));
        let message = client.certificate(chain, key).build().unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[tokio::test]
async fn an_intermediate_can_be_the_only_authority_and_useless_rules_are_refused() {
    let (pki, state) = (Pki::new(), tempfile::tempdir().unwrap());
    let authority = pki.issuer.write(pki.files.path(), "issuer").unwrap().0;
    pki.revoke(&[]);
    let world =
        World::with(|it| it.client_ca_file(&authority).client_crl_file(pki.path("crl.pem"))).await;
    let device = pki.issue(Role::Client, "pump");
    assert_eq!(outcome(&pki.present(world.provisioned(), &device)).await, EarlyData::Accepted);
    let from_root = pki.root.issue(Request::new(Role::Client, "pump")).unwrap();
    let error = call(&pki.present(world.provisioned(), &from_root), b"x").await.unwrap_err();
    assert_eq!(error.refusal(), Some(Refusal::Untrusted));

    let builder = Server::builder(&state).client_ca_file(authority);
    for (builder, cause) in [
        (builder.clone().client_ca_file(pki.path("client.pem")), "no authority's certificate"),
        (builder.clone().allow_client("*"), "first label"),
        (builder.allow_client("pump-*.fleet"), "first label"),
    ] {
        assert!(builder.start().unwrap_err().to_string().contains(cause), "{cause}");
    }
}
