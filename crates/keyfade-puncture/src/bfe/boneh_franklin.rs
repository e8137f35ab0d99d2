//! `bfe`: Boneh-Franklin to each slot, with one random point (Krmpotic 2019, section 3.4.1).
//!
//! ```text
//! public:  a*P        slot i:  a*Q_i, for Q_i hashed to G1
//! head:    U = r*P    body:    for each slot, the seed under e(Q_i, r*a*P)
//! ```

use keyfade_core::encoding::read_whole;
use keyfade_core::taint::declassify;
use keyfade_core::{DecodeError, Entropy};
use keyfade_curve::{G1, G1Affine, G2, G2Affine, Gt, Scalar, g2_generator};
use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

use super::flat::{Deriver, FORGED, Flat, MISMATCH, Seed, Sender, Slots, identity};

const SLOT_DOMAIN: &str = "keyfade/1/bfe-slot_BLS12381G1_XMD:SHA-256_SSWU_RO_";

pub(super) struct BonehFranklin;

struct Public(G2Affine);

struct Master([u8; 32], Zeroizing<Scalar>);

impl Flat for BonehFranklin {
    fn slot_len(&self) -> usize {
        G1Affine::LEN
    }

    fn head_len(&self) -> usize {
        G2Affine::LEN
    }

    fn public_len(&self, _: usize) -> usize {
        G2Affine::LEN
    }

    fn master_len(&self) -> usize {
        32
    }

    fn body_len(&self, hashes: usize) -> usize {
        32 * hashes
    }

    fn generate(&self, _: usize, mut entropy: Entropy) -> (Vec<u8>, Zeroizing<Vec<u8>>) {
        let a = Scalar::random(&mut entropy);
        (g2_generator().mul(a).to_affine().to_bytes().into(), Zeroizing::new(a.to_bytes().into()))
    }

    fn decode(&self, _: usize, public: &[u8]) -> Result<Box<dyn Sender>, DecodeError> {
        Ok(Box::new(Public(read_whole(public, G2Affine::read)?)))
    }

    fn deriver(
        &self,
        digest: [u8; 32],
        public: &[u8],
        master: &[u8],
    ) -> Result<Box<dyn Deriver>, DecodeError> {
        let a = Zeroizing::new(read_whole(master, Scalar::read)?);
        // This is the public key.
        let is_ours = declassify(g2_generator().mul(*a).to_affine().to_bytes()) == public;
        is_ours.then(|| Box::new(Master(digest, a)) as _).ok_or(MISMATCH)
    }
}

impl Public {
    /// The wraps, with `known` in place of the one at its position.
    fn wraps(
        &self,
        to: Slots<'_>,
        seed: &Seed,
        known: Option<(usize, &[u8; 32])>,
    ) -> Zeroizing<Vec<u8>> {
        let others =
            || (0..to.numbers.len()).filter(|&j| known.is_none_or(|(position, _)| j != position));
        let points =
            G1::to_affine_many(&Vec::from_iter(others().map(|j| point(to.digest, to.numbers[j]))));
        let shared = Gt::pair_each(&points, &(G2::from(self.0) * r(to.digest, seed)).to_affine());
        let mut wraps =
            Zeroizing::new(known.map_or([0; 32], |(_, wrap)| *wrap).repeat(to.numbers.len()));
        for (j, &shared) in others().zip(shared.iter()) {
            wraps[32 * j..][..32].copy_from_slice(&to.mask(seed, j, shared)[..]);
        }
        wraps
    }
}

impl Sender for Public {
    fn head(&self, digest: &[u8; 32], seed: &Seed) -> Vec<u8> {
        u(digest, seed).into()
    }

    fn encrypt(&self, to: Slots<'_>, seed: &Seed) -> Vec<u8> {
        self.wraps(to, seed, None).to_vec()
    }

    fn open(
        &self,
        to: Slots<'_>,
        position: usize,
        slot: &[u8],
        body: &[u8],
    ) -> Result<Seed, DecodeError> {
        let pair =
            (read_whole(slot, G1Affine::read_trusted)?, read_whole(to.head, G2Affine::read)?);
        let wrap = &body.as_chunks().0[position];
        let seed = to.mask(wrap, position, Gt::pairing_product(&[pair]));
        // If U is right, so is the wrap that the seed came from.
        let is_honest = u(to.digest, &seed).ct_eq(to.head)
            & self.wraps(to, &seed, Some((position, wrap))).ct_eq(body);
        // The sender sees the verdict.
        bool::from(declassify(is_honest)).then_some(seed).ok_or(FORGED)
    }
}

impl Deriver for Master {
    fn derive(&self, first: u32, slots: &mut [&mut [u8]]) {
        let points = (0..slots.len()).map(|i| point(&self.0, first + i as u32));
        let mut keys = Zeroizing::new(Vec::from_iter(points));
        G1::mul_all(&mut keys, *self.1);
        let keys = Zeroizing::new(G1::to_affine_many(&keys));
        slots
            .iter_mut()
            .zip(keys.iter())
            .for_each(|(slot, key)| slot.copy_from_slice(&key.to_bytes()));
    }
}

fn point(digest: &[u8; 32], number: u32) -> G1 {
    G1::hash(SLOT_DOMAIN, &identity(digest, number))
}

fn r(digest: &[u8; 32], seed: &Seed) -> Scalar {
    Scalar::hash("bfe/r", &[digest, &seed[..]])
}

fn u(digest: &[u8; 32], seed: &Seed) -> [u8; G2Affine::LEN] {
    g2_generator().mul(r(digest, seed)).to_affine().to_bytes()
}
