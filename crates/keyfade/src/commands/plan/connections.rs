use std::time::Duration;

use keyfade_flight::Scheme;
use keyfade_flight::capacity::Capacity;
use keyfade_lab::backend_name;
use keyfade_lab::plan::{self, ConnectionsPlan};
use serde_json::json;

use crate::commands::server_options::Load;
use crate::failure::Failure;
use crate::report::{Report, print_line};
use crate::{log, process, units};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    load: Load,
    /// How long the key must last
    #[arg(long, value_name = "TIME", default_value = "5y", value_parser = units::parse_duration)]
    lifetime: Duration,
    /// Plan for every scheme, each with its own defaults for what is not given
    #[arg(long, conflicts_with = "scheme")]
    compare: bool,
}

pub(super) fn run(Arguments { json, load, lifetime, compare }: Arguments) -> Result<(), Failure> {
    let capacity = |scheme| Capacity { lifetime, ..Load { scheme, ..load }.capacity() };
    if !compare {
        return describe(&measure(&capacity(load.scheme))?, &capacity(load.scheme), json);
    }
    let row = |[scheme, cells @ ..]: [String; 8]| {
        print_line(format_args!("{scheme:<9}{}", cells.map(|cell| format!("{cell:>13}")).concat()))
    };
    if !json {
        tracing::info!("Times are from this machine, with {} curve arithmetic.", backend_name());
        row([
            "scheme",
            "rate",
            "epoch",
            "ciphertext",
            "public key",
            "slot memory",
            "client CPU",
            "server cores",
        ]
        .map(String::from))?;
    }
    for capacity in Scheme::ALL.iter().copied().map(capacity) {
        match measure(&capacity) {
            Ok(plan) if json => describe(&plan, &capacity, true)?,
            Ok(plan) => row([
                capacity.scheme.to_string(),
                format!("{}/s", capacity.rate),
                units::duration(capacity.epoch),
                units::bytes(plan.ciphertext_bytes as u64),
                units::bytes(plan.public_key_bytes as u64),
                units::bytes(plan.sizing.peak_slot_bytes()),
                units::duration(plan.encapsulate),
                format!("{:.3}", plan.slot_cores + plan.handshake_cores),
            ])?,
            Err(failure) if capacity.scheme == Scheme::TbBfe => return Err(failure),
            Err(_) => tracing::warn!("{} does not allow those settings", capacity.scheme),
        }
    }
    Ok(())
}

fn measure(capacity: &Capacity) -> Result<ConnectionsPlan, Failure> {
    let sizing = capacity.sizing().map_err(Failure::usage)?;
    let measure = || log::muted(|| plan::connections(capacity, sizing));
    process::with_spinner("measuring this machine", measure).map_err(Failure::other)
}

fn describe(plan: &ConnectionsPlan, capacity: &Capacity, json: bool) -> Result<(), Failure> {
    let mut report = Report::default();
    report.add("scheme", capacity.scheme, json!({"scheme": capacity.scheme.name()}));
    describe_sizes(&mut report, capacity, plan);
    describe_costs(&mut report, plan);
    report.print(json)?;
    if plan.slot_cores + plan.handshake_cores > plan.cores as f64 {
        tracing::warn!("this machine cannot keep up with that rate");
    }
    Ok(())
}

fn describe_sizes(report: &mut Report, capacity: &Capacity, plan: &ConnectionsPlan) {
    let (tree, filter, punctures) = (plan.sizing.tree, plan.sizing.filter, plan.sizing.punctures);
    report.add(
        "load",
        format!(
            "{} connections a second, {punctures} in an epoch of {}",
            capacity.rate,
            units::duration(capacity.epoch)
        ),
        json!({"rate": capacity.rate, "epoch_ms": plan.sizing.timing.epoch, "n": punctures}),
    );
    report.add(
        "Bloom filter",
        format!("k = {}, m = {} slots an epoch", filter.hashes(), filter.slots()),
        json!({"k": filter.hashes(), "m": filter.slots()}),
    );
    let [full, double] = [1, 2].map(|factor| filter.failure_rate(factor * punctures));
    report.add(
        "fallbacks",
        format!(
            "at most {:.3}% at the end of a full epoch, {:.1}% at twice the load",
            100.0 * full,
            100.0 * double
        ),
        json!({"failure_rate": full, "failure_rate_at_double_load": double}),
    );
    let lasts = Duration::from_secs((capacity.epoch.as_secs_f64() * tree.epochs() as f64) as u64);
    match plan.sizing.listed_ahead() {
        0 => report.add(
            "time tree",
            format!("depth {}, {} epochs, {}", tree.depth(), tree.epochs(), units::duration(lasts)),
            json!({"depth": tree.depth(), "epochs": tree.epochs(), "lifetime_s": lasts.as_secs()}),
        ),
        count => report.add(
            "published ahead",
            format!("{count} epochs, {}", units::duration(capacity.epoch * count as u32)),
            json!({"epochs": count}),
        ),
    }
    for (label, field, bytes) in [
        ("public key", "public_key_bytes", plan.public_key_bytes as u64),
        ("key on disk", "secret_key_bytes", plan.secret_key_bytes as u64),
        ("ciphertext", "ciphertext_bytes", plan.ciphertext_bytes as u64),
        ("slot memory", "memory_bytes", plan.sizing.peak_slot_bytes()),
    ] {
        report.add(label, units::bytes(bytes), json!({field: bytes}));
    }
}

fn describe_costs(report: &mut Report, plan: &ConnectionsPlan) {
    let (encapsulate, slot, handshake) = (plan.encapsulate, plan.slot, plan.handshake);
    report.add("curve arithmetic", backend_name(), json!({"backend": backend_name()}));
    report.add(
        "client CPU",
        format!("{} for each ciphertext", units::duration(encapsulate)),
        json!({"encapsulate_us": units::micros(encapsulate)}),
    );
    report.add(
        "deriving slots",
        format!(
            "{:.1}% of a core, always ({} a slot)",
            100.0 * plan.slot_cores,
            units::duration(slot)
        ),
        json!({"slot_us": units::micros(slot), "slot_cores": plan.slot_cores}),
    );
    report.add(
        "handshakes",
        format!(
            "{:.1}% of a core at full load ({} each)",
            100.0 * plan.handshake_cores,
            units::duration(handshake)
        ),
        json!({"handshake_us": units::micros(handshake), "handshake_cores": plan.handshake_cores}),
    );
    let share = (plan.slot_cores + plan.handshake_cores) / plan.cores as f64;
    report.add(
        "server CPU",
        format!("{:.1}% of this machine's {} cores", 100.0 * share, plan.cores),
        json!({"cpu_share": share, "cores": plan.cores}),
    );
}
