//! `keyfade-net`'s client, for languages that have no Tokio. This crate is internal.
//!
//! It is apart from `keyfade-bindings`, so that the C library of the schemes links no OpenSSL. Each call
//! gives an [`Operation`], which a thread can wait for or an event loop can poll.
#![allow(missing_docs, reason = "each binding documents these calls in its own language")]

mod client;
mod connection;
mod operation;
mod process;

pub use client::{Client, Options, Transport};
pub use connection::{Connection, Outcome};
use keyfade_bindings::{Error, Kind};
use keyfade_net::ErrorKind;
pub use operation::Operation;

fn failure(error: keyfade_net::Error) -> Error {
    let kind = match error.kind() {
        ErrorKind::Usage => Kind::Usage,
        ErrorKind::Damaged => Kind::Damaged,
        ErrorKind::DeliveryUnknown => Kind::DeliveryUnknown,
        ErrorKind::Network | ErrorKind::Untrusted | ErrorKind::Refused => Kind::NotDelivered,
        _ => Kind::Other,
    };
    Error { timed_out: error.is_timeout(), ..Error::new(kind, error) }
}
