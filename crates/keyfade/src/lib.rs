//! The programs `keyfade`, `age-plugin-keyfade` and `keyfade-gpg`: arguments and messages.
//!
//! This library exists only to be shared by those three, and is not promised. The work happens in
//! `keyfade-net`, `keyfade-file` and `keyfade-puncture`.
#![doc(hidden)]

mod age_plugin;
mod arguments;
mod commands;
mod failure;
mod gpg_front;
mod input_guard;
mod log;
mod monitor;
mod process;
mod report;
mod streams;
mod terminal;
mod units;

use std::process::ExitCode;

use crate::failure::Failure;

pub fn keyfade() -> ExitCode {
    arguments::run().map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

pub fn age_plugin() -> ExitCode {
    age_plugin::run().map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

pub fn gpg_front() -> ExitCode {
    gpg_front::run().map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
