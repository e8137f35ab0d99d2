use std::fmt;
use std::str::FromStr;

use keyfade_core::{DecodeError, spelling};

use crate::Error;

/// Bounds the work, before the limit on the result applies.
const MAX_TYPED_LEN: usize = 4096;

/// A name in its one canonical spelling, such as `alice@example.com` or `ecu-17`.
///
/// Parsing drops invisible characters, folds letter case, applies Unicode's form NFKC, trims white
/// space and turns each inner run of it into one space. That rule never changes. Letters that only
/// look alike, such as Latin and Cyrillic `a`, stay different.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Identity(String);

impl Identity {
    /// The longest canonical spelling, in bytes of UTF-8.
    pub const MAX_LEN: usize = 255;

    /// The canonical spelling.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Decodes UTF-8. Unlike `parse`, it refuses every spelling but the canonical one.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        let parsed = str::from_utf8(bytes).ok().and_then(|text| text.parse::<Self>().ok());
        parsed.filter(|parsed| parsed.0.as_bytes() == bytes).ok_or(DecodeError::Invalid("identity"))
    }
}

impl FromStr for Identity {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self, Error> {
        const TOO_LONG: Error = Error::Parameter("an identity may have at most 255 bytes");
        if typed.len() > MAX_TYPED_LEN {
            return Err(TOO_LONG);
        }
        if !typed.chars().all(spelling::is_stable) {
            return Err(Error::Parameter(
                "an identity must be UTF-8 text without control, private-use or unassigned characters",
            ));
        }
        let canonical = spelling::fold(typed);
        match canonical.len() {
            0 => Err(Error::Parameter("an identity must not be empty")),
            1..=Self::MAX_LEN => Ok(Self(canonical)),
            _ => Err(TOO_LONG),
        }
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
