//! A machine's clocks and its key directory.

use keyfade_core::time::{BootTime, Reading, WallTime};

use crate::dice::Dice;

/// Milliseconds of true time since the run began.
pub(crate) type Time = u64;

#[derive(Default)]
pub(crate) struct Machine {
    pub(crate) boots: u8,
    booted: Time,
    /// How far the wall clock is ahead, in milliseconds.
    pub(crate) clock_error: i64,
    /// Both clocks run slow by this many parts in a hundred.
    pub(crate) slew: u64,
    /// The stored server state.
    pub(crate) disk: Option<Vec<u8>>,
    pub(crate) disk_fails_until: Time,
    /// A write that reports failure may still have happened.
    failed_writes_last: bool,
}

impl Machine {
    pub(crate) fn with_clock_error(clock_error: i64) -> Self {
        Self { clock_error, ..Self::default() }
    }

    pub(crate) fn read(&self, now: Time) -> Reading {
        let wall = (1_800_000_000_000 + now * (100 - self.slew) / 100)
            .saturating_add_signed(self.clock_error);
        Reading {
            boot: BootTime::from_millis((now - self.booted) * (100 - self.slew) / 100),
            wall: WallTime::from_millis(wall),
        }
    }

    pub(crate) fn reboot(&mut self, now: Time) {
        (self.boots, self.booted) = (self.boots + 1, now);
    }

    /// The boot clock of a virtual machine stands still while its host sleeps.
    pub(crate) fn skip(&mut self, length: Time, now: Time) {
        self.booted = (self.booted + length).min(now);
    }

    pub(crate) fn break_disk(&mut self, now: Time, dice: &mut Dice) {
        (self.disk_fails_until, self.failed_writes_last) =
            (now + dice.below(15_000), dice.one_in(4));
    }

    /// Returns whether the write is known to be durable.
    pub(crate) fn store(&mut self, state: &[u8], now: Time) -> bool {
        let works = now >= self.disk_fails_until;
        if works || self.failed_writes_last {
            self.disk = Some(state.into());
        }
        works
    }
}
