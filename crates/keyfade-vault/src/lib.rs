//! Key directories whose old versions cannot be recovered, and what they need from the system.
//!
//! This crate is internal to keyfade. Nothing in it is promised but its formats.
#![allow(missing_docs, reason = "the crate is internal")]

mod anchor;
mod clock;
mod creation;
mod error;
pub mod files;
mod key_directory;
mod lock;
mod ownership;
pub mod platform;
pub mod sealing;

pub use anchor::Protection;
pub use clock::Clock;
pub use error::Error;
pub use key_directory::KeyDirectory;
