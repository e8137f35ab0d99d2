//! The signature in a client's proof. Its algorithm follows from the key, as TLS 1.3 pairs them.

use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::pkey::{HasPublic, Id, PKeyRef, Private, Public};
use openssl::rsa::Padding;
use openssl::sign::{RsaPssSaltlen, Signer, Verifier};

#[derive(Clone, Copy)]
pub(crate) enum Algorithm {
    EdDsa,
    Ecdsa(MessageDigest),
    RsaPss,
}

impl Algorithm {
    pub(crate) fn of(key: &PKeyRef<impl HasPublic>) -> Option<Self> {
        match (key.id(), key.bits()) {
            (Id::ED25519 | Id::ED448, _) => Some(Self::EdDsa),
            (Id::EC, 256) => Some(Self::Ecdsa(MessageDigest::sha256())),
            (Id::EC, 384) => Some(Self::Ecdsa(MessageDigest::sha384())),
            (Id::EC, 521) => Some(Self::Ecdsa(MessageDigest::sha512())),
            (Id::RSA | Id::RSA_PSS, 2048..=8192) => Some(Self::RsaPss),
            _ => None,
        }
    }

    pub(crate) fn sign(
        self,
        key: &PKeyRef<Private>,
        message: &[u8],
    ) -> Result<Vec<u8>, ErrorStack> {
        let mut signer = match self {
            Self::EdDsa => Signer::new_without_digest(key)?,
            Self::Ecdsa(digest) => Signer::new(digest, key)?,
            Self::RsaPss => {
                let mut signer = Signer::new(MessageDigest::sha256(), key)?;
                signer.set_rsa_padding(Padding::PKCS1_PSS)?;
                signer.set_rsa_pss_saltlen(RsaPssSaltlen::DIGEST_LENGTH)?;
                signer
            }
        };
        signer.sign_oneshot_to_vec(message)
    }

    pub(crate) fn verifies(self, key: &PKeyRef<Public>, message: &[u8], signature: &[u8]) -> bool {
        let verify = || {
            let mut verifier = match self {
                Self::EdDsa => Verifier::new_without_digest(key)?,
                Self::Ecdsa(digest) => Verifier::new(digest, key)?,
                Self::RsaPss => {
                    let mut verifier = Verifier::new(MessageDigest::sha256(), key)?;
                    verifier.set_rsa_padding(Padding::PKCS1_PSS)?;
                    verifier.set_rsa_pss_saltlen(RsaPssSaltlen::DIGEST_LENGTH)?;
                    verifier
                }
            };
            verifier.verify_oneshot(signature, message)
        };
        verify().unwrap_or(false)
    }
}
