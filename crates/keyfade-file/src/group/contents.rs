//! The plaintexts of a trace's queries.
//!
//! Nothing is added to them, since a decoder could refuse whatever bears a marker. A content that the
//! decoder could guess from earlier ones is never used: returning it would not show that it decrypts.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fmt, fs};

use keyfade_broadcast::{Entropy, OutOfContent};
use keyfade_core::hash;
use keyfade_vault::files;

use crate::error::{Error, entropy};

const MAX_LEN: usize = 64 << 20;
const MIN_LEN: usize = 16;
/// A content must differ from the one before it over this many bytes, which a counter does not.
const MIN_NEW_LEN: usize = 8;
/// Those bytes must have this many different values, which padding does not.
const MIN_NEW_VALUES: usize = 4;
/// How many guessable contents in a row a generator may write.
const MAX_ATTEMPTS: usize = 10;
/// Random text is drawn from one of these. The smallest gives the shortest text over 128 bits.
const ALPHABETS: [&[u8]; 4] = [
    b"eeettaaooiinnsshhrdlcumwfgypbvk      .\n",
    b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/",
    b"0123456789012345678901234567890123456789,,,,.-: \n",
    b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLM0123456789{}[]<>()=:;,/\"  \n",
];

pub(super) struct Contents {
    source: Source,
    /// The hash of each content so far.
    used: HashSet<[u8; 32]>,
    previous: Vec<u8>,
}

#[derive(Debug)]
enum Source {
    Random,
    /// The files that are left, in random order.
    Samples(Vec<PathBuf>),
    Generator(OsString),
}

impl Contents {
    pub(super) fn random() -> Self {
        Self::new(Source::Random)
    }

    pub(super) fn samples(directory: &Path) -> Result<Self, Error> {
        let list = || fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect();
        let paths: io::Result<Vec<_>> = list();
        let mut paths = paths.map_err(keyfade_vault::Error::io("list", directory))?;
        paths.retain(|path| path.is_file());
        let mut entropy = entropy()?;
        paths.sort_by_cached_key(|_| *entropy.draw::<16>());
        Ok(Self::new(Source::Samples(paths)))
    }

    pub(super) fn generator(command: OsString) -> Self {
        Self::new(Source::Generator(command))
    }

    /// The next content. When the samples are used up, the error holds [`OutOfContent`].
    pub(super) fn draw(&mut self) -> io::Result<&[u8]> {
        for attempt in 0.. {
            let content = match &mut self.source {
                Source::Random => random(Entropy::from_os()?),
                Source::Samples(paths) => {
                    let path = paths.pop().ok_or_else(|| io::Error::other(OutOfContent))?;
                    files::read(&path, MAX_LEN).map_err(io::Error::other)?.to_vec()
                }
                Source::Generator(_) if attempt == MAX_ATTEMPTS => break,
                Source::Generator(command) => generate(command)?,
            };
            if is_new(&content, &self.previous)
                && self.used.insert(hash::short("trace-content", &[&content]))
            {
                self.previous = content;
                return Ok(&self.previous);
            }
        }
        Err(io::Error::other(format!(
            "a decoder could guess the generator's output: each must have {MIN_LEN} bytes or more, \
             never repeat, and differ from the last in more than a counter"
        )))
    }

    fn new(source: Source) -> Self {
        Self { source, used: HashSet::new(), previous: Vec::new() }
    }
}

impl fmt::Debug for Contents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}

/// Whether the content is long enough, and has a varied part that `previous` lacks. This catches the
/// usual mistakes, and the tracer's control queries catch a decoder that guesses anything else.
fn is_new(content: &[u8], previous: &[u8]) -> bool {
    let start = content.iter().zip(previous).take_while(|(a, b)| a == b).count();
    let ends = content[start..].iter().rev().zip(previous[start..].iter().rev());
    let new = &content[start..content.len() - ends.take_while(|(a, b)| a == b).count()];
    let mut values = HashSet::new();
    content.len() >= MIN_LEN
        && new.len() >= MIN_NEW_LEN
        && new.iter().any(|byte| values.insert(byte) && values.len() == MIN_NEW_VALUES)
}

/// From 64 bytes to 64 KiB of text, or one time in eight of binary data.
fn random(mut entropy: Entropy) -> Vec<u8> {
    let [shape, scale, high, low] = *entropy.draw::<4>();
    let least = 64 << (scale % 10);
    let len = least + usize::from(u16::from_be_bytes([high, low])) % least;
    let bytes = std::iter::repeat_with(|| *entropy.draw::<64>()).flatten().take(len);
    if shape < 32 {
        return bytes.collect();
    }
    let alphabet = ALPHABETS[usize::from(shape) % ALPHABETS.len()];
    bytes.map(|byte| alphabet[usize::from(byte) % alphabet.len()]).collect()
}

fn generate(command: &OsStr) -> io::Result<Vec<u8>> {
    let mut shell = Command::new("sh");
    shell.arg("-c").arg(command).env_remove("KEYFADE_PASSPHRASE_FILE");
    let mut child = shell.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    let (output, mut content) = (child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?, Vec::new());
    let read = output.take(MAX_LEN as u64 + 1).read_to_end(&mut content);
    if content.len() > MAX_LEN {
        child.kill().and_then(|()| child.wait())?;
        return Err(io::Error::other("the generator's output is past the limit of 64 MiB"));
    }
    match child.wait()? {
        status if status.success() => read.map(|_| content),
        status => Err(io::Error::other(format!("the generator failed ({status})"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_contents_share_no_length_start_or_end() {
        let contents: Vec<_> =
            (0..64).map(|seed| random(Entropy::from_seed(&[seed; 32]))).collect();
        let count =
            |part: fn(&Vec<u8>) -> usize| HashSet::<_>::from_iter(contents.iter().map(part)).len();
        assert!(count(Vec::len) > 50);
        assert!(count(|content| content[0].into()) > 20);
        assert!(count(|content| content[content.len() - 1].into()) > 20);
        assert_eq!(count(|content| content.is_ascii().into()), 2);
    }

    #[test]
    fn short_repeated_counted_and_padded_contents_are_not_new() {
        let previous = b"The match of day 1999, in full";
        assert!(is_new(b"The match of Ely against Diss, in full", previous));
        assert!(!is_new(&[0; 5000], &[0; 100]));
        for content in
            ["", "x7Gq93kLp", "The match of day 1999, in full", "The match of day 2000, in full"]
        {
            assert!(!is_new(content.as_bytes(), previous), "{content}");
        }
    }
}
