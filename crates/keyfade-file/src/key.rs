//! An open key for files: reading it, locking it, and storing what it forgets.

use std::fmt;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

use keyfade_stanza::{FileKey, Stanza};
use keyfade_vault::KeyDirectory;

use crate::backup_list::{self, Backup};
use crate::encrypted::PayloadHash;
use crate::error::{Error, ErrorKind, entropy};
use crate::journal::{self, Journal, Payloads};
use crate::key_state::{KeyState, Window};
use crate::recipient::Recipient;
use crate::selection::{Record, Selection};
use crate::typed_text::{self, AskPassphrase};
use crate::{public_files, wrong_key};

/// An open key directory. It holds the directory's lock, so other users wait until it is dropped or
/// [unlocked](Self::unlock).
pub struct Key {
    path: PathBuf,
    pub(crate) directory: KeyDirectory,
    pub(crate) state: KeyState,
    /// The time by which expired files are refused. Until one is given, it is the system's.
    pub(crate) now: Option<SystemTime>,
    /// Read from the journal when a forgotten file first turns up.
    payloads: OnceLock<Payloads>,
}

impl Key {
    /// Opens a key and forgets nothing. Call [`Self::expire`] before using it to decrypt.
    pub fn open(directory: impl AsRef<Path>, ask: AskPassphrase<'_>) -> Result<Self, Error> {
        let path = directory.as_ref();
        wrong_key::refuse_all_but_file_keys(path)?;
        let key = Self::decode(path, KeyDirectory::open_with(path, || passphrase(path, ask))?)?;
        if key.check_writable().is_ok()
            && let Err(error) = public_files::write(path, &key.state)
        {
            tracing::warn!("{error}");
        }
        Ok(key)
    }

    /// Reads a key without locking or repairing its directory, so it never waits for another user.
    pub fn peek(directory: impl AsRef<Path>, ask: AskPassphrase<'_>) -> Result<Self, Error> {
        let path = directory.as_ref();
        wrong_key::refuse_all_but_file_keys(path)?;
        Self::decode(path, KeyDirectory::peek(path, || passphrase(path, ask))?)
    }

    /// Lets others use the key, before a wait for a person or a pipe. This value then answers from
    /// the key as it was, and each update locks the key and reads it again.
    pub fn unlock(&mut self) {
        self.directory.unlock();
    }

    /// The public key.
    pub fn recipient(&self) -> &Recipient {
        &self.state.recipient
    }

    /// For how long files stay readable.
    pub fn window(&self) -> Window {
        self.state.window().map_or(Window::Unlimited, Window::Of)
    }

    /// Whether it forgets each file that it decrypts.
    pub fn is_read_once(&self) -> bool {
        self.state.read_once
    }

    /// The spans of time whose files it still opens, apart from punctures.
    pub fn readable(&self) -> Vec<Range<SystemTime>> {
        let time = |interval| self.recipient().0.start_of(interval);
        self.state
            .secret
            .puncturable()
            .intervals()
            .into_iter()
            .map(|run| time(run.start)..time(run.end))
            .collect()
    }

    /// How many punctures it stores.
    pub fn punctures(&self) -> usize {
        self.state.secret.puncturable().punctures()
    }

    /// The backups that were made of it.
    pub fn backups(&self) -> Result<Vec<Backup>, Error> {
        backup_list::read(&self.path, self.directory.version())
    }

    /// Checks that the key would open a file that is encrypted to `recipient` at `now`.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Forgotten`] if it has forgotten one of the recipient's tags, or that time.
    pub fn check_would_open(&self, recipient: &Recipient, now: SystemTime) -> Result<(), Error> {
        self.notice_clock(now);
        let trial = recipient.0.wrap(&FileKey::init_with_mut(|_| ()), now, entropy()?)?;
        let Err(error) = self.state.unwrap(&[trial]) else { return Ok(()) };
        let has_time = self.readable().iter().any(|span| span.contains(&now));
        let cause = match error.kind() {
            ErrorKind::Forgotten if has_time => "has forgotten a tag of this file; choose another",
            ErrorKind::Forgotten => "has forgotten the present span of time; use another key",
            ErrorKind::Expired => "has let the present time expire; check the clock",
            _ => return Err(error),
        };
        let message = format!("the file would never open: the key {:?} {cause}", self.path);
        Err(Error::new(ErrorKind::Forgotten, message))
    }

    /// Forgets for good, in one durable update, and records that in the journal. Unless it is only
    /// expiry, a warning names each backup that can still read it.
    ///
    /// # Errors
    ///
    /// - [`ErrorKind::Unfinished`] if the disk failed in the update's last step. The selection is
    ///   then forgotten. After any other error nothing is.
    /// - [`ErrorKind::Local`] if the directory is read-only or the disk fails.
    /// - [`ErrorKind::Usage`] if the selection was made with another key.
    pub fn forget(&mut self, selection: &Selection) -> Result<(), Error> {
        if selection.is_empty() {
            return Ok(());
        }
        self.while_locked(|key| {
            key.check_writable()?;
            key.payloads.take();
            let forgotten =
                selection.apply(&mut key.state).and_then(|()| key.store(selection.records()));
            if forgotten.is_err() {
                key.state = decode_state(&key.directory, &key.path)?;
            } else if selection.records().iter().any(|it| !matches!(it, Record::ExpiredBefore(_))) {
                key.warn_of_backups();
            }
            forgotten
        })
    }

    /// Logs a warning for each backup that is behind the key.
    pub fn warn_of_backups(&self) {
        let backups = self.backups().inspect_err(|error| tracing::warn!("{error}"));
        for backup in backups.iter().flatten().filter(|backup| !backup.is_current()) {
            tracing::warn!(
                "the backup in {:?} still reads what the key has forgotten since it was made; \
                 refresh it",
                backup.path()
            );
        }
    }

    pub(crate) fn now(&self) -> SystemTime {
        self.now.unwrap_or_else(SystemTime::now)
    }

    pub(crate) fn new(path: &Path, directory: KeyDirectory, state: KeyState) -> Self {
        Self { path: path.to_owned(), directory, state, now: None, payloads: OnceLock::new() }
    }

    /// `None` if the key needs a passphrase.
    pub(crate) fn open_unless_locked(directory: &Path) -> Result<Option<Self>, Error> {
        let mut was_asked = false;
        let opened = Self::open(directory, &mut |_| {
            was_asked = true;
            Err(io::ErrorKind::WouldBlock.into())
        });
        if was_asked { Ok(None) } else { opened.map(Some) }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn check_writable(&self) -> Result<(), Error> {
        Ok(self.directory.check_writable()?)
    }

    /// The payloads that were under these stanzas when the key forgot them.
    pub(crate) fn payloads_read(&self, stanzas: &[Stanza]) -> Vec<PayloadHash> {
        let payloads = self.payloads.get_or_init(|| journal::payloads(&self.path));
        let ids = self.recipient().0.message_ids(stanzas);
        ids.filter_map(|id| payloads.get(&id)).flatten().copied().collect()
    }

    /// Takes the lock if it was given up, and says whether the key has changed meanwhile.
    pub(crate) fn relock(&mut self) -> Result<bool, Error> {
        let has_changed = self.directory.relock()?;
        if has_changed {
            self.state = decode_state(&self.directory, &self.path)?;
            self.payloads.take();
        }
        Ok(has_changed)
    }

    pub(crate) fn while_locked<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let was_locked = self.directory.is_locked();
        let result = self.relock().and_then(|_| work(self));
        if !was_locked {
            self.unlock();
        }
        result
    }

    fn decode(path: &Path, directory: KeyDirectory) -> Result<Self, Error> {
        let state = decode_state(&directory, path)?;
        public_files::warn_if_replaced(path, &state.recipient);
        Ok(Self::new(path, directory, state))
    }

    /// The journal comes first, so that a crash cannot leave it short of the key.
    fn store(&mut self, records: &[Record]) -> Result<(), Error> {
        let dated = Vec::from_iter(records.iter().map(|it| (it.clone(), Some(self.now()))));
        let journal = Journal::append(&self.path, self.recipient(), &dated)?;
        self.directory.replace(&self.state.to_bytes()).map_err(|error| match error {
            keyfade_vault::Error::OldKeyRemains(_) => Error::new(
                ErrorKind::Unfinished,
                format_args!("{:?} has forgotten it, but {error}", self.path),
            )
            .caused_by(error),
            error => {
                journal.undo();
                error.into()
            }
        })
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Key").field("path", &self.path).finish_non_exhaustive()
    }
}

pub(crate) fn passphrase(directory: &Path, ask: AskPassphrase<'_>) -> io::Result<String> {
    ask(&format!("Passphrase for {directory:?}")).map(typed_text::normalise_passphrase)
}

fn decode_state(directory: &KeyDirectory, path: &Path) -> Result<KeyState, Error> {
    KeyState::from_bytes(directory.key()).map_err(|error| match error {
        keyfade_core::DecodeError::WrongKind => {
            Error::usage(format_args!("{path:?} holds a key, but not one for files"))
        }
        error => keyfade_vault::Error::Damaged(path.to_owned(), error).into(),
    })
}
