//! ChaCha20-Poly1305 over "a public prefix, then the secret, then the tag".

use chacha20poly1305::aead::AeadInOut;
use chacha20poly1305::{ChaCha20Poly1305, KeyInit};

pub const TAG_LEN: usize = 16;

pub fn seal(key: &[u8; 32], nonce: &[u8; 12], prefix: &[u8], secret: &[u8]) -> Vec<u8> {
    let mut sealed = [prefix, secret, &[0; TAG_LEN]].concat();
    let (body, tag) = sealed[prefix.len()..].split_at_mut(secret.len());
    let computed =
        ChaCha20Poly1305::new(key.into()).encrypt_inout_detached(nonce.into(), prefix, body.into());
    tag.copy_from_slice(&computed.expect("a key file is far below the cipher's limit"));
    sealed
}

/// Decrypts in place and drops the tag, or returns false and changes nothing.
pub fn unseal(key: &[u8; 32], nonce: &[u8; 12], prefix_len: usize, sealed: &mut Vec<u8>) -> bool {
    let parts = sealed
        .split_at_mut_checked(prefix_len)
        .and_then(|(prefix, rest)| Some((prefix, rest.split_last_chunk_mut::<TAG_LEN>()?)));
    let opened = parts.is_some_and(|(prefix, (body, tag))| {
        let cipher = ChaCha20Poly1305::new(key.into());
        cipher.decrypt_inout_detached(nonce.into(), prefix, body.into(), (&*tag).into()).is_ok()
    });
    if opened {
        sealed.truncate(sealed.len() - TAG_LEN);
    }
    opened
}
