//! Damaged and forged input.

use ed25519_dalek::SigningKey;
use keyfade_core::encoding::Reader;
use keyfade_curve::{G1Affine, G2Affine};
use keyfade_puncture::DecodeError;
use keyfade_puncture::tb_bfe::PublicKey;

use super::twin::Public;
use super::*;

/// Every truncation, every changed bit, and one byte more.
fn damaged(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let flipped = (0..bytes.len() * 8).map(|bit| {
        let mut bytes = bytes.to_vec();
        bytes[bit / 8] ^= 1 << (bit % 8);
        bytes
    });
    (0..bytes.len()).map(|len| bytes[..len].to_vec()).chain(flipped).chain([[bytes, &[0]].concat()])
}

/// The identity, then a point on the curve but outside the subgroup.
fn bad_points(len: usize) -> [Vec<u8>; 2] {
    let point = |first, last| [&[first][..], &vec![0; len - 2], &[last]].concat();
    let on_curve = |bytes: &Vec<u8>| match len {
        48 => G1Affine::read_trusted(&mut Reader::new(bytes)).is_ok(),
        _ => G2Affine::read_trusted(&mut Reader::new(bytes)).is_ok(),
    };
    [point(0xc0, 0), (1..).map(|x| point(0x80, x)).find(on_curve).unwrap()]
}

#[test]
fn a_damaged_ciphertext_is_refused_and_punctures_nothing() {
    let mut key = small_key();
    let (bytes, sent) = key.public_key().encapsulate(3, entropy(1)).unwrap();
    let mut epoch = key.take_epoch(3, entropy(2)).unwrap().open(entropy(3)).unwrap();
    for bytes in damaged(&bytes) {
        assert!(matches!(epoch.decapsulate(&bytes), Err(Error::Damaged(_) | Error::WrongKey)));
    }
    assert_eq!(epoch.decapsulate(&bytes), Ok(sent));
}

#[test]
fn a_damaged_public_key_is_refused_or_is_another_key() {
    let key = small_key();
    for bytes in damaged(&key.public_key().to_bytes()) {
        if let Ok(other) = PublicKey::from_bytes(&bytes) {
            let (ciphertext, _) = other.encapsulate(0, entropy(1)).unwrap();
            let refused = Ciphertext::verify(key.public_key(), &ciphertext).err();
            assert_eq!(refused, Some(Error::WrongKey));
        }
    }
}

#[test]
fn a_public_key_with_absurd_fields_is_refused() {
    let [identity, outside] = bad_points(96);
    let edits: [(usize, &[u8], &str); 9] = [
        (5, &[1], "time tree"),
        (6, &[200], "time tree"),
        (7, &[0], "Bloom filter size"),
        (7, &[200], "Bloom filter size"),
        (8, &[0, 0], "Bloom filter size"),
        (10, &[0; 4], "Bloom filter size"),
        (8, &[0xff; 6], "Bloom filter size"),
        (14, &identity, "curve point"),
        (14, &outside, "curve point"),
    ];
    for (offset, value, field) in edits {
        let mut bytes = small_key().public_key().to_bytes();
        bytes[offset..][..value.len()].copy_from_slice(value);
        assert_eq!(PublicKey::from_bytes(&bytes), Err(DecodeError::Invalid(field)));
    }
}

#[test]
fn a_cut_secret_key_is_refused() {
    let mut key = small_key();
    key.skip_to(38, entropy(1));
    let bytes = key.to_bytes();
    for len in 0..bytes.as_ref().len() {
        assert!(SecretKey::from_bytes(&bytes.as_ref()[..len]).is_err());
    }
}

#[test]
fn a_well_signed_ciphertext_with_a_bad_point_is_refused() {
    let mut key = small_key();
    let twin = Public::parse(&key.public_key().to_bytes());
    let slots = slots_of(&mut key, 0);
    let (good, _) = twin.encapsulate(0, &mut entropy(1));
    let signer = SigningKey::from_bytes(&entropy(1).draw());
    for (offset, len) in [(53, 96), (149, 48)] {
        for point in bad_points(len) {
            let mut unsigned = good[..good.len() - 64].to_vec();
            unsigned[offset..][..len].copy_from_slice(&point);
            let forged =
                Ciphertext::verify(key.public_key(), &twin.sign(&signer, &unsigned)).unwrap();
            let number = forged.slots()[0];
            let opened = forged.open(number, &slots[number as usize - 1]);
            assert_eq!(opened, Err(DecodeError::Invalid("curve point").into()));
        }
    }
}

#[test]
fn a_ciphertext_signed_again_under_another_tag_gives_nothing_away() {
    let mut key = small_key();
    let twin = Public::parse(&key.public_key().to_bytes());
    let slots = slots_of(&mut key, 0);
    let (original, sent) = twin.encapsulate(0, &mut entropy(1));
    let first_slot = twin.bloom(0, &original[21..53])[0];

    // A tag with the same first slot, so that only the tag's own level stands in the way.
    let signer = (0..=255)
        .map(|seed| SigningKey::from_bytes(&[seed; 32]))
        .find(|signer| twin.bloom(0, signer.verifying_key().as_bytes())[0] == first_slot)
        .unwrap();
    let mut unsigned = original[..original.len() - 64].to_vec();
    unsigned[21..53].copy_from_slice(signer.verifying_key().as_bytes());
    let forged = twin.sign(&signer, &unsigned);

    let slot = &slots[first_slot as usize - 1];
    let opened =
        Ciphertext::verify(key.public_key(), &forged).unwrap().open(first_slot as u32, slot);
    // The secret that the original's seed would give under the forged bytes.
    let mut coins = entropy(1);
    let (_, seed) = (coins.draw::<32>(), coins.draw::<32>());
    let digest = key.public_key().digest();
    let same_seed: [u8; 32] =
        keyfade_core::hash::short("tb-bfe/secret", &[digest, &*seed, &forged]);
    assert!(![sent, same_seed].contains(opened.unwrap().as_bytes()));
}
