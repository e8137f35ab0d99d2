use std::path::Path;
use std::time::SystemTime;

use keyfade_file::{ErrorKind, MemberKeys, read_authority_even_if_stale};
use keyfade_identity::Address;
use serde_json::{Value, json};

use crate::commands::editions;
use crate::commands::names::read_signature;
use crate::failure::Failure;
use crate::report::Report;
use crate::{key_terms, units};

pub(super) fn describe_authority(report: &mut Report, path: &Path) -> Result<(), Failure> {
    let authority = read_authority_even_if_stale(path)?;
    let (id, length) = (authority.id().to_string(), authority.periods().length());
    report.add("kind", "an authority", json!({"kind": "authority"}));
    report.add("authority", &id, json!({"authority": id}));
    let text = length.map_or("one, without end".into(), units::duration);
    report.add("periods", text, json!({"period_s": length.map(|length| length.as_secs())}));
    let current = authority.periods().at(SystemTime::now());
    report.add(
        "current period",
        current,
        json!({"current_period": key_terms::period_json(current)}),
    );
    editions::describe(report, authority.edition());
    let mut rows = Vec::new();
    for generation in authority.generations() {
        let (number, scheme) = (generation.number(), generation.scheme());
        let (first, stolen) = (generation.first_period(), generation.is_stolen());
        let since = (first.index() > 0).then(|| units::time(first.start()));
        let mut text = since
            .as_ref()
            .map_or(scheme.to_string(), |since| format!("{scheme}, for periods from {since}"));
        if stolen {
            text.push_str("; stolen, so its signatures are refused");
        }
        rows.push(
            json!({"number": number, "scheme": scheme.name(), "since": since, "stolen": stolen}),
        );
        report.add(&format!("master key {number}"), text, json!({"master_keys": rows}));
    }
    Ok(())
}

pub(super) fn describe_member_keys(report: &mut Report, path: &Path) -> Result<(), Failure> {
    let keys = MemberKeys::read(path).map_err(|error| match error.kind() {
        ErrorKind::Usage => {
            Failure::usage(format_args!("{path:?} only points to a key; inspect its directory"))
        }
        _ => error.into(),
    })?;
    report.add("kind", "a member's keys", json!({"kind": "member-keys"}));
    describe_addresses(report, &Vec::from_iter(keys.addresses().cloned()));
    let can_sign = keys.signer(SystemTime::now()).is_ok();
    report.add("can sign now", if can_sign { "yes" } else { "no" }, json!({"can_sign": can_sign}));
    Ok(())
}

pub(super) fn describe_signature(report: &mut Report, path: &Path) -> Result<(), Failure> {
    report.add("kind", "a signature, not verified", json!({"kind": "signature"}));
    describe_addresses(report, &[read_signature(path)?.address().clone()]);
    Ok(())
}

pub(super) fn describe_readability(
    report: &mut Report,
    key_file: &Path,
    addresses: &[Address],
) -> Result<(), Failure> {
    let (text, status) =
        match MemberKeys::read(key_file)?.addresses().any(|held| addresses.contains(held)) {
            true => ("the key file has its key", "readable"),
            false => ("the key file lacks its key", "not-for-key"),
        };
    report.add("status", text, json!({"status": status}));
    Ok(())
}

pub(super) fn describe_addresses(report: &mut Report, addresses: &[Address]) {
    for (place, address) in addresses.iter().enumerate() {
        let text = format!(
            "{:?}, period {}, authority {}, master key {}",
            address.identity(),
            address.period(),
            address.authority(),
            address.generation()
        );
        let is_last = place + 1 == addresses.len();
        let fields =
            is_last.then(|| json!({"names": Vec::from_iter(addresses.iter().map(address_json))}));
        report.add("name", text, fields.unwrap_or_default());
    }
}

fn address_json(address: &Address) -> Value {
    json!({
        "identity": address.identity().as_str(),
        "period": key_terms::period_json(address.period()),
        "authority": address.authority().to_string(),
        "master_key": address.generation(),
    })
}
