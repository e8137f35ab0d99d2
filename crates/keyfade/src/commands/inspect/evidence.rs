//! Whether a key still opens files. It is tried on each, and its journal decides nothing.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use data_encoding::HEXLOWER;
use indicatif::ProgressIterator;
use keyfade_file::{Envelopes, Error, ErrorKind, Key};
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::tally::{Tally, status_of};
use crate::{streams, terminal, units};

/// The result of trying a key on one file.
pub(super) struct Trial {
    pub(super) status: &'static str,
    pub(super) text: String,
    pub(super) fields: Value,
    /// Why it did not open, unless it did.
    pub(super) refusal: Option<Error>,
}

pub(super) fn run(
    paths: &[PathBuf],
    key: &Path,
    none_opens: bool,
    json: bool,
) -> Result<(), Failure> {
    let (paths, key) = (streams::files_in(paths, key), open(key)?);
    let trial = |path: &PathBuf| {
        streams::envelopes(path).map_or_else(Trial::refused, |it| Trial::of(&key, it))
    };
    let trials = Vec::from_iter(paths.iter().progress().map(trial));
    let mut tally = Tally::new(json);
    // Each line must stand alone in an audit record.
    let backups_behind = key.backups()?.iter().filter(|backup| !backup.is_current()).count();
    let (key_id, now) =
        (HEXLOWER.encode(&key.recipient().key_id()), units::time(SystemTime::now()));
    for (path, Trial { status, text, fields, .. }) in paths.iter().zip(&trials) {
        let mut fields = fields.clone();
        (fields["key_id"], fields["checked_at"]) = (json!(key_id), json!(now));
        fields["backups_behind"] = json!(backups_behind);
        tally.print(path, status, &format!(": {text}"), fields)?;
    }
    let summary = tally.summary();
    let is_unknown = |error: &&Error| match status_of(error) {
        "failed" => true,
        status => none_opens && status == "damaged",
    };
    let unknown = trials.iter().filter_map(|trial| trial.refusal.as_ref().filter(is_unknown));
    let unknown = Failure::worst(
        unknown.cloned().map(Failure::from),
        format_args!("{summary}; some could not be tried"),
    );
    let open = trials.iter().filter(|trial| trial.refusal.is_none()).count();
    if none_opens && open > 0 {
        return Err(Failure::other(format_args!("{summary}; the key can still open {open}")));
    }
    unknown.map_or(Ok(()), Err)?;
    if !none_opens {
        tracing::info!("{summary}");
        return Ok(());
    }
    // The wrong key, or the wrong folder, would otherwise pass.
    if trials.iter().all(|trial| trial.status == "not-for-key") {
        return Err(Failure::not_for_key(format_args!(
            "{summary}; none is for this key, so that shows nothing"
        )));
    }
    tracing::info!("{summary}; the key opens none");
    key.warn_of_backups();
    Ok(())
}

pub(super) fn open(path: &Path) -> Result<Key, Failure> {
    let mut key = Key::open(path, &mut terminal::ask_passphrase)?;
    key.notice_clock(SystemTime::now());
    key.unlock();
    Ok(key)
}

impl Trial {
    pub(super) fn of(key: &Key, file: Envelopes<'_>) -> Self {
        let ours = file.labels().into_iter().filter(|it| it.key_id() == key.recipient().key_id());
        let expiry = ours.filter_map(|label| key.expiry_of(label.dated().start)).max();
        let (until, others) = (expiry.map(units::time), file.other_readers(key.recipient()));
        let opens = |status, text, fields| Self { status, text, fields, refusal: None };
        let mut trial = match file.try_each(|part| key.select_file(part)) {
            Ok(_) if expiry.is_some_and(|expiry| expiry <= SystemTime::now()) => opens(
                "expired",
                "the file has expired and is refused, but the key has yet to erase it".into(),
                json!({"erased": false}),
            ),
            Ok(_) => opens(
                "readable",
                format!("readable until {}", until.as_deref().unwrap_or("it is forgotten")),
                json!({"readable_until": until}),
            ),
            Err(error) => Self::refused(error),
        };
        trial.fields["opens"] = json!(trial.opens());
        trial.fields["has_other_readers"] = json!(others.is_some());
        trial
            .text
            .extend(others.filter(|_| trial.status != "readable").map(|it| format!("; {it}")));
        trial
    }

    fn refused(error: Error) -> Self {
        let fields =
            if error.kind() == ErrorKind::Expired { json!({"erased": true}) } else { json!({}) };
        Self { status: status_of(&error), text: error.to_string(), fields, refusal: Some(error) }
    }

    /// A damaged copy leaves it unknown whether an intact one would open.
    fn opens(&self) -> Option<bool> {
        (!["damaged", "failed"].contains(&self.status)).then_some(self.refusal.is_none())
    }
}
