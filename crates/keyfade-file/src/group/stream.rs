//! A group's file. Its header can be too large for age's, so it comes first, on its own.

use std::collections::HashSet;
use std::io::{Read, Write};

use age::armor::Format;
use age::{EncryptError, Encryptor};
use keyfade_broadcast::{DecodeError, SharedSecret};
use keyfade_core::encoding::{HEADER_LEN, Kind, Reader};
use keyfade_stanza::{FileKey, Stanza, group};

use crate::encrypt::write_stream;
use crate::encrypted::{Encrypted, reading, rewritten_as_utf16};
use crate::error::{Error, ErrorKind, Remedy};

/// The longest header of a file: room for `elgamal` to four million users.
pub const MAX_HEADER_LEN: u32 = 128 << 20;

struct Wrapping<'a>(&'a SharedSecret);

pub(super) fn write(
    header: &[u8],
    secret: &SharedSecret,
    input: impl Read,
    mut output: impl Write,
) -> Result<(), Error> {
    let len = check_header_len(header.len() as u64)?;
    let parts = [&Kind::GroupFile.header()[..], &len.to_be_bytes(), header];
    parts.iter().try_for_each(|part| output.write_all(part)).map_err(Error::writing)?;
    let encryptor = Encryptor::with_recipients([&Wrapping(secret) as _].into_iter());
    let encryptor = encryptor.map_err(|error| Error::wrapping(ErrorKind::Local, error))?;
    write_stream(encryptor, Format::Binary, input, output)
}

pub(super) fn read_header(mut input: impl Read) -> Result<Vec<u8>, Error> {
    let mut read = |len: u32| {
        let mut bytes = Vec::new();
        input.by_ref().take(len.into()).read_to_end(&mut bytes).map(|_| bytes).map_err(reading)
    };
    let start = read(HEADER_LEN as u32 + 4)?;
    let len = Reader::open(Kind::GroupFile, &start).and_then(|mut reader| reader.u32());
    let len = len.map_err(|error| match error {
        _ if start.starts_with(b"age-") || start.starts_with(b"-----") => Error::new(
            ErrorKind::NotForKey,
            "the file is not for a group; decrypt it as an age file",
        )
        .with(Remedy::DecryptWithoutGroup),
        _ if keyfade_core::text::is_utf16(&start) => rewritten_as_utf16(),
        DecodeError::WrongKind => Error::damaged("the input is not a group's file"),
        error => Error::wrapping(ErrorKind::Damaged, error).within("cannot decrypt the file"),
    })?;
    read(check_header_len(len.into())?)
}

pub(super) fn read_body(
    secret: &SharedSecret,
    input: impl Read,
    output: impl Write,
) -> Result<(), Error> {
    let file = Encrypted::new(input).map_err(|error| match error.kind() {
        ErrorKind::Local => error,
        _ => Error::damaged("the file is damaged or cut short").caused_by(error),
    })?;
    let file_key = group::unwrap(secret, file.stanzas())?;
    file.decrypt(&file_key, output)
}

impl age::Recipient for Wrapping<'_> {
    fn wrap_file_key(
        &self,
        file_key: &FileKey,
    ) -> Result<(Vec<Stanza>, HashSet<String>), EncryptError> {
        Ok((vec![group::wrap(self.0, file_key)], HashSet::new()))
    }
}

pub(super) fn check_header_len(len: u64) -> Result<u32, Error> {
    let allowed = u32::try_from(len).ok().filter(|&len| len <= MAX_HEADER_LEN);
    allowed.ok_or_else(|| Error::damaged("a file's header is past the limit of 128 MiB"))
}
