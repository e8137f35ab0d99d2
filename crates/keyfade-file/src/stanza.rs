//! Our age stanza: a Green-Miers ciphertext, perhaps an ML-KEM one, and the wrapped file key.

use std::time::SystemTime;

use age_core::format::{FILE_KEY_BYTES, FileKey, Stanza};
use age_core::primitives::{aead_decrypt, aead_encrypt};
use age_core::secrecy::ExposeSecret;
use keyfade_core::{SharedSecret, with_wiped_stack};
use keyfade_puncture::pfse::{Label, MessageId};
use libcrux_ml_kem::mlkem768;
use subtle::ConstantTimeEq;

use crate::error::entropy;
use crate::key_state::KeyState;
use crate::{Error, ErrorKind, Recipient, name_stanza};

const CLASSIC: &str = "keyfade";
const HYBRID: &str = "keyfade-mlkem768";
const LATTICE_CIPHERTEXT_LEN: usize = 1088;
pub(crate) const WRAPPED_LEN: usize = FILE_KEY_BYTES + 16;
/// Each costs a decapsulation, and an honest sender makes one.
pub(crate) const MAX_FOR_ONE_KEY: usize = 16;

/// age's label for recipients that must not be mixed with ones that a quantum computer breaks.
pub(crate) const POST_QUANTUM_LABEL: &str = "postquantum";

/// A stanza that a key has opened.
pub(crate) struct Opened {
    pub(crate) file_key: FileKey,
    pub(crate) id: MessageId,
    pub(crate) label: Label,
}

impl Opened {
    pub(crate) fn carries(&self, file_key: &FileKey) -> bool {
        self.file_key.expose_secret().ct_eq(file_key.expose_secret()).into()
    }
}

pub(crate) fn wrap(
    recipient: &Recipient,
    now: SystemTime,
    file_key: &FileKey,
) -> Result<Stanza, Error> {
    let interval = recipient.interval_at(now);
    if interval >= recipient.kem.tree().epochs() {
        return Err(Error::local(
            "the recipient's key ends before this machine's time; check the clock",
        ));
    }
    let tags: Vec<_> = recipient.tags.iter().copied().collect();
    let (mut body, secret) = recipient.kem.encapsulate(interval, &tags, entropy()?)?;
    let mut coins = entropy()?;
    with_wiped_stack(|| {
        let lattice = recipient.lattice_key().map(|key| mlkem768::encapsulate(&key, *coins.draw()));
        let (lattice_ciphertext, lattice_secret) = lattice
            .as_ref()
            .map_or((&[][..], &[][..]), |(ciphertext, secret)| (ciphertext.as_slice(), secret));
        body.extend(lattice_ciphertext);
        let key = wrapping_key(recipient, &secret, lattice_secret, &body);
        body.extend(aead_encrypt(key.as_bytes(), file_key.expose_secret()));
    });
    Ok(Stanza { tag: kind(recipient).into(), args: vec![recipient.interval.to_string()], body })
}

/// Whether a stanza is for a key that forgets, or for a name.
pub(crate) fn is_keyfade(stanza: &Stanza) -> bool {
    [CLASSIC, HYBRID, name_stanza::TAG].contains(&&*stanza.tag)
}

/// Whether it is one of the random stanzas that keep readers tolerant. Nobody opens those.
pub(crate) fn is_grease(stanza: &Stanza) -> bool {
    stanza.tag.ends_with("-grease")
}

/// The label of one of our stanzas and its interval's length in seconds. `None` for other kinds.
pub(crate) fn label(stanza: &Stanza) -> Option<Result<(Label, u32), Error>> {
    [CLASSIC, HYBRID].contains(&&*stanza.tag).then(|| {
        let seconds = stanza.args.first().and_then(|seconds| seconds.parse().ok());
        Label::of(&stanza.body).ok().zip(seconds).ok_or_else(damaged)
    })
}

/// Opens every stanza that `key` can. If there is none, the error is the most telling one.
pub(crate) fn unwrap_all(key: &KeyState, stanzas: &[Stanza]) -> Result<Vec<Opened>, Error> {
    let is_for_others = |label: &Label| *label.key_id() != key.recipient.key_id();
    let ours: Vec<_> = stanzas
        .iter()
        .filter_map(|stanza| Some((stanza, label(stanza)?.map(|(label, _)| label))))
        .filter(|(_, label)| !label.as_ref().is_ok_and(is_for_others))
        .collect();
    if ours.len() > MAX_FOR_ONE_KEY {
        return Err(Error::damaged(format_args!(
            "the file has over {MAX_FOR_ONE_KEY} stanzas for one key"
        )));
    }
    let (mut opened, mut failure) = (Vec::new(), not_for_key());
    for (stanza, label) in ours {
        match label.and_then(|label| unwrap(key, stanza, label)) {
            Ok(one) => opened.push(one),
            Err(error) => failure = more_telling(failure, error),
        }
    }
    if opened.is_empty() { Err(failure) } else { Ok(opened) }
}

/// The ids of the stanzas for one key, whether or not it still opens them.
pub(crate) fn message_ids(
    recipient: &Recipient,
    stanzas: &[Stanza],
) -> impl Iterator<Item = MessageId> {
    let id = |stanza: &Stanza| {
        let (ciphertexts, _) = stanza.body.split_last_chunk::<WRAPPED_LEN>()?;
        MessageId::of(&recipient.kem, split_ciphertexts(recipient, ciphertexts).0).ok()
    };
    stanzas.iter().filter_map(id)
}

pub(crate) fn not_for_key() -> Error {
    Error::new(ErrorKind::NotForKey, "the file is not for this key")
}

pub(crate) fn more_telling(first: Error, second: Error) -> Error {
    let rank = |error: &Error| match error.kind() {
        ErrorKind::NotForKey => 0,
        ErrorKind::Forgotten | ErrorKind::Expired => 2,
        _ => 1,
    };
    if rank(&second) >= rank(&first) { second } else { first }
}

fn unwrap(key: &KeyState, stanza: &Stanza, label: Label) -> Result<Opened, Error> {
    let recipient = &key.recipient;
    let (ciphertexts, wrapped) =
        stanza.body.split_last_chunk::<WRAPPED_LEN>().ok_or_else(damaged)?;
    let (ciphertext, lattice_ciphertext) = split_ciphertexts(recipient, ciphertexts);
    if stanza.tag != kind(recipient) || stanza.args != [recipient.interval.to_string()] {
        return Err(damaged());
    }

    use keyfade_puncture::Error::{Expired, Punctured};
    let (secret, id) = key.secret.decapsulate(ciphertext).map_err(|error| match error {
        Expired(interval) if interval < key.expired_before => Error::new(
            ErrorKind::Expired,
            "the file has expired: it is older than the key's window",
        ),
        Expired(_) => {
            Error::new(ErrorKind::Forgotten, "the key has forgotten the file's span of time")
        }
        Punctured => {
            Error::new(ErrorKind::Forgotten, "the key has forgotten this file, or one of its tags")
        }
        _ => damaged(),
    })?;
    with_wiped_stack(|| {
        let lattice = key.lattice_pair().zip(lattice_ciphertext.try_into().ok());
        let lattice_secret = lattice
            .map(|(pair, ciphertext)| mlkem768::decapsulate(pair.private_key(), &ciphertext));
        let wrapping = wrapping_key(
            recipient,
            &secret,
            lattice_secret.as_ref().map_or(&[], |s| s),
            ciphertexts,
        );
        Ok(Opened { file_key: unseal(&wrapping, wrapped)?, id, label })
    })
}

pub(crate) fn unseal(wrapping: &SharedSecret, wrapped: &[u8]) -> Result<FileKey, Error> {
    let plain =
        aead_decrypt(wrapping.as_bytes(), FILE_KEY_BYTES, wrapped).map_err(|_| damaged())?;
    Ok(FileKey::init_with_mut(|key| key.copy_from_slice(plain.expose_secret())))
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

pub(crate) fn damaged() -> Error {
    Error::damaged("the file's header is damaged or forged")
}
