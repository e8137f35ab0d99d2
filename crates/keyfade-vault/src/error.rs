use std::io;
use std::path::{Path, PathBuf};

use keyfade_core::DecodeError;

/// Why a key or a file could not be read or stored.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system refused an operation on a file.
    #[error("cannot {action} {path:?}: {cause}")]
    #[non_exhaustive]
    Io {
        /// What was being done.
        action: &'static str,
        /// To which file.
        path: PathBuf,
        /// The system's error.
        #[source]
        cause: io::Error,
    },
    /// The directory holds no key.
    #[error("{0:?} holds no keyfade key; name a key's directory")]
    NoKey(PathBuf),
    /// The directory already holds a key, which is never overwritten.
    #[error("{0:?} already holds a key; choose another directory")]
    KeyExists(PathBuf),
    /// The directory's key was never finished, so nothing can have been encrypted to it.
    #[error("making the key in {0:?} was interrupted; make it again")]
    Interrupted(PathBuf),
    /// The new version of a key is in use, but the old one's anchor may still be on the disk.
    #[error("the key's previous version may stay recoverable until its next use: {0}")]
    OldKeyRemains(#[source] Box<Error>),
    /// The directory meant for a new key has other files.
    #[error("{0:?} is not empty; a key needs a directory of its own")]
    NotEmpty(PathBuf),
    /// The anchor does not open the key file.
    #[error(
        "{0:?} does not open with its anchor: it is damaged, or the two files are from different \
         times; restore both from one backup"
    )]
    AnchorMismatch(PathBuf),
    /// The anchor is under a passphrase, and none could be had.
    #[error("{0:?} needs its passphrase: {1}")]
    NoPassphrase(PathBuf, #[source] io::Error),
    /// The passphrase does not open the anchor.
    #[error("that is not the passphrase of {0:?}")]
    WrongPassphrase(PathBuf),
    /// The file meant for a new anchor exists, and may be another key's.
    #[error("{0:?} already exists; name a new file for the anchor")]
    AnchorExists(PathBuf),
    /// The file meant for a new anchor is inside the key's own directory.
    #[error("{0:?} is inside the key's directory; put the anchor elsewhere, or leave it unnamed")]
    AnchorInside(PathBuf),
    /// The first directory is a copy of the second, and both point to one anchor.
    #[error("{0:?} is a copy of {1:?}, and using it would destroy that key; move one of them away")]
    SharedAnchor(PathBuf, PathBuf),
    /// A file is not in the format that it should be.
    #[error("cannot use {0:?}: {1}")]
    Damaged(PathBuf, #[source] DecodeError),
}

impl Error {
    /// Whether a write failed for lack of room.
    pub fn is_full_disk(&self) -> bool {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        matches!(self, Self::Io { cause, .. } if matches!(cause.kind(), StorageFull | QuotaExceeded | FileTooLarge))
    }

    /// Whether stored data is at fault, and not the system or the caller.
    pub fn is_damage(&self) -> bool {
        matches!(self, Self::AnchorMismatch(_) | Self::Damaged(..))
    }

    pub fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.to_owned(), cause }
    }
}
