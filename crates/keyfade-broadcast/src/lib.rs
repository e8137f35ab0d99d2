//! Broadcast encryption: one header for any subset of a large group, and tracing of leaked keys.
//!
//! Thirteen [`Scheme`]s stand behind one interface. Anyone with the [`PublicKey`] makes a secret that
//! only the chosen [`Audience`] can recover, even if everyone else pools their keys.
//!
//! ```
//! use keyfade_broadcast::{Audience, Entropy, MasterKey, Parameters, PublicKey, Scheme, User};
//!
//! let mut stored = Vec::new();
//! let parameters = Parameters::new(Scheme::Bgw, 10_000)?;
//! let master = MasterKey::generate(parameters, Entropy::from_os()?, &mut stored)?;
//! let public = PublicKey::open(stored)?;
//!
//! let mut audience = Audience::from(1..=500);
//! audience.remove(&User::Number(13));
//! let (header, sent) = public.encapsulate(&audience, Entropy::from_os()?)?;
//!
//! assert_eq!(master.issue(&User::Number(12))?.decapsulate(&public, &header)?, sent);
//! assert!(master.issue(&User::Number(13))?.decapsulate(&public, &header).is_err());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The crate opens no file and reads no clock. Large jobs use all cores.

mod audience;
mod columns;
mod error;
mod header;
mod master_key;
#[cfg(test)]
mod outsider_tests;
mod parameters;
mod prepared;
mod public_key;
mod scheme;
mod systems;
mod tables;
mod trace;
mod user_key;

pub use audience::{Audience, User};
pub use error::Error;
pub use header::Label;
pub use keyfade_core::{DecodeError, Entropy, SharedSecret};
pub use keyfade_identity::Identity;
pub use master_key::MasterKey;
pub use parameters::{GroupId, Parameters};
pub use prepared::Prepared;
pub use public_key::PublicKey;
pub use scheme::Scheme;
pub use tables::Source;
pub use trace::{OutOfContent, Outcome, Tracer, Verdict};
pub use user_key::UserKey;
