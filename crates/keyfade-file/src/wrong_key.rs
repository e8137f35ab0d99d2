//! Naming a key of the wrong kind is wrong usage. Only one that merely fails to open a file is
//! "not for this key".

use std::path::Path;

use crate::error::{Error, ErrorKind, Remedy};
use crate::file_names::{AUTHORITY_FILE, BACKUP_FILE, PUBLIC_FILE, RECIPIENT_FILE};

/// Refuses an authority's or a group's directory. It looks only at public files, so that nobody is
/// asked for a passphrase in vain.
pub(crate) fn refuse_issuer(directory: &Path) -> Result<(), Error> {
    let has = |name| directory.join(name).exists();
    let (advice, remedy) = match (has(RECIPIENT_FILE), has(AUTHORITY_FILE), has(PUBLIC_FILE)) {
        (false, true, _) => ("an authority; get a member's key from it", Remedy::IssueMemberKey),
        (false, _, true) => ("a group; get a user's key from it", Remedy::IssueUserKey),
        _ => return Ok(()),
    };
    Err(Error::usage(format_args!("{directory:?} is {advice}")).with(remedy))
}

/// Refuses a path that plainly is not the directory of a key that can forget.
pub(crate) fn refuse_all_but_file_keys(path: &Path) -> Result<(), Error> {
    if path.is_file() {
        return Err(Error::usage(format_args!("{path:?} is a file; name the key's directory"))
            .with(Remedy::NameKeyDirectory));
    }
    if path.join(BACKUP_FILE).exists() && !path.join(RECIPIENT_FILE).exists() {
        return Err(Error::usage(format_args!(
            "{path:?} is a backup; restore it before you use it"
        ))
        .with(Remedy::RestoreBackup));
    }
    refuse_issuer(path)
}

/// Turns "not for this key" into wrong usage, for calls that decrypt nothing.
pub(crate) fn as_usage(error: Error) -> Error {
    if error.kind() == ErrorKind::NotForKey { error.reclassified(ErrorKind::Usage) } else { error }
}

pub(crate) fn key_is_no_recipient() -> Error {
    Error::usage("a member's key is not a recipient; encrypt to its name")
        .with(Remedy::EncryptToName)
}
