use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::time::SystemTime;

use keyfade_core::encoding::Kind;
use keyfade_identity::{Address, PeriodKey, Signer};
use keyfade_stanza::{bech32, name};
use keyfade_vault::files;
use zeroize::Zeroizing;

use crate::error::{Error, ErrorKind, Remedy};
use crate::identities::{self, Identity, Issued, LABEL, MAX_FILE_LEN};
use crate::wrong_key;

const HEADING: &str = "# Secret keys from a keyfade authority. `keyfade inspect` describes them.\n";

/// A member's key file: what an authority has issued, for any number of periods.
///
/// It is also an identities file for age, with one key to a line.
#[derive(Default)]
pub struct MemberKeys {
    pub(crate) keys: name::Keys,
    signers: BTreeMap<Address, Zeroizing<Vec<u8>>>,
}

impl MemberKeys {
    /// Reads a key file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        let (path, mut keys) = (path.as_ref(), Self::default());
        for identity in identities::load(path).map_err(wrong_key::as_usage)? {
            let Identity::Member(issued) = identity else {
                return Err(Error::usage(format_args!("{path:?} is not a key from an authority")));
            };
            keys.add(issued);
        }
        Ok(keys)
    }

    /// Replaces `path` in one step, durably, with a file that only its owner can read.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        Ok(files::replace(&files::resolved(path.as_ref()), self.to_text()?.as_ref())?)
    }

    /// The file's contents, in a buffer that is wiped on drop.
    pub fn to_text(&self) -> Result<impl AsRef<[u8]> + use<>, Error> {
        // age tries the lines in order, and the newest key is the likeliest.
        let lines = || {
            let keys = self.keys.iter().rev().map(|(_, key)| key);
            keys.chain(self.signers.values().map(|signer| &signer[..]))
        };
        let len = lines().map(|bytes| bech32::encoded_len(LABEL, bytes) + 1).sum::<usize>();
        if HEADING.len() + len > MAX_FILE_LEN {
            return Err(Error::damaged(
                "the key file would pass the limit of 64 MiB; start another for later periods",
            ));
        }
        let mut text = Zeroizing::new(Vec::with_capacity(HEADING.len() + len));
        text.extend(HEADING.as_bytes());
        for bytes in lines() {
            let line = Zeroizing::new(bech32::encode(LABEL, bytes));
            text.extend(line.bytes().map(|byte| byte.to_ascii_uppercase()).chain([b'\n']));
        }
        Ok(text)
    }

    /// Adds a key to decrypt with.
    pub fn insert(&mut self, key: &PeriodKey) {
        self.keys.insert(key);
    }

    /// Adds a key to sign with, in place of the member's other one for that period.
    pub fn insert_signer(&mut self, signer: &Signer) {
        let new = signer.address();
        self.signers.retain(|old, _| old.period() != new.period() || !old.has_holder_of(new));
        self.signers.insert(signer.address().clone(), signer.to_bytes().as_ref().to_vec().into());
    }

    /// Drops the signers of periods that ended by `now`. They could only help a thief to backdate.
    pub fn drop_past_signers(&mut self, now: SystemTime) {
        self.signers.retain(|address, _| address.period().end().is_none_or(|end| now < end));
    }

    /// What it can decrypt, by authority, identity, period and master key.
    pub fn addresses(&self) -> impl DoubleEndedIterator<Item = &Address> {
        self.keys.iter().map(|(address, _)| address)
    }

    /// The key to sign with at `now`, under the newest master key.
    pub fn signer(&self, now: SystemTime) -> Result<Signer, Error> {
        let is_current = |address: &Address| address.period() == address.period().periods().at(now);
        let mut current = self.signers.iter().filter(|(address, _)| is_current(address));
        let (newest, bytes) = current.next_back().ok_or_else(|| {
            Error::new(
                ErrorKind::Expired,
                "the key file has no key for the current period; ask the authority for it",
            )
            .with(Remedy::FetchKey)
        })?;
        if current.any(|(other, _)| !other.has_holder_of(newest)) {
            return Err(Error::usage("the key file holds several members' keys; keep just one's"));
        }
        Ok(Signer::from_bytes(bytes).map_err(keyfade_stanza::Error::BadMemberKey)?)
    }

    pub(crate) fn add(&mut self, Issued(address, bytes): Issued) {
        if Kind::Signer.labels(&bytes) {
            self.signers.insert(address, bytes);
        } else {
            self.keys.insert_encoded(address, &bytes);
        }
    }
}

impl fmt::Debug for MemberKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemberKeys").field("keys", &self.keys).finish_non_exhaustive()
    }
}
