//! The lanes against blst. Every number's weight is checked throughout: see [`super::linear`].

mod batches;
mod bounds;
mod wiping;

use keyfade_core::Entropy;

use super::{Lanes, portable};
use crate::scan::Limbs;
use crate::{Field, Fp, Scalar};

/// The portable lanes, and any that this processor runs.
fn all_lanes() -> Vec<&'static dyn Lanes> {
    let mut all = vec![portable::LANES];
    #[cfg(ifma)]
    all.extend(super::ifma::detect());
    all
}

struct Random(Entropy);

impl Random {
    fn new(seed: usize) -> Self {
        Self(Entropy::from_seed(&[seed as u8; 32]))
    }

    fn scalar(&mut self) -> Scalar {
        Scalar::random(&mut self.0)
    }

    fn scalars(&mut self, len: usize) -> Vec<Scalar> {
        (0..len).map(|_| self.scalar()).collect()
    }

    fn word(&mut self) -> u64 {
        u64::from_le_bytes(*self.0.draw())
    }

    /// An element of Fp or of an extension.
    fn element<T: Limbs + Default>(&mut self) -> T {
        let mut element = T::default();
        for words in element.limbs_mut().chunks_mut(6) {
            words.copy_from_slice(Fp::from_bytes(&self.0.draw()).limbs());
        }
        element
    }

    fn member<F: Field>(&mut self) -> crate::Affine<F> {
        (crate::Point::generator() * self.scalar()).to_affine()
    }
}
