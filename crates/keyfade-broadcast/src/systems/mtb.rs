//! Zhandry's mixed threshold broadcast (Crypto 2020), for one identity to a key and two attribute bits.
//!
//! b_0 to b_3 are the rows of a secret matrix, and d_0 to d_3 its dual basis. Pi_S is the product of
//! 1 - X/s over the recipients, of which there are at most q.
//!
//! ```text
//! public:  Z = [a]T,  W = [c*d_0]2,  V = [d_3]2,  P_j = [c^j*b_0]1 up to q
//!          H = [(a - h)/c * b_0]1,  J_j = [h*c^j*b_0]1 below q
//! key:     D = [h/(1 - c/u) * d_0 + x_1*r_1*d_1 + x_2*r_2*d_2 + r_3*d_3]2,  for bits x
//! header:  C1 = t*W + f*V,  C2 = t * sum of Pi_S[j]*P_j,  K = Z^t
//! decrypt: K = e(H - sum of Q[j]*J_(j-1), C1) * e(C2, D),  for Q = Pi_S without u, and j from 1
//! ```
//!
//! A tracer adds a multiple of `[b_i]1` to C2, which shuts out the keys that have x_i set.
//!
//! The mask f*V is a repair that nobody has reviewed. Without it, public pairing equations tell ordinary
//! headers from a tracer's, and a decoder could refuse only the latter.

use keyfade_curve::{G1, G2, G2Affine, Gt, Scalar, g1_generator, polynomial};

use super::{G1_LEN, G2_LEN};
use crate::columns::{Column, Element, Secrets};
use crate::header::{Body, Received, Seed, WRAP_LEN};
use crate::tables::Tables;
use crate::{Error, UserKey};

pub(super) const HEADER_LEN: u64 = 4 * G2_LEN + 4 * G1_LEN + WRAP_LEN;

/// The columns of G1: one for each coordinate of P and of J, and then H.
const P: usize = 0;
const J: usize = 4;
const H: usize = 8;

type Matrix = [[Scalar; 4]; 4];

pub(super) fn public_columns(bound: usize) -> Vec<Column> {
    let p = (0..4)
        .map(|k| Column::geometric(Element::G1, bound + 1, move |m| (basis(m)[0][k], m.get("c"))));
    let j = (0..4).map(|k| {
        Column::geometric(Element::G1, bound, move |m| (m.get("h") * basis(m)[0][k], m.get("c")))
    });
    let rest = [
        Column::list(Element::G1, |m| {
            basis(m)[0].map(|b| (m.get("a") - m.get("h")) * m.get("c").invert() * b)
        }),
        Column::list(Element::G2, |m| dual(m)[0].map(|d| m.get("c") * d)),
        Column::list(Element::G2, |m| dual(m)[3]),
        Column::list(Element::Gt, |m| [m.get("a")]),
    ];
    p.chain(j).chain(rest).collect()
}

/// D for each of `copies` keys. `describe` gives a copy's identity, and the user's and the special position.
pub(super) fn key_column(
    copies: u64,
    describe: impl Fn(&Secrets<'_>, u64) -> (u64, u32, u32) + Send + Sync + 'static,
) -> Column {
    Column::in_chunks(Element::G2, 4 * copies as usize, move |m, range| {
        let (d, mut exponents) = (dual(m), Vec::with_capacity(range.len() + 8));
        for copy in range.start / 4..range.end.div_ceil(4) {
            let (identity, position, special) = describe(m, copy as u64);
            let (u, r) = (Scalar::from(identity), |i| m.own("r", 3 * copy + i));
            let [x1, x2] =
                [position <= special, position < special].map(|bit| Scalar::from(u64::from(bit)));
            let weights = [m.get("h") * u * (u - m.get("c")).invert(), x1 * r(0), x2 * r(1), r(2)];
            exponents.extend(
                (0..4).map(|k| (0..4).fold(Scalar::default(), |sum, i| sum + weights[i] * d[i][k])),
            );
        }
        exponents.drain(..range.start % 4);
        exponents.truncate(range.len());
        exponents
    })
}

/// The polynomial with these identities as roots.
pub(super) fn product(identities: impl Iterator<Item = u64>) -> Vec<Scalar> {
    polynomial::from_roots(&Vec::from_iter(identities.map(Scalar::from)))
}

/// What C2 is a multiple of.
pub(super) fn base(tables: &Tables, product: &[Scalar]) -> Result<[G1; 4], Error> {
    combine(tables, P, product, product[0])
}

/// Writes C1 and C2, and returns K. `shut_out` is the master, and whether the special position is too.
pub(super) fn seal(
    tables: &Tables,
    base: [G1; 4],
    body: &mut Body<'_>,
    shut_out: Option<(&Secrets<'_>, bool)>,
) -> Result<Gt, Error> {
    let (w, v): ([_; 4], [_; 4]) = (tables.g2(0).list()?, tables.g2(1).list()?);
    let (t, f, mut c2) = (body.random(), body.random(), base);
    G1::mul_all(&mut c2, t);
    if let Some((master, inclusive)) = shut_out {
        let (b, s, y1) = (basis(master), body.random(), Scalar::from(u64::from(inclusive)));
        for (k, point) in c2.iter_mut().enumerate() {
            *point = *point + g1_generator().mul(s * (b[2][k] + y1 * (b[1][k] - b[2][k])));
        }
    }
    let mut terms = [w, v];
    G2::mul_each(terms.as_flattened_mut(), [[t; 4], [f; 4]].as_flattened());
    body.put(&[0, 1, 2, 3].map(|k| terms[0][k] + terms[1][k]));
    body.put(&c2);
    tables.z_to(t)
}

/// Decrypts with one of the key's copies. `product` has the roots of the others in its block.
pub(super) fn open(
    tables: &Tables,
    (key, copy): (&UserKey, u64),
    product: &[Scalar],
    (mut body, slot): (Received<'_>, u32),
) -> Result<Seed, Error> {
    let (c1, c2): ([G2Affine; 4], [_; 4]) = (body.points()?, body.points()?);
    let (helper, sums): ([_; 4], _) =
        (tables.g1(H).list()?, combine(tables, J, &product[1..], -product[0])?);
    let mut pairs = [Default::default(); 8];
    for k in 0..4 {
        pairs[k] = ((helper[k] + sums[k]).to_affine(), c1[k]);
        pairs[4 + k] = (c2[k], key.point(0, 4 * copy as usize + k)?);
    }
    body.unwrap_gt(slot, Gt::pairing_product(&pairs))
}

/// The sum of products for each coordinate, over `divisor`.
fn combine(
    tables: &Tables,
    first: usize,
    coefficients: &[Scalar],
    divisor: Scalar,
) -> Result<[G1; 4], Error> {
    let (scale, mut sums) = (divisor.invert(), [G1::default(); 4]);
    let scalars: Vec<_> = coefficients.iter().map(|&coefficient| coefficient * scale).collect();
    for (k, sum) in sums.iter_mut().enumerate() {
        *sum = tables.g1(first + k).combine_vartime(0, &scalars)?;
    }
    Ok(sums)
}

fn basis(m: &Secrets<'_>) -> Matrix {
    std::array::from_fn(|row| std::array::from_fn(|k| m.at("b", 4 * row + k)))
}

/// The inverse of the basis's transpose, by elimination. A random matrix has no zero pivot.
fn dual(m: &Secrets<'_>) -> Matrix {
    let b = basis(m);
    let mut left: Matrix = std::array::from_fn(|row| std::array::from_fn(|k| b[k][row]));
    let mut right: Matrix =
        std::array::from_fn(|row| std::array::from_fn(|k| u64::from(row == k).into()));
    for pivot in 0..4 {
        let scale = left[pivot][pivot].invert();
        let rows = [left[pivot], right[pivot]].map(|row| row.map(|entry| entry * scale));
        for row in 0..4 {
            let factor = left[row][pivot] - u64::from(row == pivot).into();
            for k in 0..4 {
                left[row][k] = left[row][k] - factor * rows[0][k];
                right[row][k] = right[row][k] - factor * rows[1][k];
            }
        }
    }
    right
}
