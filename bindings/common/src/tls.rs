//! First flights for a TLS library that lives in the caller. These handles pass each decision to
//! `keyfade-flight`, and the caller only moves bytes in and out of its handshake.

mod applicant;
mod client;
mod server;

pub use applicant::{Applicant, Claim, Entry};
pub use client::{Attempt, Client, Identity, Purpose, read_receipt};
pub use keyfade_flight::Refusal;
pub use keyfade_flight::access::refusal_for;
pub use keyfade_flight::answer::EXTENSION;
pub use keyfade_flight::endpoint::{MAX_EARLY_DATA, Pin};
pub use keyfade_flight::options::EXTENSION as OPTIONS_EXTENSION;
pub use keyfade_flight::proof::{Binding, Form};
pub use keyfade_flight::receipt::LEN as RECEIPT_LEN;
pub use keyfade_flight::refresh::MAX_LEN as MAX_REFRESH_LEN;
pub use server::{Options, Proofs, Server};

use crate::SharedSecret;

/// What one handshake is to use. Whatever does not apply is empty.
#[derive(Debug, Default)]
pub struct Flight {
    /// The external PSK's identity.
    pub identity: Vec<u8>,
    pub secret: Option<SharedSecret>,
    pub alpn: String,
    pub server_name: String,
    /// The body of this side's clearance extension.
    pub extension: Vec<u8>,
    /// What a server sends in its place if TLS has not accepted the early data.
    pub extension_if_dropped: Vec<u8>,
    /// The body of a client's options extension.
    pub options: Vec<u8>,
}
