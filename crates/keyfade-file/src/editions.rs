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
    /// What every later edition must keep: a group's publisher, which its id does not cover, or the
    /// length of the chain of master keys that `contents` is the hash of.
    pinned: String,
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
    /// contradicts one that was seen, or replaces one of its master keys. A failure to remember it is
    /// only logged.
    pub fn check_authority(&self, authority: &Authority, now: SystemTime) -> Result<(), Error> {
        let chain = authority.as_bytes();
        let seen = Seen {
            master_keys: authority.latest().number(),
            serial: serial(authority.edition()),
            contents: digest(chain),
            pinned: chain.len().to_string(),
        };
        // A thief can extend the stolen part of a chain, but not the rotation that declared the theft.
        let continues = |earlier: &Seen| {
            let start = earlier.pinned.parse().ok().and_then(|len: usize| chain.get(..len));
            start.is_some_and(|start| digest(start) == earlier.contents)
        };
        self.check("authority", authority.id().as_bytes(), seen, continues)?;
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
        let seen =
            Seen { master_keys: 1, serial: serial(edition), contents, pinned: publisher.clone() };
        let continues = |earlier: &Seen| earlier.pinned.is_empty() || earlier.pinned == publisher;
        self.check("group", id.as_bytes(), seen, continues)?;
        refuse_expired("the group's public file", edition, now)
    }

    /// Where one group's or authority's edition is remembered.
    pub(crate) fn directory_of(&self, kind: &str, id: &[u8]) -> PathBuf {
        self.0.join(format!("{kind}-{}", HEXLOWER.encode(id)))
    }

    fn check(
        &self,
        kind: &str,
        id: &[u8],
        this: Seen,
        continues: impl Fn(&Seen) -> bool,
    ) -> Result<(), Error> {
        let directory = self.directory_of(kind, id);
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
            if this.rank() == newest.rank() || !continues(newest) {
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
        format!("{}.{}.{}.{}", self.master_keys, self.serial, self.contents, self.pinned)
    }

    fn parse(name: &str) -> Option<Self> {
        let [master_keys, serial, contents, pinned] = *Vec::from_iter(name.split('.')) else {
            return None;
        };
        let (master_keys, serial) = (master_keys.parse().ok()?, serial.parse().ok()?);
        Some(Self { master_keys, serial, contents: contents.into(), pinned: pinned.into() })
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
