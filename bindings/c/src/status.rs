use std::ffi::c_char;

use keyfade_bindings::{Kind, Result, c, call};

/// What a call came to. Errors are positive, and have the numbers of the command's exit codes.
#[repr(C)]
#[allow(dead_code, reason = "only C makes some of them")]
pub enum keyfade_status {
    /// Only from keyfade_openssl.h: there is nothing more to read.
    KEYFADE_END = -2,
    /// Only from keyfade_openssl.h: wait for the socket, and repeat the call.
    KEYFADE_AGAIN = -1,
    KEYFADE_OK = 0,
    /// Anything else: memory, disk, network, configuration.
    KEYFADE_ERROR_OTHER = 1,
    /// A null pointer, a wrong length, a closed handle, or a parameter out of range.
    KEYFADE_ERROR_USAGE = 2,
    /// The ciphertext is not for this key.
    KEYFADE_ERROR_NOT_FOR_KEY = 3,
    /// The key has forgotten it: punctured or expired, and the message says which.
    KEYFADE_ERROR_FORGOTTEN = 4,
    /// Damaged, forged, or past a stated limit.
    KEYFADE_ERROR_DAMAGED = 5,
    /// Only from keyfade_openssl.h: the data may or may not have been delivered.
    KEYFADE_ERROR_DELIVERY_UNKNOWN = 6,
}

/// The cause of this thread's latest failure, as UTF-8. It is never null, and lasts until the
/// thread's next failure.
#[unsafe(no_mangle)]
pub extern "C" fn keyfade_last_error() -> *const c_char {
    c::last_error()
}

/// The body of every function that can fail.
pub(crate) fn status(work: impl FnOnce() -> Result<()>) -> keyfade_status {
    use keyfade_status::*;
    let Err(error) = call(work) else { return KEYFADE_OK };
    c::set_last_error(&error.message);
    match error.kind {
        Kind::Other | Kind::NotDelivered => KEYFADE_ERROR_OTHER,
        Kind::Usage => KEYFADE_ERROR_USAGE,
        Kind::NotForKey => KEYFADE_ERROR_NOT_FOR_KEY,
        Kind::Forgotten => KEYFADE_ERROR_FORGOTTEN,
        Kind::Damaged => KEYFADE_ERROR_DAMAGED,
        Kind::DeliveryUnknown => KEYFADE_ERROR_DELIVERY_UNKNOWN,
    }
}
