//! A server's certificate is checked even while flights skip it, and changes without stranding a client.

use super::*;

const NAME: &str = "service.test";

fn install(pki: &Pki, issued: &Issued) {
    issued.write(pki.files.path(), "server").unwrap();
}

fn certified(pki: &Pki) -> impl Fn(ServerBuilder) -> ServerBuilder + Copy {
    |builder| {
        builder.certificate(pki.path("server.pem")).certificate_key(pki.path("server-key.pem"))
    }
}

async fn world(pki: &Pki) -> (World, Issued) {
    let issued = pki.issue(Role::Server, NAME);
    install(pki, &issued);
    (World::with(certified(pki)).await, issued)
}

async fn failure(client: &Client) -> ErrorKind {
    call(client, b"secret").await.unwrap_err().kind()
}

#[tokio::test]
async fn a_wrong_ca_passes_one_flight_and_then_stops_every_run() {
    let (pki, other, cache) = (Pki::new(), Pki::new(), tempfile::tempdir().unwrap());
    let (world, _) = world(&pki).await;
    let run = |pki: &Pki| {
        world.provisioned().ca_file(pki.path("root.pem")).cache_directory(&cache).build().unwrap()
    };
    assert_eq!(outcome(&run(&other)).await, EarlyData::Accepted);
    world.take_inbox();
    assert_eq!(
        [failure(&run(&other)).await, failure(&run(&other)).await],
        [ErrorKind::Untrusted; 2]
    );
    assert_eq!(world.take_inbox(), b"");
    assert_eq!(outcome(&run(&pki)).await, EarlyData::NotSent(Reason::StaleKey));
    assert_eq!(outcome(&run(&pki)).await, EarlyData::Accepted);
}

#[tokio::test]
async fn a_revoked_server_gets_no_flight_once_the_client_has_the_list() {
    let (pki, cache) = (Pki::new(), tempfile::tempdir().unwrap());
    let (world, issued) = world(&pki).await;
    pki.revoke(&[]);
    let builder = world.provisioned().ca_file(pki.path("root.pem")).crl_file(pki.path("crl.pem"));
    let run = || builder.clone().cache_directory(&cache).build().unwrap();
    let running = run();
    assert_eq!(outcome(&running).await, EarlyData::NotSent(Reason::StaleKey));
    running.reload().unwrap();
    assert_eq!(outcome(&running).await, EarlyData::Accepted);

    pki.revoke(&[&issued]);
    world.take_inbox();
    assert!(call(&run(), b"secret").await.unwrap_err().to_string().contains("revoked"));
    assert_eq!(failure(&builder.clone().build().unwrap()).await, ErrorKind::Untrusted);
    running.reload().unwrap();
    assert_eq!((failure(&running).await, world.take_inbox()), (ErrorKind::Untrusted, vec![]));
}

#[tokio::test]
async fn early_data_stops_when_refreshes_have_been_blocked_for_30_days() {
    let (mut world, cache) = (World::new().await, tempfile::tempdir().unwrap());
    let builder = world.provisioned().cache_directory(&cache);
    for (days, expected) in [
        (0, EarlyData::Accepted),
        (29, EarlyData::Accepted),
        (1, EarlyData::NotSent(Reason::StaleKey)),
    ] {
        world.wait_days(days);
        let client = builder.clone().build().unwrap();
        let stream = client.connect(b"x").await.unwrap();
        world.shared.intercept_next.store(true, SeqCst);
        drop(world.intercepted.recv().await);
        client.settle().await;
        assert_eq!(stream.early_data(), expected);
    }
    let client = builder.build().unwrap();
    client.refresh().await.unwrap();
    assert_eq!(outcome(&client).await, EarlyData::Accepted);
}

#[tokio::test]
async fn a_client_never_returns_to_its_replaced_key() {
    let (pki, other, cache) = (Pki::new(), Pki::new(), tempfile::tempdir().unwrap());
    let (world, _) = world(&pki).await;
    let builder = world.provisioned().ca_file(pki.path("root.pem")).cache_directory(&cache);
    world.stop().await;
    world.start(|builder| certified(&pki)(builder).new_key(true));
    builder.clone().build().unwrap().refresh().await.unwrap();

    // Neither another set of authorities nor the end of the certificate brings the old key back.
    let mut roots = pki.root.clone();
    roots.chain.extend(other.root.chain);
    let client = builder.ca_file(roots.write(pki.files.path(), "roots").unwrap().0);
    let run = async || outcome(&client.clone().build().unwrap()).await;
    assert_eq!(
        [run().await, run().await],
        [EarlyData::NotSent(Reason::StaleKey), EarlyData::Accepted]
    );
    world.time.client_error.store(26_000 * DAY, SeqCst);
    assert_eq!(run().await, EarlyData::NotSent(Reason::StaleKey));
}

#[tokio::test]
async fn a_client_whose_wall_clock_leaps_keeps_the_server_s_time_and_refreshes() {
    let (world, cache) = (World::new().await, tempfile::tempdir().unwrap());
    let run = || world.provisioned().cache_directory(&cache).build().unwrap();
    let refreshes = || world.server().metrics_snapshot().key_refreshes;
    assert_eq!(
        (outcome(&run()).await, outcome(&run()).await, refreshes()),
        (EarlyData::Accepted, EarlyData::Accepted, 1)
    );
    for (error, refreshed) in [(DAY, 2), (-DAY, 3)] {
        world.time.client_error.store(error, SeqCst);
        assert_eq!((outcome(&run()).await, refreshes()), (EarlyData::Accepted, refreshed));
    }
}

#[tokio::test]
async fn a_certificate_that_clients_would_refuse_is_neither_reloaded_nor_started_with() {
    let (pki, other) = (Pki::new(), Pki::new());
    let (world, good) = world(&pki).await;
    let client =
        world.provisioned().ca_file(pki.path("root.pem")).early_data(false).build().unwrap();
    let (mut bare, mut mixed) = (pki.issue(Role::Server, NAME), pki.issue(Role::Server, NAME));
    bare.chain.truncate(1);
    mixed.chain[1] = other.issuer.chain[0].clone();
    let lapsed = |role, name| Request { days_left: -1, ..Request::new(role, name) };
    let lapsed_issuer = pki.root.issue(lapsed(Role::Authority, "old issuer")).unwrap();
    for (issued, cause) in [
        (bare, "missing intermediate"),
        (mixed, "unable to get local issuer"),
        (other.issue(Role::Server, NAME), "name the CA"),
        (pki.issuer.issue(lapsed(Role::Server, NAME)).unwrap(), "expired"),
        (lapsed_issuer.issue(Request::new(Role::Server, NAME)).unwrap(), "expired"),
        (pki.issue(Role::Server, "other.test"), "lacks the name"),
        (pki.issue(Role::Client, NAME), "purpose"),
        (Issued::root(NAME).unwrap(), "self-signed"),
    ] {
        install(&pki, &issued);
        let reloaded = world.server().reload_certificate().unwrap_err();
        outcome(&client).await;
        world.stop().await;
        for error in
            [reloaded, certified(&pki)(world.builder(world.state.path())).start().unwrap_err()]
        {
            assert!(error.to_string().contains(cause), "{cause}: {error}");
        }
        install(&pki, &good);
        world.start(certified(&pki));
    }

    // A renewal may come from another intermediate, and from another CA once that is named.
    let issuer = pki.root.issue(Request::new(Role::Authority, "new issuer")).unwrap();
    install(&pki, &issuer.issue(Request::new(Role::Server, NAME)).unwrap());
    world.server().reload_certificate().unwrap();
    outcome(&client).await;
    world.stop().await;
    let under_other = |builder| certified(&pki)(builder).ca_file(other.path("root.pem"));
    under_other(world.builder(world.state.path())).start().unwrap_err();
    install(&pki, &other.issue(Role::Server, NAME));
    world.start(under_other);
}

#[tokio::test]
async fn a_move_to_a_ca_strands_no_pinned_client() {
    let (pki, world) = (Pki::new(), World::new().await);
    let pinned = world.provisioned();
    for _renewal in 0..2 {
        install(&pki, &pki.issue(Role::Server, NAME));
        world.stop().await;
        world.start(certified(&pki));
        world.wait(60);
        let under_ca = world.stranger().ca_file(pki.path("root.pem")).server_name(NAME);
        for builder in [pinned.clone(), under_ca] {
            builder.clone().build().unwrap().refresh().await.unwrap();
            assert_eq!(outcome(&builder.clone().build().unwrap()).await, EarlyData::Accepted);
            outcome(&builder.early_data(false).build().unwrap()).await;
        }
    }

    install(&pki, &pki.issue(Role::Server, "other.test"));
    assert!(
        world.server().reload_certificate().unwrap_err().to_string().contains("lacks the name")
    );
    install(&pki, &pki.issue(Role::Server, NAME));

    world.stop().await;
    std::fs::remove_file(world.state.path().join("cert-key.pem")).unwrap();
    let error = certified(&pki)(world.builder(world.state.path())).start().unwrap_err();
    assert!(error.to_string().contains("they pin a key"), "{error}");
    std::fs::remove_file(world.state.path().join("server.pub")).unwrap();
    world.start(certified(&pki));
    assert_eq!(
        (world.server().key().pins().len(), world.server().key().server_name()),
        (0, Some(NAME))
    );
}

#[tokio::test]
async fn a_first_chain_that_lacked_its_intermediate_can_be_repaired() {
    let pki = Pki::new();
    let whole = pki.issue(Role::Server, NAME);
    install(&pki, &Issued { chain: whole.chain[..1].into(), ..whole.clone() });
    let world = World::with(certified(&pki)).await;
    let client =
        world.provisioned().ca_file(pki.path("root.pem")).early_data(false).build().unwrap();
    assert_eq!(failure(&client).await, ErrorKind::Untrusted);
    install(&pki, &whole);
    world.server().reload_certificate().unwrap();
    outcome(&client).await;
}
