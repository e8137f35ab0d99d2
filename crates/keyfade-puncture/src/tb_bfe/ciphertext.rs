//! Encapsulation and its inverse.
//!
//! A fresh Ed25519 key signs the whole ciphertext. Its public half is the tag, which picks the
//! slots and is also the last level of each identity. So a ciphertext that opens to the same
//! secret cannot be made to puncture other slots.

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use keyfade_core::encoding::{HEADER_LEN, Kind, Reader};
use keyfade_core::{DecodeError, Entropy, SharedSecret, hash, with_wiped_stack};
use keyfade_curve::{G1, G1Affine, G2Affine, Gt, Scalar, g2_generator};
use zeroize::Zeroizing;

use super::opening::{self, Encoded};
use super::{PublicKey, SLOT_LEN};
use crate::{Error, Filter};

const KEY_ID_LEN: usize = 8;
const SEED_LEN: usize = 32;
/// Header, key id, epoch and tag.
const PREFIX_LEN: usize = HEADER_LEN + KEY_ID_LEN + 8 + 32;
const COMPONENT_LEN: usize = G2Affine::LEN + G1Affine::LEN + SEED_LEN;

/// A ciphertext whose signature has been checked against one public key.
///
/// It names its slots and opens with any one of them. Erasing them is the caller's duty.
///
/// ```
/// use keyfade_puncture::tb_bfe::{Ciphertext, SLOT_LEN, SecretKey};
/// use keyfade_puncture::{Entropy, Filter, TimeTree};
///
/// let filter = Filter::new(10, 0.01, 3)?;
/// let mut key = SecretKey::generate(TimeTree::new(3, 4)?, filter, Entropy::from_os()?);
/// let mut store = vec![[0; SLOT_LEN]; filter.slots() as usize];
/// key.take_epoch(0, Entropy::from_os()?)?.write_slots(&mut store, Entropy::from_os()?)?;
///
/// let (bytes, sent) = key.public_key().encapsulate(0, Entropy::from_os()?)?;
/// let ciphertext = Ciphertext::verify(key.public_key(), &bytes)?;
/// let number = ciphertext.slots()[0];
/// assert_eq!(ciphertext.open(number, &store[number as usize - 1])?, sent);
/// for number in ciphertext.slots() {
///     store[*number as usize - 1].fill(0);
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Ciphertext {
    digest: [u8; 32],
    epoch: u64,
    tag: [u8; 32],
    slots: Vec<u32>,
    bytes: Vec<u8>,
}

impl Ciphertext {
    /// Parses `bytes` and checks that they are a whole, unchanged ciphertext for `key`.
    pub fn verify(key: &PublicKey, bytes: &[u8]) -> Result<Self, Error> {
        let digest = *key.digest();
        let mut reader = Reader::open(Kind::TbBfeCiphertext, bytes)?;
        if reader.take(KEY_ID_LEN)? != &digest[..KEY_ID_LEN] {
            return Err(Error::WrongKey);
        }
        let (epoch, tag) = (reader.u64()?, *reader.array()?);
        reader.take(usize::from(key.filter().hashes()) * COMPONENT_LEN)?;
        let signature = Signature::from_bytes(reader.array()?);
        reader.finish()?;

        let message = signed_message(&digest, &bytes[..bytes.len() - Signature::BYTE_SIZE]);
        VerifyingKey::from_bytes(&tag)
            .and_then(|signer| signer.verify_strict(&message, &signature))
            .map_err(|_| DecodeError::Invalid("signature"))?;
        if epoch >= key.tree().epochs() {
            return Err(DecodeError::Invalid("epoch").into());
        }
        let slots = key.filter().slots_of(&digest, epoch, &tag);
        Ok(Self { digest, epoch, tag, slots, bytes: bytes.to_vec() })
    }

    /// The epoch whose slots open it.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// What sets this ciphertext apart. Nobody but its sender can make another with the same tag.
    pub fn tag(&self) -> &[u8; 32] {
        &self.tag
    }

    /// The numbers, from 1, of the slots that open it. A number may repeat.
    pub fn slots(&self) -> &[u32] {
        &self.slots
    }

    /// Recovers the secret with the slot numbered `number`, one of [`Self::slots`].
    ///
    /// Another slot's bytes give an unrelated secret, not an error. Use a slot for one ciphertext
    /// only, and erase all of this ciphertext's slots whether or not it opens.
    pub fn open(&self, number: u32, slot: &[u8; SLOT_LEN]) -> Result<SharedSecret, Error> {
        Self::open_each(&[(self, number, slot)]).remove(0)
    }

    /// Like [`Self::open`] for each ciphertext, slot number and slot. The keys may differ.
    ///
    /// On some processors, eight together take about twice as long as one. A bad one spoils no other.
    pub fn open_each(all: &[(&Self, u32, &[u8; SLOT_LEN])]) -> Vec<Result<SharedSecret, Error>> {
        let positions = Vec::from_iter(all.iter().map(|(ciphertext, number, _)| {
            let position = ciphertext.slots.iter().position(|named| named == number);
            position.ok_or(Error::Parameter("the ciphertext does not name that slot"))
        }));
        // Checking points is costly, so the other components stay undecoded.
        let encoded =
            all.iter().zip(&positions).filter_map(|(&(ciphertext, _, slot), position)| {
                let points = ciphertext.component(*position.as_ref().ok()?).0;
                Some(Encoded { points, slot, tag: tag_scalar(&ciphertext.digest, &ciphertext.tag) })
            });
        let encoded = Vec::from_iter(encoded);

        with_wiped_stack(|| {
            let values = opening::shared_values(&encoded);
            let mut values = values.iter();
            let finish = |((ciphertext, ..), position): (&(&Self, _, _), Result<usize, Error>)| {
                let (j, Self { digest, bytes, .. }) = (position?, ciphertext);
                let shared = values.next().and_then(Option::as_ref);
                let shared = shared.ok_or(DecodeError::Invalid("curve point"))?;
                Ok(secret(digest, &mask(digest, j, shared, ciphertext.component(j).1), bytes))
            };
            all.iter().zip(positions).map(finish).collect()
        })
    }

    /// The two points of component `j`, and its wrapped seed.
    fn component(&self, j: usize) -> (&[u8], &[u8; SEED_LEN]) {
        let component = &self.bytes[PREFIX_LEN + j * COMPONENT_LEN..][..COMPONENT_LEN];
        component.split_last_chunk().expect("a component ends with a seed")
    }
}

pub(super) fn encapsulate(
    key: &PublicKey,
    epoch: u64,
    entropy: &mut Entropy,
) -> Result<(Vec<u8>, SharedSecret), Error> {
    let path = key.tree().path(epoch)?;
    let digest = key.digest();
    let signer = SigningKey::from_bytes(&entropy.draw());
    let tag = signer.verifying_key().to_bytes();
    let seed = entropy.draw::<SEED_LEN>();
    let slots = key.filter().slots_of(digest, epoch, &tag);

    // Each component needs its own s: two with the same s would interpolate to every slot's.
    let s = Zeroizing::new(slots.iter().map(|_| Scalar::random(entropy)).collect::<Vec<_>>());
    let epoch_and_tag =
        key.params().identity_vartime(&path) + key.tag_base().mul(tag_scalar(digest, &tag));
    let identity =
        |&slot: &u32| epoch_and_tag + key.slot_base().base().mul_small_vartime(slot.into());
    let mut c = Vec::from_iter(slots.iter().map(identity));
    G1::mul_each(&mut c, &s);
    let c = G1::to_affine_many(&c);
    let b = g2_generator().mul_many(&s);
    let shared = key.params().z().pow_many(&s);

    let mut bytes = Vec::with_capacity(key.ciphertext_len());
    bytes.extend(Kind::TbBfeCiphertext.header());
    bytes.extend(&digest[..KEY_ID_LEN]);
    bytes.extend(epoch.to_be_bytes());
    bytes.extend(tag);
    for j in 0..slots.len() {
        bytes.extend(b[j].to_bytes());
        bytes.extend(c[j].to_bytes());
        bytes.extend(mask(digest, j, &shared[j], &seed));
    }
    bytes.extend(signer.sign(&signed_message(digest, &bytes)).to_bytes());
    let secret = secret(digest, &seed, &bytes);
    Ok((bytes, secret))
}

pub(super) fn encoded_len(filter: Filter) -> usize {
    PREFIX_LEN + usize::from(filter.hashes()) * COMPONENT_LEN + Signature::BYTE_SIZE
}

fn tag_scalar(digest: &[u8; 32], tag: &[u8; 32]) -> Scalar {
    Scalar::hash("tb-bfe/tag", &[digest, tag])
}

/// Wraps the seed for component `j`, or unwraps it.
fn mask(digest: &[u8; 32], j: usize, shared: &Gt, seed: &[u8; SEED_LEN]) -> [u8; SEED_LEN] {
    *hash::masked(seed, "tb-bfe/mask", &[digest, &[j as u8], &*shared.to_bytes()])
}

fn signed_message(digest: &[u8; 32], unsigned: &[u8]) -> [u8; 64] {
    hash::wide("tb-bfe/signature", &[digest, unsigned])
}

fn secret(digest: &[u8; 32], seed: &[u8; SEED_LEN], ciphertext: &[u8]) -> SharedSecret {
    SharedSecret::derive("tb-bfe/secret", &[digest, seed, ciphertext])
}
