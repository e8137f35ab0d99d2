//! The signed serial number and dates by which a sender tells a stale public file from the current one.

use std::time::{Duration, SystemTime};

use keyfade_core::encoding::{Kind, fields, object, read_whole};
use keyfade_core::{DecodeError, hash};

use crate::ml_dsa::{Purpose, SigningKey, VerifyingKey};

/// Later times, in seconds since 1970, do not fit every system's clock.
const LAST_SECOND: u64 = 1 << 37;

/// One issue of an `authority.pub` or a `group.pub`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edition {
    serial: u64,
    /// Seconds since 1970.
    date: u64,
    /// Seconds, or zero for no limit.
    valid_for: u64,
}

/// An [`Edition`] whose signature over a public file's contents has been checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SignedEdition {
    edition: Edition,
    publisher: [u8; 16],
    encoded: Vec<u8>,
}

/// The ML-DSA-65 key that signs the editions of one public file.
#[derive(Debug)]
pub struct Publisher(SigningKey);

impl Edition {
    /// The serial number of a new public file. One that has no edition counts as this too.
    pub const FIRST_SERIAL: u64 = 1;

    /// The first edition, which never expires.
    pub fn first(now: SystemTime) -> Self {
        let date = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
        Self { serial: Self::FIRST_SERIAL, date: date.min(LAST_SECOND), valid_for: 0 }
    }

    /// The edition that follows `previous`, and is valid for as long.
    pub fn after(previous: Option<Self>, now: SystemTime) -> Self {
        let previous = previous.unwrap_or(Self::first(now));
        Self { serial: previous.serial.saturating_add(1), date: Self::first(now).date, ..previous }
    }

    /// Makes it expire this long after its date, or never.
    pub fn valid_for(self, length: Option<Duration>) -> Self {
        Self { valid_for: length.map_or(0, |it| it.as_secs().clamp(1, LAST_SECOND)), ..self }
    }

    /// Raises its serial number to at least `serial`.
    pub fn at_least(self, serial: u64) -> Self {
        Self { serial: self.serial.max(serial), ..self }
    }

    /// Its serial number. A later edition has a higher one.
    pub fn serial(&self) -> u64 {
        self.serial
    }

    /// When it was signed.
    pub fn date(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(self.date)
    }

    /// From when senders refuse it, if ever.
    pub fn expires(&self) -> Option<SystemTime> {
        (self.valid_for > 0).then(|| self.date() + Duration::from_secs(self.valid_for))
    }

    /// Whether [`Self::expires`] has come.
    pub fn has_expired(&self, now: SystemTime) -> bool {
        self.expires().is_some_and(|end| end <= now)
    }

    /// Encodes it, without a header.
    pub fn to_bytes(&self) -> Vec<u8> {
        [self.serial, self.date, self.valid_for].map(u64::to_be_bytes).concat()
    }

    /// Decodes [`Self::to_bytes`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        let [serial, date, valid_for] =
            read_whole(bytes, |it| Ok([it.u64()?, it.u64()?, it.u64()?]))?;
        let is_valid = serial >= Self::FIRST_SERIAL && date.max(valid_for) <= LAST_SECOND;
        is_valid.then_some(Self { serial, date, valid_for }).ok_or(DecodeError::Invalid("edition"))
    }

    fn message(&self, contents: &[u8]) -> [u8; 64] {
        hash::short("edition", &[&self.to_bytes(), contents])
    }
}

impl SignedEdition {
    /// Decodes it, and checks its signature over `contents` with the key that it carries. The caller
    /// decides whether that [publisher](Self::publisher) is the right one.
    pub fn from_bytes(bytes: &[u8], contents: &[u8]) -> Result<Self, DecodeError> {
        let [edition, key, signature] = fields(Kind::Edition, bytes)?;
        let (edition, key) = (Edition::from_bytes(edition)?, VerifyingKey::from_bytes(key)?);
        if !key.verifies(Purpose::Edition, &edition.message(contents), signature) {
            return Err(DecodeError::Invalid("signed serial number"));
        }
        Ok(Self { edition, publisher: fingerprint(&key), encoded: bytes.to_vec() })
    }

    /// What was signed.
    pub fn edition(&self) -> Edition {
        self.edition
    }

    /// The fingerprint of the key that signed it.
    pub fn publisher(&self) -> [u8; 16] {
        self.publisher
    }

    /// Its encoding.
    pub fn as_bytes(&self) -> &[u8] {
        &self.encoded
    }

    /// The signature is deterministic, so an edition can be written again exactly.
    pub(crate) fn sign(signer: &SigningKey, edition: Edition, contents: &[u8]) -> Self {
        let key = signer.verifying_key();
        let signature = signer.sign(Purpose::Edition, &edition.message(contents), &[0; 32]);
        let encoded = object(Kind::Edition, &[&edition.to_bytes(), key.as_bytes(), &signature]);
        Self { edition, publisher: fingerprint(&key), encoded }
    }
}

impl Publisher {
    /// The key that follows from a secret seed, which may have other uses too.
    pub fn derive(seed: &[u8; 32]) -> Self {
        Self(SigningKey::new(seed).derive(b"publisher"))
    }

    /// As in [`SignedEdition::publisher`].
    pub fn fingerprint(&self) -> [u8; 16] {
        fingerprint(&self.0.verifying_key())
    }

    /// Signs an edition of `contents`.
    pub fn sign(&self, edition: Edition, contents: &[u8]) -> SignedEdition {
        SignedEdition::sign(&self.0, edition, contents)
    }
}

pub(crate) fn fingerprint(key: &VerifyingKey) -> [u8; 16] {
    hash::short("publisher-id", &[key.as_bytes()])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_an_edition_or_its_contents_can_be_changed() {
        let edition =
            Edition::after(None, SystemTime::UNIX_EPOCH).valid_for(Some(Duration::from_secs(9)));
        let signed = Publisher::derive(&[1; 32]).sign(edition, b"contents");
        assert_eq!(SignedEdition::from_bytes(signed.as_bytes(), b"contents").as_ref(), Ok(&signed));
        assert!(SignedEdition::from_bytes(signed.as_bytes(), b"others").is_err());
        for place in (0..40).chain([1000, 3000]) {
            let mut changed = signed.as_bytes().to_vec();
            changed[place] ^= 1;
            assert!(SignedEdition::from_bytes(&changed, b"contents").is_err(), "{place}");
        }
    }
}
