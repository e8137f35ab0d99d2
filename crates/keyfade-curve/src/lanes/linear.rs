//! Additions without carries, and the bounds that make them safe.
//!
//! A number is the sum of `limbs[i] * 2^(52 * i)`, with signed 64-bit limbs. Additions work limb by limb,
//! and only multiplications propagate carries. So each number has a *weight* w, which bounds it:
//!
//! | Type   | Each limb's magnitude | The number's magnitude | Greatest weight |
//! |--------|-----------------------|------------------------|-----------------|
//! | `Fp`   | w * 2^52              | below w * 2p           | 1024            |
//! | `Wide` | w * 2^56              | w * 2^24 * p^2         | 100             |
//!
//! The weight of a sum or difference is the sum of the weights. Weights never depend on values, so tests
//! carry them along and check them, and one run of a formula proves its bounds for all inputs.

use std::ops::{Add, Neg, Sub};

use super::vector::Vector;

pub(super) const LIMB_BITS: u32 = 52;
pub(super) const LIMB_MASK: u64 = (1 << LIMB_BITS) - 1;
pub(super) const LIMBS: usize = 8;

/// Eight elements of the base field, in Montgomery form with R = 2^416.
pub(super) type Fp<V> = Number<V, LIMBS>;
/// A product of two elements, or a sum of such products, before its Montgomery reduction.
pub(super) type Wide<V> = Number<V, { 2 * LIMBS }>;

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Number<V, const N: usize> {
    pub(super) limbs: [V; N],
    #[cfg(test)]
    weight: u64,
}

/// An element of an extension field, by its coefficients from the constant one up.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Extension<T, const N: usize>(pub(super) [T; N]);

pub(super) trait Linear:
    Copy + Add<Output = Self> + Sub<Output = Self> + Neg<Output = Self>
{
    /// Multiplies the value and its weight by a constant below 16.
    fn times(self, factor: u64) -> Self;
}

impl<V: Vector, const N: usize> Number<V, N> {
    pub(super) const MAX_WEIGHT: u64 = if N == LIMBS { 1024 } else { 100 };

    #[inline(always)]
    pub(super) fn new(limbs: [V; N], weight: u64) -> Self {
        assert!(!cfg!(test) || weight <= Self::MAX_WEIGHT, "{N} limbs have weight {weight}");
        Self {
            limbs,
            #[cfg(test)]
            weight,
        }
    }

    /// The weight in tests, and otherwise zero.
    #[inline(always)]
    pub(super) fn weight(&self) -> u64 {
        #[cfg(test)]
        return self.weight;
        #[cfg(not(test))]
        0
    }

    #[inline(always)]
    pub(super) fn zero() -> Self {
        Self::new([V::splat(0); N], 0)
    }

    /// Takes `other` in the lanes of `mask`.
    #[inline(always)]
    pub(super) fn replaced(mut self, mask: V, other: &Self) -> Self {
        for (limb, other) in self.limbs.iter_mut().zip(&other.limbs) {
            *limb = mask.select(*other, *limb);
        }
        Self::new(self.limbs, self.weight().max(other.weight()))
    }
}

macro_rules! operator {
    ($trait:ident, $method:ident) => {
        impl<V: Vector, const N: usize> $trait for Number<V, N> {
            type Output = Self;

            #[inline(always)]
            #[allow(clippy::suspicious_arithmetic_impl, reason = "weights add in a difference too")]
            fn $method(mut self, other: Self) -> Self {
                for i in 0..N {
                    self.limbs[i] = self.limbs[i].$method(other.limbs[i]);
                }
                Self::new(self.limbs, self.weight() + other.weight())
            }
        }

        impl<T: Linear, const N: usize> $trait for Extension<T, N> {
            type Output = Self;

            #[inline(always)]
            fn $method(mut self, other: Self) -> Self {
                each_coefficient!(|i| self.0[i] = self.0[i].$method(other.0[i]));
                self
            }
        }
    };
}

/// A loop over two or three coefficients. The optimiser would not unroll it, and would copy its operands.
macro_rules! each_coefficient {
    (|$index:ident| $body:expr) => {
        const { assert!(N == 2 || N == 3) };
        each_coefficient!($index, $body, 0, 1, 2);
    };
    ($index:ident, $body:expr, $($value:literal),*) => {$(
        if $value < N {
            let $index = $value % N;
            $body;
        }
    )*};
}

operator!(Add, add);
operator!(Sub, sub);

impl<V: Vector, const N: usize> Neg for Number<V, N> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self::zero() - self
    }
}

impl<T: Linear, const N: usize> Neg for Extension<T, N> {
    type Output = Self;

    #[inline(always)]
    fn neg(mut self) -> Self {
        each_coefficient!(|i| self.0[i] = -self.0[i]);
        self
    }
}

impl<V: Vector, const N: usize> Linear for Number<V, N> {
    #[inline(always)]
    fn times(self, factor: u64) -> Self {
        let mut limbs = [V::splat(0); N];
        for bit in 0..4 {
            if factor >> bit & 1 == 1 {
                for (sum, limb) in limbs.iter_mut().zip(&self.limbs) {
                    *sum = sum.add(limb.shift_left(bit));
                }
            }
        }
        Self::new(limbs, self.weight() * factor)
    }
}

impl<T: Linear, const N: usize> Linear for Extension<T, N> {
    #[inline(always)]
    fn times(mut self, factor: u64) -> Self {
        each_coefficient!(|i| self.0[i] = self.0[i].times(factor));
        self
    }
}
