//! What the C, Java and Python bindings share: the schemes over plain bytes and numbers, one error
//! type, and the table of handles. This crate is internal.
#![allow(missing_docs, reason = "each binding documents these calls in its own language")]

pub mod bfe;
pub mod broadcast;
pub mod c;
mod call;
mod error;
mod forgetful;
pub mod handles;
pub mod ibe;
pub mod pfse;
#[cfg(feature = "tls")]
pub mod tls;

pub use call::call;
pub use error::{Error, Kind, Result};
use keyfade_puncture::Entropy;
pub use keyfade_puncture::SharedSecret;

/// A ciphertext, and the secret that it carries.
pub type Encapsulation = (Vec<u8>, SharedSecret);

/// An encoded secret key, which is wiped on drop.
pub type Exported = zeroize::Zeroizing<Vec<u8>>;

fn exported(key: impl AsRef<[u8]>) -> Exported {
    key.as_ref().to_vec().into()
}

fn entropy() -> Result<Entropy> {
    Entropy::from_os().map_err(Error::other)
}

/// Every number crosses the boundary as a `u64`, so that no language cuts one short in silence.
fn narrow<T: TryFrom<u64>>(number: u64, name: &str) -> Result<T> {
    number.try_into().map_err(|_| Error::usage(format_args!("{number} is too large for {name}")))
}
