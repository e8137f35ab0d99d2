//! Puncturable encryption without time (Green and Miers 2015), as a key encapsulation.
//!
//! This is [`pfse`] with a single interval, and shares its encodings. Every puncture stays in the
//! key for good and slows every later decapsulation.
//!
//! ```
//! use keyfade_puncture::ppke::SecretKey;
//! use keyfade_puncture::{Entropy, Error};
//!
//! let mut key = SecretKey::generate(1, Entropy::from_os()?)?;
//! let public = key.public_key();
//! let (ciphertext, sent) = public.encapsulate(&[public.tag(b"case 17")], Entropy::from_os()?)?;
//! assert_eq!(key.decapsulate(&ciphertext)?.0, sent);
//!
//! key.puncture_tag(public.tag(b"case 17"), Entropy::from_os()?)?;
//! assert_eq!(key.decapsulate(&ciphertext).err(), Some(Error::Punctured));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use crate::pfse::{self, HelperKey, MessageId, Tag};
use crate::{DecodeError, Entropy, Error, SharedSecret, TimeTree};

/// What a sender needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey(pfse::PublicKey);

/// A key that can forget. If it is stored, store it again after each change and erase the old copy.
#[derive(Debug)]
pub struct SecretKey(pfse::SecretKey);

impl PublicKey {
    /// Makes a ciphertext with these distinct tags, and the secret that it carries.
    pub fn encapsulate(
        &self,
        tags: &[Tag],
        entropy: Entropy,
    ) -> Result<(Vec<u8>, SharedSecret), Error> {
        self.0.encapsulate(0, tags, entropy)
    }

    /// The tag for `name` under this key. Anyone who guesses the name can confirm it.
    pub fn tag(&self, name: &[u8]) -> Tag {
        self.0.tag(name)
    }

    /// Encodes the key.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.to_bytes()
    }

    /// Decodes a key, checking its point and parameters.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        let key = pfse::PublicKey::from_bytes(bytes)?;
        check_timeless(&key).map(|()| Self(key))
    }
}

impl SecretKey {
    /// Makes a key whose ciphertexts take up to `max_tags` tags.
    pub fn generate(max_tags: u8, entropy: Entropy) -> Result<Self, Error> {
        pfse::SecretKey::generate(TimeTree::with_epochs(1)?, max_tags, entropy).map(Self)
    }

    /// The matching public key.
    pub fn public_key(&self) -> PublicKey {
        PublicKey(self.0.public_key().clone())
    }

    /// Recovers a ciphertext's secret, and the id with which to forget it.
    pub fn decapsulate(&self, ciphertext: &[u8]) -> Result<(SharedSecret, MessageId), Error> {
        self.0.decapsulate(ciphertext)
    }

    /// Forgets one ciphertext.
    pub fn puncture(&mut self, id: MessageId, entropy: Entropy) -> Result<(), Error> {
        self.0.puncture(id, entropy)
    }

    /// Forgets every ciphertext that has this tag, even ones not yet made.
    pub fn puncture_tag(&mut self, tag: Tag, entropy: Entropy) -> Result<(), Error> {
        self.0.puncture_tag(tag, .., entropy)
    }

    /// What another machine needs to help with decapsulation.
    pub fn helper_key(&self) -> Result<HelperKey, Error> {
        self.0.helper_key(0)
    }

    /// Like [`Self::decapsulate`], with the answer of [`HelperKey::assist`].
    pub fn decapsulate_assisted(
        &self,
        ciphertext: &[u8],
        answer: &[u8],
    ) -> Result<(SharedSecret, MessageId), Error> {
        self.0.decapsulate_assisted(ciphertext, answer)
    }

    /// Encodes the key, unencrypted, in a buffer that is wiped on drop.
    pub fn to_bytes(&self) -> impl AsRef<[u8]> + use<> {
        self.0.to_bytes()
    }

    /// Decodes a key that its owner stored.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        let key = pfse::SecretKey::from_bytes(bytes)?;
        check_timeless(key.public_key()).map(|()| Self(key))
    }
}

fn check_timeless(key: &pfse::PublicKey) -> Result<(), DecodeError> {
    if key.tree().depth() == 0 { Ok(()) } else { Err(DecodeError::WrongKind) }
}
