//! A thief with the whole key, no bookkeeping, and parts of any intervals to combine.

use keyfade_curve::{Gt, Scalar};

use super::twin::{Message, Node, Twin};
use super::*;

/// Tries every node, and every straight-line extrapolation of two, with every subset of all the
/// shares in the key.
fn thief_opens(twin: &Twin, key: &SecretKey, message: &Message) -> bool {
    let nodes = twin.nodes(key);
    let mut share_parts: Vec<Gt> = Vec::new();
    for part in
        nodes.iter().flat_map(|node| &node.shares).map(|share| twin.share_part(share, message))
    {
        if !share_parts.contains(&part) {
            share_parts.push(part);
        }
    }
    let subsets = share_parts.iter().fold(vec![Gt::default()], |products, &part| {
        products.iter().flat_map(|&product| [product, product * part]).collect()
    });

    let (two, minus_one) = (Scalar::from(2), -Scalar::from(1));
    let pairs = nodes.iter().flat_map(|near| nodes.iter().map(move |far| (near, far)));
    // A node paired with itself is just that node.
    let mut guesses = pairs.map(|(near, far)| Node {
        a0: near.a0 * two + far.a0 * minus_one,
        a1: near.a1 * two + far.a1 * minus_one,
        b: near.b.iter().zip(&far.b).map(|(&near, &far)| near * two + far * minus_one).collect(),
        ..near.clone()
    });
    guesses.any(|guess| {
        let hibe = twin.hibe_part(&guess, message);
        subsets.iter().any(|&shares| hibe * shares == message.shared)
    })
}

/// After `forget`, the thief opens a message in interval 10 and none of `gone`.
fn check(gone: &[usize], forget: impl Fn(&mut SecretKey, &Message)) {
    for &interval in gone {
        let mut key = small_key(1);
        let twin = Twin::new(key.public_key());
        key.puncture_tag(key.public_key().tag(b"earlier"), 6..11, entropy(1)).unwrap();
        let message = twin.encrypt(interval, &[b"case"], 2);
        assert!(thief_opens(&twin, &key, &message));

        forget(&mut key, &message);
        assert!(!thief_opens(&twin, &key, &message), "interval {interval}");
        assert!(thief_opens(&twin, &key, &twin.encrypt(10, &[], 3)));
    }
}

#[test]
fn a_forgotten_message_stays_shut() {
    // The root, an inner node and a leaf.
    check(&[0, 1, 2], |key, message| {
        key.puncture(key.decapsulate(&message.bytes).unwrap().1, entropy(4)).unwrap()
    });
}

#[test]
fn a_tag_forgotten_over_a_span_stays_shut() {
    check(&[2, 6], |key, _| {
        key.puncture_tag(key.public_key().tag(b"case"), 2..7, entropy(4)).unwrap()
    });
}

#[test]
fn a_tag_forgotten_for_all_time_stays_shut() {
    check(&[0, 12], |key, _| {
        key.puncture_tag(key.public_key().tag(b"case"), .., entropy(4)).unwrap()
    });
}

#[test]
fn expired_intervals_and_erased_spans_stay_shut() {
    check(&[0, 1, 2], |key, _| key.erase(..3, entropy(4)).unwrap());
    check(&[5, 6], |key, _| key.erase(5..7, entropy(4)).unwrap());
}

/// The thief has a sterile key from before a puncture, and the full key from after it. The two
/// differ in the sterile key's interval by the puncture's shift, which it takes off other nodes.
fn thief_undoes_puncture(twin: &Twin, sterile: &Node, key: &SecretKey, message: &Message) -> bool {
    let (nodes, minus_one) = (twin.nodes(key), -Scalar::from(1));
    let shares = (sterile.shares.iter())
        .fold(Gt::default(), |all, share| all * twin.share_part(share, message));
    let mut pairs = nodes.iter().flat_map(|own| nodes.iter().map(move |other| (own, other)));
    pairs.any(|(own, other)| {
        let undone = Node {
            a0: other.a0 + sterile.a0 + own.a0 * minus_one,
            a1: other.a1 + sterile.a1 + own.a1 * minus_one,
            ..other.clone()
        };
        twin.hibe_part(&undone, message) * shares == message.shared
    })
}

#[test]
fn a_sterile_key_undoes_no_later_puncture_in_another_interval() {
    // The root of a new key, and then an inner node, a leaf, and an interval inside a node.
    for (erased, interval) in [(0..0, 0), (0..2, 5), (0..2, 3), (0..2, 6)] {
        let mut key = small_key(1);
        let twin = Twin::new(key.public_key());
        key.erase(erased, entropy(1)).unwrap();
        let sterile = twin.nodes(&key.sterile_key(interval as u64, entropy(2)).unwrap()).remove(0);
        key.puncture_tag(key.public_key().tag(b"case"), .., entropy(3)).unwrap();

        for target in [interval, 4, 7, 9, 10] {
            let message = twin.encrypt(target, &[b"case"], 4);
            // The sterile key opens its own interval by design, which shows that the thief's
            // algebra is right.
            assert_eq!(
                thief_undoes_puncture(&twin, &sterile, &key, &message),
                target == interval,
                "a sterile key for interval {interval}, and a message in {target}"
            );
        }
    }
}
