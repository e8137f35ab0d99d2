//! The programs `keyfade`, `age-plugin-keyfade` and `keyfade-gpg`: arguments and messages.
//!
//! This library is internal: it exists only to be shared by those three. The work happens in
//! `keyfade-net`, `keyfade-file` and `keyfade-puncture`.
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
#[cfg(feature = "files")]
mod hints;
mod input_guard;
#[cfg(feature = "files")]
mod key_terms;
#[cfg(any(feature = "client", feature = "server", feature = "authority"))]
mod listeners;
mod log;
#[cfg(feature = "server")]
mod monitor;
mod process;
mod report;
#[cfg(any(feature = "client", feature = "server", feature = "authority"))]
mod runtime;
#[cfg(feature = "files")]
mod streams;
#[cfg(feature = "files")]
mod tally;
mod terminal;
mod units;

use std::process::ExitCode;

use crate::failure::Failure;

/// Runs `keyfade`.
pub fn keyfade() -> ExitCode {
    let code = arguments::run().map_or_else(Failure::report, |()| ExitCode::SUCCESS);
    log::flush();
    code
}

/// Runs `age-plugin-keyfade`.
#[cfg(feature = "files")]
pub fn age_plugin() -> ExitCode {
    age_plugin::run().map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

/// Runs `keyfade-gpg`.
#[cfg(feature = "files")]
pub fn gpg_front() -> ExitCode {
    gpg_front::run().map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
