//! Decrypting a file, and forgetting it once its plaintext is safe.

use std::io::{Read, Write};

use age::DecryptError;
use age_core::format::{FileKey, Stanza};

use crate::encrypted::{PayloadHash, decrypting};
use crate::stanza::{self, Opened, more_telling};
use crate::{Encrypted, Error, ErrorKind, Key, Keys, Output, Selection, name_stanza};

/// Whether to forget a file once it is decrypted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Afterwards {
    /// Only read-once keys forget it, and they insist on a file for the output.
    AsEachKeySays,
    /// Every key that opens it forgets it.
    Forget,
    /// No key does.
    Keep,
}

/// A file's key, and for each of our keys the file's stanzas that it opens.
pub(crate) struct Unlocked {
    file_key: FileKey,
    opened: Vec<Vec<Opened>>,
}

impl Keys {
    /// Decrypts to `output`, and forgets the file if `afterwards` says so.
    ///
    /// Forgetting comes last: after the whole file is authenticated and the output is durable. No
    /// key is locked before that, so a stalled input or output holds nobody else up.
    ///
    /// # Errors
    ///
    /// After any error the file is not forgotten by every key that should, and the message says if
    /// the output was written.
    ///
    /// - [`ErrorKind::OutputExists`] if the file is to be forgotten, or a read-once key opens it,
    ///   and the output would replace other contents without [`Output::force`].
    /// - [`ErrorKind::NotForKey`], [`ErrorKind::Forgotten`], [`ErrorKind::Expired`] or
    ///   [`ErrorKind::Replaced`] if no key opens it, and [`ErrorKind::Damaged`] if it is not authentic.
    /// - [`ErrorKind::Local`] if a disk or a pipe fails.
    pub fn decrypt(
        self,
        file: Encrypted<impl Read>,
        mut output: Output,
        afterwards: Afterwards,
    ) -> Result<(), Error> {
        if let Some(key) = self.ours.iter().find(|key| output.is_inside(key.path())) {
            return Err(Error::usage(format_args!(
                "the output must not go inside the key {:?}",
                key.path()
            )));
        }
        let Unlocked { file_key, opened } = match self.unlock(&file) {
            Ok(unlocked) => unlocked,
            Err(error) => return Err(self.explain(error, file)),
        };
        let forgets = |key: &Key| match afterwards {
            Afterwards::AsEachKeySays => key.is_read_once(),
            _ => afterwards == Afterwards::Forget,
        };
        let mut openers = self.ours.iter().zip(&opened).filter(|(_, opened)| !opened.is_empty());
        let will_forget = openers.clone().any(|(key, _)| forgets(key));
        if afterwards == Afterwards::Forget && !will_forget {
            let none = || Error::usage("no key that can forget opens this file");
            let failure = self.most_telling_failure();
            return Err(failure
                .filter(|it| it.kind() != ErrorKind::NotForKey)
                .unwrap_or_else(none));
        }
        if afterwards == Afterwards::AsEachKeySays && will_forget && !output.is_file() {
            return Err(Error::usage(
                "this key forgets each file that it reads; write to a file with -o, or say --forget or --keep",
            ));
        }
        // What a read-once key wrote earlier is the only copy, even if this file is kept.
        if will_forget || openers.any(|(key, _)| key.is_read_once()) {
            output.keep_existing();
        }
        self.warn(&opened, will_forget);

        let forgetting: Vec<_> = (self.ours.into_iter().zip(opened))
            .filter(|(key, opened)| forgets(key) && !opened.is_empty())
            .collect();
        if forgetting.is_empty() {
            return file.decrypt(&file_key, &mut output).and_then(|()| output.finish(false));
        }
        for (key, _) in &forgetting {
            key.check_writable().map_err(|error| error.within("cannot forget the file"))?;
        }
        let others = file.other_readers(forgetting.iter().map(|(key, _)| key.recipient()));
        let (stanzas, payload) = file.decrypt_and_hash(&file_key, &mut output)?;
        commit(forgetting, &stanzas, payload, output)?;
        others.inspect(|others| tracing::warn!("the file is forgotten here, but {others}"));
        Ok(())
    }

    /// Decrypts to any writer and forgets nothing. Read-once keys are refused.
    pub fn read(mut self, file: Encrypted<impl Read>, output: impl Write) -> Result<(), Error> {
        let refusals = self.ours.iter().filter_map(|key| refuse_read_once(key).err());
        self.unusable.extend(refusals);
        self.ours.retain(|key| !key.is_read_once());
        match self.unlock(&file) {
            Ok(Unlocked { file_key, opened }) => {
                self.warn(&opened, false);
                drop(self);
                file.decrypt(&file_key, output)
            }
            Err(error) => Err(self.explain(error, file)),
        }
    }

    /// One key's failure never stops the others from being tried.
    pub(crate) fn unlock(&self, file: &Encrypted<impl Read>) -> Result<Unlocked, Error> {
        let mut failure = stanza::not_for_key();
        let mut note = |error| failure = more_telling(failure.clone(), error);
        let mut opened: Vec<_> = (self.ours.iter())
            .map(|key| key.open_stanzas(file.stanzas()).map_err(&mut note).unwrap_or_default())
            .collect();
        let plain: Vec<_> = (self.plain.iter())
            .filter_map(|identity| {
                identity
                    .unwrap_stanzas(file.stanzas())?
                    .map_err(plain_failure)
                    .map_err(&mut note)
                    .ok()
            })
            .collect();
        let named = name_stanza::unwrap_all(&self.member, file.stanzas());
        let named = named.map_err(&mut note).unwrap_or_default();
        self.most_telling_failure().filter(|_| !file.needs_passphrase()).map(note);

        let ours = opened.iter().flatten().map(|stanza| &stanza.file_key);
        let mut candidates = ours.chain(&plain).chain(&named).peekable();
        candidates.peek().ok_or(failure)?;
        let file_key = file.own_key(candidates)?;
        opened.iter_mut().for_each(|stanzas| stanzas.retain(|stanza| stanza.carries(&file_key)));
        Ok(Unlocked { file_key, opened })
    }

    /// Adds to a refusal whether this is the file that was read, and who may still open it.
    fn explain(&self, error: Error, file: Encrypted<impl Read>) -> Error {
        if ![ErrorKind::Forgotten, ErrorKind::Expired].contains(&error.kind()) {
            return error;
        }
        let others = file.other_readers(self.ours.iter().map(Key::recipient));
        let read =
            Vec::from_iter(self.ours.iter().flat_map(|key| key.payloads_read(file.stanzas())));
        let error = file.compare_with(&read, error);
        match others {
            Some(others) => Error::new(error.kind(), format_args!("{error}; {others}")),
            None => error,
        }
    }

    fn warn(&self, opened: &[Vec<Opened>], will_forget: bool) {
        let skipped = self.unusable.iter().filter(|error| error.kind() != ErrorKind::NotForKey);
        skipped.for_each(|error| tracing::warn!("skipping a key: {error}"));
        let notices = self.ours.iter().zip(opened).filter_map(|(key, it)| key.expiry_notice(it));
        notices.filter(|_| !will_forget).for_each(|notice| tracing::warn!("{notice}"));
    }
}

/// Puts the output in place and forgets the file, under the keys' locks. Of two commands that read
/// one file at once, only the first to get here succeeds.
fn commit(
    mut forgetting: Vec<(Key, Vec<Opened>)>,
    stanzas: &[Stanza],
    payload: PayloadHash,
    output: Output,
) -> Result<(), Error> {
    output.sync()?;
    for (key, _) in &mut forgetting {
        if key.relock()?
            && let Err(error) = stanza::unwrap_all(&key.state, stanzas)
            && error.kind() == ErrorKind::Forgotten
        {
            let error = error.for_payload(payload, &key.payloads_read(stanzas));
            return Err(error.within("another command was quicker"));
        }
    }
    output.finish(true).map_err(|error| error.within("the file is not forgotten"))?;
    for (mut key, opened) in forgetting {
        match key.forget(&Selection::of_stanzas(&key.state, &opened, Some(payload))) {
            // The output is now the only copy. A caller that saw an error might discard it.
            Err(error) if error.kind() == ErrorKind::Unfinished => tracing::warn!("{error}"),
            forgotten => forgotten.map_err(|error| {
                error.within(format_args!(
                    "the file is decrypted but not forgotten by {:?}",
                    key.path()
                ))
            })?,
        }
    }
    Ok(())
}

/// For programs that may read a file twice, or fail after they have its key.
pub(crate) fn refuse_read_once(key: &Key) -> Result<(), Error> {
    if key.is_read_once() {
        return Err(Error::usage(format_args!(
            "{:?} is a read-once key; use `keyfade decrypt`",
            key.path()
        )));
    }
    Ok(())
}

fn plain_failure(error: DecryptError) -> Error {
    match error {
        DecryptError::DecryptionFailed => {
            Error::new(ErrorKind::NotForKey, "that is not the file's passphrase")
        }
        error => decrypting(error),
    }
}
