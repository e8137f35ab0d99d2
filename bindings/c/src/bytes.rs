//! Results that are bytes.

use std::ptr::{self, NonNull};

use keyfade_bindings::{Encapsulation, Error, Result, SharedSecret};
use zeroize::Zeroize;

use crate::status::{keyfade_status, status};
use keyfade_bindings::c::output;

/// The length of every shared secret.
pub const KEYFADE_SECRET_LEN: usize = 32;

/// Bytes that the library allocated. Release them with keyfade_bytes_free.
#[repr(C)]
pub struct keyfade_bytes {
    pub data: *mut u8,
    pub len: usize,
}

const EMPTY: keyfade_bytes = keyfade_bytes { data: ptr::null_mut(), len: 0 };

/// Wipes and frees bytes, and leaves them empty, so that doing it again is harmless.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_bytes_free(bytes: *mut keyfade_bytes) {
    let taken = bytes.as_mut().map_or(EMPTY, |bytes| std::mem::replace(bytes, EMPTY));
    if !taken.data.is_null() {
        Box::from_raw(ptr::slice_from_raw_parts_mut(taken.data, taken.len)).zeroize();
    }
}

/// The body of a function that gives bytes.
pub(crate) unsafe fn give_bytes<B: AsRef<[u8]>>(
    out: *mut keyfade_bytes,
    make: impl FnOnce() -> Result<B>,
) -> keyfade_status {
    status(|| {
        output(out, EMPTY, "the output pointer for the bytes")?.write(allocate(make()?.as_ref()));
        Ok(())
    })
}

/// The body of a function that decapsulates.
pub(crate) unsafe fn give_secret(
    secret: *mut u8,
    secret_len: usize,
    make: impl FnOnce() -> Result<SharedSecret>,
) -> keyfade_status {
    status(|| {
        secret_output(secret, secret_len)?.copy_from(NonNull::from(make()?.as_bytes()), 1);
        Ok(())
    })
}

/// The body of a function that encapsulates.
pub(crate) unsafe fn give_encapsulation(
    ciphertext: *mut keyfade_bytes,
    secret: *mut u8,
    secret_len: usize,
    make: impl FnOnce() -> Result<Encapsulation>,
) -> keyfade_status {
    give_bytes(ciphertext, || {
        let secret = secret_output(secret, secret_len)?;
        let (bytes, made) = make()?;
        secret.copy_from(NonNull::from(made.as_bytes()), 1);
        Ok(bytes)
    })
}

unsafe fn secret_output(secret: *mut u8, len: usize) -> Result<NonNull<[u8; KEYFADE_SECRET_LEN]>> {
    if len != KEYFADE_SECRET_LEN {
        return Err(Error::usage(format_args!(
            "a secret has {KEYFADE_SECRET_LEN} bytes, not {len}"
        )));
    }
    output(secret.cast(), [0; _], "the output pointer for the secret")
}

pub(crate) fn allocate(bytes: &[u8]) -> keyfade_bytes {
    if bytes.is_empty() {
        return EMPTY;
    }
    keyfade_bytes { data: Box::into_raw(Box::<[u8]>::from(bytes)).cast(), len: bytes.len() }
}
