//! The secret side of a time tree: keys for the fewest nodes whose subtrees are the epochs ahead.

use keyfade_core::encoding::Reader;
use keyfade_core::{DecodeError, Entropy};
use keyfade_identity::bbg::{Key, Params};

use crate::{Error, TimeTree};

#[derive(Debug)]
pub(crate) struct Cover {
    tree: TimeTree,
    /// Disjoint subtrees that run to the tree's end, the earliest last. No node is an ancestor
    /// of a forgotten epoch.
    nodes: Vec<Node>,
}

#[derive(Debug)]
struct Node {
    epoch: u64,
    level: u8,
    key: Key,
}

impl Cover {
    pub(crate) fn new(tree: TimeTree, root: Key) -> Self {
        Self { tree, nodes: vec![Node { epoch: 0, level: 0, key: root }] }
    }

    /// The first epoch not forgotten, or the number of epochs if none is left.
    pub(crate) fn next_epoch(&self) -> u64 {
        self.nodes.last().map_or(self.tree.epochs(), |node| node.epoch)
    }

    /// Forgets every epoch before `epoch`, in one walk down the tree.
    pub(crate) fn skip_to(&mut self, epoch: u64, params: &Params, entropy: &mut Entropy) {
        while let Some(node) = self.nodes.pop_if(|node| node.epoch < epoch) {
            let children = self.tree.children(node.epoch, node.level).rev();
            for (component, epochs) in children.filter(|(_, epochs)| epochs.end > epoch) {
                let key = node.key.delegate(params, component, entropy);
                self.nodes.push(Node { epoch: epochs.start, level: node.level + 1, key });
            }
        }
    }

    /// Forgets `epoch` and all before it. Returns its key, open only on the levels below the tree.
    pub(crate) fn take(
        &mut self,
        epoch: u64,
        params: &Params,
        entropy: &mut Entropy,
    ) -> Result<Key, Error> {
        if epoch < self.next_epoch() {
            return Err(Error::Expired(epoch));
        }
        if epoch >= self.tree.epochs() {
            return Err(Error::NoSuchEpoch(epoch));
        }
        self.skip_to(epoch, params, entropy);
        let node = self.nodes.last().expect("the epoch is in the tree and not forgotten");
        let tree_levels = usize::from(self.tree.depth() - node.level);
        let key = node.key.sterile(node.key.b().len() - tree_levels);
        self.skip_to(epoch + 1, params, entropy);
        Ok(key)
    }

    pub(crate) fn encoded_len(&self) -> usize {
        8 + self.keys().map(Key::encoded_len).sum::<usize>()
    }

    /// The next epoch fixes which nodes there are, so only their keys follow it.
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        out.extend(self.next_epoch().to_be_bytes());
        self.keys().for_each(|key| key.write(out));
    }

    pub(crate) fn read(
        reader: &mut Reader<'_>,
        tree: TimeTree,
        params: &Params,
    ) -> Result<Self, DecodeError> {
        let mut epoch = reader.u64()?;
        let mut nodes = Vec::new();
        while epoch != tree.epochs() {
            let path = tree.path(epoch).map_err(|_| DecodeError::Invalid("next epoch"))?;
            let level = path.len() as u8;
            nodes.push(Node { epoch, level, key: Key::read(reader, params, &path)? });
            epoch += tree.subtree_len(level);
        }
        nodes.reverse();
        Ok(Self { tree, nodes })
    }

    /// Each node's key, the earliest first.
    fn keys(&self) -> impl Iterator<Item = &Key> {
        self.nodes.iter().rev().map(|node| &node.key)
    }
}
