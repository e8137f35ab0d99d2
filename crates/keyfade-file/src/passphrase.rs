//! Changing the passphrase of a key directory.

use std::io;
use std::path::Path;

use keyfade_vault::{KeyDirectory, Protection};

use crate::error::{Error, ErrorKind};
use crate::file_names::{AUTHORITY_FILE, PUBLIC_FILE, RECIPIENT_FILE};
use crate::typed_text::{AskPassphrase, normalise_passphrase};
use crate::{key, wrong_key};

/// Sets, changes or removes the passphrase of a key for files, an authority or a group. `choose` gives
/// the new one, or `None` for none, once the old one has been accepted.
///
/// The key gets a new anchor, so the old passphrase opens nothing that is written from now on.
///
/// # Errors
///
/// After [`ErrorKind::Unfinished`] the new passphrase is in force, and after any other the old one.
pub fn change_passphrase(
    directory: impl AsRef<Path>,
    ask: AskPassphrase<'_>,
    choose: impl FnOnce() -> io::Result<Option<String>>,
) -> Result<(), Error> {
    let path = directory.as_ref();
    // A server could not start with a passphrase, and a backup takes its key's.
    if ![RECIPIENT_FILE, AUTHORITY_FILE, PUBLIC_FILE].iter().any(|name| path.join(name).exists()) {
        wrong_key::refuse_all_but_file_keys(path)?;
        return Err(Error::usage(format_args!(
            "{path:?} is not the directory of a key for files, an authority or a group"
        )));
    }
    let mut stored = KeyDirectory::open_with(path, || key::passphrase(path, ask))?;
    stored.unlock();
    let chosen = choose().map_err(|cause| Error::wrapping(ErrorKind::Usage, cause))?;
    let chosen = chosen.map(normalise_passphrase);
    stored.relock()?;
    let protection = chosen.into_iter().fold(Protection::default(), Protection::passphrase);
    stored.protect(&protection).map_err(|error| match error {
        keyfade_vault::Error::OldKeyRemains(_) => Error::new(
            ErrorKind::Unfinished,
            format_args!("the passphrase is changed, but {error}"),
        )
        .caused_by(error),
        error => Error::from(error).and("the passphrase is as before"),
    })
}
