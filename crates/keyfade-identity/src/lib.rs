//! Encryption and signatures addressed to a name.
//!
//! An [`Authority`] is one public key for a whole organisation. Anyone encrypts to an [`Identity`]
//! under it, with no certificate. The holder of its [`AuthoritySecret`] issues each identity a
//! [`PeriodKey`] to decrypt with, and a [`Signer`], for one [`Period`] at a time.
//!
//! ```
//! use std::time::{Duration, SystemTime};
//! use keyfade_identity::{AuthoritySecret, Entropy, Identity, Message, Periods, Scheme};
//!
//! let now = SystemTime::now();
//! let month = Periods::every(Duration::from_secs(30 * 86_400))?;
//! let secret = AuthoritySecret::generate(Scheme::Hybrid, month, Entropy::from_os()?);
//! let authority = secret.authority();
//!
//! let alice: Identity = "Alice@Example.com".parse()?;
//! let (ciphertext, sent) = authority.recipient(&alice, now).encapsulate(now, Entropy::from_os()?);
//!
//! let address = authority.address(&alice, now);
//! assert_eq!(secret.issue(&address)?.decapsulate(&ciphertext)?, sent);
//!
//! let message = Message::from(&b"I agree"[..]);
//! let signature = secret.certify(&address)?.sign(&message, Entropy::from_os()?);
//! authority.verify(&signature, &alice, &message, now)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The bare key encapsulations, whose identities are any bytes, are [`boneh_franklin`], [`hibe`] and
//! the crate `keyfade-lattice`. This crate does no I/O and reads no clock.

mod address;
mod authority;
mod authority_secret;
#[doc(hidden)]
pub mod bbg;
pub mod boneh_franklin;
mod edition;
mod error;
pub mod hibe;
mod hybrid;
mod identity;
mod ml_dsa;
mod period;
mod period_key;
mod recipient;
mod scheme;
mod signature;

pub use address::{Address, AuthorityId};
pub use authority::{Authority, Generation};
pub use authority_secret::AuthoritySecret;
pub use edition::{Edition, Publisher, SignedEdition};
pub use error::Error;
pub use identity::Identity;
pub use keyfade_core::{DecodeError, Entropy, SharedSecret};
pub use period::{Period, Periods};
pub use period_key::PeriodKey;
pub use recipient::Recipient;
pub use scheme::Scheme;
pub use signature::{Message, Signature, Signer};
