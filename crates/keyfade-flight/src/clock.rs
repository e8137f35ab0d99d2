//! The clock that a server's schedule runs on.

/// Milliseconds: a length of time, or a moment counted from 1970 or from boot.
pub type Millis = u64;

pub const HOUR: Millis = 3_600_000;
pub const DAY: Millis = 24 * HOUR;

/// The longest forward step of the wall clock that a running schedule follows.
const MAX_STEP: Millis = HOUR;
/// The longest time switched off that a starting server believes.
const MAX_DOWNTIME: Millis = 90 * DAY;

/// Both of a machine's clocks at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    /// Since boot, suspension included. It never steps.
    pub boot: Millis,
    /// Since 1970. It may step either way.
    pub wall: Millis,
}

/// Time since 1970 that never steps back, and never leaps far enough to burn a key's epochs.
#[derive(Clone, Copy, Debug)]
pub struct ScheduleClock {
    /// Schedule time minus boot time.
    offset: i64,
    now: Millis,
    wall_lead: Millis,
}

impl ScheduleClock {
    /// Starts no earlier than `floor`, the last time that was stored durably.
    ///
    /// `offset` is [`Self::offset`] from an earlier run in this boot, which tells how long the
    /// server was really down. `trust_wall` follows the wall clock however far ahead it is.
    pub fn start(reading: Reading, floor: Millis, offset: Option<i64>, trust_wall: bool) -> Self {
        let resumed = offset.map(|offset| reading.boot.saturating_add_signed(offset));
        let mut now = floor.max(resumed.unwrap_or(0));
        if trust_wall || (resumed.is_none() && reading.wall <= floor + MAX_DOWNTIME) {
            now = now.max(reading.wall);
        }
        let mut clock = Self { offset: now as i64 - reading.boot as i64, now, wall_lead: 0 };
        clock.advance(reading);
        clock
    }

    /// Takes a reading in, and returns the time. Readings may arrive slightly out of order.
    pub fn advance(&mut self, reading: Reading) -> Millis {
        let steady = reading.boot.saturating_add_signed(self.offset);
        self.wall_lead = reading.wall.saturating_sub(steady);
        if self.wall_lead <= MAX_STEP {
            self.offset += std::mem::take(&mut self.wall_lead) as i64;
        }
        self.now = self.now.max(reading.boot.saturating_add_signed(self.offset));
        self.now
    }

    /// How far ahead the wall clock is, if too far to follow.
    pub fn jump(&self) -> Option<Millis> {
        (self.wall_lead > 0).then_some(self.wall_lead)
    }

    pub fn offset(&self) -> i64 {
        self.offset
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const T: Millis = 20_000 * DAY;

    fn at(boot: Millis, wall: Millis) -> Reading {
        Reading { boot, wall }
    }

    #[test]
    fn it_follows_small_steps_forward_and_none_back() {
        let mut clock = ScheduleClock::start(at(0, T), T, None, false);
        assert_eq!(clock.advance(at(1000, T - HOUR)), T + 1000);
        assert_eq!(clock.advance(at(2000, T + 60_000)), T + 60_000);
        assert_eq!(clock.advance(at(1999, T + 59_999)), T + 60_000);
        assert_eq!(clock.advance(at(3000, T)), T + 61_000);
        assert_eq!(clock.jump(), None);
    }

    #[test]
    fn a_leap_is_reported_until_the_wall_clock_returns() {
        let mut clock = ScheduleClock::start(at(0, T), T, None, false);
        assert_eq!(clock.advance(at(1000, T + 1000 + DAY)), T + 1000);
        assert_eq!(clock.jump(), Some(DAY));
        assert_eq!(clock.advance(at(2000, T + 2000)), T + 2000);
        assert_eq!(clock.jump(), None);
    }

    #[test]
    fn a_start_tells_downtime_from_a_leap() {
        let start = |wall, offset, trust| {
            let mut clock = ScheduleClock::start(at(50, wall), T, offset, trust);
            (clock.advance(at(50, wall)), clock.jump().is_some())
        };
        assert_eq!(start(T + 30 * DAY, None, false), (T + 30 * DAY, false));
        assert_eq!(start(T - DAY, None, false), (T, false));
        assert_eq!(start(T + 400 * DAY, None, false), (T, true));
        assert_eq!(start(T + 400 * DAY, None, true), (T + 400 * DAY, false));
        // Within one boot the real downtime is known.
        assert_eq!(start(T + 30 * DAY, Some(T as i64), false), (T + 50, true));
    }
}
