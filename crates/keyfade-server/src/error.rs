use std::io;
use std::path::PathBuf;

use keyfade_core::{DecodeError, Entropy};

/// Why a server or a keeper cannot start, or cannot keep its state.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A setting is out of range.
    #[error("{0}")]
    Parameter(String),
    /// The state directory or the store is not as it must be.
    #[error("{0}")]
    Local(String),
    #[error("{0:?} holds a key, but not a server's")]
    NotAServer(PathBuf),
    #[error("{0:?} is not the directory of a cluster's server, which only its keeper can make")]
    NotEnrolled(PathBuf),
    #[error("cannot {0}: {1}")]
    System(&'static str, #[source] io::Error),
    #[error("cannot use the keys that are in the store: {0}")]
    Catalog(#[source] DecodeError),
    #[error(transparent)]
    Vault(#[from] keyfade_vault::Error),
    #[error(transparent)]
    Kem(#[from] keyfade_puncture::Error),
    #[cfg(feature = "tokio")]
    #[error(transparent)]
    Redis(#[from] crate::redis::Fault),
}

/// The classes of [`Error`] that exit codes tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Usage,
    Local,
    Damaged,
}

impl Error {
    /// Turns a full disk into a warning, for work without which a server can still serve.
    pub(crate) fn unless_disk_is_full(self) -> Result<(), Self> {
        match &self {
            Self::Vault(error) if error.is_full_disk() => {
                tracing::warn!("starting although the disk is full: {self}");
                Ok(())
            }
            _ => Err(self),
        }
    }

    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Parameter(_)
            | Self::NotAServer(_)
            | Self::Kem(keyfade_puncture::Error::Parameter(_)) => ErrorKind::Usage,
            Self::Catalog(_) => ErrorKind::Damaged,
            Self::Vault(error) if error.is_damage() => ErrorKind::Damaged,
            _ => ErrorKind::Local,
        }
    }
}

/// Fresh randomness from the operating system.
pub fn entropy() -> Result<Entropy, Error> {
    Entropy::from_os().map_err(|cause| Error::System("get randomness", cause))
}
