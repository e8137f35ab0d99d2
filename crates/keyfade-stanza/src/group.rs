//! The stanza of a group's file. It holds only the wrapped file key, because the broadcast header
//! that carries the secret can be too large for an age header.

use age_core::format::{FileKey, Stanza};
use keyfade_core::SharedSecret;

use crate::error::Error;
use crate::wrapping;

const TAG: &str = "keyfade-group";

/// Wraps a file key under a broadcast header's secret. Each secret must wrap only one file key.
pub fn wrap(secret: &SharedSecret, file_key: &FileKey) -> Stanza {
    Stanza { tag: TAG.into(), args: Vec::new(), body: wrapping::seal(secret, file_key) }
}

/// The file key in the first group stanza.
///
/// # Errors
///
/// [`Error::Damaged`] if there is none, or if it does not open with this secret.
pub fn unwrap(secret: &SharedSecret, stanzas: &[Stanza]) -> Result<FileKey, Error> {
    let stanza = stanzas.iter().find(|stanza| stanza.tag == TAG).ok_or(Error::Damaged)?;
    wrapping::unseal(secret, &stanza.body)
}
