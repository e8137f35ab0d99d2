//! keyfade for C. `keyfade.h` is made from this crate, so its comments are the C reference.
//!
//! Every unsafe function has one contract, which the header states at its top: a pointer is null, or
//! valid for its type and length. Handles are only ever looked up, so any value is safe there.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn, reason = "see the one contract above")]
#![allow(non_camel_case_types, unreachable_pub, reason = "these are C's names and exports")]

mod bfe;
mod broadcast;
mod bytes;
mod connections;
mod handle;
mod ibe;
mod pfse;
mod proofs;
mod status;
mod tls;
