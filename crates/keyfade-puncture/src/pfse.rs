//! Puncturable forward-secure encryption (Green and Miers 2015), as a key encapsulation.
//!
//! A ciphertext belongs to one *interval*, an epoch of a [`TimeTree`](crate::TimeTree), and has an
//! id of its own and some tags. The secret key can forget one ciphertext, a tag over any span of
//! intervals, or the span itself. Decapsulation never changes the key, works for past and future
//! intervals alike, and slows in step with the punctures that touch the ciphertext's interval.
//!
//! ```
//! use keyfade_puncture::pfse::SecretKey;
//! use keyfade_puncture::{Entropy, Error, TimeTree};
//!
//! let mut key = SecretKey::generate(TimeTree::with_epochs(10_000)?, 3, Entropy::from_os()?)?;
//! let public = key.public_key().clone();
//! let case = public.tag(b"case 17");
//! let (letter, sent) = public.encapsulate(100, &[], Entropy::from_os()?)?;
//! let (exhibit, _) = public.encapsulate(200, &[case], Entropy::from_os()?)?;
//! let (memo, _) = public.encapsulate(50, &[], Entropy::from_os()?)?;
//!
//! // Read once.
//! let (received, id) = key.decapsulate(&letter)?;
//! assert_eq!(received, sent);
//! key.puncture(id, Entropy::from_os()?)?;
//! assert_eq!(key.decapsulate(&letter).err(), Some(Error::Punctured));
//!
//! // Forget a tag for all time.
//! key.puncture_tag(case, .., Entropy::from_os()?)?;
//! assert_eq!(key.decapsulate(&exhibit).err(), Some(Error::Punctured));
//!
//! // At interval 200, keep a window of 24 intervals for late messages.
//! key.erase(..200 - 24, Entropy::from_os()?)?;
//! assert_eq!(key.decapsulate(&memo).err(), Some(Error::Expired(50)));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Two copies of a key that forgot different things can together open what neither opens alone.

mod ciphertext;
mod node;
mod outsource;
mod public_key;
mod secret_key;
mod shares;

pub use ciphertext::{Label, MessageId, Tag};
pub use outsource::HelperKey;
pub use public_key::PublicKey;
pub use secret_key::SecretKey;
