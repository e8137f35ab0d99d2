//! Moves values between blst's form and the lanes, and treats any lanes value as a list of coefficients.

use super::field::Coordinate;
use super::linear::{Extension, Fp, LIMB_BITS, LIMB_MASK, LIMBS};
use super::montgomery::{WORDS, power_of_two};
use super::vector::{Vector, WIDTH, Words, outlined};
use crate::scan::Limbs;

/// Eight values that are each a list of elements of the base field.
///
/// # Safety
///
/// The type has the layout of an array of `Fp<Self::Vector>`.
pub(super) unsafe trait Packed: Copy {
    type Vector: Vector;
    const COEFFICIENTS: usize = size_of::<Self>() / size_of::<Fp<Self::Vector>>();

    #[inline(always)]
    fn coefficients(&self) -> &[Fp<Self::Vector>] {
        // SAFETY: guaranteed by the implementer.
        unsafe { std::slice::from_raw_parts((&raw const *self).cast(), Self::COEFFICIENTS) }
    }

    #[inline(always)]
    fn coefficients_mut(&mut self) -> &mut [Fp<Self::Vector>] {
        // SAFETY: guaranteed by the implementer.
        unsafe { std::slice::from_raw_parts_mut((&raw mut *self).cast(), Self::COEFFICIENTS) }
    }

    #[inline(always)]
    fn zeroed() -> Self {
        // SAFETY: the type holds only integers.
        unsafe { std::mem::zeroed() }
    }

    /// Takes `other` in the lanes of `mask`.
    #[inline(always)]
    fn assign(&mut self, mask: Self::Vector, other: &Self) {
        for (this, other) in self.coefficients_mut().iter_mut().zip(other.coefficients()) {
            *this = this.replaced(mask, other);
        }
    }

    /// Inverts the lanes of `mask`, in an affine point or an element of GT. In both, that negates the
    /// second half of the coefficients.
    #[inline(always)]
    fn negate_upper_half(&mut self, mask: Self::Vector) {
        for coefficient in &mut self.coefficients_mut()[Self::COEFFICIENTS / 2..] {
            *coefficient = coefficient.replaced(mask, &-*coefficient);
        }
    }

    /// The mask of the lanes in which every coefficient is zero.
    fn is_zero(&self) -> Self::Vector {
        outlined!(Self::Vector, {
            let zero = Self::Vector::splat(0);
            let mut any = zero;
            for coefficient in self.coefficients() {
                for limb in coefficient.canonical() {
                    any = any.or(limb);
                }
            }
            any.equals(zero)
        })
    }

    /// Converts one to eight values, and gives weight 1. Spare lanes repeat the last value.
    fn pack<T: Limbs>(values: &[T]) -> Self {
        const { assert!(size_of::<T>() == 8 * WORDS * Self::COEFFICIENTS) };
        let mut packed = Self::zeroed();
        for (index, coefficient) in packed.coefficients_mut().iter_mut().enumerate() {
            let mut words = [Words::default(); WORDS];
            for lane in 0..WIDTH {
                let value = &values[lane.min(values.len() - 1)].limbs()[index * WORDS..][..WORDS];
                words.iter_mut().zip(value).for_each(|(word, value)| word.0[lane] = *value);
            }
            *coefficient = from_words(&words);
        }
        packed
    }

    /// Converts as many lanes as `values` has, from any weight.
    fn unpack<T: Limbs>(&self, values: &mut [T]) {
        const { assert!(size_of::<T>() == 8 * WORDS * Self::COEFFICIENTS) };
        for (index, coefficient) in self.coefficients().iter().enumerate() {
            let words = to_words(coefficient);
            for (lane, value) in values.iter_mut().enumerate() {
                let value = &mut value.limbs_mut()[index * WORDS..][..WORDS];
                value.iter_mut().zip(&words).for_each(|(value, word)| *value = word.0[lane]);
            }
        }
    }
}

// SAFETY: it is an array of one.
unsafe impl<V: Vector> Packed for Fp<V> {
    type Vector = V;
}

// SAFETY: it is an array of such arrays.
unsafe impl<T: Packed, const N: usize> Packed for Extension<T, N> {
    type Vector = T::Vector;
}

/// blst's Montgomery form has R = 2^384, and ours has 2^416.
fn from_words<V: Vector>(words: &[Words; WORDS]) -> Fp<V> {
    outlined!(V, {
        let mut limbs = [V::splat(0); LIMBS];
        for (i, limb) in limbs.iter_mut().enumerate() {
            let (word, shift) = (i * LIMB_BITS as usize / 64, i as u32 * LIMB_BITS % 64);
            let low_bits = V::splat(LIMB_MASK & (u64::MAX >> shift));
            *limb = V::load(&words[word]).shift_right(shift).and(low_bits);
            if shift + LIMB_BITS > 64 && word + 1 < WORDS {
                let high = V::load(&words[word + 1]).shift_left(64 - shift);
                *limb = limb.or(high.and(V::splat(LIMB_MASK)));
            }
        }
        Fp::new(limbs, 1).mul(&Fp::constant(const { power_of_two(2 * 416 - 384) }))
    })
}

fn to_words<V: Vector>(element: &Fp<V>) -> [Words; WORDS] {
    outlined!(V, {
        let limbs = element.mul(&Fp::constant(const { power_of_two(384) })).canonical();
        let mut words = [Words::default(); WORDS];
        for (i, limb) in limbs.iter().enumerate() {
            let (word, shift) = (i * LIMB_BITS as usize / 64, i as u32 * LIMB_BITS % 64);
            words[word] = V::load(&words[word]).or(limb.shift_left(shift)).store();
            if shift + LIMB_BITS > 64 && word + 1 < WORDS {
                words[word + 1] = limb.shift_right(64 - shift).store();
            }
        }
        words
    })
}
