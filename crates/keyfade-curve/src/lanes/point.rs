//! Points of the two curves, y^2 = x^3 + b.
//!
//! The formulas are the complete ones of Renes, Costello and Batina (Eurocrypt 2016, section 3.2).
//! Neither curve has a point of order two, so they hold for every pair of points, in any subgroup.
//! Functions take coordinates of weight up to 2, and give weight 1.

use std::ops::Range;

use super::field::{Coordinate, Fp2};
use super::group::Group;
use super::linear::{Fp, Linear};
use super::packed::Packed;
use super::tower::FROBENIUS_FACTORS;
use super::vector::{Vector, outlined};
use crate::{Field, Point};

/// The point (x/z, y/z). The identity has z = 0.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Projective<C> {
    pub(super) x: C,
    pub(super) y: C,
    pub(super) z: C,
}

/// As in blst, (0, 0) stands for the identity.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Affine<C> {
    pub(super) x: C,
    pub(super) y: C,
}

/// A coordinate field, with what is particular to its curve.
pub(super) trait Curve: Coordinate {
    type Scalar: Field;
    /// On the prime-order subgroup, the endomorphism multiplies by this power of the curve parameter.
    const ENDOMORPHISM_POWER: usize;

    /// Multiplies the weight by 12 in Fp, and by 24 in Fp2.
    fn times_3b(self) -> Self;
    fn endomorphism(point: &Projective<Self>) -> Projective<Self>;
}

impl<V: Vector> Curve for Fp<V> {
    type Scalar = crate::Fp;
    const ENDOMORPHISM_POWER: usize = 2;

    #[inline(always)]
    fn times_3b(self) -> Self {
        self.times(12)
    }

    /// Scales x by a cube root of unity.
    fn endomorphism(point: &Projective<Self>) -> Projective<Self> {
        outlined!(V, {
            let root = frobenius_factor::<V>(W_SQUARED).norm();
            Projective { x: point.x.mul(&root), y: -point.y, z: point.z }
        })
    }
}

impl<V: Vector> Curve for Fp2<V> {
    type Scalar = crate::Fp2;
    const ENDOMORPHISM_POWER: usize = 1;

    #[inline(always)]
    fn times_3b(self) -> Self {
        self.times_xi().times(12)
    }

    /// The negative of ψ, which untwists to (x/w^2, y/w^3), applies Frobenius, and twists back.
    fn endomorphism(point: &Projective<Self>) -> Projective<Self> {
        outlined!(
            V,
            Projective {
                x: point.x.conjugate().mul(&frobenius_factor(W)),
                y: -point.y.conjugate(),
                z: point.z.conjugate().mul(&frobenius_factor(W_CUBED)),
            }
        )
    }
}

/// Where blst keeps three coefficients of an element of Fp12, in words.
const W: Range<usize> = 36..48;
const W_SQUARED: Range<usize> = 12..24;
const W_CUBED: Range<usize> = 48..60;

fn frobenius_factor<V: Vector>(place: Range<usize>) -> Fp2<V> {
    use crate::scan::Limbs;
    let mut factor = crate::Fp2::default();
    factor.limbs_mut().copy_from_slice(&FROBENIUS_FACTORS.limbs()[place]);
    Fp2::pack(&[factor])
}

impl<C: Curve> Projective<C> {
    /// Converts one to eight of blst's points, which stand for (x/z^2, y/z^3).
    pub(super) fn from_jacobian(points: &[Point<C::Scalar>]) -> Self {
        outlined!(C::Vector, {
            let Self { x, y, z } = Self::pack(points);
            let mut point = Self { x: x.mul(&z), y, z: z.square().mul(&z) };
            point.y.assign(z.is_zero(), &C::one());
            point
        })
    }

    pub(super) fn write_jacobian(&self, points: &mut [Point<C::Scalar>]) {
        let Self { x, y, z } = self;
        Self { x: x.mul(z), y: y.mul(&z.square()), z: *z }.unpack(points);
    }

    pub(super) fn from_affine(point: &Affine<C>) -> Self {
        outlined!(C::Vector, {
            let mut projective = Self { x: point.x, y: point.y, z: C::one() };
            projective.assign(point.y.is_zero(), &Self::identity());
            projective
        })
    }

    /// No lane of `other` may be the identity.
    pub(super) fn add_affine(&self, other: &Affine<C>) -> Self {
        outlined!(C::Vector, {
            let Self { x, y, z } = self;
            let (xx, yy) = (x.mul(&other.x), y.mul(&other.y));
            let xy = (*x + *y).mul(&(other.x + other.y)) - xx - yy;
            Self::sum([&xx, &yy, z], [&xy, &(other.y.mul(z) + *y), &(other.x.mul(z) + *x)])
        })
    }

    /// Twice the point, then y^2 - 3bz^2 (of weight 25) and 2yz, which its tangent needs too.
    #[inline(always)]
    pub(super) fn double_with_tangent(&self) -> (Self, C, C) {
        let Self { x, y, z } = self;
        let (yy, bzz, yz) = (y.square(), z.square().times_3b(), y.mul(z).times(2));
        let twice = Self {
            x: x.mul(y).times(2).mul(&(yy - bzz.times(3))),
            y: C::reduce(&((yy + bzz.times(3)).square_wide() - bzz.square_wide().times(12))),
            z: yy.times(4).mul(&yz),
        };
        (twice, yy - bzz, yz)
    }

    /// The mask of the lanes in the prime-order subgroup, by Scott's tests (ePrint 2021/1130).
    pub(super) fn is_in_subgroup(&self) -> C::Vector {
        let a = (0..C::ENDOMORPHISM_POWER).fold(*self, |point, _| point.times_parameter());
        let b = C::endomorphism(self);
        outlined!(C::Vector, {
            (a.x.mul(&b.z) - b.x.mul(&a.z)).is_zero().and((a.y.mul(&b.z) - b.y.mul(&a.z)).is_zero())
        })
    }

    /// A sum, from x1*x2 and its like, and x1*y2 + x2*y1 and its like.
    fn sum([xx, yy, zz]: [&C; 3], [xy, yz, xz]: [&C; 3]) -> Self {
        outlined!(C::Vector, {
            let (bzz, bxz, xx) = (zz.times_3b(), xz.times_3b(), xx.times(3));
            let (minus, plus) = (*yy - bzz, *yy + bzz);
            Self {
                x: C::reduce(&(xy.mul_wide(&minus) - yz.mul_wide(&bxz))),
                y: C::reduce(&(plus.mul_wide(&minus) + xx.mul_wide(&bxz))),
                z: C::reduce(&(yz.mul_wide(&plus) + xx.mul_wide(xy))),
            }
        })
    }
}

impl<C: Curve> Group for Projective<C> {
    const ENDOMORPHISM_POWER: usize = C::ENDOMORPHISM_POWER;

    fn identity() -> Self {
        outlined!(C::Vector, Self { y: C::one(), ..Self::zeroed() })
    }

    fn combine(&self, other: &Self) -> Self {
        outlined!(C::Vector, {
            let (a, b) = (self, other);
            let (xx, yy, zz) = (a.x.mul(&b.x), a.y.mul(&b.y), a.z.mul(&b.z));
            let xy = (a.x + a.y).mul(&(b.x + b.y)) - xx - yy;
            let yz = (a.y + a.z).mul(&(b.y + b.z)) - yy - zz;
            let xz = (a.x + a.z).mul(&(b.x + b.z)) - xx - zz;
            Self::sum([&xx, &yy, &zz], [&xy, &yz, &xz])
        })
    }

    fn double(&self) -> Self {
        outlined!(C::Vector, self.double_with_tangent().0)
    }

    fn endomorphism(&self) -> Self {
        C::endomorphism(self)
    }
}

// SAFETY: three such arrays, in order.
unsafe impl<C: Packed> Packed for Projective<C> {
    type Vector = C::Vector;
}

// SAFETY: two such arrays, in order.
unsafe impl<C: Packed> Packed for Affine<C> {
    type Vector = C::Vector;
}
