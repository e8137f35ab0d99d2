//! Table look-ups whose memory accesses do not depend on the index.

use subtle::{ConditionallySelectable, ConstantTimeEq};

/// A value that is nothing but 64-bit limbs.
///
/// # Safety
///
/// The type has no padding, is aligned like `u64`, and every bit pattern is a valid value.
pub unsafe trait Limbs: Copy {
    fn limbs(&self) -> &[u64] {
        // SAFETY: guaranteed by the implementer.
        unsafe { std::slice::from_raw_parts((&raw const *self).cast(), size_of::<Self>() / 8) }
    }

    fn limbs_mut(&mut self) -> &mut [u64] {
        // SAFETY: guaranteed by the implementer.
        unsafe { std::slice::from_raw_parts_mut((&raw mut *self).cast(), size_of::<Self>() / 8) }
    }

    fn is_zero(&self) -> bool {
        self.limbs().iter().fold(0, |any, limb| any | limb).ct_eq(&0).into()
    }
}

/// Sets `out` to `row[index]`, reading every entry of the row.
#[inline]
pub(crate) fn select<T: Limbs>(out: &mut T, row: &[T], index: u8) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        return unsafe { select_avx2(out, row, index) };
    }
    select_portable(out, row, index);
}

fn select_portable<T: Limbs>(out: &mut T, row: &[T], index: u8) {
    for (position, entry) in row.iter().enumerate() {
        let wanted = position.ct_eq(&index.into());
        for (limb, candidate) in out.limbs_mut().iter_mut().zip(entry.limbs()) {
            limb.conditional_assign(candidate, wanted);
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn select_avx2<T: Limbs>(out: &mut T, row: &[T], index: u8) {
    use std::arch::x86_64::*;

    // Entries are read in stripes that fit the registers: 96 bytes for G1, otherwise 192.
    const { assert!(size_of::<T>() == 96 || size_of::<T>().is_multiple_of(192)) };
    let vectors = size_of::<T>() / 32;
    let width = vectors.min(6);

    let wanted = _mm256_set1_epi32(index.into());
    for stripe in (0..vectors).step_by(width) {
        let mut found = [_mm256_setzero_si256(); 6];
        let mut position = _mm256_setzero_si256();
        for entry in row {
            // Hidden from the optimiser, which could otherwise turn the mask into a branch.
            let mut mask = _mm256_cmpeq_epi32(position, wanted);
            // SAFETY: the template is empty.
            unsafe {
                std::arch::asm!(
                    "/* {0} */",
                    inout(ymm_reg) mask,
                    options(pure, nomem, nostack, preserves_flags)
                );
            }
            position = _mm256_add_epi32(position, _mm256_set1_epi32(1));
            let source = (&raw const *entry).cast::<__m256i>();
            for (lane, found) in found[..width].iter_mut().enumerate() {
                // SAFETY: `stripe + lane` is below `vectors`.
                let candidate = unsafe { source.add(stripe + lane).read_unaligned() };
                *found = _mm256_or_si256(*found, _mm256_and_si256(candidate, mask));
            }
        }
        let target = (&raw mut *out).cast::<__m256i>();
        for (lane, found) in found[..width].iter().enumerate() {
            // SAFETY: `stripe + lane` is below `vectors`, and any bits are a valid `T`.
            unsafe { target.add(stripe + lane).write_unaligned(*found) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    // SAFETY: arrays of limbs.
    unsafe impl<const N: usize> Limbs for [u64; N] {}

    fn check<const N: usize>() {
        let row: Vec<[u64; N]> =
            (0..64).map(|i| std::array::from_fn(|j| !(i * 1000 + j as u64))).collect();
        for (index, entry) in row.iter().enumerate() {
            for path in [select, select_portable] {
                let mut out = [7; N];
                path(&mut out, &row, index as u8);
                assert_eq!(out, *entry);
            }
        }
    }

    #[test]
    fn every_path_finds_every_entry_at_every_size() {
        check::<12>();
        check::<24>();
        check::<72>();
    }
}
