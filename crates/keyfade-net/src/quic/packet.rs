//! Reads the parts of a packet's header that are not encrypted (RFC 9000, section 17.2).

use keyfade_core::encoding::Reader;
use quinn::crypto::HeaderKey;

use super::config::VERSION;
use super::frames::sized;
use super::protection::Protection;
use crate::tls::ffi::quic::Level;

const MAX_ID_LEN: usize = 20;

/// The first packet of a datagram, if that is an Initial, 0-RTT or Handshake packet.
pub(super) struct Packet<'a> {
    pub(super) level: Level,
    pub(super) destination: &'a [u8],
    pub(super) source: &'a [u8],
    /// Only an Initial packet has one, though it may be empty.
    pub(super) token: Option<&'a [u8]>,
    pub(super) bytes: &'a [u8],
    number_at: usize,
}

/// Whether the bytes are a 1-RTT packet, which takes up the rest of its datagram.
pub(super) fn has_short_header(bytes: &[u8]) -> bool {
    bytes.first().is_some_and(|first| first & 0x80 == 0)
}

impl<'a> Packet<'a> {
    pub(super) fn parse(datagram: &'a [u8]) -> Option<Self> {
        let mut reader = Reader::new(datagram);
        // The long form and the type. The bit between them may be greased.
        let level = match reader.u8().ok()? & 0xb0 {
            0x80 => Level::Initial,
            0x90 => Level::Early,
            0xa0 => Level::Handshake,
            _ => return None,
        };
        reader.u32().ok().filter(|&version| version == VERSION)?;
        let mut id = || {
            let len = reader.u8().ok().map(usize::from).filter(|&len| len <= MAX_ID_LEN)?;
            reader.take(len).ok()
        };
        let (destination, source) = (id()?, id()?);
        let token = if level == Level::Initial { Some(sized(&mut reader)?) } else { None };
        let body = sized(&mut reader)?;
        let end = datagram.len() - reader.rest().len();
        let (bytes, number_at) = (&datagram[..end], end - body.len());
        Some(Self { level, destination, source, token, bytes, number_at })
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
