//! Sums of many points, plain or each times a public scalar.

use super::group::Group;
use super::linear::{Fp, LIMBS};
use super::packed::Packed;
use super::point::{Affine, Curve, Projective};
use super::vector::{Scratch, Vector, WIDTH, Words, outlined, transpose};
use crate::{Field, Point, Scalar};

/// Wider windows would need more buckets than a core's cache holds.
const MAX_WINDOW_BITS: usize = 11;

/// Sum i takes every eighth point, from point i on.
pub(super) fn sum_columns<C: Curve>(
    points: &[crate::Affine<C::Scalar>],
) -> [Point<C::Scalar>; WIDTH] {
    let (mut sum, mut sums) = (Projective::<C>::identity(), [Point::default(); WIDTH]);
    for points in points.chunks(WIDTH) {
        let mut row = [crate::Affine::default(); WIDTH];
        row[..points.len()].copy_from_slice(points);
        let row = Affine::<C>::pack(&row);
        outlined!(C::Vector, {
            let before = sum;
            sum = before.add_affine(&row);
            sum.assign(row.y.is_zero(), &before);
        });
    }
    sum.write_jacobian(&mut sums);
    sums
}

/// Pippenger's method, with a window in each lane. Lanes then share a point, and never a bucket.
///
/// Addresses depend on the scalars, and nothing depends on the points.
pub(super) fn sum_of_products<C: Curve>(
    points: &[crate::Affine<C::Scalar>],
    scalars: &[Scalar],
) -> Point<C::Scalar> {
    let passes = |bits: usize| 256usize.div_ceil(bits).div_ceil(WIDTH);
    let additions = |&bits: &usize| passes(bits) * (points.len() + (1 << bits));
    let bits = (2..=MAX_WINDOW_BITS).min_by_key(additions).unwrap_or(MAX_WINDOW_BITS);
    let scalars: Vec<_> = scalars.iter().map(|scalar| scalar.to_limbs()).collect();

    let (mut total, mut windows) = (Point::default(), [Point::default(); WIDTH]);
    let mut buckets = Buckets::<C>::new(1 << (bits - 1));
    for pass in (0..passes(bits)).rev() {
        buckets.clear();
        for (points, scalars) in points.chunks(WIDTH).zip(scalars.chunks(WIDTH)) {
            let packed = Affine::pack(points);
            for (place, (point, scalar)) in points.iter().zip(scalars).enumerate() {
                if !point.is_identity() {
                    let digit = |lane| booth_digit(scalar, (pass * WIDTH + lane) * bits, bits);
                    buckets.add(&packed, place, std::array::from_fn(digit));
                }
            }
        }
        buckets.weighted_sum().write_jacobian(&mut windows);
        for (lane, &window) in windows.iter().enumerate().rev() {
            if (pass * WIDTH + lane) * bits < 256 {
                total = (0..bits).fold(total, |total, _| Field::double(&total)) + window;
            }
        }
    }
    total
}

/// The signed digit of the window that starts at `first_bit`. Its magnitude is at most 2^(bits - 1).
fn booth_digit(scalar: &[u64; 4], first_bit: usize, bits: usize) -> i64 {
    // The window is read with the bit below it, from the scalar moved up by one word.
    let word = |index: usize| u128::from(*scalar.get(index.wrapping_sub(1)).unwrap_or(&0));
    let start = first_bit + 63;
    let window = ((word(start / 64) | word(start / 64 + 1) << 64) >> (start % 64)) as i64;
    let signed = window << (63 - bits) >> (63 - bits);
    (signed + 1) >> 1
}

/// For each lane, a point for each magnitude of a digit. That of zero takes what is to be ignored.
///
/// Each coefficient's limbs lie together, so a lane's bucket is a few whole vectors.
struct Buckets<C> {
    coefficients: Scratch<Words>,
    greatest: usize,
    curve: std::marker::PhantomData<C>,
}

impl<C: Curve> Buckets<C> {
    const COEFFICIENTS: usize = Projective::<C>::COEFFICIENTS;

    fn new(greatest: usize) -> Self {
        let len = (greatest + 1) * WIDTH * Self::COEFFICIENTS;
        let coefficients = Scratch::new((0..len).map(|_| Words::default()));
        Self { coefficients, greatest, curve: std::marker::PhantomData }
    }

    fn clear(&mut self) {
        let identity = Projective::identity();
        (0..=self.greatest).for_each(|bucket| self.set([bucket; WIDTH], &identity));
    }

    /// Adds the point in lane `place` of `points` to one bucket of every lane.
    fn add(&mut self, points: &Affine<C>, place: usize, digits: [i64; WIDTH]) {
        outlined!(C::Vector, {
            let (mut point, place) = (*points, C::Vector::splat(place as u64));
            for coefficient in point.coefficients_mut() {
                for limb in &mut coefficient.limbs {
                    *limb = place.pick(*limb, *limb);
                }
            }
            point.negate_upper_half(C::Vector::from_fn(|lane| digits[lane] as u64).has_bit(63));
            let buckets = digits.map(|digit| digit.unsigned_abs() as usize);
            self.set(buckets, &self.get(buckets).add_affine(&point));
        });
    }

    /// The sum of each bucket times its number.
    fn weighted_sum(&self) -> Projective<C> {
        let mut running = self.get([self.greatest; WIDTH]);
        let mut sum = running;
        for bucket in (1..self.greatest).rev() {
            running = running.combine(&self.get([bucket; WIDTH]));
            sum = sum.combine(&running);
        }
        sum
    }

    fn get(&self, buckets: [usize; WIDTH]) -> Projective<C> {
        outlined!(C::Vector, {
            let mut point = Projective::<C>::zeroed();
            for (index, coefficient) in point.coefficients_mut().iter_mut().enumerate() {
                let mut rows = [C::Vector::splat(0); LIMBS];
                for (lane, row) in rows.iter_mut().enumerate() {
                    *row = Vector::load(&self.coefficients[Self::start(buckets, lane) + index]);
                }
                *coefficient = Fp::new(transpose(rows), 1);
            }
            point
        })
    }

    /// The point has weight 1.
    fn set(&mut self, buckets: [usize; WIDTH], point: &Projective<C>) {
        outlined!(C::Vector, {
            for (index, coefficient) in point.coefficients().iter().enumerate() {
                for (lane, row) in transpose(coefficient.limbs).into_iter().enumerate() {
                    self.coefficients[Self::start(buckets, lane) + index] = row.store();
                }
            }
        });
    }

    #[inline(always)]
    fn start(buckets: [usize; WIDTH], lane: usize) -> usize {
        (buckets[lane] * WIDTH + lane) * Self::COEFFICIENTS
    }
}
