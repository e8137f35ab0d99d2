//! Post-quantum identity-based key encapsulation over NTRU lattices.
//!
//! This is the scheme of Ducas, Lyubashevsky and Prest (ASIACRYPT 2014), made secure against chosen
//! ciphertexts by the Fujisaki-Okamoto transform with implicit rejection. `SPECIFICATION.md`, beside
//! this crate's manifest, defines every byte. The crate does no I/O and reads no clock.
//!
//! ```
//! use keyfade_lattice::{Entropy, MasterKey, ParameterSet};
//!
//! let master = MasterKey::generate(ParameterSet::Ntru1024, Entropy::from_os()?);
//! let (ciphertext, secret) = master.public_key().encapsulate(b"alice", Entropy::from_os()?);
//! assert_eq!(master.extract(b"alice").decapsulate(&ciphertext)?, secret);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! With the `cuda` feature, batches can run on a [`Gpu`].
//!
//! Only optimised builds without overflow checks protect secrets: those checks branch on values, and
//! unoptimised code uses more stack than is wiped afterwards.

mod backend;
mod encryption;
mod fft;
mod float;
mod gpu;
mod kem;
mod master_key;
mod packing;
#[doc(hidden)]
pub mod paper;
mod params;
#[doc(hidden)]
pub mod passive;
mod public_key;
mod ring;
mod shake;
#[cfg(test)]
mod testing;
mod trapdoor;
mod user_key;
mod wiped;

pub use backend::Backend;
pub use gpu::{Gpu, GpuError};
pub use keyfade_core::{DecodeError, Entropy, SharedSecret};
pub use master_key::MasterKey;
pub use params::ParameterSet;
pub use public_key::PublicKey;
pub use user_key::UserKey;
