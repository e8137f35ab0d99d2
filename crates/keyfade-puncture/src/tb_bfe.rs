//! The time-based Bloom filter KEM: each ciphertext opens once, and past epochs not at all.
//!
//! This is the construction of Derler, Gellert, Jager, Slamanig and Striecks, with the choices of
//! Göth et al. 2023, section 4. Under each epoch of a Boneh-Boyen-Goh hierarchy lie two more
//! levels: one for the Bloom filter's slots, and one for the Canetti-Halevi-Katz transform.
//!
//! ```
//! use keyfade_puncture::tb_bfe::{PublicKey, SecretKey};
//! use keyfade_puncture::{Entropy, Error, Filter, TimeTree};
//!
//! let filter = Filter::new(20, 0.001, 6)?;
//! let mut key = SecretKey::generate(TimeTree::with_epochs(1000)?, filter, Entropy::from_os()?);
//! let published = key.public_key().to_bytes();
//!
//! // The sender needs only the public key and the number of the current epoch.
//! let (ciphertext, sent) = PublicKey::from_bytes(&published)?.encapsulate(42, Entropy::from_os()?)?;
//!
//! // Taking an epoch out of the key also forgets every earlier one.
//! let mut epoch = key.take_epoch(42, Entropy::from_os()?)?.open(Entropy::from_os()?)?;
//! assert_eq!(epoch.decapsulate(&ciphertext)?, sent);
//!
//! // Neither the slots nor the key can open it again.
//! assert_eq!(epoch.decapsulate(&ciphertext), Err(Error::Punctured));
//! assert_eq!(key.take_epoch(42, Entropy::from_os()?).err(), Some(Error::Expired(42)));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! To keep slots somewhere of your own, use [`EpochKey::write_slots`] and [`Ciphertext`] in place
//! of [`OpenEpoch`].

mod ciphertext;
mod epoch;
mod keys;
mod opening;

pub use ciphertext::Ciphertext;
pub use epoch::{EpochKey, OpenEpoch, SLOT_LEN};
pub use keys::{PublicKey, SecretKey};
