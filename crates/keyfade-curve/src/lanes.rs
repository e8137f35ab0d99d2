//! Eight independent operations at once, one in each lane of a vector.
//!
//! This file is the boundary: values cross it in blst's form, and every result equals blst's. Each call
//! accepts any length, and wipes its buffers, its stack and the vector registers.
#![cfg_attr(
    not(any(test, ifma, feature = "portable-lanes")),
    allow(dead_code, reason = "there is no vector type")
)]

mod field;
mod group;
#[cfg(ifma)]
pub(crate) mod ifma;
mod linear;
mod montgomery;
mod packed;
mod pairing;
mod point;
#[cfg(any(test, feature = "portable-lanes"))]
pub(crate) mod portable;
mod sums;
mod table;
#[cfg(test)]
mod tests;
mod tower;
mod vector;

use std::marker::PhantomData;

use keyfade_core::with_wiped_stack_of;
pub(crate) use table::{Table, Term};
pub(crate) use vector::WIDTH;

use self::field::Coordinate;
use self::group::Group;
use self::packed::Packed;
use self::point::Projective;
use self::tower::Fp12;
use self::vector::Vector;
use crate::{Affine, Fp, Fp2, G1Affine, G2Affine, Gt, Point, Scalar};

/// The most stack that a call on a curve uses. A test checks both figures.
const CURVE_STACK: usize = 128 * 1024;
/// The same for pairings and GT.
const GT_STACK: usize = 192 * 1024;

/// What the lanes do on one curve. Slices that are passed together have one length.
///
/// These are trait objects so that only this crate compiles the arithmetic, with its own optimisation.
pub trait CurveLanes<F>: Sync {
    /// Replaces each element by a square root, or by something else if it has none.
    fn square_roots(&self, elements: &mut [F]);
    fn check_subgroup(&self, points: &[Affine<F>], are_members: &mut [bool]);
    fn mul_each(&self, points: &mut [Point<F>], scalars: &[Scalar]);
    /// Rearranges a fixed base's table.
    fn table(&self, entries: &[Affine<F>]) -> Table;
    /// Adds each table's base, times its i-th scalar, to the i-th sum.
    fn add_multiples(&self, sums: &mut [Affine<F>], terms: &[Term<'_>]);
    /// Sum i takes every eighth point, from point i on.
    fn sum_columns(&self, points: &[Affine<F>]) -> [Point<F>; WIDTH];
    fn sum_of_products_vartime(&self, points: &[Affine<F>], scalars: &[Scalar]) -> Point<F>;
}

pub(crate) trait Lanes: CurveLanes<Fp> + CurveLanes<Fp2> {
    /// Sets each value to its product of pairings, before the final exponentiation.
    fn miller_loops(&self, values: &mut [Gt], products: &[&[(G1Affine, G2Affine)]]);
    fn final_exponentiations(&self, values: &mut [Gt]);
    fn pow_each(&self, bases: &mut [Gt], exponents: &[Scalar]);
    fn gt_table(&self, entries: &[Gt]) -> Table;
    /// Sets each power to the table's base to its exponent.
    fn gt_powers(&self, powers: &mut [Gt], term: Term<'_>);
}

/// The lanes, over one type of vector.
struct Engine<V>(PhantomData<fn() -> V>);

impl<V: Vector> Engine<V> {
    const NEW: Self = Self(PhantomData);

    fn wiped<const STACK: usize, T>(work: impl FnOnce() -> T) -> T {
        let result = with_wiped_stack_of::<STACK, T>(work);
        V::wipe_registers();
        result
    }
}

macro_rules! curve_lanes {
    ($scalar:ty, $lanes:ty) => {
        impl<V: Vector> CurveLanes<$scalar> for Engine<V> {
            fn square_roots(&self, elements: &mut [$scalar]) {
                Self::wiped::<CURVE_STACK, _>(|| {
                    for elements in elements.chunks_mut(WIDTH) {
                        <$lanes>::pack(elements).square_root().unpack(elements);
                    }
                });
            }

            fn check_subgroup(&self, points: &[Affine<$scalar>], are_members: &mut [bool]) {
                Self::wiped::<CURVE_STACK, _>(|| {
                    for (points, out) in points.chunks(WIDTH).zip(are_members.chunks_mut(WIDTH)) {
                        let points = Projective::<$lanes>::from_affine(&Packed::pack(points));
                        let mask = points.is_in_subgroup().store().0;
                        out.iter_mut().zip(mask).for_each(|(out, mask)| *out = mask != 0);
                    }
                });
            }

            fn mul_each(&self, points: &mut [Point<$scalar>], scalars: &[Scalar]) {
                Self::wiped::<CURVE_STACK, _>(|| {
                    for (points, scalars) in points.chunks_mut(WIDTH).zip(scalars.chunks(WIDTH)) {
                        let bases = Projective::<$lanes>::from_jacobian(points);
                        bases.times_each(scalars).write_jacobian(points);
                    }
                });
            }

            fn table(&self, entries: &[Affine<$scalar>]) -> Table {
                Self::wiped::<CURVE_STACK, _>(|| Table::new::<point::Affine<$lanes>, _>(entries))
            }

            fn add_multiples(&self, sums: &mut [Affine<$scalar>], terms: &[Term<'_>]) {
                Self::wiped::<CURVE_STACK, _>(|| table::add_multiples::<$lanes>(sums, terms));
            }

            fn sum_columns(&self, points: &[Affine<$scalar>]) -> [Point<$scalar>; WIDTH] {
                Self::wiped::<CURVE_STACK, _>(|| sums::sum_columns::<$lanes>(points))
            }

            fn sum_of_products_vartime(
                &self,
                points: &[Affine<$scalar>],
                scalars: &[Scalar],
            ) -> Point<$scalar> {
                Self::wiped::<CURVE_STACK, _>(|| sums::sum_of_products::<$lanes>(points, scalars))
            }
        }
    };
}
curve_lanes!(Fp, linear::Fp<V>);
curve_lanes!(Fp2, field::Fp2<V>);

impl<V: Vector> Lanes for Engine<V> {
    fn miller_loops(&self, values: &mut [Gt], products: &[&[(G1Affine, G2Affine)]]) {
        Self::wiped::<GT_STACK, _>(|| {
            for (values, products) in values.chunks_mut(WIDTH).zip(products.chunks(WIDTH)) {
                pairing::miller_loops::<V>(products).unpack(values);
            }
        });
    }

    fn final_exponentiations(&self, values: &mut [Gt]) {
        Self::wiped::<GT_STACK, _>(|| {
            for values in values.chunks_mut(WIDTH) {
                let mut packed = Fp12::<V>::pack(values);
                pairing::final_exponentiation(&mut packed);
                packed.unpack(values);
            }
        });
    }

    fn pow_each(&self, bases: &mut [Gt], exponents: &[Scalar]) {
        Self::wiped::<GT_STACK, _>(|| {
            for (bases, exponents) in bases.chunks_mut(WIDTH).zip(exponents.chunks(WIDTH)) {
                Fp12::<V>::pack(bases).times_each(exponents).unpack(bases);
            }
        });
    }

    fn gt_table(&self, entries: &[Gt]) -> Table {
        Self::wiped::<GT_STACK, _>(|| Table::new::<Fp12<V>, _>(entries))
    }

    fn gt_powers(&self, powers: &mut [Gt], term: Term<'_>) {
        Self::wiped::<GT_STACK, _>(|| table::powers::<V>(powers, term));
    }
}
