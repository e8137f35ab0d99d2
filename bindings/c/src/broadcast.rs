use std::ffi::c_char;

use keyfade_bindings::broadcast::{Audience, MasterKey, PublicKey, UserKey};

use crate::bytes::{give_bytes, give_encapsulation, give_secret, keyfade_bytes};
use crate::handle::{Handle, give_handle, object};
use crate::status::{keyfade_status, status};
use keyfade_bindings::c::{array, text};

/// A group's secret, which can decrypt everything.
pub struct keyfade_broadcast_master_key;

impl Handle for keyfade_broadcast_master_key {
    type Object = MasterKey;
}

/// A group's public key, which recipients need too.
pub struct keyfade_broadcast_public_key;

impl Handle for keyfade_broadcast_public_key {
    type Object = PublicKey;
}

/// The key of one member of a group.
pub struct keyfade_broadcast_user_key;

impl Handle for keyfade_broadcast_user_key {
    type Object = UserKey;
}

/// A set of members, by number or by name.
pub struct keyfade_broadcast_audience;

impl Handle for keyfade_broadcast_audience {
    type Object = Audience;
}

/// Makes a group, on all cores. `scheme` is one that `keyfade group init` takes, such as "bgw".
/// Users are numbered from 1 to `capacity`. In an identity-based scheme, such as "delerablee", they
/// have names, and `capacity` bounds each audience.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_broadcast_generate(
    scheme: *const c_char,
    capacity: u64,
    out: *mut *mut keyfade_broadcast_master_key,
) -> keyfade_status {
    give_handle(out, || MasterKey::generate(text(scheme, "the scheme")?, capacity))
}

/// Decodes an exported key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_broadcast_master_key_from_bytes(
    bytes: *const u8,
    len: usize,
    out: *mut *mut keyfade_broadcast_master_key,
) -> keyfade_status {
    give_handle(out, || MasterKey::from_bytes(array(bytes, len, "the key")?))
}

/// Encodes the key, unencrypted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_broadcast_master_key_export(
    key: *const keyfade_broadcast_master_key,
    out: *mut keyfade_bytes,
) -> keyfade_status {
    give_bytes(out, || Ok(object(key)?.export()))
}

/// The public key. A decoded master key derives it first, which takes as long as making the group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_broadcast_master_key_public_key(
    key: *const keyfade_broadcast_master_key,
    out: *mut *mut keyfade_broadcast_public_key,
) -> keyfade_status {
    give_handle(out, || object(key)?.public_key())
}

/// The key of a numbered user.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_broadcast_issue(
    key: *const keyfade_broadcast_master_key,
    user: u64,
    out: *mut *mut keyfade_broadcast_user_key,
) -> keyfade_status {
    give_handle(out, || object(key)?.issue(user))
}

/// The key of a named user.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_broadcast_issue_name(
    key: *const keyfade_broadcast_master_key,
    name: *const c_char,
    out: *mut *mut keyfade_broadcast_user_key,
) -> keyfade_status {
    give_handle(out, || object(key)?.issue_name(text(name, "the name")?))
}

/// Makes an empty audience.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_broadcast_audience_new(
    out: *mut *mut keyfade_broadcast_audience,
) -> keyfade_status {
    give_handle(out, || Ok(Audience::default()))
}

/// Adds the users from `first` to `last`, both included.
#[unsafe(no_mangle)]
pub extern "C" fn keyfade_broadcast_audience_add(
    audience: *mut keyfade_broadcast_audience,
    first: u64,
    last: u64,
) -> keyfade_status {
    status(|| object(audience)?.add(first, last))
}

/// Adds a named user.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_broadcast_audience_add_name(
    audience: *mut keyfade_broadcast_audience,
    name: *const c_char,
) -> keyfade_status {
    status(|| object(audience)?.add_name(text(name, "the name")?))
}

/// Takes out the users from `first` to `last`, both included.
/// It is an error if none of them was ever added.
#[unsafe(no_mangle)]
pub extern "C" fn keyfade_broadcast_audience_remove(
    audience: *mut keyfade_broadcast_audience,
    first: u64,
    last: u64,
) -> keyfade_status {
    status(|| object(audience)?.remove(first, last))
}

/// Takes out a named user. It is an error if the name was never added.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_broadcast_audience_remove_name(
    audience: *mut keyfade_broadcast_audience,
    name: *const c_char,
) -> keyfade_status {
    status(|| object(audience)?.remove_name(text(name, "the name")?))
}

/// Decodes a public key. Damage is found when the part that has it is first used.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_broadcast_public_key_from_bytes(
    bytes: *const u8,
    len: usize,
    out: *mut *mut keyfade_broadcast_public_key,
) -> keyfade_status {
    give_handle(out, || PublicKey::from_bytes(array(bytes, len, "the key")?))
}

/// Encodes a public key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_broadcast_public_key_to_bytes(
    key: *const keyfade_broadcast_public_key,
    out: *mut keyfade_bytes,
) -> keyfade_status {
    give_bytes(out, || Ok(object(key)?.to_bytes()))
}

/// Makes a secret, and its ciphertext for an audience, which anyone can read from that ciphertext.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_broadcast_encapsulate(
    key: *const keyfade_broadcast_public_key,
    audience: *const keyfade_broadcast_audience,
    ciphertext: *mut keyfade_bytes,
    secret: *mut u8,
    secret_len: usize,
) -> keyfade_status {
    give_encapsulation(ciphertext, secret, secret_len, || {
        object(key)?.encapsulate(&*object(audience)?)
    })
}

/// Decodes an exported key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_broadcast_user_key_from_bytes(
    bytes: *const u8,
    len: usize,
    out: *mut *mut keyfade_broadcast_user_key,
) -> keyfade_status {
    give_handle(out, || UserKey::from_bytes(array(bytes, len, "the key")?))
}

/// Encodes the key, unencrypted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_broadcast_user_key_export(
    key: *const keyfade_broadcast_user_key,
    out: *mut keyfade_bytes,
) -> keyfade_status {
    give_bytes(out, || Ok(object(key)?.export()))
}

/// Recovers the secret of a ciphertext whose audience has this user.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_broadcast_decapsulate(
    key: *const keyfade_broadcast_user_key,
    public_key: *const keyfade_broadcast_public_key,
    ciphertext: *const u8,
    ciphertext_len: usize,
    secret: *mut u8,
    secret_len: usize,
) -> keyfade_status {
    give_secret(secret, secret_len, || {
        object(key)?.decapsulate(
            &*object(public_key)?,
            array(ciphertext, ciphertext_len, "the ciphertext")?,
        )
    })
}
