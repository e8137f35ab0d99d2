use std::ops::{Add, Mul, Neg};
use std::ptr::{from_mut, null};

use keyfade_core::DecodeError;
use keyfade_core::encoding::Reader;
use keyfade_core::taint::declassify;

use crate::Scalar;
use crate::field::{Field, Fp, Fp2};
use crate::scan::Limbs;

pub(crate) const BAD_POINT: DecodeError = DecodeError::Invalid("curve point");

/// The shortest batches that go to the lanes.
const SHORTEST_MULTIPLICATION: usize = 3;
const SHORTEST_SUM: usize = 32;
const SHORTEST_SUM_OF_PRODUCTS: usize = 10;

pub type G1 = Point<Fp>;
pub type G2 = Point<Fp2>;
pub type G1Affine = Affine<Fp>;
pub type G2Affine = Affine<Fp2>;

/// A point in Jacobian coordinates. The default is the identity.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Point<F> {
    pub(crate) x: F,
    pub(crate) y: F,
    pub(crate) z: F,
}

/// A point in affine coordinates. The default, (0, 0), stands for the identity.
///
/// Equality takes variable time.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(C)]
pub struct Affine<F> {
    pub(crate) x: F,
    pub(crate) y: F,
}

impl<F: Field> Point<F> {
    pub fn generator() -> Self {
        F::generator().into()
    }

    pub fn to_affine(self) -> Affine<F> {
        F::to_affine(&self)
    }

    /// Multiplies each point by its scalar.
    pub fn mul_each(points: &mut [Self], scalars: &[Scalar]) {
        assert_eq!(points.len(), scalars.len());
        match F::lanes(points.len(), SHORTEST_MULTIPLICATION) {
            Some(lanes) => lanes.mul_each(points, scalars),
            None => points.iter_mut().zip(scalars).for_each(|(point, &by)| *point = *point * by),
        }
    }

    /// Multiplies every point by one scalar.
    pub fn mul_all(points: &mut [Self], scalar: Scalar) {
        Self::mul_each(points, &zeroize::Zeroizing::new(vec![scalar; points.len()]));
    }

    pub fn sum(points: &[Affine<F>]) -> Self {
        match F::lanes(points.len(), SHORTEST_SUM) {
            Some(lanes) => lanes.sum_columns(points).into_iter().fold(Self::default(), Self::add),
            None => points.iter().fold(Self::default(), |sum, &point| sum + point),
        }
    }

    /// The sum of each point times its scalar. The scalars are public; the points need not be.
    pub fn sum_of_products_vartime(points: &[Affine<F>], scalars: &[Scalar]) -> Self {
        assert_eq!(points.len(), scalars.len());
        if let Some(lanes) = F::lanes(points.len(), SHORTEST_SUM_OF_PRODUCTS) {
            return lanes.sum_of_products_vartime(points, scalars);
        }
        match (points, scalars) {
            ([], []) => Self::default(),
            ([point], [scalar]) => Self::from(*point) * *scalar,
            _ => {
                let scalars: Vec<_> = scalars.iter().map(|scalar| scalar.to_blst().b).collect();
                let sum = || F::sum_of_products(points, &scalars);
                // For under 32 points, blst puts up to 144 kB of their multiples on the stack.
                match points.len() {
                    ..32 => keyfade_core::with_wiped_stack_of::<{ 160 * 1024 }, _>(sum),
                    _ => sum(),
                }
            }
        }
    }

    /// Multiplies by a small public number. The time does not depend on the point.
    pub fn mul_small_vartime(self, factor: u64) -> Self {
        match factor {
            0 => Self::default(),
            1 => self,
            2 => self + self,
            3 => self + self + self,
            _ => F::multiply(&self, &factor.to_le_bytes(), factor.ilog2() as usize + 1),
        }
    }
}

impl G1 {
    /// RFC 9380's `BLS12381G1_XMD:SHA-256_SSWU_RO_`, with `domain` as its tag.
    pub fn hash(domain: &str, message: &[u8]) -> Self {
        let mut out = Self::default();
        // SAFETY: each pointer comes with its length, and `G1` has the layout of `blst_p1`.
        unsafe {
            blst::blst_hash_to_g1(
                from_mut(&mut out).cast(),
                message.as_ptr(),
                message.len(),
                domain.as_ptr(),
                domain.len(),
                null(),
                0,
            );
        }
        out
    }
}

impl<F: Field> Affine<F> {
    /// Length of the compressed encoding.
    pub const LEN: usize = size_of::<F::Bytes>();

    pub fn to_bytes(self) -> F::Bytes {
        F::compress(&self)
    }

    /// Reads a canonical point of the prime-order subgroup, other than the identity.
    pub fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Self::read_trusted(reader)?.checked()
    }

    /// Refuses a point of the curve that is outside the prime-order subgroup.
    pub fn checked(self) -> Result<Self, DecodeError> {
        // The error shows it.
        declassify(F::in_subgroup(&self)).then_some(self).ok_or(BAD_POINT)
    }

    /// Like [`Self::read`] without the subgroup check, for bytes that we wrote and kept ourselves.
    pub fn read_trusted(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        F::Bytes::try_from(reader.take(Self::LEN)?)
            .ok()
            .and_then(|bytes| F::decompress(&bytes))
            .filter(|point| !point.is_identity())
            .ok_or(BAD_POINT)
    }

    /// Length of the uncompressed encoding, which is for keys: it is read 50 times faster.
    pub const RAW_LEN: usize = 2 * Self::LEN;

    pub fn write_raw(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.resize(start + Self::RAW_LEN, 0);
        F::serialize(self, &mut out[start..]);
    }

    /// Reads an uncompressed point of the curve that we wrote and kept ourselves.
    pub fn read_raw_trusted(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let point = F::deserialize(reader.take(Self::RAW_LEN)?);
        point.filter(|point| !point.is_identity()).ok_or(BAD_POINT)
    }

    /// The answer is public: a secret point is the identity with negligible probability.
    pub fn is_identity(&self) -> bool {
        declassify(self.is_zero())
    }
}

impl<F: Field> From<Affine<F>> for Point<F> {
    fn from(point: Affine<F>) -> Self {
        F::from_affine(&point)
    }
}

impl<F: Field> Add for Point<F> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        F::add(&self, &other)
    }
}

impl<F: Field> Add<Affine<F>> for Point<F> {
    type Output = Self;

    fn add(self, other: Affine<F>) -> Self {
        F::add_affine(&self, &other)
    }
}

impl<F: Field> Mul<Scalar> for Point<F> {
    type Output = Self;

    fn mul(self, scalar: Scalar) -> Self {
        F::multiply(&self, &scalar.to_blst().b, 255)
    }
}

impl<F: Field> Neg for Point<F> {
    type Output = Self;

    fn neg(mut self) -> Self {
        self.y.negate_if(true);
        self
    }
}

impl<F: Field> Neg for Affine<F> {
    type Output = Self;

    fn neg(mut self) -> Self {
        self.y.negate_if(true);
        self
    }
}

// SAFETY: two arrays of limbs, laid out in order.
unsafe impl<F: Field> Limbs for Affine<F> {}
// SAFETY: three of them.
unsafe impl<F: Field> Limbs for Point<F> {}
impl<F: Field> zeroize::DefaultIsZeroes for Point<F> {}
impl<F: Field> zeroize::DefaultIsZeroes for Affine<F> {}
crate::redacted_debug!(Point<F>);
crate::redacted_debug!(Affine<F>);
