//! One epoch's slots, in memory that is kept out of swap and core dumps.

use std::fmt;
use std::sync::Once;

use keyfade_puncture::bfe::{EpochKey, PublicKey};
use keyfade_vault::platform;
use memmap2::MmapMut;
use zeroize::{Zeroize, Zeroizing};

use crate::error::{Error, entropy};

/// Opaque slots of one size, numbered from 1. A slot of zeros is erased.
pub struct SlotArray {
    memory: MmapMut,
    slot_len: usize,
    erased: usize,
}

impl SlotArray {
    pub fn new(count: u32, slot_len: usize) -> Result<Self, Error> {
        let action = "get memory for an epoch's slots, so lower the rate or the epoch";
        let memory = MmapMut::map_anon(slot_len.saturating_mul(count as usize));
        let memory = memory.map_err(|cause| Error::System(action, cause))?;
        if platform::lock_memory(&memory).is_err() {
            static WARNED: Once = Once::new();
            WARNED.call_once(|| {
                tracing::warn!(
                    "cannot lock the slots in memory; raise `ulimit -l` or turn swap off"
                );
            });
        }
        Ok(Self { memory, slot_len, erased: 0 })
    }

    /// Every slot of an epoch, derived on all cores.
    pub fn derive(key: EpochKey, public: &PublicKey) -> Result<Self, Error> {
        let mut slots = Self::new(public.filter().slots(), public.scheme().slot_len())?;
        key.write_slots(slots.bytes_mut(), entropy()?)?;
        Ok(slots)
    }

    /// All slots in order, to be filled.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.memory
    }

    /// The slots as they lie, numbered from 1.
    pub fn numbered(&self) -> impl Iterator<Item = (u32, &[u8])> {
        (1..).zip(self.memory.chunks(self.slot_len))
    }

    /// Counts the slots that were left zero when it was filled.
    pub(crate) fn recount(&mut self) {
        self.erased = (1..=self.count()).filter(|&number| !self.is_live(number)).count();
    }

    pub(crate) fn count(&self) -> u32 {
        (self.memory.len() / self.slot_len) as u32
    }

    pub(crate) fn copy(&self, number: u32) -> Zeroizing<Vec<u8>> {
        Zeroizing::new(self.memory[self.range(number)].to_vec())
    }

    pub(crate) fn is_live(&self, number: u32) -> bool {
        self.memory[self.range(number)].iter().fold(0, |any, byte| any | byte) != 0
    }

    pub(crate) fn erase(&mut self, number: u32) {
        self.erased += usize::from(self.is_live(number));
        let range = self.range(number);
        self.memory[range].zeroize();
    }

    /// The share of the slots that is erased.
    pub(crate) fn fill(&self) -> f64 {
        self.erased as f64 / f64::from(self.count())
    }

    fn range(&self, number: u32) -> std::ops::Range<usize> {
        let end = number as usize * self.slot_len;
        end - self.slot_len..end
    }
}

impl Drop for SlotArray {
    fn drop(&mut self) {
        // Unmapping alone would leave the slots in the kernel's free pages.
        self.memory.fill(0);
        zeroize::optimization_barrier(&self.memory[..]);
    }
}

impl fmt::Debug for SlotArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SlotArray").field("erased", &self.erased).finish_non_exhaustive()
    }
}
