//! Decrypting a file, and forgetting it once its plaintext is safe.

use std::io::{Read, Write};

use keyfade_stanza::{Opened, Stanza};

use crate::encrypted::{Encrypted, PayloadHash, compare_payload};
use crate::error::{Error, ErrorKind, Remedy};
use crate::key::Key;
use crate::keys::{Afterwards, Keys, Unlocked};
use crate::output::Output;
use crate::selection::Selection;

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
    /// - [`ErrorKind::Usage`] if the output is inside a key's directory, no key can forget the file
    ///   although it must, or a read-once key would forget it by default and the output is no file.
    /// - [`ErrorKind::Local`] if a disk or a pipe fails.
    pub fn decrypt(
        self,
        file: Encrypted<impl Read>,
        mut output: Output,
        afterwards: Afterwards,
    ) -> Result<(), Error> {
        self.refuse_inside(&output)?;
        let Unlocked { file_key, opened } = match self.unlock(&file) {
            Ok(unlocked) => unlocked,
            Err(error) => return Err(self.explain(error, file)),
        };
        let will_forget = self.will_forget(&opened, afterwards)?;
        let mut openers = self.ours.iter().zip(&opened).filter(|(_, opened)| !opened.is_empty());
        if afterwards == Afterwards::AsEachKeySays && will_forget && !output.is_file() {
            return Err(Error::usage(
                "this key forgets each file that it reads; write to a file, or choose to forget or keep it",
            ).with(Remedy::ChooseToForget));
        }
        // What a read-once key wrote earlier is the only copy, even if this file is kept.
        if will_forget || openers.any(|(key, _)| key.is_read_once()) {
            output.keep_existing();
        }
        self.warn_of_unusable();
        self.warn_of_expiry(&opened, will_forget);

        let forgetting: Vec<_> = (self.ours.into_iter().zip(opened))
            .filter(|(key, opened)| afterwards.applies_to(key) && !opened.is_empty())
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
    ///
    /// # Errors
    ///
    /// - [`ErrorKind::NotForKey`], [`ErrorKind::Forgotten`], [`ErrorKind::Expired`] or
    ///   [`ErrorKind::Replaced`] if no key opens it, and [`ErrorKind::Usage`] if one is read-once.
    /// - [`ErrorKind::Damaged`] if it is not authentic. `output` may then have the chunks before the
    ///   damage, so discard it.
    /// - [`ErrorKind::Local`] if reading or writing fails.
    pub fn read(mut self, file: Encrypted<impl Read>, output: impl Write) -> Result<(), Error> {
        let refusals = self.ours.iter().filter_map(|key| refuse_read_once(key).err());
        self.unusable.extend(refusals);
        self.ours.retain(|key| !key.is_read_once());
        match self.unlock(&file) {
            Ok(Unlocked { file_key, opened }) => {
                self.warn_of_unusable();
                self.warn_of_expiry(&opened, false);
                drop(self);
                file.decrypt(&file_key, output)
            }
            Err(error) => Err(self.explain(error, file)),
        }
    }

    pub(crate) fn refuse_inside(&self, output: &Output) -> Result<(), Error> {
        let key = self.ours.iter().map(Key::path).find(|key| output.is_inside(key));
        key.map_or(Ok(()), |key| {
            Err(Error::usage(format_args!("the output must not go inside the key {key:?}")))
        })
    }

    /// Whether any key that has `opened` a file is to forget it. It fails if one must and none can.
    pub(crate) fn will_forget(
        &self,
        opened: &[Vec<Opened>],
        afterwards: Afterwards,
    ) -> Result<bool, Error> {
        let mut keys = self.ours.iter().zip(opened);
        let will_forget =
            keys.any(|(key, opened)| !opened.is_empty() && afterwards.applies_to(key));
        if will_forget || afterwards != Afterwards::Forget {
            return Ok(will_forget);
        }
        let failure = self.most_telling_failure().filter(|it| it.kind() != ErrorKind::NotForKey);
        Err(failure.unwrap_or_else(|| Error::usage("no key that can forget opens this file")))
    }

    /// Adds to a refusal whether this is the file that was read, and who may still open it.
    pub(crate) fn explain(&self, error: Error, file: Encrypted<impl Read>) -> Error {
        if ![ErrorKind::Forgotten, ErrorKind::Expired].contains(&error.kind()) {
            return error;
        }
        let others = file.other_readers(self.ours.iter().map(Key::recipient));
        let read =
            Vec::from_iter(self.ours.iter().flat_map(|key| key.payloads_read(file.stanzas())));
        let error = file.compare_with(&read, error);
        match others {
            Some(others) => error.and(others),
            None => error,
        }
    }

    pub(crate) fn warn_of_unusable(&self) {
        let skipped = self.unusable.iter().filter(|error| error.kind() != ErrorKind::NotForKey);
        skipped.for_each(|error| tracing::warn!("skipping a key: {error}"));
    }

    fn warn_of_expiry(&self, opened: &[Vec<Opened>], will_forget: bool) {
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
    output.sync().and_then(|()| output.await_reader())?;
    for (key, _) in &mut forgetting {
        if key.relock()?
            && let Err(error) = key.state.unwrap(stanzas)
            && error.kind() == ErrorKind::Forgotten
        {
            let error = compare_payload(error, payload, &key.payloads_read(stanzas));
            return Err(error.within("another command was quicker"));
        }
    }
    output.finish(true).map_err(|error| error.within("the file is not forgotten"))?;
    for (mut key, opened) in forgetting {
        let selection = Selection::of_stanzas(&key.state, &opened, Some(payload));
        forget_decrypted(&mut key, &selection)?;
    }
    Ok(())
}

/// Forgets files whose plaintexts are safe.
pub(crate) fn forget_decrypted(key: &mut Key, selection: &Selection) -> Result<(), Error> {
    match key.forget(selection) {
        // The output is now the only copy. A caller that saw an error might discard it.
        Err(error) if error.kind() == ErrorKind::Unfinished => tracing::warn!("{error}"),
        forgotten => forgotten.map_err(|error| {
            error
                .within(format_args!("the file is decrypted but not forgotten by {:?}", key.path()))
        })?,
    }
    Ok(())
}

/// Refuses a read-once key, for callers that never forget the file and so could read it twice.
pub(crate) fn refuse_read_once(key: &Key) -> Result<(), Error> {
    if key.is_read_once() {
        return Err(Error::usage(format_args!(
            "{:?} is a read-once key, and this way of decrypting cannot forget the file",
            key.path()
        ))
        .with(Remedy::DecryptAndForget));
    }
    Ok(())
}
