//! A command's input and output, where no name or `-` means the standard one.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use keyfade_file::{Encrypted, Output};

use crate::failure::Failure;

/// Smaller files are done before a bar could be read.
const PROGRESS_FROM: u64 = 1 << 30;

pub(crate) fn input(path: Option<&Path>) -> Result<Box<dyn Read>, Failure> {
    let Some(path) = named(path) else { return Ok(Box::new(io::stdin())) };
    let file = File::open(path).map_err(keyfade_store::Error::io("read", path))?;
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

/// The header of one of several named files.
pub(crate) fn encrypted(path: &Path) -> Result<Encrypted<File>, Failure> {
    let file = File::open(path).map_err(keyfade_store::Error::io("read", path))?;
    Encrypted::new(file).map_err(|error| Failure::from(error).in_file(path))
}

pub(crate) fn output(path: Option<&Path>, plaintext: bool) -> Result<Output, Failure> {
    Ok(match named(path) {
        None => Output::stdout(),
        Some(path) if plaintext => Output::private(path),
        Some(path) => Output::shared(path),
    }?)
}

fn named(path: Option<&Path>) -> Option<&Path> {
    path.filter(|path| *path != Path::new("-"))
}
