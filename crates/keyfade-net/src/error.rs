use std::{fmt, io};

use keyfade_core::Entropy;
use keyfade_flight::{EarlyData, Reason, Refusal};
use openssl::error::ErrorStack;

/// Why a connection, client or server failed. The message names the cause and the next step.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    reason: Option<Reason>,
    refusal: Option<Refusal>,
    message: String,
    source: Option<Cause>,
}

pub(crate) type Cause = Box<dyn std::error::Error + Send + Sync>;

/// The classes of [`Error`] that a program may want to tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting is out of range.
    Usage,
    /// A file, the state directory or the system is not as it must be.
    Local,
    /// The peer is out of reach, too slow, or broke the protocol. No data was delivered.
    Network,
    /// The server's certificate is not trusted. No data was delivered.
    Untrusted,
    /// A key or a message is damaged, or past a stated limit.
    Damaged,
    /// The data may or may not have reached the server's application. It was not sent twice, but
    /// the network can still deliver it until its epoch closes: a minute, with default settings.
    DeliveryUnknown,
    /// The server turned the client away: for its certificate or for having none, or because the server is
    /// full or its service is down. No data was delivered.
    Refused,
}

impl Error {
    /// The class of this error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Why early data was neither accepted nor cleared to be sent again, if that is the cause.
    pub fn reason(&self) -> Option<Reason> {
        self.reason
    }

    /// Why the server turned the client away, if it did.
    pub fn refusal(&self) -> Option<Refusal> {
        self.refusal
    }

    /// Whether the cause is that a time limit passed.
    pub fn is_timeout(&self) -> bool {
        let cause = self.source.as_ref().and_then(|cause| cause.downcast_ref::<io::Error>());
        cause.is_some_and(|cause| cause.kind() == io::ErrorKind::TimedOut)
    }

    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, reason: None, refusal: None, message: message.to_string(), source: None }
    }

    /// An error that says no more than its cause.
    pub(crate) fn from_cause(kind: ErrorKind, cause: impl Into<Cause>) -> Self {
        let cause = cause.into();
        // A peer may have written part of the text.
        let message = cause.to_string().replace(char::is_control, " ");
        Self { kind, reason: None, refusal: None, message, source: Some(cause) }
    }

    /// An error that reads `context: cause`.
    pub(crate) fn caused(
        kind: ErrorKind,
        context: impl fmt::Display,
        cause: impl Into<Cause>,
    ) -> Self {
        let error = Self::from_cause(kind, cause);
        Self { message: format!("{context}: {error}"), ..error }
    }

    pub(crate) fn withheld(reason: Reason) -> Self {
        Self { reason: Some(reason), ..Self::new(ErrorKind::Network, EarlyData::Rejected(reason)) }
    }

    pub(crate) fn refused(refusal: Refusal) -> Self {
        let message = format!("the server refused the connection: {refusal}");
        Self { refusal: Some(refusal), ..Self::new(ErrorKind::Refused, message) }
    }

    pub(crate) fn handshake(cause: io::Error) -> Self {
        Self::caused(ErrorKind::Network, "the TLS handshake failed", cause)
    }

    /// A failure of a connection that was open. `has_sent` is whether any of the caller's data has left.
    pub(crate) fn broken(cause: io::Error, refusal: Option<Refusal>, has_sent: bool) -> Self {
        let error = Self::caused(ErrorKind::Network, "the connection broke", cause);
        match refusal {
            Some(refusal) => Self::refused(refusal),
            None if has_sent => error.in_doubt(),
            None => error,
        }
    }

    /// Adds a next step.
    pub(crate) fn and(self, advice: &str) -> Self {
        Self { message: format!("{self}; {advice}"), ..self }
    }

    /// The same failure, after data has left.
    pub(crate) fn in_doubt(self) -> Self {
        let message = format!(
            "the data may or may not have been delivered ({self}); a delayed flight can arrive \
             until its epoch closes, so wait for that, then check before you send it again"
        );
        Self { kind: ErrorKind::DeliveryUnknown, message, ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.source.as_deref().map(|cause| cause as _)
    }
}

/// Converts a dependency's error. `From` would make that dependency part of our interface.
pub(crate) trait Internal<T> {
    fn or_fail(self) -> Result<T, Error>;
}

impl<T> Internal<T> for Result<T, ErrorStack> {
    fn or_fail(self) -> Result<T, Error> {
        self.map_err(|stack| Error {
            message: format!("OpenSSL failed: {}", describe(&stack)),
            ..Error::from_cause(ErrorKind::Local, stack)
        })
    }
}

#[cfg(feature = "server")]
impl<T> Internal<T> for Result<T, keyfade_server::Error> {
    fn or_fail(self) -> Result<T, Error> {
        self.map_err(|error| {
            let kind = match error.kind() {
                keyfade_server::ErrorKind::Usage => ErrorKind::Usage,
                keyfade_server::ErrorKind::Local => ErrorKind::Local,
                keyfade_server::ErrorKind::Damaged => ErrorKind::Damaged,
            };
            Error::from_cause(kind, error)
        })
    }
}

impl<T> Internal<T> for Result<T, keyfade_vault::Error> {
    fn or_fail(self) -> Result<T, Error> {
        self.map_err(|error| match error.is_damage() {
            true => Error::from_cause(ErrorKind::Damaged, error),
            false => Error::from_cause(ErrorKind::Local, error),
        })
    }
}

impl<T> Internal<T> for Result<T, keyfade_puncture::Error> {
    fn or_fail(self) -> Result<T, Error> {
        self.map_err(|error| match error {
            keyfade_puncture::Error::Parameter(_) => Error::from_cause(ErrorKind::Usage, error),
            _ => Error::from_cause(ErrorKind::Local, error),
        })
    }
}

impl<T> Internal<T> for Result<T, tokio::task::JoinError> {
    fn or_fail(self) -> Result<T, Error> {
        self.map_err(|error| Error::from_cause(ErrorKind::Local, error))
    }
}

/// Fresh randomness from the operating system.
pub(crate) fn entropy() -> Result<Entropy, Error> {
    Entropy::from_os()
        .map_err(|cause| Error::caused(ErrorKind::Local, "cannot get randomness", cause))
}

/// OpenSSL's first reason, without its codes and source paths.
pub(crate) fn describe(stack: &ErrorStack) -> &'static str {
    stack.errors().iter().find_map(|error| error.reason()).unwrap_or("unknown error")
}
