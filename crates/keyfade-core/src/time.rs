//! Moments on a machine's two clocks, as separate types so that they cannot be mixed up.
//!
//! Both count milliseconds. Lengths of time are [`Duration`]s, and all arithmetic saturates.

use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime};

pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(86_400);

/// Both of a machine's clocks at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    pub boot: BootTime,
    pub wall: WallTime,
}

/// A length of time as it is stored and sent.
pub fn millis(length: Duration) -> u64 {
    length.as_millis().try_into().unwrap_or(u64::MAX)
}

macro_rules! moment {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u64);

        impl $name {
            pub const ZERO: Self = Self(0);

            pub const fn from_millis(millis: u64) -> Self {
                Self(millis)
            }

            pub const fn as_millis(self) -> u64 {
                self.0
            }

            /// The time from `earlier` to this moment, or zero if it is not earlier.
            pub fn since(self, earlier: Self) -> Duration {
                Duration::from_millis(self.0.saturating_sub(earlier.0))
            }

            pub fn abs_diff(self, other: Self) -> Duration {
                Duration::from_millis(self.0.abs_diff(other.0))
            }
        }

        impl Add<Duration> for $name {
            type Output = Self;

            fn add(self, length: Duration) -> Self {
                Self(self.0.saturating_add(millis(length)))
            }
        }

        impl Sub<Duration> for $name {
            type Output = Self;

            fn sub(self, length: Duration) -> Self {
                Self(self.0.saturating_sub(millis(length)))
            }
        }
    };
}

moment! {
    /// A moment counted from 1970. The clock that gives it may step either way.
    WallTime
}

moment! {
    /// A moment counted from this boot, suspension included. The clock that gives it never steps.
    BootTime
}

impl From<WallTime> for SystemTime {
    fn from(time: WallTime) -> Self {
        Self::UNIX_EPOCH + time.since(WallTime::ZERO)
    }
}

impl From<SystemTime> for WallTime {
    fn from(time: SystemTime) -> Self {
        Self::ZERO + time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
    }
}
