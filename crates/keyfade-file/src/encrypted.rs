//! Reading an age file: its header first, under a limit, and its payload as a stream.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fmt;
use std::io::{self, BufRead, BufReader, Chain, Cursor, Read, Write};

use age::armor::ArmoredReader;
use age::{DecryptError, Decryptor};
use age_core::format::{FileKey, Stanza};
use age_core::secrecy::ExposeSecret;
use data_encoding::HEXLOWER;
use keyfade_core::encoding::Kind;
use keyfade_identity::Address;
use keyfade_stanza::{FileLabel, Opened, is_grease, is_keyfade, name};
use sha2::{Digest, Sha512};
use zeroize::Zeroizing;

use crate::error::{Error, ErrorKind, Remedy};
use crate::key_state::KeyState;
use crate::recipient::Recipient;

/// The limits of age itself.
const MAX_HEADER_LEN: usize = 2 << 20;
const MAX_STANZAS: usize = 1024;
const BODY_COLUMNS: usize = 64;
/// Enough of a file for [`check_start`].
pub(crate) const START_LEN: u64 = 1024;
/// An age chunk.
const BUFFER_LEN: usize = 64 << 10;

/// The hash of all of a file after its header, with any armor removed.
pub(crate) type PayloadHash = [u8; 32];

type Source<R> = Chain<Cursor<Vec<u8>>, R>;

/// `ArmoredReader` passes binary files too, but copies every byte once more.
enum Body<R> {
    Binary(BufReader<Source<R>>),
    Armored(Box<ArmoredReader<BufReader<ShortLines<Source<R>>>>>),
}

impl<R: Read> Body<R> {
    fn reader(&mut self) -> &mut dyn BufRead {
        match self {
            Self::Binary(reader) => reader,
            Self::Armored(reader) => reader,
        }
    }
}

/// An age file, binary or armored, whose header has been read. Nothing is authenticated yet.
pub struct Encrypted<R> {
    header: Vec<u8>,
    stanzas: Vec<Stanza>,
    body: Body<R>,
}

impl<R: Read> Encrypted<R> {
    /// Reads the header. One of over 2 MiB or 1,024 stanzas is refused before it is parsed.
    pub fn new(mut input: R) -> Result<Self, Error> {
        let mut start = Vec::new();
        input.by_ref().take(START_LEN).read_to_end(&mut start).map_err(reading)?;
        let skipped = start.len() - check_start(&start)?.len();
        start.drain(..skipped);
        let (is_armored, source) = (start.starts_with(b"-"), Cursor::new(start).chain(input));
        let mut body = match is_armored {
            true => {
                Body::Armored(Box::new(ArmoredReader::new(ShortLines { input: source, run: 0 })))
            }
            false => Body::Binary(BufReader::new(source)),
        };

        let header = read_header(body.reader())?;

        // The parser shows stanzas only to an identity.
        let collector = Collector::default();
        let parser =
            Decryptor::new_buffered(WholeHeader::new(&header, &[0; 16][..])).map_err(decrypting)?;
        let _ = parser.decrypt([&collector as _].into_iter());
        Ok(Self { header, stanzas: collector.0.take(), body })
    }

    /// The keyfade recipients that it names.
    pub fn labels(&self) -> Vec<FileLabel> {
        self.stanzas.iter().filter_map(|stanza| FileLabel::of(stanza)?.ok()).collect()
    }

    /// The identities that it names.
    pub fn addresses(&self) -> Vec<Address> {
        self.stanzas.iter().filter_map(|stanza| name::address(stanza)?.ok()).collect()
    }

    /// The types of its other recipients, such as `X25519`. Those never forget.
    pub fn other_recipients(&self) -> Vec<&str> {
        let others = self.stanzas.iter().filter(|stanza| !is_keyfade(stanza));
        others.filter(|stanza| !is_grease(stanza)).map(|stanza| &*stanza.tag).collect()
    }

    /// Whether it was made with a passphrase, and so for no key.
    pub fn needs_passphrase(&self) -> bool {
        self.other_recipients() == ["scrypt"]
    }

    /// Names who else may open it once these keys have forgotten it, in a clause for a message.
    pub fn other_readers<'a>(
        &self,
        forgotten_by: impl IntoIterator<Item = &'a Recipient>,
    ) -> Option<String> {
        readers_clause(self.readers(forgotten_by))
    }

    pub(crate) fn readers<'a>(
        &self,
        forgotten_by: impl IntoIterator<Item = &'a Recipient>,
    ) -> BTreeSet<String> {
        let known = Vec::from_iter(forgotten_by.into_iter().map(Recipient::key_id));
        let keys = self.labels().into_iter().map(|label| label.key_id());
        let keys = keys.filter(|id| !known.contains(id));
        let keys = keys.map(|id| format!("the keyfade key {}", HEXLOWER.encode(&id)));
        let names = self.addresses().into_iter();
        let names = names.map(|to| format!("the name {:?} and its authority", to.identity()));
        let plain = self.other_recipients().into_iter();
        let plain =
            plain.map(|kind| format!("a plain age recipient ({kind}), which never forgets"));
        keys.chain(names).chain(plain).collect()
    }

    pub(crate) fn stanzas(&self) -> &[Stanza] {
        &self.stanzas
    }

    /// The stanzas that `key` opens and that really belong to this file.
    pub(crate) fn authenticate(&self, key: &KeyState) -> Result<Vec<Opened>, Error> {
        let mut opened = key.unwrap(&self.stanzas)?;
        let file_key = self.own_key(opened.iter().map(|stanza| &stanza.file_key))?;
        opened.retain(|stanza| stanza.carries(&file_key));
        Ok(opened)
    }

    /// The candidate that passes the header's MAC. A stanza that was copied from another file also
    /// opens, but gives that file's key. Puncturing on it would make the other file unreadable.
    pub(crate) fn own_key<'a>(
        &self,
        mut candidates: impl Iterator<Item = &'a FileKey>,
    ) -> Result<FileKey, Error> {
        let passes = |key: &&FileKey| {
            let parser = Decryptor::new_buffered(WholeHeader::new(&self.header, &[0; 16][..]));
            parser.and_then(|parser| parser.decrypt([&Known(key) as _].into_iter())).is_ok()
        };
        candidates.find(passes).map(duplicate).ok_or_else(|| decrypting(DecryptError::InvalidMac))
    }

    /// Streams the plaintext. Each chunk is authenticated before it is written.
    pub(crate) fn decrypt(mut self, file_key: &FileKey, output: impl Write) -> Result<(), Error> {
        decrypt(&self.header, self.body.reader(), file_key, output)
    }

    /// Like [`Self::decrypt`], for a file that is to be forgotten. It gives the stanzas back.
    pub(crate) fn decrypt_and_hash(
        mut self,
        file_key: &FileKey,
        output: impl Write,
    ) -> Result<(Vec<Stanza>, PayloadHash), Error> {
        let mut payload = Hashing::new(self.body.reader());
        decrypt(&self.header, &mut payload, file_key, output)?;
        Ok((self.stanzas, payload.finish()))
    }

    /// Refines `refusal` by whether this payload is among those that were `read` under its header.
    pub(crate) fn compare_with(mut self, read: &[PayloadHash], refusal: Error) -> Error {
        if read.is_empty() {
            return refusal;
        }
        let mut payload = Hashing::new(self.body.reader());
        match copy(&mut payload, io::sink(), reading) {
            Ok(()) => compare_payload(refusal, payload.finish(), read),
            Err(error) => error,
        }
    }
}

pub(crate) fn readers_clause(readers: BTreeSet<String>) -> Option<String> {
    let readers = Vec::from_iter(readers);
    (!readers.is_empty()).then(|| format!("it may still open for {}", readers.join("; ")))
}

fn decrypt(
    header: &[u8],
    payload: impl Read,
    file_key: &FileKey,
    output: impl Write,
) -> Result<(), Error> {
    let plaintext = Decryptor::new_buffered(WholeHeader::new(header, payload))
        .and_then(|parser| parser.decrypt([&Known(file_key) as _].into_iter()));
    copy(plaintext.map_err(decrypting)?, output, reading)
}

/// Hashes the payload as it is read.
struct Hashing<R>(R, Sha512);

impl<R> Hashing<R> {
    fn new(payload: R) -> Self {
        Self(payload, Sha512::new_with_prefix(b"keyfade/1/payload"))
    }

    fn finish(self) -> PayloadHash {
        let digest = self.1.finalize();
        std::array::from_fn(|i| digest[i])
    }
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&len| self.1.update(&buffer[..len]))
    }
}

impl<R> fmt::Debug for Encrypted<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Encrypted").field("stanzas", &self.stanzas.len()).finish_non_exhaustive()
    }
}

/// Copies a stream, keeping the two sides' errors apart.
pub(crate) fn copy(
    mut input: impl Read,
    mut output: impl Write,
    reading: fn(io::Error) -> Error,
) -> Result<(), Error> {
    let mut buffer = Zeroizing::new(vec![0; BUFFER_LEN]);
    loop {
        match input.read(&mut buffer) {
            Ok(0) => return output.flush().map_err(Error::writing),
            Ok(len) => output.write_all(&buffer[..len]).map_err(Error::writing)?,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(reading(error)),
        }
    }
}

/// The header's bytes, through its MAC line.
fn read_header(mut input: impl BufRead) -> Result<Vec<u8>, Error> {
    let (mut header, mut stanza_count, mut in_stanza) = (Vec::new(), 0, false);
    loop {
        let line_start = header.len();
        let room = (MAX_HEADER_LEN + 1 - line_start) as u64;
        input.by_ref().take(room).read_until(b'\n', &mut header).map_err(reading)?;
        let line = &header[line_start..];
        let (starts_stanza, ends_header) = (line.starts_with(b"->"), line.starts_with(b"---"));
        stanza_count += usize::from(starts_stanza);
        if header.len() > MAX_HEADER_LEN || stanza_count > MAX_STANZAS {
            return Err(Error::damaged(
                "the file's header is past the limit of 2 MiB or 1,024 stanzas",
            ));
        }
        // The format ends each stanza with a short line. The `age` crate would let that pass.
        if in_stanza && (starts_stanza || ends_header) {
            return Err(decrypting(DecryptError::InvalidHeader));
        }
        if ends_header || line.is_empty() {
            return Ok(header);
        }
        in_stanza = starts_stanza || line.len() > BODY_COLUMNS;
    }
}

/// Returns the start of the file without any space or byte-order mark before its armor. If it is
/// not an age file, the error names the likely cause.
pub(crate) fn check_start(start: &[u8]) -> Result<&[u8], Error> {
    let text = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).trim_ascii_start();
    let damaged = |problem| Error::damaged(format_args!("cannot decrypt the input: {problem}"));
    if text.starts_with(b"-----BEGIN AGE") {
        Ok(text)
    } else if keyfade_core::text::is_utf16(start) {
        Err(rewritten_as_utf16())
    } else if text.starts_with(b"age-encryption.org/v1\r") {
        let problem =
            "its line ends were rewritten as text; transfer it as binary, or make it with armor";
        Err(damaged(problem).with(Remedy::UseArmor))
    } else if start.starts_with(b"age-encryption.org/") {
        Ok(start)
    } else if Kind::GroupFile.labels(start) {
        let problem = "the file is for a group; open it with the group's public key";
        Err(Error::usage(problem).with(Remedy::DecryptWithGroup))
    } else if start.is_empty() {
        Err(damaged("it is empty"))
    } else {
        Err(damaged("it is not an age file"))
    }
}

pub(crate) fn rewritten_as_utf16() -> Error {
    Error::damaged(
        "cannot decrypt the input: it was rewritten as UTF-16, as by Windows PowerShell's `>`; make \
         it again, straight to a file",
    )
    .with(Remedy::WriteToFile)
}

/// What the journal keeps of a payload that was authenticated, and whose plaintext went nowhere.
pub(crate) fn unread(payload: &PayloadHash) -> PayloadHash {
    keyfade_core::hash::short("unread-payload", &[payload])
}

/// Adds to the `refusal` of a forgotten file whether its payload is one of those that the key has
/// `read` under the same header.
pub(crate) fn compare_payload(refusal: Error, payload: PayloadHash, read: &[PayloadHash]) -> Error {
    match read {
        [] => refusal,
        _ if read.contains(&unread(&payload)) && !read.contains(&payload) => refusal,
        _ if read.contains(&payload) => Error::duplicate(refusal.kind()),
        _ => Error::new(
            ErrorKind::Replaced,
            "the file was replaced: the key read other contents under the same header, and \
                 then forgot it. Unless this copy is damaged, its sender or a fellow recipient \
                 made one of the two, so distrust what was read and ask for the file again",
        ),
    }
}

pub(crate) fn reading(cause: io::Error) -> Error {
    match cause.raw_os_error() {
        Some(_) => Error::reading_input(cause),
        None => Error::damaged(format_args!("the file is damaged or cut short ({cause})"))
            .caused_by(cause),
    }
}

pub(crate) fn decrypting(error: DecryptError) -> Error {
    match error {
        DecryptError::Io(cause) => reading(cause),
        DecryptError::UnknownFormat => {
            Error::damaged("the file is of a version of age that this release does not know")
        }
        DecryptError::ExcessiveWork { .. } => {
            Error::damaged("the file's passphrase would take too long to check")
        }
        _ => Error::damaged("the file's header is damaged or forged"),
    }
}

fn duplicate(key: &FileKey) -> FileKey {
    FileKey::init_with_mut(|copy| copy.copy_from_slice(key.expose_secret()))
}

/// Gives age's parser the whole header as one "line". It parses afresh after each line that it
/// reads, which takes quadratic time.
struct WholeHeader<'a, R> {
    header: &'a [u8],
    body: R,
}

impl<'a, R> WholeHeader<'a, R> {
    fn new(header: &'a [u8], body: R) -> Self {
        Self { header, body }
    }
}

impl<R: Read> Read for WholeHeader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.header.is_empty() { self.body.read(buffer) } else { self.header.read(buffer) }
    }
}

impl<R: Read> BufRead for WholeHeader<'_, R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        Ok(self.header)
    }

    fn consume(&mut self, len: usize) {
        self.header.consume(len);
    }

    fn read_until(&mut self, _: u8, line: &mut Vec<u8>) -> io::Result<usize> {
        self.header.read_to_end(line)
    }
}

/// Fails on a line far longer than armor's, which `ArmoredReader` would hold in memory whole.
struct ShortLines<R> {
    input: R,
    run: usize,
}

impl<R: Read> Read for ShortLines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.input.read(buffer)?;
        self.run =
            buffer[..len].iter().rev().position(|&byte| byte == b'\n').unwrap_or(self.run + len);
        if self.run > BUFFER_LEN {
            Err(io::Error::other("an armor line is too long"))
        } else {
            Ok(len)
        }
    }
}

#[derive(Default)]
struct Collector(Cell<Vec<Stanza>>);

impl age::Identity for Collector {
    fn unwrap_stanza(
        &self,
        Stanza { tag, args, body }: &Stanza,
    ) -> Option<Result<FileKey, DecryptError>> {
        let mut stanzas = self.0.take();
        stanzas.push(Stanza { tag: tag.clone(), args: args.clone(), body: body.clone() });
        self.0.set(stanzas);
        None
    }
}

struct Known<'a>(&'a FileKey);

impl age::Identity for Known<'_> {
    fn unwrap_stanza(&self, _: &Stanza) -> Option<Result<FileKey, DecryptError>> {
        Some(Ok(duplicate(self.0)))
    }
}
