//! The machine's clocks.

use std::time::SystemTime;

use keyfade_core::hash;
use keyfade_flight::clock::{Millis, Reading};
use rustix::time::{ClockId, clock_gettime};

/// Names one run of the kernel.
pub type BootId = [u8; 16];

pub fn read() -> Reading {
    // The wall clock comes first, so that a pause between the two never looks like a step ahead.
    let wall = wall();
    let boot = clock_gettime(ClockId::Boottime);
    Reading { boot: boot.tv_sec as Millis * 1000 + boot.tv_nsec as Millis / 1_000_000, wall }
}

pub fn boot_id() -> Option<BootId> {
    let id = std::fs::read("/proc/sys/kernel/random/boot_id").ok()?;
    Some(hash::short("boot-id", &[&id]))
}

pub(crate) fn wall() -> Millis {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as Millis
}
