//! Multiplication by scalars without a stored table, once for G1, G2 and GT, in additive terms.

use super::packed::Packed;
use super::tower::Fp12;
use super::vector::{Scratch, Vector, WIDTH, outlined};
use crate::Scalar;
use crate::digits::{CURVE_PARAMETER, in_curve_parameter};

pub(super) trait Group: Packed {
    /// The endomorphism multiplies by this power, 1 or 2, of the curve parameter.
    const ENDOMORPHISM_POWER: usize;

    fn identity() -> Self;
    fn combine(&self, other: &Self) -> Self;
    fn double(&self) -> Self;
    fn endomorphism(&self) -> Self;

    /// Multiplies by the curve parameter without the endomorphism, so it holds outside the subgroup too.
    fn times_parameter(&self) -> Self {
        let mut sum = *self;
        for bit in (0..CURVE_PARAMETER.ilog2()).rev() {
            sum = sum.double();
            if CURVE_PARAMETER >> bit & 1 == 1 {
                sum = sum.combine(self);
            }
        }
        sum
    }

    /// Multiplies each lane by its scalar, of which there are one to eight, in constant time.
    ///
    /// The endomorphism splits a scalar into two or four short ones, which share their doublings. Each
    /// step takes four bits in all from them, and adds one of the 16 sums that those can name.
    fn times_each(&self, scalars: &[Scalar]) -> Self {
        let mut sums = Scratch::new((0..16).map(|_| Self::identity()));
        sums[1] = *self;
        for (bit, place) in [1, 2, 4, 8].into_iter().enumerate().skip(1) {
            sums[place] = match bit.checked_sub(Self::ENDOMORPHISM_POWER) {
                Some(earlier) => sums[1 << earlier].endomorphism(),
                None => self.double(),
            };
            (1..place).for_each(|lower| sums[place + lower] = sums[place].combine(&sums[lower]));
        }
        let mut indices = [[0; 64]; WIDTH];
        for (indices, &scalar) in indices.iter_mut().zip(scalars) {
            *indices = step_indices(scalar, Self::ENDOMORPHISM_POWER);
        }
        let term = |step: usize| look_up(&sums, std::array::from_fn(|lane| indices[lane][step]));
        let mut sum = term(63);
        for step in (0..63).rev() {
            (0..Self::ENDOMORPHISM_POWER).for_each(|_| sum = sum.double());
            sum = sum.combine(&term(step));
        }
        sum
    }
}

impl<V: Vector> Group for Fp12<V> {
    const ENDOMORPHISM_POWER: usize = 1;

    fn identity() -> Self {
        Self::one()
    }

    fn combine(&self, other: &Self) -> Self {
        self.mul(other)
    }

    fn double(&self) -> Self {
        self.cyclotomic_square()
    }

    fn endomorphism(&self) -> Self {
        self.frobenius().conjugate()
    }
}

/// For each step, least significant first, `bits` bits of each of the scalar's short parts.
fn step_indices(scalar: Scalar, bits: usize) -> [u8; 64] {
    let (digits, mut indices) = (in_curve_parameter(scalar), [0; 64]);
    for (place, digits) in digits.chunks(bits).enumerate() {
        let join = |part, &digit| part * u128::from(CURVE_PARAMETER) + u128::from(digit);
        let mut part = digits.iter().rev().fold(0, join);
        for index in &mut indices {
            *index |= (part as u8 & ((1 << bits) - 1)) << (place * bits);
            part >>= bits;
        }
    }
    indices
}

/// Each lane's own entry. It reads every entry.
fn look_up<G: Group>(entries: &[G], indices: [u8; WIDTH]) -> G {
    outlined!(G::Vector, {
        let (wanted, mut found) = (G::Vector::from_fn(|lane| indices[lane].into()), entries[0]);
        for (index, entry) in (0..).zip(entries).skip(1) {
            found.assign(wanted.equals(G::Vector::splat(index)), entry);
        }
        found
    })
}
