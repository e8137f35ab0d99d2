use std::collections::BTreeSet;
use std::fmt;
use std::num::NonZeroU32;

use keyfade_core::{Entropy, with_wiped_stack};
use keyfade_puncture::{TimeTree, pfse};
use libcrux_ml_kem::mlkem768::{self, MlKem768KeyPair};
use zeroize::Zeroizing;

use crate::error::Error;
use crate::recipient::Recipient;

/// Every key has intervals until this many seconds after 1970, which is the year 2200.
pub const HORIZON: u64 = 7_258_118_400;

/// A key that can forget: a puncturable Green-Miers key, and optionally an ML-KEM-768 key.
pub struct SecretKey {
    recipient: Recipient,
    puncturable: pfse::SecretKey,
    /// The 64-byte seed of an ML-KEM-768 key, or nothing.
    ml_kem_seed: Zeroizing<Vec<u8>>,
}

impl SecretKey {
    /// Makes a key whose intervals last this many seconds, for files with up to `max_tags` tags.
    pub fn generate(interval: NonZeroU32, max_tags: u8, entropy: Entropy) -> Result<Self, Error> {
        let tree = TimeTree::with_epochs(HORIZON / u64::from(interval.get()))?;
        Ok(Self::new(pfse::SecretKey::generate(tree, max_tags, entropy)?, interval))
    }

    /// Rebuilds a key from a stored [`Self::puncturable`] and its interval in seconds.
    pub fn new(puncturable: pfse::SecretKey, interval: NonZeroU32) -> Self {
        let (kem, interval) = (puncturable.public_key().clone(), interval.get());
        let recipient = Recipient { kem, interval, lattice: Vec::new(), tags: BTreeSet::new() };
        Self { recipient, puncturable, ml_kem_seed: Zeroizing::default() }
    }

    /// Adds the ML-KEM-768 key with this secret, random seed, which changes the recipient. Secrecy
    /// then holds against a quantum computer; forgetting does not.
    #[must_use]
    pub fn with_ml_kem(mut self, seed: &[u8; 64]) -> Self {
        self.ml_kem_seed = Zeroizing::new(seed.to_vec());
        self.recipient.lattice =
            with_wiped_stack(|| self.ml_kem_pair().map(|pair| pair.pk().to_vec()))
                .unwrap_or_default();
        self
    }

    /// The public key.
    pub fn recipient(&self) -> &Recipient {
        &self.recipient
    }

    /// The part of the key that forgets.
    pub fn puncturable(&self) -> &pfse::SecretKey {
        &self.puncturable
    }

    /// The same, to puncture it or to erase intervals.
    pub fn puncturable_mut(&mut self) -> &mut pfse::SecretKey {
        &mut self.puncturable
    }

    /// The seed that was given to [`Self::with_ml_kem`].
    pub fn ml_kem_seed(&self) -> Option<&[u8; 64]> {
        self.ml_kem_seed[..].try_into().ok()
    }

    /// The pair lives on the stack, so call this under `with_wiped_stack`.
    pub(crate) fn ml_kem_pair(&self) -> Option<MlKem768KeyPair> {
        self.ml_kem_seed().copied().map(mlkem768::generate_key_pair)
    }
}

impl fmt::Debug for SecretKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SecretKey").field("id", &self.recipient.key_id()).finish_non_exhaustive()
    }
}
