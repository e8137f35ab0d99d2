//! The instruction sets. Algorithms are written once, over [`Lanes`], and every operation of that
//! trait has one exact result, so all back ends agree bit for bit.

use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Not, Shl, Shr, Sub};

// The x87 unit rounds twice, so it would extract different keys from the same master key.
#[cfg(all(target_arch = "x86", not(target_feature = "sse2")))]
compile_error!("keyfade-lattice needs IEEE 754 double arithmetic; enable SSE2");

/// Implements binary operators on a register's wrapper, each by one intrinsic.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! operators {
    ($wrapper:ident: $($operator:ident $method:ident $intrinsic:ident),+) => {$(
        impl std::ops::$operator for $wrapper {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                // SAFETY: a wrapper is only made from its back end's token, which proves that the
                // processor has these instructions.
                Self(unsafe { $intrinsic(self.0, other.0) })
            }
        }
    )+};
}

#[cfg(target_arch = "x86_64")]
pub(crate) mod avx2;
#[cfg(target_arch = "aarch64")]
pub(crate) mod neon;
mod scalar;

pub(crate) use scalar::Scalar;

/// An instruction set. All give the same results, and keys pick the fastest by themselves, so only
/// benchmarks and tests need to choose one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// Portable code.
    Scalar,
    /// 256-bit vectors on x86-64.
    Avx2,
    /// 128-bit vectors on 64-bit Arm.
    Neon,
}

impl Backend {
    /// The back ends that this processor runs, slowest first.
    pub fn available() -> Vec<Self> {
        [Self::Scalar, Self::Avx2, Self::Neon].into_iter().filter(|b| b.is_available()).collect()
    }

    /// `scalar`, `avx2` or `neon`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Scalar => "scalar",
            Self::Avx2 => "avx2",
            Self::Neon => "neon",
        }
    }

    pub(crate) fn best() -> Self {
        [Self::Avx2, Self::Neon].into_iter().find(|b| b.is_available()).unwrap_or(Self::Scalar)
    }

    pub(crate) fn is_available(self) -> bool {
        match self {
            Self::Scalar => true,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => avx2::Avx2::detect().is_some(),
            #[cfg(target_arch = "aarch64")]
            Self::Neon => neon::Neon::detect().is_some(),
            _ => false,
        }
    }
}

/// Compiles `$body` once for each back end, with `$lanes` bound to its token, and runs one of them.
///
/// Only what is inlined into the body gets the back end's instructions, hence the many
/// `#[inline(always)]` in this crate. Forgetting one costs speed, never correctness.
macro_rules! with_lanes {
    ($backend:expr, |$lanes:pat_param| $body:expr) => {
        match $backend {
            #[cfg(target_arch = "x86_64")]
            $crate::Backend::Avx2 => {
                with_lanes!(@enter $crate::backend::avx2::Avx2::detect(), $lanes, $body)
            }
            #[cfg(target_arch = "aarch64")]
            $crate::Backend::Neon => {
                with_lanes!(@enter $crate::backend::neon::Neon::detect(), $lanes, $body)
            }
            _ => with_lanes!(@enter Some($crate::backend::Scalar), $lanes, $body),
        }
    };
    (@enter $token:expr, $lanes:pat_param, $body:expr) => {
        match $token {
            Some(token) => {
                let $lanes = token;
                $crate::backend::Lanes::enter(token, #[inline(always)] || $body)
            }
            None => unreachable!("keys accept only available back ends"),
        }
    };
}
pub(crate) use with_lanes;

/// The most 64-bit lanes that any back end has.
pub(crate) const MAX_WIDTH: usize = 4;
/// The most 32-bit lanes that any back end has.
pub(crate) const MAX_INT_WIDTH: usize = 8;

/// A token that proves an instruction set present, and that set's vectors.
///
/// Loads and stores touch the start of a slice, and panic if it is too short. Integers wrap.
pub(crate) trait Lanes: Copy {
    /// The lanes in `Words` and `Floats`: a power of two.
    const WIDTH: usize;
    /// The lanes in `Ints`: a power of two.
    const INT_WIDTH: usize;

    /// Lanes of `u64`. Shifts are by less than 64.
    type Words: Copy
        + Add<Output = Self::Words>
        + Sub<Output = Self::Words>
        + BitAnd<Output = Self::Words>
        + BitOr<Output = Self::Words>
        + BitXor<Output = Self::Words>
        + Not<Output = Self::Words>
        + Shl<usize, Output = Self::Words>
        + Shr<usize, Output = Self::Words>;
    /// Lanes of `f64`. Each operation rounds once, to nearest.
    type Floats: Arithmetic;
    /// Lanes of `i32`.
    type Ints: Arithmetic;

    /// Runs `work` in a function compiled for this instruction set.
    fn enter<T>(self, work: impl FnOnce() -> T) -> T;

    fn word(self, value: u64) -> Self::Words;
    fn load_words(self, from: &[u64]) -> Self::Words;
    fn store_words(self, to: &mut [u64], words: Self::Words);

    fn float(self, value: f64) -> Self::Floats;
    fn load_floats(self, from: &[f64]) -> Self::Floats;
    fn store_floats(self, to: &mut [f64], floats: Self::Floats);
    fn as_bits(self, floats: Self::Floats) -> Self::Words;
    fn as_floats(self, bits: Self::Words) -> Self::Floats;
    /// Bit i tells whether `a <= b` in lane i.
    fn at_most(self, a: Self::Floats, b: Self::Floats) -> u32;

    fn int(self, value: i32) -> Self::Ints;
    fn load_ints(self, from: &[i32]) -> Self::Ints;
    fn store_ints(self, to: &mut [i32], ints: Self::Ints);
    /// floor(a b / 2^32), unless both are `i32::MIN`.
    fn mul_high(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    /// All ones in negative lanes, and zero in the others.
    fn sign_mask(self, a: Self::Ints) -> Self::Ints;
    fn and(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    /// a0, b0, a1, b1 and so on, over two vectors.
    fn interleave(self, a: Self::Ints, b: Self::Ints) -> (Self::Ints, Self::Ints);
    /// Undoes `interleave`.
    fn deinterleave(self, a: Self::Ints, b: Self::Ints) -> (Self::Ints, Self::Ints);
}

/// Sums, differences and products. Division is left out because its time depends on the operands.
pub(crate) trait Arithmetic:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self>
{
}

impl<T: Copy + Add<Output = T> + Sub<Output = T> + Mul<Output = T>> Arithmetic for T {}
