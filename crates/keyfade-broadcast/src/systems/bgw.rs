//! Boneh, Gentry and Waters (Crypto 2005), section 3.2. Users stand in rows of B, at positions y from 1.
//!
//! ```text
//! public:  h_i = [a^i]1 for i up to 2B but never B+1,  f_i = [a^i]2 for i up to B,  v_x = [c_x]1
//! key:     d = c_x*h_y
//! header:  C_0 = [t]2,  C_x = t*(v_x + sum over j in row x of h_(B+1-j)),  K = [t*a^(B+1)]T
//! decrypt: K = e(C_x, f_y) / e(d + sum over j != y of h_(B+1-j+y), C_0)
//! ```
//!
//! Rows without a recipient are left out. A recipient checks its own row with a pairing.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::Range;

use keyfade_core::{DecodeError, with_wiped_stack};
use keyfade_curve::{Fp, G1, G1Affine, G2, Gt, Scalar, SmallBase, g2_generator};
use rayon::prelude::*;

use super::sums::{changed, for_rows, place, rows_before, sum_over};
use super::{Change, Encryptor, G1_LEN, G2_LEN, System};
use crate::audience::row_span;
use crate::columns::{Column, Element, Secrets};
use crate::header::{Body, Received, Seed, WRAP_LEN};
use crate::tables::{Tables, checked};
use crate::{Audience, Error, UserKey};

/// The columns of G1: h_1 to h_B, h_(B+2) to h_2B, the v_x, and the sum of the first.
const LOW: usize = 0;
const HIGH: usize = 1;
const V: usize = 2;
const TOTAL: usize = 3;

/// Keeps the tables of a prepared audience within 100 MB.
const MAX_TABLES: usize = 2048;
const ROWS_AT_ONCE: usize = 128;

#[derive(Clone, Copy)]
pub(super) struct Bgw {
    rows: usize,
    row_len: u32,
}

struct Rows {
    system: Bgw,
    /// A row stays when its last recipient leaves.
    bases: BTreeMap<u32, G1>,
    /// Empty, or one for each base.
    tables: BTreeMap<u32, SmallBase<Fp>>,
}

impl Bgw {
    pub(super) fn new(users: u32, row_len: u32) -> Self {
        Self { rows: users.div_ceil(row_len) as usize, row_len }
    }

    /// What C_x is a multiple of. It is not checked.
    fn base(
        self,
        tables: &Tables,
        audience: &Audience,
        row: u32,
        span: Range<u32>,
    ) -> Result<G1, Error> {
        let sum = sum_over(audience, span, tables.g1(TOTAL).get(0)?, |j| self.term(tables, j))?;
        Ok(sum + tables.g1(V).get(row as usize)?)
    }

    fn term(self, tables: &Tables, position: usize) -> Result<G1Affine, Error> {
        tables.g1(LOW).get(self.row_len as usize - 1 - position)
    }

    /// The seed. With `base`, the user's C_x must also be the same multiple of that as C_0 is of `[1]2`.
    pub(super) fn open(
        self,
        tables: &Tables,
        key: &UserKey,
        audience: &Audience,
        (mut body, base): (Received<'_>, Option<G1>),
    ) -> Result<Seed, Error> {
        let ((row, y), len) = (place(key.holder.number, self.row_len), self.row_len as usize);
        let [c0] = body.points()?;
        let mut wrap = body.split_off(WRAP_LEN)?;
        body.skip(rows_before(audience, row, self.row_len) * G1_LEN)?;
        let (cx, [d, total]) = (body.read(G1Affine::read_trusted)?, key.points(0)?);
        let sum = sum_over(audience, row_span(row, self.row_len), total, |j| match j.cmp(&y) {
            Ordering::Less => tables.g1(HIGH).get(y - j - 1),
            Ordering::Equal => Ok(d),
            Ordering::Greater => tables.g1(LOW).get(len + y - j),
        })?;
        let (sum, base) = (sum.to_affine(), base.map(G1::to_affine));
        // One batch checks the header's point, and the sums of stored ones.
        // The sum would give away the key, so it stays on the stack, which is wiped.
        let points = [cx, sum, base.unwrap_or_default()];
        match G1Affine::check_each(&points[..2 + usize::from(base.is_some())])[..] {
            [false, ..] => return Err(Error::Forged),
            ref all if all.contains(&false) => {
                return Err(DecodeError::Invalid("curve point").into());
            }
            _ => {}
        }
        let opening = [(cx, tables.g2(0).get(y)?.checked()?), (-sum, c0)];
        let check = base.map(|base| [(cx, G2::generator().to_affine()), (-base, c0)]);
        let products = Vec::from_iter([&opening].into_iter().chain(&check).map(|pairs| &pairs[..]));
        match Gt::pairing_products(&products)[..] {
            [_, check] if !check.is_one() => Err(Error::Forged),
            ref values => wrap.unwrap_gt(0, values[0]),
        }
    }
}

impl System for Bgw {
    fn public_columns(&self) -> Vec<Column> {
        let len = self.row_len as usize;
        let powers_from = |first: usize| {
            move |m: &Secrets<'_>| (m.get("a").pow_vartime(first as u64), m.get("a"))
        };
        vec![
            Column::geometric(Element::G1, len, powers_from(1)),
            Column::geometric(Element::G1, len - 1, powers_from(len + 2)),
            Column::each(Element::G1, self.rows, |m, row| m.at("c", row)),
            Column::list(Element::G1, move |m| [sum_of_powers(m.get("a"), len)]),
            Column::geometric(Element::G2, len, powers_from(1)),
            Column::list(Element::Gt, move |m| [m.get("a").pow_vartime(len as u64 + 1)]),
        ]
    }

    /// d, and d plus the decryptor's sum for a full row.
    fn key_columns(&self) -> Vec<Column> {
        let row_len = self.row_len;
        vec![Column::list(Element::G1, move |m| {
            let (a, (row, y)) = (m.get("a"), place(m.holder.number, row_len));
            let (a_y, hidden) =
                (a.pow_vartime(y as u64 + 1), a.pow_vartime(u64::from(row_len) + 1));
            let d = m.at("c", row as usize) * a_y;
            [d, d + a_y * sum_of_powers(a, row_len as usize) - hidden]
        })]
    }

    fn row_len(&self) -> Option<u32> {
        Some(self.row_len)
    }

    fn body_len(&self, _: u64, rows: u64) -> u64 {
        G2_LEN + WRAP_LEN + rows * G1_LEN
    }

    fn prepare(&self, tables: &Tables, audience: &Audience) -> Result<Box<dyn Encryptor>, Error> {
        // With many rows it is cheaper to check the columns, once for all headers, than each sum.
        let has_many_rows = self.rows > 1 && 2 * audience.rows(self.row_len).count() > self.rows;
        if has_many_rows {
            [LOW, V, TOTAL].into_iter().try_for_each(|column| tables.g1(column).all().map(drop))?;
        }
        let bases = for_rows(audience, self.row_len, |row, span| {
            let base = self.base(tables, audience, row, span)?;
            if has_many_rows { Ok(base) } else { checked(base) }
        })?;
        Ok(Box::new(Rows { system: *self, bases, tables: BTreeMap::new() }))
    }

    fn decrypt(
        &self,
        tables: &Tables,
        key: &UserKey,
        audience: &Audience,
        body: Received<'_>,
    ) -> Result<Seed, Error> {
        let (row, _) = place(key.holder.number, self.row_len);
        let base = self.base(tables, audience, row, row_span(row, self.row_len))?;
        self.open(tables, key, audience, (body, Some(base)))
    }
}

impl Encryptor for Rows {
    fn update(&mut self, tables: &Tables, change: Change) -> Result<(), Error> {
        let (row, position) = place(change.holder.number, self.system.row_len);
        let before = match self.bases.get(&row) {
            Some(&base) => base,
            None => tables.g1(V).get(row as usize)?.into(),
        };
        let base = checked(changed(before, self.system.term(tables, position)?, change))?;
        self.bases.insert(row, base);
        if self.bases.len() > MAX_TABLES {
            self.tables.clear();
        } else if !self.tables.is_empty() {
            self.tables.insert(row, SmallBase::new(base));
        }
        Ok(())
    }

    fn build_tables(&mut self) {
        // With few rows, the shared inversions cost more than tables save.
        if (8..=MAX_TABLES).contains(&self.bases.len()) {
            self.tables =
                self.bases.par_iter().map(|(&row, &base)| (row, SmallBase::new(base))).collect();
        }
    }

    fn encrypt(
        &self,
        tables: &Tables,
        audience: &Audience,
        body: &mut Body<'_>,
    ) -> Result<(), Error> {
        let t = body.random();
        body.put(&[g2_generator().mul(t)]);
        body.wrap_gt(0, tables.z_to(t)?);
        let multiply = |rows: &[u32]| match self.tables.is_empty() {
            true => {
                let mut products = Vec::from_iter(rows.iter().map(|row| self.bases[row]));
                G1::mul_all(&mut products, t);
                G1::to_affine_many(&products)
            }
            false => {
                SmallBase::mul_all(&Vec::from_iter(rows.iter().map(|row| &self.tables[row])), t)
            }
        };
        let rows: Vec<_> = audience.rows(self.system.row_len).collect();
        let parts: Vec<_> =
            rows.par_chunks(ROWS_AT_ONCE).map(|rows| with_wiped_stack(|| multiply(rows))).collect();
        parts.iter().for_each(|part| body.put_affine(part));
        Ok(())
    }
}

/// a + a^2 + ... + a^len.
fn sum_of_powers(a: Scalar, len: usize) -> Scalar {
    a * (a.pow_vartime(len as u64) - Scalar::from(1)) * (a - Scalar::from(1)).invert()
}
