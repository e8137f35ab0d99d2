//! Scalars as signed odd digits, for table multiplication.
//!
//! No digit is zero, so no table entry is the identity and every window does the same work.
//! An odd k below 2^n equals the sum of (2*b_i - (2^w - 1)) * 2^(w*i), where the b_i are the
//! w-bit windows of (k - 1)/2 + 2^(n - 1). An even k is written as -(r - k).

use subtle::{Choice, ConditionallySelectable};

use crate::Scalar;

pub(crate) const WINDOW_BITS: usize = 7;
pub(crate) const WINDOWS: usize = 255usize.div_ceil(WINDOW_BITS);
/// A table row holds the multiples 1, 3, 5, ... of its base.
pub(crate) const ROW_LEN: usize = 1 << (WINDOW_BITS - 1);

/// The group order r.
pub(crate) const ORDER: [u64; 4] =
    [0xffff_ffff_0000_0001, 0x53bd_a402_fffe_5bfe, 0x3339_d808_09a1_d805, 0x73ed_a753_299d_7d48];

/// -x, for the x that defines BLS12-381. Its fourth power exceeds the group order.
pub(crate) const CURVE_PARAMETER: u64 = 0xd201_0000_0001_0000;

/// The digit ±(2 * index + 1).
#[derive(Clone, Copy, Default)]
pub(crate) struct Digit {
    pub(crate) index: u8,
    pub(crate) negative: bool,
}

impl zeroize::DefaultIsZeroes for Digit {}

/// The digits of `scalar`, least significant first.
pub(crate) fn recode(scalar: Scalar) -> [Digit; WINDOWS] {
    recode_in::<WINDOW_BITS, WINDOWS>(scalar)
}

/// `COUNT` digits of `BITS` bits, which must come to at least 256.
pub(crate) fn recode_in<const BITS: usize, const COUNT: usize>(scalar: Scalar) -> [Digit; COUNT] {
    let limbs = scalar.to_limbs();
    let even = Choice::from(!limbs[0] as u8 & 1);

    let mut odd = [0; 5];
    let mut borrow = 0;
    for i in 0..4 {
        let negated = u128::from(ORDER[i]).wrapping_sub(limbs[i].into()).wrapping_sub(borrow);
        borrow = negated >> 127;
        odd[i] = u64::conditional_select(&limbs[i], &(negated as u64), even);
    }
    // The windows start at bit 1, which halves both k and this 2^n.
    odd[4] = 1 << (COUNT * BITS - 256);

    std::array::from_fn(|window| {
        let bit = 1 + window * BITS;
        let pair = u128::from(odd[bit / 64]) | (u128::from(odd[bit / 64 + 1]) << 64);
        let bits = (pair >> (bit % 64)) as u8;
        let below_half = (!bits >> (BITS - 1)) & 1;
        Digit {
            index: (bits ^ below_half.wrapping_neg()) & ((1 << (BITS - 1)) - 1),
            negative: below_half ^ even.unwrap_u8() != 0,
        }
    })
}

/// The digits of a scalar in base `CURVE_PARAMETER`, least significant first.
pub(crate) fn in_curve_parameter(scalar: Scalar) -> [u64; 4] {
    let mut quotient = scalar.to_limbs();
    std::array::from_fn(|_| {
        let mut remainder = 0;
        for limb in quotient.iter_mut().rev() {
            (*limb, remainder) = divide_by_parameter(remainder, *limb);
        }
        remainder
    })
}

/// The quotient and remainder of a two-word number whose high word is below the parameter. The
/// processor's own division takes variable time.
fn divide_by_parameter(high: u64, low: u64) -> (u64, u64) {
    const DIVISOR: u128 = CURVE_PARAMETER as u128;
    const RECIPROCAL: u128 = u128::MAX / DIVISOR - (1 << 64);
    let dividend = u128::from(high) << 64 | u128::from(low);
    // This estimate is too small by at most 2 (Möller and Granlund 2011, section III).
    let mut quotient = ((u128::from(high) * RECIPROCAL + dividend) >> 64) as u64;
    let mut remainder = dividend - u128::from(quotient) * DIVISOR;
    for _ in 0..2 {
        let reduced = remainder.wrapping_sub(DIVISOR);
        let fits = (!reduced >> 127) as u8;
        remainder.conditional_assign(&reduced, Choice::from(fits));
        quotient += u64::from(fits);
    }
    (quotient, remainder as u64)
}

#[cfg(test)]
mod tests {
    use keyfade_core::Entropy;

    use super::*;

    #[test]
    fn division_agrees_with_the_processors() {
        let mut entropy = Entropy::from_seed(&[1; 32]);
        let random = (0..300).map(|_| u64::from_le_bytes(*entropy.draw()));
        let edges = [0, 1, CURVE_PARAMETER - 1, CURVE_PARAMETER, u64::MAX];
        let words = Vec::from_iter(random.chain(edges));
        for high in words.iter().map(|word| word % CURVE_PARAMETER) {
            for &low in &words {
                let (whole, divisor) =
                    (u128::from(high) << 64 | u128::from(low), u128::from(CURVE_PARAMETER));
                let expected = ((whole / divisor) as u64, (whole % divisor) as u64);
                assert_eq!(divide_by_parameter(high, low), expected);
            }
        }
    }
}
