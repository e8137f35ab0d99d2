//! The server's answer on the wire.

use keyfade_core::DecodeError;
use keyfade_core::encoding::{HEADER_LEN, Kind, Reader};

use crate::admission::Verdict;
use crate::early_data::Reason;

/// The TLS extension, from the private-use range, that carries the request and the answer.
pub const EXTENSION: u16 = 0xff6b;

/// The extension's body in a ClientHello.
pub const REQUEST: [u8; HEADER_LEN] = Kind::ClearanceRequest.header();

/// A reason's code is its position here, from 1. Append only.
pub const REASONS: [Reason; 15] = [
    Reason::EpochFull,
    Reason::EpochSkipped,
    Reason::EpochClosed,
    Reason::EpochAhead,
    Reason::KeyRetired,
    Reason::UnknownKey,
    Reason::Overloaded,
    Reason::ClockJumped,
    Reason::StoreFailed,
    Reason::RecordLost,
    Reason::Replayed,
    Reason::Damaged,
    Reason::Negotiation,
    Reason::OverBudget,
    Reason::Anonymous,
];

/// The extension's body in EncryptedExtensions.
pub fn encode(verdict: Verdict) -> Vec<u8> {
    let code =
        |reason| REASONS.iter().position(|&known| known == reason).map_or(0, |i| i as u8 + 1);
    let body = match verdict {
        Verdict::Accept => [1, 0],
        Verdict::Clear(reason) => [2, code(reason)],
        Verdict::Withhold(reason) => [3, code(reason)],
    };
    [&Kind::Answer.header()[..], &body].concat()
}

pub fn decode(bytes: &[u8]) -> Result<Verdict, DecodeError> {
    let mut reader = Reader::open(Kind::Answer, bytes)?;
    let (verdict, code) = (reader.u8()?, reader.u8()?);
    reader.finish()?;
    let reason = REASONS.get(usize::from(code).wrapping_sub(1)).copied().unwrap_or(Reason::Other);
    match verdict {
        1 => Ok(Verdict::Accept),
        2 => Ok(Verdict::Clear(reason)),
        3 => Ok(Verdict::Withhold(reason)),
        _ => Err(DecodeError::Invalid("verdict")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_round_trip() {
        let verdicts = REASONS.iter().flat_map(|&r| [Verdict::Clear(r), Verdict::Withhold(r)]);
        for verdict in verdicts.chain([Verdict::Accept]) {
            assert_eq!(decode(&encode(verdict)), Ok(verdict));
        }
    }

    #[test]
    fn the_wire_codes_are_frozen() {
        assert_eq!(&REQUEST, b"kf\x23\x01\x01");
        assert_eq!(encode(Verdict::Accept), b"kf\x24\x01\x01\x01\x00");
        assert_eq!(encode(Verdict::Clear(Reason::Negotiation)), b"kf\x24\x01\x01\x02\x0d");
        assert_eq!(encode(Verdict::Withhold(Reason::Replayed)), b"kf\x24\x01\x01\x03\x0b");
        assert_eq!(decode(b"kf\x24\x01\x01\x02\xc8"), Ok(Verdict::Clear(Reason::Other)));
        assert!(decode(b"kf\x24\x01\x01\x04\x01").is_err());
    }
}
