mod connections;
mod evidence;
mod files;
mod groups;
mod journal;
mod names;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use keyfade_core::encoding::Kind;
use keyfade_file::{Envelopes, group};
use serde_json::json;

use super::read_server_key;
use crate::failure::Failure;
use crate::report::{Report, printable};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Age or sops files, signatures, journals, or any key, public key or directory that keyfade made
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// For encrypted files, or folders of them: also try this key on each
    #[arg(short, long, value_name = "KEY")]
    identity: Option<PathBuf>,
    /// Fail unless the key can open none of the files
    #[arg(long, requires = "identity")]
    none_opens: bool,
    /// For a journal: show only the entries for this tag
    #[arg(long, value_name = "TEXT", conflicts_with = "none_opens")]
    tag: Option<String>,
    /// Print one JSON object for each file
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(
    Arguments { paths, identity, none_opens, tag, json }: Arguments,
) -> Result<(), Failure> {
    let is_folder = |path: &PathBuf| path.is_dir() && !path.join("key").is_file();
    let is_many = paths.len() > 1 || paths.iter().any(is_folder);
    if let Some(key) = identity.as_ref().filter(|key| none_opens || (is_many && key.is_dir())) {
        return evidence::run(&paths, key, none_opens, json);
    }
    for path in &paths {
        let mut report = Report::default();
        if paths.len() > 1 {
            report.add("file", printable(path), json!({"file": path.to_string_lossy()}));
        }
        describe(&mut report, path, identity.as_deref(), tag.as_deref())?;
        report.print(json)?;
    }
    Ok(())
}

fn describe(
    report: &mut Report,
    path: &Path,
    identity: Option<&Path>,
    tag: Option<&str>,
) -> Result<(), Failure> {
    if tag.is_some() {
        return journal::describe(report, path, identity, tag);
    }
    if path.join("catalog").exists() {
        connections::describe_cluster_server(report, path)?;
    } else if path.join("server.lock").exists() || path.join("server.pub").exists() {
        connections::describe_state(report, path)?;
    } else if path.join(keyfade_file::AUTHORITY_FILE).exists() {
        names::describe_authority(report, &path.join(keyfade_file::AUTHORITY_FILE))?;
    } else if path.join(group::PUBLIC_FILE).exists() {
        groups::describe_group(report, &path.join(group::PUBLIC_FILE))?;
    } else if path.join(keyfade_file::BACKUP_FILE).exists() && !path.join("recipient.txt").exists()
    {
        files::describe_backup(report, path)?;
    } else if path.is_dir() {
        files::describe_key(report, path)?;
    } else {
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
        } else if start.contains("age1") && !start.contains("keyfade-server-") {
            files::describe_recipients(report, path)?;
        } else if !start.contains("keyfade-server-") && !keyfade_core::text::is_utf16(&bytes) {
            return Err(Failure::damaged(format_args!(
                "{path:?} is not a key or an encrypted file; for a part of a key, name its directory"
            )));
        } else {
            connections::describe_server_key(report, &read_server_key(path)?);
        }
    }
    Ok(())
}

/// Enough of a file to tell its kind, and the rest of it.
fn start_of(path: &Path) -> Result<(Vec<u8>, File), Failure> {
    let (mut start, file) = (Vec::new(), keyfade_vault::files::open(path)?);
    let read = (&file).take(1 << 16).read_to_end(&mut start);
    read.map_err(keyfade_vault::Error::io("read", path))?;
    Ok((start, file))
}
