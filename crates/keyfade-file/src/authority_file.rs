//! An authority's public key, as senders and verifiers keep it.

use std::path::Path;

use keyfade_identity::{Authority, DecodeError};

use crate::error::{Error, ErrorKind};
use crate::file_names::AUTHORITY_FILE;

/// Reads an `authority.pub`. Before you encrypt or verify with it, check that it is not
/// [stale](crate::Editions).
pub fn read_authority(path: impl AsRef<Path>) -> Result<Authority, Error> {
    let path = path.as_ref();
    let text = keyfade_vault::files::read(path, Authority::MAX_TEXT_LEN)?;
    Authority::from_text(&text).map_err(|error| match error {
        DecodeError::WrongKind => Error::new(
            ErrorKind::Damaged,
            format_args!(
                "{path:?} holds no authority's key; use the {AUTHORITY_FILE} from its directory"
            ),
        ),
        error => keyfade_vault::Error::Damaged(path.to_owned(), error).into(),
    })
}
