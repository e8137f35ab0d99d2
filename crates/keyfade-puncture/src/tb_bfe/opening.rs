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

#[cfg(test)]
mod tests {
    use keyfade_core::Entropy;
    use keyfade_core::encoding::Reader;
    use keyfade_curve::{Affine, Field, G2, bare_pairing};

    use super::*;

    /// Changes an encoding until it is on the curve, and so outside the subgroup, or off the curve.
    fn spoil<F: Field>(bytes: &mut [u8], on_curve: bool) {
        bytes[9] = bytes[9].wrapping_add(1);
        if Affine::<F>::read_trusted(&mut Reader::new(bytes)).is_ok() != on_curve {
            spoil::<F>(bytes, on_curve);
        }
    }

    #[test]
    fn a_bad_point_spoils_only_its_own_ciphertext() {
        let mut entropy = Entropy::from_seed(&[1; 32]);
        let mut case = |fault: usize| {
            let [a, v, c, b, r, tag] = [(); 6].map(|()| Scalar::random(&mut entropy));
            let expected = bare_pairing(
                &(G1::generator() * ((a + tag * v) * b - c * r)).to_affine(),
                &G2::generator().to_affine(),
            );
            let [mut a, v, mut c] =
                [a, v, c].map(|log| (G1::generator() * log).to_affine().to_bytes());
            let [mut b, mut r] = [b, r].map(|log| (G2::generator() * log).to_affine().to_bytes());
            match fault {
                0 | 1 => spoil::<keyfade_curve::Fp>(&mut c, fault == 0),
                2 | 3 => spoil::<keyfade_curve::Fp2>(&mut b, fault == 2),
                4 => c = G1Affine::default().to_bytes(),
                5 => a.fill(0),
                6 => spoil::<keyfade_curve::Fp2>(&mut r, false),
                _ => {}
            }
            let slot: [u8; SLOT_LEN] = [&a[..], &r, &v].concat().try_into().unwrap();
            ([&b[..], &c].concat(), slot, tag, (fault > 6).then_some(expected))
        };
        // Good cases lie between the seven bad ones.
        let cases = Vec::from_iter((0..17).map(|i| case(i * 7 % 17)));
        for len in 0..=cases.len() {
            let cases = &cases[cases.len() - len..];
            let encoded =
                cases.iter().map(|(points, slot, tag, _)| Encoded { points, slot, tag: *tag });
            let expected = Vec::from_iter(cases.iter().map(|case| case.3));
            assert_eq!(*shared_values(&Vec::from_iter(encoded)), expected);
        }
    }
}
