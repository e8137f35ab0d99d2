use keyfade_core::DecodeError;
use keyfade_identity::Identity;

/// How many stanzas of one file a key tries. Each costs a decapsulation, and honest senders make one.
pub(crate) const MAX_FOR_ONE_KEY: usize = 16;

/// Why a recipient, key or stanza could not be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No stanza is for this key.
    #[error("the file is not for this key")]
    NotForKey,
    /// The stanzas are for names, but none is for a name and period that a key is held for.
    #[error(transparent)]
    NotForName(Box<NameMismatch>),
    /// The key was punctured on this file, or on one of its tags.
    #[error("the key has forgotten this file, or one of its tags")]
    Punctured,
    /// The key has erased the file's interval, which has this number.
    #[error("the key has forgotten the file's span of time")]
    Erased(u64),
    /// A stanza is damaged or forged.
    #[error("the file's header is damaged or forged")]
    Damaged,
    /// The file has more stanzas for one key than a key will try.
    #[error("the file has over {MAX_FOR_ONE_KEY} stanzas for one key")]
    TooManyStanzas,
    /// A recipient's text does not decode.
    #[error("cannot use the recipient: {0}")]
    BadRecipient(#[source] DecodeError),
    /// A member's key does not decode.
    #[error("cannot use the member's key: {0}")]
    BadMemberKey(#[source] DecodeError),
    /// The recipient has more tags than its key allows, which is this many.
    #[error("this key allows at most {0} tags on a file")]
    TooManyTags(usize),
    /// A tag is empty, or has only spaces and invisible characters.
    #[error("a tag must not be empty")]
    EmptyTag,
    /// The time given is after the key's last interval.
    #[error("the recipient's key ends before this machine's time; check the clock")]
    KeyEnded,
    /// The puncturable scheme refused a parameter.
    #[error(transparent)]
    Scheme(#[from] keyfade_puncture::Error),
}

/// How the names in a file differ from the closest key that is held.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NameMismatch {
    /// The file's first name.
    pub first: Identity,
    /// How many more names it has.
    pub more: usize,
    /// The smallest difference between one of them and a key. `None` if no key is held.
    pub difference: Option<keyfade_identity::Error>,
}

impl std::fmt::Display for NameMismatch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        use keyfade_identity::Error::{
            WrongAuthority, WrongGeneration, WrongIdentity, WrongPeriod,
        };
        const MISSING: &str = "and no key here is; ask the authority for it";
        let names = match self.more {
            0 => format!("{:?}", self.first),
            more => format!("{:?} and {more} more", self.first),
        };
        f.write_str("the file is for ")?;
        match &self.difference {
            Some(WrongGeneration(number)) => {
                write!(f, "the authority's master key {number}, {MISSING}")
            }
            Some(WrongPeriod { found, .. }) => write!(f, "the period {found}, {MISSING}"),
            Some(WrongIdentity { expected, .. }) => {
                write!(f, "the identity {names}, and this key is for {expected:?}")
            }
            Some(WrongAuthority { found, expected, .. }) => {
                write!(
                    f,
                    "{names} under authority {found}, and this key is from authority {expected}"
                )
            }
            _ => write!(f, "the identity {names}; name that member's key file"),
        }
    }
}

impl std::error::Error for NameMismatch {}
