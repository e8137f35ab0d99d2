//! An endpoint's keys for stateless resets and Retry tokens. They last as long as it does.

use std::sync::Arc;

use quinn::EndpointConfig;
use quinn::crypto::{AeadKey, CryptoError, HandshakeTokenKey, HmacKey};
use zeroize::Zeroizing;

use super::config::VERSION;
use super::protection::{PacketCipher, Secret, TAG_LEN};
use crate::error::{Error, entropy};

pub(super) fn endpoint_config() -> Result<EndpointConfig, Error> {
    let mut config = EndpointConfig::new(Arc::new(ResetKey(entropy()?.draw())));
    config.supported_versions(vec![VERSION]);
    Ok(config)
}

pub(super) fn token_key() -> Result<Arc<dyn HandshakeTokenKey>, Error> {
    Ok(Arc::new(TokenKey(entropy()?.draw())))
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
