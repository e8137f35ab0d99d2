use keyfade_core::encoding::{Kind, fields, object};
use keyfade_core::text;

use super::*;

/// Rewrites the identity or the secret in an invitation or a credential.
fn altered(path: &PathBuf, kind: Kind, identity: &str, secret: Option<[u8; 32]>) {
    let label =
        if kind == Kind::Invitation { "keyfade-invitation-" } else { "keyfade-credential-" };
    let bytes = text::decode(label, &std::fs::read(path).unwrap()).unwrap();
    let [authority, _, own] = fields(kind, &bytes).unwrap();
    let secret = secret.as_ref().map_or(own, |secret| secret);
    std::fs::write(
        path,
        text::encode(label, &object(kind, &[authority, identity.as_bytes(), secret])),
    )
    .unwrap();
}

#[tokio::test]
async fn an_invitation_works_once_even_in_a_race() {
    let world = World::new(Scheme::BonehFranklin).await;
    let invitation = world.invite("ann");
    let enrol = |file| world.enrol(file, &invitation);
    let results: [_; 4] = tokio::join!(enrol("k0"), enrol("k1"), enrol("k2"), enrol("k3")).into();
    let winner = results.iter().position(Result::is_ok).unwrap();
    for (_, result) in results.into_iter().enumerate().filter(|&(place, _)| place != winner) {
        assert_eq!(refusal(result), Refusal::Used);
    }
    let file = format!("k{winner}");
    assert_eq!(refusal(world.enrol(&file, &invitation).await), Refusal::Used);
    assert_eq!(world.files_starting("k"), [file.clone(), format!("{file}.credential")]);
    assert_eq!(world.renew(&file).await.unwrap(), 0);
}

#[tokio::test]
async fn expired_replaced_guessed_and_relabelled_invitations_get_nothing() {
    let world = World::new(Scheme::BonehFranklin).await;
    let expired = world.invite("ann");
    world.go_to(2);
    let (replaced, guessed, relabelled) =
        (world.invite("bob"), world.invite("bob"), world.invite("eve"));
    altered(&guessed, Kind::Invitation, "bob", Some([7; 32]));
    altered(&relabelled, Kind::Invitation, "bob", None);
    for (invitation, reason) in [
        (expired, Refusal::Expired),
        (replaced, Refusal::Expired),
        (guessed, Refusal::Unknown),
        (relabelled, Refusal::Unknown),
    ] {
        assert_eq!(refusal(world.enrol("key", &invitation).await), reason);
    }
    assert!(
        world.files_starting("key").is_empty() && world.register().issue_log().unwrap().is_empty()
    );
}

#[tokio::test]
async fn only_its_own_credential_gets_a_member_s_keys() {
    let world = World::new(Scheme::BonehFranklin).await;
    world.enrol("bob", &world.invite("bob")).await.unwrap();
    world.enrol("eve", &world.invite("eve")).await.unwrap();
    world.invite("cat");
    for victim in ["bob", "cat", "nobody"] {
        altered(&world.path("eve.credential"), Kind::Credential, victim, None);
        let fetch = world.request("loot").credential_file(world.path("eve.credential"));
        assert_eq!(refusal(world.run(fetch).await), Refusal::Unknown);
    }
    // A stolen key file is no way to renew.
    std::fs::copy(world.path("bob"), world.path("stolen")).unwrap();
    assert_eq!(world.renew("stolen").await.unwrap_err().kind(), ErrorKind::Usage);
    assert!(world.files_starting("loot").is_empty());
}

#[tokio::test]
async fn a_new_invitation_shuts_a_stolen_credential_out() {
    let world = World::new(Scheme::BonehFranklin).await;
    world.enrol("ann", &world.invite("ann")).await.unwrap();
    std::fs::copy(world.path("ann.credential"), world.path("thief.credential")).unwrap();
    let second = world.invite("ann");
    world.renew("ann").await.unwrap();
    world.enrol("ann", &second).await.unwrap();
    assert_eq!(refusal(world.renew("thief").await), Refusal::Unknown);
    world.renew("ann").await.unwrap();
}

#[tokio::test]
async fn an_enrolment_whose_answer_was_lost_can_be_finished() {
    let world = World::new(Scheme::BonehFranklin).await;
    let invitation = world.invite("ann");
    world.enrol("ann", &invitation).await.unwrap();
    // The files as they are between the request and its answer.
    std::fs::rename(world.path("ann.credential"), world.path("ann.credential.new")).unwrap();
    std::fs::remove_file(world.path("ann")).unwrap();
    world.go_to(5);
    assert_eq!(world.enrol("ann", &invitation).await.unwrap(), 6);
    assert_eq!(world.files_starting("ann"), ["ann", "ann.credential"]);
}

#[tokio::test]
async fn guessing_is_throttled_but_shuts_no_member_out() {
    let world = World::new(Scheme::BonehFranklin).await;
    let (guess, real) = (world.invite("ann"), world.invite("ann"));
    altered(&guess, Kind::Invitation, "ann", Some([7; 32]));
    let mut answers = Vec::new();
    while answers.len() < 100 && answers.last() != Some(&Refusal::Throttled) {
        answers.push(refusal(world.enrol("key", &guess).await));
    }
    assert!(answers.len() > 10 && answers.ends_with(&[Refusal::Unknown, Refusal::Throttled]));
    assert_eq!(world.enrol("key", &real).await.unwrap(), 1);
    world.go_to(1);
    assert_eq!(world.renew("key").await.unwrap(), 1);
}

#[tokio::test]
async fn another_member_s_files_are_never_replaced() {
    let world = World::new(Scheme::BonehFranklin).await;
    world.enrol("ann", &world.invite("ann")).await.unwrap();
    std::fs::copy(world.path("ann"), world.path("copy")).unwrap();
    std::fs::write(world.path("notes"), "my notes").unwrap();
    let invitation = world.invite("bob");
    for file in ["ann", "copy", "notes", "authority"] {
        assert_eq!(world.enrol(file, &invitation).await.unwrap_err().kind(), ErrorKind::Usage);
    }
    assert!(world.enrol("missing/bob", &invitation).await.is_err());
    assert!(world.reads("copy", &world.authority, "ann", 0));
    world.enrol("bob", &invitation).await.unwrap();
}

#[tokio::test]
async fn one_enrolment_run_twice_at_once_still_enrols() {
    let world = World::new(Scheme::BonehFranklin).await;
    let invitation = world.invite("ann");
    let (first, second) =
        tokio::join!(world.enrol("ann", &invitation), world.enrol("ann", &invitation));
    assert!(first.is_ok() && second.unwrap_err().to_string().contains("another command"));
    assert_eq!(world.files_starting("ann"), ["ann", "ann.credential"]);

    // A link stays a link, and its target gains the keys.
    std::os::unix::fs::symlink(world.path("ann"), world.path("link")).unwrap();
    world.go_to(1);
    world.run(world.request("link").credential_file(world.path("ann.credential"))).await.unwrap();
    assert!(world.path("link").is_symlink() && world.reads("ann", &world.authority, "ann", 1));

    world.register().void_credentials().unwrap();
    assert_eq!(refusal(world.renew("ann").await), Refusal::Unknown);
}
