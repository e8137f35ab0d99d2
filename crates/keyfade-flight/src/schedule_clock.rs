//! The clock that a server's schedule runs on.

use std::time::Duration;

use keyfade_core::time::{BootTime, DAY, HOUR, Reading, WallTime, millis};

/// The longest forward step of the wall clock that a running schedule follows at once.
const MAX_STEP: Duration = HOUR;
/// The longest time switched off that a starting server believes.
const MAX_DOWNTIME: Duration = DAY.saturating_mul(90);
/// How long a jump of up to [`MAX_DOWNTIME`] must last to be followed, and how long a longer one. A wrong
/// clock is usually corrected sooner, and then erases nothing.
const TRIALS: [Duration; 2] = [Duration::from_secs(120), HOUR];

/// Time since 1970 that never steps back, and follows a jump ahead only once that has lasted.
#[derive(Clone, Copy, Debug)]
pub struct ScheduleClock {
    offset: Offset,
    now: WallTime,
    /// The jump that is on trial, and when it was first seen.
    jump: Option<(Duration, BootTime)>,
}

/// Schedule time minus boot time, in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Offset(pub i64);

/// One reading of a [`ScheduleClock`].
#[derive(Clone, Copy, Debug)]
pub struct ScheduleTime {
    pub now: WallTime,
    /// How far the wall clock is ahead, if too far to follow yet.
    pub jump: Option<Duration>,
    /// The machine's own wall clock.
    pub wall: WallTime,
}

impl ScheduleClock {
    /// Starts no earlier than `floor`, the last time that was stored durably. Without a floor it
    /// starts at the wall clock, which is safe only if no earlier key will open another epoch.
    ///
    /// `offset` is [`Self::offset`] from an earlier run in this boot, which tells how long the
    /// server was really down. `trust_wall` follows the wall clock however far ahead it is.
    pub fn start(
        reading: Reading,
        floor: Option<WallTime>,
        offset: Option<Offset>,
        trust_wall: bool,
    ) -> Self {
        let resumed = floor.and(offset).map(|offset| offset.apply(reading.boot));
        let floor = floor.unwrap_or(reading.wall);
        let mut now = floor.max(resumed.unwrap_or_default());
        if trust_wall || (resumed.is_none() && reading.wall <= floor + MAX_DOWNTIME) {
            now = now.max(reading.wall);
        }
        let offset = Offset(now.as_millis() as i64 - reading.boot.as_millis() as i64);
        let mut clock = Self { offset, now, jump: None };
        clock.advance(reading);
        clock
    }

    /// Takes a reading in. Readings may arrive slightly out of order.
    pub fn advance(&mut self, reading: Reading) -> ScheduleTime {
        let lead = reading.wall.since(self.offset.apply(reading.boot));
        let same_jump = self.jump.filter(|(earlier, _)| earlier.abs_diff(lead) <= MAX_STEP);
        let (jump, since) = same_jump.unwrap_or((lead, reading.boot));
        let trial = TRIALS[usize::from(lead > MAX_DOWNTIME)];
        self.jump = (lead > MAX_STEP && reading.boot.since(since) < trial).then_some((jump, since));
        if self.jump.is_none() {
            self.offset.0 += millis(lead) as i64;
        }
        self.now = self.now.max(self.offset.apply(reading.boot));
        ScheduleTime { now: self.now, jump: self.jump.map(|_| lead), wall: reading.wall }
    }

    pub fn offset(&self) -> Offset {
        self.offset
    }
}

impl Offset {
    fn apply(self, boot: BootTime) -> WallTime {
        WallTime::from_millis(boot.as_millis().saturating_add_signed(self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const T: WallTime = WallTime::from_millis(1_728_000_000_000);
    const SECOND: Duration = Duration::from_secs(1);

    fn at(seconds_up: u32, wall: WallTime) -> Reading {
        Reading { boot: BootTime::ZERO + seconds_up * SECOND, wall }
    }

    fn read(clock: &mut ScheduleClock, reading: Reading) -> (WallTime, Option<Duration>) {
        let time = clock.advance(reading);
        (time.now, time.jump)
    }

    #[test]
    fn it_follows_small_steps_forward_and_none_back() {
        let clock = &mut ScheduleClock::start(at(0, T), Some(T), None, false);
        assert_eq!(read(clock, at(1, T - HOUR)), (T + SECOND, None));
        assert_eq!(read(clock, at(3, T + 60 * SECOND)), (T + 60 * SECOND, None));
        assert_eq!(read(clock, at(2, T + 59 * SECOND)), (T + 60 * SECOND, None));
        assert_eq!(read(clock, at(4, T)), (T + 61 * SECOND, None));
    }

    #[test]
    fn a_jump_is_reported_until_the_wall_clock_returns() {
        let clock = &mut ScheduleClock::start(at(0, T), Some(T), None, false);
        assert_eq!(read(clock, at(1, T + SECOND + DAY)), (T + SECOND, Some(DAY)));
        assert_eq!(read(clock, at(2, T + 2 * SECOND)), (T + 2 * SECOND, None));
    }

    #[test]
    fn a_jump_is_followed_once_it_has_lasted() {
        for (jump, trial) in [(DAY, 120), (20_000 * DAY, 3600)] {
            let clock = &mut ScheduleClock::start(at(0, T), Some(T), None, false);
            let mut after = |seconds, jump| read(clock, at(seconds, T + seconds * SECOND + jump));
            after(0, 2 * jump);
            // Another jump starts another trial.
            assert_eq!(after(trial - 1, jump).1, Some(jump));
            assert_eq!(after(2 * trial - 2, jump).1, Some(jump));
            assert_eq!(after(2 * trial - 1, jump), (T + (2 * trial - 1) * SECOND + jump, None));
        }
    }

    #[test]
    fn a_start_tells_downtime_from_a_jump() {
        let start = |wall, offset, trust| {
            let time =
                ScheduleClock::start(at(5, wall), Some(T), offset, trust).advance(at(5, wall));
            (time.now, time.jump.is_some())
        };
        assert_eq!(start(T + 30 * DAY, None, false), (T + 30 * DAY, false));
        assert_eq!(start(T - DAY, None, false), (T, false));
        assert_eq!(start(T + 400 * DAY, None, false), (T, true));
        assert_eq!(start(T + 400 * DAY, None, true), (T + 400 * DAY, false));
        // Within one boot the real downtime is known.
        let offset = Some(Offset(T.as_millis() as i64));
        assert_eq!(start(T + 30 * DAY, offset, false), (T + 5 * SECOND, true));
    }
}
