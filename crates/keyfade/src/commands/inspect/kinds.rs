//! Tells what a path holds, among the things that the file commands make.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use keyfade_core::encoding::Kind;
use keyfade_file::{Envelopes, group};

use super::{files, groups, journal, names};
use crate::failure::Failure;
use crate::report::Report;

/// Returns `false`, with nothing reported, if the path may hold a server's key.
pub(super) fn describe(
    report: &mut Report,
    path: &Path,
    identity: Option<&Path>,
) -> Result<bool, Failure> {
    if path.is_dir() {
        return describe_directory(report, path).map(|()| true);
    }
    let (bytes, rest) = start_of(path)?;
    let whole = bytes.as_slice().chain(rest);
    let start = String::from_utf8_lossy(&bytes).to_ascii_lowercase();
    let is_age = ["age-encryption.org/", "-----begin age", "enc[aes256_gcm,"]
        .iter()
        .any(|mark| start.contains(mark));
    if Kind::GroupFile.labels(&bytes) {
        groups::describe_file(report, whole, identity)?;
    } else if is_age {
        let file = Envelopes::new(whole).map_err(|error| Failure::from(error).in_file(path))?;
        files::describe_file(report, file, identity)?;
    } else if !path.is_file() {
        return Err(Failure::usage(format_args!(
            "only an encrypted file can be inspected from a pipe; save {path:?} as a file"
        )));
    } else if Kind::GroupPublicKey.labels(&bytes) {
        groups::describe_group(report, path)?;
    } else if Kind::GroupUserKey.labels(&bytes) {
        groups::describe_user_key(report, path)?;
    } else if start.contains("# keyfade journal") || start.contains("keyfade-forgot-") {
        journal::describe(report, path, identity, None)?;
    } else if start.contains("age-plugin-keyfade-") {
        names::describe_member_keys(report, path)?;
    } else if start.contains("keyfade-authority-") {
        names::describe_authority(report, path)?;
    } else if start.contains("keyfade-signature-") {
        names::describe_signature(report, path)?;
    } else if start.contains("keyfade-server-") || keyfade_core::text::is_utf16(&bytes) {
        return Ok(false);
    } else if start.contains("age1") {
        files::describe_recipients(report, path)?;
    } else {
        return Err(Failure::damaged(format_args!(
            "{path:?} is not a key or an encrypted file; for a part of a key, name its directory"
        )));
    }
    Ok(true)
}

fn describe_directory(report: &mut Report, path: &Path) -> Result<(), Failure> {
    let has = |name| path.join(name).exists();
    if has(keyfade_file::AUTHORITY_FILE) {
        names::describe_authority(report, &path.join(keyfade_file::AUTHORITY_FILE))
    } else if has(group::PUBLIC_FILE) {
        groups::describe_group(report, &path.join(group::PUBLIC_FILE))
    } else if has(keyfade_file::BACKUP_FILE) && !has("recipient.txt") {
        files::describe_backup(report, path)
    } else {
        files::describe_key(report, path)
    }
}

/// Enough of a file to tell its kind, and the rest of it.
fn start_of(path: &Path) -> Result<(Vec<u8>, File), Failure> {
    let (mut start, file) = (Vec::new(), keyfade_vault::files::open(path)?);
    let read = (&file).take(1 << 16).read_to_end(&mut start);
    read.map_err(keyfade_vault::Error::io("read", path))?;
    Ok((start, file))
}
