//! Each kind of stanza, with keys in memory.

use std::time::{Duration, SystemTime};

use keyfade_identity::{AuthoritySecret, Periods, Scheme};
use keyfade_stanza::*;

fn entropy() -> Entropy {
    Entropy::from_os().unwrap()
}

fn now() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000)
}

fn file_key() -> FileKey {
    FileKey::new(Box::new([7; 16]))
}

fn is_the_file_key(key: &FileKey) -> bool {
    *age_core::secrecy::ExposeSecret::expose_secret(key) == [7; 16]
}

#[test]
fn a_post_quantum_key_needs_its_seed_and_forgets_a_tag() {
    let hour = 3600.try_into().unwrap();
    let mut key = SecretKey::generate(hour, 1, entropy()).unwrap().with_ml_kem(&[1; 64]);
    let recipient = key.recipient().clone().with_tag("Case 17").unwrap();
    let stanzas = [recipient.wrap(&file_key(), now(), entropy()).unwrap()];

    let stored = key.puncturable().to_bytes();
    let rebuilt = |seed| {
        let puncturable = keyfade_puncture::pfse::SecretKey::from_bytes(stored.as_ref()).unwrap();
        SecretKey::new(puncturable, hour).with_ml_kem(seed)
    };
    assert!(rebuilt(&[1; 64]).unwrap(&stanzas).unwrap()[0].carries(&file_key()));
    assert_eq!(rebuilt(&[2; 64]).unwrap(&stanzas).unwrap_err(), Error::Damaged);

    for tag in recipient.tags_for("CASE 17").unwrap() {
        key.puncturable_mut().puncture_tag(tag, 0..u64::MAX, entropy()).unwrap();
    }
    assert_eq!(key.unwrap(&stanzas).unwrap_err(), Error::Punctured);
}

#[test]
fn a_name_opens_only_its_own_stanza() {
    let month = Periods::every(Duration::from_secs(30 * 86_400)).unwrap();
    let secret = AuthoritySecret::generate(Scheme::BonehFranklin, month, entropy());
    let recipient = |name: &str| secret.authority().recipient(&name.parse().unwrap(), now());
    let mut keys = name::Keys::default();
    keys.insert(&secret.issue(&recipient("ann").address(now())).unwrap());

    let open = |to| keys.unwrap(&[name::wrap(&recipient(to), &file_key(), now(), entropy())]);
    assert!(is_the_file_key(&open("ann").unwrap()[0]));
    assert!(matches!(open("bob"), Err(Error::NotForName(_))));
}

#[test]
fn a_group_stanza_opens_only_with_its_secret() {
    let secret = |byte| SharedSecret::derive("test", &[&[byte]]);
    let stanzas = [group::wrap(&secret(1), &file_key())];
    assert!(is_the_file_key(&group::unwrap(&secret(1), &stanzas).unwrap()));
    assert!(matches!(group::unwrap(&secret(2), &stanzas), Err(Error::Damaged)));
}
