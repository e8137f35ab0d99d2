//! A key authority: its directory, its register of members, and the service that they fetch from.
//!
//! ```
//! use std::time::{Duration, SystemTime};
//! use keyfade_authority::{AuthorityOptions, Fetch, Register, Service};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let scratch = tempfile::tempdir()?;
//! # let (directory, key_file) = (scratch.path().join("authority"), scratch.path().join("key"));
//! let (now, day) = (SystemTime::now(), Duration::from_secs(86_400));
//! let issuer = AuthorityOptions::default().create(&directory)?;
//! let authority = issuer.authority().clone();
//!
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
//! let address = listener.local_addr()?.to_string();
//! tokio::spawn(Service::new(issuer)?.run(listener));
//!
//! let invitation = Register::open(&directory)?.invite(&"ecu-17".parse()?, now, now + day)?;
//! let fetch = Fetch::new(authority, &key_file).invitation(invitation);
//! assert!(fetch.run(&address, now).await?.new_keys() > 0);
//! # Ok(())
//! # }
//! ```
//!
//! The key files are `keyfade_file::MemberKeys`. The log goes to the `tracing` crate.

mod error;
mod fetch;
mod issuer;
mod key_file;
mod messages;
mod register;
mod service;
mod throttle;
mod token;

use std::path::Path;

pub use error::{Error, ErrorKind, Refusal, Remedy};
pub use fetch::{Fetch, Fetched};
pub use issuer::{AuthorityOptions, Issuer, Order};
use keyfade_identity::Authority;
#[cfg(feature = "fuzzing")]
pub use messages::is_message;
pub use register::{IssuedKey, Member, Register, Standing, SyncPlan};
pub use service::Service;
pub use token::Invitation;

/// The name of the public key inside an authority's directory.
pub const PUBLIC_FILE: &str = keyfade_file::AUTHORITY_FILE;

/// Reads an `authority.pub` to encrypt or verify with, and refuses a [stale](keyfade_file::Editions) one.
///
/// ```
/// use keyfade_authority::{AuthorityOptions, read_authority, read_authority_even_if_stale};
///
/// # let scratch = tempfile::tempdir()?;
/// # unsafe { std::env::set_var("XDG_CACHE_HOME", scratch.path()) };
/// # let (directory, old_copy) = (scratch.path().join("authority"), scratch.path().join("old"));
/// let mut issuer = AuthorityOptions::default().create(&directory)?;
/// std::fs::copy(directory.join("authority.pub"), &old_copy)?;
/// issuer.rotate_stolen(None)?;
///
/// read_authority(directory.join("authority.pub"))?;
/// assert_eq!(read_authority(&old_copy).unwrap_err().kind(), keyfade_authority::ErrorKind::Stale);
/// read_authority_even_if_stale(&old_copy)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn read_authority(path: impl AsRef<Path>) -> Result<Authority, Error> {
    Ok(keyfade_file::read_authority(path)?)
}

/// Reads any edition of an `authority.pub`, to describe it or to [fetch](Fetch) a newer one.
pub fn read_authority_even_if_stale(path: impl AsRef<Path>) -> Result<Authority, Error> {
    Ok(keyfade_file::read_authority_even_if_stale(path)?)
}

/// Replaces an `authority.pub` in one step, with a file that anyone can read.
pub fn write_authority(path: impl AsRef<Path>, authority: &Authority) -> Result<(), Error> {
    use std::io::Write;
    let path = path.as_ref();
    let mut output = keyfade_file::Output::replacing(path)?;
    writeln!(output, "{}", authority.to_text()).map_err(keyfade_vault::Error::io("write", path))?;
    Ok(output.finish(true)?)
}
