//! Multiplication of fixed bases by secret scalars, with the tables and digits of [`crate::digits`].

use keyfade_core::taint::declassify;
use zeroize::Zeroizing;

use super::linear::{Fp, LIMBS};
use super::packed::Packed;
use super::point::{Affine, Curve, Projective};
use super::tower::Fp12;
use super::vector::{Scratch, Vector, WIDTH, Words, outlined};
use crate::digits::{Digit, ROW_LEN, WINDOWS, recode};
use crate::scan::Limbs;
use crate::{Gt, Scalar};

/// Below this many vectors, an inversion for each window costs more than affine additions save.
const SMALLEST_AFFINE_BATCH: usize = 24;

/// One limb of each entry of a row.
type LimbOfRow = [Words; ROW_LEN / WIDTH];

/// A fixed base's multiples: by window, then by coefficient, then by limb. Registers can then hold one
/// limb of a whole row, and each lane picks its own entry from them, so no address is secret.
pub struct Table(Vec<LimbOfRow>);

/// A table, and a scalar for each sum.
pub(crate) type Term<'a> = (&'a Table, &'a [Scalar]);

impl Table {
    pub(super) fn new<P: Packed, T: Limbs>(entries: &[T]) -> Self {
        let row_len = P::COEFFICIENTS * LIMBS;
        let mut table = vec![LimbOfRow::default(); WINDOWS * row_len];
        for (row, entries) in table.chunks_mut(row_len).zip(entries.chunks(ROW_LEN)) {
            for (place, entries) in entries.chunks(WIDTH).enumerate() {
                let packed = P::pack(entries);
                let limbs = packed.coefficients().iter().flat_map(|coefficient| &coefficient.limbs);
                row.iter_mut().zip(limbs).for_each(|(out, limb)| out[place] = limb.store());
            }
        }
        Self(table)
    }

    /// The entries for one window of one to eight scalars. Spare lanes repeat the last.
    fn look_up<P: Packed>(&self, window: usize, digits: &[[Digit; WINDOWS]]) -> P {
        outlined!(P::Vector, {
            let index = P::Vector::from_fn(|lane| {
                let digit = digits[lane.min(digits.len() - 1)][window];
                u64::from(digit.index) | u64::from(digit.negative) << 6
            });
            let (is_odd_quarter, is_upper_half) = (index.has_bit(4), index.has_bit(5));
            let row = self.0[window * P::COEFFICIENTS * LIMBS..].as_chunks::<LIMBS>().0;
            let mut entry = P::zeroed();
            for (coefficient, stored) in entry.coefficients_mut().iter_mut().zip(row) {
                let mut limbs = [index; LIMBS];
                for (limb, stored) in limbs.iter_mut().zip(stored) {
                    let mut quarters = [index; 4];
                    for (quarter, [low, high]) in quarters.iter_mut().zip(stored.as_chunks().0) {
                        *quarter = index.pick(Vector::load(low), Vector::load(high));
                    }
                    let [a, b, c, d] = quarters;
                    *limb = is_upper_half
                        .select(is_odd_quarter.select(d, c), is_odd_quarter.select(b, a));
                }
                *coefficient = Fp::new(limbs, 1);
            }
            entry.negate_upper_half(index.has_bit(6));
            entry
        })
    }
}

crate::redacted_debug!(Table);

/// Sets each power to the table's base to its exponent.
pub(super) fn powers<V: Vector>(powers: &mut [Gt], (table, exponents): Term<'_>) {
    for (powers, digits) in powers.chunks_mut(WIDTH).zip(digits_of(exponents).chunks(WIDTH)) {
        let mut power = table.look_up::<Fp12<V>>(0, digits);
        (1..WINDOWS).for_each(|window| power = power.mul(&table.look_up(window, digits)));
        power.unpack(powers);
    }
}

/// Adds each table's base, times its i-th scalar, to the i-th sum.
pub(super) fn add_multiples<C: Curve>(sums: &mut [crate::Affine<C::Scalar>], terms: &[Term<'_>]) {
    let is_large = sums.len() >= SMALLEST_AFFINE_BATCH * WIDTH;
    let results = is_large.then(|| add_in_affine::<C>(sums, terms)).flatten();
    let results = results.unwrap_or_else(|| add_in_projective(sums, terms));
    results.iter().zip(sums.chunks_mut(WIDTH)).for_each(|(result, sums)| result.unpack(sums));
}

fn add_in_projective<C: Curve>(
    offsets: &[crate::Affine<C::Scalar>],
    terms: &[Term<'_>],
) -> Scratch<Affine<C>> {
    let start = |offsets| Projective::<C>::from_affine(&Affine::pack(offsets));
    let mut sums = Scratch::new(offsets.chunks(WIDTH).map(start));
    for (table, scalars) in terms {
        let digits = digits_of(scalars);
        for window in 0..WINDOWS {
            for (sum, digits) in sums.iter_mut().zip(digits.chunks(WIDTH)) {
                *sum = sum.add_affine(&table.look_up(window, digits));
            }
        }
    }
    Scratch::new(sums.iter().map(|Projective { x, y, z }| {
        let inverse = z.invert();
        Affine { x: x.mul(&inverse), y: y.mul(&inverse) }
    }))
}

/// Advances all sums together, with one inversion for each window.
///
/// Gives `None` if an addition meets equal x coordinates, or if only some offsets are the identity.
fn add_in_affine<C: Curve>(
    offsets: &[crate::Affine<C::Scalar>],
    terms: &[Term<'_>],
) -> Option<Scratch<Affine<C>>> {
    let identities = offsets.iter().filter(|offset| offset.is_identity()).count();
    let mut is_empty = identities == offsets.len();
    // Each addition raises the weight of x by 2, and that of two whole terms is safe.
    if (identities > 0 && !is_empty) || terms.len() > 2 {
        return None;
    }
    let mut sums = Scratch::new(offsets.chunks(WIDTH).map(Affine::<C>::pack));
    let mut entries = Scratch::new(sums.iter().map(|_| Affine::<C>::zeroed()));
    let mut products = Scratch::new(sums.iter().map(|_| C::zeroed()));
    for (table, scalars) in terms {
        let digits = digits_of(scalars);
        for window in 0..WINDOWS {
            for (entry, digits) in entries.iter_mut().zip(digits.chunks(WIDTH)) {
                *entry = table.look_up(window, digits);
            }
            match std::mem::take(&mut is_empty) {
                true => sums.copy_from_slice(&entries),
                false => add_each(&mut sums, &entries, &mut products)?,
            }
        }
    }
    Some(sums)
}

/// Affine additions with Montgomery's trick, for which `products` is the scratch space.
fn add_each<C: Curve>(
    sums: &mut [Affine<C>],
    terms: &[Affine<C>],
    products: &mut [C],
) -> Option<()> {
    outlined!(C::Vector, {
        let mut product = C::one();
        for ((sum, term), before) in sums.iter().zip(terms).zip(&mut *products) {
            *before = product;
            product = before.mul(&(term.x - sum.x));
        }
        // With secret random scalars, no x coordinates are equal.
        if declassify(product.is_zero().store().0) != [0; WIDTH] {
            return None;
        }
        let mut inverse = product.invert();
        for ((sum, term), before) in sums.iter_mut().zip(terms).zip(&*products).rev() {
            let rise = before.mul(&(term.y - sum.y));
            let slope = rise.mul(&inverse);
            inverse = inverse.mul(&(term.x - sum.x));
            sum.x = slope.square() - sum.x - term.x;
            sum.y = slope.mul(&(term.x - sum.x)) - term.y;
        }
        Some(())
    })
}

fn digits_of(scalars: &[Scalar]) -> Zeroizing<Vec<[Digit; WINDOWS]>> {
    Zeroizing::new(scalars.iter().copied().map(recode).collect())
}
