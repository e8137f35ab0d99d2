use std::num::NonZeroU32;
use std::ops::Range;

use keyfade_core::DecodeError;
use keyfade_core::encoding::Reader;

use crate::Error;

/// The shape of the tree that holds a key's epochs.
///
/// Every node is an epoch, numbered from 0 in pre-order (Göth et al. 2023, sections 4.3 and 4.4).
/// A secret key holds at most `(arity - 1) * depth + 1` nodes; arity 3 makes it smallest.
///
/// ```
/// use keyfade_puncture::TimeTree;
///
/// assert_eq!(TimeTree::new(3, 2)?.epochs(), 1 + 3 + 9);
/// assert_eq!(TimeTree::with_epochs(7_000_000)?.depth(), 14);
/// # Ok::<(), keyfade_puncture::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeTree {
    arity: u8,
    depth: u8,
}

const MAX_EPOCHS: u64 = 1 << 48;

impl TimeTree {
    /// A tree with `arity` children to a node and `depth` levels below its root.
    ///
    /// The arity is at least 2, and the tree has at most 2^48 epochs.
    pub fn new(arity: u8, depth: u8) -> Result<Self, Error> {
        if arity < 2 {
            return Err(Error::Parameter("a time tree's arity must be at least 2"));
        }
        let tree = Self { arity, depth };
        if tree.epochs() > MAX_EPOCHS {
            return Err(Error::Parameter("a time tree may have at most 2^48 epochs"));
        }
        Ok(tree)
    }

    /// The shallowest tree of arity 3 with at least this many epochs.
    pub fn with_epochs(epochs: u64) -> Result<Self, Error> {
        let mut tree = Self::new(3, 0)?;
        while tree.epochs() < epochs {
            tree = Self::new(3, tree.depth + 1)?;
        }
        Ok(tree)
    }

    /// How many children each inner node has.
    pub fn arity(&self) -> u8 {
        self.arity
    }

    /// How many levels lie below the root.
    pub fn depth(&self) -> u8 {
        self.depth
    }

    /// How many epochs the tree holds.
    pub fn epochs(&self) -> u64 {
        self.subtree_len(0)
    }

    /// The child numbers, from 1, that lead from the root to `epoch`.
    pub fn path(&self, epoch: u64) -> Result<Vec<NonZeroU32>, Error> {
        if epoch >= self.epochs() {
            return Err(Error::NoSuchEpoch(epoch));
        }
        let mut path = Vec::new();
        let mut offset = epoch;
        while let Some(past_node) = offset.checked_sub(1) {
            let child_len = self.subtree_len(path.len() as u8 + 1);
            path.push(NonZeroU32::MIN.saturating_add((past_node / child_len) as u32));
            offset = past_node % child_len;
        }
        Ok(path)
    }

    /// Each child of the node `epoch` on `level`: its number and the epochs under it.
    pub(crate) fn children(
        &self,
        epoch: u64,
        level: u8,
    ) -> impl DoubleEndedIterator<Item = (NonZeroU32, Range<u64>)> + use<> {
        let count = if level < self.depth { self.arity } else { 0 };
        let len = self.subtree_len(level + 1);
        (0..u32::from(count)).map(move |child| {
            let first = epoch + 1 + u64::from(child) * len;
            (NonZeroU32::MIN.saturating_add(child), first..first + len)
        })
    }

    pub(crate) fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Self::new(reader.u8()?, reader.u8()?).map_err(|_| DecodeError::Invalid("time tree"))
    }

    /// The number of epochs at and under a node of `level`.
    pub(crate) fn subtree_len(&self, level: u8) -> u64 {
        (level..self.depth)
            .fold(1, |len, _| len.saturating_mul(self.arity.into()).saturating_add(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pre_order(arity: u32, depth: usize, path: Vec<u32>, all: &mut Vec<Vec<u32>>) {
        all.push(path.clone());
        for child in (1..=arity).filter(|_| path.len() < depth) {
            pre_order(arity, depth, [&path[..], &[child]].concat(), all);
        }
    }

    #[test]
    fn epochs_are_the_nodes_in_pre_order() {
        for (arity, depth) in [(2, 0), (2, 5), (3, 4), (7, 2), (255, 1)] {
            let tree = TimeTree::new(arity, depth).unwrap();
            let mut expected = Vec::new();
            pre_order(arity.into(), depth.into(), vec![], &mut expected);
            let paths: Vec<Vec<u32>> = (0..tree.epochs())
                .map(|epoch| tree.path(epoch).unwrap().iter().map(|c| c.get()).collect())
                .collect();
            assert_eq!(paths, expected);
            assert_eq!(tree.path(tree.epochs()), Err(Error::NoSuchEpoch(tree.epochs())));
        }
    }

    #[test]
    fn absurd_shapes_are_refused() {
        for (arity, depth) in [(0, 3), (1, 3), (2, 48), (255, 255)] {
            assert!(matches!(TimeTree::new(arity, depth), Err(Error::Parameter(_))));
        }
        assert!(TimeTree::with_epochs(u64::MAX).is_err());
    }
}
