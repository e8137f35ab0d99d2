//! Tells an interrupted creation, which may be started again, from a key that must never be replaced.
//!
//! A marker file is written before anything else. It names the public file, which is written last.
//! While the marker exists without that file, nobody can have encrypted to the key.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

use keyfade_core::Entropy;

use crate::lock::LOCK;
use crate::{Error, files};

const MARKER: &str = "unfinished";
/// What a key directory has before its key file.
const BEFORE_THE_KEY: [&str; 4] = [MARKER, "anchor", "anchor-path", "key.new"];

/// A random number for one directory's creation, by which it recognises an anchor file as its own.
pub(crate) type CreationId = [u8; 16];

/// Refuses a directory that holds anything but the leftovers of an interrupted creation.
pub(crate) fn check_unused(directory: &Path) -> Result<(), Error> {
    let (names, is_interrupted) = (names_in(directory), is_interrupted(directory));
    let has = |name: &str| names.iter().any(|found| found == name);
    if has("key") && (has(LOCK) || has("anchor")) && !is_interrupted {
        return Err(Error::KeyExists(directory.to_owned()));
    }
    let is_harmless = |name: &OsString| {
        let is_leftover =
            BEFORE_THE_KEY.iter().any(|known| name == known) || (is_interrupted && is_late(name));
        name == "lost+found" || name == LOCK || (has(LOCK) && is_leftover)
    };
    names.iter().all(is_harmless).then_some(()).ok_or_else(|| Error::NotEmpty(directory.into()))
}

/// Clears an earlier attempt, and marks the directory. The caller holds the lock.
pub(crate) fn begin(directory: &Path, public_file: &str) -> Result<CreationId, Error> {
    check_unused(directory)?;
    for name in names_in(directory).iter().filter(|name| is_late(name)) {
        files::remove(&directory.join(name))?;
    }
    let path = directory.join(MARKER);
    let id = match read_marker(directory) {
        Some((id, _)) => id,
        None => *Entropy::from_os().map_err(Error::io("write", &path))?.draw(),
    };
    let (file, contents) = (files::open_private(&path)?, [&id, public_file.as_bytes()].concat());
    file.write_all_at(&contents, 0)
        .and_then(|()| file.set_len(contents.len() as u64))
        .and_then(|()| crate::platform::sync(&file))
        .map_err(Error::io("write", &path))?;
    files::sync(directory)?;
    Ok(id)
}

/// Removes the marker, if there is one, once the public file exists.
pub(crate) fn finish(directory: &Path) -> Result<(), Error> {
    let path = directory.join(MARKER);
    if path.exists() { files::remove(&path) } else { Ok(()) }
}

pub(crate) fn is_interrupted(directory: &Path) -> bool {
    read_marker(directory).is_some_and(|(_, public_file)| {
        directory.join(public_file).try_exists().is_ok_and(|exists| !exists)
    })
}

fn read_marker(directory: &Path) -> Option<(CreationId, OsString)> {
    let bytes = files::read(&directory.join(MARKER), 4096).ok()?;
    let (id, name) = bytes.split_first_chunk().filter(|(_, name)| !name.is_empty())?;
    Some((*id, OsStr::from_bytes(name).to_owned()))
}

fn names_in(directory: &Path) -> Vec<OsString> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.file_name()).collect()
}

/// Whether a creation writes this file between the key file and the public file.
fn is_late(name: &OsStr) -> bool {
    match name.to_str() {
        Some("key" | "clock" | "identity.txt" | "journal.txt" | "backups") => true,
        Some("register" | "register.sqlite" | "register.sqlite-journal" | "serial") => true,
        // The temporary name of a file that was being replaced.
        other => other.is_some_and(|name| name.starts_with(".tmp")),
    }
}
