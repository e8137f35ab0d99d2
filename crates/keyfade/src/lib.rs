//! The programs `keyfade`, `age-plugin-keyfade` and `keyfade-gpg`: arguments and messages.
//!
//! This library exists only to be shared by those three, and is not promised. The work happens in
//! `keyfade-net`, `keyfade-file` and `keyfade-puncture`.
#![doc(hidden)]
#![cfg_attr(
    not(all(feature = "authority", feature = "lab")),
    allow(dead_code, reason = "the commands share their helpers")
)]

#[cfg(feature = "files")]
mod age_plugin;
mod arguments;
mod commands;
mod failure;
#[cfg(feature = "files")]
mod gpg_front;
mod input_guard;
mod log;
#[cfg(feature = "server")]
mod monitor;
mod process;
mod report;
#[cfg(any(feature = "client", feature = "server", feature = "authority"))]
mod runtime;
mod streams;
mod terminal;
mod units;

use std::process::ExitCode;

use crate::failure::Failure;

pub fn keyfade() -> ExitCode {
    arguments::run().map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

#[cfg(feature = "files")]
pub fn age_plugin() -> ExitCode {
    age_plugin::run().map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

#[cfg(feature = "files")]
pub fn gpg_front() -> ExitCode {
    gpg_front::run().map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
