//! The newest edition of each public file that a sender has seen.
//!
//! Each is remembered as an empty file whose name says everything, so that concurrent senders need no
//! lock, and none can put an older edition over a newer one.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::SystemTime;

use data_encoding::HEXLOWER;
use keyfade_broadcast::GroupId;
use keyfade_core::hash;
use keyfade_identity::{Authority, Edition, SignedEdition};
use keyfade_vault::{files, platform};

use crate::error::{Error, ErrorKind, refuse_expired};

/// Refuses a stale `authority.pub` or `group.pub`, which could encrypt to people who were shut out.
///
/// [`Group::encrypt`](crate::group::Group::encrypt) and [`read_authority`](crate::read_authority) use
/// the default one. It is in the user's cache directory, which the `keyfade` command uses too.
#[derive(Clone, Debug)]
pub struct Editions(PathBuf);

/// One edition. The first two fields give the order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Seen {
    /// A rotation is newer than any serial number, since it is signed even in a file that has none.
    master_keys: u8,
    serial: u64,
    contents: String,
    /// A group's publisher, which its id does not cover.
    publisher: String,
}

impl Editions {
    /// Remembers them in `directory`, which is made if need be.
    pub fn at(directory: impl AsRef<Path>) -> Self {
        Self(directory.as_ref().to_owned())
    }

    /// Remembers this edition, unless it is stale.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Stale`] if it has expired or a newer one was seen, and [`ErrorKind::Damaged`] if it
    /// contradicts one that was seen. A failure to remember it is only logged.
    pub fn check_authority(&self, authority: &Authority, now: SystemTime) -> Result<(), Error> {
        let seen = Seen {
            master_keys: authority.latest().number(),
            serial: serial(authority.edition()),
            contents: digest(authority.as_bytes()),
            publisher: String::new(),
        };
        self.check("authority", authority.id().as_bytes(), seen)?;
        refuse_expired("the authority's public file", authority.edition(), now)
    }

    /// Checks a group's edition, which comes with the hash of the revocations that it signs.
    pub(crate) fn check_group(
        &self,
        id: GroupId,
        signed: Option<&(SignedEdition, [u8; 32])>,
        now: SystemTime,
    ) -> Result<(), Error> {
        let edition = signed.map(|(signed, _)| signed.edition());
        let (publisher, contents) = signed
            .map(|(signed, hash)| (HEXLOWER.encode(&signed.publisher()), HEXLOWER.encode(hash)))
            .unwrap_or_default();
        let seen = Seen { master_keys: 1, serial: serial(edition), contents, publisher };
        self.check("group", id.as_bytes(), seen)?;
        refuse_expired("the group's public file", edition, now)
    }

    fn check(&self, kind: &str, id: &[u8], this: Seen) -> Result<(), Error> {
        let directory = self.0.join(format!("{kind}-{}", HEXLOWER.encode(id)));
        let names = fs::read_dir(&directory).into_iter().flatten().flatten();
        let earlier = Vec::from_iter(names.filter_map(|it| Seen::parse(it.file_name().to_str()?)));
        if let Some(newest) = earlier.iter().max() {
            if *newest == this {
                return Ok(());
            }
            if this.rank() < newest.rank() {
                let message = format!(
                    "this is an old copy of the {kind}'s public file, and may let in people who have \
                     been shut out: it has {this}, and one with {newest} was seen here; get the \
                     current one from its owner"
                );
                return Err(Error::new(ErrorKind::Stale, message));
            }
            let is_pinned = !newest.publisher.is_empty();
            if this.rank() == newest.rank() || (is_pinned && this.publisher != newest.publisher) {
                return Err(Error::damaged(format_args!(
                    "the {kind}'s public file, with {this}, contradicts one that was seen here, so \
                     one is forged or comes from a restored backup; ask its owner, and to trust this \
                     one, delete {directory:?}"
                )));
            }
        }
        let remember = || {
            files::create_private_dir(&directory)?;
            files::open_private(&directory.join(this.file_name()))?;
            files::sync(&directory)
        };
        match remember() {
            Ok(()) => {
                earlier.iter().for_each(|old| _ = fs::remove_file(directory.join(old.file_name())))
            }
            Err(error) => {
                // Every encryption comes here, and one warning is enough.
                static WARNING: Once = Once::new();
                WARNING.call_once(|| {
                    tracing::warn!("an older public file would not be noticed: {error}")
                });
            }
        }
        Ok(())
    }
}

impl Default for Editions {
    fn default() -> Self {
        Self(platform::cache_directory().join("editions"))
    }
}

impl Seen {
    fn rank(&self) -> (u8, u64) {
        (self.master_keys, self.serial)
    }

    fn file_name(&self) -> String {
        format!("{}.{}.{}.{}", self.master_keys, self.serial, self.contents, self.publisher)
    }

    fn parse(name: &str) -> Option<Self> {
        let [master_keys, serial, contents, publisher] = *Vec::from_iter(name.split('.')) else {
            return None;
        };
        let (master_keys, serial) = (master_keys.parse().ok()?, serial.parse().ok()?);
        Some(Self { master_keys, serial, contents: contents.into(), publisher: publisher.into() })
    }
}

impl std::fmt::Display for Seen {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "serial number {}", self.serial)?;
        if self.master_keys > 1 {
            write!(f, " and {} master keys", self.master_keys)
        } else {
            Ok(())
        }
    }
}

fn serial(edition: Option<Edition>) -> u64 {
    edition.map_or(Edition::FIRST_SERIAL, |edition| edition.serial())
}

fn digest(contents: &[u8]) -> String {
    HEXLOWER.encode(&hash::short::<16>("edition-contents", &[contents]))
}
