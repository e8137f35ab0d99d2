//! `ibbe-bfe`: Delerablée's broadcast to the slots (as in Göth et al. 2023).
//!
//! With z_i the hash of slot i, and P the product of X + z_i over the distinct slots:
//!
//! ```text
//! public:  c^j*G for j up to k,  W = b*c*H,  Z = e(G, H)^b       slot i:  b/(c + z_i) * H
//! body:    C1 = -t*W,  C2 = t*P(c)*G,  the seed under Z^t
//! open:    Z^t = (e(R(c)*G, C1) * e(C2, slot))^(1/Q(0))  for Q = P/(X + z_i),  R = (Q - Q(0))/X
//! ```

use keyfade_core::encoding::read_whole;
use keyfade_core::taint::{declassify, declassify_all};
use keyfade_core::{DecodeError, Entropy};
use keyfade_curve::{
    G1, G1Affine, G2, G2Affine, Gt, Scalar, g1_generator, g2_generator, gt_generator, polynomial,
};
use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

use super::flat::{Deriver, FORGED, Flat, MISMATCH, Seed, Sender, Slots, identity};

const POINTS_LEN: usize = G2Affine::LEN + G1Affine::LEN;

pub(super) struct Delerablee;

struct Public {
    powers: Vec<G1Affine>,
    w: G2Affine,
    z: Gt,
}

/// The digest, b and c.
struct Master([u8; 32], Zeroizing<[Scalar; 2]>);

impl Flat for Delerablee {
    fn slot_len(&self) -> usize {
        G2Affine::LEN
    }

    fn public_len(&self, hashes: usize) -> usize {
        hashes * G1Affine::LEN + G2Affine::LEN + Gt::LEN
    }

    fn master_len(&self) -> usize {
        64
    }

    fn body_len(&self, _: usize) -> usize {
        POINTS_LEN + 32
    }

    fn generate(&self, hashes: usize, mut entropy: Entropy) -> (Vec<u8>, Zeroizing<Vec<u8>>) {
        let (b, c) = (Scalar::random(&mut entropy), Scalar::random(&mut entropy));
        (encode_public(hashes, [b, c]), Zeroizing::new([b.to_bytes(), c.to_bytes()].concat()))
    }

    fn decode(&self, hashes: usize, public: &[u8]) -> Result<Box<dyn Sender>, DecodeError> {
        read_whole(public, |reader| {
            let powers =
                [vec![G1::generator().to_affine()], G1Affine::read_many(reader, hashes)?].concat();
            let (w, z) = (G2Affine::read(reader)?, Gt::from_bytes(reader.array()?));
            let z = z.filter(|z| !z.is_one()).ok_or(DecodeError::Invalid("group element"))?;
            Ok(Box::new(Public { powers, w, z }) as _)
        })
    }

    fn deriver(
        &self,
        digest: [u8; 32],
        public: &[u8],
        master: &[u8],
    ) -> Result<Box<dyn Deriver>, DecodeError> {
        let scalars =
            read_whole(master, |reader| Ok([Scalar::read(reader)?, Scalar::read(reader)?]))?;
        let hashes = (public.len() - self.public_len(0)) / G1Affine::LEN;
        let is_ours = encode_public(hashes, scalars) == public;
        is_ours.then(|| Box::new(Master(digest, Zeroizing::new(scalars))) as _).ok_or(MISMATCH)
    }
}

impl Public {
    /// The encoding of C1 and C2.
    fn points(&self, product: &[Scalar], t: Scalar) -> Zeroizing<Vec<u8>> {
        let (c1, c2) = (G2::from(self.w) * -t, self.evaluate_vartime(product) * t);
        Zeroizing::new([&c1.to_affine().to_bytes()[..], &c2.to_affine().to_bytes()].concat())
    }

    fn evaluate_vartime(&self, polynomial: &[Scalar]) -> G1 {
        G1::sum_of_products_vartime(&self.powers[..polynomial.len()], polynomial)
    }
}

impl Sender for Public {
    fn encrypt(&self, to: Slots<'_>, seed: &Seed) -> Vec<u8> {
        let t = Scalar::from_wide(&to.coins(seed, 0));
        [&self.points(&product(to), t)[..], &to.mask(seed, 0, self.z.pow(t))[..]].concat()
    }

    fn open(
        &self,
        to: Slots<'_>,
        position: usize,
        slot: &[u8],
        body: &[u8],
    ) -> Result<Seed, DecodeError> {
        let (c1, c2, wrap) =
            read_whole(body, |r| Ok((G2Affine::read(r)?, G1Affine::read(r)?, r.array()?)))?;
        let product = product(to);
        let (q, _) = polynomial::divide_by_root(&product, -z(to.digest, to.numbers[position]));
        let root = q[0].invert();
        let scaled = Vec::from_iter(q[1..].iter().map(|&coefficient| coefficient * root));
        let (r, c2) =
            (self.evaluate_vartime(&scaled).to_affine(), (G1::from(c2) * root).to_affine());
        let seed = to.mask(
            wrap,
            0,
            Gt::pairing_product(&[(r, c1), (c2, read_whole(slot, G2Affine::read_trusted)?)]),
        );
        // If both points are right, so is the wrap that the seed came from.
        let again = self.points(&product, Scalar::from_wide(&to.coins(&seed, 0)));
        let is_honest = again.ct_eq(&body[..POINTS_LEN]) & to.has_nonce_of(&seed);
        // The sender sees the verdict.
        bool::from(declassify(is_honest)).then_some(seed).ok_or(FORGED)
    }
}

impl Deriver for Master {
    fn derive(&self, first: u32, slots: &mut [&mut [u8]]) {
        let [b, c] = *self.1;
        let exponents = (0..slots.len()).map(|i| b * (c + z(&self.0, first + i as u32)).invert());
        let keys = g2_generator().mul_many(&Zeroizing::new(exponents.collect::<Vec<_>>()));
        slots
            .iter_mut()
            .zip(keys.iter())
            .for_each(|(slot, key)| slot.copy_from_slice(&key.to_bytes()));
    }
}

fn encode_public(hashes: usize, [b, c]: [Scalar; 2]) -> Vec<u8> {
    let powers = Zeroizing::new(Vec::from_iter((1..=hashes as u64).map(|j| c.pow_vartime(j))));
    let mut public: Vec<u8> =
        g1_generator().mul_many(&powers).iter().flat_map(|power| power.to_bytes()).collect();
    public.extend(g2_generator().mul(b * c).to_affine().to_bytes());
    public.extend(*gt_generator().pow_many(&[b])[0].to_bytes());
    // This is the public key.
    declassify_all(&mut public);
    public
}

fn z(digest: &[u8; 32], number: u32) -> Scalar {
    Scalar::hash("bfe/slot", &[&identity(digest, number)])
}

fn product(to: Slots<'_>) -> Vec<Scalar> {
    let distinct = std::collections::BTreeSet::from_iter(to.numbers);
    polynomial::from_roots(&Vec::from_iter(
        distinct.into_iter().map(|&number| -z(to.digest, number)),
    ))
}
