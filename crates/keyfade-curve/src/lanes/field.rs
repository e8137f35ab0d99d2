//! The coordinate fields of G1 and G2: Fp, and Fp2 = Fp[u] / (u^2 + 1).

use super::linear::{Extension, Fp, Linear, Wide};
use super::montgomery::{self, MODULUS, WORDS, power_of_two};
use super::packed::Packed;
use super::vector::{Vector, WIDTH, outlined};
use crate::batch::Batch;

pub(super) type Fp2<V> = Extension<Fp<V>, 2>;

/// Results have weight 1 unless stated. Operands in Fp2 have weight at most 512, since their
/// coefficients are added.
pub(super) trait Coordinate: Packed + Linear {
    type Wide: Linear;

    fn one() -> Self;
    /// In Fp2 the result has weight 3.
    fn mul_wide(&self, other: &Self) -> Self::Wide;
    fn square_wide(&self) -> Self::Wide;
    fn reduce(wide: &Self::Wide) -> Self;
    fn mul(&self, other: &Self) -> Self;
    fn square(&self) -> Self;
    /// The inverse, or zero for zero.
    fn invert(&self) -> Self;
    /// A square root if there is one, and otherwise some other element.
    fn square_root(&self) -> Self;
}

/// The four methods that differ between the fields only in `$product`, `$square` and `$reduce`.
macro_rules! products {
    ($product:ident, $square:ident, |$wide:ident| $reduce:expr) => {
        #[inline(always)]
        fn mul_wide(&self, other: &Self) -> Self::Wide {
            outlined!(V, self.$product(other))
        }

        #[inline(always)]
        fn square_wide(&self) -> Self::Wide {
            outlined!(V, self.$square())
        }

        #[inline(always)]
        fn reduce(wide: &Self::Wide) -> Self {
            outlined!(V, {
                let $wide = *wide;
                $reduce
            })
        }

        #[inline(always)]
        fn mul(&self, other: &Self) -> Self {
            outlined!(V, {
                let $wide = self.$product(other);
                $reduce
            })
        }

        #[inline(always)]
        fn square(&self) -> Self {
            outlined!(V, {
                let $wide = self.$square();
                $reduce
            })
        }
    };
}

impl<V: Vector> Coordinate for Fp<V> {
    type Wide = Wide<V>;

    products!(schoolbook_product, schoolbook_square, |wide| montgomery::reduce([wide])[0]);

    #[inline(always)]
    fn one() -> Self {
        Self::constant(const { power_of_two(416) })
    }

    /// The eight lanes share one inversion by blst. A zero is kept out of it, or it would spoil the others.
    fn invert(&self) -> Self {
        outlined!(V, {
            let (is_zero, mut batch) = (self.is_zero(), Batch::<crate::Fp>::new(WIDTH));
            self.replaced(is_zero, &Self::one()).unpack(batch.values_mut());
            let inverses = batch.invert().expect("no lane is zero");
            Self::pack(inverses).replaced(is_zero, &Self::zero())
        })
    }

    fn square_root(&self) -> Self {
        self.mul(&self.inverse_root())
    }
}

impl<V: Vector> Fp<V> {
    /// The power (p - 3)/4: the inverse of a square root of this element, or of its negative.
    fn inverse_root(&self) -> Self {
        const WINDOW: usize = 4;
        // p is 3 modulo 4, so the exponent is p without its lowest two bits.
        let bit = |place: usize| (MODULUS[place / 64] >> (place % 64) & 1) as usize;
        let (mut odd_powers, square) = ([*self; 1 << (WINDOW - 1)], self.square());
        for i in 1..odd_powers.len() {
            odd_powers[i] = odd_powers[i - 1].mul(&square);
        }
        let (mut power, mut end) = (outlined!(V, Self::one()), 64 * WORDS);
        while end > 2 {
            let start = match bit(end - 1) {
                0 => end - 1,
                _ => (end.saturating_sub(WINDOW).max(2)..end).find(|&i| bit(i) == 1).unwrap_or(0),
            };
            let digit = (start..end).rev().fold(0, |digit, place| 2 * digit + bit(place));
            (start..end).for_each(|_| power = power.square());
            if digit > 0 {
                power = power.mul(&odd_powers[digit / 2]);
            }
            end = start;
        }
        power
    }
}

impl<V: Vector> Coordinate for Fp2<V> {
    type Wide = Extension<Wide<V>, 2>;

    products!(karatsuba_product, complex_square, |wide| Self(montgomery::reduce(wide.0)));

    #[inline(always)]
    fn one() -> Self {
        Self([Fp::one(), Fp::zero()])
    }

    fn invert(&self) -> Self {
        outlined!(V, self.conjugate().scale(&self.norm().invert()))
    }

    /// A root x + yu of a + bu has x^2 or -y^2 equal to t = (a + n)/2, where n is a root of the norm.
    fn square_root(&self) -> Self {
        outlined!(V, {
            let ([a, b], half) = (self.0, Fp::constant(const { power_of_two(415) }));
            let mut t = (a + self.norm().square_root()).mul(&half);
            // This happens only if b is zero, and then the other root of the norm is a.
            t.assign(t.is_zero(), &a);
            let inverse = t.inverse_root();
            let (root, other) = (t.mul(&inverse), b.mul(&inverse).mul(&half));
            let mut result = Self([-other, root]);
            result.assign((root.square() - t).is_zero(), &Self([root, other]));
            result
        })
    }
}

impl<V: Vector> Fp2<V> {
    #[inline(always)]
    pub(super) fn conjugate(&self) -> Self {
        Self([self.0[0], -self.0[1]])
    }

    #[inline(always)]
    pub(super) fn scale(&self, factor: &Fp<V>) -> Self {
        outlined!(V, {
            let [a, b] = &self.0;
            Self(montgomery::reduce([a.schoolbook_product(factor), b.schoolbook_product(factor)]))
        })
    }

    /// Gives weight 2.
    #[inline(always)]
    pub(super) fn shrunk(&self) -> Self {
        outlined!(V, Self([self.0[0].shrunk(), self.0[1].shrunk()]))
    }

    /// Gives weight 2.
    #[inline(always)]
    pub(super) fn norm(&self) -> Fp<V> {
        self.0[0].square() + self.0[1].square()
    }

    #[inline(always)]
    fn karatsuba_product(&self, other: &Self) -> Extension<Wide<V>, 2> {
        let ([a, b], [c, d]) = (&self.0, &other.0);
        let (low, high) = (a.schoolbook_product(c), b.schoolbook_product(d));
        Extension([low - high, (*a + *b).schoolbook_product(&(*c + *d)) - (low + high)])
    }

    #[inline(always)]
    fn complex_square(&self) -> Extension<Wide<V>, 2> {
        let [a, b] = self.0;
        Extension([(a + b).schoolbook_product(&(a - b)), (a + a).schoolbook_product(&b)])
    }
}

impl<T: Linear> Extension<T, 2> {
    /// Multiplies an element of Fp2 by ξ = 1 + u, which doubles its weight.
    #[inline(always)]
    pub(super) fn times_xi(self) -> Self {
        Self([self.0[0] - self.0[1], self.0[0] + self.0[1]])
    }
}
