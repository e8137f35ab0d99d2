use std::ffi::c_char;

use keyfade_bindings::ibe::{MasterKey, PublicKey, UserKey};

use crate::bytes::{give_bytes, give_encapsulation, give_secret, keyfade_bytes};
use crate::handle::{Handle, give_handle, object};
use crate::status::keyfade_status;
use keyfade_bindings::c::{array, text};

/// An authority's secret, which can decrypt for every identity.
pub struct keyfade_ibe_master_key;

impl Handle for keyfade_ibe_master_key {
    type Object = MasterKey;
}

/// An authority's public key.
pub struct keyfade_ibe_public_key;

impl Handle for keyfade_ibe_public_key {
    type Object = PublicKey;
}

/// The key of one identity for one period.
pub struct keyfade_ibe_user_key;

impl Handle for keyfade_ibe_user_key {
    type Object = UserKey;
}

/// Makes an authority. `scheme` is "hybrid", "hybrid-2048", "ntru-1024", "ntru-2048" or "boneh-
/// franklin". Its user keys each cover `period` seconds, or all time if that is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_ibe_generate(
    scheme: *const c_char,
    period: u64,
    out: *mut *mut keyfade_ibe_master_key,
) -> keyfade_status {
    give_handle(out, || MasterKey::generate(text(scheme, "the scheme")?, period))
}

/// Decodes an exported key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_ibe_master_key_from_bytes(
    bytes: *const u8,
    len: usize,
    out: *mut *mut keyfade_ibe_master_key,
) -> keyfade_status {
    give_handle(out, || MasterKey::from_bytes(array(bytes, len, "the key")?))
}

/// Encodes the key, unencrypted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_ibe_master_key_export(
    key: *const keyfade_ibe_master_key,
    out: *mut keyfade_bytes,
) -> keyfade_status {
    give_bytes(out, || Ok(object(key)?.export()))
}

/// The public key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_ibe_master_key_public_key(
    key: *const keyfade_ibe_master_key,
    out: *mut *mut keyfade_ibe_public_key,
) -> keyfade_status {
    give_handle(out, || Ok(object(key)?.public_key()))
}

/// The key of an identity, for the period that contains `at`, in seconds since 1970. Letter case
/// and Unicode form make no difference to an identity.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_ibe_issue(
    key: *const keyfade_ibe_master_key,
    identity: *const c_char,
    at: u64,
    out: *mut *mut keyfade_ibe_user_key,
) -> keyfade_status {
    give_handle(out, || object(key)?.issue(text(identity, "the identity")?, at))
}

/// Decodes a public key, or the text of an authority.pub.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_ibe_public_key_from_bytes(
    bytes: *const u8,
    len: usize,
    out: *mut *mut keyfade_ibe_public_key,
) -> keyfade_status {
    give_handle(out, || PublicKey::from_bytes(array(bytes, len, "the key")?))
}

/// Encodes a public key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_ibe_public_key_to_bytes(
    key: *const keyfade_ibe_public_key,
    out: *mut keyfade_bytes,
) -> keyfade_status {
    give_bytes(out, || Ok(object(key)?.to_bytes()))
}

/// Makes a secret, and its ciphertext for an identity in the period that contains `at`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_ibe_encapsulate(
    key: *const keyfade_ibe_public_key,
    identity: *const c_char,
    at: u64,
    ciphertext: *mut keyfade_bytes,
    secret: *mut u8,
    secret_len: usize,
) -> keyfade_status {
    give_encapsulation(ciphertext, secret, secret_len, || {
        object(key)?.encapsulate(text(identity, "the identity")?, at)
    })
}

/// Decodes an exported key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_ibe_user_key_from_bytes(
    bytes: *const u8,
    len: usize,
    out: *mut *mut keyfade_ibe_user_key,
) -> keyfade_status {
    give_handle(out, || UserKey::from_bytes(array(bytes, len, "the key")?))
}

/// Encodes the key, unencrypted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_ibe_user_key_export(
    key: *const keyfade_ibe_user_key,
    out: *mut keyfade_bytes,
) -> keyfade_status {
    give_bytes(out, || Ok(object(key)?.export()))
}

/// Recovers a ciphertext's secret. A changed ciphertext gives an error or an unrelated secret, so
/// authenticate what the secret protects.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_ibe_decapsulate(
    key: *const keyfade_ibe_user_key,
    ciphertext: *const u8,
    ciphertext_len: usize,
    secret: *mut u8,
    secret_len: usize,
) -> keyfade_status {
    give_secret(secret, secret_len, || {
        object(key)?.decapsulate(array(ciphertext, ciphertext_len, "the ciphertext")?)
    })
}
