//! The fast paths against blst's plain routines, and what decoding refuses.

use data_encoding::HEXLOWER;
use keyfade_core::encoding::Reader;
use keyfade_core::{Entropy, hash};
use keyfade_curve::*;

fn random_scalars(count: usize) -> Vec<Scalar> {
    let mut entropy = Entropy::from_seed(&[count as u8; 32]);
    (0..count).map(|_| Scalar::random(&mut entropy)).collect()
}

/// Values at the edges of the digit recoding, and ones whose partial sums collide.
fn awkward_scalars() -> Vec<Scalar> {
    let two_to_252 = (0..252).fold(Scalar::from(1), |power, _| power + power);
    let small = [0, 1, 2, 127, 128, 129, u64::MAX].map(Scalar::from);
    let large = (1..=14).map(|digit| two_to_252 * Scalar::from(digit));
    small.into_iter().chain(large).flat_map(|scalar| [scalar, -scalar]).collect()
}

macro_rules! group_tests {
    ($module:ident, $point:ty, $affine:ty) => {
        mod $module {
            use super::*;

            #[test]
            fn tables_agree_with_plain_multiplication() {
                let base = <$point>::generator() * Scalar::from(77);
                let fixed = FixedBase::new(base);
                // The first runs come before the table exists.
                let batches = [1, 8, 0, 40, 3].map(random_scalars);
                for scalars in batches.into_iter().chain([awkward_scalars()]) {
                    let expected: Vec<_> =
                        scalars.iter().map(|&s| (base * s).to_affine()).collect();
                    assert_eq!(*fixed.mul_many(&scalars), expected);
                    for (&scalar, expected) in scalars.iter().zip(expected) {
                        assert_eq!(fixed.mul(scalar).to_affine(), expected);
                    }
                }
            }

            #[test]
            fn combinations_survive_offsets_that_break_affine_addition() {
                let g = <$point>::generator();
                let (first, second) = (FixedBase::new(g), FixedBase::new(g + g));
                let (mut s, t) = (random_scalars(41), random_scalars(42));
                // The lowest digit of 129 is 1, so the first addition meets ±g.
                s[5] = Scalar::from(129);
                let ordinary = (g * t[41]).to_affine();
                for offset in [ordinary, g.to_affine(), -g.to_affine(), <$affine>::default()] {
                    let mut offsets = vec![ordinary; 41];
                    offsets[5] = offset;
                    let terms = [(&first, &s[..]), (&second, &t[..41])];
                    let sums = FixedBase::combine_many(Some(&offsets), &terms);
                    for i in 0..41 {
                        assert_eq!(sums[i], (g * (s[i] + t[i] + t[i]) + offsets[i]).to_affine());
                    }
                }
            }

            #[test]
            fn sums_of_products_agree_with_plain_multiplication() {
                let g = <$point>::generator();
                for count in [0, 1, 2, 7, 31, 32, 33, 130] {
                    let (logs, scalars) = (random_scalars(count), random_scalars(count + 1));
                    let points: Vec<_> = logs.iter().map(|&log| (g * log).to_affine()).collect();
                    let total = logs
                        .iter()
                        .zip(&scalars)
                        .fold(Scalar::from(0), |sum, (&a, &b)| sum + a * b);
                    let sum = <$point>::sum_of_products_vartime(&points, &scalars[..count]);
                    assert_eq!(sum.to_affine(), (g * total).to_affine());
                }
            }

            #[test]
            fn small_factors_agree_with_scalars() {
                let g = <$point>::generator();
                for factor in (0..70).chain([u32::MAX.into(), u64::MAX]) {
                    let expected = (g * Scalar::from(factor)).to_affine();
                    assert_eq!(g.mul_small_vartime(factor).to_affine(), expected);
                }
            }

            #[test]
            fn only_canonical_subgroup_points_decode() {
                let read = |bytes: &[u8]| <$affine>::read(&mut Reader::new(bytes));
                let point = <$point>::generator().to_affine();
                let good = point.to_bytes();
                assert_eq!(read(&good), Ok(point));
                assert!(read(&good[1..]).is_err());
                assert!(read(&<$affine>::default().to_bytes()).is_err());
                assert!(read(&good.map(|_| 0)).is_err());

                let mut x_past_the_modulus = good.map(|_| 0xff);
                x_past_the_modulus[0] = 0x9f;
                assert!(read(&x_past_the_modulus).is_err());

                // About half of all x lie on the curve, and almost none of those in the subgroup.
                let mut on_curve = 0;
                for last in 1..=40 {
                    let mut bytes = good;
                    bytes[bytes.len() - 1] ^= last;
                    on_curve += <$affine>::read_trusted(&mut Reader::new(&bytes)).is_ok() as u32;
                    assert!(read(&bytes).is_err());
                }
                assert!(on_curve > 5);
            }
        }
    };
}
group_tests!(g1, G1, G1Affine);
group_tests!(g2, G2, G2Affine);

#[test]
fn powers_in_gt_agree_with_the_pairing() {
    let (p, q) = (G1::generator(), G2::generator().to_affine());
    let fixed = FixedGt::new(bare_pairing(&p.to_affine(), &q));
    let check = |scalars: &[Scalar]| {
        for (&scalar, power) in scalars.iter().zip(fixed.pow_many(scalars).iter()) {
            assert_eq!(*power, bare_pairing(&(p * scalar).to_affine(), &q));
        }
    };
    let scalars = [random_scalars(4), awkward_scalars()].concat();
    check(&scalars[..20]);
    fixed.precompute();
    check(&scalars);
}

#[test]
fn the_identity_pairs_to_one_in_every_position() {
    let s = random_scalars(6);
    let pair =
        |i: usize| ((G1::generator() * s[i]).to_affine(), (G2::generator() * s[i + 3]).to_affine());
    for blanks in 0..64 {
        let mut pairs = [pair(0), pair(1), pair(2)];
        for (i, (p, q)) in pairs.iter_mut().enumerate() {
            if blanks >> i & 1 == 1 {
                *p = G1Affine::default();
            }
            if blanks >> (i + 3) & 1 == 1 {
                *q = G2Affine::default();
            }
        }
        let expected = pairs.iter().fold(Gt::default(), |all, (p, q)| all * bare_pairing(p, q));
        assert_eq!(Gt::pairing_product(&pairs), expected);
    }
}

/// A blst release that changed either value would make every stored ciphertext unreadable.
#[test]
fn pairing_and_hash_outputs_are_frozen() {
    let pairing = bare_pairing(&G1::generator().to_affine(), &G2::generator().to_affine());
    let digest: [u8; 16] = hash::short("test", &[&pairing.to_bytes()[..]]);
    assert_eq!(HEXLOWER.encode(&digest), "1ace0ba2da012df1572aea1abad6e604");

    // RFC 9380, appendix J.9.1, with the compression flag set.
    let point = G1::hash("QUUX-V01-CS02-with-BLS12381G1_XMD:SHA-256_SSWU_RO_", b"abc");
    assert!(HEXLOWER.encode(&point.to_affine().to_bytes()).starts_with("83567bc5ef9c690c2ab2ecdf"));
}

#[test]
fn only_elements_of_gt_decode() {
    let element = bare_pairing(&G1::generator().to_affine(), &G2::generator().to_affine());
    let mut bytes = *element.to_bytes();
    assert_eq!(Gt::from_bytes(&bytes), Some(element));
    bytes[575] ^= 1;
    for bad in [bytes, [0; 576], [0xff; 576]] {
        assert_eq!(Gt::from_bytes(&bad), None);
    }
}

#[test]
fn a_power_without_a_table_is_right_at_its_digits_edges() {
    let mut entropy = Entropy::from_seed(&[5; 32]);
    let x = Scalar::from(0xd201_0000_0001_0000);
    let edges =
        [Scalar::from(0), Scalar::from(1), -Scalar::from(1), x, x * x * x, x - Scalar::from(1)];
    let paired = |point: G1| bare_pairing(&point.to_affine(), &G2::generator().to_affine());
    for exponent in edges.into_iter().chain((0..8).map(|_| Scalar::random(&mut entropy))) {
        let expected = Gt::pairing_product(&[(
            (G1::generator() * exponent).to_affine(),
            G2::generator().to_affine(),
        )]);
        assert_eq!(paired(G1::generator()).pow(exponent), expected);
    }
}

#[test]
fn small_tables_agree_with_plain_multiplication() {
    let mut entropy = Entropy::from_seed(&[6; 32]);
    let points: Vec<_> = (0..9).map(|_| G1::generator() * Scalar::random(&mut entropy)).collect();
    let bases: Vec<_> = points.iter().copied().map(SmallBase::new).collect();
    let edges = [Scalar::from(0), Scalar::from(1), Scalar::from(2), -Scalar::from(1)];
    for scalar in edges.into_iter().chain((0..4).map(|_| Scalar::random(&mut entropy))) {
        let expected: Vec<_> = points.iter().map(|&point| (point * scalar).to_affine()).collect();
        assert_eq!(bases[0].mul(scalar).to_affine(), expected[0]);
        assert_eq!(SmallBase::mul_all(&Vec::from_iter(&bases), scalar), expected);
    }
}

#[test]
fn polynomials_agree_with_their_values() {
    let mut entropy = Entropy::from_seed(&[7; 32]);
    let (at, one) = (Scalar::random(&mut entropy), Scalar::from(1));
    let value = |polynomial: &[Scalar]| polynomial::divide_by_root(polynomial, at).1;
    for len in [0, 1, 2, 31, 32, 33, 64, 65, 128, 300, 513] {
        let roots: Vec<_> = (0..len).map(|_| Scalar::random(&mut entropy)).collect();
        let product = polynomial::from_roots(&roots);
        let expected = roots.iter().fold(one, |so_far, &root| so_far * (at - root));
        assert!(product.len() == len + 1 && (value(&product) - expected).is_zero());

        let other = [&roots[len / 3..], &[at]].concat();
        assert!(
            (value(&polynomial::multiply(&product, &other)) - expected * value(&other)).is_zero()
        );
        let (quotient, remainder) =
            polynomial::divide_by_root(&polynomial::multiply(&product, &[-one, one]), one);
        assert!(remainder.is_zero() && (value(&quotient) - expected).is_zero());
    }
}

#[test]
fn pairings_that_share_their_lines_equal_plain_ones() {
    let scalars = random_scalars(4);
    let (points, q) =
        (g1_generator().mul_many(&scalars), (G2::generator() * scalars[0]).to_affine());
    assert_eq!(
        *Gt::pair_each(&points, &q),
        Vec::from_iter(points.iter().map(|p| bare_pairing(p, &q)))
    );
}

/// CI runs the frozen vectors again with each variable set, which proves nothing unless it is heeded.
#[test]
fn frozen_values_are_checked_on_the_back_end_that_was_asked_for() {
    let asked = [("KEYFADE_SCALAR_CURVE", "scalar"), ("KEYFADE_PORTABLE_CURVE", "portable")];
    match asked.iter().find(|(variable, _)| std::env::var(variable).is_ok_and(|value| value == "1"))
    {
        Some((_, name)) => assert_eq!(backend_name(), *name),
        None => assert_ne!(backend_name(), "portable"),
    }
}
