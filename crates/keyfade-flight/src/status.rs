//! How a slot store is doing, for clients and for monitoring.

use std::time::Duration;

use keyfade_core::time::WallTime;

use crate::refresh::Refresh;
use crate::server_key::{KeyFields, ServerKey};

/// With this share of an epoch's slots erased, a flight is hardly worth sending.
pub const DRAINED: f64 = 0.9;

#[derive(Clone, Copy, Debug, Default)]
pub struct Status {
    /// On the store's clock.
    pub now: WallTime,
    /// For how long early data would be in vain. `None` if that cannot be predicted.
    pub pause: Option<Duration>,
    /// The share of slots that is gone from the epoch that clients use now.
    pub fill: f64,
    /// For how long the keeper has owed slots for the epoch that has started.
    pub lag: Duration,
    /// Slots of the epoch that clients use now were never installed, or are lost.
    pub lacks_slots: bool,
    /// The replay record was lost so lately that a flight may still be in doubt for it.
    pub lacks_record: bool,
}

impl Status {
    /// The answer to a client that asks for the key.
    pub fn refresh(&self, key: ServerKey) -> Refresh {
        let pause = self.pause.unwrap_or(key.schedule().timing.handshake_timeout());
        Refresh { time: self.now, pause, ask_again: self.pause.is_none(), key }
    }
}
