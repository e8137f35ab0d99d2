//! The scheme as the papers state it: a generic HIBE, with no tables, batches or merged steps.
//!
//! It knows the real implementation only by its bytes, so it also checks `docs/formats.md`.

use ed25519_dalek::{Signer, SigningKey};
use keyfade_core::encoding::Reader;
use keyfade_core::hash;
use keyfade_curve::{G1, G1Affine, G2, G2Affine, Gt, Scalar, bare_pairing};

use super::*;

pub(crate) struct Public {
    digest: [u8; 32],
    arity: u64,
    pub(crate) depth: usize,
    k: u8,
    blocks: u64,
    block_len: u64,
    master: G2,
}

/// A HIBE key: (a0, a1), and b_j for each level after its identity.
#[derive(Clone)]
pub(crate) struct Key {
    pub(crate) id: Vec<Scalar>,
    pub(crate) a0: G1,
    pub(crate) a1: G2,
    pub(crate) b: Vec<G1>,
}

fn e(p: G1, q: G2) -> Gt {
    bare_pairing(&p.to_affine(), &q.to_affine())
}

pub(crate) fn g1(reader: &mut Reader) -> G1 {
    G1Affine::read(reader).unwrap().into()
}

pub(crate) fn g2(reader: &mut Reader) -> G2 {
    G2Affine::read(reader).unwrap().into()
}

impl Public {
    pub(crate) fn parse(bytes: &[u8]) -> Self {
        let reader = &mut Reader::new(&bytes[5..]);
        Self {
            digest: hash::short("public-key", &[bytes]),
            arity: reader.u8().unwrap().into(),
            depth: reader.u8().unwrap().into(),
            k: reader.u8().unwrap(),
            blocks: reader.u16().unwrap().into(),
            block_len: reader.u32().unwrap().into(),
            master: g2(reader),
        }
    }

    fn generator(&self, name: &[u8]) -> G1 {
        let domain = "keyfade/1/bbg-generator_BLS12381G1_XMD:SHA-256_SSWU_RO_";
        G1::hash(domain, &[&self.digest, name].concat())
    }

    fn h(&self, level: usize) -> G1 {
        self.generator(&[b'h', level as u8])
    }

    fn f(&self, id: &[Scalar]) -> G1 {
        id.iter().zip(1..).fold(self.h(0), |sum, (&part, level)| sum + self.h(level) * part)
    }

    /// Every node's path, in pre-order.
    pub(crate) fn paths(&self) -> Vec<Vec<u64>> {
        let mut all = vec![vec![]];
        let mut next = 0;
        while let Some(path) = all.get(next).cloned() {
            if path.len() < self.depth {
                all.extend((1..=self.arity).map(|child| [&path[..], &[child]].concat()));
            }
            next += 1;
        }
        all.sort();
        all
    }

    /// The identity of a slot: the epoch's path, zeros down to the tree's depth, and the number.
    pub(crate) fn slot_id(&self, epoch: u64, slot: u64) -> Vec<Scalar> {
        let mut id = self.paths()[epoch as usize].clone();
        id.resize(self.depth, 0);
        id.into_iter().chain([slot]).map(Scalar::from).collect()
    }

    pub(crate) fn bloom(&self, epoch: u64, tag: &[u8]) -> Vec<u64> {
        let word = |counter: u8| {
            let fields = [&self.digest[..], &epoch.to_be_bytes(), tag, &[counter]];
            u64::from_be_bytes(hash::short("bloom", &fields))
        };
        let block = word(0) % self.blocks;
        (1..=self.k).map(|j| block * self.block_len + 1 + word(j) % self.block_len).collect()
    }

    pub(crate) fn v(&self, tag: &[u8]) -> Scalar {
        Scalar::hash("tb-bfe/tag", &[&self.digest, tag])
    }

    pub(crate) fn delegate(&self, parent: &Key, part: Scalar, entropy: &mut Entropy) -> Key {
        let t = Scalar::random(entropy);
        let id = [&parent.id[..], &[part]].concat();
        Key {
            a0: parent.a0 + parent.b[0] * part + self.f(&id) * t,
            a1: parent.a1 + G2::generator() * t,
            b: parent.b[1..].iter().zip(id.len() + 1..).map(|(&b, j)| b + self.h(j) * t).collect(),
            id,
        }
    }

    /// The nodes stored in a secret key.
    pub(crate) fn cover(&self, secret: &[u8]) -> Vec<Key> {
        let reader = &mut Reader::new(&secret[110..]);
        let paths = self.paths();
        let ahead = &paths[reader.u64().unwrap() as usize..];
        let tops = ahead.iter().filter(|path| {
            path.split_last().is_none_or(|(_, parent)| !ahead.contains(&parent.to_vec()))
        });
        let keys = tops.map(|path| Key {
            id: path.iter().copied().map(Scalar::from).collect(),
            a1: g2(reader),
            a0: g1(reader),
            b: (path.len()..self.depth + 2).map(|_| g1(reader)).collect(),
        });
        let keys = keys.collect();
        assert!(reader.u8().is_err());
        keys
    }

    pub(crate) fn slot(&self, epoch: u64, number: u64, bytes: &[u8]) -> Key {
        let reader = &mut Reader::new(bytes);
        Key { id: self.slot_id(epoch, number), a0: g1(reader), a1: g2(reader), b: vec![g1(reader)] }
    }

    fn mask(&self, j: usize, shared: Gt, seed: &[u8]) -> Vec<u8> {
        let pad = hash::wide("tb-bfe/mask", &[&self.digest, &[j as u8], &*shared.to_bytes()]);
        seed.iter().zip(pad).map(|(a, b)| a ^ b).collect()
    }

    fn secret(&self, seed: &[u8], ciphertext: &[u8]) -> [u8; 32] {
        hash::short("tb-bfe/secret", &[&self.digest, seed, ciphertext])
    }

    pub(crate) fn sign(&self, signer: &SigningKey, unsigned: &[u8]) -> Vec<u8> {
        let signature = signer.sign(&hash::wide("tb-bfe/signature", &[&self.digest, unsigned]));
        [unsigned, &signature.to_bytes()].concat()
    }

    pub(crate) fn encapsulate(&self, epoch: u64, entropy: &mut Entropy) -> (Vec<u8>, [u8; 32]) {
        let signer = SigningKey::from_bytes(&entropy.draw());
        let tag = signer.verifying_key().to_bytes();
        let seed = *entropy.draw::<32>();
        let mut bytes = [b"kf\x12\x01\x01", &self.digest[..8], &epoch.to_be_bytes(), &tag].concat();
        for (j, slot) in self.bloom(epoch, &tag).into_iter().enumerate() {
            let s = Scalar::random(entropy);
            let id = [self.slot_id(epoch, slot), vec![self.v(&tag)]].concat();
            bytes.extend((G2::generator() * s).to_affine().to_bytes());
            bytes.extend((self.f(&id) * s).to_affine().to_bytes());
            bytes.extend(self.mask(j, e(self.generator(b"w") * s, self.master), &seed));
        }
        let bytes = self.sign(&signer, &bytes);
        let secret = self.secret(&seed, &bytes);
        (bytes, secret)
    }

    /// Runs the algebra on component `j` with any slot-level key, checking nothing.
    pub(crate) fn decapsulate(&self, slot: &Key, j: usize, bytes: &[u8]) -> [u8; 32] {
        let leaf = self.delegate(slot, self.v(&bytes[21..53]), &mut entropy(99));
        let reader = &mut Reader::new(&bytes[53 + 176 * j..]);
        let (b, c) = (g2(reader), g1(reader));
        let shared = e(leaf.a0, b) * e(c * -Scalar::from(1), leaf.a1);
        self.secret(&self.mask(j, shared, reader.take(32).unwrap()), bytes)
    }
}

#[test]
fn the_fast_path_makes_the_same_ciphertexts() {
    let filter = Filter::in_blocks(50, 0.01, 7, 3).unwrap();
    let key = SecretKey::generate(TimeTree::new(4, 3).unwrap(), filter, entropy(0));
    let twin = Public::parse(&key.public_key().to_bytes());
    for epoch in [0, 1, 3, 22, 84] {
        let (bytes, secret) = key.public_key().encapsulate(epoch, entropy(epoch)).unwrap();
        assert_eq!((bytes, *secret.as_bytes()), twin.encapsulate(epoch, &mut entropy(epoch)));
        if epoch == 1 {
            key.public_key().precompute();
        }
    }
}

#[test]
fn either_side_opens_with_the_other_side_s_slots() {
    let mut key = small_key();
    let twin = Public::parse(&key.public_key().to_bytes());
    let root = twin.cover(key.to_bytes().as_ref()).remove(0);
    for epoch in [0, 14, 39] {
        let (bytes, sent) = twin.encapsulate(epoch, &mut entropy(epoch));
        let ciphertext = Ciphertext::verify(key.public_key(), &bytes).unwrap();
        let fast_slots = slots_of(&mut key, epoch);
        for (j, &number) in ciphertext.slots().iter().enumerate() {
            let fast = twin.slot(epoch, number.into(), &fast_slots[number as usize - 1]);
            assert_eq!(twin.decapsulate(&fast, j, &bytes), sent);

            let descend = |key: Key, &part| twin.delegate(&key, part, &mut entropy(5));
            let slow = fast.id.iter().fold(root.clone(), descend);
            let [a, v] = [slow.a0, slow.b[0]].map(|point| point.to_affine().to_bytes());
            let slow = [&a[..], &slow.a1.to_affine().to_bytes(), &v].concat();
            let opened = ciphertext.open(number, &slow.try_into().unwrap()).unwrap();
            assert_eq!(*opened.as_bytes(), sent);
        }
    }
}
