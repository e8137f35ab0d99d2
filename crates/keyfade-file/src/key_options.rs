//! Making a key for files.

use std::num::NonZeroU32;
use std::path::Path;
use std::time::{Duration, SystemTime};

use keyfade_stanza::SecretKey;
use keyfade_vault::{KeyDirectory, Protection};

use crate::clock_record::ClockRecord;
use crate::error::{Error, entropy};
use crate::file_names::RECIPIENT_FILE;
use crate::key::Key;
use crate::key_state::{KeyState, Window};
use crate::{expiry, public_files, typed_text};

const YEAR: u64 = 366 * 86_400;
const DEFAULT_INTERVAL: Duration = Duration::from_secs(3600);

/// The settings of a new [`Key`].
#[derive(Clone, Debug)]
#[must_use]
pub struct KeyOptions {
    window: Window,
    interval: Duration,
    max_tags: u8,
    read_once: bool,
    post_quantum: bool,
    protection: Protection,
}

impl KeyOptions {
    /// There is no default window, since expiry destroys data.
    pub fn new(window: Window) -> Self {
        let interval = match window {
            Window::Of(length) => length.min(DEFAULT_INTERVAL),
            Window::Unlimited => DEFAULT_INTERVAL,
        };
        Self {
            window,
            interval,
            max_tags: 3,
            read_once: false,
            post_quantum: false,
            protection: Protection::default(),
        }
    }

    /// The unit in which the key tells time: whole seconds, up to two years. The default is an hour,
    /// or the window if that is shorter.
    pub fn interval(mut self, length: Duration) -> Self {
        self.interval = length;
        self
    }

    /// How many tags a file may have, up to 15. The default is 3.
    pub fn max_tags(mut self, count: u8) -> Self {
        self.max_tags = count;
        self
    }

    /// Makes the key forget each file that it decrypts.
    pub fn read_once(mut self, enabled: bool) -> Self {
        self.read_once = enabled;
        self
    }

    /// Adds ML-KEM-768. Secrecy then holds against a quantum computer; forgetting does not.
    pub fn post_quantum(mut self, enabled: bool) -> Self {
        self.post_quantum = enabled;
        self
    }

    /// Keeps the anchor, the 32 bytes that every update overwrites, in this new file.
    pub fn anchor_file(mut self, path: impl AsRef<Path>) -> Self {
        self.protection = self.protection.anchor_file(path);
        self
    }

    /// Makes every use of the key need this passphrase.
    pub fn passphrase(mut self, passphrase: impl Into<String>) -> Self {
        self.protection =
            self.protection.passphrase(typed_text::normalise_passphrase(passphrase.into()));
        self
    }

    /// Makes the key in `directory`. An existing key is never overwritten, but an interrupted
    /// call can be repeated.
    pub fn create(self, directory: impl AsRef<Path>, now: SystemTime) -> Result<Key, Error> {
        let seconds = |length: Duration, most, what| match length.as_secs() {
            whole if (1..=most).contains(&whole) && length.subsec_nanos() == 0 => Ok(whole),
            _ => Err(Error::usage(format_args!(
                "the {what} must be whole seconds, from 1 second to {} years",
                most / YEAR
            ))),
        };
        let window = match self.window {
            Window::Of(length) => Some(seconds(length, 200 * YEAR, "window")?),
            Window::Unlimited => None,
        };
        let interval = seconds(self.interval, 2 * YEAR, "interval")?;
        let interval = NonZeroU32::new(interval as u32).expect("from a second to two years");
        let path = directory.as_ref();
        KeyDirectory::check_unused(path)?;
        let mut secret = SecretKey::generate(interval, self.max_tags, entropy()?)?;
        if self.post_quantum {
            secret = secret.with_ml_kem(&entropy()?.draw());
        }
        let mut state = KeyState::new(secret, window, self.read_once);
        expiry::expired_by(&state, now).apply(&mut state)?;

        let bytes = state.to_bytes();
        let mut stored =
            KeyDirectory::begin_creation(path, RECIPIENT_FILE, &bytes, &self.protection)?;
        if window.is_some() {
            ClockRecord::believing(now).store(path, state.recipient.key_id())?;
        }
        public_files::write(path, &state)?;
        stored.finish_creation()?;
        let mut key = Key::new(path, stored, state);
        key.now = Some(now);
        Ok(key)
    }
}
