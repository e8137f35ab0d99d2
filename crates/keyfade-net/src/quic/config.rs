//! The QUIC settings that both sides share.

use std::sync::Arc;

use quinn::{TransportConfig, VarInt};
use quinn_proto::coding::Codec;

use super::congestion::FirstFlight;
use crate::error::{Cause, Error, ErrorKind};
use crate::timers::Timers;

/// Room for a post-quantum ciphertext written as text, with plenty to spare.
pub(super) const MAX_HELLO_LEN: usize = 32 << 10;

pub(super) const VERSION: u32 = 1;

/// QUIC needs an application protocol, so this stands in when the server names none.
const DEFAULT_ALPN: &str = "keyfade/1";

/// How far a sender may run ahead of its reader. Keys in the field state this for the stream, and
/// quinn stalls a stream that starts with less than its peer assumes, so never change it.
pub(super) const WINDOW: u32 = 2 << 20;
/// The same for a whole connection, until the client has proved its address. Keys state this too, so never lower it.
pub(super) const FIRST_WINDOW: u32 = 64 << 10;

/// What quinn also closes with when a connection is merely dropped.
pub(super) const ABORTED: VarInt = VarInt::from_u32(0);
/// Closes a connection whose incoming stream was read to its end.
pub(super) const FINISHED: VarInt = VarInt::from_u32(1);

pub(crate) fn alpn(named: Option<&str>) -> &str {
    named.unwrap_or(DEFAULT_ALPN)
}

/// The transport parameters that a first flight relies on, as RFC 9000, section 18 encodes them.
pub(crate) fn published_parameters() -> Vec<u8> {
    const MAX_DATA: u8 = 0x04;
    const MAX_STREAM_DATA_UNI: u8 = 0x07;
    const MAX_STREAMS_UNI: u8 = 0x09;
    let mut bytes = Vec::new();
    for (id, value) in
        [(MAX_DATA, FIRST_WINDOW), (MAX_STREAM_DATA_UNI, WINDOW), (MAX_STREAMS_UNI, 1)]
    {
        let mut encoded = Vec::new();
        VarInt::from_u32(value).encode(&mut encoded);
        bytes.extend([id, encoded.len() as u8]);
        bytes.extend(encoded);
    }
    bytes
}

pub(super) fn transport_config(timers: Timers, first_flight: FirstFlight) -> TransportConfig {
    let mut config = TransportConfig::default();
    config
        .max_concurrent_bidi_streams(0u8.into())
        .max_concurrent_uni_streams(1u8.into())
        .receive_window(WINDOW.into())
        .stream_receive_window(WINDOW.into())
        .send_window(WINDOW.into())
        .datagram_receive_buffer_size(None)
        .crypto_buffer_size(MAX_HELLO_LEN)
        .congestion_controller_factory(Arc::new(first_flight))
        // Probing costs 5 kB a connection, and larger datagrams would save under 2% of a long transfer.
        .mtu_discovery_config(None)
        .keep_alive_interval(timers.keepalive)
        .max_idle_timeout(timers.idle_timeout.and_then(|timeout| timeout.try_into().ok()));
    config
}

pub(super) fn failed(cause: impl Into<Cause>) -> Error {
    Error::caused(ErrorKind::Network, "the QUIC handshake failed", cause)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_published_parameters_are_frozen() {
        let expected = b"\x04\x04\x80\x01\x00\x00\x07\x04\x80\x20\x00\x00\x09\x01\x01";
        assert_eq!(super::published_parameters(), expected);
    }
}
