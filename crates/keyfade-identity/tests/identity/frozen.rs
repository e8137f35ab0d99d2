//! Objects as format version 1 wrote them. They must open in every later release.

use super::*;

fn sample(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/frozen/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn boneh_franklin_version_1() {
    use boneh_franklin::{MasterKey, PublicKey, UserKey};
    let [master, public, key, ciphertext, secret] =
        ["master-key", "public-key", "user-key", "ciphertext", "secret"]
            .map(|part| sample(&format!("boneh-franklin-1.{part}")));
    assert_eq!(MasterKey::from_bytes(&master).unwrap().extract(b"ann").to_bytes().as_ref(), key);
    let key = UserKey::from_bytes(&PublicKey::from_bytes(&public).unwrap(), b"ann", &key).unwrap();
    assert_eq!(key.decapsulate(&ciphertext).unwrap().as_bytes()[..], secret);
}

#[test]
fn hibe_version_1() {
    let [public, key, ciphertext, secret] = ["public-key", "secret-key", "ciphertext", "secret"]
        .map(|part| sample(&format!("hibe-1.{part}")));
    let key = hibe::SecretKey::from_bytes(&key).unwrap().delegate(b"b", seeded(1)).unwrap();
    assert_eq!(key.public_key(), &hibe::PublicKey::from_bytes(&public).unwrap());
    assert_eq!(key.decapsulate(&ciphertext).unwrap().as_bytes()[..], secret);
}

/// Master key 1 was stolen, 2 replaced it, and 3 is an ordinary rotation on day 5.
#[test]
fn authority_with_a_theft_version_1() {
    let [public, secret, stolen, genuine] =
        ["public-key", "master-keys", "stolen-signature", "signature"]
            .map(|part| sample(&format!("theft-1.{part}")));
    let authority = Authority::from_text(&public).unwrap();
    let reloaded = AuthoritySecret::from_bytes(&secret).unwrap();
    assert!(*reloaded.authority() == authority && reloaded.to_bytes().as_ref() == secret);
    let verify = |text| {
        let signature = Signature::from_text(text).unwrap();
        authority.verify(&signature, &name("ann"), &Message::from(&b"text"[..]), day(0))
    };
    assert_eq!([verify(&stolen), verify(&genuine)], [Err(Error::Stolen(1)), Ok(())]);
}
