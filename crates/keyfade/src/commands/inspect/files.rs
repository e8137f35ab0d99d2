//! File keys, recipients and age files. Inspecting erases nothing, and is no use of the key.

use std::path::Path;
use std::time::SystemTime;

use data_encoding::HEXLOWER;
use keyfade_file::{Backup, Envelopes, Key, Recipient, Recipients, Window};
use serde_json::json;

use super::evidence::{self, Trial};
use crate::failure::Failure;
use crate::report::{Report, printable};
use crate::{terminal, units};

pub(super) fn describe_key(report: &mut Report, path: &Path) -> Result<(), Failure> {
    let key = Key::open(path, &mut terminal::ask_passphrase)?;
    key.notice_clock(SystemTime::now());
    let now = SystemTime::now();
    report.add("kind", "a key for files", json!({"kind": "file-key"}));
    describe_recipient(report, key.recipient());
    match (key.window(), key.expiry_of(now)) {
        (Window::Of(window), Some(expiry)) => report.add(
            "window",
            format!(
                "{}; a file made now expires at {}",
                units::duration(window),
                units::time(expiry)
            ),
            json!({"window_s": window.as_secs()}),
        ),
        _ => report.add("window", "files never expire", json!({"window_s": null})),
    }
    report.add(
        "read once",
        yes_or_no(key.is_read_once()),
        json!({"read_once": key.is_read_once()}),
    );

    let spans: Vec<_> =
        key.readable().into_iter().map(|span| [span.start, span.end].map(units::time)).collect();
    let text: Vec<_> =
        spans.iter().map(|[start, end]| format!("files dated {start} to {end}")).collect();
    report.add(
        "readable",
        if text.is_empty() { "nothing".into() } else { text.join("; ") },
        json!({"readable": spans}),
    );
    report.add("punctures", key.punctures(), json!({"punctures": key.punctures()}));

    let expiry = key.select_expired(now);
    let (text, state) = match (expiry.selection().is_empty(), expiry.believed_from()) {
        (true, _) => ("up to date".into(), "current"),
        (_, None) => ("expired files are refused, and erased at the key's next use".into(), "due"),
        (_, Some(time)) => (
            format!(
                "expired files are refused; the clock has made a long step, so erasing them takes \
                 a use of the key now and another from {}, or `keyfade forget --expired --yes`",
                units::time(time)
            ),
            "held",
        ),
    };
    report.add("expiry", text, json!({"expiry": state}));

    let backups = key.backups()?;
    for backup in &backups {
        let state = if backup.is_current() { "up to date" } else { "behind the key" };
        report.add("backup", format!("{}, {state}", printable(backup.path())), json!({}));
    }
    let row =
        |it: &Backup| json!({"path": it.path().to_string_lossy(), "current": it.is_current()});
    report.add(
        "backups",
        backups.len(),
        json!({"backups": Vec::from_iter(backups.iter().map(row))}),
    );
    Ok(())
}

pub(super) fn describe_recipients(report: &mut Report, path: &Path) -> Result<(), Failure> {
    let mut recipients = Recipients::default();
    recipients.add_file(path)?;
    if let ([], [name]) = (recipients.keyfade_recipients(), recipients.names()) {
        report.add("kind", "a recipient by name", json!({"kind": "name-recipient"}));
        describe_fingerprint(report, keyfade_stanza::name::fingerprint(name));
        super::names::describe_addresses(report, &[name.address(SystemTime::now())]);
        return Ok(());
    }
    let [recipient] = recipients.keyfade_recipients() else {
        return Err(Failure::usage(format_args!(
            "{path:?} must hold exactly one keyfade recipient to be inspected"
        )));
    };
    report.add("kind", "a recipient", json!({"kind": "recipient"}));
    describe_recipient(report, recipient);
    report.add("tags carried", recipient.tag_count(), json!({"tags": recipient.tag_count()}));
    Ok(())
}

pub(super) fn describe_file(
    report: &mut Report,
    file: Envelopes<'_>,
    identity: Option<&Path>,
) -> Result<(), Failure> {
    report.add("kind", "an encrypted file", json!({"kind": "file", "recipients": []}));
    let (labels, mut rows) = (file.labels(), Vec::new());
    for label in &labels {
        let (id, dated, tags) =
            (HEXLOWER.encode(&label.key_id()), label.dated(), label.tag_count());
        let [start, end] = [dated.start, dated.end].map(units::time);
        rows.push(json!({"key_id": id, "dated": [start, end], "tags": tags}));
        report.add("for key", format!("{id}, dated {start} to {end}, with {tags} tags"), json!({}));
    }
    let addresses = Vec::from_iter(file.files().iter().flat_map(|part| part.addresses()));
    super::names::describe_addresses(report, &addresses);
    let others = Vec::from_iter(file.files().iter().flat_map(|part| part.other_recipients()));
    let text = if others.is_empty() {
        "none".into()
    } else {
        format!("{}, which never forget", others.join(", "))
    };
    report.add("other recipients", text, json!({"recipients": rows, "other_recipients": others}));

    let Some(identity) = identity else { return Ok(()) };
    if identity.exists() && !identity.is_dir() {
        return super::names::describe_readability(report, identity, &addresses);
    }
    let Trial { status, text, mut fields, refusal } = Trial::of(&evidence::open(identity)?, file);
    refusal.filter(|_| status == "failed").map_or(Ok(()), Err)?;
    fields["status"] = json!(status);
    report.add("status", text, fields);
    Ok(())
}

pub(super) fn describe_backup(report: &mut Report, path: &Path) -> Result<(), Failure> {
    report.add("kind", "a backup of a key for files", json!({"kind": "backup"}));
    describe_recipient(report, &Recipient::of_backup(path)?);
    Ok(())
}

fn describe_recipient(report: &mut Report, recipient: &Recipient) {
    let (id, interval) = (HEXLOWER.encode(&recipient.key_id()), recipient.interval());
    let (post_quantum, max_tags) = (recipient.is_post_quantum(), recipient.max_tags());
    report.add("key id", &id, json!({"key_id": id}));
    describe_fingerprint(report, recipient.fingerprint());
    report.add("interval", units::duration(interval), json!({"interval_s": interval.as_secs()}));
    report.add("tags allowed", max_tags, json!({"max_tags": max_tags}));
    report.add("ML-KEM-768", yes_or_no(post_quantum), json!({"post_quantum": post_quantum}));
}

fn describe_fingerprint(report: &mut Report, fingerprint: String) {
    report.add("fingerprint", &fingerprint, json!({"fingerprint": fingerprint}));
}

fn yes_or_no(answer: bool) -> &'static str {
    if answer { "yes" } else { "no" }
}
