use super::*;

#[tokio::test]
async fn a_revoked_member_gets_nothing_by_any_route() {
    let world = World::new(Scheme::BonehFranklin).await;
    world.enrol("ann", &world.invite("ann")).await.unwrap();
    let spare = world.invite("ann");
    world.register().revoke(&name("ANN"), day(0)).unwrap();
    world.go_to(1);
    assert_eq!(refusal(world.renew("ann").await), Refusal::Revoked);
    assert_eq!(refusal(world.enrol("other", &spare).await), Refusal::Revoked);
    assert_eq!(refusal(world.register().invite(&name("ann"), day(1), day(2))), Refusal::Revoked);
    let both = ["al", "ann"]
        .iter()
        .fold(Order::new(day(1)), |order, who| order.member(name(who), world.path(who)));
    assert_eq!(refusal(world.issuer().issue(&both, drop)), Refusal::Revoked);
    assert!(world.files_starting("al").is_empty());
}

#[tokio::test]
async fn undoing_a_revocation_restores_the_member_whole() {
    let world = World::new(Scheme::BonehFranklin).await;
    world.go_to(1);
    world.enrol("ann", &world.invite("ann")).await.unwrap();
    world.go_to(2);
    let (invitation, mut register) = (world.invite("bob"), world.register());
    let before = register.members(day(3)).unwrap();
    for who in ["ann", "bob"] {
        register.revoke(&name(who), day(2)).unwrap();
        register.reinstate(&name(who), day(3)).unwrap();
    }
    world.go_to(3);
    assert_eq!(register.members(day(3)).unwrap(), before);
    assert_eq!(world.run(world.request("ann").since(day(0))).await.unwrap(), 2);
    assert_eq!(
        [0, 1, 2, 3].map(|number| world.reads("ann", &world.authority, "ann", number)),
        [false, true, true, true]
    );
    assert_eq!(world.enrol("bob", &invitation).await.unwrap(), 2);
}

#[tokio::test]
async fn undoing_a_revocation_revives_nothing_that_a_theft_voided() {
    let world = World::new(Scheme::BonehFranklin).await;
    world.enrol("ann", &world.invite("ann")).await.unwrap();
    let spare = world.invite("ann");
    world.register().revoke(&name("ann"), day(0)).unwrap();
    world.issuer().rotate_stolen(None).unwrap();
    world.register().reinstate(&name("ann"), day(0)).unwrap();
    assert_eq!(refusal(world.renew("ann").await), Refusal::Unknown);
    assert_eq!(refusal(world.enrol("other", &spare).await), Refusal::Expired);
}

#[tokio::test]
async fn refused_timers_lock_out_no_colleague_at_the_same_address() {
    let world = World::new(Scheme::BonehFranklin).await;
    for who in ["ann", "revoked", "early", "replaced"] {
        world.enrol(who, &world.invite(who)).await.unwrap();
    }
    world.register().revoke(&name("revoked"), day(0)).unwrap();
    world.enrol("new laptop", &world.invite("replaced")).await.unwrap();
    for _ in 0..15 {
        assert_eq!(refusal(world.renew("revoked").await), Refusal::Revoked);
        assert_eq!(refusal(world.run(world.request("early").until(day(1))).await), Refusal::Future);
    }
    // None of those counted against the address.
    assert_eq!(refusal(world.renew("replaced").await), Refusal::Unknown);
    for _ in 0..15 {
        assert!(matches!(
            refusal(world.renew("replaced").await),
            Refusal::Unknown | Refusal::Throttled
        ));
    }
    world.go_to(1);
    for file in ["ann", "early", "new laptop"] {
        assert_eq!(world.renew(file).await.unwrap(), 1);
    }
}
