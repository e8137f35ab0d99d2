//! Ciphertexts, under the Fujisaki-Okamoto transform (Green and Miers, section V-A).
//!
//! A sender never chooses one of the d points at which V is evaluated. Otherwise it could copy
//! another message's id, and reading its own message once would destroy that one.

use keyfade_core::encoding::{Kind, Reader};
use keyfade_core::taint::declassify;
use keyfade_core::{DecodeError, SharedSecret, hash};
use keyfade_curve::{G1, G1Affine, G2Affine, Gt, Scalar, g2_generator};
use subtle::ConstantTimeEq;

use super::PublicKey;
use crate::Error;

type Seed = [u8; 32];

/// A name, hashed under one key, that any number of ciphertexts can carry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tag([u8; 32]);

/// What sets one ciphertext apart. It holds no secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MessageId {
    interval: u64,
    hash: [u8; 32],
}

/// What anyone can read from a ciphertext. Until that is decapsulated, none of it is authentic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    key_id: [u8; 8],
    interval: u64,
    tags: Vec<Tag>,
}

impl Tag {
    /// The tag as it travels.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// The inverse of [`Self::as_bytes`].
    pub fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    pub(super) fn point(&self, key: &PublicKey) -> Scalar {
        Scalar::hash("pfse/tag", &[key.digest(), &self.0])
    }
}

impl MessageId {
    /// The ciphertext's interval.
    pub fn interval(&self) -> u64 {
        self.interval
    }

    /// Encodes the id, for a record of what was forgotten.
    pub fn to_bytes(&self) -> [u8; 40] {
        let mut bytes = [0; 40];
        bytes[..8].copy_from_slice(&self.interval.to_be_bytes());
        bytes[8..].copy_from_slice(&self.hash);
        bytes
    }

    /// The inverse of [`Self::to_bytes`].
    pub fn from_bytes(bytes: &[u8; 40]) -> Self {
        let interval = u64::from_be_bytes(std::array::from_fn(|i| bytes[i]));
        Self { interval, hash: std::array::from_fn(|i| bytes[8 + i]) }
    }

    /// The id that a ciphertext for `key` claims, even one that no longer opens.
    pub fn of(key: &PublicKey, ciphertext: &[u8]) -> Result<Self, Error> {
        Ciphertext::parse(key, ciphertext).map(|ciphertext| ciphertext.id)
    }

    fn new(key: &PublicKey, interval: u64, c: G2Affine) -> Self {
        let fields = [&key.digest()[..], &interval.to_be_bytes(), &c.to_bytes()];
        Self { interval, hash: hash::short("pfse/message", &fields) }
    }

    pub(super) fn point(&self, key: &PublicKey) -> Scalar {
        Scalar::hash("pfse/id", &[key.digest(), &self.hash])
    }
}

impl Label {
    /// Reads the start of a ciphertext.
    pub fn of(ciphertext: &[u8]) -> Result<Self, DecodeError> {
        Self::read(&mut Reader::open(Kind::PfseCiphertext, ciphertext)?)
    }

    /// The first bytes of the digest of the key that it is for.
    pub fn key_id(&self) -> &[u8; 8] {
        &self.key_id
    }

    /// Its interval.
    pub fn interval(&self) -> u64 {
        self.interval
    }

    /// Its tags, in ascending order.
    pub fn tags(&self) -> &[Tag] {
        &self.tags
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let (key_id, interval) = (*reader.array()?, reader.u64()?);
        let tags = (0..reader.u8()?).map(|_| reader.array().copied().map(Tag));
        let tags = tags.collect::<Result<Vec<_>, _>>()?;
        if !tags.is_sorted_by(|a, b| a < b) {
            return Err(DecodeError::Invalid("list of tags"));
        }
        Ok(Self { key_id, interval, tags })
    }
}

/// A ciphertext for one key, with its points checked.
pub(super) struct Ciphertext<'a> {
    bytes: &'a [u8],
    tags: Vec<Tag>,
    pub(super) id: MessageId,
    /// s*P.
    pub(super) c: G2Affine,
    /// s*F(path).
    pub(super) d: G1Affine,
    /// s*V(y) for each y of [`Self::points`].
    pub(super) e: Vec<G1Affine>,
    wrapped: &'a Seed,
}

impl<'a> Ciphertext<'a> {
    pub(super) fn parse(key: &PublicKey, bytes: &'a [u8]) -> Result<Self, Error> {
        let mut reader = Reader::open(Kind::PfseCiphertext, bytes)?;
        let Label { key_id, interval, tags } = Label::read(&mut reader)?;
        if !key.digest().starts_with(&key_id) {
            return Err(Error::WrongKey);
        }
        if interval >= key.tree().epochs() || tags.len() > key.max_tags().into() {
            return Err(DecodeError::Invalid("label").into());
        }
        let c = G2Affine::read(&mut reader)?;
        let mut e = G1Affine::read_many(&mut reader, 1 + key.degree())?;
        let d = e.remove(0);
        let wrapped = reader.array()?;
        reader.finish()?;
        Ok(Self { bytes, tags, id: MessageId::new(key, interval, c), c, d, e, wrapped })
    }

    pub(super) fn points(&self, key: &PublicKey) -> Vec<Scalar> {
        points(key, self.id, &self.tags)
    }

    /// Returns `refusal` if the label is the one that the points were made for. Otherwise a changed
    /// bit could make a readable message look forgotten.
    pub(super) fn refuse(&self, key: &PublicKey, refusal: Error) -> Error {
        let Ok(path) = key.tree().path(self.id.interval) else { return refusal };
        let v = self.points(key).into_iter().map(|y| key.v_times(y, Scalar::from(1)));
        let bases = [key.params().identity_vartime(&path)].into_iter().chain(v);
        let generator = g2_generator().base().to_affine();
        let pairs =
            |(base, &point): (G1, &G1Affine)| [(base.to_affine(), self.c), (-point, generator)];
        let pairs = Vec::from_iter(bases.zip([&self.d].into_iter().chain(&self.e)).flat_map(pairs));
        match Gt::pairing_products(&Vec::from_iter(pairs.chunks(2))).iter().all(|one| one.is_one())
        {
            true => refusal,
            false => DecodeError::Invalid("label").into(),
        }
    }

    /// Unwraps the seed with Z^s, and accepts it only if it gives this very ciphertext.
    pub(super) fn finish(
        &self,
        key: &PublicKey,
        shared: &Gt,
    ) -> Result<(SharedSecret, MessageId), Error> {
        let (again, secret) =
            encrypt(key, self.id.interval, &self.tags, &mask(key, shared, self.wrapped))?;
        // The sender sees the verdict.
        if !bool::from(declassify(zeroize::Zeroizing::new(again).ct_eq(self.bytes))) {
            return Err(DecodeError::Invalid("encrypted seed").into());
        }
        Ok((secret, self.id))
    }
}

/// The only ciphertext of this seed, interval and ascending tags.
pub(super) fn encrypt(
    key: &PublicKey,
    interval: u64,
    tags: &[Tag],
    seed: &Seed,
) -> Result<(Vec<u8>, SharedSecret), Error> {
    let path = key.tree().path(interval)?;
    let mut bytes = Vec::with_capacity(256 + 32 * tags.len() + G1Affine::LEN * key.degree());
    bytes.extend(Kind::PfseCiphertext.header());
    bytes.extend(&key.digest()[..8]);
    bytes.extend(interval.to_be_bytes());
    bytes.push(tags.len() as u8);
    bytes.extend(tags.iter().flat_map(|tag| tag.0));

    let s = Scalar::hash("pfse/coins", &[key.digest(), seed, &bytes]);
    let c = g2_generator().mul(s).to_affine();
    let e =
        points(key, MessageId::new(key, interval, c), tags).into_iter().map(|y| key.v_times(y, s));
    let d_and_e: Vec<_> = [key.params().identity_vartime(&path) * s].into_iter().chain(e).collect();
    bytes.extend(c.to_bytes());
    bytes.extend(G1::to_affine_many(&d_and_e).into_iter().flat_map(G1Affine::to_bytes));
    bytes.extend(mask(key, &key.params().z().pow_many(&[s])[0], seed));
    let secret = SharedSecret::derive("pfse/secret", &[key.digest(), seed, &bytes]);
    Ok((bytes, secret))
}

/// y_1 to y_d: the id, the tags, then padding that nothing can puncture.
fn points(key: &PublicKey, id: MessageId, tags: &[Tag]) -> Vec<Scalar> {
    let padding = (tags.len() as u8..key.max_tags())
        .map(|i| Scalar::hash("pfse/padding", &[key.digest(), &[i]]));
    [id.point(key)]
        .into_iter()
        .chain(tags.iter().map(|tag| tag.point(key)))
        .chain(padding)
        .collect()
}

/// Wraps the seed, or unwraps it.
fn mask(key: &PublicKey, shared: &Gt, seed: &Seed) -> Seed {
    *hash::masked(seed, "pfse/mask", &[key.digest(), &*shared.to_bytes()])
}
