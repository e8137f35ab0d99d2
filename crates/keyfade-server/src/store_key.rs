//! The key that encrypts slots outside the process, in files or in Redis.
//!
//! It is a hash chain with one step for each epoch. Once every holder has stepped past an epoch,
//! whatever a disk or an eavesdropper kept of that epoch's slots is useless.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use keyfade_core::encoding::{Kind, Reader};
use keyfade_core::{DecodeError, Entropy, hash, lock, with_wiped_stack};
use keyfade_flight::cluster::Salt;
use keyfade_vault::sealing::{TAG_LEN, seal, unseal};
use keyfade_vault::{Error, KeyDirectory};
use zeroize::Zeroizing;

/// The key directory's name within a state directory.
pub const DIRECTORY: &str = "store-key";

/// What sealing adds to a slot.
pub const OVERHEAD: usize = TAG_LEN;

pub struct StoreKey {
    path: PathBuf,
    /// Never changes. It names a cluster, lets its servers recognise their keeper, and encrypts the
    /// ML-KEM keys, which servers need for as long as the KEM key lives.
    cluster_secret: Secret,
    link: Mutex<Arc<Link>>,
    /// The step on disk, which falls behind while writes fail.
    stored: Mutex<u64>,
}

type Secret = Box<Zeroizing<[u8; 32]>>;

struct Link {
    step: u64,
    secret: Secret,
}

/// Seals and opens the slots of one derivation of one epoch.
pub struct SlotCipher(Secret);

impl StoreKey {
    pub fn open(state_directory: &Path) -> Result<Self, Error> {
        let path = state_directory.join(DIRECTORY);
        let directory = KeyDirectory::open(&path)?;
        let read = || {
            let mut reader = Reader::open(Kind::StoreKey, directory.key())?;
            let (cluster_secret, step) = (boxed(reader.array()?), reader.u64()?);
            let link = Link { step, secret: boxed(reader.array()?) };
            reader.finish().map(|()| Self::new(path.clone(), cluster_secret, link))
        };
        read().map_err(|error: DecodeError| Error::Damaged(path.clone(), error))
    }

    pub fn open_or_create(state_directory: &Path, mut entropy: Entropy) -> Result<Self, Error> {
        match Self::open(state_directory) {
            Err(Error::NoKey(path)) => {
                let [cluster_secret, secret] =
                    with_wiped_stack(|| [(); 2].map(|()| boxed(&entropy.draw())));
                let key = Self::new(path, cluster_secret, Link { step: 0, secret });
                key.copy_to(state_directory).map(|()| key)
            }
            opened => opened,
        }
    }

    /// Gives the key, as it stands, to a state directory that has none.
    pub fn copy_to(&self, state_directory: &Path) -> Result<(), Error> {
        KeyDirectory::create(state_directory.join(DIRECTORY), &self.encode(&self.link())).map(drop)
    }

    /// Erases every step before `step`. After an error they are gone from memory only.
    pub fn advance_to(&self, step: u64) -> Result<(), Error> {
        let mut stored = lock(&self.stored);
        if *stored >= step {
            return Ok(());
        }
        if let Some(link) = with_wiped_stack(|| self.link().at(step)) {
            *lock(&self.link) = Arc::new(link);
        }
        let link = self.link();
        KeyDirectory::open(&self.path)?.replace(&self.encode(&link))?;
        *stored = link.step;
        Ok(())
    }

    /// The first step that is not erased.
    pub fn step(&self) -> u64 {
        self.link().step
    }

    /// `None` if the step is erased.
    pub fn cipher(&self, step: u64, key: &[u8; 32], salt: &Salt) -> Option<SlotCipher> {
        with_wiped_stack(|| {
            let link = self.link().at(step)?;
            Some(SlotCipher(boxed(&hash::short("slot-cipher", &[&link.secret[..], key, salt]))))
        })
    }

    /// A public name that all holders of this key share.
    pub fn cluster_id(&self) -> [u8; 8] {
        hash::short("cluster-id", &[&self.cluster_secret[..]])
    }

    /// A tag on `message` that only holders of this key can make.
    pub fn vouch(&self, message: &[u8]) -> [u8; 32] {
        hash::short("cluster-tag", &[&self.cluster_secret[..], message])
    }

    /// Encrypts a secret that all holders of this key may always read, and binds it to `context`.
    pub fn seal_for_cluster(&self, context: &[u8], secret: &[u8]) -> Vec<u8> {
        with_wiped_stack(|| {
            // The salt depends on the secret, so no key encrypts two different messages.
            let salt: Salt =
                hash::short("cluster-salt", &[&self.cluster_secret[..], context, secret]);
            seal(&self.cluster_cipher(context, &salt), &nonce(0), &salt, secret)
        })
    }

    /// The secret in what [`Self::seal_for_cluster`] made.
    pub fn open_for_cluster(&self, context: &[u8], sealed: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
        with_wiped_stack(|| {
            let (salt, mut bytes): (&Salt, _) =
                (sealed.first_chunk()?, Zeroizing::new(sealed.to_vec()));
            let is_whole =
                unseal(&self.cluster_cipher(context, salt), &nonce(0), salt.len(), &mut bytes);
            is_whole.then(|| Zeroizing::new(bytes[salt.len()..].to_vec()))
        })
    }

    fn cluster_cipher(&self, context: &[u8], salt: &Salt) -> [u8; 32] {
        hash::short("cluster-cipher", &[&self.cluster_secret[..], context, salt])
    }

    fn new(path: PathBuf, cluster_secret: Secret, link: Link) -> Self {
        let stored = Mutex::new(link.step);
        Self { path, cluster_secret, link: Mutex::new(Arc::new(link)), stored }
    }

    fn link(&self) -> Arc<Link> {
        lock(&self.link).clone()
    }

    fn encode(&self, link: &Link) -> Zeroizing<Vec<u8>> {
        let (header, step) = (Kind::StoreKey.header(), link.step.to_be_bytes());
        Zeroizing::new([&header[..], &self.cluster_secret[..], &step, &link.secret[..]].concat())
    }
}

impl Link {
    fn at(&self, step: u64) -> Option<Self> {
        let mut secret = boxed(&self.secret);
        for _ in 0..step.checked_sub(self.step)? {
            **secret = hash::short("store-key-step", &[&secret[..]]);
        }
        Some(Self { step, secret })
    }
}

impl SlotCipher {
    /// Appends the slots, each [`OVERHEAD`] longer and bound to its number.
    pub fn seal<'a>(&self, slots: impl Iterator<Item = (u32, &'a [u8])>, out: &mut Vec<u8>) {
        with_wiped_stack(|| {
            slots.for_each(|(number, slot)| out.extend(seal(&self.0, &nonce(number), &[], slot)));
        });
    }

    /// `None` for a slot that is erased, even in part. Call it under a wiped stack.
    pub fn open(&self, number: u32, sealed: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
        let mut slot = Zeroizing::new(sealed.to_vec());
        unseal(&self.0, &nonce(number), 0, &mut slot).then_some(slot)
    }
}

impl fmt::Debug for StoreKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoreKey").field("step", &self.step()).finish_non_exhaustive()
    }
}

impl fmt::Debug for SlotCipher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SlotCipher").finish_non_exhaustive()
    }
}

fn boxed(bytes: &[u8; 32]) -> Secret {
    let mut secret = Secret::default();
    secret.copy_from_slice(bytes);
    secret
}

fn nonce(number: u32) -> [u8; 12] {
    let mut nonce = [0; 12];
    nonce[8..].copy_from_slice(&number.to_be_bytes());
    nonce
}

#[cfg(test)]
mod tests {
    use data_encoding::HEXLOWER;

    use super::*;

    fn sealed_at(key: &StoreKey, step: u64) -> Vec<u8> {
        let mut sealed = Vec::new();
        let cipher = key.cipher(step, &[2; 32], &[3; 16]).unwrap();
        cipher.seal([(9, &b"slot"[..])].into_iter(), &mut sealed);
        sealed
    }

    #[test]
    fn version_1_is_frozen() {
        let state = tempfile::tempdir().unwrap();
        let bytes = [&b"kf\x27\x01\x01"[..], &[4; 32], &5u64.to_be_bytes(), &[6; 32]].concat();
        KeyDirectory::create(state.path().join(DIRECTORY), &bytes).unwrap();
        let key = StoreKey::open(state.path()).unwrap();
        let made = [&key.cluster_id()[..], &key.vouch(b"x")[..8], &sealed_at(&key, 7)];
        assert_eq!(
            made.map(|bytes| HEXLOWER.encode(bytes)),
            ["4018e75c2a681253", "9f17f5e9e3d21d08", "27b71a74b2cc878cc994da676aa6259996afb710"]
        );
    }

    #[test]
    fn a_copy_opens_later_steps_and_no_relabelling_opens_an_erased_one() {
        let [first, second] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let key = StoreKey::open_or_create(first.path(), Entropy::from_seed(&[1; 32])).unwrap();
        let (past, future) = (sealed_at(&key, 2), sealed_at(&key, 5));
        key.advance_to(3).unwrap();
        StoreKey::open(first.path()).unwrap().copy_to(second.path()).unwrap();

        let copy = StoreKey::open(second.path()).unwrap();
        let open =
            |step, number, sealed| copy.cipher(step, &[2; 32], &[3; 16])?.open(number, sealed);
        assert_eq!(*open(5, 9, &future).unwrap(), b"slot");
        assert!(open(5, 8, &future).is_none());
        let relabelled = Link { step: 0, secret: boxed(&copy.link().secret) };
        *copy.link.lock().unwrap() = Arc::new(relabelled);
        assert!((0..10).all(|step| open(step, 9, &past).is_none()));
    }
}
