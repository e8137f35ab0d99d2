use std::ffi::c_char;

use keyfade_bindings::Result;
use keyfade_bindings::pfse::{PublicKey, SecretKey};

use crate::bytes::{give_bytes, give_encapsulation, give_secret, keyfade_bytes};
use crate::handle::{Handle, give_handle, object};
use crate::status::{keyfade_status, status};
use keyfade_bindings::c::{array, text};

/// A Green-Miers secret key, which can forget a ciphertext, a tag or a span of intervals.
pub struct keyfade_pfse_secret_key;

impl Handle for keyfade_pfse_secret_key {
    type Object = SecretKey;
}

/// A Green-Miers public key.
pub struct keyfade_pfse_public_key;

impl Handle for keyfade_pfse_public_key {
    type Object = PublicKey;
}

/// Makes a key with at least `intervals` intervals, whose ciphertexts take up to `max_tags` tags
/// (at most 15). With one interval it is plain puncturable encryption.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_pfse_generate(
    intervals: u64,
    max_tags: u64,
    out: *mut *mut keyfade_pfse_secret_key,
) -> keyfade_status {
    give_handle(out, || SecretKey::generate(intervals, max_tags))
}

/// Decodes an exported key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_pfse_secret_key_from_bytes(
    bytes: *const u8,
    len: usize,
    out: *mut *mut keyfade_pfse_secret_key,
) -> keyfade_status {
    give_handle(out, || SecretKey::from_bytes(array(bytes, len, "the key")?))
}

/// Encodes the key, unencrypted. The copy forgets nothing, so replace it after every change.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_pfse_secret_key_export(
    key: *const keyfade_pfse_secret_key,
    out: *mut keyfade_bytes,
) -> keyfade_status {
    give_bytes(out, || object(key)?.export())
}

/// The public key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_pfse_secret_key_public_key(
    key: *const keyfade_pfse_secret_key,
    out: *mut *mut keyfade_pfse_public_key,
) -> keyfade_status {
    give_handle(out, || object(key)?.public_key())
}

/// Decodes a public key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_pfse_public_key_from_bytes(
    bytes: *const u8,
    len: usize,
    out: *mut *mut keyfade_pfse_public_key,
) -> keyfade_status {
    give_handle(out, || PublicKey::from_bytes(array(bytes, len, "the key")?))
}

/// Encodes a public key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_pfse_public_key_to_bytes(
    key: *const keyfade_pfse_public_key,
    out: *mut keyfade_bytes,
) -> keyfade_status {
    give_bytes(out, || Ok(object(key)?.to_bytes()))
}

/// Makes a secret, and its ciphertext for `interval` with these distinct tags.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_pfse_encapsulate(
    key: *const keyfade_pfse_public_key,
    interval: u64,
    tags: *const *const c_char,
    tag_count: usize,
    ciphertext: *mut keyfade_bytes,
    secret: *mut u8,
    secret_len: usize,
) -> keyfade_status {
    give_encapsulation(ciphertext, secret, secret_len, || {
        let tags =
            array(tags, tag_count, "the list of tags")?.iter().map(|&tag| text(tag, "a tag"));
        object(key)?.encapsulate(interval, &tags.collect::<Result<Vec<_>>>()?)
    })
}

/// Recovers a ciphertext's secret, and forgets nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_pfse_decapsulate(
    key: *const keyfade_pfse_secret_key,
    ciphertext: *const u8,
    ciphertext_len: usize,
    secret: *mut u8,
    secret_len: usize,
) -> keyfade_status {
    give_secret(secret, secret_len, || {
        object(key)?.decapsulate(array(ciphertext, ciphertext_len, "the ciphertext")?)
    })
}

/// Recovers a ciphertext's secret, and punctures: it never opens again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_pfse_decapsulate_once(
    key: *mut keyfade_pfse_secret_key,
    ciphertext: *const u8,
    ciphertext_len: usize,
    secret: *mut u8,
    secret_len: usize,
) -> keyfade_status {
    give_secret(secret, secret_len, || {
        object(key)?.decapsulate_once(array(ciphertext, ciphertext_len, "the ciphertext")?)
    })
}

/// Forgets every ciphertext with this tag, even one not yet made, from interval `start` up to but
/// not including `end`. 0 and UINT64_MAX mean all time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_pfse_puncture_tag(
    key: *mut keyfade_pfse_secret_key,
    tag: *const c_char,
    start: u64,
    end: u64,
) -> keyfade_status {
    status(|| object(key)?.puncture_tag(text(tag, "the tag")?, start, end))
}

/// Forgets the intervals from `start` up to but not including `end`.
#[unsafe(no_mangle)]
pub extern "C" fn keyfade_pfse_erase(
    key: *mut keyfade_pfse_secret_key,
    start: u64,
    end: u64,
) -> keyfade_status {
    status(|| object(key)?.erase(start, end))
}
