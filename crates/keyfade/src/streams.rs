//! A command's input and output, where no name or `-` means the standard one.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use clap::builder::{PathBufValueParser, TypedValueParser};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use keyfade_file::{Encrypted, Output};
use keyfade_identity::Message;
use keyfade_vault::files;

use crate::failure::Failure;

/// Smaller files are done before a bar could be read.
const PROGRESS_FROM: u64 = 1 << 30;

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
    Ok(output.finish(false)?)
}

/// The header of one of several named files.
pub(crate) fn encrypted(path: &Path) -> Result<Encrypted<File>, Failure> {
    Encrypted::new(files::open(path)?).map_err(|error| Failure::from(error).in_file(path))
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
