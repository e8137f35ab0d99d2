use std::fmt;
use std::sync::Arc;

use keyfade_core::encoding::{HEADER_LEN, Kind, Reader};
use keyfade_core::{DecodeError, Entropy, SharedSecret, hash, with_wiped_stack};
use keyfade_curve::{G1Base, G2Affine, g2_generator};
use keyfade_identity::bbg::{Key, Master, Params};
use zeroize::Zeroizing;

use super::{EpochKey, ciphertext};
use crate::cover::Cover;
use crate::{Error, Filter, TimeTree};

/// What a sender needs. Clones are cheap and share their tables.
#[derive(Clone)]
pub struct PublicKey {
    tree: TimeTree,
    filter: Filter,
    params: Arc<Params>,
}

impl PublicKey {
    /// Makes a ciphertext for `epoch`, and the secret that it carries.
    pub fn encapsulate(
        &self,
        epoch: u64,
        mut entropy: Entropy,
    ) -> Result<(Vec<u8>, SharedSecret), Error> {
        with_wiped_stack(|| ciphertext::encapsulate(self, epoch, &mut entropy))
    }

    /// Builds now the 2 to 5 MB of tables that would otherwise appear after a few encapsulations.
    pub fn precompute(&self) {
        self.params.z().precompute_for_batches();
        self.tag_base().precompute();
        g2_generator().precompute_for_batches();
    }

    /// The tree of this key's epochs.
    pub fn tree(&self) -> TimeTree {
        self.tree
    }

    /// The size of each epoch's Bloom filter.
    pub fn filter(&self) -> Filter {
        self.filter
    }

    /// A hash of the whole key, which names it.
    pub fn digest(&self) -> &[u8; 32] {
        self.params.digest()
    }

    /// The length of every ciphertext for this key.
    pub fn ciphertext_len(&self) -> usize {
        ciphertext::encoded_len(self.filter)
    }

    /// Encodes the key.
    pub fn to_bytes(&self) -> Vec<u8> {
        encode(self.tree, self.filter, self.params.master())
    }

    /// Decodes a key, checking its point and parameters.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::open(Kind::TbBfePublicKey, bytes)?;
        let key = Self::read(&mut reader)?;
        reader.finish()?;
        Ok(key)
    }

    pub(super) fn params(&self) -> &Params {
        &self.params
    }

    /// h_s, the generator of the level that numbers slots.
    pub(super) fn slot_base(&self) -> &G1Base {
        self.params.h(usize::from(self.tree.depth()) + 1)
    }

    /// h_v, the generator of the level that takes a ciphertext's tag.
    pub(super) fn tag_base(&self) -> &G1Base {
        self.params.h(usize::from(self.tree.depth()) + 2)
    }

    fn new(tree: TimeTree, filter: Filter, master: G2Affine) -> Self {
        let digest = hash::short("public-key", &[&encode(tree, filter, master)]);
        Self { tree, filter, params: Arc::new(Params::new(digest, master, tree.depth() + 2)) }
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let tree = TimeTree::read(reader)?;
        Ok(Self::new(tree, Filter::read(reader)?, G2Affine::read(reader)?))
    }
}

fn encode(tree: TimeTree, filter: Filter, master: G2Affine) -> Vec<u8> {
    let mut bytes = Kind::TbBfePublicKey.header().to_vec();
    bytes.extend([tree.arity(), tree.depth()]);
    filter.write(&mut bytes);
    bytes.extend(master.to_bytes());
    bytes
}

impl PartialEq for PublicKey {
    fn eq(&self, other: &Self) -> bool {
        self.digest() == other.digest()
    }
}

impl Eq for PublicKey {}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("PublicKey");
        fields.field("tree", &self.tree).field("filter", &self.filter).finish_non_exhaustive()
    }
}

/// The epochs that are still ahead. It holds no slots, and only ever moves forward.
pub struct SecretKey {
    public: PublicKey,
    cover: Cover,
}

impl SecretKey {
    /// Makes a key whose next epoch is 0.
    pub fn generate(tree: TimeTree, filter: Filter, mut entropy: Entropy) -> Self {
        with_wiped_stack(|| {
            let master = Master::generate(&mut entropy);
            let public = PublicKey::new(tree, filter, master.public());
            let root = Key::root(public.params(), master, &mut entropy);
            Self { public, cover: Cover::new(tree, root) }
        })
    }

    /// The matching public key.
    pub fn public_key(&self) -> &PublicKey {
        &self.public
    }

    /// The first epoch that the key still holds, or the number of epochs if it holds none.
    pub fn next_epoch(&self) -> u64 {
        self.cover.next_epoch()
    }

    /// Forgets every epoch before `epoch`. Any distance costs one walk down the tree.
    pub fn skip_to(&mut self, epoch: u64, mut entropy: Entropy) {
        with_wiped_stack(|| self.cover.skip_to(epoch, self.public.params(), &mut entropy));
    }

    /// Takes out the key of `epoch`, and forgets that epoch and all before it.
    ///
    /// If this key is stored, store it again before using the result: the old copy could derive
    /// the epoch's slots afresh, punctured ones included.
    pub fn take_epoch(&mut self, epoch: u64, mut entropy: Entropy) -> Result<EpochKey, Error> {
        let key = with_wiped_stack(|| self.cover.take(epoch, self.public.params(), &mut entropy))?;
        Ok(EpochKey::new(self.public.clone(), epoch, key))
    }

    /// Encodes the key, unencrypted, in a buffer that is wiped on drop.
    pub fn to_bytes(&self) -> impl AsRef<[u8]> + use<> {
        let public = self.public.to_bytes();
        let mut bytes = Zeroizing::new(Vec::with_capacity(public.len() + self.cover.encoded_len()));
        bytes.extend(Kind::TbBfeSecretKey.header());
        bytes.extend(&public[HEADER_LEN..]);
        with_wiped_stack(|| self.cover.write(&mut bytes));
        bytes
    }

    /// Decodes a key, checking every point.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::open(Kind::TbBfeSecretKey, bytes)?;
        let public = PublicKey::read(&mut reader)?;
        let cover = with_wiped_stack(|| Cover::read(&mut reader, public.tree, public.params()))?;
        reader.finish()?;
        Ok(Self { public, cover })
    }
}

impl fmt::Debug for SecretKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SecretKey").field("next_epoch", &self.next_epoch()).finish_non_exhaustive()
    }
}
