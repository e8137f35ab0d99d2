use std::collections::HashSet;
use std::fmt;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use age::armor::{ArmoredWriter, Format};
use age::{EncryptError, Encryptor};
use age_core::format::{FileKey, Stanza};
use keyfade_stanza::{POST_QUANTUM_LABEL, name};
use keyfade_vault::files;

use crate::encrypted::copy;
use crate::error::{Error, ErrorKind, Remedy, entropy};
use crate::identities::{self, Identity};
use crate::key::Key;
use crate::recipient::Recipient;
use crate::typed_text::{self, AskPassphrase};
use crate::{ssh, wrong_key};

/// With stanzas of under 4 kB each, every header that we write is one that we and age will read.
const MAX_RECIPIENTS: usize = 500;
/// The stanza of a name can be larger, and then counts as several.
const STANZA_LEN: usize = 4096;

/// Whom a file is for: keyfade recipients, names, age's own recipients, or a passphrase.
#[derive(Default)]
pub struct Recipients {
    ours: Vec<Recipient>,
    names: Vec<keyfade_identity::Recipient>,
    plain: Vec<Box<dyn age::Recipient>>,
    tags: Vec<String>,
    armor: bool,
    at_hand: Vec<KeyAtHand>,
}

/// A key that is asked, before each file is made, whether it would open it.
enum KeyAtHand {
    /// It is read afresh each time, so that no secret stays in memory.
    Directory(PathBuf),
    Open(Box<Key>),
}

impl Recipients {
    /// Adds a keyfade recipient, an SSH public key, or one of age's X25519, ML-KEM or hardware-key
    /// recipients.
    #[expect(deprecated, reason = "most age users still have the classic kinds")]
    pub fn add(&mut self, recipient: &str) -> Result<(), Error> {
        fn plain<T: age::Recipient + std::str::FromStr + 'static>(
            text: &str,
        ) -> Option<Box<dyn age::Recipient>> {
            Some(Box::new(text.parse::<T>().ok()?))
        }
        if let Some(key) = keyfade_core::typed::ssh_key(recipient) {
            return ssh::recipient(&key).map(|key| self.plain.push(key));
        }
        let text = recipient.trim().to_ascii_lowercase();
        if keyfade_stanza::Recipient::is_meant_by(&text) {
            match name::parse_recipient(&text) {
                Some(name) => self.add_name(name?),
                None => self.push(text.parse()?),
            }
            return Ok(());
        }
        let kinds = [
            plain::<age::x25519::Recipient>,
            plain::<age::pq::Recipient>,
            plain::<age::tag::Recipient>,
            plain::<age::tagpq::Recipient>,
        ];
        // The text may be a secret given by mistake, so no message shows it.
        self.plain.push(kinds.iter().find_map(|parse| parse(&text)).ok_or_else(|| {
            match text.starts_with("age1") {
                true => Error::damaged(
                    "the recipient is damaged, or is for an age plugin other than keyfade",
                ),
                false => Error::damaged("that is not a recipient: those start with age1 or ssh-")
                    .with(Remedy::ReadRecipientsFile),
            }
        })?);
        Ok(())
    }

    /// Adds each recipient in a file, one to a line.
    ///
    /// Line ends, a byte-order mark, letter case, `#` comments, a heading, a name before the
    /// recipient and wrapped lines make no difference. An OpenPGP signature in it is not checked.
    pub fn add_file(&mut self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        let file = files::read(path, typed_text::MAX_FILE_LEN)?;
        if str::from_utf8(&file).is_ok_and(|text| text.lines().any(ssh::PrivateKey::starts_with)) {
            return Err(Error::usage(format_args!(
                "{path:?} is a private key; name its public key"
            )));
        }
        let (text, signature) = typed_text::split_signatures(&file);
        if !signature.is_empty() {
            tracing::warn!("{path:?} is signed, but no signer was named, so that was not checked");
        }
        self.add_text(&text).map_err(|error| error.in_file(path))
    }

    /// Adds the recipient of a key directory, or those of an identities file.
    ///
    /// A directory's recipient comes from the key itself, and [`Self::encrypt`] then refuses to make
    /// a file that the key has forgotten in advance. A key with a passphrase needs
    /// [`Self::add_identity_with`].
    pub fn add_identity(&mut self, path: impl AsRef<Path>) -> Result<(), Error> {
        self.add_identity_with(path, &mut no_passphrase)
    }

    /// Like [`Self::add_identity`]. A key that needs a passphrase stays in memory with this value.
    pub fn add_identity_with(
        &mut self,
        path: impl AsRef<Path>,
        ask: AskPassphrase<'_>,
    ) -> Result<(), Error> {
        for identity in identities::load(path.as_ref()).map_err(wrong_key::as_usage)? {
            match identity {
                Identity::Directory(path) => {
                    let mut was_asked = false;
                    let key = Key::peek(&path, &mut |prompt| {
                        was_asked = true;
                        ask(prompt)
                    })?;
                    self.push(key.recipient().clone());
                    match was_asked {
                        true => self.check_with(key),
                        false => self.at_hand.push(KeyAtHand::Directory(path)),
                    }
                }
                Identity::Member(_) => return Err(wrong_key::key_is_no_recipient()),
                Identity::Age(_, recipient) => self.add(&recipient)?,
                Identity::Ssh(key) => self.add(&key.recipient)?,
            }
        }
        Ok(())
    }

    /// If `key` is among the recipients, refuses to make a file that it has forgotten in advance.
    pub fn check_with(&mut self, mut key: Key) {
        key.unlock();
        self.at_hand.push(KeyAtHand::Open(key.into()));
    }

    /// Adds an identity under an authority. Anyone can read its name from the file.
    pub fn add_name(&mut self, recipient: keyfade_identity::Recipient) {
        if self.names.len() <= MAX_RECIPIENTS && !self.names.contains(&recipient) {
            self.names.push(recipient);
        }
    }

    /// Adds a passphrase, which age allows only alone.
    pub fn add_passphrase(&mut self, passphrase: String) {
        self.plain.push(Box::new(age::scrypt::Recipient::new(passphrase.into())));
    }

    /// Adds a keyfade recipient that is parsed already. The same key twice gets the tags of both.
    pub fn push(&mut self, recipient: Recipient) {
        recipient.0.merge_into(&mut self.ours);
    }

    /// Tags the file for every keyfade recipient.
    pub fn add_tag(&mut self, text: impl Into<String>) {
        self.tags.push(text.into());
    }

    /// Writes age's text armor in place of binary.
    pub fn set_armor(&mut self, armor: bool) {
        self.armor = armor;
    }

    /// The names so far.
    pub fn names(&self) -> &[keyfade_identity::Recipient] {
        &self.names
    }

    /// The keyfade recipients so far.
    pub fn keyfade_recipients(&self) -> &[Recipient] {
        &self.ours
    }

    /// Streams `input` into an age file dated `now`.
    pub fn encrypt(
        &self,
        now: SystemTime,
        input: impl Read,
        output: impl Write,
    ) -> Result<(), Error> {
        let format = if self.armor { Format::AsciiArmor } else { Format::Binary };
        write_stream(self.encryptor(now)?, format, input, output)
    }

    pub(crate) fn add_text(&mut self, file: &[u8]) -> Result<(), Error> {
        let found = keyfade_core::typed::recipients(file).map_err(crate::error::undecodable)?;
        if found.is_empty() {
            return Err(Error::damaged("it holds no recipient; those start with age1"));
        }
        if found.len() > MAX_RECIPIENTS {
            return Err(too_many());
        }
        found.iter().try_for_each(|(number, text)| {
            self.add(text).map_err(|error| error.within(format_args!("line {number}")))
        })
    }

    fn encryptor(&self, now: SystemTime) -> Result<Encryptor, Error> {
        if self.ours.is_empty() && !self.tags.is_empty() {
            return Err(Error::usage("tags need a keyfade recipient whose key can forget"));
        }
        if !self.ours.is_empty() && !self.plain.is_empty() {
            tracing::warn!(
                "a plain age recipient can read this file too, and its key never forgets"
            );
        }
        if !self.ours.is_empty() && !self.names.is_empty() {
            tracing::warn!("a name and its authority can read this file too, and never forget it");
        }
        self.ours.iter().try_for_each(|recipient| recipient.0.check_tags())?;
        let tagged = |recipient: &Recipient| {
            self.tags.iter().try_fold(recipient.clone(), |so_far, tag| so_far.with_tag(tag))
        };
        let dated = self
            .ours
            .iter()
            .map(|recipient| Ok(Dated(tagged(recipient)?, now)))
            .collect::<Result<Vec<_>, Error>>()?;
        for key in &self.at_hand {
            let check = |key: &Key| {
                let mut own =
                    dated.iter().filter(|Dated(to, _)| to.0.has_key_of(&key.recipient().0));
                own.try_for_each(|to| key.check_would_open(&to.0, now))
            };
            match key {
                KeyAtHand::Directory(path) => check(&Key::peek(path, &mut no_passphrase)?)?,
                KeyAtHand::Open(key) => check(key)?,
            }
        }
        let named: Vec<_> = self.names.iter().map(|name| Dated(name, now)).collect();
        let names_len: usize = self.names.iter().map(name::max_len).sum();
        if dated.len() + self.plain.len() + names_len.div_ceil(STANZA_LEN) > MAX_RECIPIENTS
            || dated.len() + self.plain.len() + named.len() > MAX_RECIPIENTS
        {
            return Err(too_many());
        }
        let all = (dated.iter().map(|dated| dated as &dyn age::Recipient))
            .chain(named.iter().map(|named| named as _))
            .chain(self.plain.iter().map(|plain| &**plain));
        Encryptor::with_recipients(all).map_err(|error| match error {
            EncryptError::IncompatibleRecipients { .. } => {
                Error::usage("post-quantum recipients cannot share a file with others, which would undo their protection")
            }
            EncryptError::MissingRecipients => Error::usage("name at least one recipient"),
            EncryptError::MixedRecipientAndPassphrase => Error::usage("a passphrase cannot share a file with recipients"),
            error => Error::wrapping(ErrorKind::Local, error),
        })
    }
}

impl fmt::Debug for Recipients {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recipients").field("keyfade", &self.ours).finish_non_exhaustive()
    }
}

/// Writes an age file: the encryptor's header, and then `input` as its payload.
pub(crate) fn write_stream(
    encryptor: Encryptor,
    format: Format,
    input: impl Read,
    output: impl Write,
) -> Result<(), Error> {
    let armored =
        ArmoredWriter::wrap_output(BufWriter::new(output), format).map_err(Error::writing)?;
    let mut stream = encryptor.wrap_output(armored).map_err(Error::writing)?;
    copy(input, &mut stream, Error::reading_input)?;
    stream
        .finish()
        .and_then(ArmoredWriter::finish)
        .and_then(|mut output| output.flush())
        .map_err(Error::writing)
}

/// A recipient, and the date that its stanza gets.
struct Dated<R>(R, SystemTime);

type Wrapped = Result<(Vec<Stanza>, HashSet<String>), EncryptError>;

impl age::Recipient for Dated<Recipient> {
    fn wrap_file_key(&self, file_key: &FileKey) -> Wrapped {
        let Self(Recipient(recipient), now) = self;
        let stanza = entropy().and_then(|entropy| Ok(recipient.wrap(file_key, *now, entropy)?));
        labelled(stanza, recipient.is_post_quantum())
    }
}

impl age::Recipient for Dated<&keyfade_identity::Recipient> {
    fn wrap_file_key(&self, file_key: &FileKey) -> Wrapped {
        labelled(
            entropy().map(|entropy| name::wrap(self.0, file_key, self.1, entropy)),
            self.0.scheme().is_post_quantum(),
        )
    }
}

fn labelled(stanza: Result<Stanza, Error>, is_post_quantum: bool) -> Wrapped {
    let labels = is_post_quantum.then(|| POST_QUANTUM_LABEL.into());
    Ok((vec![stanza.map_err(io::Error::other)?], labels.into_iter().collect()))
}

fn no_passphrase(_prompt: &str) -> io::Result<String> {
    Err(io::Error::other("none was given"))
}

fn too_many() -> Error {
    Error::damaged(format_args!(
        "a file may have at most {MAX_RECIPIENTS} recipients, and fewer post-quantum names: its \
         header must fit in 2 MiB"
    ))
}
