//! keyfade's [age](https://age-encryption.org) recipients and stanzas, with keys in memory.
//!
//! An age file is encrypted under a random [`FileKey`], and its header has one [`Stanza`] for each
//! recipient that wraps that key. This crate makes and opens the stanzas of keyfade's three kinds of
//! recipient: a [`SecretKey`] that can forget, a [`name`] under an authority, and a [`group`].
//!
//! ```
//! use std::time::{Duration, SystemTime};
//! use keyfade_stanza::{Entropy, Error, FileKey, Recipient, SecretKey};
//!
//! let (hour, max_tags) = (3600.try_into()?, 3);
//! let mut key = SecretKey::generate(hour, max_tags, Entropy::from_os()?)?;
//! let recipient: Recipient = key.recipient().to_string().parse()?;
//!
//! let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000);
//! let file_key = FileKey::new(Box::new(*Entropy::from_os()?.draw()));
//! let stanzas = [recipient.wrap(&file_key, now, Entropy::from_os()?)?];
//!
//! let opened = key.unwrap(&stanzas)?;
//! assert!(opened[0].carries(&file_key));
//!
//! key.puncturable_mut().puncture(opened[0].id, Entropy::from_os()?)?;
//! assert_eq!(key.unwrap(&stanzas).unwrap_err(), Error::Punctured);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Anyone can copy a stanza into another file. Before you puncture, check the file's header MAC and
//! payload with the file key, and store the plaintext. A key has forgotten only once every earlier
//! copy of it is destroyed. The crate `keyfade-file` does all of that for keys in directories.
//!
//! This crate does no I/O and reads no clock. It builds for `wasm32-unknown-unknown`, where the
//! application must choose a [back end for `getrandom`](https://docs.rs/getrandom/0.4/#webassembly-support).

pub mod bech32;
mod error;
mod forgetting;
pub mod group;
pub mod name;
mod recipient;
mod secret_key;
mod tag;
mod wrapping;

pub use age_core::format::{FileKey, Stanza};
pub use error::{Error, NameMismatch};
pub use forgetting::{FileLabel, Opened, POST_QUANTUM_LABEL, is_grease, is_keyfade};
pub use keyfade_core::{DecodeError, Entropy, SharedSecret};
pub use recipient::Recipient;
pub use secret_key::{HORIZON, SecretKey};
