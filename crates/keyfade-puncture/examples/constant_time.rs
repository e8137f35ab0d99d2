//! Works on secrets that valgrind's memcheck follows. `.ci/constant-time` runs it.
//!
//! Keys are made in the open, encoded, classified and decoded again. Each result must still be
//! classified, or memcheck lost the secret on the way and its silence means nothing.

use std::hint::black_box;

use keyfade_core::encoding::{HEADER_LEN, Kind, fields};
use keyfade_core::taint::{classify, count_classified};
use keyfade_core::{Entropy, SharedSecret};
use keyfade_curve::{
    Affine, Field, FixedBase, FixedGt, G1Affine, G2Affine, Gt, Point, Scalar, SmallBase,
    g1_generator, g2_generator, gt_generator,
};
use keyfade_identity::{boneh_franklin, hibe};
use keyfade_lattice::{self as ntru, Backend};
use keyfade_puncture::bfe::{Scheme, SecretKey};
use keyfade_puncture::{Error, Filter, TimeTree, pfse, tb_bfe};

/// The header and the parameter set.
const NTRU_PREFIX_LEN: usize = HEADER_LEN + 1;

fn main() {
    // Valgrind runs one thread at a time anyway.
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
    match std::env::args().nth(1).as_deref() {
        Some("planted_branch") => planted_branch(opened_secret()),
        Some("planted_index") => planted_index(opened_secret()),
        Some("lanes") => {
            assert_eq!(keyfade_curve::backend_name(), "portable");
            powers();
            batches();
            flights_together();
        }
        Some(other) => panic!("there is no check named {other}"),
        None => {
            // These come first, while the generators have no tables.
            pairing_kems();
            green_miers();
            powers();
            batches();
            flights_together();
            Scheme::ALL.iter().for_each(|&scheme| bloom_filter_kem(scheme));
            for backend in [Backend::Scalar, Backend::Avx2] {
                lattice("ntru-1024", backend);
                lattice("ntru-2048", backend);
            }
        }
    }
}

fn pairing_kems() {
    println!("Boneh-Franklin and the hierarchy: delegation and decapsulation");
    let (key, ciphertext) = boneh_franklin_key();
    assert_followed(key.decapsulate(&ciphertext).unwrap().as_bytes());
    assert!(key.decapsulate(&changed(ciphertext)).is_err());

    let root = hibe::SecretKey::generate(1, entropy(1)).unwrap();
    let (ciphertext, _) = root.public_key().encapsulate(&[b"ann"], entropy(2)).unwrap();
    let bytes = root.to_bytes();
    classify_last(bytes.as_ref(), G2Affine::LEN + 2 * G1Affine::LEN);
    let root = hibe::SecretKey::from_bytes(bytes.as_ref()).unwrap();
    let key = root.delegate(b"ann", secret_entropy(3)).unwrap();
    assert_followed(key.decapsulate(&ciphertext).unwrap().as_bytes());
    assert!(key.decapsulate(&changed(ciphertext)).is_err());
}

fn green_miers() {
    println!("pfse: puncturing and decapsulation");
    let key = pfse::SecretKey::generate(TimeTree::new(2, 2).unwrap(), 1, entropy(1)).unwrap();
    let [first, second] =
        [2, 3].map(|n| key.public_key().encapsulate(2, &[], entropy(n)).unwrap().0);
    let bytes = key.to_bytes();
    // The root's U, R, a1, a0 and b_j.
    classify_last(bytes.as_ref(), 2 * G2Affine::RAW_LEN + 4 * G1Affine::RAW_LEN);
    let mut key = pfse::SecretKey::from_bytes(bytes.as_ref()).unwrap();
    let (secret, id) = key.decapsulate(&first).unwrap();
    assert_followed(secret.as_bytes());
    key.puncture(id, secret_entropy(4)).unwrap();
    assert_followed(key.decapsulate(&second).unwrap().0.as_bytes());
    assert!(key.decapsulate(&changed(second)).is_err());
}

fn powers() {
    println!("Powers in GT, and multiples in G1 and G2, without tables and with them");
    let mut entropy = secret_entropy(1);
    let exponents = [(); 8].map(|()| Scalar::random(&mut entropy));
    let base = gt_generator().pow_many(&[Scalar::from(2)])[0];
    assert_followed(&*base.pow(exponents[0]).pow(exponents[1]).to_bytes());

    let gt = FixedGt::new(base);
    for _ in 0..2 {
        assert_followed(&*gt.pow_many(&exponents)[7].to_bytes());
        assert_followed(&g1_generator().mul_many(&exponents)[7].to_bytes());
        assert_followed(&g2_generator().mul_many(&exponents)[7].to_bytes());
        assert_followed(&g1_generator().mul(exponents[0]).to_affine().to_bytes());
        gt.precompute();
        g1_generator().precompute();
        g2_generator().precompute();
    }
}

fn batches() {
    println!("Batches of secret points and scalars");
    let mut entropy = secret_entropy(2);
    // So many are added in affine coordinates.
    let scalars = [(); 200].map(|()| Scalar::random(&mut entropy));
    let (g1, g2) = (batches_on(g1_generator(), &scalars), batches_on(g2_generator(), &scalars));
    let pairs = Vec::from_iter(g1.into_iter().zip(g2).take(6));
    let mut values = Gt::pairing_products(&Vec::from_iter(pairs.chunks(2)));
    assert_followed(&*values[2].to_bytes());
    Gt::pow_each(&mut values, &scalars[..3]);
    assert_followed(&*values[2].to_bytes());
}

fn batches_on<F: Field>(generator: &FixedBase<F>, scalars: &[Scalar]) -> Vec<Affine<F>> {
    let followed = |point: Point<F>| assert_followed(point.to_affine().to_bytes().as_ref());
    let points = generator.mul_many(scalars).to_vec();
    let encodings = Vec::from_iter(points[..4].iter().map(|point| point.to_bytes()));
    let decoded =
        Affine::<F>::decompress_each(&Vec::from_iter(encodings.iter().map(AsRef::as_ref)));
    followed(decoded[3].unwrap().into());
    Affine::check_all(&points[..3]).unwrap();
    followed(Point::sum(&points[..40]));

    let mut products = [0, 1, 2].map(|i| Point::from(points[i]));
    Point::mul_each(&mut products, &scalars[..3]);
    followed(products[2]);
    followed(SmallBase::mul_each(&[&SmallBase::new(generator.base()); 3], &scalars[..3])[2]);
    if keyfade_curve::batch_len() > 1 {
        let public = Vec::from_iter((0..10).map(|i| Scalar::hash("public", &[&[i]])));
        followed(Point::sum_of_products_vartime(&points[..10], &public));
    }
    points
}

fn flights_together() {
    println!("tb-bfe: slot derivation, and three decapsulations at once");
    let (tree, filter) = (TimeTree::new(2, 1).unwrap(), Filter::new(3, 0.01, 3).unwrap());
    let mut key = tb_bfe::SecretKey::generate(tree, filter, entropy(1));
    let mut epoch = key.take_epoch(1, secret_entropy(2)).unwrap().open(secret_entropy(3)).unwrap();
    let flights = [4, 5, 6].map(|seed| key.public_key().encapsulate(1, entropy(seed)).unwrap().0);
    for secret in epoch.decapsulate_each(&flights.each_ref().map(Vec::as_slice)) {
        assert_followed(secret.unwrap().as_bytes());
    }
}

fn bloom_filter_kem(scheme: Scheme) {
    println!("{scheme}: slot derivation and decapsulation");
    let (tree, filter) = (TimeTree::new(2, 2).unwrap(), Filter::new(20, 0.05, 2).unwrap());
    assert!(filter.slots() >= 4 * 32, "a smaller batch is derived without tables");
    let mut key = SecretKey::generate(scheme, tree, filter, entropy(1));
    key.publish_until(2, entropy(2)).unwrap();
    let (public, bytes) = (key.public_key().clone(), key.to_bytes());
    let (tree_key, masters) = match fields(Kind::BfeSecretKey, bytes.as_ref()) {
        Ok([_, tree_key, masters]) => (tree_key, masters),
        Err(_) => (bytes.as_ref(), &[][..]),
    };
    if !tree_key.is_empty() {
        // The root: a1, then a0 and a point for each of the tree's levels, the slot and the tag.
        classify_last(tree_key, G2Affine::LEN + 5 * G1Affine::LEN);
    }
    let is_lattice = matches!(scheme, Scheme::NtruBfe | Scheme::Hybrid);
    classify(&masters[masters.len() / 2 + if is_lattice { NTRU_PREFIX_LEN } else { 0 }..]);

    let mut key = SecretKey::from_bytes(bytes.as_ref()).unwrap();
    let mut epoch = key.take_epoch(1, secret_entropy(3)).unwrap().open(secret_entropy(4)).unwrap();
    let (ciphertext, _) = public.encapsulate(1, entropy(5)).unwrap();
    assert_followed(epoch.decapsulate(&ciphertext).unwrap().as_bytes());
    let (ciphertext, _) = public.encapsulate(1, entropy(6)).unwrap();
    assert!(matches!(epoch.decapsulate(&changed(ciphertext)), Err(Error::Damaged(_))));
}

fn lattice(set: &str, backend: Backend) {
    println!("{set} on {}: extraction and decapsulation", backend.name());
    let samples = concat!(env!("CARGO_MANIFEST_DIR"), "/../keyfade-lattice/tests/frozen");
    let bytes = std::fs::read(format!("{samples}/{set}-1.master-key")).unwrap();
    classify(&bytes[NTRU_PREFIX_LEN..]);
    let master = ntru::MasterKey::from_bytes(&bytes).unwrap().with_backend(backend);

    let bytes = master.extract(b"ann").to_bytes();
    assert_followed(&bytes.as_ref()[NTRU_PREFIX_LEN..]);
    let key = ntru::UserKey::from_bytes(master.public_key(), b"ann", bytes.as_ref()).unwrap();
    let key = key.with_backend(backend);
    for identity in [b"ann", b"bob"] {
        let (ciphertext, _) = master.public_key().encapsulate(identity, entropy(1));
        assert_followed(key.decapsulate(&ciphertext).unwrap().as_bytes());
    }
}

fn boneh_franklin_key() -> (boneh_franklin::UserKey, Vec<u8>) {
    let master = boneh_franklin::MasterKey::generate(entropy(1));
    let (public, bytes) = (master.public_key(), master.extract(b"ann").to_bytes());
    classify_last(bytes.as_ref(), G1Affine::LEN);
    let key = boneh_franklin::UserKey::from_bytes(public, b"ann", bytes.as_ref()).unwrap();
    (key, public.encapsulate(b"ann", entropy(2)).0)
}

/// The plants use a secret that came through a pairing and past a verdict.
fn opened_secret() -> SharedSecret {
    let (key, ciphertext) = boneh_franklin_key();
    key.decapsulate(&ciphertext).unwrap()
}

#[inline(never)]
fn planted_branch(secret: SharedSecret) {
    if secret.as_bytes()[0] & 1 == 1 {
        println!("odd");
    }
}

#[inline(never)]
fn planted_index(secret: SharedSecret) {
    black_box(black_box(&[0u8; 256])[usize::from(secret.as_bytes()[0])]);
}

fn entropy(seed: u8) -> Entropy {
    Entropy::from_seed(&[seed; 32])
}

fn secret_entropy(seed: u8) -> Entropy {
    let seed = [seed; 32];
    classify(&seed);
    Entropy::from_seed(black_box(&seed))
}

fn classify_last(bytes: &[u8], len: usize) {
    classify(&bytes[bytes.len() - len..]);
}

fn changed(mut ciphertext: Vec<u8>) -> Vec<u8> {
    *ciphertext.last_mut().unwrap() ^= 1;
    ciphertext
}

#[track_caller]
fn assert_followed(secret: &[u8]) {
    assert_eq!(count_classified(secret), secret.len(), "memcheck is not following this secret");
}
