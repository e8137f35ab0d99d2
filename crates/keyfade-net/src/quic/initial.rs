//! Puts a ClientHello together from the frames of Initial packets.

use super::config::MAX_HELLO_LEN;
use super::frames::{Frame, frames};

const MAX_FRAGMENTS: usize = 128;

/// A ClientHello that arrives in pieces, in any order. It holds at most twice the limit.
#[derive(Default)]
pub(super) struct Hello {
    start: Vec<u8>,
    /// Pieces beyond a gap, with their offsets, in order.
    ahead: Vec<(usize, Vec<u8>)>,
}

impl Hello {
    /// Takes the CRYPTO frames of a packet, up to any frame that an Initial packet should not have.
    pub(super) fn add(&mut self, payload: &[u8]) {
        for frame in frames(payload) {
            match frame {
                Frame::Padding | Frame::Ping | Frame::Ack(_) => {}
                Frame::Crypto { offset, data } => {
                    self.insert(offset.try_into().unwrap_or(usize::MAX), data);
                }
                _ => return,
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

#[cfg(test)]
pub(super) mod tests {
    use quinn::Side;
    use quinn::crypto::{HeaderKey, PacketKey};

    use super::super::packet::Packet;
    use super::super::protection::Protection;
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
