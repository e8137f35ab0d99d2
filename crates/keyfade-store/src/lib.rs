//! Where keyfade's secrets live: key directories that can be erased, and slots in locked memory.
//!
//! The modules hidden from this page are shared between keyfade's crates and are not promised.

mod anchor;
#[doc(hidden)]
pub mod clock;
mod error;
#[doc(hidden)]
pub mod files;
mod key_directory;
#[doc(hidden)]
pub mod memory_store;
mod sealing;
#[doc(hidden)]
pub mod slots;
#[doc(hidden)]
pub mod taken_set;

pub use anchor::Protection;
pub use error::Error;
pub use key_directory::KeyDirectory;
pub use keyfade_core::DecodeError;
