//! ML-DSA-65 (FIPS 204), with keys kept as their seeds and a context for each purpose.

use std::fmt;

use keyfade_core::encoding::{Reader, read_whole};
use keyfade_core::{DecodeError, hash, with_wiped_stack_of};
use libcrux_ml_dsa::ml_dsa_65::{self, MLDSA65Signature, MLDSA65VerificationKey};
use zeroize::Zeroizing;

pub(crate) const KEY_LEN: usize = 1952;
pub(crate) const SIGNATURE_LEN: usize = 3309;
/// libcrux keeps the expanded key and its matrix on the stack.
const STACK_LEN: usize = 384 << 10;

/// Keeps a signature for one purpose from standing in for another.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Rotation,
    Certificate,
    Message,
    Service,
    Edition,
}

impl Purpose {
    fn context(self) -> &'static [u8] {
        match self {
            Self::Rotation => b"keyfade/1/rotation",
            Self::Certificate => b"keyfade/1/certificate",
            Self::Message => b"keyfade/1/message",
            Self::Service => b"keyfade/1/service",
            Self::Edition => b"keyfade/1/edition",
        }
    }
}

pub(crate) struct SigningKey(Box<Zeroizing<[u8; 32]>>);

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct VerifyingKey(Box<[u8; KEY_LEN]>);

impl SigningKey {
    pub(crate) fn from_seed(seed: &[u8]) -> Result<Self, DecodeError> {
        read_whole(seed, Reader::array).map(Self::new)
    }

    pub(crate) fn new(seed: &[u8; 32]) -> Self {
        let mut boxed = Box::new(Zeroizing::new([0; 32]));
        boxed.copy_from_slice(seed);
        Self(boxed)
    }

    /// The key that this one's holder makes for `owner`, which is always the same.
    pub(crate) fn derive(&self, owner: &[u8]) -> Self {
        wiped(|| Self::new(&hash::short("signer-seed", &[self.seed(), owner])))
    }

    pub(crate) fn seed(&self) -> &[u8] {
        &self.0[..]
    }

    pub(crate) fn verifying_key(&self) -> VerifyingKey {
        wiped(|| {
            let pair = ml_dsa_65::generate_key_pair(**self.0);
            VerifyingKey(Box::new(*pair.verification_key.as_ref()))
        })
    }

    /// Zero `randomness` is the standard's deterministic variant.
    pub(crate) fn sign(&self, purpose: Purpose, message: &[u8], randomness: &[u8; 32]) -> Vec<u8> {
        wiped(|| {
            let pair = ml_dsa_65::generate_key_pair(**self.0);
            ml_dsa_65::sign(&pair.signing_key, message, purpose.context(), *randomness)
                .expect("the context is short, and all 814 attempts fail with probability 2^-256")
                .as_slice()
                .to_vec()
        })
    }
}

impl VerifyingKey {
    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        read_whole(bytes, Reader::array).map(|key| Self(Box::new(*key)))
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0[..]
    }

    #[must_use]
    pub(crate) fn verifies(&self, purpose: Purpose, message: &[u8], signature: &[u8]) -> bool {
        let key = MLDSA65VerificationKey::new(*self.0);
        <[u8; SIGNATURE_LEN]>::try_from(signature).is_ok_and(|signature| {
            let signature = MLDSA65Signature::new(signature);
            ml_dsa_65::verify(&key, message, purpose.context(), &signature).is_ok()
        })
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SigningKey").finish_non_exhaustive()
    }
}

impl fmt::Debug for VerifyingKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("VerifyingKey").finish_non_exhaustive()
    }
}

fn wiped<T>(work: impl FnOnce() -> T) -> T {
    with_wiped_stack_of::<STACK_LEN, T>(work)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_serves_one_purpose() {
        let purposes = [
            Purpose::Rotation,
            Purpose::Certificate,
            Purpose::Message,
            Purpose::Service,
            Purpose::Edition,
        ];
        let key = SigningKey::new(&[7; 32]);
        for (signed, purpose) in purposes.into_iter().enumerate() {
            let signature = key.sign(purpose, b"text", &[0; 32]);
            let accepted =
                purposes.map(|tried| key.verifying_key().verifies(tried, b"text", &signature));
            assert_eq!(accepted, std::array::from_fn(|tried| tried == signed));
        }
    }
}
