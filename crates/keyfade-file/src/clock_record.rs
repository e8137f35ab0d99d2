//! Whether the wall clock can be believed far enough to erase by it.
//!
//! A wrong clock that refuses a file does no lasting harm, but one that erases it does. So a long
//! step forward is only noted at first, and believed once it has lasted for the grace period.

use std::path::Path;
use std::time::{Duration, SystemTime};

use keyfade_core::encoding::{Kind, Reader};
use keyfade_core::{DecodeError, text};
use keyfade_vault::files;

use crate::error::Error;

const FILE_NAME: &str = "clock";
const LABEL: &str = "keyfade-clock-";
const MAX_GRACE: Duration = Duration::from_secs(86_400);
const MAX_JITTER: Duration = Duration::from_secs(60);

/// What a key remembers of the clock between uses. It holds no secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ClockRecord {
    /// The time up to which the key may erase.
    pub(crate) believed: SystemTime,
    /// When a step that is not yet believed was first seen.
    pub(crate) noted: Option<SystemTime>,
    last_use: SystemTime,
}

/// The longest step that is believed at once, and how long a longer one must last.
pub(crate) fn grace(window: Duration) -> Duration {
    MAX_GRACE.min(window / 4)
}

impl ClockRecord {
    pub(crate) fn believing(time: SystemTime) -> Self {
        Self { believed: time, noted: None, last_use: time }
    }

    /// The record after a use of the key at `now`.
    pub(crate) fn after_use(self, now: SystemTime, grace: Duration) -> Self {
        let went_back = now + jitter(grace) < self.last_use;
        let believed = match self.noted.filter(|_| !went_back) {
            Some(noted) if now < noted + grace => {
                return Self { last_use: self.last_use.max(now), ..self };
            }
            // Only the steps up to the last use have lasted. The step to `now` is judged by itself.
            Some(_) => self.last_use,
            None => self.believed,
        };
        match now <= believed + grace {
            true => Self::believing(now),
            false => Self { believed, noted: Some(now), last_use: now },
        }
    }

    /// Whether this is so near `stored` that it is not worth a write to the disk.
    pub(crate) fn is_near(&self, stored: &Self, grace: Duration) -> bool {
        let gap = self.last_use.duration_since(stored.last_use);
        self.noted == stored.noted && gap.unwrap_or_else(|back| back.duration()) <= jitter(grace)
    }

    /// The stored record. `erased_at` is a time that the key has believed before, judging by what
    /// it has erased, and stands in for a record that is missing or damaged.
    pub(crate) fn load(directory: &Path, key_id: [u8; 8], erased_at: SystemTime) -> Self {
        let file = files::read(&directory.join(FILE_NAME), 4096).unwrap_or_default();
        match text::decode(LABEL, &file).and_then(|bytes| Self::decode(&bytes)) {
            Ok((id, record)) if id == key_id && record.believed >= erased_at => record,
            _ => Self::believing(erased_at),
        }
    }

    pub(crate) fn store(&self, directory: &Path, key_id: [u8; 8]) -> Result<(), Error> {
        let times = [self.believed, self.noted.unwrap_or(SystemTime::UNIX_EPOCH), self.last_use];
        let millis = times.map(|time| {
            let since_1970 = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
            (since_1970.as_millis() as u64).to_be_bytes()
        });
        let bytes = [&Kind::ClockRecord.header()[..], &key_id, millis.as_flattened()].concat();
        let line = text::encode(LABEL, &bytes) + "\n";
        Ok(files::replace(&directory.join(FILE_NAME), line.as_bytes())?)
    }

    fn decode(bytes: &[u8]) -> Result<([u8; 8], Self), DecodeError> {
        let mut reader = Reader::open(Kind::ClockRecord, bytes)?;
        let key_id = *reader.array()?;
        let mut time = || Ok(SystemTime::UNIX_EPOCH + Duration::from_millis(reader.u64()?));
        let (believed, noted, last_use) = (time()?, time()?, time()?);
        let noted = Some(noted).filter(|&noted| noted != SystemTime::UNIX_EPOCH);
        reader.finish().map(|()| (key_id, Self { believed, noted, last_use }))
    }
}

/// Commands read the clock before they wait for the key, so uses may be out of order by this much.
fn jitter(grace: Duration) -> Duration {
    MAX_JITTER.min(grace / 16)
}
