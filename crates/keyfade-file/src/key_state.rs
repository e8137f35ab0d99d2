//! What a file key keeps in its key directory.

use std::collections::BTreeSet;
use std::time::Duration;

use keyfade_core::encoding::{Kind, Reader, put_sized};
use keyfade_core::{DecodeError, with_wiped_stack};
use keyfade_puncture::pfse::SecretKey;
use libcrux_ml_kem::mlkem768::{self, MlKem768KeyPair};
use zeroize::Zeroizing;

use crate::Recipient;

const NEVER: u64 = u64::MAX;

pub(crate) struct KeyState {
    pub(crate) recipient: Recipient,
    pub(crate) secret: SecretKey,
    /// Seconds.
    pub(crate) window: Option<u64>,
    pub(crate) read_once: bool,
    /// Intervals before this one were erased for their age.
    pub(crate) expired_before: u64,
    /// The 64-byte seed of an ML-KEM-768 key, or nothing.
    lattice_seed: Zeroizing<Vec<u8>>,
}

impl KeyState {
    /// A key that keeps everything until told otherwise.
    pub(crate) fn new(secret: SecretKey, interval: u32, lattice_seed: &[u8]) -> Self {
        let kem = secret.public_key().clone();
        let recipient = Recipient { kem, interval, lattice: Vec::new(), tags: BTreeSet::new() };
        let lattice_seed = Zeroizing::new(lattice_seed.to_vec());
        let mut state = Self {
            recipient,
            secret,
            window: None,
            read_once: false,
            expired_before: 0,
            lattice_seed,
        };
        state.recipient.lattice =
            with_wiped_stack(|| state.lattice_pair().map(|pair| pair.pk().to_vec()))
                .unwrap_or_default();
        state
    }

    pub(crate) fn window(&self) -> Option<Duration> {
        self.window.map(Duration::from_secs)
    }

    /// The pair lives on the stack, so call this under `with_wiped_stack`.
    pub(crate) fn lattice_pair(&self) -> Option<MlKem768KeyPair> {
        self.lattice_seed[..].try_into().ok().map(mlkem768::generate_key_pair)
    }

    pub(crate) fn to_bytes(&self) -> Zeroizing<Vec<u8>> {
        let secret = self.secret.to_bytes();
        let mut bytes = Zeroizing::new(Vec::with_capacity(128 + secret.as_ref().len()));
        bytes.extend(Kind::FileSecretKey.header());
        bytes.extend(self.recipient.interval.to_be_bytes());
        bytes.extend(self.window.unwrap_or(NEVER).to_be_bytes());
        bytes.push(self.read_once.into());
        bytes.extend(self.expired_before.to_be_bytes());
        put_sized(&mut bytes, &self.lattice_seed);
        bytes.extend(secret.as_ref());
        bytes
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::open(Kind::FileSecretKey, bytes)?;
        let (interval, window) =
            (reader.u32()?, Some(reader.u64()?).filter(|&window| window != NEVER));
        let (read_once, expired_before, seed) = (reader.u8()? != 0, reader.u64()?, reader.sized()?);
        if interval == 0 || ![0, 64].contains(&seed.len()) {
            return Err(DecodeError::Invalid("interval or ML-KEM seed"));
        }
        let secret = SecretKey::from_bytes(reader.rest())?;
        Ok(Self { window, read_once, expired_before, ..Self::new(secret, interval, seed) })
    }
}
