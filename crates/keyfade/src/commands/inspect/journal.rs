//! A key's journal. It is a record that anyone could have written, and proves nothing by itself.

use std::path::Path;

use data_encoding::HEXLOWER;
use keyfade_file::{Forgotten, JournalEntry, Recipient, read_journal};
use keyfade_vault::files;
use serde_json::json;

use crate::failure::Failure;
use crate::report::Report;
use crate::{streams, units};

pub(super) fn describe(
    report: &mut Report,
    path: &Path,
    key: Option<&Path>,
    tag: Option<&str>,
) -> Result<(), Failure> {
    let beside = files::parent(path);
    let recipient = match key {
        Some(key) => Some(Recipient::of_directory(key)?),
        None if !path.ends_with("journal.txt") => None,
        None => Recipient::of_directory(beside).or_else(|_| Recipient::of_backup(beside)).ok(),
    };
    let entries = read_journal(&streams::journal(path)?, recipient.as_ref(), tag);
    let (entries, mut rows) = (entries.map_err(|it| Failure::from(it).in_file(path))?, Vec::new());
    report.add("kind", "a journal of what a key has forgotten", json!({"kind": "journal"}));
    for JournalEntry { date, forgotten, span, .. } in &entries {
        let hash =
            if let Forgotten::Tag(hash) = forgotten { Some(HEXLOWER.encode(hash)) } else { None };
        let (kind, mut text) = match (forgotten, tag) {
            (Forgotten::File, _) => ("file", "a file".into()),
            (Forgotten::Tag(_), Some(tag)) => ("tag", format!("every file tagged {tag:?}")),
            (Forgotten::Tag(_), _) => {
                ("tag", format!("every file with the tag {}", hash.clone().unwrap_or_default()))
            }
            (Forgotten::Expired, _) => ("expiry", "every expired file".into()),
            _ => ("span", "every file in a span of time".into()),
        };
        let span = span.as_ref().map(|span| [span.start, span.end].map(units::time));
        text.extend(span.as_ref().map(|[start, end]| format!(", dated {start} to {end}")));
        let date = date.map(units::time);
        report.add(
            "forgot",
            format!("{}  {text}", date.as_deref().unwrap_or("(no date)")),
            json!({}),
        );
        rows.push(json!({"date": date, "forgot": kind, "tag_hash": hash, "dated": span}));
    }
    report.add("entries", entries.len(), json!({"entries": rows}));
    Ok(())
}
