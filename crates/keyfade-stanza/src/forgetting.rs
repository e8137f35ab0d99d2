//! The stanza for a key that forgets. Its body is a Green-Miers ciphertext, an ML-KEM-768 ciphertext
//! if the key is post-quantum, and the wrapped file key.

use std::fmt;
use std::ops::Range;
use std::time::SystemTime;

use age_core::format::{FileKey, Stanza};
use age_core::secrecy::ExposeSecret;
use keyfade_core::{Entropy, SharedSecret, with_wiped_stack};
use keyfade_puncture::pfse::{Label, MessageId};
use libcrux_ml_kem::mlkem768;
use subtle::ConstantTimeEq;

use crate::error::{Error, MAX_FOR_ONE_KEY};
use crate::recipient::{self, Recipient};
use crate::secret_key::SecretKey;
use crate::{name, wrapping};

const CLASSIC: &str = "keyfade";
const HYBRID: &str = "keyfade-mlkem768";
const LATTICE_CIPHERTEXT_LEN: usize = 1088;

/// age's label for post-quantum recipients. age refuses to mix them with others in one file.
pub const POST_QUANTUM_LABEL: &str = "postquantum";

/// A stanza that a key has opened.
#[non_exhaustive]
pub struct Opened {
    /// The key of the file that the stanza was made for.
    pub file_key: FileKey,
    /// What to puncture the key on, to forget that file.
    pub id: MessageId,
    /// The stanza's interval and tags.
    pub label: Label,
}

/// What anyone can read from a file about one of its keyfade recipients.
#[derive(Clone, Debug)]
pub struct FileLabel {
    label: Label,
    /// The length of the key's intervals.
    seconds: u32,
}

impl Recipient {
    /// Wraps a file key in a stanza that is dated `now` and has this recipient's tags.
    ///
    /// # Errors
    ///
    /// [`Error::KeyEnded`] if `now` is after the key's last interval, and [`Error::Scheme`] if it
    /// has too many tags.
    pub fn wrap(
        &self,
        file_key: &FileKey,
        now: SystemTime,
        mut entropy: Entropy,
    ) -> Result<Stanza, Error> {
        let interval = self.interval_at(now);
        if interval >= self.kem.tree().epochs() {
            return Err(Error::KeyEnded);
        }
        let tags: Vec<_> = self.tags.iter().copied().collect();
        let (mut body, secret) = self.kem.encapsulate(interval, &tags, entropy.split())?;
        let key = with_wiped_stack(|| {
            let lattice =
                self.lattice_key().map(|key| mlkem768::encapsulate(&key, *entropy.draw()));
            let (lattice_ciphertext, lattice_secret) = lattice
                .as_ref()
                .map_or((&[][..], &[][..]), |(ciphertext, secret)| (ciphertext.as_slice(), secret));
            body.extend(lattice_ciphertext);
            wrapping_key(self, &secret, lattice_secret, &body)
        });
        body.extend(wrapping::seal(&key, file_key));
        Ok(Stanza { tag: kind(self).into(), args: vec![self.interval.to_string()], body })
    }

    /// The ids of the stanzas that are for this key, whether or not it still opens them.
    pub fn message_ids(&self, stanzas: &[Stanza]) -> impl Iterator<Item = MessageId> {
        let id = |stanza: &Stanza| {
            let (ciphertexts, _) = wrapping::split(&stanza.body).ok()?;
            MessageId::of(&self.kem, split_ciphertexts(self, ciphertexts).0).ok()
        };
        stanzas.iter().filter_map(id)
    }
}

impl SecretKey {
    /// Opens every stanza that this key can. The result is never empty.
    ///
    /// # Errors
    ///
    /// - [`Error::Punctured`] or [`Error::Erased`] if none opens and the key has forgotten one.
    /// - Otherwise [`Error::Damaged`] if one is damaged, or else [`Error::NotForKey`].
    /// - [`Error::TooManyStanzas`] if over 16 are for this key.
    pub fn unwrap(&self, stanzas: &[Stanza]) -> Result<Vec<Opened>, Error> {
        let is_for_others = |label: &FileLabel| label.key_id() != self.recipient().key_id();
        let ours: Vec<_> = stanzas
            .iter()
            .filter_map(|stanza| Some((stanza, FileLabel::of(stanza)?)))
            .filter(|(_, label)| !label.as_ref().is_ok_and(is_for_others))
            .collect();
        if ours.len() > MAX_FOR_ONE_KEY {
            return Err(Error::TooManyStanzas);
        }
        let (mut opened, mut failure) = (Vec::new(), Error::NotForKey);
        for (stanza, label) in ours {
            match label.and_then(|label| self.unwrap_one(stanza, label.label)) {
                Ok(one) => opened.push(one),
                Err(Error::Damaged) if failure != Error::NotForKey => {}
                Err(error) => failure = error,
            }
        }
        if opened.is_empty() { Err(failure) } else { Ok(opened) }
    }

    fn unwrap_one(&self, stanza: &Stanza, label: Label) -> Result<Opened, Error> {
        let recipient = self.recipient();
        let (ciphertexts, wrapped) = wrapping::split(&stanza.body)?;
        let (ciphertext, lattice_ciphertext) = split_ciphertexts(recipient, ciphertexts);
        if stanza.tag != kind(recipient) || stanza.args != [recipient.interval.to_string()] {
            return Err(Error::Damaged);
        }
        let (secret, id) =
            self.puncturable().decapsulate(ciphertext).map_err(|error| match error {
                keyfade_puncture::Error::Expired(interval) => Error::Erased(interval),
                keyfade_puncture::Error::Punctured => Error::Punctured,
                _ => Error::Damaged,
            })?;
        let key = with_wiped_stack(|| {
            let lattice = self.ml_kem_pair().zip(lattice_ciphertext.try_into().ok());
            let lattice_secret = lattice
                .map(|(pair, ciphertext)| mlkem768::decapsulate(pair.private_key(), &ciphertext));
            wrapping_key(
                recipient,
                &secret,
                lattice_secret.as_ref().map_or(&[], |s| s),
                ciphertexts,
            )
        });
        Ok(Opened { file_key: wrapping::unseal(&key, wrapped)?, id, label })
    }
}

impl Opened {
    /// Whether the stanza holds this file key. The comparison takes constant time.
    pub fn carries(&self, file_key: &FileKey) -> bool {
        self.file_key.expose_secret().ct_eq(file_key.expose_secret()).into()
    }
}

impl fmt::Debug for Opened {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Opened").field("label", &self.label).finish_non_exhaustive()
    }
}

impl FileLabel {
    /// Reads a stanza's label. `None` if the stanza is not for a key that forgets.
    pub fn of(stanza: &Stanza) -> Option<Result<Self, Error>> {
        let read = || {
            let seconds = stanza.args.first()?.parse().ok()?;
            Some(Self { label: Label::of(&stanza.body).ok()?, seconds })
        };
        [CLASSIC, HYBRID].contains(&&*stanza.tag).then(|| read().ok_or(Error::Damaged))
    }

    /// As [`Recipient::key_id`].
    pub fn key_id(&self) -> [u8; 8] {
        *self.label.key_id()
    }

    /// The interval in which its sender says that it was made.
    pub fn dated(&self) -> Range<SystemTime> {
        let start = |interval| recipient::start_of(interval, self.seconds);
        start(self.label.interval())..start(self.label.interval().saturating_add(1))
    }

    /// How many tags it has.
    pub fn tag_count(&self) -> usize {
        self.label.tags().len()
    }
}

/// Whether a stanza is for a key that forgets, or for a name.
pub fn is_keyfade(stanza: &Stanza) -> bool {
    [CLASSIC, HYBRID, name::TAG].contains(&&*stanza.tag)
}

/// Whether it is a random stanza that age adds to check that readers skip unknown kinds.
pub fn is_grease(stanza: &Stanza) -> bool {
    stanza.tag.ends_with("-grease")
}

fn wrapping_key(
    recipient: &Recipient,
    secret: &SharedSecret,
    lattice_secret: &[u8],
    ciphertexts: &[u8],
) -> SharedSecret {
    SharedSecret::derive(
        "file-key",
        &[&recipient.untagged_bytes(), secret.as_bytes(), lattice_secret, ciphertexts],
    )
}

/// The Green-Miers ciphertext, and the ML-KEM one or nothing.
fn split_ciphertexts<'a>(recipient: &Recipient, ciphertexts: &'a [u8]) -> (&'a [u8], &'a [u8]) {
    let lattice_len = if recipient.is_post_quantum() { LATTICE_CIPHERTEXT_LEN } else { 0 };
    ciphertexts.split_at(ciphertexts.len().saturating_sub(lattice_len))
}

fn kind(recipient: &Recipient) -> &'static str {
    if recipient.is_post_quantum() { HYBRID } else { CLASSIC }
}
