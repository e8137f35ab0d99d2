//! Chooses, once for the process, whether batches run on the lanes.

use std::sync::LazyLock;

use crate::lanes::{Lanes, WIDTH};

/// If set to anything but 0 or nothing, all arithmetic is blst's.
const FORCE_SCALAR: &str = "KEYFADE_SCALAR_CURVE";

static BACKEND: LazyLock<(&str, Option<&dyn Lanes>)> = LazyLock::new(|| {
    let is_set =
        |name| std::env::var_os(name).is_some_and(|value| !value.is_empty() && value != "0");
    if is_set(FORCE_SCALAR) {
        return ("scalar", None);
    }
    #[cfg(feature = "portable-lanes")]
    if is_set("KEYFADE_PORTABLE_CURVE") {
        return ("portable", Some(crate::lanes::portable::LANES));
    }
    #[cfg(ifma)]
    if let Some(lanes) = crate::lanes::ifma::detect() {
        return ("avx512-ifma", Some(lanes));
    }
    ("scalar", None)
});

#[cfg(test)]
thread_local! {
    /// Sends every batch of this thread to some lanes, however short, or to none.
    pub(crate) static FORCED: std::cell::Cell<Option<Option<&'static dyn Lanes>>> = None.into();
}

/// The back end that this process uses: `avx512-ifma` or `scalar`. All give the same results.
pub fn backend_name() -> &'static str {
    BACKEND.0
}

/// How many operations of one shape are worth doing together: eight with the lanes, and otherwise one.
pub fn batch_len() -> usize {
    if BACKEND.1.is_some() { WIDTH } else { 1 }
}

/// The lanes, if there are any and a batch of `len` is worth their while. Eight lanes cost the same as
/// one, so each operation has a `shortest` batch, below which blst is faster.
pub(crate) fn lanes(len: usize, shortest: usize) -> Option<&'static dyn Lanes> {
    #[cfg(test)]
    if let Some(forced) = FORCED.get() {
        return forced;
    }
    BACKEND.1.filter(|_| len >= shortest)
}
