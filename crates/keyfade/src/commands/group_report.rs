//! How `group` and `inspect` describe a group.

use keyfade_broadcast::{Audience, PublicKey, Scheme};
use serde_json::json;

use crate::report::Report;
use crate::units;

pub(super) fn describe(report: &mut Report, public: &PublicKey) {
    let (id, parameters) = (public.id().to_string(), public.parameters());
    let (scheme, capacity) = (parameters.scheme(), parameters.capacity());
    report.add("group", &id, json!({"group": id}));
    let text = format!("{scheme}{}", if scheme.is_experimental() { " (experimental)" } else { "" });
    report.add(
        "scheme",
        text,
        json!({"scheme": scheme.name(), "experimental": scheme.is_experimental()}),
    );
    let (text, fields) = match scheme.is_identity_based() {
        true => (
            format!("{capacity} recipients of each file, among any names"),
            json!({"max_recipients": capacity}),
        ),
        false => (format!("users 1 to {capacity}"), json!({"users": capacity})),
    };
    report.add("capacity", format!("{text}; this is fixed"), fields);
    let [public_len, key_len, header_len] = [
        parameters.public_key_len(),
        parameters.user_key_len(),
        parameters.header_len(capacity.into()),
    ];
    report.add("public key", units::bytes(public_len), json!({"public_key_bytes": public_len}));
    report.add("user key", units::bytes(key_len), json!({"user_key_bytes": key_len}));
    let text = format!("up to {}, and the list of recipients", units::bytes(header_len));
    report.add("header", text, json!({"header_bytes": header_len}));
    let text = match scheme {
        Scheme::ZhandryRisky => "yes, but it catches a given traitor in only one group of N",
        Scheme::Plbe => "yes, but it cannot revoke",
        _ if scheme.can_trace() => "yes",
        _ => "no: only leaked key files, not decoders",
    };
    report.add(
        "can trace",
        text,
        json!({"can_trace": scheme.can_trace(), "can_revoke": scheme.can_revoke()}),
    );
}

/// The users as a members file would have them.
pub(super) fn entries(users: &Audience) -> impl Iterator<Item = String> {
    let runs = users.ranges().map(|run| match run.into_inner() {
        (first, last) if first == last => first.to_string(),
        (first, last) => format!("{first}-{last}"),
    });
    runs.chain(users.names().map(ToString::to_string))
}
