//! A command's input and output, where no name or `-` means the standard one.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use clap::builder::{PathBufValueParser, TypedValueParser};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use keyfade_file::{Envelopes, Output};
use keyfade_identity::Message;
use keyfade_vault::files;
use zeroize::Zeroizing;

use crate::failure::Failure;

/// Smaller files are done before a bar could be read.
const PROGRESS_FROM: u64 = 1 << 30;
const MAX_JOURNAL_LEN: usize = 1 << 30;

pub(crate) fn input(path: Option<&Path>) -> Result<Box<dyn Read>, Failure> {
    let file = files::open(named(path).unwrap_or(files::STDIN.as_ref()))?;
    match file.metadata().map_or(0, |status| status.len()) {
        len if len >= PROGRESS_FROM => {
            let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}")
                .map_err(Failure::other)?;
            Ok(Box::new(
                ProgressBar::new(len)
                    .with_style(style)
                    .with_finish(ProgressFinish::AndClear)
                    .wrap_read(file),
            ))
        }
        _ => Ok(Box::new(file)),
    }
}

/// All of the input, as something to sign or verify.
pub(crate) fn message(path: Option<&Path>) -> Result<Message, Failure> {
    let mut message = Message::default();
    io::copy(&mut io::BufReader::with_capacity(1 << 16, input(path)?), &mut message)
        .map_err(|cause| Failure::other(format_args!("cannot read the input: {cause}")))?;
    Ok(message)
}

/// Writes a whole result.
pub(crate) fn write(mut output: Output, bytes: &[u8]) -> Result<(), Failure> {
    output
        .write_all(bytes)
        .map_err(|cause| Failure::other(format_args!("cannot write the output: {cause}")))?;
    Ok(output.finish(true)?)
}

/// One of several named age or sops files.
pub(crate) fn envelopes(path: &Path) -> Result<Envelopes<'static>, keyfade_file::Error> {
    Envelopes::new(files::open(path)?)
}

pub(crate) fn journal(path: &Path) -> Result<Zeroizing<Vec<u8>>, Failure> {
    Ok(files::read(path, MAX_JOURNAL_LEN)?)
}

/// The paths, with each folder but `except` replaced by the files below it, in order. A folder that
/// cannot be listed, or is reached through a link, stays among the results, and then fails as a file.
pub(crate) fn files_in(paths: &[PathBuf], except: &Path) -> Vec<PathBuf> {
    let mut pending = Vec::from_iter(paths.iter().rev().map(|path| (path.clone(), path.is_dir())));
    let (mut found, except) = (Vec::new(), files::resolved(except));
    while let Some((path, is_folder)) = pending.pop() {
        match is_folder.then(|| entries_of(&path)) {
            Some(Ok(entries)) => pending.extend(
                entries
                    .into_iter()
                    .rev()
                    .filter(|(path, is_folder)| !is_folder || files::resolved(path) != except),
            ),
            Some(Err(_)) if path.ends_with("lost+found") => {}
            Some(Err(cause)) => {
                tracing::error!("cannot list {path:?}: {cause}");
                found.push(path);
            }
            None => found.push(path),
        }
    }
    found
}

/// Each entry, and whether it is a folder. Pipes and devices hold no file, and would stall the command.
fn entries_of(folder: &Path) -> io::Result<Vec<(PathBuf, bool)>> {
    let mut entries = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        if !entry.path().metadata().is_ok_and(|status| !status.is_file() && !status.is_dir()) {
            entries.push((entry.path(), entry.file_type().is_ok_and(|kind| kind.is_dir())));
        }
    }
    entries.sort();
    Ok(entries)
}

pub(crate) fn output(path: Option<&Path>, plaintext: bool) -> Result<Output, Failure> {
    Ok(match named(path) {
        None => Output::stdout(),
        Some(path) if plaintext => Output::private(path),
        Some(path) => Output::shared(path),
    }?)
}

/// The value parser of an `-o` that receives keys.
pub(crate) fn key_path() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| match named(Some(&path)) {
        Some(_) => Ok(path),
        None => Err("keys do not go to standard output; name a file"),
    })
}

fn named(path: Option<&Path>) -> Option<&Path> {
    path.filter(|path| *path != Path::new("-"))
}
