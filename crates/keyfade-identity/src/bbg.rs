//! Boneh-Boyen-Goh hierarchical identity-based encryption (Eurocrypt 2005, section 3).
//!
//! With master scalar a, generator P of G2 and F(path) = h_0 + sum of path_j * h_j:
//!
//! ```text
//! key:         a0 = a*w + r*F(path),  a1 = r*P,  b_j = r*h_j for each level still open
//! ciphertext:  B = s*P,  C = s*F(path),  shared value Z^s for Z = e(w, a*P)
//! ```
//!
//! On its own this resists chosen plaintexts only; each scheme on top adds its own transform.

use std::num::NonZeroU32;
use std::sync::OnceLock;

use keyfade_core::encoding::Reader;
use keyfade_core::taint::declassify;
use keyfade_core::{DecodeError, Entropy};
use keyfade_curve::{
    FixedBase, FixedGt, G1, G1Affine, G1Base, G2, G2Affine, Gt, Scalar, g2_generator,
};
use zeroize::Zeroizing;

const GENERATOR_DOMAIN: &str = "keyfade/1/bbg-generator_BLS12381G1_XMD:SHA-256_SSWU_RO_";

/// One step of a path. It is public, and never zero, which would make a child equal to its parent.
pub trait Component: Copy {
    fn times(self, point: G1) -> G1;
}

impl Component for NonZeroU32 {
    fn times(self, point: G1) -> G1 {
        point.mul_small_vartime(self.get().into())
    }
}

/// For hashes, which nobody can make zero.
impl Component for Scalar {
    fn times(self, point: G1) -> G1 {
        point * self
    }
}

/// The master scalar, which exists only until the root key does.
#[derive(Debug)]
pub struct Master(Box<Zeroizing<Scalar>>);

impl Master {
    pub fn generate(entropy: &mut Entropy) -> Self {
        Self(Box::new(Zeroizing::new(Scalar::random(entropy))))
    }

    /// a*P, the only point that a public key stores.
    pub fn public(&self) -> G2Affine {
        g2_generator().mul(**self.0).to_affine()
    }
}

/// Public parameters. All of G1's are hashed from the key's digest when first needed, so nobody
/// knows a relation between them.
#[derive(Debug)]
pub struct Params {
    digest: [u8; 32],
    master: G2Affine,
    w: OnceLock<G1>,
    h: Vec<OnceLock<G1Base>>,
    z: OnceLock<FixedGt>,
}

impl Params {
    /// `digest` covers the whole public key, `master` included.
    pub fn new(digest: [u8; 32], master: G2Affine, depth: u8) -> Self {
        let h = (0..=depth).map(|_| OnceLock::new()).collect();
        Self { digest, master, w: OnceLock::new(), h, z: OnceLock::new() }
    }

    pub fn digest(&self) -> &[u8; 32] {
        &self.digest
    }

    pub fn master(&self) -> G2Affine {
        self.master
    }

    pub fn w(&self) -> G1 {
        *self.w.get_or_init(|| self.generator(b"w"))
    }

    /// The generator of a level. Levels count from 1; h_0 belongs to the root.
    pub fn h(&self, level: usize) -> &G1Base {
        self.h[level].get_or_init(|| FixedBase::new(self.generator(&[b'h', level as u8])))
    }

    pub fn z(&self) -> &FixedGt {
        self.z.get_or_init(|| {
            FixedGt::new(Gt::pairing_product(&[(self.w().to_affine(), self.master)]))
        })
    }

    /// F(path).
    pub fn identity_vartime(&self, path: &[impl Component]) -> G1 {
        path.iter().zip(1..).fold(self.h(0).base(), |sum, (component, level)| {
            sum + component.times(self.h(level).base())
        })
    }

    pub fn depth(&self) -> usize {
        self.h.len() - 1
    }

    /// A point that nobody knows a logarithm of. `w` and names that start with `h` are taken.
    pub fn generator(&self, name: &[u8]) -> G1 {
        G1::hash(GENERATOR_DOMAIN, &[&self.digest, name].concat())
    }
}

/// The secret key of one identity.
// Secrets stay on the heap, so that moving a key leaves no copy behind.
#[derive(Debug)]
pub struct Key {
    identity: G1,
    /// a0, then b_j for the last levels of the hierarchy, in order.
    g1: Zeroizing<Vec<G1>>,
    a1: Box<Zeroizing<G2>>,
}

impl Key {
    /// The key of the empty path.
    pub fn root(params: &Params, master: Master, entropy: &mut Entropy) -> Self {
        let mut g1 = Zeroizing::new(vec![G1::default(); 1 + params.depth()]);
        g1[0] = params.w() * **master.0;
        Self { identity: params.h(0).base(), g1, a1: Box::default() }.randomised(params, entropy)
    }

    /// The key of this identity's child, at the first open level, which must exist.
    pub fn delegate(
        &self,
        params: &Params,
        component: impl Component,
        entropy: &mut Entropy,
    ) -> Self {
        let h = params.h(self.first_open_level(params)).base();
        let mut g1 = Zeroizing::new(self.g1[1..].to_vec());
        g1[0] = self.a0() + component.times(g1[0]);
        let identity = self.identity + component.times(h);
        Self { identity, g1, a1: self.a1.clone() }.randomised(params, entropy)
    }

    /// A key of the same identity with only the last `open_levels` levels open. It cannot derive
    /// any identity that uses a level before those.
    ///
    /// It has this key's r, so call [`Self::randomised`] if this key lives on and changes.
    pub fn sterile(&self, open_levels: usize) -> Self {
        let open = &self.b()[self.b().len() - open_levels..];
        let g1 = Zeroizing::new([&self.g1[..1], open].concat());
        Self { identity: self.identity, g1, a1: self.a1.clone() }
    }

    /// Puts a key together from F of its path, a0 followed by its b_j, and a1.
    pub fn from_parts(identity: G1, g1: Zeroizing<Vec<G1>>, a1: G2) -> Self {
        Self { identity, g1, a1: Box::new(Zeroizing::new(a1)) }
    }

    /// F of this key's path.
    pub fn identity(&self) -> G1 {
        self.identity
    }

    pub fn a0(&self) -> G1 {
        self.g1[0]
    }

    pub fn a1(&self) -> G2 {
        **self.a1
    }

    /// b_j for each open level.
    pub fn b(&self) -> &[G1] {
        &self.g1[1..]
    }

    /// Whether a0 and each b_j have the form above, for the r in a1.
    pub fn is_genuine(&self, params: &Params) -> bool {
        let (p, a1) = (G2::generator().to_affine(), self.a1.to_affine());
        let [a0, w, identity] = [self.a0(), params.w(), self.identity].map(G1::to_affine);
        // Every genuine key gives the same answers.
        let holds = |pairs: &[_]| declassify(Gt::pairing_product(pairs).is_one());
        holds(&[(-a0, p), (w, params.master), (identity, a1)])
            && self.b().iter().zip(self.first_open_level(params)..).all(|(b, level)| {
                let h = params.h(level).base().to_affine();
                holds(&[(-b.to_affine(), p), (h, a1)])
            })
    }

    /// How many bytes [`Self::write`] appends.
    pub fn encoded_len(&self) -> usize {
        G2Affine::LEN + self.g1.len() * G1Affine::LEN
    }

    /// Appends a1, a0 and the b_j.
    pub fn write(&self, out: &mut Vec<u8>) {
        out.extend(self.a1.to_affine().to_bytes());
        for point in Zeroizing::new(G1::to_affine_many(&self.g1)).iter() {
            out.extend(point.to_bytes());
        }
    }

    /// Reads the key of `path`, with every later level open.
    pub fn read(
        reader: &mut Reader<'_>,
        params: &Params,
        path: &[impl Component],
    ) -> Result<Self, DecodeError> {
        Self::read_sterile(reader, params, path, params.depth() - path.len())
    }

    /// Reads a key of `path` that has the last `open_levels` levels open.
    pub fn read_sterile(
        reader: &mut Reader<'_>,
        params: &Params,
        path: &[impl Component],
        open_levels: usize,
    ) -> Result<Self, DecodeError> {
        let a1 = Box::new(Zeroizing::new(G2Affine::read(reader)?.into()));
        let mut g1 = Zeroizing::new(vec![G1::default(); 1 + open_levels]);
        for point in g1.iter_mut() {
            *point = G1Affine::read(reader)?.into();
        }
        Ok(Self { identity: params.identity_vartime(path), g1, a1 })
    }

    /// Adds a fresh t to r. Without it, two children would give away their parent.
    pub fn randomised(mut self, params: &Params, entropy: &mut Entropy) -> Self {
        let t = Scalar::random(entropy);
        let levels = self.first_open_level(params)..;
        self.g1[0] = self.g1[0] + self.identity * t;
        for (b, level) in self.g1[1..].iter_mut().zip(levels) {
            *b = *b + params.h(level).mul(t);
        }
        **self.a1 = **self.a1 + g2_generator().mul(t);
        self
    }

    fn first_open_level(&self, params: &Params) -> usize {
        params.depth() + 1 - self.b().len()
    }
}

/// Z^s, from the (a0, a1) of a key and the (B, C) of a ciphertext for the same identity.
pub fn shared_value(a0: G1Affine, a1: G2Affine, b: G2Affine, c: G1Affine) -> Gt {
    Gt::pairing_product(&[(a0, b), (-c, a1)])
}
