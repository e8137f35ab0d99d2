//! Fp6 = Fp2[v] / (v^3 - ξ) and Fp12 = Fp6[w] / (w^2 - v), as in blst.
//!
//! Functions on Fp12 take weights up to 2 and give weight 1, unless stated. A product is reduced once
//! for each coefficient, after all its additions.

use std::sync::LazyLock;

use super::field::{Coordinate, Fp2};
use super::linear::{Extension, Linear, Wide};
use super::packed::Packed;
use super::vector::{Vector, outlined};
use crate::Gt;

pub(super) type Fp12<V> = Extension<Fp6<V>, 2>;
type Fp6<V> = Extension<Fp2<V>, 3>;
type WideFp6<V> = Extension<Extension<Wide<V>, 2>, 3>;

/// The coefficients of 1, w^2 and w^3, which are all that a line has. Their weights are at most 64.
pub(super) type Line<V> = [Fp2<V>; 3];

/// ξ^(i * (p - 1)/6), as the coefficient of each w^i.
pub(super) static FROBENIUS_FACTORS: LazyLock<Gt> = LazyLock::new(Gt::frobenius_factors);

impl<V: Vector> Fp12<V> {
    pub(super) fn one() -> Self {
        let mut one = Self::zeroed();
        outlined!(V, one.0[0].0[0] = Fp2::one());
        one
    }

    pub(super) fn mul(&self, other: &Self) -> Self {
        outlined!(V, {
            let ([a, b], [c, d]) = (&self.0, &other.0);
            Self::from_karatsuba(&a.mul_wide(c), &b.mul_wide(d), &a.plus(b).mul_wide(&c.plus(d)))
        })
    }

    pub(super) fn mul_by_line(&self, [one, w2, w3]: &Line<V>) -> Self {
        outlined!(V, {
            let [a, b] = &self.0;
            let middle = a.plus(b).mul_wide_by_linear(one, &(*w2 + *w3));
            let [b0, b1, b2] = &b.0;
            let high = Extension([b2.mul_wide(&w3.times_xi()), b0.mul_wide(w3), b1.mul_wide(w3)]);
            Self::from_karatsuba(&a.mul_wide_by_linear(one, w2), &high, &middle)
        })
    }

    pub(super) fn square(&self) -> Self {
        outlined!(V, {
            let [a, b] = &self.0;
            let (cross, mixed) = (a.mul_wide(b), a.plus(b).mul_wide(&(*a + b.times_v())));
            Self([Fp6::reduce(&(mixed - cross - cross.times_v())), Fp6::reduce(&(cross + cross))])
        })
    }

    /// Granger and Scott's squaring (PKC 2010, section 3.2), for the cyclotomic subgroup. Gives weight 2.
    pub(super) fn cyclotomic_square(&self) -> Self {
        outlined!(V, {
            let [Extension([w0, w2, w4]), Extension([w1, w3, w5])] = &self.0;
            let [a, b, c] = [square_in_fp4(w0, w3), square_in_fp4(w1, w4), square_in_fp4(w2, w5)];
            Self([
                Extension([
                    (a[0].times(3) - w0.times(2)).shrunk(),
                    (b[0].times(3) - w2.times(2)).shrunk(),
                    (c[0].times(3) - w4.times(2)).shrunk(),
                ]),
                Extension([
                    (c[1].times_xi().times(3) + w1.times(2)).shrunk(),
                    (a[1].times(3) + w3.times(2)).shrunk(),
                    (b[1].times(3) + w5.times(2)).shrunk(),
                ]),
            ])
        })
    }

    /// The power p^6, which inverts an element of the cyclotomic subgroup. It keeps the weight.
    pub(super) fn conjugate(&self) -> Self {
        outlined!(V, Self([self.0[0], -self.0[1]]))
    }

    /// The power p.
    pub(super) fn frobenius(&self) -> Self {
        outlined!(V, {
            let mut power = Self::pack(&[*FROBENIUS_FACTORS]);
            for (power, this) in power.0.iter_mut().zip(&self.0) {
                for (factor, coefficient) in power.0.iter_mut().zip(&this.0) {
                    *factor = coefficient.conjugate().mul(factor);
                }
            }
            power
        })
    }

    /// The inverse, or zero for zero.
    pub(super) fn invert(&self) -> Self {
        // The product with the conjugate lies in Fp6.
        let conjugate = self.conjugate();
        let mut norm = self.mul(&conjugate);
        norm.0[0] = norm.0[0].invert();
        conjugate.mul(&norm)
    }

    /// (a + bw)(c + dw), from ac, bd and (a + b)(c + d).
    fn from_karatsuba(low: &WideFp6<V>, high: &WideFp6<V>, middle: &WideFp6<V>) -> Self {
        outlined!(V, {
            let ([l0, l1, l2], [h0, h1, h2], [m0, m1, m2]) = (&low.0, &high.0, &middle.0);
            Self([
                Extension([
                    Fp2::reduce(&(*l0 + h2.times_xi())),
                    Fp2::reduce(&(*l1 + *h0)),
                    Fp2::reduce(&(*l2 + *h1)),
                ]),
                Extension([
                    Fp2::reduce(&(*m0 - *l0 - *h0)),
                    Fp2::reduce(&(*m1 - *l1 - *h1)),
                    Fp2::reduce(&(*m2 - *l2 - *h2)),
                ]),
            ])
        })
    }
}

impl<V: Vector> Fp6<V> {
    fn plus(&self, other: &Self) -> Self {
        outlined!(V, *self + *other)
    }

    /// Gives weight 18.
    fn mul_wide(&self, other: &Self) -> WideFp6<V> {
        outlined!(V, {
            let ([a0, a1, a2], [b0, b1, b2]) = (&self.0, &other.0);
            let (p0, p1, p2) = (a0.mul_wide(b0), a1.mul_wide(b1), a2.mul_wide(b2));
            Extension([
                ((*a1 + *a2).mul_wide(&(*b1 + *b2)) - p1 - p2).times_xi() + p0,
                (*a0 + *a1).mul_wide(&(*b0 + *b1)) - p0 - p1 + p2.times_xi(),
                (*a0 + *a2).mul_wide(&(*b0 + *b2)) - p0 - p2 + p1,
            ])
        })
    }

    /// Multiplies by b0 + b1*v, and gives weight 9.
    fn mul_wide_by_linear(&self, b0: &Fp2<V>, b1: &Fp2<V>) -> WideFp6<V> {
        outlined!(V, {
            let [a0, a1, a2] = &self.0;
            let (p0, p1) = (a0.mul_wide(b0), a1.mul_wide(b1));
            Extension([
                a2.mul_wide(b1).times_xi() + p0,
                (*a0 + *a1).mul_wide(&(*b0 + *b1)) - p0 - p1,
                a2.mul_wide(b0) + p1,
            ])
        })
    }

    #[inline(always)]
    fn reduce(wide: &WideFp6<V>) -> Self {
        Self([Fp2::reduce(&wide.0[0]), Fp2::reduce(&wide.0[1]), Fp2::reduce(&wide.0[2])])
    }

    fn invert(&self) -> Self {
        outlined!(V, {
            let [a, b, c] = &self.0;
            let adjugate = [
                a.square() - b.mul(c).times_xi(),
                c.square().times_xi() - a.mul(b),
                b.square() - a.mul(c),
            ];
            let norm = a.mul(&adjugate[0]) + (c.mul(&adjugate[1]) + b.mul(&adjugate[2])).times_xi();
            let inverse = norm.invert();
            Self(adjugate.map(|coefficient| coefficient.mul(&inverse)))
        })
    }
}

impl<T: Linear> Extension<Extension<T, 2>, 3> {
    #[inline(always)]
    fn times_v(self) -> Self {
        Self([self.0[2].times_xi(), self.0[0], self.0[1]])
    }
}

/// (a + b*w^3)^2, where w^6 is ξ.
fn square_in_fp4<V: Vector>(a: &Fp2<V>, b: &Fp2<V>) -> [Fp2<V>; 2] {
    outlined!(V, {
        let (low, high) = (a.square_wide(), b.square_wide());
        [
            Fp2::reduce(&(low + high.times_xi())),
            Fp2::reduce(&((*a + *b).square_wide() - low - high)),
        ]
    })
}
