//! The curve arithmetic of decapsulation, for many ciphertexts at once.

use keyfade_curve::{G1, G1Affine, G2Affine, Gt, Scalar};
use zeroize::Zeroizing;

use super::SLOT_LEN;

/// A ciphertext's component (B, C), and the slot (A, R, V) that opens it.
pub(super) struct Encoded<'a> {
    pub(super) points: &'a [u8],
    pub(super) slot: &'a [u8; SLOT_LEN],
    pub(super) tag: Scalar,
}

/// Z^s = e(A + tag*V, B) / e(C, R) for each, or `None` where a point is bad.
///
/// Slots come from the key's owner, never from a sender, so their subgroup is not checked.
pub(super) fn shared_values(all: &[Encoded<'_>]) -> Zeroizing<Vec<Option<Gt>>> {
    let (mut in_g1, mut in_g2) = (Vec::new(), Vec::new());
    for Encoded { points, slot, .. } in all {
        let ((b, c), (a, rest)) = (points.split_at(G2Affine::LEN), slot.split_at(G1Affine::LEN));
        let (r, v) = rest.split_at(G2Affine::LEN);
        in_g1.extend([a, v, c]);
        in_g2.extend([b, r]);
    }
    let (g1, g2) = (G1Affine::decompress_each(&in_g1), G2Affine::decompress_each(&in_g2));
    let decoded = |i: usize| {
        let ([a, v, c], [b, r]) = (g1.as_chunks().0[i], g2.as_chunks().0[i]);
        Some(([a?, v?, c?], [b?, r?]))
    };

    let (c, b): (Vec<_>, Vec<_>) = (0..all.len())
        .map(|i| decoded(i).map(|([.., c], [b, _])| (c, b)).unwrap_or_default())
        .unzip();
    let (c_is_member, b_is_member) = (G1Affine::check_each(&c), G2Affine::check_each(&b));
    // From here on, secrets meet only the points that have passed.
    let good = || {
        (0..all.len())
            .filter(|&i| c_is_member[i] && b_is_member[i])
            .filter_map(|i| Some((i, decoded(i)?)))
    };

    // These have their full capacity, so that no reallocation leaves a copy behind.
    let mut a0 = Zeroizing::new(Vec::with_capacity(all.len()));
    let mut pairs = Zeroizing::new(Vec::with_capacity(2 * all.len()));
    a0.extend(good().map(|(_, ([_, v, _], _))| G1::from(v)));
    G1::mul_each(&mut a0, &Vec::from_iter(good().map(|(i, _)| all[i].tag)));
    a0.iter_mut().zip(good()).for_each(|(a0, (_, ([a, ..], _)))| *a0 = *a0 + a);
    for (&a0, (_, ([.., c], [b, r]))) in Zeroizing::new(G1::to_affine_many(&a0)).iter().zip(good())
    {
        pairs.extend([(a0, b), (-c, r)]);
    }

    let mut values = Zeroizing::new(vec![None; all.len()]);
    let products = Gt::pairing_products(&Vec::from_iter(pairs.chunks(2)));
    good().zip(products.iter()).for_each(|((i, _), &value)| values[i] = Some(value));
    values
}
