//! One node of a key: a HIBE key, its first share, and the list of its other shares.

use std::num::NonZeroU32;

use keyfade_core::DecodeError;
use keyfade_core::encoding::Reader;
use keyfade_curve::{G1, G1Affine, G2Affine};
use keyfade_identity::bbg::Key;
use zeroize::Zeroizing;

use super::shares::{Share, ShareLists};
use crate::TimeTree;

const A1_START: usize = Share::LEN;
const A0_START: usize = A1_START + G2Affine::RAW_LEN;
const B_START: usize = A0_START + G1Affine::RAW_LEN;

/// A key may have many thousands of nodes and use one, so they stay encoded.
pub(super) struct Node {
    /// How many intervals it opens: its whole subtree, or 1 if it is sterile or a leaf.
    pub(super) len: u64,
    /// Nodes with the same list also have the same first share.
    pub(super) list: u32,
    /// The first share, a1, a0, and the b_j unless it is sterile.
    bytes: Zeroizing<Vec<u8>>,
}

impl Node {
    pub(super) fn new(len: u64, list: u32, first_share: &Share, key: &Key) -> Self {
        let mut bytes =
            Zeroizing::new(Vec::with_capacity(B_START + key.b().len() * G1Affine::RAW_LEN));
        first_share.write(&mut bytes);
        key.a1().to_affine().write_raw(&mut bytes);
        let g1 = Zeroizing::new([&[key.a0()], key.b()].concat());
        Zeroizing::new(G1::to_affine_many(&g1))
            .iter()
            .for_each(|point| point.write_raw(&mut bytes));
        Self { len, list, bytes }
    }

    pub(super) fn first_share(&self) -> Result<Share, DecodeError> {
        Share::read(&mut Reader::new(&self.bytes))
    }

    pub(super) fn shares(&self, lists: &ShareLists) -> Result<Vec<Share>, DecodeError> {
        let later = lists.iter(self.list).map(|share| Share::read(&mut Reader::new(share)));
        [self.first_share()].into_iter().chain(later).collect()
    }

    pub(super) fn a1(&self) -> Result<G2Affine, DecodeError> {
        G2Affine::read_raw_trusted(&mut Reader::new(&self.bytes[A1_START..]))
    }

    /// a0 for the descendant reached by `steps`. It is not randomised, so it is never stored.
    pub(super) fn a0_below(&self, steps: &[NonZeroU32]) -> Result<G1, DecodeError> {
        let mut points = self.g1();
        let a0 = points.next().ok_or(DecodeError::Truncated)??;
        steps
            .iter()
            .zip(points)
            .try_fold(a0, |sum, (step, b)| Ok(sum + b?.mul_small_vartime(step.get().into())))
    }

    /// The HIBE key, given F of the node's path.
    pub(super) fn key(&self, identity: G1) -> Result<Key, DecodeError> {
        let mut g1 = Zeroizing::new(Vec::with_capacity(self.bytes.len() / G1Affine::RAW_LEN));
        for point in self.g1() {
            g1.push(point?);
        }
        Ok(Key::from_parts(identity, g1, self.a1()?.into()))
    }

    /// This node on another list, with `shift` added to its a0.
    pub(super) fn punctured(
        &self,
        list: u32,
        first_share: &Share,
        shift: G1,
    ) -> Result<Self, DecodeError> {
        let mut bytes = Zeroizing::new(Vec::with_capacity(self.bytes.len()));
        first_share.write(&mut bytes);
        bytes.extend(&self.bytes[A1_START..A0_START]);
        (self.a0_below(&[])? + shift).to_affine().write_raw(&mut bytes);
        bytes.extend(&self.bytes[B_START..]);
        Ok(Self { len: self.len, list, bytes })
    }

    pub(super) fn encoded_len(&self) -> usize {
        1 + 4 + self.bytes.len()
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        out.push((self.len > 1).into());
        out.extend(self.list.to_be_bytes());
        out.extend(self.bytes.iter());
    }

    /// Points are checked when they are used.
    pub(super) fn read(
        reader: &mut Reader<'_>,
        tree: TimeTree,
        interval: u64,
    ) -> Result<Self, DecodeError> {
        let path = tree.path(interval).map_err(|_| DecodeError::Invalid("interval"))?;
        let level = if reader.u8()? == 0 { tree.depth() } else { path.len() as u8 };
        let list = reader.u32()?;
        let bytes = reader.take(B_START + usize::from(tree.depth() - level) * G1Affine::RAW_LEN)?;
        Ok(Self { len: tree.subtree_len(level), list, bytes: Zeroizing::new(bytes.to_vec()) })
    }

    fn g1(&self) -> impl Iterator<Item = Result<G1, DecodeError>> {
        let points = self.bytes[A0_START..].chunks(G1Affine::RAW_LEN);
        points.map(|point| G1Affine::read_raw_trusted(&mut Reader::new(point)).map(G1::from))
    }
}
