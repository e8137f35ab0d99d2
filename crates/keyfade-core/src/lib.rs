//! What every keyfade scheme shares: encodings, hashing and randomness.
//!
//! This crate is internal. Only [`DecodeError`], [`Entropy`] and [`SharedSecret`] are promised,
//! and only through the crates that re-export them.

#[doc(hidden)]
pub mod encoding;
mod entropy;
#[doc(hidden)]
pub mod hash;
mod secret;
#[doc(hidden)]
pub mod spelling;
#[doc(hidden)]
pub mod taint;
#[doc(hidden)]
pub mod text;

pub use encoding::DecodeError;
pub use entropy::Entropy;
pub use secret::SharedSecret;
#[doc(hidden)]
pub use secret::{with_wiped_stack, with_wiped_stack_of};
