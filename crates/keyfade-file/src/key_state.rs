//! What a file key keeps in its key directory: the secret key, and when it is to forget.

use std::num::NonZeroU32;
use std::time::Duration;

use keyfade_core::DecodeError;
use keyfade_core::encoding::{Kind, Reader, put_sized};
use keyfade_puncture::pfse;
use keyfade_stanza::{Opened, SecretKey, Stanza};
use zeroize::Zeroizing;

use crate::error::{Error, ErrorKind};
use crate::recipient::Recipient;

const NEVER: u64 = u64::MAX;

/// For how long a key can read a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Window {
    /// This long from the end of the file's interval.
    Of(Duration),
    /// Until it is told to forget.
    Unlimited,
}

pub(crate) struct KeyState {
    pub(crate) recipient: Recipient,
    pub(crate) secret: SecretKey,
    /// Seconds.
    pub(crate) window: Option<u64>,
    pub(crate) read_once: bool,
    /// Intervals before this one were erased for their age.
    pub(crate) expired_before: u64,
}

impl KeyState {
    pub(crate) fn new(secret: SecretKey, window: Option<u64>, read_once: bool) -> Self {
        let recipient = secret.recipient().clone().into();
        Self { recipient, secret, window, read_once, expired_before: 0 }
    }

    pub(crate) fn window(&self) -> Option<Duration> {
        self.window.map(Duration::from_secs)
    }

    /// Opens every stanza that the key can. The error tells expired files from forgotten ones.
    pub(crate) fn unwrap(&self, stanzas: &[Stanza]) -> Result<Vec<Opened>, Error> {
        self.secret.unwrap(stanzas).map_err(|error| match error {
            keyfade_stanza::Error::Erased(interval) if interval < self.expired_before => {
                let message = "the file has expired: it is older than the key's window";
                Error::new(ErrorKind::Expired, message).caused_by(error)
            }
            error => error.into(),
        })
    }

    pub(crate) fn to_bytes(&self) -> Zeroizing<Vec<u8>> {
        let secret = self.secret.puncturable().to_bytes();
        let mut bytes = Zeroizing::new(Vec::with_capacity(128 + secret.as_ref().len()));
        bytes.extend(Kind::FileSecretKey.header());
        bytes.extend((self.recipient.interval().as_secs() as u32).to_be_bytes());
        bytes.extend(self.window.unwrap_or(NEVER).to_be_bytes());
        bytes.push(self.read_once.into());
        bytes.extend(self.expired_before.to_be_bytes());
        put_sized(&mut bytes, self.secret.ml_kem_seed().map_or(&[], |seed| seed));
        bytes.extend(secret.as_ref());
        bytes
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        const INVALID: DecodeError = DecodeError::Invalid("interval or ML-KEM seed");
        let mut reader = Reader::open(Kind::FileSecretKey, bytes)?;
        let interval = NonZeroU32::new(reader.u32()?).ok_or(INVALID)?;
        let window = Some(reader.u64()?).filter(|&window| window != NEVER);
        let (read_once, expired_before, seed) = (reader.u8()? != 0, reader.u64()?, reader.sized()?);
        let mut secret = SecretKey::new(pfse::SecretKey::from_bytes(reader.rest())?, interval);
        if !seed.is_empty() {
            secret = secret.with_ml_kem(seed.try_into().map_err(|_| INVALID)?);
        }
        Ok(Self { expired_before, ..Self::new(secret, window, read_once) })
    }
}
