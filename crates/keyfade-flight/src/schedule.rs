//! When each epoch starts and closes, and the time limits of a flight.

use std::time::Duration;

use keyfade_core::DecodeError;
use keyfade_core::encoding::Reader;
use keyfade_core::time::{DAY, HOUR, WallTime, millis};

/// The end of year 9999. No stored time is later.
pub const END_OF_TIME: WallTime = WallTime::from_millis(253_402_300_799_000);

/// A key is replaced this long before its last epoch.
pub const RENEWAL_MARGIN: Duration = DAY.saturating_mul(30);

const SECOND: Duration = Duration::from_secs(1);

/// The lengths of time that a key is bound to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing {
    pub epoch: Duration,
    /// Clients pick the epoch of this long ago, so that a fast clock does no harm.
    pub lag: Duration,
    /// An epoch's slots stay this long past its end.
    pub grace: Duration,
    /// A client honours clearance for this long after its flight left.
    pub clearance_window: Duration,
    /// The server remembers an accepted flight for at least this long.
    pub retention: Duration,
}

impl Timing {
    /// Scales every limit to the clearance window. The error says what is out of range.
    pub fn new(epoch: Duration, clearance_window: Duration) -> Result<Self, &'static str> {
        if !(SECOND..=DAY).contains(&epoch) {
            return Err("an epoch must last from 1 second to 24 hours");
        }
        if !(SECOND..=HOUR).contains(&clearance_window) {
            return Err("the clearance window must last from 1 second to 1 hour");
        }
        // Keys store whole milliseconds.
        let whole = |length| Duration::from_millis(millis(length));
        let clearance_window = whole(clearance_window);
        Ok(Self {
            epoch: whole(epoch),
            lag: clearance_window,
            grace: 3 * clearance_window,
            clearance_window,
            retention: whole(clearance_window * 3 / 2),
        })
    }

    /// How long either side waits for a handshake.
    pub fn handshake_timeout(&self) -> Duration {
        3 * self.clearance_window
    }

    /// How long a server waits for a stalled store. The client is then still there to hear of it.
    pub fn longest_hold(&self) -> Duration {
        self.handshake_timeout() - self.clearance_window / 2
    }
}

/// A key's epochs, laid out in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Schedule {
    pub start: WallTime,
    pub timing: Timing,
}

impl Schedule {
    pub fn start_of(&self, epoch: u64) -> WallTime {
        let age = Duration::from_millis(epoch.saturating_mul(millis(self.timing.epoch)));
        (self.start + age).min(END_OF_TIME)
    }

    /// When the epoch's remaining slots are erased.
    pub fn close_of(&self, epoch: u64) -> WallTime {
        self.start_of(epoch.saturating_add(1)) + self.timing.grace
    }

    /// The first epoch that has not started at `now`.
    pub fn first_ahead(&self, now: WallTime) -> u64 {
        if now < self.start { 0 } else { self.epoch_at(now) + 1 }
    }

    /// The first epoch that has not closed at `now`.
    pub fn first_open(&self, now: WallTime) -> u64 {
        self.first_ahead(now - self.timing.grace).saturating_sub(1)
    }

    /// The epoch that a client uses at `now`, never one before the key's first.
    pub fn pick(&self, now: WallTime) -> u64 {
        self.epoch_at(now - self.timing.lag)
    }

    fn epoch_at(&self, time: WallTime) -> u64 {
        millis(time.since(self.start)) / millis(self.timing.epoch)
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        let Timing { epoch, lag, grace, clearance_window, retention } = self.timing;
        out.extend(self.start.as_millis().to_be_bytes());
        for length in [epoch, lag, grace, clearance_window, retention] {
            out.extend((millis(length) as u32).to_be_bytes());
        }
    }

    pub(crate) fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let start = WallTime::from_millis(reader.u64()?);
        let mut length = || reader.u32().map(|length| Duration::from_millis(length.into()));
        let timing = Timing {
            epoch: length()?,
            lag: length()?,
            grace: length()?,
            clearance_window: length()?,
            retention: length()?,
        };
        let valid = start < END_OF_TIME
            && Timing::new(timing.epoch, timing.clearance_window).is_ok()
            && timing.lag < timing.grace
            && timing.clearance_window < timing.retention;
        valid.then_some(Self { start, timing }).ok_or(DecodeError::Invalid("schedule"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn epoch_edges() {
        let (at, timing) = (WallTime::from_millis, Timing::new(30 * SECOND, 10 * SECOND).unwrap());
        let schedule = Schedule { start: at(100_000), timing };
        assert_eq!([0, 100_000, 139_999, 140_000].map(|now| schedule.pick(at(now))), [0, 0, 0, 1]);
        let ahead = [99_999, 100_000, 129_999, 130_000].map(|now| schedule.first_ahead(at(now)));
        assert_eq!(ahead, [0, 1, 1, 2]);
        assert_eq!((schedule.start_of(1), schedule.close_of(1)), (at(130_000), at(190_000)));
        assert_eq!([0, 159_999, 160_000].map(|now| schedule.first_open(at(now))), [0, 0, 1]);
        assert_eq!(schedule.start_of(u64::MAX), END_OF_TIME);
    }
}
