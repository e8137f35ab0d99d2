//! The first bytes of a server's stream, which say whether the client's data goes to the service.

use keyfade_core::DecodeError;
use keyfade_core::encoding::{HEADER_LEN, Kind, Reader};

use crate::refusal::Refusal;

pub const LEN: usize = HEADER_LEN + 1;

/// A refusal's code is its position here, from 1. Append only.
pub const REFUSALS: [Refusal; 14] = [
    Refusal::NoCertificate,
    Refusal::Untrusted,
    Refusal::Expired,
    Refusal::Revoked,
    Refusal::NoRevocationList,
    Refusal::WrongPurpose,
    Refusal::WeakKey,
    Refusal::BadName,
    Refusal::NotAllowed,
    Refusal::BadSignature,
    Refusal::UnsignedData,
    Refusal::Malformed,
    Refusal::ServiceDown,
    Refusal::Busy,
];

/// When the receipt that a handshake promises will come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice {
    /// As soon as the server has decided, so the client may wait for it.
    Prompt,
    /// With the first bytes of the reply, unless it is a refusal. That costs no packet.
    Late,
}

impl Notice {
    /// The body of the [options extension](crate::options::EXTENSION) in EncryptedExtensions.
    pub fn to_bytes(self) -> &'static [u8] {
        match self {
            Self::Prompt => &[],
            Self::Late => &[1],
        }
    }

    pub fn from_bytes(body: &[u8]) -> Self {
        if body.is_empty() { Self::Prompt } else { Self::Late }
    }
}

/// After a refusal the server's stream ends, and none of the client's bytes has been passed on.
pub fn encode(decision: Result<(), Refusal>) -> [u8; LEN] {
    let code = |refusal| REFUSALS.iter().position(|&it| it == refusal).map_or(255, |i| i as u8 + 1);
    let mut bytes = [decision.map_or_else(code, |()| 0); LEN];
    bytes[..HEADER_LEN].copy_from_slice(&Kind::Receipt.header());
    bytes
}

pub fn decode(bytes: &[u8]) -> Result<Result<(), Refusal>, DecodeError> {
    let mut reader = Reader::open(Kind::Receipt, bytes)?;
    let code = reader.u8()?;
    reader.finish()?;
    let refusal = |index: u8| REFUSALS.get(usize::from(index)).copied().unwrap_or(Refusal::Other);
    Ok(code.checked_sub(1).map(refusal).map_or(Ok(()), Err))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wire_codes_are_frozen() {
        for (decision, code) in [(Ok(()), 0), (Err(Refusal::Revoked), 4), (Err(Refusal::Busy), 14)]
        {
            let bytes = [b'k', b'f', 0x2d, 1, 1, code];
            assert_eq!((encode(decision), decode(&bytes)), (bytes, Ok(decision)));
        }
        assert_eq!(decode(b"kf\x2d\x01\x01\xc8"), Ok(Err(Refusal::Other)));
    }
}
