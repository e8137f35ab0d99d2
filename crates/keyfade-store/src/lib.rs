//! Where keyfade's secrets live: key directories that can be erased, and slots in locked memory,
//! in files and in Redis.
//!
//! This crate is internal to keyfade, and nothing in it is promised but its formats.
#![doc(hidden)]
#![allow(missing_docs)]

mod anchor;
pub mod clock;
mod creation;
mod error;
pub mod files;
mod key_directory;
mod lock;
pub mod memory_store;
mod ownership;
#[cfg(feature = "redis")]
pub mod redis;
mod sealing;
pub mod slot_files;
pub mod slots;
pub mod store_key;
pub mod taken_set;

pub use anchor::Protection;
pub use error::Error;
pub use key_directory::KeyDirectory;
pub use keyfade_core::DecodeError;

/// The machine's memory, in bytes.
pub fn total_memory() -> u64 {
    let system = rustix::system::sysinfo();
    (system.totalram as u128 * u128::from(system.mem_unit)) as u64
}

/// Locks without spreading one thread's panic to every other connection.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
