//! From the load that an operator expects to the size of a key.

use std::time::Duration;

use keyfade_core::time::{DAY, millis};
use keyfade_puncture::bfe::Scheme;
use keyfade_puncture::{Error, Filter, TimeTree};

use crate::catalog::Catalog;
use crate::schedule::Timing;
use crate::server_state::ServerState;

/// Together these keep the largest scheme's `server.pub` within its limit.
const MAX_LISTED_AHEAD: u64 = 144;
const MAX_LISTED_OPEN: u64 = 50;
/// Keeps a hello within what a QUIC server holds for a stranger.
const MAX_LATTICE_HASHES: u8 = 6;

/// Smaller blocks need more spare slots, since flights fall on them unevenly.
const BLOCK_BYTES: u64 = 4 << 20;

/// What an operator has chosen. The scheme supplies the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Choices {
    pub scheme: Scheme,
    pub rate: Option<f64>,
    pub epoch: Option<Duration>,
    pub failure_rate: Option<f64>,
    pub hashes: Option<u8>,
    pub clearance_window: Option<Duration>,
}

/// What a key is made for.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    pub scheme: Scheme,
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
    pub scheme: Scheme,
    pub tree: TimeTree,
    pub filter: Filter,
    pub timing: Timing,
    /// The connections that one epoch is sized for.
    pub punctures: u64,
}

impl Capacity {
    pub const DEFAULT: Self = Self {
        scheme: Scheme::TbBfe,
        rate: 20.0,
        epoch: Duration::from_secs(30),
        failure_rate: 0.001,
        hashes: 6,
        clearance_window: Duration::from_secs(10),
        lifetime: DAY.saturating_mul(5 * 365),
    };

    pub fn sizing(&self) -> Result<Sizing, Error> {
        if !(self.rate > 0.0 && self.rate.is_finite()) {
            return Err(Error::Parameter("the rate must be above 0 connections a second"));
        }
        let timing = Timing::new(self.epoch, self.clearance_window).map_err(Error::Parameter)?;
        let punctures = (self.rate * self.epoch.as_secs_f64()).ceil() as u64;
        let sizing = Sizing {
            scheme: self.scheme,
            tree: TimeTree::with_epochs(millis(self.lifetime).div_ceil(millis(timing.epoch)))?,
            filter: Filter::new(punctures, self.failure_rate, self.hashes)?,
            timing,
            punctures,
        };
        if sizing.listed_ahead() > 0 && sizing.open_epochs() > MAX_LISTED_OPEN {
            return Err(Error::Parameter(
                "with this scheme, an epoch must be over a sixteenth of the clearance window",
            ));
        }
        if self.scheme.is_post_quantum() && self.hashes > MAX_LATTICE_HASHES {
            return Err(Error::Parameter(
                "with this scheme k is at most 6, since each adds 3.6 kB to a flight",
            ));
        }
        Ok(sizing)
    }
}

impl Choices {
    /// A scheme that lists its epochs has few and long ones, and a post-quantum one has large flights.
    pub fn capacity(&self) -> Capacity {
        let mut usual = Capacity { scheme: self.scheme, ..Capacity::DEFAULT };
        if self.scheme != Scheme::TbBfe {
            (usual.rate, usual.epoch) = (2.0, Duration::from_secs(600));
        }
        if self.scheme.is_post_quantum() {
            (usual.hashes, usual.failure_rate) = (2, 0.01);
        }
        Capacity {
            rate: self.rate.unwrap_or(usual.rate),
            epoch: self.epoch.unwrap_or(usual.epoch),
            failure_rate: self.failure_rate.unwrap_or(usual.failure_rate),
            hashes: self.hashes.unwrap_or(usual.hashes),
            clearance_window: self.clearance_window.unwrap_or(usual.clearance_window),
            ..usual
        }
    }
}

impl Sizing {
    /// The same capacity in blocks that a cluster's nodes can share, and take in without a stall.
    pub fn in_blocks(self, failure_rate: f64) -> Result<Self, Error> {
        let bytes = u64::from(self.filter.slots()) * self.scheme.slot_len() as u64;
        let blocks = bytes.div_ceil(BLOCK_BYTES).try_into().unwrap_or(u16::MAX);
        let filter = Filter::in_blocks(self.punctures, failure_rate, self.filter.hashes(), blocks)?;
        Ok(Self { filter, ..self })
    }

    /// The most memory that slots take.
    pub fn peak_slot_bytes(&self) -> u64 {
        self.open_epochs() * u64::from(self.filter.slots()) * self.scheme.slot_len() as u64
    }

    /// How many epochs the public key lists ahead: a day's, within limits. `tb-bfe` needs no list.
    pub fn listed_ahead(&self) -> u64 {
        match self.scheme {
            Scheme::TbBfe => 0,
            _ => millis(DAY).div_ceil(millis(self.timing.epoch)).clamp(4, MAX_LISTED_AHEAD),
        }
    }

    /// Adds the load that this was sized for to a catalog. A key does not record it.
    pub(crate) fn rate(&self, catalog: Catalog) -> Catalog {
        Catalog { rated_flights: self.punctures, ..catalog }
    }

    /// Whether a stored key was made for this.
    pub(crate) fn describes(&self, state: &ServerState) -> bool {
        let key = state.key.public_key();
        (key.scheme(), key.filter(), state.schedule.timing)
            == (self.scheme, self.filter, self.timing)
    }

    /// A cautious guess at the time to derive one epoch's slots, for use until that has been timed.
    pub(crate) fn derivation_estimate(&self) -> Duration {
        let slots_per_millisecond = if self.scheme == Scheme::TbBfe { 10 } else { 3 };
        Duration::from_millis((self.filter.slots() / slots_per_millisecond).into())
    }

    /// Those in their grace, the current one and the next.
    fn open_epochs(&self) -> u64 {
        millis(self.timing.grace).div_ceil(millis(self.timing.epoch)) + 2
    }
}
