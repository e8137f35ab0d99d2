//! Decompression and subgroup checks of many points at once.

use keyfade_core::DecodeError;
use keyfade_core::encoding::Reader;
use keyfade_core::taint::{declassify, declassify_all};
use subtle::{Choice, ConstantTimeEq};
use zeroize::Zeroizing;

use crate::Affine;
use crate::field::Field;
use crate::point::BAD_POINT;
use crate::scan::Limbs;

const SHORTEST_DECOMPRESSION: usize = 4;
const SHORTEST_CHECK: usize = 3;

/// A compressed point's first byte holds three flags, of which this says which y it has.
const SIGN_FLAG: u8 = 0x20;
const FLAGS: u8 = 0xe0;

impl<F: Field> Affine<F> {
    /// What [`Self::read`] gives for each of the next `count` points, or the first error.
    pub fn read_many(reader: &mut Reader<'_>, count: usize) -> Result<Vec<Self>, DecodeError> {
        let encodings = Vec::from_iter(reader.take(count * Self::LEN)?.chunks(Self::LEN));
        let points: Option<Vec<_>> = Self::decompress_each(&encodings).iter().copied().collect();
        let points = points.ok_or(BAD_POINT)?;
        Self::check_all(&points).map(|()| points)
    }

    /// What [`Self::read_trusted`] accepts of each encoding, which has [`Self::LEN`] bytes.
    pub fn decompress_each(encodings: &[&[u8]]) -> Zeroizing<Vec<Option<Self>>> {
        let Some(lanes) = F::lanes(encodings.len(), SHORTEST_DECOMPRESSION) else {
            let read = |bytes: &&[u8]| Self::read_trusted(&mut Reader::new(bytes)).ok();
            return Zeroizing::new(encodings.iter().map(read).collect());
        };
        let x = Zeroizing::new(Vec::from_iter(encodings.iter().map(|bytes| x_of::<F>(bytes))));
        let mut y = Zeroizing::new(Vec::from_iter(x.iter().map(F::y_squared)));
        lanes.square_roots(&mut y);
        let points = x.iter().zip(y.iter()).map(|(&x, &y)| Self { x, y });
        Zeroizing::new(
            points.zip(encodings).map(|(point, bytes)| point.encoded_as(bytes)).collect(),
        )
    }

    /// Whether each point of the curve is in the prime-order subgroup. The answers are public.
    pub fn check_each(points: &[Self]) -> Vec<bool> {
        let mut are_members = vec![false; points.len()];
        match F::lanes(points.len(), SHORTEST_CHECK) {
            Some(lanes) => lanes.check_subgroup(points, &mut are_members),
            None => are_members = points.iter().map(F::in_subgroup).collect(),
        }
        // The caller's error shows them.
        declassify_all(&mut are_members);
        are_members
    }

    /// Refuses points of the curve if one is outside the prime-order subgroup.
    pub fn check_all(points: &[Self]) -> Result<(), DecodeError> {
        Self::check_each(points)
            .into_iter()
            .all(|is_member| is_member)
            .then_some(())
            .ok_or(BAD_POINT)
    }

    /// This point or its negative, if it is on the curve and `bytes` is its one encoding.
    fn encoded_as(mut self, bytes: &[u8]) -> Option<Self> {
        let mut square = F::default();
        square.set_square(&self.y);
        // blst refuses the two points of G1's curve that have x = 0, and G2's has none.
        let is_on_curve = square.limbs().ct_eq(self.x.y_squared().limbs())
            & !Choice::from(u8::from(self.x.is_zero()));
        self.y.negate_if((self.to_bytes().as_ref()[0] ^ bytes[0]) & SIGN_FLAG != 0);
        // Whether a point is well formed is public, even if the point is not.
        bool::from(declassify(is_on_curve & self.to_bytes().as_ref().ct_eq(bytes))).then_some(self)
    }
}

/// The x coordinate, reduced. An encoding that needed reducing is refused later, when it is compared.
fn x_of<F: Field>(encoding: &[u8]) -> F {
    let (mut x, mut bytes) = (F::default(), [0; 96]);
    bytes[..encoding.len()].copy_from_slice(encoding);
    bytes[0] &= !FLAGS;
    // An element of Fp2 is encoded with its coefficient of u first.
    for (words, bytes) in x.limbs_mut().chunks_mut(6).rev().zip(bytes.as_chunks().0) {
        words.copy_from_slice(crate::Fp::from_bytes(bytes).limbs());
    }
    x
}
