//! The ML-KEM-768 half of a flight whose scheme uses pairings.
//!
//! It protects a recorded flight from a quantum computer. Each key comes from fresh randomness, so it
//! also protects later flights from an old copy of the state directory. It gives no forward secrecy.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use keyfade_core::encoding::{HEADER_LEN, Kind, Reader};
use keyfade_core::time::{DAY, WallTime};
use keyfade_core::{DecodeError, Entropy, SharedSecret, hash, with_wiped_stack_of};
use libcrux_ml_kem::mlkem768::{self, MlKem768PrivateKey, MlKem768PublicKey};
use zeroize::Zeroizing;

use crate::schedule::END_OF_TIME;

/// How long a key is published before the next takes its place.
pub const ROTATION: Duration = DAY.saturating_mul(7);
/// What ML-KEM adds to a flight's PSK identity.
pub const OVERHEAD: usize = HEADER_LEN + ID_LEN + CIPHERTEXT_LEN;

const ID_LEN: usize = 8;
const SEED_LEN: usize = 64;
const PUBLIC_LEN: usize = 1184;
const PRIVATE_LEN: usize = 2400;
const CIPHERTEXT_LEN: usize = 1088;
const STACK_LEN: usize = 128 << 10;

#[derive(Clone, PartialEq, Eq)]
pub struct PublicKey {
    bytes: Arc<[u8; PUBLIC_LEN]>,
    digest: [u8; 32],
}

/// Every key pair made for one KEM key, with its date, oldest first. None is dropped while that key
/// lives, so an old `server.pub` keeps working.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeyPairs(Vec<(WallTime, Arc<KeyPair>)>);

pub struct KeyPair {
    public: PublicKey,
    seed: Zeroizing<Vec<u8>>,
    private: Zeroizing<Vec<u8>>,
}

/// The ML-KEM part of a flight.
#[derive(Clone, Debug)]
pub struct Ciphertext {
    key_id: [u8; ID_LEN],
    bytes: Box<[u8; CIPHERTEXT_LEN]>,
}

impl PublicKey {
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        let key = MlKem768PublicKey::try_from(bytes).ok().filter(mlkem768::validate_public_key);
        key.map(|key| Self::new(key.as_slice())).ok_or(DecodeError::Invalid("ML-KEM key"))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..]
    }

    pub fn digest(&self) -> &[u8; 32] {
        &self.digest
    }

    /// Adds ML-KEM to a puncturable ciphertext and its secret. Returns the PSK's identity and the PSK.
    pub(crate) fn wrap(
        &self,
        (inner, inner_secret): (Vec<u8>, SharedSecret),
        mut entropy: Entropy,
    ) -> (Vec<u8>, SharedSecret) {
        with_wiped_stack_of::<STACK_LEN, _>(|| {
            let key = MlKem768PublicKey::from(&*self.bytes);
            let (ciphertext, secret) = mlkem768::encapsulate(&key, *entropy.draw());
            let (header, ciphertext) = (Kind::MlKemFlight.header(), &ciphertext.as_slice()[..]);
            let identity = [&header[..], &self.digest[..ID_LEN], ciphertext, &inner].concat();
            (identity, self.combine((&inner, &inner_secret), (ciphertext, &secret)))
        })
    }

    fn new(bytes: &[u8; PUBLIC_LEN]) -> Self {
        Self { bytes: Arc::new(*bytes), digest: hash::short("flight/ml-kem-key", &[bytes]) }
    }

    /// The PSK hashes both secrets and both ciphertexts, so it is secret while either KEM is secure.
    fn combine(
        &self,
        (inner, inner_secret): (&[u8], &SharedSecret),
        (ciphertext, secret): (&[u8], &[u8; 32]),
    ) -> SharedSecret {
        let fields = [&self.digest[..], inner_secret.as_bytes(), secret, inner, ciphertext];
        SharedSecret::derive("flight/ml-kem", &fields)
    }
}

impl KeyPairs {
    /// The key that `server.pub` carries.
    pub fn current(&self) -> Option<&PublicKey> {
        self.0.last().map(|(_, pair)| &pair.public)
    }

    /// When the current key was made.
    pub fn rotated_at(&self) -> Option<WallTime> {
        self.0.last().map(|(made_at, _)| *made_at)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn find(&self, ciphertext: &Ciphertext) -> Option<Arc<KeyPair>> {
        let mut newest_first = self.0.iter().rev().map(|(_, pair)| pair);
        newest_first.find(|pair| pair.public.digest.starts_with(&ciphertext.key_id)).cloned()
    }

    pub(crate) fn is_due(&self, now: WallTime) -> bool {
        self.rotated_at().is_none_or(|made_at| now >= made_at + ROTATION)
    }

    pub(crate) fn rotate(&mut self, now: WallTime, mut entropy: Entropy) {
        let make = || KeyPair::from_seed(&entropy.draw());
        self.0.push((now, Arc::new(with_wiped_stack_of::<STACK_LEN, _>(make))));
    }

    /// The same keys, as if they were made `now`.
    pub(crate) fn dated(self, now: WallTime) -> Self {
        Self(self.0.into_iter().map(|(_, pair)| (now, pair)).collect())
    }

    /// Each key's date and seed. These bytes are secret.
    pub fn to_bytes(&self) -> Zeroizing<Vec<u8>> {
        let mut bytes = Zeroizing::new(Vec::with_capacity(self.0.len() * (8 + SEED_LEN)));
        for (made_at, pair) in &self.0 {
            bytes.extend(made_at.as_millis().to_be_bytes());
            bytes.extend_from_slice(&pair.seed);
        }
        bytes
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        let (mut reader, mut pairs) = (Reader::new(bytes), Vec::new());
        with_wiped_stack_of::<STACK_LEN, _>(|| {
            while !reader.is_finished() {
                let made_at = WallTime::from_millis(reader.u64()?);
                if made_at > END_OF_TIME {
                    return Err(DecodeError::Invalid("time"));
                }
                pairs.push((made_at, Arc::new(KeyPair::from_seed(reader.array()?))));
            }
            Ok(Self(pairs))
        })
    }
}

impl KeyPair {
    /// The flight's PSK, given the puncturable ciphertext and its secret. A changed ML-KEM ciphertext
    /// gives an unrelated PSK, which TLS then refuses.
    pub fn unwrap(&self, ciphertext: &Ciphertext, inner: (&[u8], &SharedSecret)) -> SharedSecret {
        with_wiped_stack_of::<STACK_LEN, _>(|| {
            let private: &[u8; PRIVATE_LEN] = self.private.first_chunk().expect("it is that long");
            let private = MlKem768PrivateKey::from(private);
            let secret = mlkem768::decapsulate(&private, &(&*ciphertext.bytes).into());
            self.public.combine(inner, (&ciphertext.bytes[..], &secret))
        })
    }

    /// Call it under a wiped stack.
    fn from_seed(seed: &[u8; SEED_LEN]) -> Self {
        let pair = mlkem768::generate_key_pair(*seed);
        let (seed, private) = (seed.to_vec().into(), pair.sk().to_vec().into());
        Self { public: PublicKey::new(pair.pk()), seed, private }
    }
}

impl Ciphertext {
    /// Splits a PSK identity into its ML-KEM part, if it has one, and its puncturable ciphertext.
    pub fn split(identity: &[u8]) -> Result<(Option<Self>, &[u8]), DecodeError> {
        if !Kind::MlKemFlight.labels(identity) {
            return Ok((None, identity));
        }
        let mut reader = Reader::open(Kind::MlKemFlight, identity)?;
        let (key_id, bytes) = (*reader.array()?, Box::new(*reader.array()?));
        Ok((Some(Self { key_id, bytes }), reader.rest()))
    }
}

impl PartialEq for KeyPair {
    fn eq(&self, other: &Self) -> bool {
        self.public == other.public
    }
}

impl Eq for KeyPair {}

impl fmt::Debug for KeyPair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyPair").field("public", &self.public).finish_non_exhaustive()
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PublicKey").field("digest", &self.digest).finish_non_exhaustive()
    }
}
