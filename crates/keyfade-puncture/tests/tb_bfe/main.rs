//! The `tb-bfe` KEM through its public interface.

mod bad_input;
mod frozen;
mod theft;
mod twin;

use keyfade_puncture::tb_bfe::{Ciphertext, SLOT_LEN, SecretKey};
use keyfade_puncture::{Entropy, Error, Filter, TimeTree};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn entropy(seed: u64) -> Entropy {
    Entropy::from_seed(&keyfade_core::hash::short("test", &[&seed.to_be_bytes()]))
}

fn small_key() -> SecretKey {
    SecretKey::generate(TimeTree::new(3, 3).unwrap(), Filter::new(4, 0.05, 3).unwrap(), entropy(0))
}

fn slots_of(key: &mut SecretKey, epoch: u64) -> Vec<[u8; SLOT_LEN]> {
    let mut slots = vec![[0; SLOT_LEN]; key.public_key().filter().slots() as usize];
    key.take_epoch(epoch, entropy(1)).unwrap().write_slots(&mut slots, entropy(2)).unwrap();
    slots
}

fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn any_walk_through_any_tree_opens_its_epochs(
        arity in 2..6u8,
        depth in 0..5u8,
        hashes in 1..8u8,
        blocks in 1..4u16,
        picks in prop::collection::vec(any::<prop::sample::Index>(), 1..4),
    ) {
        let tree = TimeTree::new(arity, depth).unwrap();
        let filter = Filter::in_blocks(2, 0.2, hashes, blocks).unwrap();
        let mut key = SecretKey::generate(tree, filter, entropy(0));
        let epochs: std::collections::BTreeSet<u64> =
            picks.iter().map(|pick| pick.index(tree.epochs() as usize) as u64).collect();
        for epoch in epochs {
            let (bytes, sent) = key.public_key().encapsulate(epoch, entropy(3)).unwrap();
            let mut open = key.take_epoch(epoch, entropy(epoch)).unwrap().open(entropy(4)).unwrap();
            prop_assert_eq!(open.decapsulate(&bytes), Ok(sent));
            prop_assert_eq!(open.decapsulate(&bytes), Err(Error::Punctured));

            key = SecretKey::from_bytes(key.to_bytes().as_ref()).unwrap();
            prop_assert_eq!(key.next_epoch(), epoch + 1);
        }
    }
}

#[test]
fn decapsulating_together_equals_decapsulating_in_turn() {
    let key = || {
        SecretKey::generate(
            TimeTree::new(3, 3).unwrap(),
            Filter::new(20, 0.01, 3).unwrap(),
            entropy(0),
        )
    };
    let [mut together, mut in_turn] = [key(), key()]
        .map(|mut key| key.take_epoch(1, entropy(1)).unwrap().open(entropy(2)).unwrap());
    let make = |epoch, seed| key().public_key().encapsulate(epoch, entropy(seed)).unwrap().0;
    let mut all = Vec::from_iter((3..16).map(|seed| make(1, seed)));
    (all[2], all[5], all[9]) = (all[1].clone(), make(2, 5), Vec::new());

    let results = together.decapsulate_each(&Vec::from_iter(all.iter().map(Vec::as_slice)));
    assert_eq!(results, Vec::from_iter(all.iter().map(|bytes| in_turn.decapsulate(bytes))));
    assert_eq!(results[2], Err(Error::Punctured));
    assert_eq!(results.iter().flatten().count(), 10);
}

#[test]
fn every_named_slot_opens_across_derivation_batches() {
    let filter = Filter::new(80, 0.001, 10).unwrap();
    assert!(filter.slots() > 1024);
    let mut key = SecretKey::generate(TimeTree::new(3, 14).unwrap(), filter, entropy(0));
    let slots = slots_of(&mut key, 5_000_000);
    // Enough ciphertexts to pass from plain multiplication to tables.
    for seed in 0..18 {
        let (bytes, sent) = key.public_key().encapsulate(5_000_000, entropy(seed)).unwrap();
        assert_eq!(bytes.len(), key.public_key().ciphertext_len());
        let ciphertext = Ciphertext::verify(key.public_key(), &bytes).unwrap();
        for &number in ciphertext.slots() {
            assert_eq!(ciphertext.open(number, &slots[number as usize - 1]).unwrap(), sent);
        }
    }
}

#[test]
fn a_late_ciphertext_opens_while_its_epoch_is_kept() {
    let mut key = small_key();
    let (late, sent) = key.public_key().encapsulate(2, entropy(1)).unwrap();
    let mut old = key.take_epoch(2, entropy(2)).unwrap().open(entropy(3)).unwrap();
    let mut new = key.take_epoch(3, entropy(4)).unwrap().open(entropy(5)).unwrap();
    assert_eq!(new.decapsulate(&late), Err(Error::WrongEpoch(2)));
    assert_eq!(old.decapsulate(&late), Ok(sent));
}

#[test]
fn a_refused_epoch_leaves_the_key_as_it_was() {
    let mut key = small_key();
    key.skip_to(7, entropy(1));
    key.skip_to(3, entropy(2));
    assert_eq!(key.take_epoch(6, entropy(3)).err(), Some(Error::Expired(6)));
    assert_eq!(key.take_epoch(40, entropy(3)).err(), Some(Error::NoSuchEpoch(40)));
    assert_eq!(key.next_epoch(), 7);

    key.skip_to(u64::MAX, entropy(4));
    assert_eq!(SecretKey::from_bytes(key.to_bytes().as_ref()).unwrap().next_epoch(), 40);
}

#[test]
fn debug_output_shows_no_secret() {
    let mut key = small_key();
    let (_, secret) = key.public_key().encapsulate(0, entropy(1)).unwrap();
    let epoch = key.take_epoch(0, entropy(2)).unwrap();
    assert_eq!(
        format!("{key:?} {epoch:?} {secret:?}"),
        "SecretKey { next_epoch: 1, .. } EpochKey { epoch: 0, .. } SharedSecret { .. }"
    );
}
