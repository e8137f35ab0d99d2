use std::error::Error as StdError;
use std::fmt;
use std::sync::Arc;

use keyfade_core::Entropy;
use keyfade_identity::Authority;

/// Why an authority or its client failed. The message names the cause and the next step.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    rotated: Option<Box<Authority>>,
    remedy: Option<Remedy>,
    source: Option<Arc<dyn StdError + Send + Sync>>,
}

/// The classes of [`Error`] that a program may want to tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The call asks for something that is not allowed.
    Usage,
    /// A disk, a passphrase or the register failed.
    Local,
    /// The service is out of reach, too slow, or broke the protocol.
    Network,
    /// A service, invitation, credential or key file belongs to another authority or identity.
    NotForKey,
    /// The authority said no.
    Refused(Refusal),
    /// A file or message is damaged, forged, or past a stated limit.
    Damaged,
    /// An `authority.pub` has expired, or a newer edition of it has been seen.
    Stale,
}

/// A next step after an [`Error`], so that a program can name its own option for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Remedy {
    /// Name the credential's file, or give an invitation.
    GiveCredential,
    /// Undo the member's revocation.
    Reinstate,
    /// Restore the register, or start a new one.
    ReplaceRegister,
    /// [Accept](crate::Register::accept_restored) the restored register.
    AcceptRegister,
    /// Look the name up among the members.
    ListMembers,
    /// The next step after an error of `keyfade-file`.
    File(keyfade_file::Remedy),
}

/// Why an authority gives no keys. Whoever lacks a valid secret only learns `Unknown` or `Throttled`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refusal {
    /// The invitation or credential is not this identity's.
    Unknown = 1,
    /// The invitation has been used.
    Used = 2,
    /// The invitation has expired, or a later one has replaced it.
    Expired = 3,
    /// The member is revoked.
    Revoked = 4,
    /// The period has not begun.
    Future = 5,
    /// The period ended before the member joined.
    BeforeJoining = 6,
    /// Like `Unknown`, after so many of those from this address that they are no longer logged.
    Throttled = 7,
    /// The authority has a fault of its own.
    Unavailable = 8,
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

    /// The authority's newer public key, if a fetch failed after the service had proved a rotation or
    /// a new edition.
    ///
    /// Store it. After a theft the service refuses every credential, so this is how a member learns
    /// to stop using the stolen master keys.
    pub fn rotated_authority(&self) -> Option<&Authority> {
        self.rotated.as_deref()
    }

    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string(), rotated: None, remedy: None, source: None }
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

    pub(crate) fn with_rotation(self, authority: Authority) -> Self {
        Self { rotated: Some(Box::new(authority)), ..self }
    }

    /// Adds what the failed call did or did not change.
    pub(crate) fn with_outcome(self, outcome: impl fmt::Display) -> Self {
        Self { message: format!("{}; {outcome}", self.message), ..self }
    }

    pub(crate) fn network(cause: impl StdError + Send + Sync + 'static) -> Self {
        Self::new(ErrorKind::Network, format_args!("the exchange broke off: {cause}"))
            .caused_by(cause)
    }
}

impl Refusal {
    /// A later release's reason counts as a fault.
    pub(crate) fn from_code(code: u8) -> Self {
        use Refusal::*;
        let known = [Unknown, Used, Expired, Revoked, Future, BeforeJoining, Throttled];
        known.into_iter().find(|&reason| reason as u8 == code).unwrap_or(Unavailable)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unknown => "the invitation or credential is unknown; ask for a new invitation",
            Self::Used => {
                "the invitation has been used; if that was you, fetch without it, and if not, tell \
                 the authority's operator"
            }
            Self::Expired => "the invitation has expired or been replaced; ask for a new one",
            Self::Revoked => "the member is revoked",
            Self::Future => "that period is in the future; fetch once it has begun",
            Self::BeforeJoining => "that period ended before the member joined",
            Self::Throttled => {
                "too many attempts from this address have had an unknown invitation or credential; \
                 if this goes on, ask for a new invitation"
            }
            Self::Unavailable => "it cannot issue keys now; its operator should read its log",
        })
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

impl From<Refusal> for Error {
    fn from(reason: Refusal) -> Self {
        Self::new(ErrorKind::Refused(reason), format_args!("the authority refused: {reason}"))
    }
}

impl From<keyfade_vault::Error> for Error {
    fn from(error: keyfade_vault::Error) -> Self {
        Self::wrapping(if error.is_damage() { ErrorKind::Damaged } else { ErrorKind::Local }, error)
    }
}

impl From<keyfade_file::Error> for Error {
    fn from(error: keyfade_file::Error) -> Self {
        let kind = match error.kind() {
            keyfade_file::ErrorKind::Usage => ErrorKind::Usage,
            keyfade_file::ErrorKind::Damaged => ErrorKind::Damaged,
            keyfade_file::ErrorKind::NotForKey => ErrorKind::NotForKey,
            keyfade_file::ErrorKind::Stale => ErrorKind::Stale,
            _ => ErrorKind::Local,
        };
        Self { remedy: error.remedy().map(Remedy::File), ..Self::wrapping(kind, error) }
    }
}

impl From<keyfade_identity::Error> for Error {
    fn from(error: keyfade_identity::Error) -> Self {
        keyfade_file::Error::from(error).into()
    }
}

impl From<keyfade_net::Error> for Error {
    fn from(error: keyfade_net::Error) -> Self {
        let kind = match error.kind() {
            keyfade_net::ErrorKind::Usage => ErrorKind::Usage,
            keyfade_net::ErrorKind::Local => ErrorKind::Local,
            _ => ErrorKind::Network,
        };
        Self::wrapping(kind, error)
    }
}

pub(crate) fn entropy() -> Result<Entropy, Error> {
    Entropy::from_os().map_err(|cause| Error::wrapping(ErrorKind::Local, cause))
}
