use std::fmt;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use chacha20poly1305::aead::AeadInOut;
use chacha20poly1305::{ChaCha20Poly1305, KeyInit, Nonce};
use keyfade_core::encoding::{HEADER_LEN, Kind, Reader};
use keyfade_core::{DecodeError, Entropy, hash, with_wiped_stack};
use zeroize::Zeroizing;

use crate::{Error, files};

const KEY: &str = "key";
const NEW_KEY: &str = "key.new";
const ANCHOR: &str = "anchor";
const LOCK: &str = "lock";

/// The anchor file's two slots lie in separate blocks, so that a torn write harms only one.
const SLOT_LEN: usize = 4096;
/// How a slot protects its anchor.
const UNWRAPPED: u8 = 0;
const TAG_LEN: usize = 16;
const MAX_KEY_FILE_LEN: usize = 1 << 30;

/// A directory that holds one changing key, whose old versions cannot be recovered.
///
/// The key file is encrypted under a 32-byte *anchor* that changes at every update. Old copies of
/// the key file, in a journal, a snapshot or a synced folder, are useless once their anchor is
/// overwritten. A backup that includes the anchor stays readable.
///
/// The value holds the directory's lock, so others wait until it is dropped.
///
/// ```
/// use keyfade_store::KeyDirectory;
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
    /// The slot whose anchor opens the key file.
    live_slot: usize,
    key: Zeroizing<Vec<u8>>,
    _lock: File,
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
    /// Stores a first key, making the directory if need be. An existing key is never overwritten.
    pub fn create(path: impl AsRef<Path>, key: &[u8]) -> Result<(), Error> {
        let path = path.as_ref();
        files::create_private_dir(path)?;
        let lock = lock(path)?;
        if holds_key(path)? {
            return Err(Error::KeyExists(path.to_owned()));
        }
        // Both files' names must be durable before a key depends on them.
        files::open_private(&path.join(ANCHOR))?;
        files::sync(path)?;
        files::sync(&path.join(".."))?;
        Self { path: path.to_owned(), live_slot: 1, key: Zeroizing::default(), _lock: lock }
            .replace(key)
    }

    /// Waits for the lock, reads the key, and finishes any update that was interrupted.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        if !holds_key(path)? {
            return Err(Error::NoKey(path.to_owned()));
        }
        let lock = lock(path)?;
        let key_path = path.join(KEY);
        let sealed = files::read(&key_path, MAX_KEY_FILE_LEN)?;
        let body = Reader::open(Kind::KeyFile, &sealed)
            .map_err(|error| Error::Damaged(key_path.clone(), error))?
            .rest();
        let anchors = files::read(&path.join(ANCHOR), 2 * SLOT_LEN)?;
        let slots: Vec<&[u8]> = anchors.chunks(SLOT_LEN).collect();

        let opened = with_wiped_stack(|| {
            slots.iter().enumerate().find_map(|(i, slot)| Some((i, unseal(slot, body).ok()?)))
        });
        let (live_slot, key) = opened.ok_or(Error::AnchorMismatch(key_path))?;
        let directory = Self { path: path.to_owned(), live_slot, key, _lock: lock };
        if slots.get(1 - live_slot).is_some_and(|spare| spare.iter().any(|&byte| byte != 0)) {
            directory.wipe_slot(1 - live_slot)?;
        }
        Ok(directory)
    }

    /// The key as it was stored.
    pub fn key(&self) -> &[u8] {
        &self.key
    }

    /// Stores a new version of the key durably, and makes every earlier version unreadable.
    ///
    /// After an error or a crash the directory holds either version, whole.
    pub fn replace(self, key: &[u8]) -> Result<(), Error> {
        with_wiped_stack(|| self.update(key, &STEPS))
    }

    // Takes `self` because after a failure only `open` can tell which slot is live.
    fn update(self, key: &[u8], steps: &[Step]) -> Result<(), Error> {
        let new_key = self.path.join(NEW_KEY);
        if HEADER_LEN + key.len() + TAG_LEN > MAX_KEY_FILE_LEN {
            return Err(Error::Damaged(new_key, DecodeError::TooLong(MAX_KEY_FILE_LEN)));
        }
        let anchor = Entropy::from_os().map_err(Error::io("write", &new_key))?.draw::<32>();
        steps.iter().try_for_each(|step| match step {
            Step::WriteAnchor => {
                let slot = [&Kind::Anchor.header()[..], &[UNWRAPPED], &*anchor].concat();
                self.write_slot(1 - self.live_slot, &Zeroizing::new(slot))
            }
            Step::WriteKey => {
                let mut file = files::open_private(&new_key)?;
                file.set_len(0)
                    .and_then(|()| file.write_all(&seal(&anchor, key)))
                    .and_then(|()| file.sync_all())
                    .map_err(Error::io("write", &new_key))
            }
            Step::RenameKey => {
                fs::rename(&new_key, self.path.join(KEY)).map_err(Error::io("rename", &new_key))
            }
            Step::WipeOldAnchor => self.wipe_slot(self.live_slot),
        })
    }

    fn wipe_slot(&self, slot: usize) -> Result<(), Error> {
        // Otherwise a power cut could bring back the key file that only this slot opens.
        files::sync(&self.path.join(KEY))?;
        files::sync(&self.path)?;
        self.write_slot(slot, &[])
    }

    fn write_slot(&self, slot: usize, contents: &[u8]) -> Result<(), Error> {
        let mut block = Zeroizing::new(vec![0; SLOT_LEN]);
        block[..contents.len()].copy_from_slice(contents);
        let path = self.path.join(ANCHOR);
        let file = files::open_private(&path)?;
        file.write_all_at(&block, (slot * SLOT_LEN) as u64)
            .and_then(|()| file.sync_all())
            .map_err(Error::io("write", &path))
    }
}

impl fmt::Debug for KeyDirectory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyDirectory").field("path", &self.path).finish_non_exhaustive()
    }
}

fn holds_key(directory: &Path) -> Result<bool, Error> {
    directory.join(KEY).try_exists().map_err(Error::io("read", directory))
}

/// The lock file is never replaced, so every process locks the same inode.
fn lock(directory: &Path) -> Result<File, Error> {
    let path = directory.join(LOCK);
    let file = files::open_private(&path)?;
    file.lock().map_err(Error::io("lock", &path))?;
    Ok(file)
}

/// An anchor encrypts one message in its life, so the nonce is zero.
fn cipher(anchor: &[u8; 32]) -> ChaCha20Poly1305 {
    ChaCha20Poly1305::new(&hash::short::<32>("key-file", &[anchor]).into())
}

fn seal(anchor: &[u8; 32], key: &[u8]) -> Vec<u8> {
    let header = Kind::KeyFile.header();
    let mut file = [&header[..], key, &[0; TAG_LEN]].concat();
    let (body, tag) = file[HEADER_LEN..].split_at_mut(key.len());
    let computed = cipher(anchor).encrypt_inout_detached(&Nonce::default(), &header, body.into());
    tag.copy_from_slice(&computed.expect("a key file is far below the cipher's limit"));
    file
}

fn unseal(slot: &[u8], sealed: &[u8]) -> Result<Zeroizing<Vec<u8>>, DecodeError> {
    let mut slot = Reader::open(Kind::Anchor, slot)?;
    if slot.u8()? != UNWRAPPED {
        return Err(DecodeError::Invalid("anchor protection"));
    }
    let (body, tag) = sealed.split_last_chunk::<TAG_LEN>().ok_or(DecodeError::Truncated)?;
    let mut key = Zeroizing::new(body.to_vec());
    let header = Kind::KeyFile.header();
    cipher(slot.array()?)
        .decrypt_inout_detached(&Nonce::default(), &header, key.as_mut_slice().into(), tag.into())
        .map_err(|_| DecodeError::Invalid("authentication tag"))?;
    Ok(key)
}

#[cfg(test)]
mod tests {
    use super::*;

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
    fn an_interrupted_creation_can_be_repeated() {
        let directory = tempfile::tempdir().unwrap();
        for (name, junk) in [(ANCHOR, &[7; SLOT_LEN + 9][..]), (NEW_KEY, &[7; 99])] {
            fs::write(directory.path().join(name), junk).unwrap();
        }
        KeyDirectory::create(directory.path(), b"key").unwrap();
        assert_eq!(KeyDirectory::open(directory.path()).unwrap().key(), b"key");
    }
}
