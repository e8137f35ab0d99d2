use std::fmt::Display;

use keyfade_puncture::DecodeError;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug)]
pub struct Error {
    pub kind: Kind,
    pub message: String,
    pub timed_out: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Other,
    Usage,
    NotForKey,
    Forgotten,
    Damaged,
    DeliveryUnknown,
    /// A connection failed, and none of its data reached the service.
    NotDelivered,
}

impl Kind {
    /// What the command would exit with.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Other | Self::NotDelivered => 1,
            Self::Usage => 2,
            Self::NotForKey => 3,
            Self::Forgotten => 4,
            Self::Damaged => 5,
            Self::DeliveryUnknown => 6,
        }
    }
}

impl Error {
    pub fn new(kind: Kind, message: impl Display) -> Self {
        Self { kind, message: message.to_string(), timed_out: false }
    }

    pub fn other(message: impl Display) -> Self {
        Self::new(Kind::Other, message)
    }

    pub fn usage(message: impl Display) -> Self {
        Self::new(Kind::Usage, message)
    }
}

/// Only keys are decoded on their own. A ciphertext's faults come in its scheme's error.
impl From<DecodeError> for Error {
    fn from(error: DecodeError) -> Self {
        Self::new(Kind::Damaged, format_args!("cannot use the key: {error}"))
    }
}

impl From<keyfade_puncture::Error> for Error {
    fn from(error: keyfade_puncture::Error) -> Self {
        use keyfade_puncture::Error::*;
        let kind = match error {
            Parameter(_) | NoSuchEpoch(_) => Kind::Usage,
            WrongKey | WrongEpoch(_) => Kind::NotForKey,
            Punctured | Expired(_) => Kind::Forgotten,
            Damaged(_) => Kind::Damaged,
            _ => Kind::Other,
        };
        Self::new(kind, error)
    }
}

impl From<keyfade_identity::Error> for Error {
    fn from(error: keyfade_identity::Error) -> Self {
        use keyfade_identity::Error::*;
        let kind = match error {
            Parameter(_) => Kind::Usage,
            Damaged(_) | Forged | Stolen(_) => Kind::Damaged,
            _ => Kind::NotForKey,
        };
        Self::new(kind, error)
    }
}

impl From<keyfade_broadcast::Error> for Error {
    fn from(error: keyfade_broadcast::Error) -> Self {
        use keyfade_broadcast::Error::*;
        let kind = match error {
            Parameter(_) | EmptyAudience | UnknownUser(..) => Kind::Usage,
            NotRecipient(_) | WrongGroup { .. } => Kind::NotForKey,
            Forged | Damaged(_) | TooManyRecipients(_) => Kind::Damaged,
            _ => Kind::Other,
        };
        Self::new(kind, error)
    }
}

impl From<keyfade_vault::Error> for Error {
    fn from(error: keyfade_vault::Error) -> Self {
        Self::new(if error.is_damage() { Kind::Damaged } else { Kind::Other }, error)
    }
}

#[cfg(feature = "tls")]
impl From<keyfade_server::Error> for Error {
    fn from(error: keyfade_server::Error) -> Self {
        let kind = match error.kind() {
            keyfade_server::ErrorKind::Usage => Kind::Usage,
            keyfade_server::ErrorKind::Damaged => Kind::Damaged,
            keyfade_server::ErrorKind::Local => Kind::Other,
        };
        Self::new(kind, error)
    }
}
