//! The target group of pairings, written multiplicatively.

use std::ops::Mul;
use std::sync::LazyLock;

use blst::blst_fp12;
use subtle::{Choice, ConditionallySelectable};
use zeroize::Zeroizing;

use crate::digits::{Digit, ROW_LEN, WINDOWS, in_curve_parameter, recode};
use crate::lanes::WIDTH;
use crate::lazy_table::{LazyTable, odd_multiples};
use crate::scan::{self, Limbs};
use crate::{G1, G2, Scalar, backend, bare_pairing};

/// The fewest powers that go to the lanes.
const SHORTEST_BATCH: usize = 3;

/// An element of GT. The default is one.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(transparent)]
pub struct Gt(pub(crate) blst_fp12);

impl Gt {
    pub const LEN: usize = 576;

    /// Raises each base to its exponent.
    pub fn pow_each(bases: &mut [Self], exponents: &[Scalar]) {
        assert_eq!(bases.len(), exponents.len());
        match backend::lanes(bases.len(), SHORTEST_BATCH) {
            Some(lanes) => lanes.pow_each(bases, exponents),
            None => bases.iter_mut().zip(exponents).for_each(|(base, &by)| *base = base.pow(by)),
        }
    }

    /// The Frobenius map raises to the power x, so four short exponents share their squarings.
    pub fn pow(self, exponent: Scalar) -> Self {
        let (mut table, mut base) = ([Self::default(); 16], self);
        for bit in [1, 2, 4, 8] {
            table[bit] = base;
            (1..bit).for_each(|lower| table[bit + lower] = table[lower] * base);
            // SAFETY: both pointers come from references of the right types.
            unsafe {
                blst::blst_fp12_frobenius_map(&mut base.0, &table[bit].0, 1);
                blst::blst_fp12_conjugate(&mut base.0);
            }
        }
        let (digits, mut power, mut entry) = (in_curve_parameter(exponent), Self::default(), base);
        for bit in (0..64).rev() {
            let index = digits.iter().rev().fold(0, |index, digit| 2 * index + (digit >> bit & 1));
            scan::select(&mut entry, &table, index as u8);
            power.square();
            power.mul_assign(&entry);
        }
        power
    }

    pub fn is_one(self) -> bool {
        self == Self::default()
    }

    pub fn to_bytes(self) -> Zeroizing<[u8; Self::LEN]> {
        let mut bytes = Zeroizing::new([0; Self::LEN]);
        // SAFETY: blst writes twelve coordinates of 48 bytes.
        unsafe { blst::blst_bendian_from_fp12(bytes.as_mut_ptr(), &self.0) };
        bytes
    }

    /// Accepts only the canonical encoding of an element of GT.
    pub fn from_bytes(bytes: &[u8; Self::LEN]) -> Option<Self> {
        let mut value = Self::default();
        for (i, coordinate) in bytes.chunks(48).enumerate() {
            let target = &mut value.0.fp6[i / 2 % 2].fp2[i / 4].fp[i % 2];
            // SAFETY: blst reads 48 bytes.
            unsafe { blst::blst_fp_from_bendian(target, coordinate.as_ptr()) };
        }
        // SAFETY: the pointer comes from a reference of the right type.
        let in_group = unsafe { blst::blst_fp12_in_group(&value.0) };
        (in_group && *value.to_bytes() == *bytes).then_some(value)
    }

    /// The Frobenius map multiplies each coefficient in Fp2 by a constant. These are the constants.
    pub(crate) fn frobenius_factors() -> Self {
        let (mut ones, mut factors) = (Self::default(), Self::default());
        let one = ones.0.fp6[0].fp2[0];
        ones.0.fp6.iter_mut().for_each(|half| half.fp2.fill(one));
        // SAFETY: both pointers come from references of the right types.
        unsafe { blst::blst_fp12_frobenius_map(&mut factors.0, &ones.0, 1) };
        factors
    }

    pub(crate) fn mul_assign(&mut self, other: &Self) {
        let this = &raw mut self.0;
        // SAFETY: blst lets the output be one of the inputs.
        unsafe { blst::blst_fp12_mul(this, this, &other.0) };
    }

    fn square(&mut self) {
        let this = &raw mut self.0;
        // SAFETY: blst lets the output be the input.
        unsafe { blst::blst_fp12_cyclotomic_sqr(this, this) };
    }

    fn look_up(&mut self, row: &[Self], digit: Digit) {
        scan::select(self, row, digit.index);
        // In GT the inverse is the conjugate.
        let mut inverse = *self;
        // SAFETY: the pointer comes from a reference of the right type.
        unsafe { blst::blst_fp12_conjugate(&mut inverse.0) };
        let negative = Choice::from(u8::from(digit.negative));
        for (limb, other) in self.limbs_mut().iter_mut().zip(inverse.limbs()) {
            limb.conditional_assign(other, negative);
        }
    }
}

impl Mul for Gt {
    type Output = Self;

    fn mul(mut self, other: Self) -> Self {
        self.mul_assign(&other);
        self
    }
}

/// A public element of GT, with a table that appears once it pays for itself.
pub struct FixedGt {
    base: Gt,
    table: LazyTable<Gt>,
}

impl FixedGt {
    pub fn new(base: Gt) -> Self {
        Self { base, table: LazyTable::default() }
    }

    /// Builds the table now.
    pub fn precompute(&self) {
        self.table.force(|| self.build_table());
    }

    /// Builds now the tables that batches use.
    pub fn precompute_for_batches(&self) {
        self.precompute();
        self.pow_many(&[Scalar::from(1); WIDTH]);
    }

    /// The base to the power of each exponent.
    pub fn pow_many(&self, exponents: &[Scalar]) -> Zeroizing<Vec<Gt>> {
        let mut powers = Zeroizing::new(vec![self.base; exponents.len()]);
        if let Some(lanes) = backend::lanes(powers.len(), SHORTEST_BATCH) {
            let rearrange = |entries: &[_]| lanes.gt_table(entries);
            match self.table.get_for_lanes(powers.len(), || self.build_table(), rearrange) {
                Some(table) => lanes.gt_powers(&mut powers, (table, exponents)),
                None => lanes.pow_each(&mut powers, exponents),
            }
            return powers;
        }
        let Some(table) = self.table.get(powers.len(), || self.build_table()) else {
            Gt::pow_each(&mut powers, exponents);
            return powers;
        };
        let digits = Zeroizing::new(exponents.iter().copied().map(recode).collect::<Vec<_>>());
        let mut entry = Gt::default();
        for (window, row) in table.chunks(ROW_LEN).enumerate() {
            for (power, digits) in powers.iter_mut().zip(digits.iter()) {
                if window == 0 {
                    power.look_up(row, digits[window]);
                } else {
                    entry.look_up(row, digits[window]);
                    power.mul_assign(&entry);
                }
            }
        }
        powers
    }

    fn build_table(&self) -> Vec<Gt> {
        odd_multiples(self.base, WINDOWS, ROW_LEN, |a, b| *a * *b)
    }
}

/// The pairing of the two generators, with one table for the whole process.
pub fn gt_generator() -> &'static FixedGt {
    static GENERATOR: LazyLock<FixedGt> = LazyLock::new(|| {
        FixedGt::new(bare_pairing(&G1::generator().to_affine(), &G2::generator().to_affine()))
    });
    &GENERATOR
}

// SAFETY: the type is an array of limbs.
unsafe impl Limbs for Gt {}
// Wiping writes the default, one, which overwrites a secret as well as zeros would.
impl zeroize::DefaultIsZeroes for Gt {}
crate::redacted_debug!(Gt);
crate::redacted_debug!(FixedGt);
