//! Congestion control: CUBIC, except that each side's first flight leaves in one burst.

use std::any::Any;
use std::sync::Arc;
use std::time::Instant;

use quinn::congestion::{Controller, ControllerFactory, CubicConfig};
use quinn_proto::RttEstimator;

/// A post-quantum hello and all the early data, with their overhead.
const FLIGHT: u64 = 32 << 10;
/// quinn paces no window this large. A paced flight would be spread over a guessed round trip.
const UNPACED: u64 = 1 << 32;

/// How many bytes leave unpaced before the first acknowledgement.
pub(super) struct FirstFlight(u64);

impl FirstFlight {
    /// The flight is all that a client has to send until the server answers.
    pub(super) const CLIENT: Self = Self(u64::MAX);
    /// The handshake and a reply of 20 kB. quinn may add a batch of ten datagrams before it asks again.
    pub(super) const SERVER: Self = Self(24 << 10);
}

impl ControllerFactory for FirstFlight {
    fn build(self: Arc<Self>, now: Instant, mtu: u16) -> Box<dyn Controller> {
        let cubic = Arc::new(CubicConfig::default()).build(now, mtu);
        Box::new(Window { cubic, burst: self.0, acked: 0 })
    }
}

struct Window {
    cubic: Box<dyn Controller>,
    /// What is left of the first burst.
    burst: u64,
    acked: u64,
}

impl Controller for Window {
    fn window(&self) -> u64 {
        match self.acked {
            0 if self.burst > 0 => UNPACED,
            // Lost early data counts as in flight until the handshake is over, and must not keep
            // the handshake's last message back.
            0..FLIGHT => self.cubic.window().max(FLIGHT),
            _ => self.cubic.window(),
        }
    }

    fn on_ack(&mut self, now: Instant, sent: Instant, bytes: u64, idle: bool, rtt: &RttEstimator) {
        self.acked += bytes;
        self.cubic.on_ack(now, sent, bytes, idle, rtt);
    }

    fn on_sent(&mut self, now: Instant, bytes: u64, last_number: u64) {
        self.burst = self.burst.saturating_sub(bytes);
        self.cubic.on_sent(now, bytes, last_number);
    }

    fn on_end_acks(&mut self, now: Instant, in_flight: u64, idle: bool, largest: Option<u64>) {
        self.cubic.on_end_acks(now, in_flight, idle, largest);
    }

    fn on_congestion_event(&mut self, now: Instant, sent: Instant, persistent: bool, lost: u64) {
        self.cubic.on_congestion_event(now, sent, persistent, lost);
    }

    fn on_mtu_update(&mut self, mtu: u16) {
        self.cubic.on_mtu_update(mtu);
    }

    fn initial_window(&self) -> u64 {
        UNPACED
    }

    fn clone_box(&self) -> Box<dyn Controller> {
        Box::new(Self { cubic: self.cubic.clone_box(), ..*self })
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}
