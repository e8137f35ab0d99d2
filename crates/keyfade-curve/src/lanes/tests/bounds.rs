//! Field and tower arithmetic, with limbs and values at the edges of their stated bounds.

use super::Random;
use crate::lanes::field::{Coordinate, Fp2};
use crate::lanes::linear::{Extension, Fp, LIMB_BITS, LIMBS, Number, Wide};
use crate::lanes::montgomery::{self, MODULUS};
use crate::lanes::packed::Packed;
use crate::lanes::portable::Portable;
use crate::lanes::tower::Fp12;
use crate::lanes::vector::{Vector, WIDTH};
use crate::scan::Limbs;
use crate::{Field, Gt};

macro_rules! for_each_vector {
    ($($test:ident),*) => {$(
        mod $test {
            #[test]
            fn on_each_vector_type() {
                for seed in 0..20 {
                    super::$test::<super::Portable>(&mut super::Random::new(seed));
                    #[cfg(ifma)]
                    if crate::lanes::ifma::detect().is_some() {
                        super::$test::<crate::lanes::ifma::Ifma>(&mut super::Random::new(seed));
                    }
                }
            }
        }
    )*};
}
for_each_vector!(conversions, base_field, wide_sums, quadratic_field, square_roots, tower);

/// A number whose limbs are within `limb`, and its top one within `top`. Lane 0 has all of them at the
/// upper bound, lane 1 at the lower, lanes 2 to 4 at either, and the rest anywhere.
fn at_bounds<V: Vector, const N: usize>(
    random: &mut Random,
    weight: u64,
    bound: impl Fn(usize) -> i64,
) -> Number<V, N> {
    let limbs = std::array::from_fn(|i| {
        V::from_fn(|lane| {
            let (bound, word) = (bound(i), random.word() as i64);
            (match lane {
                0 => bound,
                1 => -bound,
                2..=4 => bound * ((word & 2) - 1),
                _ => word % (bound + 1),
            }) as u64
        })
    });
    Number::new(limbs, weight)
}

/// p over 2^364, rounded down.
const TOP_OF_P: i64 = (MODULUS[5] >> 44) as i64;

/// The lower limbs add up to `weight` units of the top one, which leaves room for them.
fn extreme<P: Packed>(random: &mut Random, weight: u64) -> P {
    let (mut packed, w) = (P::zeroed(), weight as i64);
    let bound = |i| if i == LIMBS - 1 { w * (2 * TOP_OF_P - 1) } else { w << LIMB_BITS };
    packed.coefficients_mut().fill_with(|| at_bounds(random, weight, bound));
    packed
}

fn small(value: u64) -> crate::Fp {
    crate::Fp::from_bytes(&[&[0; 40][..], &value.to_be_bytes()].concat().try_into().unwrap())
}

fn product<F: Field>(mut a: F, b: F) -> F {
    a.mul_assign(&b);
    a
}

/// What a lane stands for, worked out by blst: its number over R, or over R^2 for a wide one.
fn value_of<V: Vector, const N: usize>(number: &Number<V, N>, lane: usize) -> crate::Fp {
    let (mut value, radix_inverse) = (crate::Fp::default(), small(1 << LIMB_BITS).inverse());
    for limb in number.limbs.map(|limb| limb.store().0[lane] as i64) {
        let mut minus_limb = small(limb.unsigned_abs());
        minus_limb.negate_if(limb > 0);
        value.sub_assign(&minus_limb);
        value.mul_assign(&radix_inverse);
    }
    value
}

fn values<P: Packed, T: Limbs + Default>(packed: &P) -> [T; WIDTH] {
    std::array::from_fn(|lane| {
        let mut value = T::default();
        for (words, coefficient) in value.limbs_mut().chunks_mut(6).zip(packed.coefficients()) {
            words.copy_from_slice(value_of(coefficient, lane).limbs());
        }
        value
    })
}

/// The values of a result, which must be within the bounds that its weight claims.
fn results<P: Packed, T: Limbs + Default>(packed: &P, weight: u64) -> [T; WIDTH] {
    for coefficient in packed.coefficients() {
        assert!(coefficient.weight() <= weight);
        for (i, limb) in coefficient.limbs.iter().enumerate() {
            let bound =
                weight * if i == LIMBS - 1 { 2 * TOP_OF_P as u64 - 1 } else { 1 << LIMB_BITS };
            assert!(limb.store().0.iter().all(|&limb| (limb as i64).unsigned_abs() <= bound));
        }
    }
    values(packed)
}

fn lane_by_lane<T: Copy>(
    a: [T; WIDTH],
    b: [T; WIDTH],
    operation: impl Fn(T, T) -> T,
) -> [T; WIDTH] {
    std::array::from_fn(|lane| operation(a[lane], b[lane]))
}

fn conversions<V: Vector>(random: &mut Random) {
    let mut edges: [crate::Fp; WIDTH] = std::array::from_fn(|_| random.element());
    // In blst's form, these have the least and greatest words.
    (edges[0], edges[1]) = (crate::Fp::default(), crate::Fp::default());
    edges[1].limbs_mut()[0] = 1;
    edges[2].limbs_mut().copy_from_slice(&MODULUS);
    edges[2].limbs_mut()[0] -= 1;
    edges.rotate_left(random.word() as usize % WIDTH);

    let (packed, mut unpacked) = (Fp::<V>::pack(&edges), [crate::Fp::default(); WIDTH]);
    assert_eq!(results::<_, crate::Fp>(&packed, 1), edges);
    packed.unpack(&mut unpacked);
    assert_eq!(unpacked, edges);
    assert_eq!(packed.is_zero().store().0.map(|mask| mask != 0), edges.map(|edge| edge.is_zero()));
    assert_eq!(results::<_, crate::Fp>(&packed.invert(), 1), edges.map(|edge| edge.inverse()));

    let heaviest = extreme::<Fp<V>>(random, Fp::<V>::MAX_WEIGHT);
    heaviest.unpack(&mut unpacked);
    assert_eq!(unpacked, values::<_, crate::Fp>(&heaviest));
}

fn check_field<C: Coordinate, F: Field + std::fmt::Debug>(random: &mut Random, weight: u64) {
    let (a, b) = (extreme::<C>(random, weight), extreme::<C>(random, weight));
    let (x, y) = (values::<_, F>(&a), values(&b));
    assert_eq!(results::<_, F>(&a.mul(&b), 1), lane_by_lane(x, y, product));
    assert_eq!(results::<_, F>(&a.square(), 1), lane_by_lane(x, x, product));
    assert_eq!(results::<_, F>(&C::reduce(&a.mul_wide(&b)), 1), lane_by_lane(x, y, product));
    assert_eq!(results::<_, F>(&C::reduce(&a.square_wide()), 1), lane_by_lane(x, x, product));
    assert_eq!(results::<_, F>(&a.invert(), 1), x.map(|x| x.inverse()));

    let light = extreme::<C>(random, weight / 16);
    let twice = light.times(9) + -light - light.times(6);
    assert_eq!(values::<_, F>(&(twice.mul(&b))), values(&light.mul(&b).times(2)));
    assert_eq!(
        (light.times(7) - light.times(4) - light.times(3)).is_zero().store().0,
        [u64::MAX; WIDTH]
    );
}

fn base_field<V: Vector>(random: &mut Random) {
    check_field::<Fp<V>, crate::Fp>(random, Fp::<V>::MAX_WEIGHT);
    let a = extreme::<Fp<V>>(random, Fp::<V>::MAX_WEIGHT);
    assert_eq!(results::<_, crate::Fp>(&a.shrunk(), 2), values(&a));
}

fn quadratic_field<V: Vector>(random: &mut Random) {
    check_field::<Fp2<V>, crate::Fp2>(random, Fp::<V>::MAX_WEIGHT / 2);
}

fn wide_sums<V: Vector>(random: &mut Random) {
    let weight = Wide::<V>::MAX_WEIGHT as i64;
    // 2^24 * p^2 is 2^5.4 units of the top limb, of which the limb below can supply 2^4.
    let bound = |i| if i == 2 * LIMBS - 1 { weight * 25 } else { weight << 56 };
    let wide: Wide<V> = at_bounds(random, weight as u64, bound);
    let expected = std::array::from_fn(|lane| value_of(&wide, lane));
    assert_eq!(results::<_, crate::Fp>(&montgomery::reduce([wide])[0], 1), expected);
}

/// Roots in Fp2 are a special case where the element lies in Fp.
fn square_roots<V: Vector>(random: &mut Random) {
    let (a, b) = (extreme::<Fp<V>>(random, 1), extreme::<Fp<V>>(random, 1));
    assert_eq!(values::<_, crate::Fp>(&a.square().square_root().square()), values(&a.square()));
    let zero = Fp::zero();
    for root in [[a, b], [a, zero], [zero, b], [a, a], [zero, zero]].map(Extension) {
        let square = root.square();
        assert_eq!(values::<_, crate::Fp2>(&square.square_root().square()), values(&square));
    }
}

fn tower<V: Vector>(random: &mut Random) {
    let (a, b) = (extreme::<Fp12<V>>(random, 2), extreme::<Fp12<V>>(random, 2));
    let (x, y) = (values::<_, Gt>(&a), values(&b));
    assert_eq!(results::<_, Gt>(&a.mul(&b), 1), lane_by_lane(x, y, |x, y| x * y));
    assert_eq!(results::<_, Gt>(&a.square(), 1), x.map(|x| x * x));
    assert_eq!(lane_by_lane(results(&a.invert(), 1), x, |x, y| x * y), [Gt::default(); WIDTH]);

    let (line, zero) = (extreme::<Extension<Fp2<V>, 3>>(random, 64).0, Fp2::zeroed());
    let sparse =
        values(&Extension([Extension([line[0], line[1], zero]), Extension([zero, line[2], zero])]));
    assert_eq!(results::<_, Gt>(&a.mul_by_line(&line), 1), lane_by_lane(x, sparse, |x, y| x * y));

    // blst's cyclotomic squaring is the same polynomial, so they agree outside that subgroup too.
    let by_blst = |routine: unsafe fn(&mut Gt, &Gt)| {
        x.map(|x| {
            let mut out = Gt::default();
            // SAFETY: both pointers come from references of the right types.
            unsafe { routine(&mut out, &x) };
            out
        })
    };
    // SAFETY: as above.
    let square = by_blst(|out, x| unsafe { blst::blst_fp12_cyclotomic_sqr(&mut out.0, &x.0) });
    // SAFETY: as above.
    let power = by_blst(|out, x| unsafe { blst::blst_fp12_frobenius_map(&mut out.0, &x.0, 1) });
    assert_eq!(results::<_, Gt>(&a.cyclotomic_square(), 2), square);
    assert_eq!(results::<_, Gt>(&a.frobenius(), 1), power);
}
