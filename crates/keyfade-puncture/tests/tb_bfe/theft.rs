//! What a thief can do with the algebra alone, ignoring every check.

use std::collections::HashSet;

use keyfade_core::encoding::Reader;
use keyfade_curve::Scalar;

use super::twin::{Key, Public, g2};
use super::*;

#[test]
fn a_stolen_tree_opens_exactly_the_epochs_ahead() {
    let mut key = small_key();
    let twin = Public::parse(&key.public_key().to_bytes());
    key.take_epoch(15, entropy(1)).unwrap();
    let stolen = twin.cover(key.to_bytes().as_ref());

    // 0 and 14 are ancestors of the stolen nodes, 15 is their parent and 13 a cousin.
    for epoch in [0, 13, 14, 15, 16, 19, 39] {
        let (bytes, sent) = twin.encapsulate(epoch, &mut entropy(epoch));
        let target = twin.slot_id(epoch, twin.bloom(epoch, &bytes[21..53])[0]);
        let opens = stolen.iter().any(|node| {
            // Treat the node as if it were the target's ancestor on its level.
            let node = Key { id: target[..node.id.len()].to_vec(), ..node.clone() };
            let rest = &target[node.id.len()..];
            let slot =
                rest.iter().fold(node, |key, &part| twin.delegate(&key, part, &mut entropy(7)));
            twin.decapsulate(&slot, 0, &bytes) == sent
        });
        assert_eq!(opens, epoch > 15, "epoch {epoch}");
    }
}

#[test]
fn sibling_nodes_do_not_extrapolate_to_a_forgotten_one() {
    let mut key = small_key();
    let twin = Public::parse(&key.public_key().to_bytes());
    key.skip_to(14, entropy(1));
    let [second, third] = &twin.cover(key.to_bytes().as_ref())[..] else { panic!() };

    let (bytes, sent) = twin.encapsulate(1, &mut entropy(2));
    let target = twin.slot_id(1, twin.bloom(1, &bytes[21..53])[0]);
    let first = Key { id: target[..1].to_vec(), ..extrapolate(second, third, Scalar::from(1)) };
    let slot =
        target[1..].iter().fold(first, |key, &part| twin.delegate(&key, part, &mut entropy(3)));
    assert_ne!(twin.decapsulate(&slot, 0, &bytes), sent);
}

#[test]
fn surviving_slots_do_not_extrapolate_to_an_erased_one() {
    let mut key = small_key();
    let twin = Public::parse(&key.public_key().to_bytes());
    let slots = slots_of(&mut key, 4);
    let (bytes, sent) = twin.encapsulate(4, &mut entropy(3));
    let erased = twin.bloom(4, &bytes[21..53]);

    let survivors =
        (1..slots.len() as u64).filter(|i| !erased.contains(i) && !erased.contains(&(i + 1)));
    let mut tried = 0;
    for i in survivors {
        let [low, high] = [i, i + 1].map(|i| twin.slot(4, i, &slots[i as usize - 1]));
        let steps_down = Scalar::from(i) - Scalar::from(erased[0]);
        let guess = Key { id: twin.slot_id(4, erased[0]), ..extrapolate(&low, &high, steps_down) };
        assert_ne!(twin.decapsulate(&guess, 0, &bytes), sent);
        tried += 1;
    }
    assert!(tried > 10);
}

/// The key `steps` before `low`, if neighbours `low` and `high` shared their randomness.
fn extrapolate(low: &Key, high: &Key, steps: Scalar) -> Key {
    let (near, far) = (Scalar::from(1) + steps, -steps);
    Key {
        id: vec![],
        a0: low.a0 * near + high.a0 * far,
        a1: low.a1 * near + high.a1 * far,
        b: low.b.iter().zip(&high.b).map(|(&low, &high)| low * near + high * far).collect(),
    }
}

#[test]
fn no_randomness_is_shared_between_slots_or_components() {
    let filter = Filter::new(80, 0.001, 10).unwrap();
    let mut key = SecretKey::generate(TimeTree::new(3, 1).unwrap(), filter, entropy(0));
    let slots = slots_of(&mut key, 0);
    let r: HashSet<_> = slots.iter().map(|slot| &slot[48..144]).collect();
    assert_eq!(r.len(), slots.len());

    let (bytes, _) = key.public_key().encapsulate(0, entropy(1)).unwrap();
    let b = (0..10).map(|j| g2(&mut Reader::new(&bytes[53 + 176 * j..])).to_affine().to_bytes());
    assert_eq!(b.collect::<HashSet<_>>().len(), 10);
}
