use std::fmt;

use keyfade_core::Entropy;

use crate::encrypted::PayloadHash;

/// Why a file or key could not be used. The message names the cause and the next step.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The classes of [`Error`] that a program may want to tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The call asks for something that is not allowed.
    Usage,
    /// A disk, a pipe, a passphrase or another program failed.
    Local,
    /// The file is not for any of these keys.
    NotForKey,
    /// The key was told to forget the file, its tag or its span of time.
    Forgotten,
    /// The file is older than the key's window.
    Expired,
    /// A file, key or signature is damaged, forged, or past a stated limit.
    Damaged,
    /// The key forgot the file's header after it read another payload under it. A sender or fellow
    /// recipient made one of the two, unless this copy is damaged.
    Replaced,
    /// The output would replace a file that may be the only copy of its contents.
    OutputExists,
    /// The key has forgotten what it was told to, but the disk failed before its previous version
    /// was destroyed. The key's next use finishes that.
    Unfinished,
}

impl Error {
    /// The class of this error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub(crate) fn usage(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub(crate) fn local(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Local, message)
    }

    pub(crate) fn damaged(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Damaged, message)
    }

    pub(crate) fn writing(cause: std::io::Error) -> Self {
        Self::local(format_args!("cannot write the output: {cause}"))
    }

    /// Refines the refusal of a forgotten file, given the payloads that were `read` under its header.
    pub(crate) fn for_payload(self, payload: PayloadHash, read: &[PayloadHash]) -> Self {
        match read {
            [] => self,
            _ if read.contains(&payload) => Self::new(
                self.kind,
                "the key has forgotten this file: it is a duplicate of one that was read",
            ),
            _ => Self::new(
                ErrorKind::Replaced,
                "the file was replaced: the key read other contents under the same header, and \
                 then forgot it. Unless this copy is damaged, its sender or a fellow recipient \
                 made one of the two, so distrust what was read and ask for the file again",
            ),
        }
    }

    pub(crate) fn within(self, place: impl fmt::Display) -> Self {
        Self::new(self.kind, format_args!("{place}: {self}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<keyfade_vault::Error> for Error {
    fn from(error: keyfade_vault::Error) -> Self {
        if error.is_damage() { Self::damaged(error) } else { Self::local(error) }
    }
}

impl From<keyfade_puncture::Error> for Error {
    fn from(error: keyfade_puncture::Error) -> Self {
        match error {
            keyfade_puncture::Error::Parameter(_) => Self::usage(error),
            keyfade_puncture::Error::Damaged(_) => Self::damaged(error),
            _ => Self::local(error),
        }
    }
}

impl From<keyfade_identity::Error> for Error {
    fn from(error: keyfade_identity::Error) -> Self {
        use keyfade_identity::Error::{Damaged, Forged, Parameter, Retired, Stolen};
        match error {
            Parameter(_) => Self::usage(error),
            Retired(_) => Self::new(ErrorKind::Expired, error),
            Damaged(_) | Forged | Stolen(_) => Self::damaged(error),
            _ => Self::new(ErrorKind::NotForKey, error),
        }
    }
}

impl From<keyfade_broadcast::Error> for Error {
    fn from(error: keyfade_broadcast::Error) -> Self {
        use keyfade_broadcast::Error::{Io, NotRecipient, Parameter, WrongGroup};
        match error {
            Parameter(_) => Self::usage(error),
            Io(_) => Self::local(error),
            NotRecipient(_) | WrongGroup { .. } => Self::new(ErrorKind::NotForKey, error),
            _ => Self::damaged(error),
        }
    }
}

pub(crate) fn entropy() -> Result<Entropy, Error> {
    Entropy::from_os().map_err(Error::local)
}
