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

/// The paths, with each folder replaced by the files below it, in order. Folders that are reached
/// through a link are not entered, and so stay among the results, to be refused.
pub(crate) fn files_in(paths: &[PathBuf], except: Option<&Path>) -> Result<Vec<PathBuf>, Failure> {
    let except = except.and_then(|path| path.metadata().ok());
    let (mut found, mut pending) =
        (Vec::new(), Vec::from_iter(paths.iter().rev().map(|it| (it.clone(), it.is_dir()))));
    while let Some((path, is_folder)) = pending.pop() {
        if !is_folder {
            found.push(path);
            continue;
        }
        let list = || {
            let mut entries = Vec::new();
            for entry in path.read_dir()? {
                let entry = entry?;
                let status = entry.metadata()?;
                // A pipe would stall the command, and a `.tmp` file is still being written.
                let is_wanted = (status.is_file() || status.is_dir() || status.is_symlink())
                    && !entry.file_name().as_encoded_bytes().starts_with(b".tmp")
                    && !except.as_ref().is_some_and(|except| files::is_same(except, &status));
                entries.extend(is_wanted.then(|| (entry.path(), status.is_dir())));
            }
            Ok(entries)
        };
        let mut entries = list().map_err(keyfade_vault::Error::io("list", &path))?;
        entries.sort();
        pending.extend(entries.into_iter().rev());
    }
    Ok(found)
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
