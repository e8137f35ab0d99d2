use std::ffi::{c_char, c_void};

use keyfade_bindings::{Kind, Result, c, call};

/// What a call came to. Errors up to 6 have the numbers of the command's exit codes.
#[repr(C)]
pub enum keyfade_net_status {
    KEYFADE_NET_OK = 0,
    /// Something on this machine failed, such as reading a file.
    KEYFADE_NET_ERROR_OTHER = 1,
    /// A null pointer, a closed handle, or a setting out of range.
    KEYFADE_NET_ERROR_USAGE = 2,
    /// A key is damaged.
    KEYFADE_NET_ERROR_DAMAGED = 5,
    /// The data may or may not have reached the service. Do not send it again blindly.
    KEYFADE_NET_ERROR_DELIVERY_UNKNOWN = 6,
    /// The server is out of reach, is not trusted, or refused this client. No data reached the service.
    KEYFADE_NET_ERROR_NOT_DELIVERED = 7,
    /// Only from keyfade_net_recv: nothing arrived in time. The connection can still be used.
    KEYFADE_NET_ERROR_TIMED_OUT = 8,
}

/// The cause of this thread's latest failure, as UTF-8. It is never null, and lasts until the
/// thread's next failure.
#[unsafe(no_mangle)]
pub extern "C" fn keyfade_net_last_error() -> *const c_char {
    c::last_error()
}

/// Closes a client or a connection, without waiting. What was sent on a connection goes on travelling,
/// and exit() waits up to 5 s for that; only reading to the end confirms that the service took it.
/// A client's connections stay open. Closing null does nothing.
#[unsafe(no_mangle)]
pub extern "C" fn keyfade_net_close(handle: *const c_void) -> keyfade_net_status {
    status(|| c::close(handle))
}

/// The body of every function that can fail.
pub(crate) fn status(work: impl FnOnce() -> Result<()>) -> keyfade_net_status {
    use keyfade_net_status::*;
    let Err(error) = call(work) else { return KEYFADE_NET_OK };
    c::set_last_error(&error.message);
    match error.kind {
        Kind::Usage => KEYFADE_NET_ERROR_USAGE,
        Kind::Damaged => KEYFADE_NET_ERROR_DAMAGED,
        Kind::DeliveryUnknown => KEYFADE_NET_ERROR_DELIVERY_UNKNOWN,
        Kind::NotDelivered => KEYFADE_NET_ERROR_NOT_DELIVERED,
        _ if error.timed_out => KEYFADE_NET_ERROR_TIMED_OUT,
        _ => KEYFADE_NET_ERROR_OTHER,
    }
}
