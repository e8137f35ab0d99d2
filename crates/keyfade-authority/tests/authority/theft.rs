use super::*;

fn signs_under(world: &World, file: &str) -> u8 {
    let keys = MemberKeys::read(world.path(file)).unwrap();
    keys.signer(world.now()).unwrap().address().generation()
}

#[tokio::test]
async fn a_refused_member_learns_of_the_theft_and_loses_no_file() {
    let world = World::new(Scheme::BonehFranklin).await;
    world.enrol("ann", &world.invite("ann")).await.unwrap();
    world.go_to(2);
    let mut issuer = world.issuer();
    issuer.rotate_stolen(None).unwrap();

    let refused = world.renew("ann").await.unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::Refused(Refusal::Unknown));
    assert_eq!(refused.rotated_authority(), Some(issuer.authority()));

    world.enrol("ann", &world.invite("ann")).await.unwrap();
    for authority in [&world.authority, issuer.authority()] {
        assert!((0..=2).all(|number| world.reads("ann", authority, "ann", number)));
    }
    assert_eq!(signs_under(&world, "ann"), 2);
}

#[tokio::test]
async fn a_rotation_that_could_not_be_published_says_so_and_stops_the_stolen_key() {
    let world = World::new(Scheme::BonehFranklin).await;
    let (mut issuer, mut opened_before) = (world.issuer(), world.issuer());
    let (public, aside) = (world.path("authority/authority.pub"), world.path("aside"));
    std::fs::rename(&public, &aside).unwrap();
    std::fs::create_dir(&public).unwrap();
    let error = issuer.rotate_stolen(None).unwrap_err();
    assert!(error.to_string().contains("master key 2 is stored and in force"), "{error}");
    assert_eq!(issuer.authority().latest().number(), 2);

    // The service and the other issuer find the old public key, as after a full disk.
    std::fs::remove_dir(&public).unwrap();
    std::fs::rename(&aside, &public).unwrap();
    world.enrol("ann", &world.invite("ann")).await.unwrap();
    assert_eq!(read_authority_even_if_stale(&public).unwrap(), *issuer.authority());
    opened_before.issue(&Order::new(day(0)).member(name("bob"), world.path("bob")), drop).unwrap();
    assert_eq!(["ann", "bob"].map(|file| signs_under(&world, file)), [2, 2]);
}

#[tokio::test]
async fn a_rotation_that_could_not_be_stored_says_so() {
    let world = World::new(Scheme::BonehFranklin).await;
    let mut issuer = world.issuer();
    std::fs::create_dir(world.path("authority/key.new")).unwrap();
    let error = issuer.rotate_stolen(None).unwrap_err();
    assert!(error.to_string().contains("the theft is not recorded"), "{error}");
    assert_eq!(*issuer.authority(), world.authority);
}
