//! Standard [age](https://age-encryption.org) files that a key can forget.
//!
//! Anyone encrypts to a short [`Recipient`], offline. Its [`Key`] can later forget one file,
//! everything under a tag, or a span of time, so that no copy opens again, even for a thief.
//!
//! ```
//! use std::time::{Duration, SystemTime};
//! use keyfade_file::{Encrypted, ErrorKind, Key, KeyOptions, Keys, Recipients, Window};
//!
//! # let scratch = tempfile::tempdir()?;
//! # let directory = scratch.path().join("key");
//! let now = SystemTime::now();
//! let month = Window::Of(Duration::from_secs(30 * 86_400));
//! let mut key = KeyOptions::new(month).create(&directory, now)?;
//!
//! let mut recipients = Recipients::default();
//! recipients.add(&key.recipient().to_string())?;
//! let mut file = Vec::new();
//! recipients.encrypt(now, &b"for your eyes only"[..], &mut file)?;
//!
//! let this_file = key.select_file(Encrypted::new(&file[..])?)?;
//! key.forget(&this_file)?;
//!
//! let error = Keys::from(key).read(Encrypted::new(&file[..])?, Vec::new()).unwrap_err();
//! assert_eq!(error.kind(), ErrorKind::Forgotten);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Files can also be [addressed to a name](Recipients::add_name), and opened with [`MemberKeys`],
//! or to part of a [`group`].
//!
//! Time always comes in as an argument. Warnings go to the `tracing` crate.

mod authority_file;
mod bech32;
mod clock_record;
mod decrypt;
mod encrypt;
mod encrypted;
mod error;
mod expiry;
pub mod group;
mod identities;
mod journal;
mod key;
mod key_file_name;
mod key_options;
mod key_state;
mod keys;
pub mod list;
mod member_keys;
mod name_stanza;
pub mod openpgp;
mod output;
#[doc(hidden)]
pub mod plugin;
mod public_files;
mod recipient;
mod selection;
mod stanza;
#[doc(hidden)]
pub mod typed_text;
mod wrong_key;

pub use authority_file::{AUTHORITY_FILE, read_authority};
pub use decrypt::Afterwards;
pub use encrypt::Recipients;
pub use encrypted::{Encrypted, FileLabel};
pub use error::{Error, ErrorKind};
pub use expiry::Expiry;
pub use key::Key;
#[doc(hidden)]
pub use key_file_name::key_file_name;
#[doc(hidden)]
pub use key_options::HORIZON;
pub use key_options::{KeyOptions, Window};
pub use keys::Keys;
pub use member_keys::MemberKeys;
pub use name_stanza::name_recipient_text;
pub use output::Output;
pub use recipient::Recipient;
pub use selection::{Coverage, Selection, Summary};

/// Asks the user for a passphrase, given a prompt.
pub type AskPassphrase<'a> = &'a mut dyn FnMut(&str) -> std::io::Result<String>;
