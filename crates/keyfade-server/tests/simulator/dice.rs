//! Seeded choices.

use keyfade_core::{Entropy, hash};

pub(crate) struct Dice(Entropy);

impl Dice {
    pub(crate) fn new(seed: u64) -> Self {
        Self(Entropy::from_seed(&hash::short("simulator", &[&seed.to_be_bytes()])))
    }

    pub(crate) fn below(&mut self, bound: u64) -> u64 {
        u64::from_be_bytes(*self.0.draw()) % bound
    }

    pub(crate) fn one_in(&mut self, count: u64) -> bool {
        self.below(count) == 0
    }

    pub(crate) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }

    /// Below one of the bounds, so that short and long times are both common.
    pub(crate) fn below_any(&mut self, bounds: &[u64]) -> u64 {
        let bound = self.pick(bounds);
        self.below(bound)
    }

    pub(crate) fn entropy(&mut self) -> Entropy {
        self.0.split()
    }
}
