use std::fmt;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use keyfade_core::encoding::{HEADER_LEN, Kind, Reader};
use keyfade_core::{DecodeError, hash, with_wiped_stack};
use zeroize::Zeroizing;

use crate::anchor::{ANCHOR, Anchor, AnchorFile, Protection};
use crate::creation::{self, CreationId};
use crate::lock::{LOCK, Lock};
use crate::sealing::{TAG_LEN, seal, unseal};
use crate::{Error, files};

const KEY: &str = "key";
const NEW_KEY: &str = "key.new";

const MAX_KEY_FILE_LEN: usize = 1 << 30;
/// An anchor encrypts one message in its life.
const NONCE: [u8; 12] = [0; 12];

/// A directory that holds one changing key, whose old versions cannot be recovered.
///
/// The key file is encrypted under a 32-byte *anchor* that changes at every update. Old copies of
/// the key file, in a journal, a snapshot or a synced folder, are useless once their anchor is
/// overwritten. A backup that includes the anchor stays readable.
///
/// The value holds the directory's lock, so others wait until it is dropped or
/// [unlocked](Self::unlock).
///
/// ```
/// use keyfade_vault::KeyDirectory;
///
/// # let scratch = tempfile::tempdir()?;
/// # let path = scratch.path().join("key");
/// KeyDirectory::create(&path, b"first")?;
/// KeyDirectory::open(&path)?.replace(b"second")?;
/// assert_eq!(KeyDirectory::open(&path)?.key(), b"second");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct KeyDirectory {
    path: PathBuf,
    anchors: AnchorFile,
    /// The slot whose anchor opens the key file. After a failed update only the files can tell.
    live_slot: Option<usize>,
    key: Zeroizing<Vec<u8>>,
    /// The key file's authentication tag, which differs for every version.
    version: [u8; TAG_LEN],
    lock: Option<Lock>,
}

/// The steps of an update. Stopping after any of them leaves the old key or the new one.
#[derive(Clone, Copy, Debug)]
enum Step {
    WriteAnchor,
    WriteKey,
    RenameKey,
    WipeOldAnchor,
}

const STEPS: [Step; 4] = [Step::WriteAnchor, Step::WriteKey, Step::RenameKey, Step::WipeOldAnchor];

impl KeyDirectory {
    /// Refuses a directory that has anything but the leftovers of an interrupted creation.
    pub fn check_unused(directory: &Path) -> Result<(), Error> {
        creation::check_unused(directory)
    }

    /// Stores a first key, making the directory if need be. An existing key is never overwritten.
    pub fn create(path: impl AsRef<Path>, key: &[u8]) -> Result<Self, Error> {
        let path = path.as_ref();
        files::create_private_dir(path)?;
        let lock = Lock::take(path)?;
        if holds_key(path)? {
            return Err(Error::KeyExists(path.to_owned()));
        }
        let mut directory = Self::first(path, key, &Protection::default(), &[0; 16], lock)?;
        directory.finish_creation()?;
        Ok(directory)
    }

    /// Stores a first key in a directory of its own. The caller then writes its other files,
    /// `public_file` last, and calls [`Self::finish_creation`].
    ///
    /// Until `public_file` exists the key does not open, and this call starts it afresh.
    pub fn begin_creation(
        path: &Path,
        public_file: &str,
        key: &[u8],
        protection: &Protection,
    ) -> Result<Self, Error> {
        creation::check_unused(path)?;
        files::create_private_dir(path)?;
        let lock = Lock::take(path)?;
        Self::first(path, key, protection, &creation::begin(path, public_file)?, lock)
    }

    /// Removes the traces of the creation. Opening the key does that too.
    pub fn finish_creation(&mut self) -> Result<(), Error> {
        creation::finish(&self.path)?;
        self.wipe_slot(1)
    }

    /// Waits for the lock, reads the key, and finishes any update that was interrupted.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open_with(path, || Err(io::Error::other("none was given")))
    }

    /// Like [`Self::open`], calling `passphrase` if the anchor is under one.
    pub fn open_with(
        path: impl AsRef<Path>,
        passphrase: impl FnOnce() -> io::Result<String>,
    ) -> Result<Self, Error> {
        let path = path.as_ref();
        require_key(path)?;
        let lock = Lock::take(path)?;
        let mut directory = Self::unloaded(path, Some(lock), passphrase)?;
        directory.relock()?;
        if directory.check_writable().is_ok() {
            creation::finish(path)?;
        }
        Ok(directory)
    }

    /// Reads the key without the lock, so it never waits and never writes.
    pub fn peek(
        path: &Path,
        passphrase: impl FnOnce() -> io::Result<String>,
    ) -> Result<Self, Error> {
        require_key(path)?;
        let mut directory = Self::unloaded(path, None, passphrase)?;
        // An update between the reads of the key file and of its anchor makes them disagree.
        let mut load = || with_wiped_stack(|| directory.load());
        load().or_else(|_| load()).or_else(|_| load())?;
        Ok(directory)
    }

    /// Lets others use the directory. [`Self::key`] may then be out of date.
    pub fn unlock(&mut self) {
        (self.lock, self.live_slot) = (None, None);
    }

    /// Whether this value holds the lock.
    pub fn is_locked(&self) -> bool {
        self.lock.is_some()
    }

    /// Takes the lock again, and says whether the key was replaced meanwhile.
    pub fn relock(&mut self) -> Result<bool, Error> {
        let version = self.version;
        if self.lock.is_none() {
            self.lock = Some(Lock::take(&self.path)?);
            with_wiped_stack(|| self.load()).inspect_err(|_| self.unlock())?;
        }
        Ok(self.version != version)
    }

    /// Fails if the key can be read but not updated, as on a read-only mount.
    pub fn check_writable(&self) -> Result<(), Error> {
        [&self.path, &self.path.join(LOCK), self.anchors.path()]
            .into_iter()
            .try_for_each(files::check_writable)
    }

    /// The key as it was last read or stored.
    pub fn key(&self) -> &[u8] {
        &self.key
    }

    /// Stores a new version of the key durably, and makes every earlier version unreadable.
    ///
    /// After a crash the directory holds either version, whole. After [`Error::OldKeyRemains`] it
    /// holds the new one, and after any other error the old one.
    pub fn replace(&mut self, key: &[u8]) -> Result<(), Error> {
        assert!(self.is_locked(), "an update without the lock could undo another's");
        self.check_writable()?;
        with_wiped_stack(|| {
            let Err(error) = self.update(key, &STEPS) else { return Ok(()) };
            let reloaded = self.load();
            if self.key() != key {
                return Err(error);
            }
            // The failed write may be in the page cache alone, where it looks done, so repeat it.
            reloaded
                .and_then(|live_slot| self.wipe_slot(1 - live_slot))
                .map_err(|_| Error::OldKeyRemains(error.into()))
        })
    }

    /// Stores the key again, under the passphrase of `protection` or under none. The anchor file stays
    /// where it is.
    ///
    /// After a crash either passphrase is in force. After [`Error::OldKeyRemains`] it is the new one,
    /// and after any other error the old one.
    pub fn protect(&mut self, protection: &Protection) -> Result<(), Error> {
        assert!(self.is_locked(), "an update without the lock could undo another's");
        self.check_writable()?;
        with_wiped_stack(|| {
            self.load()?;
            let (old, version, key) = (self.anchors.clone(), self.version, self.key.clone());
            self.anchors.protect(protection)?;
            self.update(&key, &STEPS).map_err(|error| {
                if self.version != version {
                    return Error::OldKeyRemains(error.into());
                }
                self.anchors = old;
                error
            })
        })
    }

    /// The same passphrase, for another directory.
    pub fn protection(&self) -> Protection {
        self.anchors.protection()
    }

    /// A public value that changes at every update.
    pub fn version(&self) -> [u8; TAG_LEN] {
        self.version
    }

    /// Like [`Self::replace`] on the directory at `path`, even if that is damaged or has another
    /// passphrase. It is for copies, whose contents can be had again. `prepare` runs first, under the lock.
    pub fn overwrite<E: From<Error>>(
        path: &Path,
        key: &[u8],
        protection: &Protection,
        prepare: impl FnOnce() -> Result<(), E>,
    ) -> Result<(), E> {
        let lock = Lock::take(path)?;
        prepare()?;
        files::open_private(&path.join(ANCHOR))?;
        Ok(with_wiped_stack(|| {
            let mut directory = Self::empty(path, AnchorFile::open(path, true)?, Some(lock));
            directory.anchors.protect(protection)?;
            if directory.load().is_err() {
                let slots = directory.anchors.read()?;
                // An anchor that we can read, and that opens nothing, is from an interrupted attempt.
                let spare = slots.find(|_| true).unwrap_or(slots.is_in_use(0).into());
                directory.live_slot = Some(1 - spare);
            }
            directory.update(key, &STEPS).and_then(|()| creation::finish(path))
        })?)
    }

    /// Finds the anchor and checks the passphrase. `lock` is given up before any prompt, which may
    /// wait for ever.
    fn unloaded(
        path: &Path,
        lock: Option<Lock>,
        passphrase: impl FnOnce() -> io::Result<String>,
    ) -> Result<Self, Error> {
        if creation::is_interrupted(path) {
            return Err(Error::Interrupted(path.to_owned()));
        }
        with_wiped_stack(|| {
            let mut anchors = AnchorFile::open(path, lock.is_some())?;
            let settings = anchors.read()?.argon2_settings();
            let is_plain = settings.is_empty() || opens_key_file(path, &anchors)?;
            drop(lock);
            if let Some((last, others)) = settings.split_last().filter(|_| !is_plain) {
                let typed =
                    passphrase().map_err(|cause| Error::NoPassphrase(path.into(), cause))?;
                let typed = Zeroizing::new(typed);
                for settings in others {
                    anchors.derive(settings, &typed)?;
                    if opens_key_file(path, &anchors)? {
                        return Ok(Self::empty(path, anchors, None));
                    }
                }
                anchors.derive(last, &typed)?;
                let is_right = match others {
                    [] => anchors.read()?.find(|_| true).is_some(),
                    _ => opens_key_file(path, &anchors)?,
                };
                is_right.then_some(()).ok_or(Error::WrongPassphrase(path.into()))?;
            }
            Ok(Self::empty(path, anchors, None))
        })
    }

    fn empty(path: &Path, anchors: AnchorFile, lock: Option<Lock>) -> Self {
        let (path, key) = (path.to_owned(), Zeroizing::default());
        Self { path, anchors, live_slot: None, key, version: [0; TAG_LEN], lock }
    }

    /// Stores a key under slot 0, and leaves `id` in slot 1.
    fn first(
        path: &Path,
        key: &[u8],
        protection: &Protection,
        id: &CreationId,
        lock: Lock,
    ) -> Result<Self, Error> {
        with_wiped_stack(|| {
            let anchors = AnchorFile::create(path, protection, id)?;
            let mut directory = Self::empty(path, anchors, Some(lock));
            files::sync(&path.join(".."))?;
            directory.live_slot = Some(1);
            directory.update(key, &STEPS[..3])?;
            files::sync(path)?;
            Ok(directory)
        })
    }

    /// Reads the key, wipes any anchor that does not open it, and returns the live slot.
    fn load(&mut self) -> Result<usize, Error> {
        let path = self.path.join(KEY);
        let mut sealed = files::read(&path, MAX_KEY_FILE_LEN)?;
        Reader::open(Kind::KeyFile, &sealed)
            .map_err(|error| Error::Damaged(path.clone(), error))?;
        let (slots, version) = (self.anchors.read()?, version_of(&sealed));
        let opens = |anchor: &Anchor| unseal(&file_key(anchor), &NONCE, HEADER_LEN, &mut sealed);
        let live_slot = slots.find(opens).ok_or_else(|| {
            // Another process may have changed the passphrase.
            match slots.find(|_| true).is_none() && !slots.argon2_settings().is_empty() {
                true => Error::WrongPassphrase(self.path.clone()),
                false => Error::AnchorMismatch(path),
            }
        })?;
        sealed.drain(..HEADER_LEN);
        (self.key, self.version) = (sealed, version);
        if self.is_locked() && slots.is_in_use(1 - live_slot) {
            match self.check_writable() {
                Ok(()) => self.wipe_slot(1 - live_slot)?,
                Err(error) => tracing::warn!("{}", Error::OldKeyRemains(error.into())),
            }
        }
        self.live_slot = Some(live_slot);
        Ok(live_slot)
    }

    fn update(&mut self, key: &[u8], steps: &[Step]) -> Result<(), Error> {
        let new_key = self.path.join(NEW_KEY);
        if HEADER_LEN + key.len() + TAG_LEN > MAX_KEY_FILE_LEN {
            return Err(Error::Damaged(new_key, DecodeError::TooLong(MAX_KEY_FILE_LEN)));
        }
        let old_slot = self.live_slot.map_or_else(|| self.load(), Ok)?;
        self.live_slot = None;
        let anchor = self.anchors.random()?;
        let sealed = seal(&file_key(&anchor), &NONCE, &Kind::KeyFile.header(), key);
        for step in steps {
            match step {
                Step::WriteAnchor => self.anchors.write(1 - old_slot, &anchor)?,
                Step::WriteKey => {
                    // One that another user's interrupted run left behind could not be opened.
                    let _ = fs::remove_file(&new_key);
                    let mut file = files::open_private(&new_key)?;
                    // Half a key would keep a full disk full.
                    file.write_all(&sealed)
                        .and_then(|()| crate::platform::sync(&file))
                        .inspect_err(|_| drop(fs::remove_file(&new_key)))
                        .map_err(Error::io("write", &new_key))?;
                }
                Step::RenameKey => {
                    fs::rename(&new_key, self.path.join(KEY))
                        .map_err(Error::io("rename", &new_key))?;
                    (self.key, self.version) = (Zeroizing::new(key.to_vec()), version_of(&sealed));
                }
                Step::WipeOldAnchor => self.wipe_slot(old_slot)?,
            }
        }
        self.live_slot = Some(1 - old_slot);
        Ok(())
    }

    fn wipe_slot(&self, slot: usize) -> Result<(), Error> {
        // Otherwise a power cut could bring back the key file that only this slot opens.
        files::sync(&self.path.join(KEY))?;
        files::sync(&self.path)?;
        self.anchors.wipe(slot)
    }
}

impl fmt::Debug for KeyDirectory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyDirectory").field("path", &self.path).finish_non_exhaustive()
    }
}

fn opens_key_file(directory: &Path, anchors: &AnchorFile) -> Result<bool, Error> {
    let opens = |anchor: &Anchor| {
        files::read(&directory.join(KEY), MAX_KEY_FILE_LEN)
            .is_ok_and(|mut sealed| unseal(&file_key(anchor), &NONCE, HEADER_LEN, &mut sealed))
    };
    Ok(anchors.read()?.find(opens).is_some())
}

fn require_key(directory: &Path) -> Result<(), Error> {
    holds_key(directory)?.then_some(()).ok_or_else(|| Error::NoKey(directory.to_owned()))
}

fn holds_key(directory: &Path) -> Result<bool, Error> {
    if directory.is_file() {
        return Ok(false);
    }
    directory.join(KEY).try_exists().map_err(Error::io("read", directory))
}

fn version_of(sealed: &[u8]) -> [u8; TAG_LEN] {
    sealed.last_chunk().copied().unwrap_or_default()
}

fn file_key(anchor: &Anchor) -> [u8; 32] {
    hash::short("key-file", &[&anchor[..]])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::anchor::SLOT_LEN;

    #[test]
    fn stopping_after_any_step_leaves_one_key_and_one_anchor() {
        for (first, second) in (0..=4).flat_map(|first| (0..=4).map(move |second| (first, second)))
        {
            let directory = tempfile::tempdir().unwrap();
            let path = directory.path();
            KeyDirectory::create(path, b"zero").unwrap();
            let mut expected = &b"zero"[..];
            for (steps, key) in [(first, &b"a longer key"[..]), (second, b"two")] {
                KeyDirectory::open(path).unwrap().update(key, &STEPS[..steps]).unwrap();
                if steps >= 3 {
                    expected = key;
                }
                assert_eq!(KeyDirectory::open(path).unwrap().key(), expected);
                let anchors = fs::read(path.join(ANCHOR)).unwrap();
                assert_eq!(anchors.chunks(SLOT_LEN).filter(|slot| slot[0] != 0).count(), 1);
            }
        }
    }

    #[test]
    fn stopping_a_change_of_passphrase_after_any_step_leaves_one_that_opens() {
        let guard = |word: Option<&str>| {
            word.into_iter().fold(Protection::default(), Protection::passphrase)
        };
        for (old, new) in [(None, Some("new")), (Some("old"), None), (Some("old"), Some("new"))] {
            for steps in [1, 3] {
                let scratch = tempfile::tempdir().unwrap();
                let open = |word: Option<&str>| {
                    let typed = || word.map(String::from).ok_or(io::ErrorKind::NotFound.into());
                    KeyDirectory::open_with(&scratch, typed)
                };
                let mut directory = KeyDirectory::create(&scratch, b"key").unwrap();
                directory.protect(&guard(old)).unwrap();
                directory.anchors.protect(&guard(new)).unwrap();
                directory.update(b"key", &STEPS[..steps]).unwrap();
                drop(directory);
                let (live, dead) = if steps < 3 { (old, new) } else { (new, old) };
                assert!(live.is_none() || open(dead).is_err());
                assert_eq!(open(live).unwrap().key(), b"key");
            }
        }
    }

    #[test]
    fn an_interrupted_creation_can_be_repeated() {
        let directory = tempfile::tempdir().unwrap();
        for (name, junk) in [(ANCHOR, &[7; SLOT_LEN + 9][..]), (NEW_KEY, &[7; 99])] {
            fs::write(directory.path().join(name), junk).unwrap();
        }
        KeyDirectory::create(directory.path(), b"key").unwrap();
        assert_eq!(KeyDirectory::open(directory.path()).unwrap().key(), b"key");
    }
}
