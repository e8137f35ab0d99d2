//! The coordinate fields of G1 and G2, each with blst's routines for its curve.
//!
//! Field operations write in place: copying a result straight after blst's assembly stored it
//! stalls the processor for a good part of a multiplication's time.

use std::ptr::{from_mut, from_ref};
use std::sync::LazyLock;

use blst::{BLST_ERROR, blst_fp, blst_fp2};
use keyfade_core::taint::declassify;

use crate::lanes::CurveLanes;
use crate::scan::Limbs;
use crate::{Affine, Point};

/// A coordinate of G1.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(transparent)]
pub struct Fp(blst_fp);

/// A coordinate of G2.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(transparent)]
pub struct Fp2(blst_fp2);

/// What the generic point code needs from blst.
pub trait Field: Limbs + zeroize::DefaultIsZeroes + PartialEq + Send + Sync + 'static {
    /// A compressed point.
    type Bytes: AsRef<[u8]> + for<'a> TryFrom<&'a [u8]>;

    fn set_sub(&mut self, a: &Self, b: &Self);
    fn set_mul(&mut self, a: &Self, b: &Self);
    fn set_square(&mut self, a: &Self);
    fn sub_assign(&mut self, other: &Self);
    fn mul_assign(&mut self, other: &Self);
    fn negate_if(&mut self, negate: bool);
    /// The inverse, or zero for zero.
    fn inverse(&self) -> Self;
    /// x^3 + b, for this x.
    fn y_squared(&self) -> Self;

    /// The lanes back end, if one is in use and a batch of this length gains by it.
    fn lanes(len: usize, shortest: usize) -> Option<&'static dyn CurveLanes<Self>>;
    fn generator() -> Affine<Self>;
    fn double(point: &Point<Self>) -> Point<Self>;
    fn add(a: &Point<Self>, b: &Point<Self>) -> Point<Self>;
    fn add_affine(a: &Point<Self>, b: &Affine<Self>) -> Point<Self>;
    /// Multiplies by the low `bits` bits of a little-endian number.
    fn multiply(point: &Point<Self>, scalar: &[u8], bits: usize) -> Point<Self>;
    fn to_affine(point: &Point<Self>) -> Affine<Self>;
    fn from_affine(point: &Affine<Self>) -> Point<Self>;
    fn compress(point: &Affine<Self>) -> Self::Bytes;
    /// Accepts only the canonical encoding of a point on the curve, in any subgroup.
    fn decompress(bytes: &Self::Bytes) -> Option<Affine<Self>>;
    fn in_subgroup(point: &Affine<Self>) -> bool;
    /// Writes both coordinates to `out`, which is twice as long as a compressed point.
    fn serialize(point: &Affine<Self>, out: &mut [u8]);
    fn deserialize(bytes: &[u8]) -> Option<Affine<Self>>;
    /// Pippenger's method, for at least two points with one little-endian scalar each.
    fn sum_of_products(points: &[Affine<Self>], scalars: &[[u8; 32]]) -> Point<Self>;
}

/// Calls a blst routine that writes its first argument, and returns what it wrote.
macro_rules! returning {
    ($out:ty, $blst:ident($($input:expr),* $(; $($plain:expr),*)?)) => {{
        let mut out = <$out>::default();
        // SAFETY: `Point` and `Affine` have the layout of blst's point types for this field.
        unsafe {
            blst::$blst(from_mut(&mut out).cast(), $(from_ref($input).cast()),* $($(, $plain)*)?)
        };
        out
    }};
}

impl Fp {
    /// Reduces a big-endian number.
    pub(crate) fn from_bytes(bytes: &[u8; 48]) -> Self {
        returning!(Self, blst_fp_from_bendian(bytes))
    }
}

static MINUS_FOUR: LazyLock<Fp> = LazyLock::new(|| {
    let mut four = returning!(Fp, blst_fp_from_uint64(&[4u64, 0, 0, 0, 0, 0]));
    four.negate_if(true);
    four
});

/// Whether a point is well formed is public, even if the point is not.
fn is_success(status: BLST_ERROR) -> bool {
    declassify(status == BLST_ERROR::BLST_SUCCESS)
}

macro_rules! field {
    (
        $name:ident, $len:literal,
        $sub:ident, $mul:ident, $sqr:ident, $cneg:ident, $inverse:ident,
        $generator:ident, $double:ident, $add:ident, $add_affine:ident, $mult:ident, $to_affine:ident,
        $from_affine:ident, $compress:ident, $uncompress:ident, $in_group:ident,
        $serialize:ident, $deserialize:ident, $pippenger:ident, $scratch_size:ident
    ) => {
        // SAFETY: the type is an array of limbs.
        unsafe impl Limbs for $name {}
        impl zeroize::DefaultIsZeroes for $name {}
        crate::redacted_debug!($name);

        impl Field for $name {
            type Bytes = [u8; $len];

            #[inline]
            fn set_sub(&mut self, a: &Self, b: &Self) {
                // SAFETY: all pointers come from references of the right types.
                unsafe { blst::$sub(&mut self.0, &a.0, &b.0) }
            }

            #[inline]
            fn set_mul(&mut self, a: &Self, b: &Self) {
                // SAFETY: all pointers come from references of the right types.
                unsafe { blst::$mul(&mut self.0, &a.0, &b.0) }
            }

            #[inline]
            fn set_square(&mut self, a: &Self) {
                // SAFETY: all pointers come from references of the right types.
                unsafe { blst::$sqr(&mut self.0, &a.0) }
            }

            #[inline]
            fn sub_assign(&mut self, other: &Self) {
                let this = &raw mut self.0;
                // SAFETY: blst lets the output be one of the inputs.
                unsafe { blst::$sub(this, this, &other.0) }
            }

            #[inline]
            fn mul_assign(&mut self, other: &Self) {
                let this = &raw mut self.0;
                // SAFETY: blst lets the output be one of the inputs.
                unsafe { blst::$mul(this, this, &other.0) }
            }

            #[inline]
            fn negate_if(&mut self, negate: bool) {
                let this = &raw mut self.0;
                // SAFETY: blst lets the output be the input.
                unsafe { blst::$cneg(this, this, negate) }
            }

            fn inverse(&self) -> Self {
                returning!(Self, $inverse(self))
            }

            fn y_squared(&self) -> Self {
                // b is 4 for G1, and 4 + 4u for G2.
                let (mut minus_b, mut sum) = (Self::default(), Self::default());
                minus_b.limbs_mut().chunks_mut(6).for_each(|words| words.copy_from_slice(MINUS_FOUR.limbs()));
                sum.set_square(self);
                sum.mul_assign(self);
                sum.sub_assign(&minus_b);
                sum
            }

            fn lanes(len: usize, shortest: usize) -> Option<&'static dyn CurveLanes<Self>> {
                crate::backend::lanes(len, shortest).map(|lanes| lanes as _)
            }

            fn double(point: &Point<Self>) -> Point<Self> {
                returning!(Point<Self>, $double(point))
            }

            fn generator() -> Affine<Self> {
                // SAFETY: blst returns a pointer to a constant with `Affine`'s layout.
                unsafe { *blst::$generator().cast() }
            }

            fn add(a: &Point<Self>, b: &Point<Self>) -> Point<Self> {
                returning!(Point<Self>, $add(a, b))
            }

            fn add_affine(a: &Point<Self>, b: &Affine<Self>) -> Point<Self> {
                returning!(Point<Self>, $add_affine(a, b))
            }

            fn multiply(point: &Point<Self>, scalar: &[u8], bits: usize) -> Point<Self> {
                assert!(bits <= 8 * scalar.len());
                returning!(Point<Self>, $mult(point; scalar.as_ptr(), bits))
            }

            fn to_affine(point: &Point<Self>) -> Affine<Self> {
                returning!(Affine<Self>, $to_affine(point))
            }

            fn from_affine(point: &Affine<Self>) -> Point<Self> {
                returning!(Point<Self>, $from_affine(point))
            }

            fn compress(point: &Affine<Self>) -> Self::Bytes {
                let mut bytes = [0; $len];
                // SAFETY: the buffer has a compressed point's length.
                unsafe { blst::$compress(bytes.as_mut_ptr(), from_ref(point).cast()) };
                bytes
            }

            fn decompress(bytes: &Self::Bytes) -> Option<Affine<Self>> {
                let mut point = Affine::default();
                let out = from_mut(&mut point).cast();
                // SAFETY: the buffer has a compressed point's length.
                let status = unsafe { blst::$uncompress(out, bytes.as_ptr()) };
                is_success(status).then_some(point)
            }

            fn in_subgroup(point: &Affine<Self>) -> bool {
                // SAFETY: `Affine` has the layout of blst's affine point.
                unsafe { blst::$in_group(from_ref(point).cast()) }
            }

            fn serialize(point: &Affine<Self>, out: &mut [u8]) {
                assert_eq!(out.len(), 2 * $len);
                // SAFETY: the buffer has an uncompressed point's length.
                unsafe { blst::$serialize(out.as_mut_ptr(), from_ref(point).cast()) }
            }

            fn deserialize(bytes: &[u8]) -> Option<Affine<Self>> {
                assert_eq!(bytes.len(), 2 * $len);
                let mut point = Affine::default();
                let out = from_mut(&mut point).cast();
                // SAFETY: the buffer has an uncompressed point's length.
                let status = unsafe { blst::$deserialize(out, bytes.as_ptr()) };
                is_success(status).then_some(point)
            }

            fn sum_of_products(points: &[Affine<Self>], scalars: &[[u8; 32]]) -> Point<Self> {
                assert!(points.len() == scalars.len() && points.len() > 1);
                let mut sum = Point::default();
                // SAFETY: to blst, a pointer followed by null means one contiguous array. The
                // scratch space has the size that it asks for.
                unsafe {
                    let words = blst::$scratch_size(points.len()).div_ceil(8);
                    let mut scratch = zeroize::Zeroizing::new(vec![0u64; words]);
                    blst::$pippenger(
                        from_mut(&mut sum).cast(),
                        [points.as_ptr().cast(), std::ptr::null()].as_ptr(),
                        points.len(),
                        [scalars.as_ptr().cast(), std::ptr::null()].as_ptr(),
                        255,
                        scratch.as_mut_ptr(),
                    );
                }
                sum
            }
        }
    };
}

field! {
    Fp, 48,
    blst_fp_sub, blst_fp_mul, blst_fp_sqr, blst_fp_cneg, blst_fp_inverse,
    blst_p1_affine_generator, blst_p1_double,
    blst_p1_add_or_double, blst_p1_add_or_double_affine, blst_p1_mult,
    blst_p1_to_affine, blst_p1_from_affine, blst_p1_affine_compress, blst_p1_uncompress,
    blst_p1_affine_in_g1, blst_p1_affine_serialize, blst_p1_deserialize,
    blst_p1s_mult_pippenger, blst_p1s_mult_pippenger_scratch_sizeof
}

field! {
    Fp2, 96,
    blst_fp2_sub, blst_fp2_mul, blst_fp2_sqr, blst_fp2_cneg, blst_fp2_inverse,
    blst_p2_affine_generator, blst_p2_double,
    blst_p2_add_or_double, blst_p2_add_or_double_affine, blst_p2_mult,
    blst_p2_to_affine, blst_p2_from_affine, blst_p2_affine_compress, blst_p2_uncompress,
    blst_p2_affine_in_g2, blst_p2_affine_serialize, blst_p2_deserialize,
    blst_p2s_mult_pippenger, blst_p2s_mult_pippenger_scratch_sizeof
}
