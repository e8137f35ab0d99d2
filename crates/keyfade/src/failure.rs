//! Errors as the user meets them: one line, and an exit code.

use std::fmt::Display;
use std::io;
use std::process::ExitCode;

#[cfg(feature = "files")]
use crate::hints;

pub(crate) const EXIT_CODES: &str = "\
Exit codes:
  0  done
  1  anything else: disk, network, configuration
  2  wrong usage
  3  not for this key
  4  this key has forgotten it: punctured or expired; or a public file is stale
  5  damaged, forged, or past a stated limit
  6  the data may or may not have been delivered";

#[derive(Clone, Copy, Debug)]
enum Code {
    Other = 1,
    Usage = 2,
    NotForKey = 3,
    Forgotten = 4,
    Damaged = 5,
    DeliveryUnknown = 6,
}

#[derive(Debug)]
pub(crate) struct Failure {
    code: Code,
    message: String,
}

impl Failure {
    pub(crate) fn other(message: impl Display) -> Self {
        Self::new(Code::Other, message)
    }

    pub(crate) fn usage(message: impl Display) -> Self {
        Self::new(Code::Usage, message)
    }

    pub(crate) fn not_for_key(message: impl Display) -> Self {
        Self::new(Code::NotForKey, message)
    }

    pub(crate) fn expired(message: impl Display) -> Self {
        Self::new(Code::Forgotten, message)
    }

    pub(crate) fn damaged(message: impl Display) -> Self {
        Self::new(Code::Damaged, message)
    }

    pub(crate) fn output(cause: io::Error) -> Self {
        Self::other(format_args!("cannot write to standard output: {cause}"))
    }

    /// Says which of several files is at fault.
    pub(crate) fn in_file(self, path: &std::path::Path) -> Self {
        Self::new(self.code, format_args!("{path:?}: {}", self.message))
    }

    /// Adds a consequence or a next step.
    pub(crate) fn and(self, more: impl Display) -> Self {
        Self::new(self.code, format_args!("{}; {more}", self.message))
    }

    /// One failure for many files, with the code of the worst. That is a fault of this machine's or of
    /// the command line, which a script must never pass over, or else the highest code.
    pub(crate) fn worst(
        all: impl IntoIterator<Item = Self>,
        message: impl Display,
    ) -> Option<Self> {
        let rank = |code: &Code| (matches!(code, Code::Other | Code::Usage), *code as u8);
        all.into_iter()
            .map(|failure| failure.code)
            .max_by_key(rank)
            .map(|code| Self::new(code, message))
    }

    pub(crate) fn report(self) -> ExitCode {
        tracing::error!("{}", self.message);
        ExitCode::from(self.code as u8)
    }

    fn new(code: Code, message: impl Display) -> Self {
        Self { code, message: message.to_string() }
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

#[cfg(any(feature = "client", feature = "server", feature = "authority"))]
impl From<keyfade_net::Error> for Failure {
    fn from(error: keyfade_net::Error) -> Self {
        use keyfade_net::ErrorKind;
        let code = match error.kind() {
            ErrorKind::Usage => Code::Usage,
            ErrorKind::Damaged => Code::Damaged,
            ErrorKind::DeliveryUnknown => Code::DeliveryUnknown,
            _ => Code::Other,
        };
        Self::new(code, error)
    }
}

#[cfg(feature = "files")]
impl From<keyfade_file::Error> for Failure {
    fn from(error: keyfade_file::Error) -> Self {
        use keyfade_file::ErrorKind;
        let code = match error.kind() {
            ErrorKind::Usage | ErrorKind::OutputExists => Code::Usage,
            ErrorKind::NotForKey => Code::NotForKey,
            ErrorKind::Forgotten | ErrorKind::Expired | ErrorKind::Stale => Code::Forgotten,
            ErrorKind::Damaged | ErrorKind::Replaced => Code::Damaged,
            _ => Code::Other,
        };
        Self::new(code, hints::describe(&error))
    }
}

#[cfg(feature = "authority")]
impl From<keyfade_authority::Error> for Failure {
    fn from(error: keyfade_authority::Error) -> Self {
        use keyfade_authority::ErrorKind;
        let code = match error.kind() {
            ErrorKind::Usage => Code::Usage,
            ErrorKind::NotForKey => Code::NotForKey,
            ErrorKind::Stale => Code::Forgotten,
            ErrorKind::Damaged => Code::Damaged,
            _ => Code::Other,
        };
        Self::new(code, format_args!("{error}{}", error.remedy().map_or("", hints::authority_hint)))
    }
}

#[cfg(feature = "files")]
impl From<keyfade_broadcast::Error> for Failure {
    fn from(error: keyfade_broadcast::Error) -> Self {
        keyfade_file::Error::from(error).into()
    }
}

impl From<keyfade_vault::Error> for Failure {
    fn from(error: keyfade_vault::Error) -> Self {
        Self::new(if error.is_damage() { Code::Damaged } else { Code::Other }, error)
    }
}

#[cfg(feature = "server")]
impl From<keyfade_server::Error> for Failure {
    fn from(error: keyfade_server::Error) -> Self {
        let code = match error.kind() {
            keyfade_server::ErrorKind::Usage => Code::Usage,
            keyfade_server::ErrorKind::Local => Code::Other,
            keyfade_server::ErrorKind::Damaged => Code::Damaged,
        };
        Self::new(code, error)
    }
}
