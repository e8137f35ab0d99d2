//! The optimal ate pairing, with a separate product of pairings in each lane.
//!
//! A Miller loop's result differs from blst's by a factor in a subfield. The final exponentiation, ours
//! or blst's, removes that factor, so pairings agree byte for byte.

use super::field::{Coordinate, Fp2};
use super::group::Group;
use super::linear::{Extension, Fp, Linear};
use super::packed::Packed;
use super::point::{Affine, Projective};
use super::tower::{Fp12, Line};
use super::vector::{Scratch, Vector, WIDTH, outlined};
use crate::digits::CURVE_PARAMETER;
use crate::{G1Affine, G2Affine};

/// One pair of each lane's product, as the loop advances.
#[derive(Clone, Copy)]
struct Pair<V> {
    p: Affine<Fp<V>>,
    q: Affine<Fp2<V>>,
    multiple: Projective<Fp2<V>>,
    /// The lanes that have no pair here, or one with the identity. Their lines are replaced by one.
    is_absent: V,
}

/// The Miller loops of one to eight products. The pairs of a product share their squarings.
pub(super) fn miller_loops<V: Vector>(products: &[&[(G1Affine, G2Affine)]]) -> Fp12<V> {
    let longest = products.iter().map(|pairs| pairs.len()).max().unwrap_or(0);
    let mut pairs = Scratch::new((0..longest).map(|index| {
        let pair = |lane: usize| products.get(lane)?.get(index).copied();
        Pair::<V>::new(std::array::from_fn(|lane| pair(lane).unwrap_or_default()))
    }));
    let mut value = Fp12::one();
    for bit in (0..CURVE_PARAMETER.ilog2()).rev() {
        value = value.square();
        for pair in pairs.iter_mut() {
            value = value.mul_by_line(&pair.double());
            if CURVE_PARAMETER >> bit & 1 == 1 {
                value = value.mul_by_line(&pair.add());
            }
        }
    }
    // The curve's true parameter, x, is negative.
    value.conjugate()
}

/// Raises to the power 3(p^12 - 1)/r, as blst does.
///
/// The hard part is (x - 1)^2 (x + p)(x^2 + p^2 - 1) + 3 (Hayashida, Hayasaka and Teruya, ePrint
/// 2020/875). `times_parameter` raises to the power -x, and conjugation inverts.
pub(super) fn final_exponentiation<V: Vector>(value: &mut Fp12<V>) {
    *value = value.invert().mul(&value.conjugate());
    *value = value.frobenius().frobenius().mul(value);
    let mut power = *value;
    for _ in 0..2 {
        power = power.times_parameter().mul(&power);
    }
    power = power.times_parameter().conjugate().mul(&power.frobenius());
    let rest = power.frobenius().frobenius().mul(&power.conjugate());
    power = power.times_parameter().times_parameter().mul(&rest);
    *value = value.cyclotomic_square().mul(value).mul(&power);
}

impl<V: Vector> Pair<V> {
    fn new(pairs: [(G1Affine, G2Affine); WIDTH]) -> Self {
        let p = Affine::<Fp<V>>::pack(&pairs.map(|(p, _)| p));
        let q = Affine::<Fp2<V>>::pack(&pairs.map(|(_, q)| q));
        let is_absent = outlined!(V, p.y.is_zero().or(q.y.is_zero()));
        Self { p, q, multiple: Projective::from_affine(&q), is_absent }
    }

    /// Doubles the multiple, and returns its tangent.
    fn double(&mut self) -> Line<V> {
        outlined!(V, {
            let rise = self.multiple.x.square().times(3);
            let (twice, constant, run) = self.multiple.double_with_tangent();
            self.multiple = twice;
            self.line(&constant, &rise, &run)
        })
    }

    /// Adds q to the multiple, and returns the line through both.
    fn add(&mut self) -> Line<V> {
        outlined!(V, {
            let (Projective { x, y, z }, q) = (&self.multiple, &self.q);
            let (rise, run) = (*y - q.y.mul(z), *x - q.x.mul(z));
            self.multiple = self.multiple.add_affine(q);
            self.line(&(rise.mul(&q.x) - run.mul(&q.y)), &rise, &run)
        })
    }

    /// A line of the twist with slope `rise / run`, untwisted and evaluated at p.
    fn line(&self, constant: &Fp2<V>, rise: &Fp2<V>, run: &Fp2<V>) -> Line<V> {
        outlined!(V, {
            let mut line = Extension([*constant, rise.scale(&-self.p.x), run.scale(&self.p.y)]);
            line.assign(self.is_absent, &Extension([Fp2::one(), Fp2::zeroed(), Fp2::zeroed()]));
            line.0
        })
    }
}
