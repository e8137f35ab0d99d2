//! Checks on what C passes in. Outputs are checked before any work, so that a call which cannot
//! return its result has forgotten nothing.

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::NonNull;

use keyfade_bindings::{Error, Result};

/// Null is allowed for an empty array.
pub(crate) unsafe fn array<'a, T>(start: *const T, len: usize, name: &str) -> Result<&'a [T]> {
    if len == 0 {
        return Ok(&[]);
    }
    if len > isize::MAX as usize / size_of::<T>() {
        return Err(Error::usage(format_args!("{name} cannot have a length of {len}")));
    }
    Ok(std::slice::from_raw_parts(non_null(start, name)?.as_ptr(), len))
}

pub(crate) unsafe fn text<'a>(start: *const c_char, name: &str) -> Result<&'a str> {
    let text = CStr::from_ptr(non_null(start, name)?.as_ptr()).to_str();
    text.map_err(|_| Error::usage(format_args!("{name} is not UTF-8")))
}

pub(crate) unsafe fn path<'a>(start: *const c_char, name: &str) -> Result<&'a Path> {
    let bytes = CStr::from_ptr(non_null(start, name)?.as_ptr()).to_bytes();
    Ok(Path::new(OsStr::from_bytes(bytes)))
}

/// Fills the place with what the caller will find there after a failure.
pub(crate) unsafe fn output<T>(place: *mut T, on_failure: T, name: &str) -> Result<NonNull<T>> {
    let place = non_null(place, name)?;
    place.write(on_failure);
    Ok(place)
}

fn non_null<T>(pointer: *const T, name: &str) -> Result<NonNull<T>> {
    NonNull::new(pointer.cast_mut()).ok_or_else(|| Error::usage(format_args!("{name} is null")))
}
