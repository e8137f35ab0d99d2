//! Constant-time multiplication of one public point by many secret scalars.

use std::sync::LazyLock;

use zeroize::Zeroizing;

use crate::batch::Batch;
use crate::digits::{Digit, ROW_LEN, WINDOWS, recode};
use crate::field::{Field, Fp, Fp2};
use crate::lanes::{CurveLanes, WIDTH};
use crate::lazy_table::{LazyTable, odd_multiples};
use crate::{Affine, G1, G2, Point, Scalar, scan};

/// Below this many scalars, an inversion per window costs more than affine additions save.
const SMALLEST_BATCH: usize = 6;
const SMALLEST_FOR_LANES: usize = 3;

pub type G1Base = FixedBase<Fp>;

/// The generator of G1, with one table for the whole process.
pub fn g1_generator() -> &'static G1Base {
    static GENERATOR: LazyLock<G1Base> = LazyLock::new(|| FixedBase::new(G1::generator()));
    &GENERATOR
}

/// The generator of G2, with one table for the whole process.
pub fn g2_generator() -> &'static FixedBase<Fp2> {
    static GENERATOR: LazyLock<FixedBase<Fp2>> = LazyLock::new(|| FixedBase::new(G2::generator()));
    &GENERATOR
}

/// A public point other than the identity, with a table that appears once it pays for itself.
pub struct FixedBase<F> {
    base: Point<F>,
    table: LazyTable<Affine<F>>,
}

impl<F: Field> FixedBase<F> {
    pub fn new(base: Point<F>) -> Self {
        Self { base, table: LazyTable::default() }
    }

    pub fn base(&self) -> Point<F> {
        self.base
    }

    /// Builds the table now.
    pub fn precompute(&self) {
        self.table.force(|| self.build_table());
    }

    /// Builds now the tables that batches use.
    pub fn precompute_for_batches(&self) {
        self.precompute();
        self.mul_many(&[Scalar::from(1); WIDTH]);
    }

    pub fn mul(&self, scalar: Scalar) -> Point<F> {
        let Some(table) = self.table.get(1, || self.build_table()) else {
            return self.base * scalar;
        };
        let mut term = Affine::default();
        let rows = table.chunks(ROW_LEN).zip(recode(scalar));
        rows.fold(Point::default(), |sum, (row, digit)| {
            look_up(&mut term, row, digit);
            sum + term
        })
    }

    pub fn mul_many(&self, scalars: &[Scalar]) -> Zeroizing<Vec<Affine<F>>> {
        Self::combine_many(None, &[(self, scalars)])
    }

    /// For each i, `offsets[i]` plus every base times its i-th scalar. All slices have one length.
    pub fn combine_many(
        offsets: Option<&[Affine<F>]>,
        terms: &[(&Self, &[Scalar])],
    ) -> Zeroizing<Vec<Affine<F>>> {
        let len = terms[0].1.len();
        assert!(terms.iter().all(|(_, scalars)| scalars.len() == len));
        assert!(offsets.is_none_or(|offsets| offsets.len() == len));

        let sums = match F::lanes(len, SMALLEST_FOR_LANES) {
            Some(lanes) => Some(Self::combine_in_lanes(lanes, offsets, terms, len)),
            None => Self::combine_in_affine(offsets, terms, len),
        };
        sums.unwrap_or_else(|| {
            let sums = (0..len).map(|i| {
                let offset = offsets.map_or_else(Point::default, |offsets| offsets[i].into());
                terms.iter().fold(offset, |sum, (base, scalars)| sum + base.mul(scalars[i]))
            });
            Zeroizing::new(Point::to_affine_many(&Zeroizing::new(sums.collect::<Vec<_>>())))
        })
    }

    fn combine_in_lanes(
        lanes: &dyn CurveLanes<F>,
        offsets: Option<&[Affine<F>]>,
        terms: &[(&Self, &[Scalar])],
        len: usize,
    ) -> Zeroizing<Vec<Affine<F>>> {
        let mut sums =
            Zeroizing::new(offsets.map_or_else(|| vec![Affine::default(); len], Vec::from));
        let mut with_tables = Vec::new();
        for &(base, scalars) in terms {
            let rearrange = |entries: &[_]| lanes.table(entries);
            if let Some(table) = base.table.get_for_lanes(len, || base.build_table(), rearrange) {
                with_tables.push((table, scalars));
                continue;
            }
            let mut products = Zeroizing::new(vec![base.base; len]);
            lanes.mul_each(&mut products, scalars);
            products
                .iter_mut()
                .zip(sums.iter())
                .for_each(|(product, &sum)| *product = *product + sum);
            sums = Zeroizing::new(Point::to_affine_many(&products));
        }
        if !with_tables.is_empty() {
            lanes.add_multiples(&mut sums, &with_tables);
        }
        sums
    }

    /// Advances all sums together, one window at a time. `None` leaves the work to the plain way.
    fn combine_in_affine(
        offsets: Option<&[Affine<F>]>,
        terms: &[(&Self, &[Scalar])],
        len: usize,
    ) -> Option<Zeroizing<Vec<Affine<F>>>> {
        if len < SMALLEST_BATCH || offsets.is_some_and(|all| all.iter().any(Affine::is_identity)) {
            return None;
        }
        let mut sums = offsets.map(|offsets| Zeroizing::new(offsets.to_vec()));
        let mut entries = Zeroizing::new(vec![Affine::default(); len]);
        let mut batch = Batch::new(len);
        for (base, scalars) in terms {
            let table = base.table.get_if_worthwhile(len, || base.build_table())?;
            let digits = Zeroizing::new(scalars.iter().copied().map(recode).collect::<Vec<_>>());
            for (window, row) in table.chunks(ROW_LEN).enumerate() {
                for (entry, digits) in entries.iter_mut().zip(digits.iter()) {
                    look_up(entry, row, digits[window]);
                }
                match &mut sums {
                    None => sums = Some(entries.clone()),
                    Some(sums) => batch.add(sums, &entries).then_some(())?,
                }
            }
        }
        sums
    }

    fn build_table(&self) -> Vec<Affine<F>> {
        Point::to_affine_many(&odd_multiples(self.base, WINDOWS, ROW_LEN, |a, b| *a + *b))
    }
}

#[inline]
pub(crate) fn look_up<F: Field>(out: &mut Affine<F>, row: &[Affine<F>], digit: Digit) {
    scan::select(out, row, digit.index);
    out.y.negate_if(digit.negative);
}

crate::redacted_debug!(FixedBase<F>);
