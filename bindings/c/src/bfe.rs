use std::ffi::c_char;

use keyfade_bindings::bfe::{Epoch, PublicKey, SecretKey};

use crate::bytes::{give_bytes, give_encapsulation, give_secret, keyfade_bytes};
use crate::handle::{Handle, give_handle, object};
use crate::status::{keyfade_status, status};
use keyfade_bindings::c::{array, text};

/// A Bloom filter KEM's secret key: the epochs that are still ahead.
pub struct keyfade_bfe_secret_key;

impl Handle for keyfade_bfe_secret_key {
    type Object = SecretKey;
}

/// A Bloom filter KEM's public key.
pub struct keyfade_bfe_public_key;

impl Handle for keyfade_bfe_public_key {
    type Object = PublicKey;
}

/// One epoch's slots, which open each of its ciphertexts once.
pub struct keyfade_bfe_epoch;

impl Handle for keyfade_bfe_epoch {
    type Object = Epoch;
}

/// Makes a key. `scheme` is "tb-bfe", "bfe", "ibbe-bfe", "ntru-bfe" or "hybrid". A time tree has at
/// least `epochs` epochs. After `punctures` ciphertexts in one epoch, a fresh one fails at most at
/// `failure_rate`. Each names `hashes` slots; 6 is a good choice.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_bfe_generate(
    scheme: *const c_char,
    epochs: u64,
    punctures: u64,
    failure_rate: f64,
    hashes: u64,
    out: *mut *mut keyfade_bfe_secret_key,
) -> keyfade_status {
    give_handle(out, || {
        SecretKey::generate(text(scheme, "the scheme")?, epochs, punctures, failure_rate, hashes)
    })
}

/// Decodes an exported key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_bfe_secret_key_from_bytes(
    bytes: *const u8,
    len: usize,
    out: *mut *mut keyfade_bfe_secret_key,
) -> keyfade_status {
    give_handle(out, || SecretKey::from_bytes(array(bytes, len, "the key")?))
}

/// Encodes the key, unencrypted. The copy forgets nothing, so replace it after every change.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_bfe_secret_key_export(
    key: *const keyfade_bfe_secret_key,
    out: *mut keyfade_bytes,
) -> keyfade_status {
    give_bytes(out, || object(key)?.export())
}

/// The public key, as it stands now.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_bfe_secret_key_public_key(
    key: *const keyfade_bfe_secret_key,
    out: *mut *mut keyfade_bfe_public_key,
) -> keyfade_status {
    give_handle(out, || object(key)?.public_key())
}

/// Makes the public key list every epoch before `end`, and at most 4,096 at once. Every scheme but
/// "tb-bfe" starts with none. Store the secret key before you give out the longer public key.
#[unsafe(no_mangle)]
pub extern "C" fn keyfade_bfe_publish_until(
    key: *mut keyfade_bfe_secret_key,
    end: u64,
) -> keyfade_status {
    status(|| object(key)?.publish_until(end))
}

/// Drops forgotten epochs before `epoch` from the public key's list.
#[unsafe(no_mangle)]
pub extern "C" fn keyfade_bfe_withdraw_before(
    key: *mut keyfade_bfe_secret_key,
    epoch: u64,
) -> keyfade_status {
    status(|| object(key)?.withdraw_before(epoch))
}

/// Forgets every epoch before `epoch`.
#[unsafe(no_mangle)]
pub extern "C" fn keyfade_bfe_skip_to(
    key: *mut keyfade_bfe_secret_key,
    epoch: u64,
) -> keyfade_status {
    status(|| object(key)?.skip_to(epoch))
}

/// Derives an epoch's slots, on all cores. The key forgets that epoch and all before it. If the key
/// is stored, store it again before you use the slots.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_bfe_open_epoch(
    key: *mut keyfade_bfe_secret_key,
    epoch: u64,
    out: *mut *mut keyfade_bfe_epoch,
) -> keyfade_status {
    give_handle(out, || object(key)?.open_epoch(epoch))
}

/// Decodes a public key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_bfe_public_key_from_bytes(
    bytes: *const u8,
    len: usize,
    out: *mut *mut keyfade_bfe_public_key,
) -> keyfade_status {
    give_handle(out, || PublicKey::from_bytes(array(bytes, len, "the key")?))
}

/// Encodes a public key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_bfe_public_key_to_bytes(
    key: *const keyfade_bfe_public_key,
    out: *mut keyfade_bytes,
) -> keyfade_status {
    give_bytes(out, || Ok(object(key)?.to_bytes()))
}

/// Makes a secret, and its ciphertext for `epoch`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_bfe_encapsulate(
    key: *const keyfade_bfe_public_key,
    epoch: u64,
    ciphertext: *mut keyfade_bytes,
    secret: *mut u8,
    secret_len: usize,
) -> keyfade_status {
    give_encapsulation(ciphertext, secret, secret_len, || object(key)?.encapsulate(epoch))
}

/// Recovers a ciphertext's secret, and punctures: it never opens again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_bfe_decapsulate(
    epoch: *mut keyfade_bfe_epoch,
    ciphertext: *const u8,
    ciphertext_len: usize,
    secret: *mut u8,
    secret_len: usize,
) -> keyfade_status {
    give_secret(secret, secret_len, || {
        object(epoch)?.decapsulate(array(ciphertext, ciphertext_len, "the ciphertext")?)
    })
}
