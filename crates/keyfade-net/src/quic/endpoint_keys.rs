//! An endpoint's keys for stateless resets, connection IDs and address tokens.

use std::sync::Arc;

use quinn::crypto::{AeadKey, CryptoError, HandshakeTokenKey, HmacKey};
use quinn::{ConnectionId, ConnectionIdGenerator, EndpointConfig};
use quinn_proto::HashedConnectionIdGenerator;
use zeroize::Zeroizing;

use super::config::VERSION;
use super::packet::{Packet, has_short_header};
use super::protection::{PacketCipher, Secret, TAG_LEN};
use crate::error::{Error, entropy};
use crate::tls::ffi::quic::Level;

pub(super) fn endpoint_config() -> Result<EndpointConfig, Error> {
    let mut config = EndpointConfig::new(Arc::new(ResetKey(entropy()?.draw())));
    config.supported_versions(vec![VERSION]);
    Ok(config)
}

pub(super) fn token_key(secret: Zeroizing<[u8; 32]>) -> Arc<dyn HandshakeTokenKey> {
    Arc::new(TokenKey(secret))
}

/// Makes one endpoint's connection IDs, and tells them from any other's.
#[derive(Clone, Copy, Debug)]
pub(super) struct ConnectionIds(u64);

impl ConnectionIds {
    pub(super) fn new() -> Result<Self, Error> {
        Ok(Self(u64::from_be_bytes(*entropy()?.draw())))
    }

    pub(super) fn generator(self) -> Box<dyn ConnectionIdGenerator> {
        Box::new(HashedConnectionIdGenerator::from_key(self.0))
    }

    /// Whether a datagram is for one of the endpoint's connections. An Initial or 0-RTT packet may have
    /// such an ID from a Retry, and still be the start of a new one.
    pub(super) fn addresses(self, datagram: &[u8]) -> bool {
        let generator = HashedConnectionIdGenerator::from_key(self.0);
        let id = match Packet::parse(datagram) {
            Some(packet) => Some(packet.destination).filter(|_| packet.level == Level::Handshake),
            None => datagram.get(1..=generator.cid_len()).filter(|_| has_short_header(datagram)),
        };
        id.is_some_and(|id| {
            id.len() == generator.cid_len() && generator.validate(&ConnectionId::new(id)).is_ok()
        })
    }
}

struct ResetKey(Zeroizing<[u8; 32]>);

impl HmacKey for ResetKey {
    fn sign(&self, data: &[u8], signature: &mut [u8]) {
        // HKDF-Extract is HMAC, keyed with the salt.
        signature.copy_from_slice(&Secret::extract(&self.0[..], data).0[..]);
    }

    fn signature_len(&self) -> usize {
        32
    }

    fn verify(&self, data: &[u8], signature: &[u8]) -> Result<(), CryptoError> {
        let expected = Secret::extract(&self.0[..], data);
        let matches = signature.len() == 32 && openssl::memcmp::eq(&expected.0[..], signature);
        matches.then_some(()).ok_or(CryptoError)
    }
}

struct TokenKey(Zeroizing<[u8; 32]>);

impl HandshakeTokenKey for TokenKey {
    fn aead_from_hkdf(&self, random: &[u8]) -> Box<dyn AeadKey> {
        Box::new(OneToken(PacketCipher::from_secret(&Secret::extract(&self.0[..], random))))
    }
}

/// quinn draws a key for each token, so one nonce is enough.
struct OneToken(PacketCipher);

impl AeadKey for OneToken {
    fn seal(&self, data: &mut Vec<u8>, context: &[u8]) -> Result<(), CryptoError> {
        data.extend([0; TAG_LEN]);
        self.0.seal(0, context, data);
        Ok(())
    }

    fn open<'a>(&self, data: &'a mut [u8], context: &[u8]) -> Result<&'a mut [u8], CryptoError> {
        let len = self.0.open(0, context, data).ok_or(CryptoError)?;
        Ok(&mut data[..len])
    }
}
