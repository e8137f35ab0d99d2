//! Drives the server's side of `keyfade-flight` against disks, memory and Redis, with no TLS library.
//!
//! A [`Gate`] admits flights through a slot store, which a keeper fills.
//!
//! This crate is internal to keyfade. Nothing in it is promised but its formats, and the types that
//! `keyfade-net` re-exports.
#![allow(missing_docs, reason = "the crate is internal")]

#[cfg(feature = "tokio")]
pub mod cluster;
mod directory;
mod error;
mod gate;
mod keeper;
mod key_ring;
pub mod local;
#[deny(missing_docs)]
pub mod metrics;
#[cfg(feature = "tokio")]
pub mod redis;
pub mod slots;
mod store;
pub mod store_key;
#[cfg(feature = "tokio")]
pub mod succession;
mod worker;

pub use directory::{Overrides, Settings, Tenancy, lock_for_serving};
pub use error::{Error, ErrorKind, entropy};
pub use gate::Gate;
pub use key_ring::{Endpoints, KeyRing};
pub use store::{OpenEpoch, SlotStore};
