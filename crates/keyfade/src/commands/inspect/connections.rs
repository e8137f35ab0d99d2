use std::path::Path;

use data_encoding::{BASE64, HEXLOWER};
use keyfade_core::time::millis;
use keyfade_flight::schedule::Schedule;
use keyfade_flight::server_key::KeyFields;
use keyfade_flight::server_state::ServerState;
use keyfade_flight::{ServerKey, ml_kem};
use keyfade_puncture::bfe::PublicKey;
use keyfade_vault::KeyDirectory;
use serde_json::json;

use crate::failure::Failure;
use crate::report::Report;
use crate::units;

pub(super) fn describe_server_key(report: &mut Report, key: &ServerKey) {
    report.add("kind", "a server's public key", json!({"kind": "server-key"}));
    describe_kem(report, key.kem(), key.ml_kem(), key.schedule());
    let limit = key.max_early_data();
    report.add("early data", format!("up to {limit} bytes"), json!({"max_early_data": limit}));
    report.add("ALPN", key.alpn().unwrap_or("none"), json!({"alpn": key.alpn()}));
    let quic = key.offers_quic();
    report.add("QUIC", if quic { "offered" } else { "not offered" }, json!({"quic": quic}));
    let name = key.server_name();
    report.add("server name", name.unwrap_or("none"), json!({"server_name": name}));
    // In the form that curl's --pinnedpubkey takes.
    let pins: Vec<_> =
        key.pins().iter().map(|pin| format!("sha256//{}", BASE64.encode(pin))).collect();
    let text =
        if pins.is_empty() { "none; a CA vouches for the server".into() } else { pins.join(";") };
    report.add("certificate pins", text, json!({"pins": pins}));
}

pub(super) fn describe_state(report: &mut Report, path: &Path) -> Result<(), Failure> {
    let state = ServerState::from_bytes(KeyDirectory::open(path)?.key())
        .map_err(|error| keyfade_vault::Error::Damaged(path.to_owned(), error))?;
    report.add("kind", "a server's state directory", json!({"kind": "server-state"}));
    describe_kem(report, state.key.public_key(), state.ml_kem.current(), state.schedule);
    let next = state.key.next_epoch();
    let start = units::time(state.schedule.start_of(next).into());
    report.add(
        "holds",
        format!("epochs from {next} on, which starts {start}; all before it are erased"),
        json!({"next_epoch": next, "next_epoch_starts": start}),
    );
    let retired = state.lineage.retired.len();
    report.add("retired keys", retired, json!({"retired_keys": retired}));
    Ok(())
}

#[cfg(not(feature = "server"))]
pub(super) fn describe_cluster_server(_: &mut Report, path: &Path) -> Result<(), Failure> {
    Err(Failure::usage(format_args!(
        "{path:?} belongs to a cluster's server, and this keyfade was built without the feature `server`"
    )))
}

#[cfg(feature = "server")]
pub(super) fn describe_cluster_server(report: &mut Report, path: &Path) -> Result<(), Failure> {
    let (_, catalog) = keyfade_server::cluster::read_directory(path)?;
    report.add("kind", "a cluster server's state directory", json!({"kind": "cluster-server"}));
    describe_kem(report, &catalog.key, catalog.ml_kem.current(), catalog.schedule);
    Ok(())
}

fn describe_kem(
    report: &mut Report,
    key: &PublicKey,
    ml_kem: Option<&ml_kem::PublicKey>,
    schedule: Schedule,
) {
    let (epochs, filter, timing) = (key.epochs(), key.filter(), schedule.timing);
    let digest = HEXLOWER.encode(key.id());
    report.add("scheme", key.scheme(), json!({"scheme": key.scheme().name()}));
    report.add("digest", &digest, json!({"digest": digest}));
    let ml_kem_key = ml_kem.map(|key| HEXLOWER.encode(&key.digest()[..8]));
    let text = match &ml_kem_key {
        Some(id) => format!("yes, against recording: ML-KEM-768 key {id}, replaced weekly"),
        None if key.scheme().is_post_quantum() => "yes, with forward secrecy".into(),
        None => "no; the server adds an ML-KEM key at its next start".into(),
    };
    let post_quantum = ml_kem.is_some() || key.scheme().is_post_quantum();
    report.add(
        "post-quantum",
        text,
        json!({"post_quantum": post_quantum, "ml_kem_key": ml_kem_key}),
    );

    let [starts, ends] =
        [epochs.start, epochs.end].map(|epoch| units::time(schedule.start_of(epoch).into()));
    report.add("valid", format!("{starts} to {ends}"), json!({"starts": starts, "ends": ends}));
    report.add(
        "epochs",
        format!(
            "{} of {}, each open {} past its end",
            epochs.end - epochs.start,
            units::duration(timing.epoch),
            units::duration(timing.grace)
        ),
        json!({"epochs": epochs.end - epochs.start, "epoch_ms": millis(timing.epoch), "grace_ms": millis(timing.grace)}),
    );
    if let Some(tree) = key.tree() {
        let (arity, depth) = (tree.arity(), tree.depth());
        report.add(
            "time tree",
            format!("arity {arity}, depth {depth}"),
            json!({"arity": arity, "depth": depth}),
        );
    }
    report.add(
        "Bloom filter",
        format!("k = {}, m = {} slots an epoch", filter.hashes(), filter.slots()),
        json!({"k": filter.hashes(), "m": filter.slots(), "blocks": filter.blocks()}),
    );
    let size = key.ciphertext_len() + ml_kem.map_or(0, |_| ml_kem::OVERHEAD);
    report.add("ciphertext", units::bytes(size as u64), json!({"ciphertext_bytes": size}));
    report.add(
        "clearance window",
        units::duration(timing.clearance_window),
        json!({"clearance_window_ms": millis(timing.clearance_window)}),
    );
}
