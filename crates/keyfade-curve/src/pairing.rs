//! Products of pairings.

use std::ptr::from_ref;

use blst::{blst_p1_affine, blst_p2_affine};
use zeroize::Zeroizing;

use crate::lanes::{Lanes, WIDTH};
use crate::{G1Affine, G2Affine, Gt, backend};

type Pair = (G1Affine, G2Affine);

/// The shortest batches that go to the lanes.
const FEWEST_PAIRS: usize = 3;
const FEWEST_EXPONENTIATIONS: usize = 2;

impl Gt {
    /// The product of the pairings of all `pairs`, with one final exponentiation.
    pub fn pairing_product(pairs: &[Pair]) -> Self {
        Self::pairing_products(&[pairs])[0]
    }

    /// [`Self::pairing_product`] of each list of pairs.
    pub fn pairing_products(products: &[&[Pair]]) -> Zeroizing<Vec<Self>> {
        let mut values = Zeroizing::new(vec![Self::default(); products.len()]);
        for (values, products) in values.chunks_mut(WIDTH).zip(products.chunks(WIDTH)) {
            match backend::lanes(products.iter().map(|pairs| pairs.len()).sum(), FEWEST_PAIRS) {
                Some(lanes) => miller_loops_in_lanes(lanes, values, products),
                None => values
                    .iter_mut()
                    .zip(products)
                    .for_each(|(out, pairs)| *out = miller_loop(pairs)),
            }
            match backend::lanes(values.len(), FEWEST_EXPONENTIATIONS) {
                Some(lanes) => lanes.final_exponentiations(values),
                None => values.iter_mut().for_each(|value| *value = final_exponentiation(value)),
            }
        }
        values
    }

    /// The pairing of each point with `q`. None may be the identity.
    pub fn pair_each(points: &[G1Affine], q: &G2Affine) -> Zeroizing<Vec<Self>> {
        if backend::lanes(points.len(), FEWEST_PAIRS).is_some() {
            let pairs = Zeroizing::new(Vec::from_iter(points.iter().map(|&p| (p, *q))));
            return Self::pairing_products(&Vec::from_iter(pairs.chunks(1)));
        }
        // The pairings share the 68 lines of a Miller loop. Those are elements of Fp6, two of which take
        // the room of one of ours.
        let mut lines = Zeroizing::new(vec![Self::default(); 34]);
        // SAFETY: blst writes 68 elements of Fp6, and reads a point in its own layout.
        unsafe { blst::blst_precompute_lines(lines.as_mut_ptr().cast(), from_ref(q).cast()) };
        let pair = |p: &G1Affine| {
            let mut miller = Self::default();
            // SAFETY: the lines were written above, and the rest come from references.
            unsafe {
                blst::blst_miller_loop_lines(
                    &mut miller.0,
                    lines.as_ptr().cast(),
                    from_ref(p).cast(),
                );
            }
            final_exponentiation(&miller)
        };
        Zeroizing::new(points.iter().map(pair).collect())
    }
}

/// One Miller loop and final exponentiation by blst and nothing else: the benchmarks' unit of time.
pub fn bare_pairing(p: &G1Affine, q: &G2Affine) -> Gt {
    let mut miller = Gt::default();
    // SAFETY: the points are in blst's layout.
    unsafe { blst::blst_miller_loop(&mut miller.0, from_ref(q).cast(), from_ref(p).cast()) };
    final_exponentiation(&miller)
}

/// Multiplies each of up to eight values by its product's Miller loops. Lanes that would be idle take
/// a part of a longer product.
fn miller_loops_in_lanes(lanes: &dyn Lanes, values: &mut [Gt], products: &[&[Pair]]) {
    let count = |len: usize| products.iter().map(|pairs| pairs.len().div_ceil(len)).sum::<usize>();
    let part_len = (1..).find(|&len| count(len) <= WIDTH).unwrap_or(usize::MAX);
    let parts = Vec::from_iter(products.iter().flat_map(|pairs| pairs.chunks(part_len)));
    let mut factors = Zeroizing::new(vec![Gt::default(); parts.len()]);
    lanes.miller_loops(&mut factors, &parts);
    let mut factors = factors.iter();
    for (value, pairs) in values.iter_mut().zip(products) {
        let own = factors.by_ref().take(pairs.len().div_ceil(part_len));
        own.for_each(|factor| value.mul_assign(factor));
    }
}

fn miller_loop(pairs: &[Pair]) -> Gt {
    // blst's shared Miller loop gives a wrong result for the identity, whose pairing is one.
    let (g1, g2): (Vec<_>, Vec<_>) = pairs
        .iter()
        .filter(|(p, q)| !(p.is_identity() | q.is_identity()))
        .map(|(p, q)| (from_ref(p).cast::<blst_p1_affine>(), from_ref(q).cast::<blst_p2_affine>()))
        .unzip();
    let mut miller = Gt::default();
    if !g1.is_empty() {
        // SAFETY: both arrays hold `g1.len()` pointers to points in blst's layout.
        unsafe { blst::blst_miller_loop_n(&mut miller.0, g2.as_ptr(), g1.as_ptr(), g1.len()) };
    }
    miller
}

fn final_exponentiation(miller: &Gt) -> Gt {
    let mut out = Gt::default();
    // SAFETY: both pointers come from references of the right types.
    unsafe { blst::blst_final_exp(&mut out.0, &miller.0) };
    out
}
