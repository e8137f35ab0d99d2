//! `keyfade._native`: plain functions, each one call into Rust without the interpreter lock. The
//! classes that users see are in the Python package.

mod connections;
mod convert;
mod files;
mod logging;
mod schemes;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    logging::forward_warnings();
    module.add_class::<convert::Handle>()?;
    module.add_class::<connections::Operation>()?;
    connections::add_functions(module)?;
    schemes::add_functions(module)?;
    files::add_functions(module)
}

/// Defines functions, and `add_functions`, which puts them in a module.
macro_rules! natives {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty = $body:expr;)*) => {
        $(
            #[pyo3::pyfunction]
            #[allow(clippy::too_many_arguments)]
            fn $name(py: pyo3::Python, $($argument: $type),*) -> pyo3::PyResult<$result> {
                py.detach(|| keyfade_bindings::call(|| Ok($body))).map_err($crate::convert::exception)
            }
        )*

        pub(crate) fn add_functions(module: &pyo3::Bound<pyo3::types::PyModule>) -> pyo3::PyResult<()> {
            use pyo3::types::PyModuleMethods;
            $(module.add_function(pyo3::wrap_pyfunction!($name, module)?)?;)*
            Ok(())
        }
    };
}

pub(crate) use natives;
