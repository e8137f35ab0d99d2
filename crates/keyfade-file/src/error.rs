use std::error::Error as StdError;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;
use std::{fmt, io};

use keyfade_core::{DecodeError, Entropy};
use keyfade_identity::Edition;

/// Why a file or key could not be used. The message names the cause and the next step.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    remedy: Option<Remedy>,
    is_duplicate: bool,
    source: Option<Arc<dyn StdError + Send + Sync>>,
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
    /// A public file has expired, or is older than one that was seen before.
    Stale,
    /// The key has forgotten what it was told to, but the disk failed before its previous version
    /// was destroyed. The key's next use finishes that.
    Unfinished,
}

/// A next step after an [`Error`], so that a program can name its own option for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Remedy {
    /// Say which [column](crate::list::List::column) of the list has the members.
    NameColumn,
    /// The same, for one of an audience's lists of exceptions.
    NameExceptionsColumn,
    /// Correct the list, or [say that this is expected](crate::list::List::allow_unknown).
    AllowUnknown,
    /// Give a list of the audience's members.
    ListMembers,
    /// Write to another file, or [force](crate::output::Output::force) the output.
    ForceOutput,
    /// Write to a file, or say whether the read-once key is to forget or keep the file.
    ChooseToForget,
    /// Use a call that can forget the file, as a read-once key requires.
    DecryptAndForget,
    /// If the text is the name of a file of recipients, read that file.
    ReadRecipientsFile,
    /// Encrypt to the member's name under its authority.
    EncryptToName,
    /// Fetch the period's key from the authority.
    FetchKey,
    /// Give the member's key file.
    NameMemberKey,
    /// Issue a member's key from the authority.
    IssueMemberKey,
    /// Issue a user's key from the group.
    IssueUserKey,
    /// Give the directory of a key that forgets.
    NameKeyDirectory,
    /// Encrypt again, straight to a file and not through the shell.
    WriteToFile,
    /// Transfer the file as binary, or encrypt again with armor.
    UseArmor,
    /// Decrypt with the group's public key.
    DecryptWithGroup,
    /// Decrypt it as an age file, without a group's public key.
    DecryptWithoutGroup,
    /// Undo the user's revocation.
    Reinstate,
    /// Choose a broadcast scheme with smaller keys.
    CompareSchemes,
    /// Make a key from the backup.
    RestoreBackup,
    /// Make the key forget what is in the other journal.
    ApplyJournal,
    /// Attach the backup's medium, or make the key stop remembering that backup.
    DropBackup,
    /// Raise the limit on how many members may leave at once.
    AllowLeavers,
}

impl Error {
    /// The class of this error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The next step, if it is one that a program may have an option for.
    pub fn remedy(&self) -> Option<Remedy> {
        self.remedy
    }

    /// Whether the file is forgotten because an exact copy of it was decrypted.
    pub fn is_duplicate(&self) -> bool {
        self.is_duplicate
    }

    pub(crate) fn duplicate(kind: ErrorKind) -> Self {
        let message = "the key has forgotten this file: it is a duplicate of one that was read";
        Self { is_duplicate: true, ..Self::new(kind, message) }
    }

    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string(), remedy: None, is_duplicate: false, source: None }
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

    pub(crate) fn writing(cause: io::Error) -> Self {
        Self::local(format_args!("cannot write the output: {cause}")).caused_by(cause)
    }

    pub(crate) fn reading_input(cause: io::Error) -> Self {
        Self::local(format_args!("cannot read the input: {cause}")).caused_by(cause)
    }

    /// A fault in one line of a list.
    pub(crate) fn at_line(line: usize, problem: impl fmt::Display) -> Self {
        Self::damaged(format_args!("line {line}: {problem}"))
    }

    /// An error with the same message as its source.
    pub(crate) fn wrapping(kind: ErrorKind, cause: impl StdError + Send + Sync + 'static) -> Self {
        Self::new(kind, &cause).caused_by(cause)
    }

    pub(crate) fn caused_by(self, cause: impl StdError + Send + Sync + 'static) -> Self {
        Self { source: Some(Arc::new(cause)), ..self }
    }

    pub(crate) fn with(self, remedy: Remedy) -> Self {
        Self { remedy: Some(remedy), ..self }
    }

    pub(crate) fn within(self, place: impl fmt::Display) -> Self {
        Self { message: format!("{place}: {self}"), ..self }
    }

    pub(crate) fn in_file(self, path: &Path) -> Self {
        self.within(format_args!("{path:?}"))
    }

    pub(crate) fn and(self, more: impl fmt::Display) -> Self {
        Self { message: format!("{self}; {more}"), ..self }
    }

    pub(crate) fn reclassified(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// Of two keys' failures on one file, the one that tells the user more. "Forgotten" or "expired"
    /// says most, and "not for this key" least.
    pub(crate) fn more_telling(self, other: Self) -> Self {
        let rank = |error: &Self| match error.kind {
            ErrorKind::NotForKey => 0,
            ErrorKind::Forgotten | ErrorKind::Expired => 2,
            _ => 1,
        };
        if rank(&other) >= rank(&self) { other } else { self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}

impl From<keyfade_vault::Error> for Error {
    fn from(error: keyfade_vault::Error) -> Self {
        Self::wrapping(if error.is_damage() { ErrorKind::Damaged } else { ErrorKind::Local }, error)
    }
}

impl From<keyfade_stanza::Error> for Error {
    fn from(error: keyfade_stanza::Error) -> Self {
        use keyfade_identity::Error::{WrongGeneration, WrongPeriod};
        use keyfade_stanza::Error::*;
        let (kind, remedy) = match &error {
            Scheme(error) => return error.clone().into(),
            NotForName(mismatch) => match mismatch.difference {
                Some(WrongGeneration(_) | WrongPeriod { .. }) => {
                    (ErrorKind::NotForKey, Some(Remedy::FetchKey))
                }
                Some(_) => (ErrorKind::NotForKey, None),
                None => (ErrorKind::NotForKey, Some(Remedy::NameMemberKey)),
            },
            NotForKey => (ErrorKind::NotForKey, None),
            Punctured | Erased(_) => (ErrorKind::Forgotten, None),
            TooManyTags(_) | EmptyTag => (ErrorKind::Usage, None),
            KeyEnded => (ErrorKind::Local, None),
            _ => (ErrorKind::Damaged, None),
        };
        Self { remedy, ..Self::wrapping(kind, error) }
    }
}

impl From<keyfade_puncture::Error> for Error {
    fn from(error: keyfade_puncture::Error) -> Self {
        let kind = match error {
            keyfade_puncture::Error::Parameter(_) => ErrorKind::Usage,
            keyfade_puncture::Error::Damaged(_) => ErrorKind::Damaged,
            _ => ErrorKind::Local,
        };
        Self::wrapping(kind, error)
    }
}

impl From<keyfade_identity::Error> for Error {
    fn from(error: keyfade_identity::Error) -> Self {
        use keyfade_identity::Error::{Damaged, Forged, Parameter, Retired, Stolen};
        let kind = match error {
            Parameter(_) => ErrorKind::Usage,
            Retired(_) => ErrorKind::Expired,
            Damaged(_) | Forged | Stolen(_) => ErrorKind::Damaged,
            _ => ErrorKind::NotForKey,
        };
        Self::wrapping(kind, error)
    }
}

impl From<keyfade_broadcast::Error> for Error {
    fn from(error: keyfade_broadcast::Error) -> Self {
        use keyfade_broadcast::Error::{Io, NotRecipient, Parameter, WrongGroup};
        let kind = match error {
            Parameter(_) => ErrorKind::Usage,
            Io(_) => ErrorKind::Local,
            NotRecipient(_) | WrongGroup { .. } => ErrorKind::NotForKey,
            _ => ErrorKind::Damaged,
        };
        Self::wrapping(kind, error)
    }
}

/// `name` is that of the public file with this edition.
pub(crate) fn refuse_expired(
    name: &str,
    edition: Option<Edition>,
    now: SystemTime,
) -> Result<(), Error> {
    let Some(end) = edition.filter(|it| it.has_expired(now)).and_then(|it| it.expires()) else {
        return Ok(());
    };
    let end = jiff::Timestamp::try_from(end).unwrap_or(jiff::Timestamp::MAX);
    let message = format!("{name} expired at {end}; get the current one from its owner");
    Err(Error::new(ErrorKind::Stale, message))
}

/// The error for bytes that do not decode.
pub(crate) fn undecodable(cause: DecodeError) -> Error {
    Error::wrapping(ErrorKind::Damaged, cause)
}

pub(crate) fn entropy() -> Result<Entropy, Error> {
    Entropy::from_os().map_err(|cause| Error::wrapping(ErrorKind::Local, cause))
}
