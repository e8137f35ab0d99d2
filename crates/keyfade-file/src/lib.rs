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
//! For keys in memory and no I/O, see [`keyfade_stanza`].
//!
//! Time comes in as an argument, except that a public file expires by the system's clock. Warnings go to the `tracing` crate.

mod authority_file;
mod backup;
mod backup_list;
mod batch;
mod clock_record;
mod decrypt;
mod editions;
mod encrypt;
mod encrypted;
mod envelopes;
mod error;
mod expiry;
mod file_names;
pub mod group;
mod identities;
mod journal;
mod journal_entry;
mod key;
mod key_file_name;
mod key_options;
mod key_state;
mod keys;
pub mod list;
mod member_keys;
pub mod openpgp;
mod output;
mod passphrase;
#[doc(hidden)]
pub mod plugin;
mod public_files;
mod recipient;
mod select;
mod selection;
mod sops;
mod ssh;
mod typed_text;
mod wrong_key;

pub use authority_file::{read_authority, read_authority_even_if_stale};
pub use backup::Restore;
pub use backup_list::Backup;
pub use batch::Received;
pub use editions::Editions;
pub use encrypt::Recipients;
pub use encrypted::Encrypted;
pub use envelopes::Envelopes;
pub use error::{Error, ErrorKind, Remedy};
pub use expiry::Expiry;
pub use file_names::{AUTHORITY_FILE, BACKUP_FILE};
pub use journal_entry::{Forgotten, JournalEntry, read_journal};
pub use key::Key;
pub use key_file_name::key_file_name;
pub use key_options::KeyOptions;
pub use key_state::Window;
pub use keyfade_stanza::name::recipient_text as name_recipient_text;
pub use keyfade_stanza::{FileLabel, HORIZON};
pub use keys::{Afterwards, Keys};
pub use member_keys::MemberKeys;
pub use output::Output;
pub use passphrase::change_passphrase;
pub use recipient::Recipient;
pub use select::{Coverage, Summary};
pub use selection::Selection;
pub use typed_text::{AskPassphrase, normalise_passphrase};
