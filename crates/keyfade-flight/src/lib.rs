//! The protocol of a first flight, with no TLS library, I/O or clock.
//!
//! | Module | Decides |
//! |---|---|
//! | [`client`] | Whom to trust, when to send a flight, and whether its data may be sent again |
//! | [`known_path`] | Which addresses and transports a client tries, and how soon |
//! | [`admission`] | Whether a server accepts a flight, clears it, or withholds clearance |
//! | [`access`] | Which clients a server lets in, by the [`proof`] of their certificates |
//! | [`routing`] | Which of a server's services a ClientHello is for |
//! | [`budget`] | How many slots one source of flights may erase |
//! | [`keeper`] | When each epoch leaves the key and its slots are derived |
//! | [`cluster`] | What a shared store's answers mean to a server |
//!
//! The other modules hold the objects that these store and send. `keyfade-net`, the C bindings and
//! the simulator all drive this code, and make no decision of their own.
//!
//! Most programs meet this crate through `keyfade-net`. Only the types at its top level are
//! promised. The modules are internal to keyfade, and may change in any release.
#![allow(missing_docs, reason = "the modules are internal")]

pub mod access;
pub mod admission;
pub mod answer;
pub mod budget;
pub mod capacity;
pub mod catalog;
pub mod client;
pub mod cluster;
#[deny(missing_docs)]
mod early_data;
pub mod endpoint;
pub mod keeper;
pub mod known_path;
pub mod known_server;
pub mod ml_kem;
pub mod offer;
pub mod options;
pub mod proof;
pub mod receipt;
pub mod refresh;
#[deny(missing_docs)]
mod refusal;
pub mod routing;
pub mod schedule;
pub mod schedule_clock;
pub mod server_key;
pub mod server_state;
pub mod status;

pub use early_data::{EarlyData, Reason};
pub use keyfade_core::DecodeError;
pub use keyfade_puncture::bfe::Scheme;
pub use refusal::Refusal;
pub use server_key::ServerKey;
