//! The paths that name keys: a key directory, or an age identities file. A line of that file may
//! point to a key directory, or hold a key from an authority.

use std::ffi::OsStr;
use std::iter::once;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use keyfade_core::DecodeError;
use keyfade_core::encoding::{Kind, Reader};
use keyfade_identity::Address;
use keyfade_stanza::bech32;
use keyfade_vault::files;
use zeroize::Zeroizing;

use crate::error::{Error, ErrorKind, undecodable};
use crate::recipient::Recipient;
use crate::{ssh, typed_text};

pub(crate) const LABEL: &str = "age-plugin-keyfade-";
/// About 7,000 periods' keys.
pub(crate) const MAX_FILE_LEN: usize = 64 << 20;

pub(crate) enum Identity {
    /// A canonical path.
    Directory(PathBuf),
    /// A period key or a signer.
    Member(Issued),
    /// One of age's own, with its recipient.
    Age(Box<dyn age::Identity>, String),
    Ssh(Box<ssh::PrivateKey>),
}

/// One line of a member's key file: an encoded period key or signer, and its address.
pub(crate) struct Issued(pub(crate) Address, pub(crate) Zeroizing<Vec<u8>>);

impl Issued {
    fn new(bytes: Zeroizing<Vec<u8>>) -> Result<Self, DecodeError> {
        if !Kind::PeriodKey.labels(&bytes) && !Kind::Signer.labels(&bytes) {
            return Err(DecodeError::WrongKind);
        }
        Ok(Self(Address::of(&bytes)?, bytes))
    }
}

/// Every identity at `path`, unless one cannot be used.
pub(crate) fn load(path: &Path) -> Result<Vec<Identity>, Error> {
    load_each(path).collect()
}

/// Each identity at `path`, or why it cannot be used.
pub(crate) fn load_each(path: &Path) -> Box<dyn Iterator<Item = Result<Identity, Error>> + '_> {
    if path.is_dir() {
        return Box::new(once(canonical(path).map(Identity::Directory)));
    }
    // The line may be a secret, so no message shows it.
    let parse_line = move |(number, line): (usize, Zeroizing<String>)| {
        parse(&line).map_err(|error| error.within(format_args!("{path:?}: line {number}")))
    };
    match lines(path) {
        Ok(lines) if lines.iter().any(|(_, line)| ssh::PrivateKey::starts_with(line)) => {
            let key = ssh::PrivateKey::new(path, &Vec::from_iter(lines.iter().map(|it| &**it.1)));
            Box::new(once(key.map(|key| Identity::Ssh(key.into())).map_err(|it| it.in_file(path))))
        }
        Ok(lines) => Box::new(lines.into_iter().map(parse_line)),
        Err(error) => Box::new(once(Err(error))),
    }
}

fn lines(path: &Path) -> Result<Vec<(usize, Zeroizing<String>)>, Error> {
    let place = |error: Error| error.in_file(path);
    let file = files::read(path, MAX_FILE_LEN)?;
    if Kind::KeyFile.labels(&file) {
        return Err(place(Error::usage("name the key's directory, not this file in it")));
    }
    if Kind::GroupUserKey.labels(&file) {
        return Err(Error::new(
            ErrorKind::NotForKey,
            format_args!("{path:?} is a group's key, and opens only that group's files"),
        ));
    }
    let lines = Some(typed_text::lines(&file).map_err(place)?).filter(|lines| !lines.is_empty());
    lines.ok_or_else(|| place(Error::damaged("it holds no identity")))
}

pub(crate) fn parse(line: &str) -> Result<Identity, Error> {
    if is_meant_by(line) {
        return parse_ours(line);
    }
    let upper = Zeroizing::new(line.to_ascii_uppercase());
    if let Ok(identity) = upper.parse::<age::x25519::Identity>() {
        let recipient = identity.to_public().to_string();
        return Ok(Identity::Age(Box::new(identity), recipient));
    }
    if let Ok(identity) = upper.parse::<age::pq::Identity>() {
        let recipient = identity.to_public().to_string();
        return Ok(Identity::Age(Box::new(identity), recipient));
    }
    if keyfade_core::typed::ssh_key(line).is_some() {
        return Err(Error::usage("that is an SSH public key; name the private key's file"));
    }
    if upper.starts_with("AGE1") {
        return Err(Error::usage("that is a recipient, which is public; name the key's directory"));
    }
    Err(Error::damaged(
        "it is neither a keyfade identity nor an unencrypted X25519 or ML-KEM identity of age",
    ))
}

fn parse_ours(line: &str) -> Result<Identity, Error> {
    let bytes = bech32::decode(LABEL, line).map_err(undecodable)?;
    if !Kind::IdentityPath.labels(&bytes) {
        return Issued::new(bytes).map(Identity::Member).map_err(undecodable);
    }
    let path = Reader::open(Kind::IdentityPath, &bytes).map_err(undecodable)?.rest();
    canonical(OsStr::from_bytes(path).as_ref()).map(Identity::Directory)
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
        bech32::encode(LABEL, &bytes).to_ascii_uppercase()
    ))
}

fn canonical(path: &Path) -> Result<PathBuf, Error> {
    Ok(path.canonicalize().map_err(keyfade_vault::Error::io("find the key", path))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_of_version_1_still_reads() {
        let read = parse("AGE-PLUGIN-KEYFADE-1DDNRYQGP9UXCAKPX");
        assert!(matches!(read, Ok(Identity::Directory(path)) if path == Path::new("/")));
    }
}
