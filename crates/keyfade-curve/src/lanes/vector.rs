//! The vector instructions that all lanes arithmetic is written in.

use std::ops::{Deref, DerefMut};

/// How many independent values one vector holds.
pub(crate) const WIDTH: usize = 8;

/// A vector in memory.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub(super) struct Words(pub(super) [u64; WIDTH]);

/// Eight 64-bit integers. Arithmetic wraps, and no operation's time depends on its operands.
///
/// A *mask* has all bits of a lane set, or none.
pub(super) trait Vector: Copy + 'static {
    /// Runs `work` in a function of its own that may use this type's instructions. See [`outlined`].
    fn outlined<T>(work: impl FnOnce() -> T) -> T;
    fn wipe_registers();

    fn splat(value: u64) -> Self;
    fn load(words: &Words) -> Self;
    fn store(self) -> Words;

    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn and(self, other: Self) -> Self;
    fn or(self, other: Self) -> Self;
    fn shift_left(self, bits: u32) -> Self;
    /// Shifts in copies of the sign bit.
    fn shift_right(self, bits: u32) -> Self;
    /// Adds the low half of the 104-bit product of the low 52 bits of `a` and `b`.
    fn add_low_product(self, a: Self, b: Self) -> Self;
    /// Adds the high half of that product.
    fn add_high_product(self, a: Self, b: Self) -> Self;

    /// The mask of the lanes that are equal.
    fn equals(self, other: Self) -> Self;
    /// Takes `set` where this mask is set, and `clear` elsewhere.
    fn select(self, set: Self, clear: Self) -> Self;
    /// Picks one of the 16 lanes of `low` and `high` by the low four bits of each of these lanes.
    fn pick(self, low: Self, high: Self) -> Self;

    #[inline(always)]
    fn from_fn(value: impl FnMut(usize) -> u64) -> Self {
        Self::load(&Words(std::array::from_fn(value)))
    }

    /// The mask of the lanes that have `bit` set.
    #[inline(always)]
    fn has_bit(self, bit: u32) -> Self {
        self.and(Self::splat(1 << bit)).equals(Self::splat(1 << bit))
    }
}

/// Compiles a function's body once for each vector type, with that type's instructions.
///
/// Only what is inlined into such a body gets the instructions, so every function that handles a
/// vector is either outlined or `#[inline(always)]`. Forgetting that costs speed, never correctness.
macro_rules! outlined {
    ($vector:ty, $body:expr) => {
        <$vector as $crate::lanes::vector::Vector>::outlined(
            #[inline(always)]
            || $body,
        )
    };
}
pub(super) use outlined;

/// Swaps the rows and columns of an 8 by 8 matrix.
#[inline(always)]
pub(super) fn transpose<V: Vector>(mut rows: [V; WIDTH]) -> [V; WIDTH] {
    const ROUNDS: [[Words; 2]; 3] = [
        [Words([0, 8, 2, 10, 4, 12, 6, 14]), Words([1, 9, 3, 11, 5, 13, 7, 15])],
        [Words([0, 1, 8, 9, 4, 5, 12, 13]), Words([2, 3, 10, 11, 6, 7, 14, 15])],
        [Words([0, 1, 2, 3, 8, 9, 10, 11]), Words([4, 5, 6, 7, 12, 13, 14, 15])],
    ];
    for (round, picks) in ROUNDS.iter().enumerate() {
        let (before, step) = (rows, 1 << round);
        for (i, row) in rows.iter_mut().enumerate() {
            *row = V::load(&picks[i >> round & 1]).pick(before[i & !step], before[i | step]);
        }
    }
    rows
}

/// Vectors on the heap, wiped on drop. `Zeroizing` would write them one word at a time.
pub(super) struct Scratch<T: Copy>(Vec<T>);

impl<T: Copy> Scratch<T> {
    /// The exact length means that no reallocation leaves a copy behind.
    pub(super) fn new(values: impl ExactSizeIterator<Item = T>) -> Self {
        let mut all = Vec::with_capacity(values.len());
        all.extend(values);
        Self(all)
    }
}

impl<T: Copy> Deref for Scratch<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T: Copy> DerefMut for Scratch<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

impl<T: Copy> Drop for Scratch<T> {
    fn drop(&mut self) {
        self.0.clear();
        let memory = self.0.spare_capacity_mut();
        memory.fill(std::mem::MaybeUninit::zeroed());
        zeroize::optimization_barrier(memory);
    }
}
