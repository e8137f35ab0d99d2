//! Reads the frames of a decrypted packet (RFC 9000, section 19).

use std::ops::RangeInclusive;

use keyfade_core::encoding::Reader;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Frame<'a> {
    Padding,
    Ping,
    /// The packet numbers that the peer has received.
    Ack(Vec<RangeInclusive<u64>>),
    Crypto {
        offset: u64,
        data: &'a [u8],
    },
    Stream {
        id: u64,
        end: u64,
        is_last: bool,
    },
    Close,
    HandshakeDone,
    Other,
    /// Nothing follows this.
    Malformed,
}

impl Frame<'_> {
    /// Whether the receiver must acknowledge a packet with this frame.
    pub(super) fn elicits_ack(&self) -> bool {
        !matches!(self, Self::Padding | Self::Ack(_) | Self::Close)
    }
}

pub(super) fn frames(payload: &[u8]) -> impl Iterator<Item = Frame<'_>> {
    let mut reader = Reader::new(payload);
    std::iter::from_fn(move || {
        (!reader.is_finished()).then(|| {
            read(&mut reader).unwrap_or_else(|| {
                reader = Reader::new(&[]);
                Frame::Malformed
            })
        })
    })
}

pub(super) fn varint(reader: &mut Reader<'_>) -> Option<u64> {
    let first = reader.u8().ok()?;
    let rest = reader.take((1 << (first >> 6)) - 1).ok()?;
    Some(rest.iter().fold(u64::from(first & 0x3f), |n, &byte| n << 8 | u64::from(byte)))
}

/// A field that follows its length.
pub(super) fn sized<'a>(reader: &mut Reader<'a>) -> Option<&'a [u8]> {
    let len = varint(reader)?.try_into().ok()?;
    reader.take(len).ok()
}

fn read<'a>(reader: &mut Reader<'a>) -> Option<Frame<'a>> {
    let skip =
        |reader: &mut Reader<'_>, count| (0..count).try_for_each(|_| varint(reader).map(drop));
    Some(match varint(reader)? {
        0x00 => Frame::Padding,
        0x01 => Frame::Ping,
        kind @ (0x02 | 0x03) => {
            let ranges = read_ranges(reader)?;
            // The second kind ends in three ECN counts.
            skip(reader, 3 * (kind & 1)).map(|()| Frame::Ack(ranges))?
        }
        0x06 => Frame::Crypto { offset: varint(reader)?, data: sized(reader)? },
        kind @ 0x08..=0x0f => {
            let (id, has_offset, has_length) = (varint(reader)?, kind & 4 != 0, kind & 2 != 0);
            let offset = if has_offset { varint(reader)? } else { 0 };
            let data = match has_length {
                true => sized(reader)?,
                false => std::mem::replace(reader, Reader::new(&[])).rest(),
            };
            Frame::Stream { id, end: offset + data.len() as u64, is_last: kind & 1 != 0 }
        }
        kind @ (0x1c | 0x1d) => {
            skip(reader, 0x1e - kind)?;
            sized(reader).map(|_| Frame::Close)?
        }
        0x1e => Frame::HandshakeDone,
        // NEW_TOKEN.
        0x07 => sized(reader).map(|_| Frame::Other)?,
        // NEW_CONNECTION_ID.
        0x18 => {
            skip(reader, 2)?;
            sized(reader).and(reader.take(16).ok()).map(|_| Frame::Other)?
        }
        // PATH_CHALLENGE and PATH_RESPONSE.
        0x1a | 0x1b => reader.take(8).ok().map(|_| Frame::Other)?,
        // The rest hold only integers. 0x1f and 0xaf are from the ACK frequency draft.
        0x1f => Frame::Other,
        0x10 | 0x12..=0x14 | 0x16 | 0x17 | 0x19 => skip(reader, 1).map(|()| Frame::Other)?,
        0x05 | 0x11 | 0x15 => skip(reader, 2).map(|()| Frame::Other)?,
        0x04 => skip(reader, 3).map(|()| Frame::Other)?,
        0xaf => skip(reader, 4).map(|()| Frame::Other)?,
        _ => return None,
    })
}

fn read_ranges(reader: &mut Reader<'_>) -> Option<Vec<RangeInclusive<u64>>> {
    let (largest, _delay, further) = (varint(reader)?, varint(reader)?, varint(reader)?);
    let mut smallest = largest.checked_sub(varint(reader)?)?;
    let mut ranges = vec![smallest..=largest];
    for _ in 0..further {
        let largest = smallest.checked_sub(varint(reader)? + 2)?;
        smallest = largest.checked_sub(varint(reader)?)?;
        ranges.push(smallest..=largest);
    }
    Some(ranges)
}

#[cfg(test)]
mod tests {
    use keyfade_core::hash;

    use super::*;

    #[test]
    fn an_acknowledgement_is_found_behind_other_frames() {
        let new_id = [&b"\x18\x01\x00\x02ab"[..], &[0; 16]].concat();
        let payload =
            [&new_id[..], b"\x07\x01t\x1e\x0f\x03\x05\x02ab\x03\x09\0\x01\x01\x02\x03\0\0\0"];
        let expected = [
            Frame::Other,
            Frame::Other,
            Frame::HandshakeDone,
            Frame::Stream { id: 3, end: 7, is_last: true },
            Frame::Ack(vec![8..=9, 1..=4]),
        ];
        assert_eq!(Vec::from_iter(frames(&payload.concat())), expected);
    }

    #[test]
    fn random_bytes_give_at_most_one_frame_each_and_nothing_after_damage() {
        for seed in 0..20_000u32 {
            let mut payload = hash::short::<32>("test", &[&seed.to_be_bytes()]);
            payload.iter_mut().take(seed as usize % 32).for_each(|byte| *byte &= 0x1f);
            let read = Vec::from_iter(frames(&payload));
            assert!(
                read.len() <= payload.len() && !read[..read.len() - 1].contains(&Frame::Malformed)
            );
        }
    }
}
