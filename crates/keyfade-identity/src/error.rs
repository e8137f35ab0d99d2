use keyfade_core::DecodeError;

use crate::{AuthorityId, Identity, Period};

/// Why a key, ciphertext or signature could not be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// It belongs to another authority.
    #[error("it belongs to authority {found}, not to authority {expected}")]
    #[non_exhaustive]
    WrongAuthority {
        /// The ciphertext's or signature's own.
        found: AuthorityId,
        /// The one that it was tried with.
        expected: AuthorityId,
    },
    /// It belongs to another identity.
    #[error("it belongs to {found:?}, not to {expected:?}")]
    #[non_exhaustive]
    WrongIdentity {
        /// The ciphertext's or signature's own.
        found: Identity,
        /// The one that it was tried with.
        expected: Identity,
    },
    /// It belongs to another period.
    #[error("it belongs to the period {found}, not to the period {expected}")]
    #[non_exhaustive]
    WrongPeriod {
        /// The ciphertext's or signature's own.
        found: Period,
        /// The one that it was tried with.
        expected: Period,
    },
    /// It belongs to a master key of the authority, with this number, that is not known here.
    #[error("it belongs to the authority's master key {0}, which is not known here")]
    WrongGeneration(u8),
    /// The signature's master key, with this number, was replaced before its period began.
    #[error("it is certified by master key {0}, which had been replaced before its period began")]
    Retired(u8),
    /// The master key with this number was declared stolen, so anyone may have signed with it.
    #[error("it belongs to the authority's master key {0}, which was stolen")]
    Stolen(u8),
    /// The signature or its certificate does not verify.
    #[error("the signature is forged, or is for other data")]
    Forged,
    /// The input is damaged or forged.
    #[error("the data is damaged: {0}")]
    Damaged(#[from] DecodeError),
    /// A parameter is out of range, as the text explains.
    #[error("{0}")]
    Parameter(&'static str),
}
