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
