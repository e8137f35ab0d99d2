use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use keyfade_core::encoding::{Kind, Reader};
use keyfade_core::{DecodeError, Entropy, SharedSecret, hash, with_wiped_stack};
use rayon::prelude::*;

use crate::encryption::{Recipient, SEED_LEN};
use crate::packing::{packed, unpack_residues};
use crate::params::Params;
use crate::ring::Spectrum;
use crate::wiped::Wiped;
use crate::{Backend, Gpu, ParameterSet, kem};

/// What a sender needs to reach any identity under one master key. Clones are cheap.
#[derive(Clone)]
pub struct PublicKey {
    shared: Arc<Shared>,
    backend: Backend,
    gpu: Option<Gpu>,
}

struct Shared {
    params: &'static Params,
    /// g/f.
    h: Spectrum,
    encoded: Vec<u8>,
    digest: [u8; 32],
}

impl PublicKey {
    /// Makes a ciphertext for `identity`, and the secret that it carries.
    pub fn encapsulate(&self, identity: &[u8], mut entropy: Entropy) -> (Vec<u8>, SharedSecret) {
        with_wiped_stack(|| kem::encapsulate(&Recipient::new(self, identity), &entropy.draw()))
    }

    /// Makes an independent ciphertext and secret for each identity, in order, on all cores or on
    /// this key's GPU.
    pub fn encapsulate_many(
        &self,
        identities: &[impl AsRef<[u8]> + Sync],
        entropy: Entropy,
    ) -> Vec<(Vec<u8>, SharedSecret)> {
        self.map_batch(identities, entropy, |_, ciphertext, secret| (ciphertext.into(), secret))
    }

    /// Like [`encapsulate_many`](Self::encapsulate_many), in memory that does not grow with the batch.
    ///
    /// `deliver` gets each identity's index, ciphertext and secret once, from several threads and in
    /// no fixed order.
    pub fn encapsulate_each(
        &self,
        identities: &[impl AsRef<[u8]> + Sync],
        entropy: Entropy,
        deliver: impl Fn(usize, &[u8], SharedSecret) + Sync,
    ) {
        self.map_batch(identities, entropy, |index, ciphertext, secret| {
            deliver(index, &ciphertext, secret);
        });
    }

    /// Sends this key's batches to `gpu`. The results stay the same.
    pub fn with_gpu(self, gpu: &Gpu) -> Self {
        Self { gpu: Some(gpu.clone()), ..self }
    }

    /// The key's parameter set.
    pub fn parameter_set(&self) -> ParameterSet {
        ParameterSet::from_id(self.params().id).expect("keys of other sets are never handed out")
    }

    /// Encodes the key.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.shared.encoded.clone()
    }

    /// Decodes a key, refusing any encoding but the canonical one.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::open(Kind::NtruPublicKey, bytes)?;
        let params = ParameterSet::from_id(reader.u8()?)?.params();
        let h = reader.take(params.packed_len(params.q_bits()))?;
        reader.finish()?;
        Ok(Self::new(params, Backend::best(), &unpack_residues(params, h)?))
    }

    /// Forces a back end. Panics unless it is available.
    pub fn with_backend(self, backend: Backend) -> Self {
        assert!(backend.is_available(), "this processor lacks {}", backend.name());
        Self { backend, ..self }
    }

    pub(crate) fn new(params: &'static Params, backend: Backend, h: &[i32]) -> Self {
        let encoded =
            [&params.prefix(Kind::NtruPublicKey)[..], &packed(h, params.q_bits())].concat();
        let digest = hash::short("ntru-public-key", &[&encoded]);
        let h = params.ring().forward(backend, h);
        Self { shared: Arc::new(Shared { params, h, encoded, digest }), backend, gpu: None }
    }

    pub(crate) fn params(&self) -> &'static Params {
        self.shared.params
    }

    pub(crate) fn backend(&self) -> Backend {
        self.backend
    }

    pub(crate) fn gpu(&self) -> Option<&Gpu> {
        self.gpu.as_ref()
    }

    pub(crate) fn without_gpu(self) -> Self {
        Self { gpu: None, ..self }
    }

    pub(crate) fn h(&self) -> &Spectrum {
        &self.shared.h
    }

    pub(crate) fn digest(&self) -> &[u8; 32] {
        &self.shared.digest
    }

    fn map_batch<T: Send>(
        &self,
        identities: &[impl AsRef<[u8]> + Sync],
        mut entropy: Entropy,
        finish: impl Fn(usize, Cow<[u8]>, SharedSecret) -> T + Sync,
    ) -> Vec<T> {
        let batch_seed = with_wiped_stack(|| Wiped::copy_of(&*entropy.draw::<SEED_LEN>()));
        let on_cpu = |index: usize| {
            let (ciphertext, secret) = with_wiped_stack(|| {
                let to = Recipient::new(self, identities[index].as_ref());
                kem::encapsulate(&to, &kem::seed_in_batch(&batch_seed, index))
            });
            finish(index, ciphertext.into(), secret)
        };
        let mut results = Vec::with_capacity(identities.len());
        if let Some(gpu) = &self.gpu {
            gpu.engine().encapsulate(self, identities, &batch_seed, &finish, on_cpu, &mut results);
        }
        results.par_extend((results.len()..identities.len()).into_par_iter().map(on_cpu));
        results
    }
}

impl PartialEq for PublicKey {
    fn eq(&self, other: &Self) -> bool {
        self.shared.encoded == other.shared.encoded
    }
}

impl Eq for PublicKey {}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PublicKey").field("degree", &self.params().n).finish_non_exhaustive()
    }
}
