//! Samples of format version 1. They must open in every later release, so never regenerate them.

use keyfade_puncture::tb_bfe::PublicKey;

use super::*;

const PUBLIC_KEY: &[u8] = include_bytes!("../frozen/tb-bfe-1.public-key");
const SECRET_KEY: &[u8] = include_bytes!("../frozen/tb-bfe-1.secret-key");
const CIPHERTEXT: &[u8] = include_bytes!("../frozen/tb-bfe-1.ciphertext");
const SECRET: &[u8] = include_bytes!("../frozen/tb-bfe-1.secret");

#[test]
fn version_1_still_opens() {
    let mut key = SecretKey::from_bytes(SECRET_KEY).unwrap();
    assert_eq!(key.public_key(), &PublicKey::from_bytes(PUBLIC_KEY).unwrap());
    let mut epoch = key.take_epoch(20, entropy(1)).unwrap().open(entropy(2)).unwrap();
    assert_eq!(epoch.decapsulate(CIPHERTEXT).unwrap().as_bytes(), SECRET);
}
