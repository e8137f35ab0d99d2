use std::fmt;

use data_encoding::HEXLOWER;
use keyfade_core::DecodeError;
use keyfade_core::encoding::{Kind, Reader};

use crate::{Error, Identity, Period};

/// The fingerprint of an authority's first master key. Rotation does not change it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AuthorityId(pub(crate) [u8; 32]);

/// Exactly whom a ciphertext, key or signature belongs to. Each address has one key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    pub(crate) authority: AuthorityId,
    pub(crate) identity: Identity,
    pub(crate) period: Period,
    pub(crate) generation: u8,
    /// A restored backup, or a thief, can make a second master key with the same number.
    pub(crate) master: [u8; 8],
}

impl Address {
    /// Reads the address that an encoded ciphertext, period key, signer or signature claims.
    pub fn of(object: &[u8]) -> Result<Self, DecodeError> {
        let kinds = [Kind::NameCiphertext, Kind::PeriodKey, Kind::Signer, Kind::Signature];
        let kind = kinds.into_iter().find(|kind| kind.labels(object));
        Self::from_bytes(Reader::open(kind.ok_or(DecodeError::WrongKind)?, object)?.sized()?)
    }

    /// The authority.
    pub fn authority(&self) -> AuthorityId {
        self.authority
    }

    /// The holder.
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// The span of time.
    pub fn period(&self) -> Period {
        self.period
    }

    /// The [number](crate::Generation::number) of the authority's master key.
    pub fn generation(&self) -> u8 {
        self.generation
    }

    /// The fingerprint of that master key.
    pub fn master(&self) -> [u8; 8] {
        self.master
    }

    /// Whether both addresses have the same identity and authority, whatever their periods.
    pub fn has_holder_of(&self, other: &Self) -> bool {
        (self.authority, &self.identity) == (other.authority, &other.identity)
    }

    /// Fails unless this equals `expected`. The error names the first difference among authority,
    /// identity, period and master key.
    pub fn must_be(&self, expected: &Self) -> Result<(), Error> {
        if self.authority != expected.authority {
            Err(Error::WrongAuthority { found: self.authority, expected: expected.authority })
        } else if self.identity != expected.identity {
            Err(Error::WrongIdentity {
                found: self.identity.clone(),
                expected: expected.identity.clone(),
            })
        } else if self.period != expected.period {
            Err(Error::WrongPeriod { found: self.period, expected: expected.period })
        } else if self != expected {
            Err(Error::WrongGeneration(self.generation))
        } else {
            Ok(())
        }
    }

    /// The identity as the KEMs see it.
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let name = self.identity.as_str().as_bytes();
        [&self.authority.0[..], &[self.generation], &self.master, &self.period.to_bytes(), name]
            .concat()
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::new(bytes);
        Ok(Self {
            authority: AuthorityId(*reader.array()?),
            generation: reader.u8()?,
            master: *reader.array()?,
            period: Period::read(&mut reader)?,
            identity: Identity::from_bytes(reader.rest())?,
        })
    }
}

impl AuthorityId {
    /// The whole fingerprint.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

/// The first 128 bits, in hexadecimal.
impl fmt::Display for AuthorityId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&HEXLOWER.encode(&self.0[..16]))
    }
}

impl fmt::Debug for AuthorityId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AuthorityId({self})")
    }
}
