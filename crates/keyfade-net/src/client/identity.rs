//! A client's certificate and key, and the proofs that it makes with them.

use std::path::Path;

use keyfade_core::with_wiped_stack;
use keyfade_flight::proof::{Binding, MAX_CERTIFICATES, Proof, SIZES};
use openssl::pkey::{PKey, Private};

use crate::error::{Error, ErrorKind, Internal};
use crate::pem::CertifiedKey;
use crate::signature::Algorithm;

pub(crate) struct Identity {
    chain: Vec<Vec<u8>>,
    key: PKey<Private>,
    algorithm: Algorithm,
    /// The size of each proof.
    pub(super) size: usize,
}

impl Identity {
    pub(super) fn load(chain_path: &Path, key_path: &Path) -> Result<Self, Error> {
        let CertifiedKey { chain, key } = CertifiedKey::load(chain_path, key_path)?;
        let unusable = |message| Error::new(ErrorKind::Local, message);
        let algorithm = Algorithm::of(&key).ok_or_else(|| {
            unusable(format!(
                "cannot use {key_path:?}: the key must be Ed25519, Ed448, ECDSA with 256, 384 or 521 \
                 bits, or RSA with 2,048 to 8,192 bits"
            ))
        })?;
        let chain: Vec<_> =
            chain.iter().map(|it| it.to_der()).collect::<Result<_, _>>().or_fail()?;
        let size = Proof::size_for(&slices(&chain), key.size()).ok_or_else(|| {
            unusable(format!(
                "cannot use {chain_path:?}: a client's chain may have {MAX_CERTIFICATES} certificates, \
                 and {} bytes with its signature; leave out the root",
                SIZES[SIZES.len() - 1]
            ))
        })?;
        Ok(Self { chain, key, algorithm, size })
    }

    /// The proof that goes before `data`.
    pub(super) fn prove(&self, binding: &Binding<'_>, data: &[u8]) -> Result<Vec<u8>, Error> {
        let chain = slices(&self.chain);
        let message = binding.message(&chain, data);
        let signature = with_wiped_stack(|| self.algorithm.sign(&self.key, &message)).or_fail()?;
        Ok(Proof { chain, data_len: data.len(), signature: &signature }.to_bytes(self.size))
    }
}

fn slices(chain: &[Vec<u8>]) -> Vec<&[u8]> {
    chain.iter().map(Vec::as_slice).collect()
}
