use std::fmt;
use std::sync::{Arc, OnceLock};

use keyfade_core::encoding::{Kind, Reader};
use keyfade_core::{DecodeError, Entropy, SharedSecret, hash, with_wiped_stack};
use keyfade_curve::{FixedBase, G1, G1Base, G2Affine, Scalar, g2_generator};
use keyfade_identity::bbg::Params;

use super::shares::lagrange_vartime;
use super::{Tag, ciphertext};
use crate::{Error, TimeTree};

/// What a sender needs. Clones are cheap and share their tables.
#[derive(Clone)]
pub struct PublicKey(Arc<Inner>);

struct Inner {
    tree: TimeTree,
    max_tags: u8,
    params: Params,
    /// V(0) = w, then V(1) to V(d), which fix the polynomial V.
    v: OnceLock<Vec<G1Base>>,
}

impl PublicKey {
    /// The most tags that a key can allow on a ciphertext.
    pub const MAX_TAGS: u8 = 15;

    /// Makes a ciphertext for `interval` with these distinct tags, and the secret that it carries.
    pub fn encapsulate(
        &self,
        interval: u64,
        tags: &[Tag],
        mut entropy: Entropy,
    ) -> Result<(Vec<u8>, SharedSecret), Error> {
        let mut tags = tags.to_vec();
        tags.sort();
        if tags.len() > self.max_tags().into() {
            return Err(Error::Parameter("there are more tags than the key allows"));
        }
        if !tags.is_sorted_by(|a, b| a < b) {
            return Err(Error::Parameter("a tag is repeated"));
        }
        with_wiped_stack(|| ciphertext::encrypt(self, interval, &tags, &entropy.draw()))
    }

    /// The tag for `name` under this key. Anyone who guesses the name can confirm it.
    pub fn tag(&self, name: &[u8]) -> Tag {
        Tag::from_bytes(hash::short("pfse/tag-name", &[self.digest(), name]))
    }

    /// Builds now the tables that would otherwise appear after a few operations.
    pub fn precompute(&self) {
        self.params().z().precompute();
        self.v().iter().for_each(FixedBase::precompute);
        g2_generator().precompute();
    }

    /// The tree of this key's intervals.
    pub fn tree(&self) -> TimeTree {
        self.0.tree
    }

    /// How many tags a ciphertext may have, besides its id.
    pub fn max_tags(&self) -> u8 {
        self.0.max_tags
    }

    /// A hash of the whole key, which names it.
    pub fn digest(&self) -> &[u8; 32] {
        self.params().digest()
    }

    /// Encodes the key.
    pub fn to_bytes(&self) -> Vec<u8> {
        encode(self.tree(), self.max_tags(), self.params().master())
    }

    /// Decodes a key, checking its point and parameters.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::open(Kind::PfsePublicKey, bytes)?;
        let (tree, max_tags) = (TimeTree::read(&mut reader)?, reader.u8()?);
        if max_tags > Self::MAX_TAGS {
            return Err(DecodeError::Invalid("number of tags"));
        }
        let master = G2Affine::read(&mut reader)?;
        reader.finish()?;
        Ok(Self::new(tree, max_tags, master))
    }

    pub(super) fn new(tree: TimeTree, max_tags: u8, master: G2Affine) -> Self {
        let digest = hash::short("public-key", &[&encode(tree, max_tags, master)]);
        let params = Params::new(digest, master, tree.depth());
        Self(Arc::new(Inner { tree, max_tags, params, v: OnceLock::new() }))
    }

    pub(super) fn params(&self) -> &Params {
        &self.0.params
    }

    /// The paper's d: the degree of V, and the number of points that a ciphertext names.
    pub(super) fn degree(&self) -> usize {
        usize::from(self.max_tags()) + 1
    }

    pub(super) fn w(&self) -> &G1Base {
        &self.v()[0]
    }

    /// `factor * V(x)`, for a public x and a secret factor.
    pub(super) fn v_times(&self, x: Scalar, factor: Scalar) -> G1 {
        let known: Vec<_> = (0..=self.degree() as u64).map(Scalar::from).collect();
        let weights = lagrange_vartime(&known, x).expect("0 to d are distinct");
        self.v()
            .iter()
            .zip(weights)
            .fold(G1::default(), |sum, (v, weight)| sum + v.mul(weight * factor))
    }

    fn v(&self) -> &[G1Base] {
        self.0.v.get_or_init(|| {
            let hashed = (1..=self.degree() as u8).map(|i| self.params().generator(&[b'v', i]));
            [self.params().w()].into_iter().chain(hashed).map(FixedBase::new).collect()
        })
    }
}

fn encode(tree: TimeTree, max_tags: u8, master: G2Affine) -> Vec<u8> {
    let shape = [tree.arity(), tree.depth(), max_tags];
    [&Kind::PfsePublicKey.header()[..], &shape, &master.to_bytes()].concat()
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
        fields
            .field("tree", &self.tree())
            .field("max_tags", &self.max_tags())
            .finish_non_exhaustive()
    }
}
