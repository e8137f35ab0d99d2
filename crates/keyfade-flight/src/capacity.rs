//! From the load that an operator expects to the size of a key.

use std::time::Duration;

use keyfade_puncture::tb_bfe::SLOT_LEN;
use keyfade_puncture::{Error, Filter, TimeTree};

use crate::clock::{DAY, Millis};
use crate::schedule::Timing;

/// What an operator asks for.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    /// Connections a second.
    pub rate: f64,
    pub epoch: Duration,
    pub failure_rate: f64,
    pub hashes: u8,
    pub clearance_window: Duration,
    pub lifetime: Duration,
}

/// What a key for some [`Capacity`] looks like.
#[derive(Clone, Copy, Debug)]
pub struct Sizing {
    pub tree: TimeTree,
    pub filter: Filter,
    pub timing: Timing,
    /// The connections that one epoch is sized for.
    pub punctures: u64,
}

impl Capacity {
    pub const DEFAULT: Self = Self {
        rate: 20.0,
        epoch: Duration::from_secs(30),
        failure_rate: 0.001,
        hashes: 6,
        clearance_window: Duration::from_secs(10),
        lifetime: Duration::from_millis(5 * 365 * DAY),
    };

    pub fn sizing(&self) -> Result<Sizing, Error> {
        if !(self.rate > 0.0 && self.rate.is_finite()) {
            return Err(Error::Parameter("the rate must be above 0 connections a second"));
        }
        let millis = |time: Duration| Millis::try_from(time.as_millis()).unwrap_or(Millis::MAX);
        let timing = Timing::new(millis(self.epoch), millis(self.clearance_window))
            .map_err(Error::Parameter)?;
        let punctures = (self.rate * self.epoch.as_secs_f64()).ceil() as u64;
        Ok(Sizing {
            tree: TimeTree::with_epochs(millis(self.lifetime).div_ceil(timing.epoch))?,
            filter: Filter::new(punctures, self.failure_rate, self.hashes)?,
            timing,
            punctures,
        })
    }
}

impl Sizing {
    /// The most memory that slots take: the epochs in their grace, the current one and the next.
    pub fn peak_slot_bytes(&self) -> u64 {
        let epochs = self.timing.grace.div_ceil(self.timing.epoch) + 2;
        epochs * u64::from(self.filter.slots()) * SLOT_LEN as u64
    }
}
