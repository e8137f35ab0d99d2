//! Arguments, results and errors between Python and Rust.

use std::convert::Infallible;
use std::ops::Deref;
use std::sync::Arc;

use keyfade_bindings::handles::{self, Object};
use keyfade_bindings::{Encapsulation, Error, Kind, Result, SharedSecret};
use pyo3::exceptions::PyTimeoutError;
use pyo3::import_exception;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

import_exception!(keyfade._errors, OtherError);
import_exception!(keyfade._errors, UsageError);
import_exception!(keyfade._errors, NotForKeyError);
import_exception!(keyfade._errors, ForgottenError);
import_exception!(keyfade._errors, DamagedError);
import_exception!(keyfade._errors, NotDeliveredError);
import_exception!(keyfade._errors, NotDeliveredTimeout);
import_exception!(keyfade._errors, DeliveryUnknownError);
import_exception!(keyfade._errors, DeliveryUnknownTimeout);

pub(crate) fn exception(Error { kind, message, timed_out }: Error) -> PyErr {
    match kind {
        Kind::NotDelivered if timed_out => NotDeliveredTimeout::new_err(message),
        Kind::NotDelivered => NotDeliveredError::new_err(message),
        Kind::DeliveryUnknown if timed_out => DeliveryUnknownTimeout::new_err(message),
        Kind::DeliveryUnknown => DeliveryUnknownError::new_err(message),
        Kind::Other if timed_out => PyTimeoutError::new_err(message),
        Kind::Other => OtherError::new_err(message),
        Kind::Usage => UsageError::new_err(message),
        Kind::NotForKey => NotForKeyError::new_err(message),
        Kind::Forgotten => ForgottenError::new_err(message),
        Kind::Damaged => DamagedError::new_err(message),
    }
}

/// Owns an object, until it is closed or collected.
#[pyclass(frozen, module = "keyfade._native")]
pub(crate) struct Handle(handles::Handle);

#[pymethods]
impl Handle {
    fn close(&self, py: Python) {
        py.detach(|| handles::close(self.0));
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        handles::close(self.0);
    }
}

pub(crate) fn open(object: impl Object) -> Result<Handle> {
    handles::open(object).map(Handle)
}

/// The object behind a handle that was passed in.
pub(crate) struct Open<T>(pub(crate) Arc<T>);

impl<T: Object> FromPyObject<'_, '_> for Open<T> {
    type Error = PyErr;
    fn extract(value: Borrowed<PyAny>) -> PyResult<Self> {
        handles::get(value.cast::<Handle>()?.get().0).map(Self).map_err(exception)
    }
}

impl<T> Deref for Open<T> {
    type Target = T;
    fn deref(&self) -> &T {
        &self.0
    }
}

/// Becomes `bytes`, and is wiped after that one copy.
pub(crate) struct Secret(pub(crate) SharedSecret);

/// Like [`Secret`], for bytes of any length.
pub(crate) struct Exported(pub(crate) keyfade_bindings::Exported);

impl<'py> IntoPyObject<'py> for Secret {
    type Target = PyBytes;
    type Output = Bound<'py, PyBytes>;
    type Error = Infallible;
    fn into_pyobject(self, py: Python<'py>) -> std::result::Result<Self::Output, Infallible> {
        Ok(PyBytes::new(py, self.0.as_bytes()))
    }
}

impl<'py> IntoPyObject<'py> for Exported {
    type Target = PyBytes;
    type Output = Bound<'py, PyBytes>;
    type Error = Infallible;
    fn into_pyobject(self, py: Python<'py>) -> std::result::Result<Self::Output, Infallible> {
        Ok(PyBytes::new(py, &self.0))
    }
}

/// A ciphertext and its secret.
pub(crate) type Pair = (Vec<u8>, Secret);

pub(crate) fn pair((ciphertext, secret): Encapsulation) -> Pair {
    (ciphertext, Secret(secret))
}
