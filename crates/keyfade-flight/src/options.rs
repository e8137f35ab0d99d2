//! What a keyfade client says about itself in every ClientHello. None of it identifies the client.

use keyfade_core::encoding::{Kind, Reader};
use keyfade_core::{DecodeError, hash};
use subtle::ConstantTimeEq;

/// The TLS extension, from the private-use range. A client that sends it reads dated clearances.
///
/// In EncryptedExtensions it holds a [`Notice`](crate::receipt::Notice), and says that the server's
/// stream starts with a receipt.
pub const EXTENSION: u16 = 0xff6c;

const HAS_PROOF: u8 = 1;
const TRUSTS_AUTHORITIES: u8 = 2;
const READS_LATE_RECEIPT: u8 = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// The client's stream starts with a [proof](crate::proof).
    pub has_proof: bool,
    /// The client judges certificates by authorities, and not by pins.
    pub trusts_authorities: bool,
    /// The client takes a receipt that comes only with the first bytes of the reply.
    pub reads_late_receipt: bool,
    /// Present with a flight.
    pub key_check: Option<KeyCheck>,
}

/// Shows that a flight's sender has the server's public key, of whose digest the flight shows only 8
/// bytes. `tb-bfe`'s signature shows that too, but most other schemes have no signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyCheck([u8; 16]);

impl Options {
    pub fn to_bytes(&self) -> Vec<u8> {
        let flags = (u8::from(self.has_proof) * HAS_PROOF)
            | (u8::from(self.trusts_authorities) * TRUSTS_AUTHORITIES)
            | (u8::from(self.reads_late_receipt) * READS_LATE_RECEIPT);
        let check = self.key_check.as_ref().map_or(&[][..], |check| &check.0);
        [&Kind::HelloOptions.header()[..], &[flags], check].concat()
    }

    /// Unknown flags, and bytes after the key check, are left for later releases.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::open(Kind::HelloOptions, bytes)?;
        let flags = reader.u8()?;
        Ok(Self {
            has_proof: flags & HAS_PROOF != 0,
            trusts_authorities: flags & TRUSTS_AUTHORITIES != 0,
            reads_late_receipt: flags & READS_LATE_RECEIPT != 0,
            key_check: reader.array().ok().copied().map(KeyCheck),
        })
    }
}

impl KeyCheck {
    pub fn new(key_digest: &[u8; 32], ciphertext: &[u8]) -> Self {
        Self(hash::short("flight/key-check", &[key_digest, ciphertext]))
    }

    pub fn matches(&self, key_digest: &[u8; 32], ciphertext: &[u8]) -> bool {
        self.0.ct_eq(&Self::new(key_digest, ciphertext).0).into()
    }
}
