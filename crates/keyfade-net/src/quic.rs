//! QUIC version 1 on quinn, with OpenSSL's handshake.
//!
//! A connection carries one unidirectional stream each way. With one bidirectional stream, a
//! server could not speak before its client had.

#[cfg(feature = "server")]
mod arrivals;
pub(crate) mod client;
mod client_socket;
pub(crate) mod config;
mod congestion;
mod early_limit;
mod endpoint_keys;
mod frames;
#[cfg(feature = "server")]
mod handoff;
#[cfg(feature = "server")]
mod hello_buffer;
mod inbox;
#[cfg(feature = "server")]
mod initial;
mod key_ladder;
#[cfg(feature = "server")]
pub(crate) mod listener;
mod packet;
mod protection;
mod recovery;
mod repeater;
mod session;
pub(crate) mod stream;
