use std::io::Read;
use std::path::Path;

use keyfade_file::group::{Group, read_label, read_user_key};
use serde_json::json;

use crate::commands::group_report::{describe, entries};
use crate::failure::Failure;
use crate::report::Report;

const ENTRIES_IN_TEXT: usize = 10;
const ENTRIES_IN_JSON: usize = 100_000;

pub(super) fn describe_group(report: &mut Report, path: &Path) -> Result<(), Failure> {
    let group = Group::open(path)?;
    report.add("kind", "a group", json!({"kind": "group"}));
    describe(report, group.public_key());
    report.add("revoked", group.revoked().len(), json!({"revoked": group.revoked().len()}));
    crate::commands::editions::describe(report, group.edition());
    Ok(())
}

pub(super) fn describe_user_key(report: &mut Report, path: &Path) -> Result<(), Failure> {
    let key = read_user_key(path)?;
    let (group, user, scheme) =
        (key.group().to_string(), key.user().to_string(), key.parameters().scheme());
    report.add("kind", "the key of a group's user", json!({"kind": "group-key"}));
    report.add("group", &group, json!({"group": group}));
    report.add("scheme", scheme, json!({"scheme": scheme.name()}));
    report.add("labelled as user", &user, json!({"user": user}));
    Ok(())
}

pub(super) fn describe_file(
    report: &mut Report,
    file: impl Read,
    key_file: Option<&Path>,
) -> Result<(), Failure> {
    let label = read_label(file)?;
    let (group, audience) = (label.group().to_string(), label.audience());
    report.add("kind", "a file for a group", json!({"kind": "group-file"}));
    report.add("group", &group, json!({"group": group}));
    report.add("recipients", audience.len(), json!({"recipient_count": audience.len()}));
    let some: Vec<_> = entries(audience).take(ENTRIES_IN_JSON).collect();
    let more = if some.len() > ENTRIES_IN_TEXT { ", ..." } else { "" };
    let fields = json!({"members": some, "members_complete": entries(audience).nth(ENTRIES_IN_JSON).is_none()});
    report.add("who", some[..some.len().min(ENTRIES_IN_TEXT)].join(", ") + more, fields);
    if let Some(key) = key_file.map(read_user_key).transpose()? {
        let (text, status) = match key.group() == label.group() && audience.contains(key.user()) {
            true => ("the key's user is listed", "readable"),
            false => ("the key's user is not listed", "not-for-key"),
        };
        report.add("status", text, json!({"status": status}));
    }
    Ok(())
}
