//! `recipient.txt` and `identity.txt`, which follow from a key and its place.
//!
//! Anyone may have replaced them, so they only ever decide whether to ask for a passphrase.

use std::path::Path;

use keyfade_stanza::{FileLabel, Stanza};
use keyfade_vault::files;

use crate::error::Error;
use crate::file_names::{IDENTITY_FILE, RECIPIENT_FILE};
use crate::key_state::KeyState;
use crate::recipient::Recipient;
use crate::{identities, typed_text};

/// Writes each one that is missing or out of date, as after a move. `recipient.txt` comes last,
/// because it completes a new key.
pub(crate) fn write(directory: &Path, state: &KeyState) -> Result<(), Error> {
    let identity = (!state.read_once).then(|| identities::file_for(directory, &state.recipient));
    let wanted = [
        (IDENTITY_FILE, identity.transpose()?),
        (RECIPIENT_FILE, Some(format!("{}\n", state.recipient))),
    ];
    for (name, text) in wanted.into_iter().filter_map(|(name, text)| Some((name, text?))) {
        let path = directory.join(name);
        let old = files::read(&path, typed_text::MAX_FILE_LEN).unwrap_or_default();
        // Someone may have added a key of their own.
        let is_ours = |line: &str| {
            keyfade_stanza::Recipient::is_meant_by(line) || identities::is_meant_by(line)
        };
        let only_ours = typed_text::lines(&old)
            .is_ok_and(|lines| lines.len() <= 1 && lines.iter().all(|(_, line)| is_ours(line)));
        if only_ours && *old != text.as_bytes() {
            files::replace(&path, text.as_bytes())?;
        }
    }
    Ok(())
}

/// Warns if `recipient.txt` is another key's, since senders who read it there encrypted to that.
pub(crate) fn warn_if_replaced(directory: &Path, recipient: &Recipient) {
    if Recipient::of_directory(directory).is_ok_and(|found| found.key_id() != recipient.key_id()) {
        tracing::warn!(
            "the recipient.txt in {directory:?} was replaced by another key's, so files made from \
             it are not for this key"
        );
    }
}

/// Whether any stanza may be for the key in `directory`.
pub(crate) fn may_open(directory: &Path, stanzas: &[Stanza]) -> bool {
    let published = Recipient::of_directory(directory).ok().map(|recipient| recipient.key_id());
    let mut labels = stanzas.iter().filter_map(|stanza| FileLabel::of(stanza)?.ok());
    labels.any(|label| published.is_none_or(|id| id == label.key_id()))
}

/// Only a read-once key has no `identity.txt`.
pub(crate) fn look_read_once(directory: &Path) -> bool {
    !directory.join(IDENTITY_FILE).exists()
}
