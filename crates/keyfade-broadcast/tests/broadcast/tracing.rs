use super::*;

/// A loose bound keeps the tests short. The seeds are fixed, so they pass or fail the same every time.
fn trace(
    group: &Group,
    audience: &Audience,
    mut opens: impl FnMut(&dyn Fn(&UserKey) -> bool) -> bool,
) -> Verdict {
    let tracer =
        Tracer::new(&group.master, &group.public).unwrap().false_accusation(1e-4).max_queries(6000);
    let decoder = |header: &[u8], secret: &SharedSecret| {
        Ok(opens(&|key| key.decapsulate(&group.public, header).is_ok_and(|found| found == *secret)))
    };
    tracer.run(audience, seeded(3), decoder).unwrap()
}

fn numbers(verdict: &Verdict) -> Vec<u32> {
    verdict.accused.iter().map(|user| user.to_string().parse().unwrap()).collect()
}

#[test]
fn one_key_is_traced_wherever_it_stands() {
    for (scheme, users, traitor) in [
        (Scheme::Plbe, 1, 1),
        (Scheme::Plbe, 7, 7),
        (Scheme::AugBe, 2, 1),
        (Scheme::AugBe, 9, 9),
        (Scheme::AugBe, 7, 4),
        (Scheme::Zhandry, 3, 3),
        (Scheme::Zhandry, 4, 2),
    ] {
        let group = Group::new(scheme, users);
        let key = group.key(traitor);
        assert_eq!(
            numbers(&trace(&group, &group.audience(1..=users), |opens| opens(&key))),
            [traitor]
        );
    }
}

#[test]
fn wily_decoders_give_away_only_traitors() {
    for scheme in [Scheme::Plbe, Scheme::AugBe, Scheme::Zhandry] {
        let group = Group::new(scheme, 4);
        let (keys, everybody) = ([group.key(2), group.key(4)], group.audience(1..=4));
        let mut entropy = seeded(4);
        let mut coin = move || entropy.draw::<1>()[0] & 1 == 1;
        let mut count = 0;
        let verdicts = [
            trace(&group, &everybody, |opens| coin() && opens(&keys[1])),
            trace(&group, &everybody, |opens| opens(&keys[usize::from(coin())])),
            trace(&group, &everybody, |opens| keys.iter().all(opens)),
            trace(&group, &everybody, |opens| {
                count += 1;
                count % 3 > 0 && opens(&keys[0])
            }),
        ];
        let accused = verdicts.each_ref().map(numbers);
        assert!(
            accused[0] == [4] && accused[2] == [2] && accused[3] == [2],
            "{scheme}: {verdicts:?}"
        );
        assert!(!accused[1].is_empty() && accused[1].iter().all(|number| [2, 4].contains(number)));
    }
}

#[test]
fn augbe_revokes_until_the_decoder_stops() {
    let group = Group::new(Scheme::AugBe, 7);
    let keys = [1, 3, 6].map(|number| group.key(number));
    let verdict =
        trace(&group, &group.audience([1, 2, 4, 5, 6, 7]), |opens| keys.iter().any(opens));
    assert_eq!((numbers(&verdict), verdict.outcome), (vec![6, 1], Outcome::DecoderFails));
}

#[test]
fn the_risky_system_catches_one_user_in_its_population() {
    let group = Group::new(Scheme::ZhandryRisky, 3);
    let caught = (1..=3).filter(|&traitor| {
        let key = group.key(traitor);
        let tracer = Tracer::new(&group.master, &group.public).unwrap().max_queries(200);
        let decoder =
            |header: &[u8], _: &SharedSecret| Ok(key.decapsulate(&group.public, header).is_ok());
        let verdict = tracer.run(&group.audience(1..=3), seeded(3), decoder).unwrap();
        assert!(
            numbers(&verdict) == [traitor]
                || (verdict.accused.is_empty() && verdict.outcome == Outcome::GaveUp)
        );
        !verdict.accused.is_empty()
    });
    assert_eq!(caught.count(), 1);
}

#[test]
fn a_decoder_that_fails_or_destroys_itself_accuses_nobody() {
    let group = Group::new(Scheme::AugBe, 4);
    let key = group.key(3);
    for mut answers_left in [0, 20] {
        let verdict = trace(&group, &group.audience(1..=4), |opens| {
            answers_left -= 1;
            answers_left >= 0 && opens(&key)
        });
        assert_eq!((verdict.accused, verdict.outcome), (vec![], Outcome::DecoderFails));
    }
    let untraceable = Group::new(Scheme::Bgw, 4);
    assert!(Tracer::new(&untraceable.master, &untraceable.public).is_err());
}

#[test]
fn a_decoder_that_knows_the_contents_is_exposed_by_a_control() {
    for scheme in [Scheme::Plbe, Scheme::AugBe, Scheme::Zhandry, Scheme::ZhandryRisky] {
        let group = Group::new(scheme, 4);
        let verdict = trace(&group, &group.audience(1..=4), |_| true);
        assert_eq!((verdict.accused, verdict.outcome), (vec![], Outcome::Guessed), "{scheme}");
    }
}

#[test]
fn running_out_of_content_keeps_the_accusations() {
    let group = Group::new(Scheme::AugBe, 2);
    let (key, everybody) = (group.key(1), group.audience(1..=2));
    let decoder = |header: &[u8], _: &SharedSecret| {
        if *Label::of(header).unwrap().audience() != everybody {
            return Err(std::io::Error::other(keyfade_broadcast::OutOfContent));
        }
        Ok(key.decapsulate(&group.public, header).is_ok())
    };
    let tracer = Tracer::new(&group.master, &group.public).unwrap().false_accusation(1e-4);
    let verdict = tracer.run(&everybody, seeded(3), decoder).unwrap();
    assert_eq!((numbers(&verdict), verdict.outcome), (vec![1], Outcome::OutOfContent));
}
