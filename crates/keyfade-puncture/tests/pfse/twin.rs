//! Green and Miers's figures as they stand: three pairings for each share, each with its own
//! interpolation. It knows the real implementation only by its bytes.

use keyfade_core::encoding::Reader;
use keyfade_core::hash;
use keyfade_curve::{G1, G1Affine, G2, G2Affine, Gt, Scalar, bare_pairing};

use super::*;

pub(crate) struct Twin {
    digest: [u8; 32],
    master: G2,
    d: usize,
    pub(crate) paths: Vec<Vec<u64>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Share {
    pub(crate) x: Scalar,
    u: G1,
    r: G2,
}

#[derive(Clone)]
pub(crate) struct Node {
    pub(crate) interval: usize,
    pub(crate) a0: G1,
    pub(crate) a1: G2,
    pub(crate) b: Vec<G1>,
    pub(crate) shares: Vec<Share>,
}

pub(crate) struct Message {
    pub(crate) interval: usize,
    pub(crate) y: Vec<Scalar>,
    c: G2,
    d: G1,
    e: Vec<G1>,
    /// Z^s.
    pub(crate) shared: Gt,
    pub(crate) bytes: Vec<u8>,
    pub(crate) secret: [u8; 32],
}

fn e(p: G1, q: G2) -> Gt {
    bare_pairing(&p.to_affine(), &q.to_affine())
}

fn minus(point: G1) -> G1 {
    point * -Scalar::from(1)
}

/// The weight of `points[k]` in the value at `at`. A repeated point counts as a zero.
fn weight(points: &[Scalar], k: usize, at: Scalar) -> Scalar {
    (0..points.len()).filter(|&i| i != k).fold(Scalar::from(1), |all, i| {
        let inverse = Scalar::invert_many_vartime(&[points[k] - points[i]]);
        all * (at - points[i]) * inverse.map_or(Scalar::from(0), |inverse| inverse[0])
    })
}

fn raw_g1(reader: &mut Reader) -> G1 {
    G1Affine::read_raw_trusted(reader).unwrap().into()
}

fn raw_g2(reader: &mut Reader) -> G2 {
    G2Affine::read_raw_trusted(reader).unwrap().into()
}

fn share(reader: &mut Reader) -> Share {
    Share { x: Scalar::from_bytes(reader.array().unwrap()), u: raw_g1(reader), r: raw_g2(reader) }
}

impl Twin {
    /// For a key from `small_key`.
    pub(crate) fn new(public: &PublicKey) -> Self {
        let bytes = public.to_bytes();
        let under = |a| [vec![a], vec![a, 1], vec![a, 2], vec![a, 3]];
        Self {
            digest: hash::short("public-key", &[&bytes]),
            master: G2Affine::read(&mut Reader::new(&bytes[8..])).unwrap().into(),
            d: usize::from(bytes[7]) + 1,
            paths: [vec![]].into_iter().chain((1..=3).flat_map(under)).collect(),
        }
    }

    fn generator(&self, name: &[u8]) -> G1 {
        G1::hash(
            "keyfade/1/bbg-generator_BLS12381G1_XMD:SHA-256_SSWU_RO_",
            &[&self.digest, name].concat(),
        )
    }

    fn v(&self, x: Scalar) -> G1 {
        let known: Vec<_> = (0..=self.d as u64).map(Scalar::from).collect();
        let at =
            |i: usize| if i == 0 { self.generator(b"w") } else { self.generator(&[b'v', i as u8]) };
        (0..=self.d).fold(G1::default(), |sum, i| sum + at(i) * weight(&known, i, x))
    }

    pub(crate) fn encrypt(&self, interval: usize, names: &[&[u8]], seed: u64) -> Message {
        let (digest, seed) = (&self.digest[..], *entropy(seed).draw::<32>());
        let mut tags: Vec<[u8; 32]> =
            names.iter().map(|name| hash::short("pfse/tag-name", &[digest, name])).collect();
        tags.sort();
        let number = (interval as u64).to_be_bytes();
        let mut bytes =
            [b"kf\x1a\x01\x01", &digest[..8], &number, &[tags.len() as u8], &tags.concat()]
                .concat();

        let s = Scalar::hash("pfse/coins", &[digest, &seed, &bytes]);
        let c = G2::generator() * s;
        let id: [u8; 32] =
            hash::short("pfse/message", &[digest, &number, &c.to_affine().to_bytes()]);
        let mut y = vec![Scalar::hash("pfse/id", &[digest, &id])];
        y.extend((0..self.d - 1).map(|i| match tags.get(i) {
            Some(tag) => Scalar::hash("pfse/tag", &[digest, tag]),
            None => Scalar::hash("pfse/padding", &[digest, &[i as u8]]),
        }));
        let steps = self.paths[interval].iter().zip(1..);
        let f = steps.fold(self.generator(b"h\0"), |sum, (&step, j)| {
            sum + self.generator(&[b'h', j]) * step.into()
        });
        let (d, e_points): (_, Vec<_>) = (f * s, y.iter().map(|&y| self.v(y) * s).collect());
        let shared = e(self.generator(b"w") * s, self.master);

        bytes.extend(c.to_affine().to_bytes());
        bytes.extend([d].iter().chain(&e_points).flat_map(|point| point.to_affine().to_bytes()));
        let pad = hash::wide("pfse/mask", &[digest, &*shared.to_bytes()]);
        bytes.extend(seed.iter().zip(pad).map(|(a, b)| a ^ b));
        let secret = hash::short("pfse/secret", &[digest, &seed, &bytes]);
        Message { interval, y, c, d, e: e_points, shared, bytes, secret }
    }

    /// Everything in a stored secret key.
    pub(crate) fn nodes(&self, key: &SecretKey) -> Vec<Node> {
        let bytes = key.to_bytes();
        let reader = &mut Reader::new(&bytes.as_ref()[5..]);
        reader.sized().unwrap();
        let count = reader.u32().unwrap();
        let earlier: Vec<_> = (0..count).map(|_| reader.u32().unwrap() as usize).collect();
        let later: Vec<_> = (0..count).map(|_| share(reader)).collect();
        let node = |reader: &mut Reader| {
            let (interval, fertile) = (reader.u64().unwrap() as usize, reader.u8().unwrap() == 1);
            let mut list = reader.u32().unwrap() as usize;
            let mut shares = vec![share(reader)];
            while list > 0 {
                shares.push(later[list - 1]);
                list = earlier[list - 1];
            }
            let (a1, a0) = (raw_g2(reader), raw_g1(reader));
            let b = (self.paths[interval].len()..2)
                .filter(|_| fertile)
                .map(|_| raw_g1(reader))
                .collect();
            Node { interval, a0, a1, b, shares }
        };
        (0..reader.u32().unwrap()).map(|_| node(reader)).collect()
    }

    /// The HIBE half, e(a0, C) / e(D, a1), with the node steered towards the message's path as far
    /// as its b_j allow. Nothing is checked.
    pub(crate) fn hibe_part(&self, node: &Node, message: &Message) -> Gt {
        let steps = self.paths[message.interval].iter().skip(self.paths[node.interval].len());
        let a0 = steps.zip(&node.b).fold(node.a0, |a0, (&step, &b)| a0 + b * step.into());
        e(a0, message.c) * e(minus(message.d), node.a1)
    }

    /// The divisors of figure 2's Z_j, for one share.
    pub(crate) fn share_part(&self, share: &Share, message: &Message) -> Gt {
        let points = [&message.y[..], &[share.x]].concat();
        let omega = |k| weight(&points, k, Scalar::from(0));
        let tags = message
            .e
            .iter()
            .enumerate()
            .fold(G1::default(), |sum, (k, &point)| sum + point * omega(k));
        e(minus(tags), share.r) * e(minus(share.u * omega(self.d)), message.c)
    }
}

/// Figure 2 with no folding: every share keeps its own first component, and there is no tree.
#[test]
fn the_paper_s_own_key_opens_our_ciphertexts_until_punctured() {
    let twin = Twin::new(small_key(1).public_key());
    let (w, g, mut coins) = (twin.generator(b"w"), G2::generator(), entropy(0));
    // `small_key` draws its master scalar first.
    let [alpha, r, lambda, r0, r1] = [(); 5].map(|()| Scalar::random(&mut coins));
    let component = |first, x, r| (first, Share { x, u: twin.v(x) * r, r: g * r });
    let decrypt = |key: &[(G1, Share)], message: &Message| {
        key.iter().fold(Gt::default(), |all, (first, share)| {
            all * e(*first, message.c) * twin.share_part(share, message)
        })
    };

    let (tagged, other) = (twin.encrypt(0, &[b"tag"], 1), twin.encrypt(0, &[], 2));
    let t0 = Scalar::from(99);
    assert_eq!(decrypt(&[component(w * (alpha + r), t0, r)], &tagged), tagged.shared);
    let punctured = [
        component(w * (alpha + r + r0 - lambda), t0, r + r0),
        component(w * (lambda + r1), tagged.y[1], r1),
    ];
    assert_eq!(decrypt(&punctured, &other), other.shared);
    assert_ne!(decrypt(&punctured, &tagged), tagged.shared);
}

#[test]
fn the_folded_path_agrees_with_the_figures() {
    let mut key = small_key(3);
    let (public, twin) = (key.public_key().clone(), Twin::new(key.public_key()));
    for (seed, span) in [(1, 0..13), (2, 2..7), (3, 6..7)] {
        key.puncture_tag(public.tag(&[seed as u8]), span, entropy(seed)).unwrap();
    }
    let nodes = twin.nodes(&key);
    for (interval, names) in
        [(0, &[][..]), (5, &[&b"a"[..]]), (6, &[b"b", b"a", b"c"]), (11, &[b"\x02"])]
    {
        let message = twin.encrypt(interval, names, 7);
        let tags: Vec<_> = names.iter().map(|name| public.tag(name)).collect();
        assert_eq!(
            public.encapsulate(interval as u64, &tags, entropy(7)).unwrap().0,
            message.bytes
        );
        assert_eq!(*key.decapsulate(&message.bytes).unwrap().0.as_bytes(), message.secret);

        let node = nodes.iter().rfind(|node| node.interval <= interval).unwrap();
        let slow = node.shares.iter().fold(twin.hibe_part(node, &message), |all, share| {
            all * twin.share_part(share, &message)
        });
        assert_eq!(slow, message.shared);
    }
}
