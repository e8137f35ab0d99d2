//! The file `backups`, in which a key remembers where its backups are and how recent each is.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use keyfade_core::encoding::{Kind, Reader, put_sized};
use keyfade_core::{DecodeError, text};
use keyfade_vault::files;

use crate::error::Error;

const FILE_NAME: &str = "backups";
const LABEL: &str = "keyfade-backups-";
const MAX_LEN: usize = 1 << 20;

/// Names one state of a key's directory.
pub(crate) type Version = [u8; 16];
/// The first attempt to make the backup did not finish, so it may or may not exist.
pub(crate) const UNFINISHED: Version = [0; 16];
/// The backup is of the key that this one was restored from, or lacks the name of a later backup.
pub(crate) const DUE: Version = [0xff; 16];

/// A backup that a key remembers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Backup {
    path: PathBuf,
    pub(crate) version: Version,
    is_current: bool,
}

impl Backup {
    /// Its directory.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether it was last made after the key's latest change. If not, it reads what the key has
    /// forgotten since.
    pub fn is_current(&self) -> bool {
        self.is_current
    }

    pub(crate) fn new(path: PathBuf, version: Version) -> Self {
        Self { path, version, is_current: false }
    }
}

/// `current` is the key's present version.
pub(crate) fn read(directory: &Path, current: Version) -> Result<Vec<Backup>, Error> {
    let path = directory.join(FILE_NAME);
    if !path.exists() {
        return Ok(Vec::new());
    }
    let backups = text::decode(LABEL, &files::read(&path, MAX_LEN)?).and_then(|it| decode(&it));
    let mut backups = backups.map_err(|error| keyfade_vault::Error::Damaged(path, error))?;
    backups.iter_mut().for_each(|backup| backup.is_current = backup.version == current);
    Ok(backups)
}

pub(crate) fn write(directory: &Path, backups: &[Backup]) -> Result<(), Error> {
    let line = text::encode(LABEL, &encode(backups)) + "\n";
    Ok(files::replace(&directory.join(FILE_NAME), line.as_bytes())?)
}

pub(crate) fn encode(backups: &[Backup]) -> Vec<u8> {
    let mut bytes = Kind::BackupList.header().to_vec();
    for backup in backups {
        bytes.extend(backup.version);
        put_sized(&mut bytes, backup.path.as_os_str().as_bytes());
    }
    bytes
}

pub(crate) fn decode(bytes: &[u8]) -> Result<Vec<Backup>, DecodeError> {
    let (mut reader, mut backups) = (Reader::open(Kind::BackupList, bytes)?, Vec::new());
    while !reader.is_finished() {
        let (version, path) = (*reader.array()?, OsStr::from_bytes(reader.sized()?));
        backups.push(Backup::new(path.into(), version));
    }
    Ok(backups)
}
