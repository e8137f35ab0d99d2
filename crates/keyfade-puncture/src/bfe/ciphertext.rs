//! Encapsulation and its inverse. A ciphertext is a head, which gives its tag, and a body.
//!
//! In `hybrid` the head is a whole `tb-bfe` ciphertext, whose tag and slots then serve both halves.

use keyfade_core::encoding::{HEADER_LEN, Kind, Reader};
use keyfade_core::{DecodeError, Entropy, SharedSecret, hash, with_wiped_stack};

use super::PublicKey;
use super::flat::{Seed, Slots};
use crate::{Error, tb_bfe};

const KEY_ID_LEN: usize = 8;
/// Header, key id and epoch.
pub(super) const PREFIX_LEN: usize = HEADER_LEN + KEY_ID_LEN + 8;

/// A ciphertext that has passed the checks that need no secret.
///
/// It names its slots and opens with any one of them. Erasing them is the caller's duty.
#[derive(Clone, Debug)]
pub struct Ciphertext {
    key: PublicKey,
    epoch: u64,
    tag: [u8; 32],
    slots: Vec<u32>,
    tree: Option<tb_bfe::Ciphertext>,
    head: Vec<u8>,
    body: Vec<u8>,
}

impl Ciphertext {
    /// Parses `bytes` as a ciphertext for `key`, which need not list its epoch.
    ///
    /// Only with `tb-bfe` does this find every change. With the others, that is left to [`Self::open`].
    pub fn verify(key: &PublicKey, bytes: &[u8]) -> Result<Self, Error> {
        let flat = match key.scheme().flat() {
            None if !Kind::BfeCiphertext.labels(bytes) => return Self::new(key, None, bytes, &[]),
            Some(flat) if !Kind::TbBfeCiphertext.labels(bytes) => flat,
            _ => return Err(Error::WrongKey),
        };
        let mut reader = Reader::open(Kind::BfeCiphertext, bytes)?;
        if reader.take(KEY_ID_LEN)? != &key.id()[..KEY_ID_LEN] {
            return Err(Error::WrongKey);
        }
        let (epoch, body_len) = (reader.u64()?, flat.body_len(key.filter().hashes().into()));
        let (head, body) =
            (reader.take(key.ciphertext_len() - PREFIX_LEN - body_len)?, reader.take(body_len)?);
        reader.finish()?;
        Self::new(key, Some(epoch), head, body).map_err(|error| match error {
            Error::WrongKey => DecodeError::Invalid("key id").into(),
            error => error,
        })
    }

    /// The epoch whose slots open it.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// What sets this ciphertext apart. Nobody but its sender can make another that opens with the same tag.
    pub fn tag(&self) -> &[u8; 32] {
        &self.tag
    }

    /// The numbers, from 1, of the slots that open it. A number may repeat.
    pub fn slots(&self) -> &[u32] {
        &self.slots
    }

    /// Recovers the secret with the slot numbered `number`, one of [`Self::slots`].
    ///
    /// Another slot's bytes give an error or an unrelated secret. Use a slot for one ciphertext only,
    /// and erase all of this ciphertext's slots whether or not it opens.
    pub fn open(&self, number: u32, slot: &[u8]) -> Result<SharedSecret, Error> {
        Self::open_each(&[(self, number, slot)]).remove(0)
    }

    /// Like [`Self::open`] for each ciphertext, slot number and slot. The keys may differ.
    ///
    /// Up to [`Self::batch_len`] together take about twice as long as one. A bad one spoils no other.
    pub fn open_each(all: &[(&Self, u32, &[u8])]) -> Vec<Result<SharedSecret, Error>> {
        let tree_parts = Vec::from_iter(all.iter().map(|&(ciphertext, number, slot)| {
            Some((ciphertext.tree.as_ref()?, number, slot.first_chunk()?))
        }));
        let present = Vec::from_iter(tree_parts.iter().flatten().copied());
        let mut from_trees = tb_bfe::Ciphertext::open_each(&present).into_iter();
        let finish = |(&(ciphertext, number, slot), part): (&(&Self, _, _), Option<_>)| {
            ciphertext.finish(number, slot, part.and_then(|_| from_trees.next()))
        };
        all.iter().zip(tree_parts).map(finish).collect()
    }

    /// How many ciphertexts like this one are worth opening together, on this processor.
    pub fn batch_len(&self) -> usize {
        if self.tree.is_some() { keyfade_curve::batch_len() } else { 1 }
    }

    /// Opens the body, given what the `tb-bfe` head gave, if there is one.
    fn finish(
        &self,
        number: u32,
        slot: &[u8],
        from_tree: Option<Result<SharedSecret, Error>>,
    ) -> Result<SharedSecret, Error> {
        let position = self.slots.iter().position(|&named| named == number);
        let position = position.filter(|_| slot.len() == self.key.scheme().slot_len());
        let position =
            position.ok_or(Error::Parameter("that is not a slot that the ciphertext names"))?;
        let from_tree = match from_tree.transpose()? {
            Some(secret) if self.body.is_empty() => return Ok(secret),
            from_tree => from_tree,
        };
        let (digest, sender) = self.key.sender(self.epoch)?;
        let to = Slots {
            digest,
            head: &self.head,
            numbers: &self.slots,
            from_tree: from_tree.as_ref().map(SharedSecret::as_bytes),
        };
        with_wiped_stack(|| {
            let seed = sender.open(
                to,
                position,
                &slot[self.key.scheme().tree_slot_len()..],
                &self.body,
            )?;
            Ok(secret(to, &seed, &self.body))
        })
    }

    /// Works out the tag and the slots. A bare `tb-bfe` ciphertext states no epoch outside its head.
    fn new(key: &PublicKey, epoch: Option<u64>, head: &[u8], body: &[u8]) -> Result<Self, Error> {
        let tree =
            key.tree.as_ref().map(|tree| tb_bfe::Ciphertext::verify(tree, head)).transpose()?;
        let (epoch, tag, slots) = match (&tree, epoch) {
            (Some(tree), _) if epoch.is_none_or(|stated| stated == tree.epoch()) => {
                (tree.epoch(), *tree.tag(), tree.slots().to_vec())
            }
            (None, Some(epoch)) if epoch < key.lifetime() => {
                let tag = hash::short("bfe/tag", &[key.id(), head]);
                (epoch, tag, key.filter().slots_of(key.id(), epoch, &tag))
            }
            _ => return Err(DecodeError::Invalid("epoch").into()),
        };
        Ok(Self { key: key.clone(), epoch, tag, slots, tree, head: head.into(), body: body.into() })
    }
}

pub(super) fn encapsulate(
    key: &PublicKey,
    epoch: u64,
    mut entropy: Entropy,
) -> Result<(Vec<u8>, SharedSecret), Error> {
    let ((digest, sender), seed) = (key.sender(epoch)?, entropy.draw());
    let (head, from_tree) = match &key.tree {
        Some(tree) => {
            tree.encapsulate(epoch, entropy).map(|(head, secret)| (head, Some(secret)))?
        }
        None => (sender.head(digest, &seed), None),
    };
    let numbers = Ciphertext::new(key, Some(epoch), &head, &[])?.slots;
    let to = Slots {
        digest,
        head: &head,
        numbers: &numbers,
        from_tree: from_tree.as_ref().map(SharedSecret::as_bytes),
    };
    let body = sender.encrypt(to, &seed);
    let prefix = [&Kind::BfeCiphertext.header()[..], &key.id()[..KEY_ID_LEN], &epoch.to_be_bytes()];
    Ok(([&prefix.concat()[..], &head, &body].concat(), secret(to, &seed, &body)))
}

/// The seed and the head fix an honest body. A hybrid hashes it anyway, so as to rely on neither half.
fn secret(to: Slots<'_>, seed: &Seed, body: &[u8]) -> SharedSecret {
    match to.from_tree {
        Some(other) => {
            SharedSecret::derive("bfe/hybrid", &[to.digest, &seed[..], other, to.head, body])
        }
        None => SharedSecret::derive("bfe/secret", &[to.digest, &seed[..], to.head]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bfe::{Scheme, SecretKey};
    use crate::{Filter, TimeTree};

    #[test]
    fn nobody_else_can_put_a_body_under_a_tag() {
        let entropy = |seed| Entropy::from_seed(&[seed; 32]);
        for &scheme in &Scheme::ALL[1..] {
            let (tree, filter) = (TimeTree::new(3, 1).unwrap(), Filter::new(2, 0.1, 2).unwrap());
            let mut key = SecretKey::generate(scheme, tree, filter, entropy(1));
            key.publish_until(1, entropy(2)).unwrap();
            let public = key.public_key().clone();
            let (bytes, _) = public.encapsulate(0, entropy(3)).unwrap();

            let (victim, (digest, sender)) =
                (Ciphertext::verify(&public, &bytes).unwrap(), public.sender(0).unwrap());
            let to = Slots { digest, head: &victim.head, numbers: &victim.slots, from_tree: None };
            let forged = [
                &bytes[..bytes.len() - victim.body.len()],
                &sender.encrypt(to, &Seed::new([9; 32])),
            ]
            .concat();
            let mut epoch = key.take_epoch(0, entropy(4)).unwrap().open(entropy(5)).unwrap();
            assert!(matches!(epoch.decapsulate(&forged), Err(Error::Damaged(_))), "{scheme}");
        }
    }
}
