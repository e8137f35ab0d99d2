//! What a server or a keeper tells its monitoring.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use keyfade_core::lock;
use keyfade_flight::admission::Verdict;
use keyfade_flight::answer::REASONS;
use keyfade_flight::keeper::Progress;
use keyfade_flight::receipt::REFUSALS;
use keyfade_flight::{Reason, Refusal};

use crate::gate::Gate;

#[cfg(feature = "tokio")]
pub mod prometheus;

/// A server's counters and gauges at one moment.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Metrics {
    /// Handshakes begun, of any kind.
    pub handshakes: u64,
    /// Clients that fetched the key.
    pub key_refreshes: u64,
    /// Flights whose data went to the application.
    pub flights_accepted: u64,
    /// Flights that were cleared to be sent again, for each reason that a server can give.
    pub flights_cleared: Vec<(Reason, u64)>,
    /// Flights whose clearance was withheld, likewise.
    pub flights_withheld: Vec<(Reason, u64)>,
    /// Clients that were turned away, for each reason.
    pub clients_refused: Vec<(Refusal, u64)>,
    /// Whether clients are told to send early data now.
    pub early_data_up: bool,
    /// The share of slots that is gone from the epoch that clients use.
    pub epoch_fill: f64,
    /// Whether slots of that epoch were never installed, or are lost.
    pub epoch_missing: bool,
    /// Whether the replay record was lost so lately that flights may still be in doubt for it.
    pub record_lost: bool,
    /// When the certificate ends, or the first of several.
    pub certificate_expiry: SystemTime,
    /// The key and its keeper.
    pub schedule: ScheduleMetrics,
}

/// How a key's schedule is being kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ScheduleMetrics {
    /// When the key expires.
    pub key_expiry: SystemTime,
    /// For how long the current epoch has waited for its slots.
    pub derivation_lag: Duration,
    /// How long the last epoch's slots took to derive and install, if the keeper is in this process.
    pub derivation_time: Option<Duration>,
    /// Epochs that could not be opened, likewise.
    pub epochs_missed: Option<u64>,
}

/// The counts behind [`Metrics`].
#[derive(Debug, Default)]
pub struct Counters {
    handshakes: AtomicU64,
    refreshes: AtomicU64,
    accepted: AtomicU64,
    cleared: ByReason,
    withheld: ByReason,
    refused: ByReason,
}

type ByReason = Mutex<BTreeMap<&'static str, u64>>;

impl Counters {
    /// A handshake has begun.
    pub fn count_handshake(&self) {
        self.handshakes.fetch_add(1, Relaxed);
    }

    /// A client has asked for the key.
    pub fn count_refresh(&self) {
        self.refreshes.fetch_add(1, Relaxed);
    }

    /// A flight has its final verdict.
    pub fn count_verdict(&self, verdict: Verdict) {
        let count = |counts: &ByReason, reason: Reason| {
            *lock(counts).entry(reason.name()).or_default() += 1;
        };
        match verdict {
            Verdict::Accept => _ = self.accepted.fetch_add(1, Relaxed),
            Verdict::Clear(reason) | Verdict::ClearDated(reason, _) => count(&self.cleared, reason),
            Verdict::Withhold(reason) => count(&self.withheld, reason),
        }
    }

    /// A client has been turned away.
    pub fn count_refusal(&self, refusal: Refusal) {
        *lock(&self.refused).entry(refusal.name()).or_default() += 1;
    }

    /// These counts, with the state of `gate`.
    pub fn snapshot(&self, gate: &Gate, certificate_expiry: SystemTime) -> Metrics {
        let count = |counts: &ByReason, name| lock(counts).get(name).copied().unwrap_or(0);
        let by_reason =
            |counts| REASONS.map(|reason| (reason, count(counts, reason.name()))).into();
        let (status, key_expiry) = (gate.status(), gate.keys().catalog().ends().into());
        Metrics {
            handshakes: self.handshakes.load(Relaxed),
            key_refreshes: self.refreshes.load(Relaxed),
            flights_accepted: self.accepted.load(Relaxed),
            flights_cleared: by_reason(&self.cleared),
            flights_withheld: by_reason(&self.withheld),
            clients_refused: REFUSALS.map(|it| (it, count(&self.refused, it.name()))).into(),
            early_data_up: status.pause == Some(Duration::ZERO),
            epoch_fill: status.fill,
            epoch_missing: status.lacks_slots,
            record_lost: status.lacks_record,
            certificate_expiry,
            schedule: ScheduleMetrics::new(key_expiry, status.lag, gate.progress()),
        }
    }
}

impl ScheduleMetrics {
    pub(crate) fn new(key_expiry: SystemTime, lag: Duration, keeper: Option<Progress>) -> Self {
        Self {
            key_expiry,
            derivation_lag: lag,
            derivation_time: keeper.map(|keeper| keeper.derivation_time),
            epochs_missed: keeper.map(|keeper| keeper.missed),
        }
    }
}
