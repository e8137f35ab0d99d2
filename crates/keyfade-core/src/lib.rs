//! What every keyfade scheme shares: encodings, hashing and randomness.
//!
//! This crate is internal. Only [`DecodeError`], [`Entropy`] and [`SharedSecret`] are promised,
//! and only through the crates that re-export them.
#![allow(missing_docs, reason = "the crate is internal")]

pub mod encoding;
mod entropy;
pub mod hash;
pub mod hosts;
mod secret;
pub mod spelling;
pub mod taint;
pub mod text;
pub mod time;
pub mod typed;

pub use encoding::DecodeError;
pub use entropy::Entropy;
pub use secret::SharedSecret;
pub use secret::{with_wiped_stack, with_wiped_stack_of};

/// Locks without spreading one thread's panic to every other connection.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
