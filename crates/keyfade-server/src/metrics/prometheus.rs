//! The names under which metrics are exported. They are promised, with their labels.

use std::time::SystemTime;

use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use super::{Metrics, ScheduleMetrics};

/// A server's metrics.
pub fn of_server(metrics: &Metrics) -> Registry {
    let mut registry = of_schedule(&metrics.schedule);
    for (name, help, count) in [
        ("handshakes", "Handshakes begun, of any kind", metrics.handshakes),
        ("key_refreshes", "Clients that fetched the key", metrics.key_refreshes),
        ("flights_accepted", "Flights whose data was accepted", metrics.flights_accepted),
    ] {
        registry.register(name, help, ConstCounter::new(count));
    }
    for (name, help, counts) in [
        ("flights_fallen_back", "Flights cleared to be sent again", &metrics.flights_cleared),
        ("flights_refused", "Flights whose clearance was withheld", &metrics.flights_withheld),
    ] {
        registry.register(name, help, by_reason(counts.iter().map(|(it, n)| (it.name(), *n))));
    }
    let refused = by_reason(metrics.clients_refused.iter().map(|(it, n)| (it.name(), *n)));
    registry.register("clients_refused", "Clients turned away", refused);
    for (name, help, holds) in [
        ("early_data_up", "Whether clients are told to send early data now", metrics.early_data_up),
        ("epoch_missing", "Whether the epoch that clients use lacks slots", metrics.epoch_missing),
        ("replay_record_lost", "Whether the replay record was just lost", metrics.record_lost),
    ] {
        registry.register(name, help, ConstGauge::new(i64::from(holds)));
    }
    let help = "The share of slots that is gone from the epoch that clients use";
    registry.register("epoch_fill_ratio", help, ConstGauge::new(metrics.epoch_fill));
    let expiry = timestamp(metrics.certificate_expiry);
    registry.register("certificate_expiry_timestamp_seconds", "When the certificate ends", expiry);
    registry
}

/// A keeper's metrics, which a server has too.
pub fn of_schedule(metrics: &ScheduleMetrics) -> Registry {
    let mut registry = Registry::with_prefix("keyfade");
    let expiry = timestamp(metrics.key_expiry);
    registry.register("key_expiry_timestamp_seconds", "When the key expires", expiry);
    let help = "For how long the current epoch has waited for its slots";
    let lag = ConstGauge::new(metrics.derivation_lag.as_secs_f64());
    registry.register("derivation_lag_seconds", help, lag);
    if let Some((time, missed)) = metrics.derivation_time.zip(metrics.epochs_missed) {
        let help = "How long the last epoch's slots took to derive and install";
        registry.register("derivation_seconds", help, ConstGauge::new(time.as_secs_f64()));
        let help = "Epochs that could not be opened";
        registry.register("epochs_missed", help, ConstCounter::new(missed));
    }
    registry
}

/// Prometheus's text format.
pub fn encode(registry: &Registry) -> String {
    let mut text = String::new();
    prometheus_client::encoding::prometheus_text::encode(&mut text, registry)
        .expect("writing to a string cannot fail");
    text
}

fn by_reason(
    counts: impl Iterator<Item = (&'static str, u64)>,
) -> Family<[(&'static str, &'static str); 1], Counter> {
    let family = Family::<_, Counter>::default();
    for (reason, count) in counts {
        family.get_or_create(&[("reason", reason)]).inc_by(count);
    }
    family
}

fn timestamp(time: SystemTime) -> ConstGauge<i64> {
    ConstGauge::new(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs() as i64)
}
