//! The stanza for a name under an authority: an identity-based ciphertext, then the wrapped file key.

use std::collections::BTreeMap;
use std::fmt;
use std::time::SystemTime;

use age_core::format::{FileKey, Stanza};
use keyfade_core::Entropy;
use keyfade_core::encoding::Kind;
use keyfade_identity::{Address, PeriodKey, Recipient, Scheme};
use zeroize::Zeroizing;

use crate::error::{Error, MAX_FOR_ONE_KEY, NameMismatch};
use crate::{bech32, recipient, wrapping};

pub(crate) const TAG: &str = "keyfade-name";

/// The keys that an authority has issued, for any number of names and periods.
// Keys stay encoded, so that opening a file validates one key and not every period's.
#[derive(Default)]
pub struct Keys(BTreeMap<Address, Zeroizing<Vec<u8>>>);

/// A name as a recipient that age, sops and keyfade take.
pub fn recipient_text(recipient: &Recipient) -> String {
    bech32::encode(recipient::LABEL, &recipient.to_bytes())
}

/// What people compare to be sure of a name and its authority's key.
pub fn fingerprint(recipient: &Recipient) -> String {
    recipient::fingerprint(&recipient.to_bytes())
}

/// Reads [`recipient_text`]. `None` if the text is another kind of recipient, or fails its checksum.
pub fn parse_recipient(text: &str) -> Option<Result<Recipient, Error>> {
    let bytes = bech32::decode(recipient::LABEL, text).ok()?;
    Kind::NameRecipient
        .labels(&bytes)
        .then(|| Recipient::from_bytes(&bytes).map_err(Error::BadRecipient))
}

/// Wraps a file key for the period that contains `now`, unless the recipient fixes a period.
pub fn wrap(
    recipient: &Recipient,
    file_key: &FileKey,
    now: SystemTime,
    entropy: Entropy,
) -> Stanza {
    let (mut body, secret) = recipient.encapsulate(now, entropy);
    body.extend(wrapping::seal(&secret, file_key));
    Stanza { tag: TAG.into(), args: Vec::new(), body }
}

/// An upper bound on the length of this recipient's stanza in a header.
pub fn max_len(recipient: &Recipient) -> usize {
    let lattice = match recipient.scheme() {
        Scheme::BonehFranklin => 0,
        Scheme::Hybrid | Scheme::Ntru1024 => 3600,
        _ => 7440,
    };
    let identity = recipient.address(SystemTime::UNIX_EPOCH).identity().as_str().len();
    (lattice + identity + 256).div_ceil(48) * 65 + 20
}

/// Whom a stanza is for. `None` if it is not for a name.
pub fn address(stanza: &Stanza) -> Option<Result<Address, Error>> {
    let read = || Address::of(&stanza.body).ok().filter(|_| stanza.args.is_empty());
    (stanza.tag == TAG).then(|| read().ok_or(Error::Damaged))
}

impl Keys {
    /// Adds a key.
    pub fn insert(&mut self, key: &PeriodKey) {
        self.insert_encoded(key.address().clone(), key.to_bytes().as_ref());
    }

    /// Adds an encoded [`PeriodKey`] for `address`. It is validated when a file needs it.
    pub fn insert_encoded(&mut self, address: Address, key: &[u8]) {
        self.0.insert(address, key.to_vec().into());
    }

    /// Each key's address and encoding, ordered by authority, identity, period and master key.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&Address, &[u8])> {
        self.0.iter().map(|(address, key)| (address, &key[..]))
    }

    /// The file keys in the stanzas that these keys open. It is empty if no stanza is for a name.
    ///
    /// # Errors
    ///
    /// If none opens: [`Error::Damaged`] or [`Error::BadMemberKey`] if a stanza or its key is
    /// damaged, or else [`Error::NotForName`].
    pub fn unwrap(&self, stanzas: &[Stanza]) -> Result<Vec<FileKey>, Error> {
        let (mut opened, mut failure, mut others) = (Vec::new(), None, Vec::new());
        let mut tries_left = MAX_FOR_ONE_KEY;
        for stanza in stanzas {
            match address(stanza).map(|read| read.map(|address| (self.0.get(&address), address))) {
                Some(Ok((None, address))) => others.push(address),
                Some(Ok((Some(key), _))) if tries_left > 0 => {
                    tries_left -= 1;
                    match unwrap_one(key, &stanza.body) {
                        Ok(file_key) => opened.push(file_key),
                        Err(error) => failure = Some(error),
                    }
                }
                Some(Err(error)) => failure = Some(error),
                _ => {}
            }
        }
        match failure.or_else(|| self.mismatch(&others)) {
            Some(error) if opened.is_empty() => Err(error),
            _ => Ok(opened),
        }
    }

    /// Finds the smallest difference between one of a file's addresses and a key's.
    fn mismatch(&self, addresses: &[Address]) -> Option<Error> {
        use keyfade_identity::Error::{WrongGeneration, WrongIdentity, WrongPeriod};
        let (first, more) = (addresses.first()?.identity().clone(), addresses.len() - 1);
        let differences = addresses.iter().flat_map(|address| {
            // Addresses are sorted, so the closest key is just before or just after this one.
            let neighbours = [self.0.range(..address).next_back(), self.0.range(address..).next()];
            neighbours.into_iter().flatten().filter_map(|(held, _)| address.must_be(held).err())
        });
        let difference = differences.max_by_key(|difference| match difference {
            WrongGeneration(..) => 3,
            WrongPeriod { .. } => 2,
            WrongIdentity { .. } => 1,
            _ => 0,
        });
        Some(Error::NotForName(Box::new(NameMismatch { first, more, difference })))
    }
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keys").field("count", &self.0.len()).finish_non_exhaustive()
    }
}

fn unwrap_one(key: &[u8], body: &[u8]) -> Result<FileKey, Error> {
    let (ciphertext, wrapped) = wrapping::split(body)?;
    let key = PeriodKey::from_bytes(key).map_err(Error::BadMemberKey)?;
    wrapping::unseal(&key.decapsulate(ciphertext).map_err(|_| Error::Damaged)?, wrapped)
}
