use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use keyfade_core::DecodeError;
use keyfade_core::encoding::{Kind, Reader, put_sized};
use keyfade_puncture::pfse::{PublicKey, Tag};
use keyfade_vault::files;
use libcrux_ml_kem::mlkem768::{self, MlKem768PublicKey};

use crate::{Error, bech32, typed_text, wrong_key};

pub(crate) const LABEL: &str = "age1keyfade";
pub(crate) const FILE_NAME: &str = "recipient.txt";
/// The start of year 9999, in seconds. Later moments count as this one.
const END_OF_TIME: u64 = 253_370_764_800;

/// A public key for files, as one line that age takes too. It may carry tags for every file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recipient {
    pub(crate) kem: PublicKey,
    /// Seconds. Intervals count from 1970.
    pub(crate) interval: u32,
    /// An ML-KEM-768 key, or nothing.
    pub(crate) lattice: Vec<u8>,
    pub(crate) tags: BTreeSet<Tag>,
}

impl Recipient {
    /// Reads a key directory's `recipient.txt`, which needs no passphrase or anchor. That file
    /// may have been replaced: [`Key::recipient`](crate::Key::recipient) comes from the key itself.
    pub fn of_directory(directory: impl AsRef<Path>) -> Result<Self, Error> {
        wrong_key::refuse_all_but_file_keys(directory.as_ref())?;
        let path = directory.as_ref().join(FILE_NAME);
        let lines = typed_text::lines(&files::read(&path, typed_text::MAX_FILE_LEN)?)?;
        let line = lines.first().map_or("", |(_, line)| line);
        line.parse().map_err(|error: Error| error.within(format_args!("{path:?}")))
    }

    /// Adds a tag. Letter case, spacing, invisible characters and Unicode form make no difference.
    pub fn with_tag(mut self, text: &str) -> Result<Self, Error> {
        self.tags.insert(self.kem.tag(typed_text::tag(text)?.as_bytes()));
        self.check_tags().map(|()| self)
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

    /// The unit in which the key tells time.
    pub fn interval(&self) -> Duration {
        Duration::from_secs(self.interval.into())
    }

    /// Whether files also get ML-KEM-768.
    pub fn is_post_quantum(&self) -> bool {
        !self.lattice.is_empty()
    }

    pub(crate) fn check_tags(&self) -> Result<(), Error> {
        match self.max_tags() {
            most if self.tag_count() > most => {
                Err(Error::usage(format_args!("this key allows at most {most} tags on a file")))
            }
            _ => Ok(()),
        }
    }

    /// Adds this to a list that has each key once. With two stanzas for one key, a file would
    /// outlive a tag that only one of them carries.
    pub(crate) fn merge_into(self, list: &mut Vec<Self>) {
        match list
            .iter_mut()
            .find(|other| other.kem == self.kem && other.untagged_bytes() == self.untagged_bytes())
        {
            Some(same_key) => same_key.tags.extend(self.tags),
            None => list.push(self),
        }
    }

    pub(crate) fn is_meant_by(text: &str) -> bool {
        text.to_ascii_lowercase().starts_with(&format!("{LABEL}1"))
    }

    pub(crate) fn interval_at(&self, time: SystemTime) -> u64 {
        let since_1970 = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        since_1970.as_secs() / u64::from(self.interval)
    }

    pub(crate) fn start_of(&self, interval: u64) -> SystemTime {
        start_of(interval, self.interval)
    }

    pub(crate) fn lattice_key(&self) -> Option<MlKem768PublicKey> {
        self.lattice[..].try_into().ok()
    }

    /// The encoding up to the tags: all that files are bound to.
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
        decoded.map_err(|error| Error::damaged(format_args!("cannot use the recipient: {error}")))
    }
}

pub(crate) fn start_of(interval: u64, seconds_each: u32) -> SystemTime {
    SystemTime::UNIX_EPOCH
        + Duration::from_secs(interval.saturating_mul(seconds_each.into()).min(END_OF_TIME))
}
