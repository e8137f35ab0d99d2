//! The last part of every stanza: the file key, encrypted under a secret that is used only once.

use age_core::format::{FILE_KEY_BYTES, FileKey};
use age_core::primitives::{aead_decrypt, aead_encrypt};
use age_core::secrecy::ExposeSecret;
use keyfade_core::{SharedSecret, with_wiped_stack};

use crate::error::Error;

const WRAPPED_LEN: usize = FILE_KEY_BYTES + 16;

pub(crate) fn seal(secret: &SharedSecret, file_key: &FileKey) -> Vec<u8> {
    with_wiped_stack(|| aead_encrypt(secret.as_bytes(), file_key.expose_secret()))
}

pub(crate) fn unseal(secret: &SharedSecret, wrapped: &[u8]) -> Result<FileKey, Error> {
    with_wiped_stack(|| {
        let plain =
            aead_decrypt(secret.as_bytes(), FILE_KEY_BYTES, wrapped).map_err(|_| Error::Damaged)?;
        Ok(FileKey::init_with_mut(|key| key.copy_from_slice(plain.expose_secret())))
    })
}

/// Splits a stanza's body into its ciphertext and the wrapped file key.
pub(crate) fn split(body: &[u8]) -> Result<(&[u8], &[u8; WRAPPED_LEN]), Error> {
    body.split_last_chunk().ok_or(Error::Damaged)
}
