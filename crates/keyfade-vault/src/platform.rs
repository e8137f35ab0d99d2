//! Everything that depends on the operating system. The rest of keyfade asks only for Unix.
//!
//! macOS has what clients and the file commands need. Servers run only on Linux.

#[cfg(not(target_os = "macos"))]
mod linux;
#[cfg(target_os = "macos")]
#[allow(unsafe_code, reason = "rustix lacks these calls")]
mod macos;

use std::path::PathBuf;
use std::time::SystemTime;

use keyfade_core::hash;
use keyfade_core::time::{BootTime, Reading};

#[cfg(not(target_os = "macos"))]
pub use self::linux::*;
#[cfg(target_os = "macos")]
pub use self::macos::*;

/// Names one run of the kernel.
pub type BootId = [u8; 16];

pub fn read_clocks() -> Reading {
    // The wall clock comes first, so that a pause between the two never looks like a step ahead.
    let wall = SystemTime::now().into();
    Reading { boot: BootTime::ZERO + uptime(), wall }
}

pub fn boot_id() -> Option<BootId> {
    Some(hash::short("boot-id", &[&boot_name().ok()?]))
}

/// Where this user's keyfade keeps what it has learnt of others. A user without a home, as in a
/// container, gets the root directory, as at a login.
pub fn cache_directory() -> PathBuf {
    let named =
        std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    named
        .unwrap_or_else(|| std::env::home_dir().unwrap_or("/".into()).join(".cache"))
        .join("keyfade")
}
