//! Constant-time multiplication of many public points by secret scalars.

use zeroize::Zeroizing;

use crate::batch::Batch;
use crate::digits::recode_in;
use crate::field::Field;
use crate::fixed_base::look_up;
use crate::lanes::{CurveLanes, WIDTH};
use crate::lazy_table::odd_multiples;
use crate::{Affine, Point, Scalar};

const WINDOW_BITS: usize = 4;
const WINDOWS: usize = 256 / WINDOW_BITS;
const ROW_LEN: usize = 1 << (WINDOW_BITS - 1);
const SMALLEST_FOR_LANES: usize = 3;

/// A point with a table small enough to keep by the thousand: 49 kB in G1.
pub struct SmallBase<F>(Vec<Affine<F>>);

impl<F: Field> SmallBase<F> {
    pub fn new(base: Point<F>) -> Self {
        Self(Point::to_affine_many(&odd_multiples(base, WINDOWS, ROW_LEN, |a, b| *a + *b)))
    }

    pub fn mul(&self, scalar: Scalar) -> Point<F> {
        let mut term = Affine::default();
        let rows = self.0.chunks(ROW_LEN).zip(recode_in::<WINDOW_BITS, WINDOWS>(scalar));
        rows.fold(Point::default(), |sum, (row, digit)| {
            look_up(&mut term, row, digit);
            sum + term
        })
    }

    /// Each base times its scalar.
    pub fn mul_each(bases: &[&Self], scalars: &[Scalar]) -> Vec<Point<F>> {
        assert_eq!(bases.len(), scalars.len());
        match F::lanes(bases.len(), SMALLEST_FOR_LANES) {
            Some(lanes) => Self::mul_in_lanes(lanes, bases, scalars),
            None => bases.iter().zip(scalars).map(|(base, &scalar)| base.mul(scalar)).collect(),
        }
    }

    /// Each base times `scalar`. All sums advance together, and share one inversion per window.
    pub fn mul_all(bases: &[&Self], scalar: Scalar) -> Vec<Affine<F>> {
        if let Some(lanes) = F::lanes(bases.len(), SMALLEST_FOR_LANES) {
            let scalars = Zeroizing::new(vec![scalar; bases.len()]);
            return Point::to_affine_many(&Self::mul_in_lanes(lanes, bases, &scalars));
        }
        let mut batch = Batch::new(bases.len());
        let mut sums = vec![Affine::default(); bases.len()];
        let mut entries = Zeroizing::new(sums.clone());
        for (window, digit) in recode_in::<WINDOW_BITS, WINDOWS>(scalar).into_iter().enumerate() {
            for (entry, base) in entries.iter_mut().zip(bases) {
                look_up(entry, &base.0[window * ROW_LEN..][..ROW_LEN], digit);
            }
            if window == 0 {
                sums.copy_from_slice(&entries);
            } else if !batch.add(&mut sums, &entries) {
                return bases.iter().map(|base| base.mul(scalar).to_affine()).collect();
            }
        }
        sums
    }

    fn mul_in_lanes(
        lanes: &dyn CurveLanes<F>,
        bases: &[&Self],
        scalars: &[Scalar],
    ) -> Vec<Point<F>> {
        let mut entries = Zeroizing::new(vec![[Affine::default(); WIDTH]; WINDOWS]);
        let mut products = Vec::with_capacity(bases.len());
        for (bases, scalars) in bases.chunks(WIDTH).zip(scalars.chunks(WIDTH)) {
            for (lane, (base, &scalar)) in bases.iter().zip(scalars).enumerate() {
                let rows = base.0.chunks(ROW_LEN).zip(recode_in::<WINDOW_BITS, WINDOWS>(scalar));
                rows.zip(entries.iter_mut())
                    .for_each(|((row, digit), out)| look_up(&mut out[lane], row, digit));
            }
            products.extend(&lanes.sum_columns(entries.as_flattened())[..bases.len()]);
        }
        products
    }
}

crate::redacted_debug!(SmallBase<F>);
