//! Backups that forget.
//!
//! A backup is a second key directory with its own anchor. Making it again updates it in place, which
//! destroys the earlier backup as an update destroys the earlier key. It holds another kind of object
//! than a key does, so that it cannot be used, and so drift from the key, until it is restored.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use keyfade_core::DecodeError;
use keyfade_core::encoding::{Kind, Reader, fields, read_whole, secret_object};
use keyfade_core::time::WallTime;
use keyfade_vault::{KeyDirectory, files};

use crate::backup_list::{self, Backup, DUE, UNFINISHED};
use crate::error::{Error, Remedy};
use crate::file_names::{BACKUP_FILE, RECIPIENT_FILE};
use crate::journal::{self, Dated, Journal};
use crate::key::{self, Key};
use crate::key_state::KeyState;
use crate::public_files;
use crate::recipient::Recipient;
use crate::selection::Selection;
use crate::typed_text::AskPassphrase;

/// A backup that has been read, to make a key from.
#[must_use]
pub struct Restore {
    stored: KeyDirectory,
    state: KeyState,
    made_at: SystemTime,
    backups: Vec<Backup>,
    journal: Vec<Dated>,
    anchor_file: Option<PathBuf>,
}

impl Key {
    /// Makes a backup in `directory`, under the key's passphrase, or brings the one there up to date.
    /// A new one leaves the others behind, since they do not know of it. An interrupted call can be repeated.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Usage`](crate::ErrorKind::Usage) if the directory has another key's backup, or one
    /// that has forgotten more than this key, or has lost the backup that was made there.
    pub fn back_up(&mut self, directory: impl AsRef<Path>, now: SystemTime) -> Result<(), Error> {
        let path = place_of(directory.as_ref())?;
        if path.starts_with(files::resolved(self.path())) {
            return Err(Error::usage("a backup must not go inside its key's directory"));
        }
        self.while_locked(|key| {
            key.check_writable().map_err(|error| error.within("cannot record the backup"))?;
            let mut backups = key.backups()?;
            let known = backups.iter().position(|backup| backup.path() == path);
            let exists = key.check_place(&path, known.map(|index| &backups[index]))?;
            // The key must know of a copy before the copy exists.
            let index = known.unwrap_or(backups.len());
            if known.is_none() {
                // A key that is restored from any backup must know of all the others.
                backups
                    .iter_mut()
                    .filter(|it| it.version != UNFINISHED)
                    .for_each(|it| it.version = DUE);
                backups.push(Backup::new(path.clone(), UNFINISHED));
                files::create_private_dir(&path)?;
                backup_list::write(key.path(), &backups)?;
            }
            key.write_backup(&path, exists, &backups, now)?;
            backups[index].version = key.directory.version();
            backup_list::write(key.path(), &backups)
        })
    }

    /// Stops remembering a backup that has been destroyed. It touches nothing in `directory`.
    pub fn drop_backup(&mut self, directory: impl AsRef<Path>) -> Result<(), Error> {
        let path = place_of(directory.as_ref())?;
        self.while_locked(|key| {
            let mut backups = key.backups()?;
            if backups.extract_if(.., |backup| backup.path() == path).count() == 0 {
                return Err(Error::usage(format_args!("the key knows of no backup in {path:?}")));
            }
            backup_list::write(key.path(), &backups)
        })
    }

    /// Whether `path` has a backup of this key. If not, it must be free for one.
    fn check_place(&self, path: &Path, known: Option<&Backup>) -> Result<bool, Error> {
        if path.join(BACKUP_FILE).exists() && !path.join(RECIPIENT_FILE).exists() {
            return match Recipient::of_backup(path)?.key_id() == self.recipient().key_id() {
                true => Ok(true),
                false => Err(Error::usage(format_args!("{path:?} is another key's backup"))),
            };
        }
        // An unmounted medium leaves an empty place. A backup made there would hide the stale one.
        if known.is_some_and(|backup| backup.version != UNFINISHED) {
            return Err(Error::usage(format_args!(
                "the backup in {path:?} is not there; attach its medium, or if it is destroyed, drop it"
            ))
            .with(Remedy::DropBackup));
        }
        Ok(KeyDirectory::check_unused(path).map(|()| false)?)
    }

    fn write_backup(
        &self,
        path: &Path,
        exists: bool,
        backups: &[Backup],
        now: SystemTime,
    ) -> Result<(), Error> {
        let (date, list) = (WallTime::from(now).as_millis(), backup_list::encode(backups));
        let fields = [&date.to_be_bytes()[..], &list, self.directory.key()];
        let bytes = secret_object(Kind::FileKeyBackup, &fields);
        let (recipient, protection) = (self.recipient(), self.directory.protection());
        let entries = journal::stored(self.path(), recipient)?;
        let copy_journal = || Journal::append(path, recipient, &entries).map(drop);
        if !exists {
            let mut stored = KeyDirectory::begin_creation(path, BACKUP_FILE, &bytes, &protection)?;
            copy_journal()?;
            let text = format!("# This directory is a backup of the keyfade key of\n{recipient}\n");
            files::replace(&path.join(BACKUP_FILE), text.as_bytes())?;
            return Ok(stored.finish_creation()?);
        }
        KeyDirectory::overwrite(path, &bytes, &protection, || {
            let ours: HashSet<_> = entries.iter().map(|(record, _)| record).collect();
            if journal::stored(path, recipient)?.iter().all(|(record, _)| ours.contains(record)) {
                return copy_journal();
            }
            Err(Error::usage(format_args!(
                "the backup has forgotten more than this key, which may be an old copy; first make \
                 the key forget what is in {:?}",
                path.join(journal::FILE_NAME)
            ))
            .with(Remedy::ApplyJournal))
        })
    }
}

impl Restore {
    /// Reads a backup, and writes nothing to it.
    pub fn open(directory: impl AsRef<Path>, ask: AskPassphrase<'_>) -> Result<Self, Error> {
        let path = directory.as_ref();
        let stored = KeyDirectory::peek(path, || key::passphrase(path, ask))?;
        let decode = || {
            let [date, list, key] = fields(Kind::FileKeyBackup, stored.key())?;
            let made_at = WallTime::from_millis(read_whole(date, Reader::u64)?).into();
            Ok((made_at, backup_list::decode(list)?, KeyState::from_bytes(key)?))
        };
        let (made_at, mut backups, state) = decode().map_err(|error| match error {
            DecodeError::WrongKind => {
                Error::usage(format_args!("{path:?} holds a key, and not a backup of one"))
            }
            error => keyfade_vault::Error::Damaged(path.to_owned(), error).into(),
        })?;
        let place = place_of(path)?;
        backups.retain(|backup| backup.path() != place);
        backups.push(Backup::new(place, DUE));
        backups.iter_mut().for_each(|backup| backup.version = DUE);
        // After an interrupted refresh, the backup's journal is ahead of its key.
        let journal = journal::stored(path, &state.recipient)?;
        Ok(Self { stored, state, made_at, backups, journal, anchor_file: None })
    }

    /// When the backup was last made.
    pub fn made_at(&self) -> SystemTime {
        self.made_at
    }

    /// Also forgets everything in a later copy of the key's `journal.txt`. It fails as
    /// [`Key::select_journal`] does.
    pub fn journal(mut self, journal: &[u8]) -> Result<Self, Error> {
        self.journal.extend(journal::read(journal, Some(&self.state.recipient))?);
        Ok(self)
    }

    /// Keeps the new key's anchor in this new file.
    pub fn anchor_file(self, path: impl AsRef<Path>) -> Self {
        Self { anchor_file: Some(path.as_ref().to_owned()), ..self }
    }

    /// Makes the key in `directory`, under the backup's passphrase. What the journals forget never
    /// reaches its disk. An existing key is never overwritten, but an interrupted call can be repeated.
    pub fn create(self, directory: impl AsRef<Path>) -> Result<Key, Error> {
        let (Self { stored, mut state, backups, journal, anchor_file, .. }, path) =
            (self, directory.as_ref());
        KeyDirectory::check_unused(path)?;
        let place = place_of(path)?;
        if backups.last().is_some_and(|source| place.starts_with(source.path())) {
            return Err(Error::usage("a key must not go inside its backup's directory"));
        }
        Selection::new(&state, journal.iter().map(|(record, _)| record.clone()))
            .apply(&mut state)?;
        let protection =
            anchor_file.iter().fold(stored.protection(), |it, file| it.anchor_file(file));
        let mut stored =
            KeyDirectory::begin_creation(path, RECIPIENT_FILE, &state.to_bytes(), &protection)?;
        Journal::append(path, &state.recipient, &journal)?;
        backup_list::write(path, &backups)?;
        public_files::write(path, &state)?;
        stored.finish_creation()?;
        Ok(Key::new(path, stored, state))
    }
}

impl std::fmt::Debug for Restore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Restore").field("made_at", &self.made_at).finish_non_exhaustive()
    }
}

/// One name for a directory, whether or not it exists now.
fn place_of(path: &Path) -> Result<PathBuf, Error> {
    let path = std::path::absolute(path).map_err(keyfade_vault::Error::io("find", path))?;
    let below = |start: &Path| {
        let rest = path.strip_prefix(start).ok()?.components();
        Some(start.canonicalize().ok()?.components().chain(rest).collect())
    };
    Ok(path.ancestors().find_map(below).unwrap_or_else(|| path.clone()))
}
