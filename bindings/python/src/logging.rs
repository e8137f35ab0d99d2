//! The library's warnings, such as that expiry is overdue, go to Python's `logging`.

use std::io::{self, Write};

use pyo3::prelude::*;

pub(crate) fn forward_warnings() {
    let messages = tracing_subscriber::fmt().without_time().with_level(false).with_target(false);
    // It fails only if the module is loaded again.
    let _ = messages.with_max_level(tracing::Level::WARN).with_writer(|| Logger).try_init();
}

/// Each write is one whole message.
struct Logger;

impl Write for Logger {
    fn write(&mut self, message: &[u8]) -> io::Result<usize> {
        // A background thread may warn while the interpreter is shutting down.
        Python::try_attach(|py| {
            let logger = py.import("logging")?.call_method1("getLogger", ("keyfade",))?;
            logger.call_method1("warning", (String::from_utf8_lossy(message).trim(),)).map(drop)
        })
        .transpose()?;
        Ok(message.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
