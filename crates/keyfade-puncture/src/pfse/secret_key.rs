use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Bound, Range, RangeBounds};

use keyfade_core::encoding::{Kind, Reader, put_sized};
use keyfade_core::{DecodeError, Entropy, SharedSecret, with_wiped_stack};
use keyfade_curve::{G1, G2Affine, Scalar};
use keyfade_identity::bbg::{Key, Master};
use zeroize::Zeroizing;

use super::ciphertext::Ciphertext;
use super::node::Node;
use super::shares::{self, Share, ShareLists};
use super::{MessageId, PublicKey, Tag};
use crate::{Error, TimeTree};

/// A key that can forget. If it is stored, store it again after each change and erase the old copy.
pub struct SecretKey {
    public: PublicKey,
    /// Disjoint runs of intervals, by their first. No node can derive an interval that was erased,
    /// or one with a puncture that the node lacks.
    nodes: BTreeMap<u64, Node>,
    lists: ShareLists,
}

impl SecretKey {
    /// Makes a key for all of the tree's intervals, whose ciphertexts take up to `max_tags` tags.
    ///
    /// Each allowed tag costs 48 bytes in every ciphertext, and adds to the time of every operation.
    pub fn generate(tree: TimeTree, max_tags: u8, mut entropy: Entropy) -> Result<Self, Error> {
        if max_tags > PublicKey::MAX_TAGS {
            return Err(Error::Parameter("a key may allow at most 15 tags"));
        }
        with_wiped_stack(|| {
            let master = Master::generate(&mut entropy);
            let public = PublicKey::new(tree, max_tags, master.public());
            let key = Key::root(public.params(), master, &mut entropy);
            let r = Scalar::random(&mut entropy);
            let share = Share::new(&public, Share::reserved_point(&public), r);
            let root = Node::new(tree.epochs(), 0, &share, &key).punctured(
                0,
                &share,
                public.w().mul(r),
            )?;
            Ok(Self { public, nodes: [(0, root)].into(), lists: ShareLists::default() })
        })
    }

    /// The matching public key.
    pub fn public_key(&self) -> &PublicKey {
        &self.public
    }

    /// Recovers a ciphertext's secret, and the id with which to forget it.
    pub fn decapsulate(&self, ciphertext: &[u8]) -> Result<(SharedSecret, MessageId), Error> {
        let ciphertext = Ciphertext::parse(&self.public, ciphertext)?;
        let open = || {
            let interval = ciphertext.id.interval();
            let ((a1, shares), a0) = (self.public_part(interval)?, self.a0(interval)?);
            ciphertext
                .finish(&self.public, &shares::pair(&self.public, &ciphertext, (a0, a1), &shares)?)
        };
        with_wiped_stack(open).map_err(|error| match error {
            Error::Punctured | Error::Expired(_) => ciphertext.refuse(&self.public, error),
            error => error,
        })
    }

    /// Forgets one ciphertext. Doing so again, or in an erased interval, changes nothing.
    pub fn puncture(&mut self, id: MessageId, mut entropy: Entropy) -> Result<(), Error> {
        let (x, span) = (id.point(&self.public), self.span(id.interval()..=id.interval()));
        with_wiped_stack(|| self.puncture_span(x, span, &mut entropy))
    }

    /// Forgets every ciphertext in `intervals` that has this tag, even ones not yet made.
    pub fn puncture_tag(
        &mut self,
        tag: Tag,
        intervals: impl RangeBounds<u64>,
        mut entropy: Entropy,
    ) -> Result<(), Error> {
        let (x, span) = (tag.point(&self.public), self.span(intervals));
        with_wiped_stack(|| self.puncture_span(x, span, &mut entropy))
    }

    /// Forgets whole intervals, and frees their punctures. `erase(..now - window)` keeps a window.
    pub fn erase(
        &mut self,
        intervals: impl RangeBounds<u64>,
        mut entropy: Entropy,
    ) -> Result<(), Error> {
        let span = self.span(intervals);
        with_wiped_stack(|| self.isolate(&span, &mut entropy))?;
        self.nodes.retain(|first, _| !span.contains(first));
        self.lists.retain(self.nodes.values_mut().map(|node| &mut node.list));
        Ok(())
    }

    /// A separate key that opens just `interval`, with its punctures so far, and derives no other.
    ///
    /// What this key forgets later, the sterile one does not.
    pub fn sterile_key(&self, interval: u64, mut entropy: Entropy) -> Result<Self, Error> {
        let (first, node) = self.node_of(interval)?;
        let (params, shares) = (self.public.params(), node.shares(&self.lists)?);
        let mut lists = ShareLists::default();
        let list = shares[1..].iter().rev().fold(0, |list, share| lists.extend(list, share));
        with_wiped_stack(|| {
            let (start, path) =
                (self.public.tree().path(first)?, self.public.tree().path(interval)?);
            let mut key = node.key(params.identity_vartime(&start))?;
            for &step in &path[start.len()..] {
                key = key.delegate(params, step, &mut entropy);
            }
            // Even where the interval starts its node, the copy needs an r of its own. Otherwise
            // the node's later a0 minus the copy's would be the shift of every puncture since, and
            // subtracting that would undo those punctures in other intervals.
            let key = key.sterile(0).randomised(params, &mut entropy);
            let node = Node::new(1, list, &shares[0], &key);
            Ok(Self { public: self.public.clone(), nodes: [(interval, node)].into(), lists })
        })
    }

    /// The runs of intervals that are not erased, in order.
    pub fn intervals(&self) -> Vec<Range<u64>> {
        let mut runs: Vec<Range<u64>> = Vec::new();
        for (&first, node) in &self.nodes {
            match runs.last_mut() {
                Some(run) if run.end == first => run.end += node.len,
                _ => runs.push(first..first + node.len),
            }
        }
        runs
    }

    /// How many punctures the key stores. One on a tag may be stored once for each interval.
    pub fn punctures(&self) -> usize {
        self.lists.len()
    }

    /// Encodes the key, unencrypted, in a buffer that is wiped on drop.
    pub fn to_bytes(&self) -> impl AsRef<[u8]> + use<> {
        let mut start = Kind::PfseSecretKey.header().to_vec();
        put_sized(&mut start, &self.public.to_bytes());
        let nodes_len: usize = self.nodes.values().map(|node| 8 + node.encoded_len()).sum();
        let mut bytes = Zeroizing::new(Vec::with_capacity(
            start.len() + self.lists.encoded_len() + 4 + nodes_len,
        ));
        bytes.extend(start);
        self.lists.write(&mut bytes);
        bytes.extend((self.nodes.len() as u32).to_be_bytes());
        for (first, node) in &self.nodes {
            bytes.extend(first.to_be_bytes());
            node.write(&mut bytes);
        }
        bytes
    }

    /// Decodes a key that its owner stored. Its points are checked, to be on the curve, when used.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::open(Kind::PfseSecretKey, bytes)?;
        let public = PublicKey::from_bytes(reader.sized()?)?;
        let lists = ShareLists::read(&mut reader)?;
        let (mut nodes, mut end) = (BTreeMap::new(), 0);
        for _ in 0..reader.u32()? {
            let first = reader.u64()?;
            let node = Node::read(&mut reader, public.tree(), first)?;
            if first < end || node.list as usize > lists.len() {
                return Err(DecodeError::Invalid("list of nodes"));
            }
            end = first + node.len;
            nodes.insert(first, node);
        }
        reader.finish()?;
        Ok(Self { public, nodes, lists })
    }

    /// What decapsulation needs for an interval, other than a0.
    pub(super) fn public_part(&self, interval: u64) -> Result<(G2Affine, Vec<Share>), Error> {
        let (_, node) = self.node_of(interval)?;
        Ok((node.a1()?, node.shares(&self.lists)?))
    }

    pub(super) fn a0(&self, interval: u64) -> Result<G1, Error> {
        let (first, node) = self.node_of(interval)?;
        let level = self.public.tree().path(first)?.len();
        Ok(node.a0_below(&self.public.tree().path(interval)?[level..])?)
    }

    fn node_of(&self, interval: u64) -> Result<(u64, &Node), Error> {
        match self.nodes.range(..=interval).next_back() {
            Some((&first, node)) if interval - first < node.len => Ok((first, node)),
            _ if interval >= self.public.tree().epochs() => Err(Error::NoSuchEpoch(interval)),
            _ => Err(Error::Expired(interval)),
        }
    }

    fn span(&self, intervals: impl RangeBounds<u64>) -> Range<u64> {
        let start = match intervals.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match intervals.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => u64::MAX,
        };
        let end = end.min(self.public.tree().epochs());
        start.min(end)..end
    }

    /// Splits nodes until each lies wholly inside `span` or wholly outside it.
    fn isolate(&mut self, span: &Range<u64>, entropy: &mut Entropy) -> Result<(), Error> {
        for edge in [span.start, span.end].into_iter().filter(|_| !span.is_empty()) {
            while let Some((first, _)) = self.node_of(edge).ok().filter(|&(first, _)| first < edge)
            {
                self.split(first, entropy)?;
            }
        }
        Ok(())
    }

    /// Replaces a node by its freshly randomised children, and a sterile key for its own interval.
    /// The sterile key may keep the node's r, because the node is destroyed.
    fn split(&mut self, first: u64, entropy: &mut Entropy) -> Result<(), Error> {
        let (tree, params, node) = (self.public.tree(), self.public.params(), &self.nodes[&first]);
        let path = tree.path(first)?;
        let (key, share, list) =
            (node.key(params.identity_vartime(&path))?, node.first_share()?, node.list);
        for (step, intervals) in tree.children(first, path.len() as u8) {
            let child = key.delegate(params, step, entropy);
            self.nodes.insert(
                intervals.start,
                Node::new(intervals.end - intervals.start, list, &share, &child),
            );
        }
        self.nodes.insert(first, Node::new(1, list, &share, &key.sterile(0)));
        Ok(())
    }

    /// Green and Miers, figure 2, with the paper's first components summed into a0. The fresh r'
    /// ties each punctured node to its list, which does the work of figure 3's gamma.
    fn puncture_span(
        &mut self,
        x: Scalar,
        span: Range<u64>,
        entropy: &mut Entropy,
    ) -> Result<(), Error> {
        self.isolate(&span, entropy)?;
        let encoded_x = x.to_bytes();
        let mut groups: BTreeMap<u32, Vec<u64>> = BTreeMap::new();
        for (&first, node) in self.nodes.range(span) {
            groups.entry(node.list).or_default().push(first);
        }
        for (list, firsts) in groups {
            if self.lists.iter(list).any(|share| share.starts_with(&encoded_x)) {
                continue;
            }
            let (r, r_prime) = (Scalar::random(entropy), Scalar::random(entropy));
            let first_share = self.nodes[&firsts[0]].first_share()?.shifted(&self.public, r);
            let longer = self.lists.extend(list, &Share::new(&self.public, x, r_prime));
            let shift = self.public.w().mul(r + r_prime);
            for first in firsts {
                let punctured = self.nodes[&first].punctured(longer, &first_share, shift)?;
                self.nodes.insert(first, punctured);
            }
        }
        Ok(())
    }
}

impl fmt::Debug for SecretKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SecretKey").field("punctures", &self.punctures()).finish_non_exhaustive()
    }
}
