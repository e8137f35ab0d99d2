use std::{fmt, io};

use zeroize::Zeroizing;

use crate::hash;

/// The randomness for one operation.
///
/// Operations take it by value and it cannot be cloned, so nothing is used twice and a forked
/// process repeats nothing. Draw it at the call: whoever learns it can redo the operation.
pub struct Entropy {
    // Boxed, so that moving the value leaves no copy behind.
    seed: Box<Zeroizing<[u8; 32]>>,
    drawn: u64,
}

impl Entropy {
    /// Draws 256 bits from the operating system.
    pub fn from_os() -> io::Result<Self> {
        let mut entropy = Self::from_seed(&[0; 32]);
        getrandom::fill(&mut entropy.seed[..])
            .map_err(|cause| io::Error::other(format!("the system gave no randomness: {cause}")))?;
        Ok(entropy)
    }

    /// Uses `seed`, which outside tests must be secret, uniformly random and used only once.
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        let mut boxed = Box::new(Zeroizing::new([0; 32]));
        boxed.copy_from_slice(seed);
        Self { seed: boxed, drawn: 0 }
    }

    /// The next `N` random bytes, at most 64.
    pub fn draw<const N: usize>(&mut self) -> Zeroizing<[u8; N]> {
        self.drawn += 1;
        Zeroizing::new(hash::short("entropy", &[&self.seed[..], &self.drawn.to_be_bytes()]))
    }

    /// An independent source, for another thread or a nested operation.
    pub fn split(&mut self) -> Self {
        Self::from_seed(&self.draw())
    }
}

impl fmt::Debug for Entropy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entropy").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_draw_repeats() {
        let mut parent = Entropy::from_seed(&[1; 32]);
        let mut child = parent.split();
        let draws = [
            parent.draw::<32>(),
            parent.draw(),
            child.draw(),
            Entropy::from_os().unwrap().draw(),
            Entropy::from_os().unwrap().draw(),
        ];
        let distinct: std::collections::HashSet<_> = draws.iter().map(|draw| **draw).collect();
        assert_eq!(distinct.len(), draws.len());
    }
}
