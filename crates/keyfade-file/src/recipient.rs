use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use keyfade_vault::files;

use crate::error::Error;
use crate::file_names::{BACKUP_FILE, RECIPIENT_FILE};
use crate::{typed_text, wrong_key};

/// A public key for files, as one line that age takes too. It may carry tags for every file.
///
/// It is a [`keyfade_stanza::Recipient`] that can also be read from a key directory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recipient(pub(crate) keyfade_stanza::Recipient);

impl Recipient {
    /// Reads a key directory's `recipient.txt`, which needs no passphrase or anchor. That file
    /// may have been replaced: [`Key::recipient`](crate::key::Key::recipient) comes from the key itself.
    pub fn of_directory(directory: impl AsRef<Path>) -> Result<Self, Error> {
        wrong_key::refuse_all_but_file_keys(directory.as_ref())?;
        Self::read(&directory.as_ref().join(RECIPIENT_FILE))
    }

    /// The recipient of the key that a backup was made from. It needs no passphrase.
    pub fn of_backup(directory: impl AsRef<Path>) -> Result<Self, Error> {
        Self::read(&directory.as_ref().join(BACKUP_FILE))
    }

    fn read(path: &Path) -> Result<Self, Error> {
        let lines = typed_text::lines(&files::read(path, typed_text::MAX_FILE_LEN)?)?;
        let line = lines.first().map_or("", |(_, line)| line);
        line.parse().map_err(|error: Error| error.in_file(path))
    }

    /// Adds a tag. Letter case, spacing, invisible characters and Unicode form make no difference.
    pub fn with_tag(self, text: &str) -> Result<Self, Error> {
        Ok(Self(self.0.with_tag(text)?))
    }

    /// How many tags it carries.
    pub fn tag_count(&self) -> usize {
        self.0.tag_count()
    }

    /// How many tags a file may have.
    pub fn max_tags(&self) -> usize {
        self.0.max_tags()
    }

    /// The short name of the key, as it appears in files.
    pub fn key_id(&self) -> [u8; 8] {
        self.0.key_id()
    }

    /// What people compare to be sure of a key. It is the same whatever tags the recipient carries.
    pub fn fingerprint(&self) -> String {
        self.0.fingerprint()
    }

    /// The unit in which the key tells time.
    pub fn interval(&self) -> Duration {
        self.0.interval()
    }

    /// Whether files also get ML-KEM-768.
    pub fn is_post_quantum(&self) -> bool {
        self.0.is_post_quantum()
    }
}

impl From<keyfade_stanza::Recipient> for Recipient {
    fn from(recipient: keyfade_stanza::Recipient) -> Self {
        Self(recipient)
    }
}

impl AsMut<keyfade_stanza::Recipient> for Recipient {
    fn as_mut(&mut self) -> &mut keyfade_stanza::Recipient {
        &mut self.0
    }
}

impl fmt::Display for Recipient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Recipient {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Ok(Self(text.parse()?))
    }
}
