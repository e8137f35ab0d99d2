//! QUIC version 1 on quinn, with OpenSSL's handshake.
//!
//! A connection carries one unidirectional stream each way. With one bidirectional stream, a
//! server could not speak before its client had.

pub(crate) mod client;
mod client_socket;
pub(crate) mod config;
mod congestion;
mod early_limit;
mod endpoint_keys;
#[cfg(feature = "server")]
mod hello_buffer;
#[cfg(feature = "server")]
mod initial;
mod key_ladder;
#[cfg(feature = "server")]
pub(crate) mod listener;
mod protection;
mod session;
pub(crate) mod stream;
