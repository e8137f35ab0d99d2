//! TLS 1.3 on OpenSSL, driven through memory buffers.

#[cfg(feature = "internal")]
pub(crate) mod channel;
pub(crate) mod client;
pub(crate) mod context;
pub(crate) mod engine;
#[allow(unsafe_code)]
pub(crate) mod ffi;
#[cfg(feature = "server")]
pub(crate) mod server;
