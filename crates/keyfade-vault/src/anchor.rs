//! The anchor file: two slots, overwritten in place, of which one opens the key file.

use std::ffi::OsStr;
use std::fs::{self, OpenOptions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use argon2::{Algorithm, Argon2, Block, Params, Version};
use keyfade_core::encoding::{HEADER_LEN, Kind, Reader};
use keyfade_core::{DecodeError, Entropy};
use zeroize::Zeroizing;

use crate::creation::CreationId;
use crate::sealing::{TAG_LEN, seal, unseal};
use crate::{Error, files};

pub(crate) const ANCHOR: &str = "anchor";
/// When the anchor file is elsewhere: its absolute path, a zero byte, and this directory's.
const ANCHOR_PATH: &str = "anchor-path";

/// The two slots lie in separate blocks, so that a torn write harms only one.
pub(crate) const SLOT_LEN: usize = 4096;
const UNWRAPPED: u8 = 0;
const ARGON2ID: u8 = 1;
/// RFC 9106's second recommendation: 64 MiB, three passes, four lanes.
const COST: [u32; 3] = [64 << 10, 3, 4];
const MAX_COST: [u32; 3] = [2 << 20, 16, 16];
/// Header, protection, costs and salt.
const PREFIX_LEN: usize = HEADER_LEN + 1 + 12 + 16;

pub(crate) type Anchor = Zeroizing<[u8; 32]>;

/// Where a new key directory's anchor lives, and what guards it. By default: inside, and nothing.
#[derive(Clone, Default)]
#[must_use]
pub struct Protection {
    anchor_file: Option<PathBuf>,
    passphrase: Option<Zeroizing<String>>,
    /// Another directory's, in place of a passphrase.
    wrapping: Option<Arc<Wrapping>>,
}

impl Protection {
    /// Keeps the anchor in this new file, such as on a medium that really overwrites.
    pub fn anchor_file(mut self, path: impl AsRef<Path>) -> Self {
        self.anchor_file = Some(path.as_ref().to_owned());
        self
    }

    /// Wraps the anchor under a key that Argon2id derives from `passphrase`.
    pub fn passphrase(mut self, passphrase: impl Into<String>) -> Self {
        self.passphrase = Some(Zeroizing::new(passphrase.into()));
        self
    }
}

impl fmt::Debug for Protection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Protection").field("anchor_file", &self.anchor_file).finish_non_exhaustive()
    }
}

#[derive(Clone)]
pub(crate) struct AnchorFile {
    path: PathBuf,
    wrapping: Option<Arc<Wrapping>>,
}

/// The same for every anchor of a directory, so that an update runs no Argon2id.
struct Wrapping {
    prefix: Vec<u8>,
    key: Box<Zeroizing<[u8; 32]>>,
}

/// The anchor file's contents.
pub(crate) struct Slots<'a> {
    file: &'a AnchorFile,
    bytes: Zeroizing<Vec<u8>>,
}

impl AnchorFile {
    /// Makes the file and its name durable, before any key depends on them.
    ///
    /// Slot 1 holds `id` until the creation is finished. A second attempt recognises its own file by
    /// that, and never takes another key's.
    pub(crate) fn create(
        directory: &Path,
        protection: &Protection,
        id: &CreationId,
    ) -> Result<Self, Error> {
        let pointer = directory.join(ANCHOR_PATH);
        let path = if let Some(path) = &protection.anchor_file {
            if is_same_file(files::parent(path), directory) {
                return Err(Error::AnchorInside(path.clone()));
            }
            match OpenOptions::new().write(true).create_new(true).mode(0o600).open(path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    if !is_leftover(path, id) {
                        return Err(Error::AnchorExists(path.clone()));
                    }
                }
                created => drop(created.map_err(Error::io("create", path))?),
            }
            let path = fs::canonicalize(path).map_err(Error::io("find", path))?;
            write_pointer(directory, &path)?;
            path
        } else {
            // An interrupted attempt may have left one.
            let _ = fs::remove_file(&pointer);
            files::open_private(&directory.join(ANCHOR))?;
            directory.join(ANCHOR)
        };
        files::sync(files::parent(&path))?;

        let mut file = Self { path, wrapping: None };
        file.write_block(1, id)?;
        file.protect(protection)?;
        Ok(file)
    }

    pub(crate) fn open(directory: &Path, is_locked: bool) -> Result<Self, Error> {
        Ok(Self { path: locate(directory, is_locked)?, wrapping: None })
    }

    /// Guards the anchors that are written from now on. The file stays where it is.
    pub(crate) fn protect(&mut self, protection: &Protection) -> Result<(), Error> {
        let Some(passphrase) = &protection.passphrase else {
            self.wrapping.clone_from(&protection.wrapping);
            return Ok(());
        };
        let (costs, salt) = (COST.map(u32::to_be_bytes), self.random()?);
        let prefix = [&Kind::Anchor.header()[..], &[ARGON2ID], costs.as_flattened(), &salt[..16]];
        self.derive(&prefix.concat(), passphrase)
    }

    pub(crate) fn protection(&self) -> Protection {
        Protection { wrapping: self.wrapping.clone(), ..Protection::default() }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn read(&self) -> Result<Slots<'_>, Error> {
        Ok(Slots { file: self, bytes: files::read(&self.path, 2 * SLOT_LEN)? })
    }

    pub(crate) fn random(&self) -> Result<Anchor, Error> {
        Ok(Entropy::from_os().map_err(Error::io("write", &self.path))?.draw())
    }

    pub(crate) fn write(&self, slot: usize, anchor: &Anchor) -> Result<(), Error> {
        let contents = match &self.wrapping {
            None => [&Kind::Anchor.header()[..], &[UNWRAPPED], &anchor[..]].concat(),
            Some(wrapping) => {
                let Wrapping { prefix, key } = &**wrapping;
                let random = self.random()?;
                let nonce = std::array::from_fn(|i| random[i]);
                seal(key, &nonce, &[prefix, &nonce[..]].concat(), &anchor[..])
            }
        };
        self.write_block(slot, &Zeroizing::new(contents))
    }

    pub(crate) fn wipe(&self, slot: usize) -> Result<(), Error> {
        self.write_block(slot, &[])
    }

    fn write_block(&self, slot: usize, contents: &[u8]) -> Result<(), Error> {
        let mut block = Zeroizing::new(vec![0; SLOT_LEN]);
        block[..contents.len()].copy_from_slice(contents);
        // Never created here: its medium may have been unmounted.
        let write = |file: fs::File| {
            file.write_all_at(&block, (slot * SLOT_LEN) as u64)?;
            crate::platform::sync(&file)
        };
        OpenOptions::new()
            .write(true)
            .open(&self.path)
            .and_then(write)
            .map_err(Error::io("write", &self.path))
    }

    pub(crate) fn derive(&mut self, prefix: &[u8], passphrase: &str) -> Result<(), Error> {
        let derive = || {
            let mut reader = Reader::new(&prefix[HEADER_LEN + 1..]);
            let cost = [reader.u32().ok()?, reader.u32().ok()?, reader.u32().ok()?];
            cost.iter().zip(MAX_COST).all(|(&cost, most)| cost <= most).then_some(())?;
            let params = Params::new(cost[0], cost[1], cost[2], None).ok()?;
            let mut memory = Zeroizing::new(vec![Block::default(); params.block_count()]);
            let mut key = Box::new(Zeroizing::new([0; 32]));
            Argon2::new(Algorithm::Argon2id, Version::V0x13, params)
                .hash_password_into_with_memory(
                    passphrase.as_bytes(),
                    reader.rest(),
                    &mut key[..],
                    &mut memory[..],
                )
                .ok()?;
            Some(Arc::new(Wrapping { prefix: prefix.to_vec(), key }))
        };
        let invalid = || Error::Damaged(self.path.clone(), DecodeError::Invalid("Argon2id cost"));
        self.wrapping = Some(derive().ok_or_else(invalid)?);
        Ok(())
    }

    fn anchor_in(&self, slot: &[u8]) -> Option<Anchor> {
        let mut reader = Reader::open(Kind::Anchor, slot).ok()?;
        match (reader.u8().ok()?, &self.wrapping) {
            (UNWRAPPED, None) => Some(Zeroizing::new(*reader.array().ok()?)),
            (ARGON2ID, Some(wrapping)) => {
                let mut sealed =
                    Zeroizing::new(slot.get(..PREFIX_LEN + 12 + 32 + TAG_LEN)?.to_vec());
                let nonce = slot[PREFIX_LEN..].first_chunk()?;
                unseal(&wrapping.key, nonce, PREFIX_LEN + 12, &mut sealed).then_some(())?;
                sealed.last_chunk().copied().map(Zeroizing::new)
            }
            _ => None,
        }
    }
}

/// Finds a directory's anchor. A copy of the directory must not use it: its first update would
/// kill the original.
fn locate(directory: &Path, is_locked: bool) -> Result<PathBuf, Error> {
    let Some((anchor, owner)) = read_pointer(directory)? else { return Ok(directory.join(ANCHOR)) };
    if !is_same_file(&owner, directory) {
        if read_pointer(&owner)?.is_some_and(|(theirs, _)| theirs == anchor) {
            return Err(Error::SharedAnchor(directory.into(), owner));
        }
        if is_locked && files::check_writable(directory).is_ok() {
            write_pointer(directory, &anchor)?;
        }
    }
    Ok(anchor)
}

/// Whether a file is empty, or was left by the creation with this id.
fn is_leftover(path: &Path, id: &CreationId) -> bool {
    let is_ours = |bytes: &[u8]| bytes.get(SLOT_LEN..).is_some_and(|slot| slot.starts_with(id));
    path.is_file()
        && files::read(path, 2 * SLOT_LEN).is_ok_and(|bytes| bytes.is_empty() || is_ours(&bytes))
}

fn read_pointer(directory: &Path) -> Result<Option<(PathBuf, PathBuf)>, Error> {
    let pointer = directory.join(ANCHOR_PATH);
    if !pointer.exists() {
        return Ok(None);
    }
    let bytes = files::read(&pointer, 1 << 16)?;
    let mut paths = bytes
        .trim_ascii_end()
        .split(|&byte| byte == 0)
        .map(|path| PathBuf::from(OsStr::from_bytes(path)));
    Ok(Some((paths.next().unwrap_or_default(), paths.next().unwrap_or_else(|| directory.into()))))
}

fn write_pointer(directory: &Path, anchor: &Path) -> Result<(), Error> {
    let owner = fs::canonicalize(directory).map_err(Error::io("find", directory))?;
    files::replace(
        &directory.join(ANCHOR_PATH),
        &[anchor, &owner].map(|path| path.as_os_str().as_bytes()).join(&0),
    )
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    fs::metadata(a).is_ok_and(|a| fs::metadata(b).is_ok_and(|b| files::is_same(&a, &b)))
}

impl Slots<'_> {
    /// The first slot whose anchor passes `test`.
    pub(crate) fn find(&self, mut test: impl FnMut(&Anchor) -> bool) -> Option<usize> {
        self.bytes
            .chunks(SLOT_LEN)
            .position(|slot| self.file.anchor_in(slot).is_some_and(|anchor| test(&anchor)))
    }

    /// The different Argon2id settings in the slots, for [`AnchorFile::derive`]. Only an interrupted
    /// change of passphrase leaves two, or one beside an unwrapped anchor.
    pub(crate) fn argon2_settings(&self) -> Vec<Vec<u8>> {
        let start = [&Kind::Anchor.header()[..], &[ARGON2ID]].concat();
        let wrapped = self.bytes.chunks_exact(SLOT_LEN).filter(|slot| slot.starts_with(&start));
        let mut settings = Vec::from_iter(wrapped.map(|slot| slot[..PREFIX_LEN].to_vec()));
        settings.dedup();
        settings
    }

    pub(crate) fn is_in_use(&self, slot: usize) -> bool {
        self.bytes.chunks(SLOT_LEN).nth(slot).is_some_and(|slot| slot.iter().any(|&byte| byte != 0))
    }
}
