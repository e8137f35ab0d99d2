//! Puncturable encryption: keys that forget a message, or a span of time, for good.
//!
//! [`tb_bfe`] is a key encapsulation mechanism whose secret key opens each ciphertext once. It
//! is sized by a [`Filter`] and moves through the epochs of a [`TimeTree`].
//!
//! The crate does no I/O and reads no clock. Randomness comes in as an [`Entropy`].

mod bloom;
mod cover;
mod error;
pub mod tb_bfe;
mod time_tree;

pub use bloom::Filter;
pub use error::Error;
pub use keyfade_core::{DecodeError, Entropy, SharedSecret};
pub use time_tree::TimeTree;
