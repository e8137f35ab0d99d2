//! Multiplication and reduction modulo p, limb by limb. The bounds are those of [`super::linear`].

use super::linear::{Fp, LIMB_BITS, LIMB_MASK, LIMBS, Wide};
use super::vector::Vector;

/// The words of a number below 2^384, least significant first, as blst keeps them.
pub(super) const WORDS: usize = 6;

pub(super) const MODULUS: [u64; WORDS] = [
    0xb9fe_ffff_ffff_aaab,
    0x1eab_fffe_b153_ffff,
    0x6730_d2a0_f6b0_f624,
    0x6477_4b84_f385_12bf,
    0x4b1b_a7b6_434b_acd7,
    0x1a01_11ea_397f_e69a,
];
const P: [u64; LIMBS] = shifted_modulus(0);
/// 2048p, which makes an element of any allowed weight positive.
const OFFSET: [u64; LIMBS] = shifted_modulus(11);
/// -1/p modulo 2^52, by Newton's iteration.
const MINUS_INVERSE: u64 = {
    let (mut inverse, mut step) = (1u64, 0);
    while step < 6 {
        inverse = inverse.wrapping_mul(2u64.wrapping_sub(inverse.wrapping_mul(P[0])));
        step += 1;
    }
    inverse.wrapping_neg() & LIMB_MASK
};

impl<V: Vector> Fp<V> {
    /// A number below p, in every lane.
    #[inline(always)]
    pub(super) fn constant(limbs: [u64; LIMBS]) -> Self {
        let mut vectors = [V::splat(0); LIMBS];
        for (vector, limb) in vectors.iter_mut().zip(limbs) {
            *vector = V::splat(limb);
        }
        Self::new(vectors, 1)
    }

    /// Takes any weights, and gives weight 1.
    #[inline(always)]
    pub(super) fn schoolbook_product(&self, other: &Self) -> Wide<V> {
        let (a, b) = (self.operand(), other.operand());
        let mut sum = [V::splat(0); 2 * LIMBS];
        each_limb!(|i| each_limb!(|j| add_product(&mut sum, i + j, a[j], b[i])));
        Wide::new(sum, 1)
    }

    /// Takes any weight, and gives weight 1.
    #[inline(always)]
    pub(super) fn schoolbook_square(&self) -> Wide<V> {
        let a = self.operand();
        let mut sum = [V::splat(0); 2 * LIMBS];
        each_limb!(|i| each_limb!(|j| if i < j {
            add_product(&mut sum, i + j, a[j], a[i]);
        }));
        for limb in &mut sum {
            *limb = limb.add(*limb);
        }
        each_limb!(|i| add_product(&mut sum, 2 * i, a[i], a[i]));
        Wide::new(sum, 1)
    }

    /// Takes any weight, and gives weight 2 and a number from 0 to 1.1p, at a tenth of a product's cost.
    #[inline(always)]
    pub(super) fn shrunk(&self) -> Self {
        let (mut limbs, zero) = (carried(self.positive()), V::splat(0));
        // The top limbs give a quotient that is too small by less than 1.1.
        let reciprocal = V::splat((1 << LIMB_BITS) / (P[LIMBS - 1] + 1));
        let quotient = zero.add_high_product(limbs[LIMBS - 1], reciprocal);
        let mut multiple = [zero; 2 * LIMBS];
        each_limb!(|i| add_product(&mut multiple, i, quotient, V::splat(P[i])));
        each_limb!(|i| limbs[i] = limbs[i].sub(multiple[i]));
        Self::new(limbs, 2)
    }

    /// Takes any weight, and gives the 52-bit limbs of the number from 0 to p - 1.
    #[inline(always)]
    pub(super) fn canonical(&self) -> [V; LIMBS] {
        let shrunk = self.shrunk();
        let lower = Self::new(carried((shrunk - Self::constant(P)).limbs), 1);
        let is_negative = lower.limbs[LIMBS - 1].has_bit(63);
        lower.replaced(is_negative, &Self::new(carried(shrunk.limbs), 1)).limbs
    }

    /// The same element as a number from 0 to 4096p, in the low 52 bits of each limb. Multiplications
    /// ignore the other bits, so they are not cleared.
    #[inline(always)]
    fn operand(&self) -> [V; LIMBS] {
        let mut limbs = self.positive();
        for i in 1..LIMBS {
            limbs[i] = limbs[i].add(limbs[i - 1].shift_right(LIMB_BITS));
        }
        limbs
    }

    #[inline(always)]
    fn positive(&self) -> [V; LIMBS] {
        let mut limbs = self.limbs;
        each_limb!(|i| limbs[i] = limbs[i].add(V::splat(OFFSET[i])));
        limbs
    }
}

/// Divides by R modulo p. Takes any weights, and gives weight 1.
///
/// Each round waits for the one before, so independent numbers are reduced together.
#[inline(always)]
pub(super) fn reduce<V: Vector, const N: usize>(mut numbers: [Wide<V>; N]) -> [Fp<V>; N] {
    each_limb!(|i| for Wide { limbs: sum, .. } in &mut numbers {
        let quotient = V::splat(0).add_low_product(sum[i], V::splat(MINUS_INVERSE));
        // Adding the quotient times p would round limb i up to a multiple of 2^52.
        let carry = sum[i].add(V::splat(LIMB_MASK)).shift_right(LIMB_BITS);
        sum[i + 1] = sum[i + 1].add(carry).add_high_product(quotient, V::splat(P[0]));
        each_limb!(|j| if j > 0 {
            add_product(sum, i + j, quotient, V::splat(P[j]));
        });
    });
    let mut reduced = [Fp::zero(); N];
    for (out, number) in reduced.iter_mut().zip(&numbers) {
        each_limb!(|i| out.limbs[i] = number.limbs[LIMBS + i]);
        *out = Fp::new(carried(out.limbs), 1);
    }
    reduced
}

#[inline(always)]
fn add_product<V: Vector>(sum: &mut [V; 2 * LIMBS], place: usize, a: V, b: V) {
    sum[place] = sum[place].add_low_product(a, b);
    sum[place + 1] = sum[place + 1].add_high_product(a, b);
}

/// The same number, with every limb but the top one from 0 to 2^52 - 1.
#[inline(always)]
fn carried<V: Vector>(mut limbs: [V; LIMBS]) -> [V; LIMBS] {
    for i in 1..LIMBS {
        limbs[i] = limbs[i].add(limbs[i - 1].shift_right(LIMB_BITS));
        limbs[i - 1] = limbs[i - 1].and(V::splat(LIMB_MASK));
    }
    limbs
}

/// The limbs of 2^exponent modulo p.
pub(super) const fn power_of_two(exponent: usize) -> [u64; LIMBS] {
    let (mut power, mut step) = ([1, 0, 0, 0, 0, 0, 0, 0], 0);
    while step < exponent {
        let (mut doubled, mut lower) = (power, power);
        let (mut carry, mut borrow, mut i) = (0, 0, 0);
        while i < LIMBS {
            let sum = 2 * power[i] + carry;
            (doubled[i], carry) = (sum & LIMB_MASK, sum >> LIMB_BITS);
            let difference = doubled[i].wrapping_sub(P[i] + borrow);
            (lower[i], borrow) = (difference & LIMB_MASK, difference >> 63);
            i += 1;
        }
        power = if borrow == 0 { lower } else { doubled };
        step += 1;
    }
    power
}

/// The limbs of p * 2^shift.
const fn shifted_modulus(shift: usize) -> [u64; LIMBS] {
    let (mut limbs, mut bit) = ([0; LIMBS], 0);
    while bit < 64 * WORDS {
        let (value, place) = (MODULUS[bit / 64] >> (bit % 64) & 1, bit + shift);
        limbs[place / LIMB_BITS as usize] |= value << (place % LIMB_BITS as usize);
        bit += 1;
    }
    limbs
}

/// A loop over the limbs, written out so that they stay in registers.
macro_rules! each_limb {
    (|$index:ident| $body:expr) => {
        each_limb!($index, $body, 0, 1, 2, 3, 4, 5, 6, 7)
    };
    ($index:ident, $body:expr, $($value:literal),*) => {{$({
        let $index: usize = $value;
        $body;
    })*}};
}
use each_limb;
