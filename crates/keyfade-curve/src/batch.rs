//! Affine arithmetic on many points at once, sharing one field inversion between them.

use keyfade_core::taint::declassify;
use zeroize::Zeroizing;

use crate::field::Field;
use crate::{Affine, Point};

/// Scratch space for inverting a fixed number of field elements.
pub(crate) struct Batch<F: Field> {
    values: Zeroizing<Vec<F>>,
    /// Running products of `values`, then their inverses.
    products: Zeroizing<Vec<F>>,
}

impl<F: Field> Batch<F> {
    pub(crate) fn new(len: usize) -> Self {
        let scratch = || Zeroizing::new(vec![F::default(); len]);
        Self { values: scratch(), products: scratch() }
    }

    /// Adds each term to its sum. No point may be the identity.
    ///
    /// Returns false, with the sums unchanged, if some pair has equal x coordinates. For secret
    /// random inputs that has negligible probability, so the caller may branch on it.
    #[must_use]
    pub(crate) fn add(&mut self, sums: &mut [Affine<F>], terms: &[Affine<F>]) -> bool {
        for ((run, sum), term) in self.values.iter_mut().zip(&*sums).zip(terms) {
            run.set_sub(&term.x, &sum.x);
        }
        if self.invert().is_none() {
            return false;
        }
        for ((slope, sum), term) in self.products.iter_mut().zip(sums).zip(terms) {
            sum.y.sub_assign(&term.y);
            // The slope is negated here; both formulas below allow for that.
            slope.mul_assign(&sum.y);
            sum.y.set_square(slope);
            sum.y.sub_assign(&sum.x);
            sum.x.set_sub(&sum.y, &term.x);
            sum.y.set_sub(&sum.x, &term.x);
            sum.y.mul_assign(slope);
            sum.y.sub_assign(&term.y);
        }
        true
    }

    pub(crate) fn values_mut(&mut self) -> &mut [F] {
        &mut self.values
    }

    /// Montgomery's trick: the inverses of `values`, unless one is zero. They stay in `products`.
    pub(crate) fn invert(&mut self) -> Option<&[F]> {
        let (values, products) = (&self.values[..], &mut self.products[..]);
        let Some(first) = values.first() else { return Some(products) };
        products[0] = *first;
        for i in 1..values.len() {
            let (done, rest) = products.split_at_mut(i);
            rest[0].set_mul(&done[i - 1], &values[i]);
        }
        let total = &products[values.len() - 1];
        // With secret random values this does not happen.
        if declassify(total.is_zero()) {
            return None;
        }
        let mut inverse = total.inverse();
        for i in (1..values.len()).rev() {
            let (before, rest) = products.split_at_mut(i);
            rest[0].set_mul(&inverse, &before[i - 1]);
            inverse.mul_assign(&values[i]);
        }
        products[0] = inverse;
        Some(products)
    }
}

impl<F: Field> Point<F> {
    /// Converts many points to affine coordinates for the price of one inversion.
    pub fn to_affine_many(points: &[Self]) -> Vec<Affine<F>> {
        let mut batch = Batch::new(points.len());
        for (value, point) in batch.values.iter_mut().zip(points) {
            *value = point.z;
        }
        if batch.invert().is_none() {
            return points.iter().map(|point| point.to_affine()).collect();
        }
        let scaled = points.iter().zip(batch.products.iter()).map(|(point, z_inverse)| {
            let mut affine = Affine::<F>::default();
            affine.y.set_square(z_inverse);
            affine.x.set_mul(&point.x, &affine.y);
            affine.y.mul_assign(z_inverse);
            affine.y.mul_assign(&point.y);
            affine
        });
        scaled.collect()
    }
}
