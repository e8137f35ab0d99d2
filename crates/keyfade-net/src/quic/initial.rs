//! Reading a ClientHello out of Initial packets (RFC 9000, sections 17.2 and 19).

use keyfade_core::encoding::Reader;
use quinn::crypto::HeaderKey;

use super::config::{MAX_HELLO_LEN, VERSION};
use super::protection::Protection;

const MAX_FRAGMENTS: usize = 128;
const MAX_ID_LEN: u8 = 20;

/// The first packet of a datagram, if it is one that a first flight is made of.
pub(super) struct Packet<'a> {
    pub(super) destination: &'a [u8],
    pub(super) source: &'a [u8],
    /// Only an Initial packet has one, though it may be empty. Any other is a 0-RTT packet.
    pub(super) token: Option<&'a [u8]>,
    bytes: &'a [u8],
    number_at: usize,
}

impl<'a> Packet<'a> {
    pub(super) fn parse(datagram: &'a [u8]) -> Option<Self> {
        let mut reader = Reader::new(datagram);
        // The long form and the type. The bit between them may be greased.
        let is_initial = match reader.u8().ok()? & 0xb0 {
            0x80 => true,
            0x90 => false,
            _ => return None,
        };
        reader.u32().ok().filter(|&version| version == VERSION)?;
        let mut id = || {
            let len = reader.u8().ok().filter(|&len| len <= MAX_ID_LEN)?;
            reader.take(len.into()).ok()
        };
        let (destination, source) = (id()?, id()?);
        let token = if is_initial { Some(sized(&mut reader)?) } else { None };
        let body = sized(&mut reader)?;
        let end = datagram.len() - reader.rest().len();
        let (bytes, number_at) = (&datagram[..end], end - body.len());
        Some(Self { destination, source, token, bytes, number_at })
    }

    /// The packet's frames. So early in a connection, no packet number is truncated.
    pub(super) fn open(&self, keys: &Protection) -> Option<Vec<u8>> {
        let mut bytes = self.bytes.to_vec();
        keys.header.decrypt(self.number_at, &mut bytes);
        let header_len = self.number_at + 1 + usize::from(bytes[0] & 3);
        let (header, body) = bytes.split_at_mut_checked(header_len)?;
        let number = header[self.number_at..].iter().fold(0, |n, &byte| n << 8 | u64::from(byte));
        let len = keys.packet.open(number, header, body)?;
        Some(body[..len].to_vec())
    }
}

/// A ClientHello that arrives in pieces, in any order. It holds at most twice the limit.
#[derive(Default)]
pub(super) struct Hello {
    start: Vec<u8>,
    /// Pieces beyond a gap, with their offsets, in order.
    ahead: Vec<(usize, Vec<u8>)>,
}

impl Hello {
    /// Takes the CRYPTO frames of a packet, up to any frame that an Initial packet should not have.
    pub(super) fn add(&mut self, frames: &[u8]) -> Option<()> {
        const PADDING: usize = 0;
        const PING: usize = 1;
        const ACK: usize = 2;
        const ACK_WITH_ECN: usize = 3;
        const CRYPTO: usize = 6;
        let reader = &mut Reader::new(frames);
        loop {
            match varint(reader)? {
                PADDING | PING => {}
                kind @ (ACK | ACK_WITH_ECN) => {
                    let (_largest, _delay) = (varint(reader)?, varint(reader)?);
                    let ranges = varint(reader)?.min(frames.len());
                    for _ in 0..1 + 2 * ranges + if kind == ACK { 0 } else { 3 } {
                        varint(reader)?;
                    }
                }
                CRYPTO => self.insert(varint(reader)?, sized(reader)?),
                _ => return None,
            }
        }
    }

    /// The whole message, with its type and length.
    pub(super) fn complete(&self) -> Option<&[u8]> {
        let &[_, a, b, c] = self.start.first_chunk()?;
        self.start.get(..4 + u32::from_be_bytes([0, a, b, c]) as usize)
    }

    fn insert(&mut self, offset: usize, piece: &[u8]) {
        if offset.saturating_add(piece.len()) > MAX_HELLO_LEN {
            return;
        }
        if offset > self.start.len() {
            let held: usize = self.ahead.iter().map(|(_, piece)| piece.len()).sum();
            let fits = self.ahead.len() < MAX_FRAGMENTS && held + piece.len() <= MAX_HELLO_LEN;
            let order = |(at, held): &(usize, Vec<u8>)| (*at, held.len());
            if let (Err(place), true) =
                (self.ahead.binary_search_by_key(&(offset, piece.len()), order), fits)
            {
                self.ahead.insert(place, (offset, piece.to_vec()));
            }
            return;
        }
        let start = &mut self.start;
        let mut join = |offset: usize, piece: &[u8]| {
            let known = start.len().checked_sub(offset);
            known.map(|known| start.extend(piece.get(known..).unwrap_or_default())).is_some()
        };
        join(offset, piece);
        self.ahead.retain(|(offset, piece)| !join(*offset, piece));
    }
}

fn varint(reader: &mut Reader<'_>) -> Option<usize> {
    let first = reader.u8().ok()?;
    let rest = reader.take((1 << (first >> 6)) - 1).ok()?;
    rest.iter().fold(u64::from(first & 0x3f), |n, &byte| n << 8 | u64::from(byte)).try_into().ok()
}

fn sized<'a>(reader: &mut Reader<'a>) -> Option<&'a [u8]> {
    let len = varint(reader)?;
    reader.take(len).ok()
}

#[cfg(test)]
pub(super) mod tests {
    use quinn::Side;
    use quinn::crypto::PacketKey;

    use super::*;

    pub(in crate::quic) fn crypto_frame(offset: usize, piece: &[u8]) -> Vec<u8> {
        let [offset, len] = [offset, piece.len()].map(|n| (n as u32 | 1 << 31).to_be_bytes());
        [&[6][..], &offset, &len, piece].concat()
    }

    /// A client's Initial packet of 1,200 bytes, from connection `id` to `id`.
    pub(in crate::quic) fn datagram(id: u64, frames: &[u8]) -> Vec<u8> {
        let id = id.to_be_bytes();
        let mut bytes = [&[0xc0, 0, 0, 0, 1, 8][..], &id, &[8], &id, &[0, 0x44, 0x96, 5]].concat();
        bytes.extend(frames);
        bytes.resize(1200, 0);
        let keys = Protection::initial(&id, Side::Client);
        keys.packet.encrypt(5, &mut bytes, 27);
        keys.header.encrypt(26, &mut bytes);
        bytes
    }

    #[test]
    fn overlapping_pieces_make_the_hello_in_every_order() {
        let message: Vec<u8> = [1, 0, 0, 96].into_iter().chain(0..96).collect();
        let pieces = [0..30, 20..50, 50..51, 51..100];
        for code in 0..4usize.pow(5) {
            let order: Vec<_> = (0..5).map(|digit| code >> (2 * digit) & 3).collect();
            let mut hello = Hello::default();
            for piece in order.iter().map(|&index| pieces[index].clone()) {
                let ping_and_ack = [1, 3, 9, 0, 1, 0, 0, 0, 7, 7, 7];
                let frame = crypto_frame(piece.start, &message[piece]);
                hello.add(&[&ping_and_ack[..], &frame].concat());
            }
            let has_all = (0..4).all(|index| order.contains(&index));
            assert_eq!(hello.complete(), has_all.then_some(&message[..]));
        }
    }

    #[test]
    fn endless_pieces_take_bounded_memory() {
        for len in [1, 1000] {
            let mut hello = Hello::default();
            for offset in (1..50_000).step_by(7) {
                hello.add(&crypto_frame(offset, &vec![0xff; len]));
            }
            assert!(hello.ahead.len() <= MAX_FRAGMENTS && hello.ahead.len() * len <= MAX_HELLO_LEN);
            for offset in (0..100_000).step_by(1000) {
                hello.add(&crypto_frame(offset, &[0xff; 1000]));
            }
            assert!(hello.start.len() <= MAX_HELLO_LEN && hello.complete().is_none());
        }
    }

    #[test]
    fn a_cut_or_changed_packet_does_not_open() {
        let (whole, keys) = (datagram(0, b"frames"), Protection::initial(&[0; 8], Side::Client));
        let open = |bytes: &[u8]| Packet::parse(bytes)?.open(&keys);
        assert!(open(&whole).unwrap().starts_with(b"frames"));
        for position in 0..whole.len() {
            assert_eq!(open(&whole[..position]), None);
            for flip in [0x01, 0x44, 0x96, 0xff] {
                let mut changed = whole.clone();
                changed[position] ^= flip;
                assert_eq!(open(&changed), None);
            }
        }
    }
}
