use std::fmt;

use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

use crate::hash;

/// The 32-byte result of a key encapsulation. Wiped on drop and compared in constant time.
// Boxed, so that moving the value leaves no copy behind.
pub struct SharedSecret(Box<Zeroizing<[u8; 32]>>);

impl SharedSecret {
    /// The secret itself.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// A secret that another process has derived. It is for keyfade's other crates, and not promised.
    #[doc(hidden)]
    pub fn from_bytes(bytes: &[u8; 32]) -> Self {
        let mut secret = Self(Box::default());
        secret.0.copy_from_slice(bytes);
        secret
    }

    #[doc(hidden)]
    pub fn derive(domain: &str, fields: &[&[u8]]) -> Self {
        Self(Box::new(Zeroizing::new(hash::short(domain, fields))))
    }
}

impl PartialEq for SharedSecret {
    fn eq(&self, other: &Self) -> bool {
        self.as_bytes().ct_eq(other.as_bytes()).into()
    }
}

impl Eq for SharedSecret {}

impl fmt::Debug for SharedSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedSecret").finish_non_exhaustive()
    }
}

/// Runs `work`, then overwrites the stack that it used.
///
/// Moves, spills, blst and OpenSSL all leave secrets in dead stack frames, where no destructor
/// reaches. The result must keep its own secrets on the heap.
pub fn with_wiped_stack<T>(work: impl FnOnce() -> T) -> T {
    with_wiped_stack_of::<{ 64 * 1024 }, T>(work)
}

/// [`with_wiped_stack`] for work whose frames take up to `LEN` bytes.
pub fn with_wiped_stack_of<const LEN: usize, T>(work: impl FnOnce() -> T) -> T {
    #[inline(never)]
    fn in_own_frame<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
    let result = in_own_frame(work);
    zeroize::zeroize_stack::<LEN>();
    result
}
