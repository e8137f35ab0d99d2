//! One epoch: its key, and the slots derived from it.

use std::fmt;

use keyfade_core::taint::declassify;
use keyfade_core::{Entropy, SharedSecret, with_wiped_stack};
use keyfade_curve::{FixedBase, G1, G1Affine, G1Base, G2Affine, Scalar, g2_generator};
use keyfade_identity::bbg::Key;
use rayon::prelude::*;
use zeroize::{Zeroize, Zeroizing};

use super::{Ciphertext, PublicKey};
use crate::Error;

/// The size of a slot. No live slot is all zeros.
pub const SLOT_LEN: usize = 2 * G1Affine::LEN + G2Affine::LEN;

/// The most slots derived together: enough to spread each inversion thin, few enough to stay in cache.
const BATCH_LEN: usize = 512;

type TakenSlot = Box<Zeroizing<[u8; SLOT_LEN]>>;

/// The key of one epoch, which can derive that epoch's slots, once, and nothing else.
pub struct EpochKey {
    public: PublicKey,
    epoch: u64,
    key: Key,
}

impl EpochKey {
    pub(super) fn new(public: PublicKey, epoch: u64, key: Key) -> Self {
        Self { public, epoch, key }
    }

    /// The epoch's number.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// Derives the slots into memory, on all cores, and erases this key.
    pub fn open(self, entropy: Entropy) -> Result<OpenEpoch, Error> {
        let count = self.public.filter().slots() as usize;
        let mut slots = Zeroizing::new(Vec::new());
        let refused = Error::OutOfMemory(count as u64 * SLOT_LEN as u64);
        slots.try_reserve_exact(count).map_err(|_| refused)?;
        slots.resize(count, [0; SLOT_LEN]);

        let (public, epoch) = (self.public.clone(), self.epoch);
        self.write_slots(&mut slots, entropy)?;
        Ok(OpenEpoch { public, epoch, slots })
    }

    /// Derives the slots into `slots`, on all cores, and erases this key.
    ///
    /// Slot number i goes to `slots[i - 1]`. The length must be the filter's number of slots.
    pub fn write_slots(
        self,
        slots: &mut [[u8; SLOT_LEN]],
        mut entropy: Entropy,
    ) -> Result<(), Error> {
        if slots.len() != self.public.filter().slots() as usize {
            return Err(Error::Parameter("the buffer must hold exactly the filter's slots"));
        }
        let identity = FixedBase::new(self.key.identity());
        // Equal batches, in a number that shares out evenly among cores.
        let batch_len = slots.len().div_ceil(slots.len().div_ceil(BATCH_LEN).next_multiple_of(4));
        let sources: Vec<Entropy> =
            with_wiped_stack(|| slots.chunks(batch_len).map(|_| entropy.split()).collect());
        let batches = slots.par_chunks_mut(batch_len).zip(sources).enumerate();
        batches.for_each(|(index, (batch, mut entropy))| {
            let first = (index * batch_len) as u64 + 1;
            with_wiped_stack(|| self.derive_batch(&identity, first, batch, &mut entropy));
        });
        Ok(())
    }

    /// Slot i is the child i of the epoch's key, left open on the tag's level:
    /// A = a0 + i*b_s + t*F + (t*i)*h_s, R = a1 + t*P, V = b_v + t*h_v.
    fn derive_batch(
        &self,
        identity: &G1Base,
        first: u64,
        batch: &mut [[u8; SLOT_LEN]],
        entropy: &mut Entropy,
    ) {
        let len = batch.len();
        let (b_s, b_v) = (self.key.b()[0], self.key.b()[1]);
        let mut t = Zeroizing::new(Vec::with_capacity(len));
        let mut t_times_i = Zeroizing::new(Vec::with_capacity(len));
        let mut inherited = Zeroizing::new(Vec::with_capacity(len));
        let mut running = self.key.a0() + b_s.mul_small_vartime(first);
        for number in (first..).take(len) {
            // Each slot needs its own t: two with the same t would interpolate to an erased one.
            let fresh = Scalar::random(entropy);
            t.push(fresh);
            t_times_i.push(fresh * Scalar::from(number));
            inherited.push(running);
            running = running + b_s;
        }

        let a = FixedBase::combine_many(
            Some(&Zeroizing::new(G1::to_affine_many(&inherited))),
            &[(identity, &t), (self.public.slot_base(), &t_times_i)],
        );
        let r = FixedBase::combine_many(
            Some(&Zeroizing::new(vec![self.key.a1().to_affine(); len])),
            &[(g2_generator(), &t)],
        );
        let v = FixedBase::combine_many(
            Some(&Zeroizing::new(vec![b_v.to_affine(); len])),
            &[(self.public.tag_base(), &t)],
        );
        for (i, bytes) in batch.iter_mut().enumerate() {
            let (a_bytes, rest) = bytes.split_at_mut(G1Affine::LEN);
            let (r_bytes, v_bytes) = rest.split_at_mut(G2Affine::LEN);
            a_bytes.copy_from_slice(&a[i].to_bytes());
            r_bytes.copy_from_slice(&r[i].to_bytes());
            v_bytes.copy_from_slice(&v[i].to_bytes());
        }
    }
}

impl fmt::Debug for EpochKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EpochKey").field("epoch", &self.epoch).finish_non_exhaustive()
    }
}

/// One epoch's slots in memory. Keep it while late ciphertexts may arrive; dropping it wipes them.
pub struct OpenEpoch {
    public: PublicKey,
    epoch: u64,
    slots: Zeroizing<Vec<[u8; SLOT_LEN]>>,
}

impl OpenEpoch {
    /// The epoch's number.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// Recovers the secret of a ciphertext, and punctures: it never opens again.
    pub fn decapsulate(&mut self, ciphertext: &[u8]) -> Result<SharedSecret, Error> {
        self.decapsulate_each(&[ciphertext]).remove(0)
    }

    /// Like [`Self::decapsulate`] for each ciphertext in turn, at the cost of [`Ciphertext::open_each`].
    pub fn decapsulate_each(&mut self, ciphertexts: &[&[u8]]) -> Vec<Result<SharedSecret, Error>> {
        let taken = Vec::from_iter(
            ciphertexts.iter().map(|bytes| with_wiped_stack(|| self.puncture(bytes))),
        );
        let live = taken
            .iter()
            .flatten()
            .map(|(ciphertext, number, slot)| (ciphertext, *number, &***slot));
        let mut secrets = Ciphertext::open_each(&Vec::from_iter(live)).into_iter();
        let result =
            |taken: Result<_, _>| taken.and_then(|_| secrets.next().expect("one for each"));
        taken.into_iter().map(result).collect()
    }

    /// Erases a ciphertext's slots, and returns the last copy of one, with its number.
    fn puncture(&mut self, bytes: &[u8]) -> Result<(Ciphertext, u32, TakenSlot), Error> {
        let ciphertext = Ciphertext::verify(&self.public, bytes)?;
        if ciphertext.epoch() != self.epoch {
            return Err(Error::WrongEpoch(ciphertext.epoch()));
        }
        // A live slot starts with the flag bit of a compressed point, which is no secret.
        let mut slots = ciphertext.slots().iter().map(|&i| (i, &self.slots[i as usize - 1]));
        let (number, slot) =
            slots.find(|(_, slot)| declassify(slot[0] & 0x80 != 0)).ok_or(Error::Punctured)?;
        let slot = Box::new(Zeroizing::new(*slot));
        for &number in ciphertext.slots() {
            self.slots[number as usize - 1].zeroize();
        }
        Ok((ciphertext, number, slot))
    }
}

impl fmt::Debug for OpenEpoch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenEpoch").field("epoch", &self.epoch).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tb_bfe::SecretKey;
    use crate::{Filter, TimeTree};

    fn entropy(seed: u8) -> Entropy {
        Entropy::from_seed(&[seed; 32])
    }

    fn key() -> SecretKey {
        let filter = Filter::new(4, 0.05, 3).unwrap();
        SecretKey::generate(TimeTree::new(3, 2).unwrap(), filter, entropy(1))
    }

    #[test]
    fn nothing_left_after_decapsulation_opens_the_ciphertext() {
        let mut key = key();
        let mut epoch = key.take_epoch(1, entropy(2)).unwrap().open(entropy(3)).unwrap();
        let (bytes, sent) = key.public_key().encapsulate(1, entropy(4)).unwrap();
        assert_eq!(epoch.decapsulate(&bytes).unwrap(), sent);

        let ciphertext = Ciphertext::verify(key.public_key(), &bytes).unwrap();
        for slot in epoch.slots.iter() {
            for &number in ciphertext.slots() {
                assert_ne!(ciphertext.open(number, slot).as_ref(), Ok(&sent));
            }
        }
    }

    #[test]
    fn an_epoch_key_has_no_way_down_the_tree() {
        assert_eq!(key().take_epoch(0, entropy(2)).unwrap().key.b().len(), 2);
    }
}
