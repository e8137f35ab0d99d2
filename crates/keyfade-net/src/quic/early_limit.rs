//! Keeps a server from taking 0-RTT data that its client did not sign.
//!
//! A thief of the server's key can forge 0-RTT packets, but no others. quinn does not say which kind
//! of packet brought a stream's bytes, so this looks into each 0-RTT packet as it is decrypted. A
//! packet that it rejects counts as lost, and an honest client sends those bytes again later.

use std::sync::{Arc, Mutex};

use bytes::BytesMut;
use keyfade_core::lock;
use quinn::crypto::{CryptoError, PacketKey};

use super::frames::{Frame, frames};

/// A client's first unidirectional stream.
const STREAM_ID: u64 = 2;

#[derive(Debug, Default)]
pub(super) struct EarlyLimit(Mutex<Offsets>);

#[derive(Debug, Default)]
struct Offsets {
    /// The furthest that any 0-RTT packet has reached into the stream.
    reached: u64,
    limit: Option<u64>,
}

/// A 0-RTT key that decrypts only packets within the limit.
pub(super) struct LimitedKey<K>(pub(super) K, pub(super) Arc<EarlyLimit>);

impl EarlyLimit {
    /// Rejects later 0-RTT packets that reach past `len`. Returns false if one has been taken already.
    pub(super) fn end_at(&self, len: u64) -> bool {
        let offsets = &mut *lock(&self.0);
        offsets.limit = Some(len);
        offsets.reached <= len
    }

    fn admit(&self, payload: &[u8]) -> Option<()> {
        let (end, offsets) = (stream_end(payload)?, &mut *lock(&self.0));
        let is_within = offsets.limit.is_none_or(|limit| end <= limit);
        is_within.then(|| offsets.reached = offsets.reached.max(end))
    }
}

/// How far a packet reaches into the stream. `None` if it does anything else, such as ending the stream.
fn stream_end(payload: &[u8]) -> Option<u64> {
    frames(payload).try_fold(0, |furthest, frame| match frame {
        Frame::Padding | Frame::Ping => Some(furthest),
        Frame::Stream { id: STREAM_ID, end, is_last: false } => Some(end.max(furthest)),
        _ => None,
    })
}

impl<K: PacketKey> PacketKey for LimitedKey<K> {
    fn encrypt(&self, number: u64, packet: &mut [u8], header_len: usize) {
        self.0.encrypt(number, packet, header_len);
    }

    fn decrypt(&self, number: u64, header: &[u8], body: &mut BytesMut) -> Result<(), CryptoError> {
        self.0.decrypt(number, header, body)?;
        self.1.admit(body).ok_or(CryptoError)
    }

    fn tag_len(&self) -> usize {
        self.0.tag_len()
    }

    fn confidentiality_limit(&self) -> u64 {
        self.0.confidentiality_limit()
    }

    fn integrity_limit(&self) -> u64 {
        self.0.integrity_limit()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_padding_pings_and_data_on_the_client_s_stream_pass() {
        assert_eq!(stream_end(b"\x01\x0e\x02\x05\x02ab\x08\x02abc"), Some(7));
        assert_eq!(stream_end(b"\x0a\x02\x01a\0\0"), Some(1));
        let (fin, reset, other_stream) = (b"\x0b\x02\x01a", b"\x04\x02\0\x01", b"\x0a\x06\x01a");
        for frames in [fin, reset, other_stream, b"\x0a\x02\x02a"] {
            assert_eq!(stream_end(frames), None);
        }
    }

    #[test]
    fn bytes_past_the_limit_are_found_before_it_is_set_and_rejected_after() {
        let (within, beyond) = (b"\x0a\x02\x02ab", b"\x0e\x02\x09\x01x");
        let limit = EarlyLimit::default();
        assert!(limit.admit(within).is_some() && limit.end_at(2));
        assert!(limit.admit(within).is_some() && limit.admit(beyond).is_none());
        let limit = EarlyLimit::default();
        assert!(limit.admit(beyond).is_some() && !limit.end_at(2));
    }
}
