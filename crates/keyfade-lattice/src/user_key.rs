use std::fmt;

use keyfade_core::encoding::Kind;
use keyfade_core::taint::declassify;
use keyfade_core::{DecodeError, SharedSecret, hash, with_wiped_stack};
use rayon::prelude::*;
use subtle::ConstantTimeEq;

use crate::backend::with_lanes;
use crate::encryption::Recipient;
use crate::packing::{fits, packed, unpack_signed};
use crate::ring::{Spectrum, centred, squared_norm};
use crate::wiped::Wiped;
use crate::{Backend, Gpu, PublicKey, kem};

const CHECK_LEN: usize = 16;

/// The secret key of one identity. Wiped on drop.
pub struct UserKey {
    pub(crate) recipient: Recipient,
    pub(crate) s2: Spectrum,
    /// Keys the secrets that forged ciphertexts give.
    pub(crate) rejection_key: Wiped<u8>,
}

impl UserKey {
    /// Recovers the secret that `ciphertext` carries.
    ///
    /// Only faults that anyone can see are errors: the header, the length and the encoding. A
    /// ciphertext that was changed, or made for another key, gives an unrelated secret in the same
    /// time, so whatever the secret protects must be authenticated.
    pub fn decapsulate(&self, ciphertext: &[u8]) -> Result<SharedSecret, DecodeError> {
        with_wiped_stack(|| {
            kem::decapsulate(&self.recipient, &self.s2, &self.rejection_key, ciphertext)
        })
    }

    /// Decapsulates each ciphertext, in order, on all cores or on this key's GPU.
    pub fn decapsulate_many(
        &self,
        ciphertexts: &[impl AsRef<[u8]> + Sync],
    ) -> Vec<Result<SharedSecret, DecodeError>> {
        let mut results = Vec::with_capacity(ciphertexts.len());
        if let Some(gpu) = self.recipient.public.gpu() {
            gpu.engine().decapsulate(
                self,
                ciphertexts,
                |bytes| self.decapsulate(bytes),
                &mut results,
            );
        }
        let rest = ciphertexts[results.len()..].par_iter();
        results.par_extend(rest.map(|ciphertext| self.decapsulate(ciphertext.as_ref())));
        results
    }

    /// Sends this key's batches to `gpu`, which then holds a copy of the key while each one runs.
    /// The results stay the same.
    pub fn with_gpu(mut self, gpu: &Gpu) -> Self {
        self.recipient.public = self.recipient.public.with_gpu(gpu);
        self
    }

    /// Encodes the key, without its public key or identity, in a buffer that is wiped on drop.
    pub fn to_bytes(&self) -> impl AsRef<[u8]> + use<> {
        with_wiped_stack(|| {
            let public = &self.recipient.public;
            let params = public.params();
            let mut s2 = params.ring().coefficients(public.backend(), &self.s2);
            s2.iter_mut().for_each(|x| *x = centred(*x, params.q));
            let check = check(&self.recipient, &self.rejection_key);
            let fields = [&packed(&s2, params.key_bits), &self.rejection_key, &check[..]];
            params.encode_secret(Kind::NtruUserKey, &fields)
        })
    }

    /// Decodes a key, checking that it is a short one for `identity` under `public`.
    pub fn from_bytes(
        public: &PublicKey,
        identity: &[u8],
        bytes: &[u8],
    ) -> Result<Self, DecodeError> {
        let params = public.params();
        let mut reader = params.open(Kind::NtruUserKey, bytes)?;
        let s2 = reader.take(params.packed_len(params.key_bits))?;
        let rejection_key = reader.array::<32>()?;
        let stored_check = reader.array::<CHECK_LEN>()?;
        reader.finish()?;
        with_wiped_stack(|| {
            let recipient = Recipient::new(public, identity);
            // The error shows it.
            let intact = declassify(check(&recipient, rejection_key).ct_eq(stored_check)).into();
            match short_key(&recipient, &unpack_signed(s2, params.key_bits)) {
                Some(s2) if intact => Ok(Self::new(recipient, s2, rejection_key)),
                _ => Err(DecodeError::Invalid("key for this identity")),
            }
        })
    }

    /// Forces a back end. Panics unless it is available.
    pub fn with_backend(mut self, backend: Backend) -> Self {
        self.recipient.public = self.recipient.public.with_backend(backend);
        self
    }

    pub(crate) fn new(recipient: Recipient, s2: Spectrum, rejection_key: &[u8; 32]) -> Self {
        // A sender's choice of a GPU must not send a secret key there.
        let recipient = Recipient { public: recipient.public.without_gpu(), ..recipient };
        Self { recipient, s2, rejection_key: Wiped::copy_of(rejection_key) }
    }
}

impl fmt::Debug for UserKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UserKey").finish_non_exhaustive()
    }
}

/// Transforms s2, if it fits its encoding and (t - s2 h, s2) is within the norm bound.
///
/// Both answers are public: a no is for a damaged key, or a sample that is thrown away.
pub(crate) fn short_key(recipient: &Recipient, s2: &[i32]) -> Option<Spectrum> {
    let public = &recipient.public;
    let (params, backend) = (public.params(), public.backend());
    let (q, ring) = (params.q, params.ring());
    if !declassify(fits(s2, params.key_bits)) {
        return None;
    }
    let spectrum = ring.forward(backend, s2);
    let mut s1 = ring.multiply(backend, &spectrum, public.h());
    for (value, t) in s1.0.iter_mut().zip(&*recipient.target.0) {
        *value = t - *value;
    }
    let mut s1 = ring.coefficients(backend, &s1);
    let norm = with_lanes!(backend, |_| {
        s1.iter_mut().for_each(|x| *x = centred(*x, q));
        squared_norm(&s1) + squared_norm(s2)
    });
    declassify(norm <= params.key_bound()).then_some(spectrum)
}

/// Reveals damage to the rejection key, which the norm bound does not cover.
fn check(recipient: &Recipient, rejection_key: &[u8]) -> [u8; CHECK_LEN] {
    hash::short("ntru-key-check", &[&recipient.name, rejection_key])
}
