use std::fmt;

use keyfade_core::encoding::{Kind, Reader};
use keyfade_core::taint::declassify;
use keyfade_core::{DecodeError, Entropy, hash, with_wiped_stack};
use rayon::prelude::*;
use subtle::ConstantTimeEq;

use crate::backend::MAX_WIDTH;
use crate::encryption::Recipient;
use crate::packing::{packed, unpack_signed};
use crate::params::Params;
use crate::ring::Poly;
use crate::trapdoor::{Basis, Request, Trapdoor};
use crate::user_key::short_key;
use crate::wiped::Wiped;
use crate::{Backend, ParameterSet, PublicKey, UserKey};

/// The trial extractions whose centres are hashed: enough to pass through every lane.
const PROBES: usize = 4;
/// A sound machine fails this many in a row with probability below 2^-240.
const MAX_ATTEMPTS: u32 = 8;

/// An authority's secret, from which every identity's key follows. Wiped on drop.
pub struct MasterKey {
    public: PublicKey,
    basis: Basis,
    trapdoor: Trapdoor,
    /// The source of every extraction's coins.
    seed: Wiped<u8>,
    /// A hash of this key's floating-point arithmetic at work, as it was when the key was made.
    centres_digest: Wiped<u8>,
}

impl MasterKey {
    /// How many different identities one master key may serve, given the sampler's smoothing error.
    ///
    /// The key keeps no count: that is for the caller.
    pub const MAX_EXTRACTIONS: u64 = 1 << 40;

    /// Makes a new key.
    pub fn generate(set: ParameterSet, entropy: Entropy) -> Self {
        Self::generate_on(set.params(), Backend::best(), entropy)
    }

    /// What senders need.
    pub fn public_key(&self) -> &PublicKey {
        &self.public
    }

    /// The key of `identity`, which is the same on every call, machine and release.
    ///
    /// The bytes are taken as they are: the caller makes them canonical, and adds any period.
    ///
    /// Faulty memory could still give a second key, which would expose the master key. Keep a hash of
    /// each key that you release, and compare. Where the fault shows, this panics.
    pub fn extract(&self, identity: &[u8]) -> UserKey {
        self.extract_group(&[identity]).pop().expect("there is a key for each identity")
    }

    /// The keys that [`extract`](Self::extract) gives, in order, but faster and on all cores.
    pub fn extract_many(&self, identities: &[impl AsRef<[u8]> + Sync]) -> Vec<UserKey> {
        // Longer groups reuse their buffers, but there must be enough groups to share out evenly.
        let vectors_per_thread = identities.len() / (MAX_WIDTH * rayon::current_num_threads());
        let group_len = MAX_WIDTH * (vectors_per_thread / 2).clamp(1, 8);
        identities.par_chunks(group_len).flat_map_iter(|group| self.extract_group(group)).collect()
    }

    /// Encodes the key, in a buffer that is wiped on drop.
    pub fn to_bytes(&self) -> impl AsRef<[u8]> + use<> {
        with_wiped_stack(|| {
            let [f, g, big_f, big_g] = self.basis.polys().map(|poly| packed(poly, Basis::BITS));
            let fields = [&*f, &g, &big_f, &big_g, &self.seed, &self.centres_digest];
            self.public.params().encode_secret(Kind::NtruMasterKey, &fields)
        })
    }

    /// Decodes a key, checking the basis and that this machine computes with it exactly as the one
    /// that made it did. If it did not, it might give an identity a second key, and two keys for one
    /// identity open every identity's ciphertexts.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::open(Kind::NtruMasterKey, bytes)?;
        let params = ParameterSet::from_id(reader.u8()?)?.params();
        let mut poly = || reader.take(params.packed_len(Basis::BITS));
        let polys = [poly()?, poly()?, poly()?, poly()?];
        let (seed, centres_digest) = (reader.array::<32>()?, reader.array::<32>()?);
        reader.finish()?;
        with_wiped_stack(|| {
            let backend = Backend::best();
            let [f, g, big_f, big_g] = polys.map(|bytes| unpack_signed(bytes, Basis::BITS));
            let basis = Basis { f, g, big_f, big_g };
            let h = basis.check(params, backend).ok_or(DecodeError::Invalid("lattice basis"))?;
            let key = Self::new(PublicKey::new(params, backend, &h), basis, seed);
            // The error shows it.
            if declassify(key.centres_digest.ct_eq(centres_digest)).into() {
                Ok(key)
            } else {
                Err(DecodeError::Invalid("digest of the sampler's arithmetic"))
            }
        })
    }

    /// Forces a back end, here and in the keys that come from this one. Panics unless it is
    /// available and computes the same centres, bit for bit.
    pub fn with_backend(mut self, backend: Backend) -> Self {
        self.public = self.public.with_backend(backend);
        let same = with_wiped_stack(|| self.digest_centres().ct_eq(&self.centres_digest));
        assert!(bool::from(declassify(same)), "{} computes different centres", backend.name());
        self
    }

    /// [`generate`](Self::generate) on a forced back end. Panics unless it is available.
    pub fn generate_with_backend(set: ParameterSet, entropy: Entropy, backend: Backend) -> Self {
        Self::generate_on(set.params(), backend, entropy)
    }

    pub(crate) fn generate_on(
        params: &'static Params,
        backend: Backend,
        mut entropy: Entropy,
    ) -> Self {
        assert!(backend.is_available(), "this processor lacks {}", backend.name());
        with_wiped_stack(|| {
            let (basis, h) = Basis::generate(params, backend, &mut entropy);
            Self::new(PublicKey::new(params, backend, &h), basis, &entropy.draw())
        })
    }

    fn new(public: PublicKey, basis: Basis, seed: &[u8; 32]) -> Self {
        let trapdoor = Trapdoor::new(public.params(), public.backend(), &basis);
        let (seed, centres_digest) = (Wiped::copy_of(seed), Wiped::zeros(0));
        let mut key = Self { public, basis, trapdoor, seed, centres_digest };
        key.centres_digest = key.digest_centres();
        key
    }

    fn extract_group(&self, identities: &[impl AsRef<[u8]>]) -> Vec<UserKey> {
        with_wiped_stack(|| {
            let recipients: Vec<_> =
                identities.iter().map(|id| Recipient::new(&self.public, id.as_ref())).collect();
            let requests: Vec<_> = recipients.iter().map(|to| self.request(to, 0)).collect();
            let samples = self.sample(&requests);
            let again =
                |to: &Recipient, attempt| self.sample(&[self.request(to, attempt)]).remove(0);
            recipients.into_iter().zip(samples).map(|(to, s2)| self.finish(to, s2, again)).collect()
        })
    }

    /// Makes a key of the first attempt that is short and fits the encoding. Fewer than one in 2^30
    /// does not, and whether it does is independent of the basis.
    ///
    /// So a failure more likely comes from a fault, after which the next attempt would be a second key.
    /// An attempt is given up only if it fails again, and the arithmetic still has its digest.
    fn finish(
        &self,
        to: Recipient,
        first: Poly,
        sample: impl Fn(&Recipient, u32) -> Poly,
    ) -> UserKey {
        let retry = |attempt| {
            let is_intact = self.digest_centres().ct_eq(&self.centres_digest);
            assert!(bool::from(is_intact), "the master key is corrupted in memory");
            short_key(&to, &sample(&to, attempt))
        };
        let s2 = short_key(&to, &first)
            .or_else(|| (0..2 * MAX_ATTEMPTS).find_map(|half| retry(half / 2)));
        let rejection_key = hash::short("ntru-rejection-key", &[&self.seed, &to.name]);
        UserKey::new(to, s2.expect("only a faulty machine fails every attempt"), &rejection_key)
    }

    fn sample(&self, requests: &[Request<'_>]) -> Vec<Poly> {
        self.trapdoor.sample(self.public.backend(), requests, |_, _| ())
    }

    fn request<'a>(&self, to: &'a Recipient, attempt: u32) -> Request<'a> {
        let fields = [&*self.seed, &[self.public.params().id], &to.name, &attempt.to_be_bytes()];
        Request {
            target: &to.target,
            coins: Wiped::copy_of(&hash::short::<32>("ntru-extract", &fields)),
        }
    }

    /// Extracts for names that no identity has, and hashes the sampler's centres and probabilities.
    fn digest_centres(&self) -> Wiped<u8> {
        let probes: [_; PROBES] = std::array::from_fn(|i| {
            let name = hash::wide("ntru-probe", &[self.public.digest(), &[i as u8]]);
            Recipient::named(&self.public, name)
        });
        let requests = probes.each_ref().map(|to| self.request(to, 0));
        let mut centres = [(); PROBES].map(|()| Wiped::zeros(4 * self.public.params().n));
        let mut seen = [0; PROBES];
        self.trapdoor.sample(self.public.backend(), &requests, |probe, values| {
            centres[probe][seen[probe]..][..2].copy_from_slice(&values.map(f64::to_be_bytes));
            seen[probe] += 2;
        });
        let fields = centres.each_ref().map(|centres| centres.as_flattened());
        Wiped::copy_of(&hash::short::<32>("ntru-centres", &fields))
    }
}

impl fmt::Debug for MasterKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MasterKey").field("public", &self.public).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests;
