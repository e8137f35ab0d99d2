//! Vectors in AVX-512, with its 52-bit multiplications.

use std::arch::asm;
use std::arch::x86_64::*;

use super::vector::{Vector, Words};
use super::{Engine, Lanes};

/// The back end, if this processor runs it.
pub(crate) fn detect() -> Option<&'static dyn Lanes> {
    let is_present = is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512ifma");
    is_present.then_some(&Engine::<Ifma>::NEW)
}

/// Outside tests only `detect` names this type, so its methods run only where the instructions exist.
#[derive(Clone, Copy)]
pub(super) struct Ifma(__m512i);

/// Defines methods that are each one expression of intrinsics.
macro_rules! instructions {
    ($(fn $name:ident($($parameter:tt)*) $body:block)*) => {$(
        #[inline(always)]
        fn $name($($parameter)*) -> Self {
            // SAFETY: the processor has the instructions, and `Words` has a vector's size and alignment.
            Self(unsafe { $body })
        }
    )*};
}

impl Vector for Ifma {
    #[inline(always)]
    fn outlined<T>(work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx512f,avx512ifma")]
        #[inline(never)]
        fn with_instructions<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the processor has the instructions.
        unsafe { with_instructions(work) }
    }

    fn wipe_registers() {
        // SAFETY: the processor has the instructions, and a C function may overwrite these registers.
        unsafe {
            asm!(
                "vzeroall",
                ".irp n, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31",
                "vpxord zmm\\n, zmm\\n, zmm\\n",
                ".endr",
                ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
                "kxorw k\\n, k\\n, k\\n",
                ".endr",
                clobber_abi("sysv64"),
                options(nostack, preserves_flags)
            );
        }
    }

    #[inline(always)]
    fn store(self) -> Words {
        // SAFETY: both types are 64 bytes, and any bits are valid.
        unsafe { std::mem::transmute(self.0) }
    }

    instructions! {
        fn splat(value: u64) { _mm512_set1_epi64(value as i64) }
        fn load(words: &Words) { *std::ptr::from_ref(words).cast() }
        fn add(self, other: Self) { _mm512_add_epi64(self.0, other.0) }
        fn sub(self, other: Self) { _mm512_sub_epi64(self.0, other.0) }
        fn and(self, other: Self) { _mm512_and_si512(self.0, other.0) }
        fn or(self, other: Self) { _mm512_or_si512(self.0, other.0) }
        fn shift_left(self, bits: u32) { _mm512_sllv_epi64(self.0, Self::splat(bits.into()).0) }
        fn shift_right(self, bits: u32) { _mm512_srav_epi64(self.0, Self::splat(bits.into()).0) }
        fn add_low_product(self, a: Self, b: Self) { _mm512_madd52lo_epu64(self.0, a.0, b.0) }
        fn add_high_product(self, a: Self, b: Self) { _mm512_madd52hi_epu64(self.0, a.0, b.0) }
        fn equals(self, other: Self) { opaque_mask(_mm512_cmpeq_epi64_mask(self.0, other.0)) }
        fn select(self, set: Self, clear: Self) { _mm512_ternarylogic_epi64::<0xca>(self.0, set.0, clear.0) }
        fn pick(self, low: Self, high: Self) { _mm512_permutex2var_epi64(low.0, self.0, high.0) }
    }
}

/// Hides a mask from the optimiser, which could otherwise skip the loads that it does not select.
#[target_feature(enable = "avx512f")]
#[inline]
fn opaque_mask(lanes: __mmask8) -> __m512i {
    let mut mask = _mm512_maskz_set1_epi64(lanes, -1);
    // SAFETY: the template is empty.
    unsafe {
        asm!("/* {0} */", inout(zmm_reg) mask, options(pure, nomem, nostack, preserves_flags));
    }
    mask
}
