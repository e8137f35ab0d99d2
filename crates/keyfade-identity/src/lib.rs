//! Identity-based encryption for keyfade.
//!
//! The crate holds the Boneh-Boyen-Goh hierarchy that the time tree of `keyfade-puncture` is
//! built on. That module works on bare curve points, so it is internal and not promised.

#[doc(hidden)]
pub mod bbg;
