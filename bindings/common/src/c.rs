//! What both C libraries do with their arguments, handles and errors. Outputs are checked before any
//! work, so that a call which cannot return its result has forgotten nothing.
//!
//! Every unsafe function has one contract: a pointer is null, or valid for its type and length.
#![allow(
    unsafe_code,
    unsafe_op_in_unsafe_fn,
    clippy::missing_safety_doc,
    reason = "see that contract"
)]

use std::cell::RefCell;
use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::NonNull;

use crate::handles::{self, Object};
use crate::{Error, Result};

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Null is allowed for an empty array.
pub unsafe fn array<'a, T>(start: *const T, len: usize, name: &str) -> Result<&'a [T]> {
    if len == 0 {
        return Ok(&[]);
    }
    if len > isize::MAX as usize / size_of::<T>() {
        return Err(Error::usage(format_args!("{name} cannot have a length of {len}")));
    }
    Ok(std::slice::from_raw_parts(non_null(start, name)?.as_ptr(), len))
}

pub unsafe fn text<'a>(start: *const c_char, name: &str) -> Result<&'a str> {
    let text = CStr::from_ptr(non_null(start, name)?.as_ptr()).to_str();
    text.map_err(|_| Error::usage(format_args!("{name} is not UTF-8")))
}

pub unsafe fn path<'a>(start: *const c_char, name: &str) -> Result<&'a Path> {
    let bytes = CStr::from_ptr(non_null(start, name)?.as_ptr()).to_bytes();
    Ok(Path::new(OsStr::from_bytes(bytes)))
}

/// Fills the place with what the caller will find there after a failure.
pub unsafe fn output<T>(place: *mut T, on_failure: T, name: &str) -> Result<NonNull<T>> {
    let place = non_null(place, name)?;
    place.write(on_failure);
    Ok(place)
}

/// A handle looks like a pointer, so that C checks its type, but is a number in the table.
pub unsafe fn give_handle<H, T: Object>(
    out: *mut *mut H,
    make: impl FnOnce() -> Result<T>,
) -> Result<()> {
    let out = output(out, std::ptr::null_mut(), "the output pointer for the new handle")?;
    out.write(std::ptr::without_provenance_mut(handles::open(make()?)?));
    Ok(())
}

pub fn close(handle: *const c_void) -> Result<()> {
    let closed = handle.is_null() || handles::close(handle.addr());
    closed.then_some(()).ok_or_else(|| Error::usage("the handle is closed already"))
}

pub fn last_error() -> *const c_char {
    LAST_ERROR.try_with(|message| message.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

pub fn set_last_error(message: &str) {
    let message = CString::new(message.replace('\0', " ")).unwrap_or_default();
    // The slot is gone if the call comes from one of the thread's destructors.
    let _ = LAST_ERROR.try_with(|slot| slot.replace(message));
}

fn non_null<T>(pointer: *const T, name: &str) -> Result<NonNull<T>> {
    NonNull::new(pointer.cast_mut()).ok_or_else(|| Error::usage(format_args!("{name} is null")))
}
