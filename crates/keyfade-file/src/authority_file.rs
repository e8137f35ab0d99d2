//! An authority's public key, as senders and verifiers keep it.

use std::path::Path;
use std::time::SystemTime;

use keyfade_identity::{Authority, DecodeError};

use crate::editions::Editions;
use crate::error::{Error, ErrorKind};
use crate::file_names::AUTHORITY_FILE;

/// Reads an `authority.pub` to encrypt or verify with.
///
/// # Errors
///
/// As for [`Editions::check_authority`], with the default [`Editions`] and the system's clock.
pub fn read_authority(path: impl AsRef<Path>) -> Result<Authority, Error> {
    let (path, authority) = (path.as_ref(), read_authority_even_if_stale(&path)?);
    let checked = Editions::default().check_authority(&authority, SystemTime::now());
    checked.map(|()| authority).map_err(|error| error.in_file(path))
}

/// Reads any edition of an `authority.pub`, to describe it or to fetch a newer one.
pub fn read_authority_even_if_stale(path: impl AsRef<Path>) -> Result<Authority, Error> {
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
