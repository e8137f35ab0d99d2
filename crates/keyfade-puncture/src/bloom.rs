use keyfade_core::encoding::Reader;
use keyfade_core::{DecodeError, hash};

use crate::Error;

/// The size of the Bloom filter that holds one epoch's slots.
///
/// A ciphertext can be opened with any of k slots, and opening it erases all k. A fresh
/// ciphertext therefore fails when earlier ones happen to have erased all of its slots. A small k
/// makes ciphertexts short and fast to make; `-log2(failure_rate)` needs the fewest slots.
///
/// ```
/// use keyfade_puncture::Filter;
///
/// let filter = Filter::new(600, 0.001, 6)?;
/// assert_eq!(filter.slots(), 9480);
/// assert!(filter.failure_rate(600) <= 0.001);
/// # Ok::<(), keyfade_puncture::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Filter {
    hashes: u8,
    blocks: u16,
    block_len: u32,
}

impl Filter {
    /// The largest k.
    pub const MAX_HASHES: u8 = 32;

    /// The smallest filter with k = `hashes` that fails at most at `failure_rate` after
    /// `punctures` punctures. It may have up to 2^32 - 1 slots.
    pub fn new(punctures: u64, failure_rate: f64, hashes: u8) -> Result<Self, Error> {
        Self::in_blocks(punctures, failure_rate, hashes, 1)
    }

    /// Like [`Self::new`], in equal blocks that can be stored apart: all slots of a ciphertext
    /// lie in one block.
    pub fn in_blocks(
        punctures: u64,
        failure_rate: f64,
        hashes: u8,
        blocks: u16,
    ) -> Result<Self, Error> {
        if !(failure_rate > 0.0 && failure_rate < 1.0) {
            return Err(Error::Parameter("the failure rate must lie strictly between 0 and 1"));
        }
        let unsized_filter = Self { hashes, blocks, block_len: 2 }.checked()?;
        // Göth et al. 2023, section 3.2.
        let k = f64::from(hashes);
        let erased_share = failure_rate.powf(k.recip());
        let len = 1.0 - (unsized_filter.block_load(punctures) + 0.5) * k / (-erased_share).ln_1p();
        if len * f64::from(blocks) > f64::from(u32::MAX) {
            return Err(TOO_MANY_SLOTS);
        }
        Self { block_len: (len.ceil() as u32).max(2), ..unsized_filter }.checked()
    }

    /// k: how many slots each ciphertext names.
    pub fn hashes(&self) -> u8 {
        self.hashes
    }

    /// m: how many slots an epoch has, in all blocks together.
    pub fn slots(&self) -> u32 {
        u32::from(self.blocks) * self.block_len
    }

    /// How many blocks there are. Block b holds the b-th equal run of slots.
    pub fn blocks(&self) -> u16 {
        self.blocks
    }

    /// An upper bound on the chance that a fresh ciphertext fails after this many punctures.
    pub fn failure_rate(&self, punctures: u64) -> f64 {
        let erasures = (self.block_load(punctures) + 0.5) * f64::from(self.hashes);
        (-(-erasures / f64::from(self.block_len - 1)).exp_m1()).powi(self.hashes.into())
    }

    /// The k slots of a tag, numbered from 1. They are independent, so they may repeat.
    pub(crate) fn slots_of(&self, digest: &[u8; 32], epoch: u64, tag: &[u8; 32]) -> Vec<u32> {
        let draw = |counter: u8, range: u32| {
            let word = hash::short("bloom", &[digest, &epoch.to_be_bytes(), tag, &[counter]]);
            (u64::from_be_bytes(word) % u64::from(range)) as u32
        };
        let before_block = draw(0, self.blocks.into()) * self.block_len;
        (1..=self.hashes).map(|j| before_block + 1 + draw(j, self.block_len)).collect()
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        out.push(self.hashes);
        out.extend(self.blocks.to_be_bytes());
        out.extend(self.block_len.to_be_bytes());
    }

    pub(crate) fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let filter = Self { hashes: reader.u8()?, blocks: reader.u16()?, block_len: reader.u32()? };
        filter.checked().map_err(|_| DecodeError::Invalid("Bloom filter size"))
    }

    /// The punctures that one block is sized for: its share, plus three standard deviations.
    fn block_load(&self, punctures: u64) -> f64 {
        let blocks = f64::from(self.blocks);
        let share = punctures as f64 / blocks;
        share + 3.0 * (share * (1.0 - blocks.recip())).sqrt()
    }

    fn checked(self) -> Result<Self, Error> {
        if !(1..=Self::MAX_HASHES).contains(&self.hashes) {
            return Err(Error::Parameter("k, the number of hashes, must be from 1 to 32"));
        }
        if self.blocks == 0 || self.block_len < 2 {
            return Err(Error::Parameter("a filter needs at least one block of two slots"));
        }
        self.block_len.checked_mul(self.blocks.into()).map(|_| self).ok_or(TOO_MANY_SLOTS)
    }
}

const TOO_MANY_SLOTS: Error = Error::Parameter(
    "an epoch would need over 2^32 - 1 slots; plan for fewer punctures or more failures",
);

#[cfg(test)]
mod tests {
    use super::*;

    fn slots_of(filter: &Filter, epoch: u64, number: u64) -> Vec<u32> {
        filter.slots_of(&[0; 32], epoch, &hash::short("tag", &[&number.to_be_bytes()]))
    }

    #[test]
    fn sizes_match_the_paper() {
        let per_puncture =
            |k| f64::from(Filter::new(1 << 20, 0.001, k).unwrap().slots()) / 1048576.0;
        assert!((per_puncture(10) - 14.4).abs() < 0.05);
        assert!((per_puncture(6) - 15.8).abs() < 0.05);
    }

    #[test]
    fn a_full_filter_fails_at_about_its_rate_or_less() {
        for (blocks, at_least) in [(1, 150), (16, 10)] {
            let filter = Filter::in_blocks(4000, 0.02, 4, blocks).unwrap();
            let mut erased = vec![false; filter.slots() as usize + 1];
            for slot in (0..4000).flat_map(|number| slots_of(&filter, 0, number)) {
                erased[slot as usize] = true;
            }
            let failures = (4000..14_000)
                .filter(|&number| slots_of(&filter, 0, number).iter().all(|&s| erased[s as usize]))
                .count();
            assert!((at_least..250).contains(&failures), "{failures} of 10,000");
        }
    }

    #[test]
    fn a_tag_keeps_to_one_block_and_all_slots_are_used() {
        let filter = Filter { hashes: 5, blocks: 3, block_len: 4 };
        let mut seen = std::collections::BTreeSet::new();
        for number in 0..100 {
            let slots = slots_of(&filter, 9, number);
            assert!(slots.iter().all(|slot| (slot - 1) / 4 == (slots[0] - 1) / 4));
            seen.extend(slots);
        }
        assert!(seen.into_iter().eq(1..=12));
    }

    #[test]
    fn absurd_parameters_are_refused() {
        for (punctures, rate, k, blocks) in [
            (10, 0.0, 6, 1),
            (10, 1.0, 6, 1),
            (10, f64::NAN, 6, 1),
            (10, 0.01, 0, 1),
            (10, 0.01, 200, 1),
            (10, 0.01, 6, 0),
            (u64::MAX, 0.01, 6, 1),
            (10, 1e-300, 1, 1),
        ] {
            assert!(matches!(
                Filter::in_blocks(punctures, rate, k, blocks),
                Err(Error::Parameter(_))
            ));
        }
    }
}
