//! Benchmarks, planners, the report and the `try` demonstration.
//!
//! This crate is internal to keyfade and its interface is not promised.
#![allow(missing_docs, reason = "the crate is internal")]

pub mod bench;
pub mod demo;
pub mod eavesdropper;
pub mod gpu;
pub mod link;
mod measure;
pub mod plan;
pub mod relay;
pub mod report;
mod rig;

pub use keyfade_curve::backend_name;

pub type Error = Box<dyn std::error::Error + Send + Sync>;
pub type Result<T> = std::result::Result<T, Error>;
