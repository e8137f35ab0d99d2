//! BLS12-381 on blst: checked points, fixed-base tables, sums of products and pairings.
//!
//! This crate is internal to keyfade and its interface is not promised.
//!
//! Everything runs in constant time unless its name says `vartime`. Values are `Copy` for
//! arithmetic's sake; whoever keeps a secret one wraps it in `Zeroizing`, and runs the work
//! under `with_wiped_stack`.
//!
//! Calls that take a batch run eight operations at once where the processor can. Their results do not
//! depend on that.
#![allow(missing_docs, reason = "the crate is internal")]
#![allow(unsafe_code)]

mod backend;
mod batch;
mod decoding;
mod digits;
mod field;
mod fixed_base;
mod gt;
mod lanes;
mod lazy_table;
mod pairing;
mod point;
pub mod polynomial;
mod scalar;
mod scan;
mod small_base;

pub use backend::{backend_name, batch_len};
pub use field::{Field, Fp, Fp2};
pub use fixed_base::{FixedBase, G1Base, g1_generator, g2_generator};
pub use gt::{FixedGt, Gt, gt_generator};
pub use pairing::bare_pairing;
pub use point::{Affine, G1, G1Affine, G2, G2Affine, Point};
pub use scalar::Scalar;
pub use small_base::SmallBase;

/// Implements `Debug` without showing a value that may be secret.
macro_rules! redacted_debug {
    ($name:ident $(<$param:ident>)?) => {
        impl$(<$param>)? std::fmt::Debug for $name$(<$param>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}
use redacted_debug;
