//! Vectors in plain Rust. They are far too slow to use, but let any processor test the lanes code,
//! and let valgrind check it for constant time.

use std::array::from_fn;
use std::hint::black_box;

use super::vector::{Vector, WIDTH, Words};
use super::{Engine, Lanes};

pub(crate) const LANES: &dyn Lanes = &Engine::<Portable>::NEW;

#[derive(Clone, Copy)]
pub(super) struct Portable([u64; WIDTH]);

/// Defines methods by what they do to one lane. Inlining them would take minutes to compile.
macro_rules! lane_by_lane {
    ($(fn $name:ident($($parameter:tt)*) |$lane:ident| $body:expr;)*) => {$(
        #[inline(never)]
        fn $name($($parameter)*) -> Self {
            Self(from_fn(|$lane| $body))
        }
    )*};
}

impl Vector for Portable {
    #[inline(never)]
    fn outlined<T>(work: impl FnOnce() -> T) -> T {
        work()
    }

    fn wipe_registers() {}

    fn store(self) -> Words {
        Words(self.0)
    }

    lane_by_lane! {
        fn splat(value: u64) |_i| value;
        fn load(words: &Words) |i| words.0[i];
        fn add(self, other: Self) |i| self.0[i].wrapping_add(other.0[i]);
        fn sub(self, other: Self) |i| self.0[i].wrapping_sub(other.0[i]);
        fn and(self, other: Self) |i| self.0[i] & other.0[i];
        fn or(self, other: Self) |i| self.0[i] | other.0[i];
        fn shift_left(self, bits: u32) |i| self.0[i] << bits;
        fn shift_right(self, bits: u32) |i| (self.0[i] as i64 >> bits) as u64;
        fn add_low_product(self, a: Self, b: Self) |i| self.0[i].wrapping_add(product(a.0[i], b.0[i]).0);
        fn add_high_product(self, a: Self, b: Self) |i| self.0[i].wrapping_add(product(a.0[i], b.0[i]).1);
        fn equals(self, other: Self) |i| equality_mask(self.0[i], other.0[i]);
        fn select(self, set: Self, clear: Self) |i| (self.0[i] & set.0[i]) | (!self.0[i] & clear.0[i]);
        fn pick(self, low: Self, high: Self) |i| scan(self.0[i] & 15, low.0.iter().chain(&high.0));
    }
}

/// The low and high halves of a 52-bit multiplication.
fn product(a: u64, b: u64) -> (u64, u64) {
    const LOW: u64 = (1 << 52) - 1;
    let product = u128::from(a & LOW) * u128::from(b & LOW);
    (product as u64 & LOW, (product >> 52) as u64)
}

fn equality_mask(a: u64, b: u64) -> u64 {
    black_box(u64::from(a == b)).wrapping_neg()
}

fn scan<'a>(wanted: u64, values: impl Iterator<Item = &'a u64>) -> u64 {
    (0..)
        .zip(values)
        .fold(0, |found, (index, value)| found | (value & equality_mask(index, wanted)))
}
