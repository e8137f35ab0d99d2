use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use keyfade_core::DecodeError;
use keyfade_core::encoding::{Kind, Reader, put_sized};
use keyfade_puncture::pfse::{PublicKey, Tag};
use libcrux_ml_kem::mlkem768::{self, MlKem768PublicKey};

use crate::error::Error;
use crate::{bech32, tag};

pub(crate) const LABEL: &str = "age1keyfade";
/// The start of year 9999, in seconds. Later moments count as this one.
const END_OF_TIME: u64 = 253_370_764_800;

/// A public key for files, as one line that age takes too. It may carry tags for every file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recipient {
    pub(crate) kem: PublicKey,
    /// The length of an interval in seconds. Interval 0 starts in 1970.
    pub(crate) interval: u32,
    /// An ML-KEM-768 key, or nothing.
    pub(crate) lattice: Vec<u8>,
    pub(crate) tags: BTreeSet<Tag>,
}

impl Recipient {
    /// Adds a tag. Letter case, spacing, invisible characters and Unicode form make no difference.
    pub fn with_tag(mut self, text: &str) -> Result<Self, Error> {
        self.tags.insert(self.kem.tag(tag::fold(text)?.as_bytes()));
        self.check_tags().map(|()| self)
    }

    /// Every tag that a file may carry for this text. Puncture on all of them to forget it.
    pub fn tags_for(&self, text: &str) -> Result<Vec<Tag>, Error> {
        Ok(tag::spellings(text)?.iter().map(|name| self.kem.tag(name.as_bytes())).collect())
    }

    /// How many tags it carries.
    pub fn tag_count(&self) -> usize {
        self.tags.len()
    }

    /// How many tags a file may have.
    pub fn max_tags(&self) -> usize {
        self.kem.max_tags().into()
    }

    /// The short name of the key, as it appears in files.
    pub fn key_id(&self) -> [u8; 8] {
        std::array::from_fn(|i| self.kem.digest()[i])
    }

    /// What people compare to be sure of a key. It is the same whatever tags the recipient carries.
    pub fn fingerprint(&self) -> String {
        fingerprint(&self.untagged_bytes())
    }

    /// The unit in which the key tells time.
    pub fn interval(&self) -> Duration {
        Duration::from_secs(self.interval.into())
    }

    /// Whether files also get ML-KEM-768.
    pub fn is_post_quantum(&self) -> bool {
        !self.lattice.is_empty()
    }

    /// Whether both have the same puncturable key, whatever their tags.
    pub fn has_key_of(&self, other: &Self) -> bool {
        self.kem == other.kem
    }

    /// Fails if it has too many tags, as it may after [`Self::merge_into`].
    pub fn check_tags(&self) -> Result<(), Error> {
        match self.max_tags() {
            most if self.tag_count() > most => Err(Error::TooManyTags(most)),
            _ => Ok(()),
        }
    }

    /// Adds this to a list, or adds its tags to the entry for the same key. If a file had two stanzas
    /// for one key, it would still open after the key forgot a tag that only one of them carries.
    pub fn merge_into<R: From<Self> + AsMut<Self>>(self, list: &mut Vec<R>) {
        match list
            .iter_mut()
            .map(R::as_mut)
            .find(|other| other.kem == self.kem && other.untagged_bytes() == self.untagged_bytes())
        {
            Some(same_key) => same_key.tags.extend(self.tags),
            None => list.push(self.into()),
        }
    }

    /// Whether the text starts like a keyfade recipient, for a key or for a name. It may be damaged.
    pub fn is_meant_by(text: &str) -> bool {
        text.to_ascii_lowercase().starts_with(&format!("{LABEL}1"))
    }

    /// The number of the interval that contains `time`.
    pub fn interval_at(&self, time: SystemTime) -> u64 {
        let since_1970 = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        since_1970.as_secs() / u64::from(self.interval)
    }

    /// When the interval with this number begins.
    pub fn start_of(&self, interval: u64) -> SystemTime {
        start_of(interval, self.interval)
    }

    pub(crate) fn lattice_key(&self) -> Option<MlKem768PublicKey> {
        self.lattice[..].try_into().ok()
    }

    /// The encoding without the tags. Key derivation binds each stanza to these bytes.
    pub(crate) fn untagged_bytes(&self) -> Vec<u8> {
        let mut bytes = Kind::Recipient.header().to_vec();
        put_sized(&mut bytes, &self.kem.to_bytes());
        bytes.extend(self.interval.to_be_bytes());
        put_sized(&mut bytes, &self.lattice);
        bytes
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::open(Kind::Recipient, bytes)?;
        let recipient = Self {
            kem: PublicKey::from_bytes(reader.sized()?)?,
            interval: reader.u32()?,
            lattice: reader.sized()?.to_vec(),
            tags: (0..reader.u8()?)
                .map(|_| reader.array().copied().map(Tag::from_bytes))
                .collect::<Result<_, _>>()?,
        };
        reader.finish()?;
        let lattice_is_valid =
            recipient.lattice_key().is_some_and(|key| mlkem768::validate_public_key(&key));
        if recipient.is_post_quantum() && !lattice_is_valid {
            Err(DecodeError::Invalid("ML-KEM key"))
        } else if recipient.interval == 0 || recipient.tag_count() > recipient.max_tags() {
            Err(DecodeError::Invalid("interval or number of tags"))
        } else {
            Ok(recipient)
        }
    }
}

impl AsMut<Self> for Recipient {
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}

impl fmt::Display for Recipient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut bytes = self.untagged_bytes();
        bytes.push(self.tags.len() as u8);
        bytes.extend(self.tags.iter().flat_map(Tag::as_bytes));
        f.write_str(&bech32::encode(LABEL, &bytes))
    }
}

impl FromStr for Recipient {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let decoded = bech32::decode(LABEL, text.trim()).and_then(|bytes| Self::from_bytes(&bytes));
        decoded.map_err(Error::BadRecipient)
    }
}

pub(crate) fn start_of(interval: u64, seconds_each: u32) -> SystemTime {
    SystemTime::UNIX_EPOCH
        + Duration::from_secs(interval.saturating_mul(seconds_each.into()).min(END_OF_TIME))
}

/// 128 bits of a hash, in eight groups of hexadecimal digits.
pub(crate) fn fingerprint(encoded: &[u8]) -> String {
    let digest: [u8; 16] = keyfade_core::hash::short("recipient-fingerprint", &[encoded]);
    let group = |pair: &[u8]| format!("{:02x}{:02x}", pair[0], pair[1]);
    Vec::from_iter(digest.chunks(2).map(group)).join(" ")
}
