//! What `-i` can name: a key directory, or an age identities file, where a line may point to one.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use keyfade_core::DecodeError;
use keyfade_core::encoding::{Kind, Reader};
use keyfade_store::files;
use zeroize::Zeroizing;

use crate::{Error, Recipient, typed_text};

pub(crate) const FILE_NAME: &str = "identity.txt";
const LABEL: &str = "age-plugin-keyfade-";

pub(crate) enum Identity {
    /// A canonical path.
    Directory(PathBuf),
    /// One of age's own, with its recipient.
    Age(Box<dyn age::Identity>, String),
}

pub(crate) fn load(path: &Path) -> Result<Vec<Identity>, Error> {
    if path.is_dir() {
        return Ok(vec![Identity::Directory(canonical(path)?)]);
    }
    let place = |error: Error| error.within(format_args!("{path:?}"));
    let file = files::read(path, typed_text::MAX_FILE_LEN)?;
    if Kind::KeyFile.labels(&file) {
        return Err(place(Error::usage("name the key's directory, not this file in it")));
    }
    let parse_line = |(number, line): (usize, Zeroizing<String>)| {
        // The line may be a secret, so no message shows it.
        parse(&line).map_err(|error| error.within(format_args!("line {number}")))
    };
    let identities =
        typed_text::lines(&file).and_then(|lines| lines.into_iter().map(parse_line).collect());
    match identities.map_err(place)? {
        none if Vec::is_empty(&none) => Err(place(Error::damaged("it holds no identity"))),
        identities => Ok(identities),
    }
}

pub(crate) fn parse(line: &str) -> Result<Identity, Error> {
    let upper = Zeroizing::new(line.to_ascii_uppercase());
    if let Ok(identity) = upper.parse::<age::x25519::Identity>() {
        let recipient = identity.to_public().to_string();
        return Ok(Identity::Age(Box::new(identity), recipient));
    }
    if let Ok(identity) = upper.parse::<age::pq::Identity>() {
        let recipient = identity.to_public().to_string();
        return Ok(Identity::Age(Box::new(identity), recipient));
    }
    if upper.starts_with("AGE1") {
        return Err(Error::usage("that is a recipient, which is public; name the key's directory"));
    }
    if !is_meant_by(line) {
        return Err(Error::damaged(
            "it is neither a keyfade identity nor an unencrypted X25519 or ML-KEM identity of age",
        ));
    }
    let decode = || {
        let bytes = typed_text::from_bech32(LABEL, line)?;
        Ok(PathBuf::from(OsStr::from_bytes(Reader::open(Kind::IdentityPath, &bytes)?.rest())))
    };
    let path = decode().map_err(|error: DecodeError| Error::damaged(error))?;
    canonical(&path).map(Identity::Directory)
}

pub(crate) fn is_meant_by(line: &str) -> bool {
    line.get(..LABEL.len()).is_some_and(|start| start.eq_ignore_ascii_case(LABEL))
}

/// The contents of `identity.txt`. The key changes, so age is given only its place.
pub(crate) fn file_for(directory: &Path, recipient: &Recipient) -> Result<String, Error> {
    let bytes =
        [&Kind::IdentityPath.header(), canonical(directory)?.as_os_str().as_bytes()].concat();
    Ok(format!(
        "# recipient: {recipient}\n{}\n",
        typed_text::to_bech32(LABEL, &bytes).to_ascii_uppercase()
    ))
}

fn canonical(path: &Path) -> Result<PathBuf, Error> {
    Ok(path.canonicalize().map_err(keyfade_store::Error::io("find the key", path))?)
}
