use super::*;

#[tokio::test]
async fn a_fetch_brings_missed_periods_and_keeps_earlier_ones() {
    let world = World::new(Scheme::Ntru1024).await;
    world.go_to(1);
    let invitation = world.invite("ann");
    world.go_to(2);
    assert_eq!(world.enrol("ann", &invitation).await.unwrap(), 2);
    // More than one answer holds.
    world.go_to(302);
    assert_eq!(world.renew("ann").await.unwrap(), 300);
    let readable =
        [0, 1, 2, 290, 302, 303].map(|number| world.reads("ann", &world.authority, "ann", number));
    assert_eq!(readable, [false, true, true, true, true, false]);

    let keys = MemberKeys::read(world.path("ann")).unwrap();
    assert!(keys.signer(day(302)).is_ok() && keys.signer(day(2)).is_err());
    assert!(world.register().issue_log().unwrap().iter().all(|key| key.times == 1));
}

#[tokio::test]
async fn the_future_and_the_time_before_joining_are_refused() {
    let world = World::new(Scheme::BonehFranklin).await;
    world.go_to(5);
    world.enrol("ann", &world.invite("ann")).await.unwrap();
    let only = |number| world.run(world.request("ann").since(day(number)).until(day(number)));
    assert_eq!(refusal(only(6).await), Refusal::Future);
    assert_eq!(refusal(only(4).await), Refusal::BeforeJoining);
    assert_eq!(world.run(world.request("ann").since(day(9))).await.unwrap(), 0);
    // The member's own clock counts for nothing.
    assert_eq!(world.request("ann").run(&world.address, day(9)).await.unwrap().new_keys(), 0);

    world.register().allow_since(&name("ann"), day(3)).unwrap();
    assert_eq!(world.run(world.request("ann").since(day(0))).await.unwrap(), 2);
}

#[tokio::test]
async fn a_running_service_follows_a_rotation_and_old_senders_lose_nothing() {
    let world = World::new(Scheme::BonehFranklin).await;
    world.enrol("ann", &world.invite("ann")).await.unwrap();
    let (mut first, mut second) = (world.issuer(), world.issuer());
    first.rotate(Some(Scheme::Hybrid), day(1)).unwrap();
    second.rotate(None, day(1)).unwrap();
    world.go_to(2);

    let fetched = world.request("ann").run(&world.address, day(2)).await.unwrap();
    let new = fetched.authority();
    assert_eq!(
        (fetched.new_keys(), new.latest().number(), new.latest().scheme()),
        (6, 3, Scheme::Hybrid)
    );
    for authority in [&world.authority, first.authority(), new] {
        assert!((0..=2).all(|number| world.reads("ann", authority, "ann", number)));
    }
}

#[tokio::test]
async fn a_key_that_differs_from_its_earlier_copy_is_never_released() {
    let world = World::new(Scheme::Ntru1024).await;
    world.enrol("ann", &world.invite("ann")).await.unwrap();
    let issue =
        || world.issuer().issue(&Order::new(day(0)).member(name("ann"), world.path("again")), drop);
    issue().unwrap();
    assert_eq!(
        std::fs::read(world.path("again")).unwrap(),
        std::fs::read(world.path("ann")).unwrap()
    );
    ["ann", "again"].iter().for_each(|file| std::fs::remove_file(world.path(file)).unwrap());

    let database = rusqlite::Connection::open(world.path("authority/register.sqlite")).unwrap();
    database.execute("UPDATE issued SET digest = zeroblob(32)", []).unwrap();
    assert!(issue().unwrap_err().to_string().contains("unlike its earlier copy"));
    assert_eq!(refusal(world.renew("ann").await), Refusal::Unavailable);

    database.execute_batch("DELETE FROM issued; UPDATE masters SET extractions = 1 << 40").unwrap();
    assert!(issue().unwrap_err().to_string().contains("2^40"));
    assert!(!world.path("ann").exists() && !world.path("again").exists());
}
