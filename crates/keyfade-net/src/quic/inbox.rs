//! Keeps a server's packets until the client has the keys for them (RFC 9001, section 5.7).
//!
//! quinn would drop them, and the server would have to send them again.

use std::collections::VecDeque;
use std::task::Waker;

use super::packet::{Packet, has_short_header};
use crate::tls::ffi::quic::Level;

/// More than a server sends before it hears from its client.
const MAX_WAITING: usize = 128;

#[derive(Debug, Default)]
pub(super) struct Inbox {
    /// The highest level that quinn can read.
    readable: Level,
    packets: VecDeque<(Level, Vec<u8>)>,
    reader: Option<Waker>,
}

impl Inbox {
    pub(super) fn has_all_keys(&self) -> bool {
        self.readable == Level::Application
    }

    pub(super) fn add(&mut self, mut datagram: &[u8]) {
        while !datagram.is_empty() {
            let (level, len) = match Packet::parse(datagram) {
                Some(packet) => (packet.level, packet.bytes.len()),
                None if has_short_header(datagram) => (Level::Application, datagram.len()),
                // Retry and Version Negotiation packets need no key.
                None => (Level::Initial, datagram.len()),
            };
            let (packet, rest) = datagram.split_at(len);
            // A readable packet is taken before the next datagram comes, so those do not pile up.
            if level <= self.readable || self.packets.len() < MAX_WAITING {
                self.packets.push_back((level, packet.into()));
            }
            datagram = rest;
        }
    }

    /// The oldest packet that quinn can read. `reader` is woken when there are more keys.
    pub(super) fn take(&mut self, reader: &Waker) -> Option<Vec<u8>> {
        if !self.has_all_keys() {
            self.reader = Some(reader.clone());
        }
        let position = self.packets.iter().position(|(level, _)| *level <= self.readable)?;
        self.packets.remove(position).map(|(_, packet)| packet)
    }

    pub(super) fn unlock(&mut self, level: Level) {
        self.readable = level;
        self.reader.take().into_iter().for_each(Waker::wake);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packets_wait_for_their_keys_and_a_flood_takes_bounded_memory() {
        let (initial, handshake) = (b"\xc0\0\0\0\x01\0\0\0\x01i", b"\xe0\0\0\0\x01\0\0\x01h");
        let mut inbox = Inbox::default();
        let take_all =
            |inbox: &mut Inbox| Vec::from_iter(std::iter::from_fn(|| inbox.take(Waker::noop())));
        inbox.add(&[&handshake[..], b"\x40short"].concat());
        (0..1000).for_each(|_| inbox.add(b"\x40junk"));
        inbox.add(initial);
        assert_eq!(take_all(&mut inbox), [initial]);
        inbox.unlock(Level::Handshake);
        assert_eq!(take_all(&mut inbox), [handshake]);
        inbox.unlock(Level::Application);
        let rest = take_all(&mut inbox);
        assert_eq!((&rest[0][..], rest.len()), (&b"\x40short"[..], MAX_WAITING - 1));
    }
}
