//! Files for any part of a large group: a broadcast header, and then an age stream keyed from it.
//!
//! ```
//! use keyfade_broadcast::{Audience, Parameters, Scheme, User};
//! use keyfade_file::ErrorKind;
//! use keyfade_file::group::{Group, GroupOptions, read_user_key};
//!
//! # let scratch = tempfile::tempdir()?;
//! # unsafe { std::env::set_var("XDG_CACHE_HOME", scratch.path()) };
//! # let (path, key_file) = (scratch.path().join("group"), scratch.path().join("key"));
//! let mut directory = GroupOptions::new(Parameters::new(Scheme::Bgw, 1000)?).create(&path, drop)?;
//! directory.issue(&User::Number(7), &key_file)?;
//!
//! let (group, mut file, mut plain) = (directory.group(), Vec::new(), Vec::new());
//! group.encrypt(&Audience::from(1..=500), &b"tonight's match"[..], &mut file)?;
//! group.decrypt(&[read_user_key(&key_file)?], &file[..], &mut plain)?;
//! assert_eq!(plain, b"tonight's match");
//!
//! // For repeated broadcasts, prepare the audience once.
//! let mut prepared = group.public_key().prepare(Audience::from(1..=500))?;
//! let old_copy = Group::open(path.join("group.pub"))?;
//! directory.revoke(&Audience::from(13..=13))?;
//!
//! // This account now knows a newer `group.pub`, so the old copy cannot let user 13 back in.
//! let refusal = old_copy.encrypt(&Audience::from(1..=500), &b"the rematch"[..], Vec::new()).unwrap_err();
//! assert_eq!(refusal.kind(), ErrorKind::Stale);
//!
//! assert!(directory.group().encrypt_prepared(&prepared, &b"the rematch"[..], Vec::new()).is_err());
//! prepared.leave(&User::Number(13))?;
//! directory.group().encrypt_prepared(&prepared, &b"the rematch"[..], Vec::new())?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod contents;
mod decoder;
mod directory;
mod key_files;
mod members;
mod public_file;
mod records;
mod register;
mod stream;
mod sync;

pub use self::decoder::Decoder;
pub use self::directory::{GroupDirectory, GroupOptions};
pub use self::key_files::read_user_key;
pub use self::public_file::{Group, read_label};
pub use self::stream::MAX_HEADER_LEN;
pub use crate::file_names::PUBLIC_FILE;
