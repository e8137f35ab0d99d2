//! A file to inspect or forget: an age file, or a sops file with one age file for each recipient.

use std::collections::BTreeSet;
use std::fmt;
use std::io::{Cursor, Read};

use keyfade_stanza::FileLabel;

use crate::encrypted::{self, Encrypted, reading};
use crate::error::{Error, ErrorKind};
use crate::recipient::Recipient;
use crate::sops;

const MAX_SOPS_LEN: u64 = 64 << 20;
const MAX_ENVELOPES: usize = 1024;

type Envelope<'a> = Encrypted<Box<dyn Read + 'a>>;

/// The age files of which any one opens a file.
pub struct Envelopes<'a> {
    files: Vec<Envelope<'a>>,
    has_other_keys: bool,
}

impl<'a> Envelopes<'a> {
    /// Reads the header of an age file, or all of a sops file of up to 64 MiB.
    pub fn new(mut input: impl Read + 'a) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        input.by_ref().take(encrypted::START_LEN).read_to_end(&mut bytes).map_err(reading)?;
        let Err(not_age) = encrypted::check_start(&bytes) else {
            let file = Encrypted::new(Box::new(Cursor::new(bytes).chain(input)) as _)?;
            return Ok(Self { files: vec![file], has_other_keys: false });
        };
        input.take(MAX_SOPS_LEN).read_to_end(&mut bytes).map_err(reading)?;
        let metadata = sops::metadata(&bytes).filter(|_| bytes.len() as u64 <= MAX_SOPS_LEN);
        let sops::Metadata { age_files, has_other_keys } = metadata
            .ok_or_else(|| not_age.and("nor is it a sops file that holds only its own age keys"))?;
        if age_files.len() > MAX_ENVELOPES {
            return Err(Error::damaged("the sops file is past the limit of 1,024 recipients"));
        }
        let open = |armor: String| Encrypted::new(Box::new(Cursor::new(armor)) as _);
        Ok(Self {
            files: age_files.into_iter().map(open).collect::<Result<_, _>>()?,
            has_other_keys,
        })
    }

    /// The age files.
    pub fn files(&self) -> &[Encrypted<impl Read + use<'a>>] {
        &self.files
    }

    /// The keyfade recipients that they name.
    pub fn labels(&self) -> Vec<FileLabel> {
        self.files.iter().flat_map(Encrypted::labels).collect()
    }

    /// Like [`Encrypted::other_readers`].
    pub fn other_readers(&self, forgotten_by: &Recipient) -> Option<String> {
        let readers = self.files.iter().flat_map(|file| file.readers([forgotten_by]));
        let other = "an OpenPGP or cloud key in its sops metadata, which never forgets";
        let readers = readers.chain(self.has_other_keys.then(|| other.into()));
        encrypted::readers_clause(BTreeSet::from_iter(readers))
    }

    /// Tries a key on each age file, as with [`Key::select_file`](crate::Key::select_file), and returns
    /// the results for those that it opens.
    ///
    /// # Errors
    ///
    /// The most telling refusal if it opens none, and any damage even if it opens another.
    pub fn try_each<T>(
        self,
        mut attempt: impl FnMut(Encrypted<Box<dyn Read + 'a>>) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let (mut results, mut refusal) =
            (Vec::new(), Error::from(keyfade_stanza::Error::NotForKey));
        for file in self.files {
            match attempt(file) {
                Ok(result) => results.push(result),
                Err(error) if matches!(error.kind(), ErrorKind::Damaged | ErrorKind::Local) => {
                    return Err(error);
                }
                Err(error) => refusal = refusal.more_telling(error),
            }
        }
        if results.is_empty() { Err(refusal) } else { Ok(results) }
    }
}

impl fmt::Debug for Envelopes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(&self.files).finish()
    }
}
