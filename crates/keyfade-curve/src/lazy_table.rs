//! A fixed base's table, which a short-lived process never pays for.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::lanes::{self, WIDTH};

/// A table costs about as much as it saves over this many multiplications, or batches of eight.
const USES_BEFORE_TABLE: usize = 32;

#[derive(Default)]
pub(crate) struct LazyTable<T> {
    uses: AtomicUsize,
    entries: OnceLock<Vec<T>>,
    for_lanes: OnceLock<lanes::Table>,
}

impl<T> LazyTable<T> {
    /// Counts `uses` more multiplications, and returns the table if it is worth having by now.
    pub(crate) fn get(&self, uses: usize, build: impl FnOnce() -> Vec<T>) -> Option<&[T]> {
        let table = self.get_if_worthwhile(uses, build);
        if table.is_none() {
            self.uses.fetch_add(uses, Ordering::Relaxed);
        }
        table
    }

    /// Like [`Self::get`], for a batch of `len` on the lanes.
    pub(crate) fn get_for_lanes(
        &self,
        len: usize,
        build: impl FnOnce() -> Vec<T>,
        rearrange: impl FnOnce(&[T]) -> lanes::Table,
    ) -> Option<&lanes::Table> {
        let entries = self.get(len.div_ceil(WIDTH), build)?;
        Some(self.for_lanes.get_or_init(|| rearrange(entries)))
    }

    /// Like [`Self::get`], without counting.
    pub(crate) fn get_if_worthwhile(
        &self,
        uses: usize,
        build: impl FnOnce() -> Vec<T>,
    ) -> Option<&[T]> {
        let worthwhile = self.entries.get().is_some()
            || self.uses.load(Ordering::Relaxed) + uses >= USES_BEFORE_TABLE;
        worthwhile.then(|| &self.entries.get_or_init(build)[..])
    }

    pub(crate) fn force(&self, build: impl FnOnce() -> Vec<T>) {
        self.entries.get_or_init(build);
    }
}

/// Row i holds 1, 3, 5, ... times `base * (2 * row_len)^i`, in any group.
pub(crate) fn odd_multiples<T: Copy>(
    mut base: T,
    rows: usize,
    row_len: usize,
    add: impl Fn(&T, &T) -> T,
) -> Vec<T> {
    let mut table = Vec::with_capacity(rows * row_len);
    for _ in 0..rows {
        let double = add(&base, &base);
        let mut multiple = base;
        table.push(multiple);
        for _ in 1..row_len {
            multiple = add(&multiple, &double);
            table.push(multiple);
        }
        base = add(&multiple, &base);
    }
    table
}
