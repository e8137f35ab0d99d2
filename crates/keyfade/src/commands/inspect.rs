mod connections;
mod files;
mod groups;
mod names;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use keyfade_core::encoding::Kind;
use keyfade_file::{Encrypted, group};

use super::read_server_key;
use crate::failure::Failure;
use crate::report::Report;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// An encrypted file, a signature, or any key, public key or directory that keyfade made
    path: PathBuf,
    /// For an encrypted file: also say whether this key can still read it, and until when
    #[arg(short, long, value_name = "KEY")]
    identity: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(Arguments { path, identity, json }: Arguments) -> Result<(), Failure> {
    let mut report = Report::default();
    if path.join("catalog").exists() {
        connections::describe_cluster_server(&mut report, &path)?;
    } else if path.join("server.lock").exists() || path.join("server.pub").exists() {
        connections::describe_state(&mut report, &path)?;
    } else if path.join(keyfade_file::AUTHORITY_FILE).exists() {
        names::describe_authority(&mut report, &path.join(keyfade_file::AUTHORITY_FILE))?;
    } else if path.join(group::PUBLIC_FILE).exists() {
        groups::describe_group(&mut report, &path.join(group::PUBLIC_FILE))?;
    } else if path.is_dir() {
        files::describe_key(&mut report, &path)?;
    } else {
        let (bytes, rest) = start_of(&path)?;
        let whole = bytes.as_slice().chain(rest);
        let start = String::from_utf8_lossy(&bytes).to_ascii_lowercase();
        let is_age = start.contains("age-encryption.org/") || start.contains("-----begin age");
        if Kind::GroupFile.labels(&bytes) {
            groups::describe_file(&mut report, whole, identity.as_deref())?;
        } else if is_age {
            let file =
                Encrypted::new(whole).map_err(|error| Failure::from(error).in_file(&path))?;
            files::describe_file(&mut report, file, identity.as_deref())?;
        } else if !path.is_file() {
            return Err(Failure::usage(format_args!(
                "only an encrypted file can be inspected from a pipe; save {path:?} as a file"
            )));
        } else if Kind::GroupPublicKey.labels(&bytes) {
            groups::describe_group(&mut report, &path)?;
        } else if Kind::GroupUserKey.labels(&bytes) {
            groups::describe_user_key(&mut report, &path)?;
        } else if start.contains("age-plugin-keyfade-") {
            names::describe_member_keys(&mut report, &path)?;
        } else if start.contains("keyfade-authority-") {
            names::describe_authority(&mut report, &path)?;
        } else if start.contains("keyfade-signature-") {
            names::describe_signature(&mut report, &path)?;
        } else if start.contains("age1") && !start.contains("keyfade-server-") {
            files::describe_recipients(&mut report, &path)?;
        } else if !start.contains("keyfade-server-") && !keyfade_core::text::is_utf16(&bytes) {
            return Err(Failure::damaged(format_args!(
                "{path:?} is not a key or an encrypted file; for a part of a key, name its directory"
            )));
        } else {
            connections::describe_server_key(&mut report, &read_server_key(&path)?);
        }
    }
    report.print(json)
}

/// Enough of a file to tell its kind, and the rest of it.
fn start_of(path: &Path) -> Result<(Vec<u8>, File), Failure> {
    let (mut start, file) = (Vec::new(), keyfade_vault::files::open(path)?);
    let read = (&file).take(1 << 16).read_to_end(&mut start);
    read.map_err(keyfade_vault::Error::io("read", path))?;
    Ok((start, file))
}
