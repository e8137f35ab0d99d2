//! The C types that stand for objects.

use std::ffi::c_void;
use std::sync::Arc;

use keyfade_bindings::handles::{self, Object};
use keyfade_bindings::{Result, c};

use crate::status::{keyfade_status, status};

/// A C type that stands for an object.
pub(crate) trait Handle {
    type Object: Object;
}

/// Closes a handle of any type. Its secrets are wiped once the calls that are using it have ended.
/// Closing null does nothing, and closing twice is KEYFADE_ERROR_USAGE.
#[unsafe(no_mangle)]
pub extern "C" fn keyfade_close(handle: *const c_void) -> keyfade_status {
    status(|| c::close(handle))
}

pub(crate) fn object<H: Handle>(handle: *const H) -> Result<Arc<H::Object>> {
    handles::get(handle.addr())
}

/// The body of a function that gives a new handle.
pub(crate) unsafe fn give_handle<H: Handle>(
    out: *mut *mut H,
    make: impl FnOnce() -> Result<H::Object>,
) -> keyfade_status {
    status(|| c::give_handle(out, make))
}
