//! The server's answer on the wire.

use std::time::Duration;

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

/// The byte for a reason that a server can give.
pub fn code_of(reason: Reason) -> u8 {
    REASONS.iter().position(|&known| known == reason).map_or(0, |i| i as u8 + 1)
}

pub fn reason_of(code: u8) -> Reason {
    REASONS.get(usize::from(code).wrapping_sub(1)).copied().unwrap_or(Reason::Other)
}

/// The extension's body in EncryptedExtensions. A date is rounded down, to at most 49 days.
pub fn encode(verdict: Verdict) -> Vec<u8> {
    let body = match verdict {
        Verdict::Accept => vec![1, 0],
        Verdict::Clear(reason) => vec![2, code_of(reason)],
        Verdict::Withhold(reason) => vec![3, code_of(reason)],
        Verdict::ClearDated(reason, covered) => {
            let covered = u32::try_from(covered.as_millis()).unwrap_or(u32::MAX);
            [&[4, code_of(reason)][..], &covered.to_be_bytes()].concat()
        }
    };
    [&Kind::Answer.header()[..], &body].concat()
}

pub fn decode(bytes: &[u8]) -> Result<Verdict, DecodeError> {
    let mut reader = Reader::open(Kind::Answer, bytes)?;
    let verdict = match (reader.u8()?, reason_of(reader.u8()?)) {
        (1, _) => Verdict::Accept,
        (2, reason) => Verdict::Clear(reason),
        (3, reason) => Verdict::Withhold(reason),
        (4, reason) => Verdict::ClearDated(reason, Duration::from_millis(reader.u32()?.into())),
        _ => return Err(DecodeError::Invalid("verdict")),
    };
    reader.finish().map(|()| verdict)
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
        assert!(decode(b"kf\x24\x01\x01\x05\x01").is_err());
        let dated = |covered| Verdict::ClearDated(Reason::EpochFull, covered);
        let bytes = b"kf\x24\x01\x01\x04\x01\0\0\x01\x02";
        assert_eq!(encode(dated(Duration::from_micros(258_999))), bytes);
        assert_eq!(decode(bytes), Ok(dated(Duration::from_millis(258))));
        assert_eq!(encode(dated(Duration::MAX))[7..], [0xff; 4]);
    }
}
