//! Private linear broadcast encryption, by Garg, Kumarasubramanian, Sahai and Waters (CCS 2010).
//!
//! Users stand in an n by n grid, at (x, y). A header has a secret index (i, j), and exactly the users
//! from there on decrypt. An ordinary one has (0, 0). Vectors have two coordinates.
//!
//! ```text
//! public:   E_x = [r_x]1,  H_y = [c_y]2,  G_x = [a_x]T       key:  D = [a_x + r_x*c_y]2
//! header:   scalars h, f;  vectors v, d;  d' = d + f*(-v_1, v_0)
//!  column:  C'_y = [w_y]2,  C_y = (d' if y < j, else d)*H_y + [h*w_y]2
//!  row:     z_x random if x <= i, else a multiple of v;  t_x = z_x.d if x >= i, else random
//!           R_x = z_x*E_x,  R'_x = h*R_x,  A_x = [t_x]1,  a wrap under G_x^t_x if x >= i, else under noise
//! decrypt:  G_x^t_x = e(A_x, D) * e(R'_x, C'_y) / e(R_x, C_y)
//! ```

use keyfade_curve::{
    FixedBase, G1, G1Affine, G2, G2Affine, Gt, Scalar, g1_generator, g2_generator,
};
use zeroize::Zeroizing;

use super::sums::{place, rows_before, write_parts};
use super::{Change, Encryptor, G1_LEN, G2_LEN, Probe, System};
use crate::columns::{Column, Element, Secrets};
use crate::header::{Body, Received, Seed, WRAP_LEN};
use crate::tables::Tables;
use crate::{Audience, Error, UserKey};

const COLUMN_LEN: u64 = 4 * G2_LEN;

#[derive(Clone, Copy)]
pub(super) struct Plbe {
    /// n
    pub(super) side: u32,
}

impl Plbe {
    pub(super) fn new(users: u32) -> Self {
        Self { side: (users - 1).isqrt() + 1 }
    }

    /// The exponent of D.
    pub(super) fn key_exponent(self, m: &Secrets<'_>) -> Scalar {
        let (x, y) = place(m.holder.number, self.side);
        m.at("a", x as usize) + m.at("r", x as usize) * m.at("c", y)
    }

    /// Writes the columns, and the rows that have a recipient. A row also gets t_x times its `extra`,
    /// which all rows have or none.
    pub(super) fn seal(
        self,
        tables: &Tables,
        audience: &Audience,
        body: &mut Body<'_>,
        extra: impl Fn(u32) -> Option<G2> + Sync,
    ) -> Result<(), Error> {
        let (big_e, big_h, big_g) =
            (tables.g1(0).multiplier()?, tables.g2(0).multiplier()?, tables.gt().all()?);
        let (i, j) = place(if let Probe::From(user) = body.probe { user } else { 1 }, self.side);
        let [h, f, v0, v1, d0, d1] = [(); 6].map(|()| body.random());
        let (d, skewed) = ([d0, d1], [d0 - f * v1, d1 + f * v0]);

        write_parts(body, &Vec::from_iter(0..self.side as usize), |columns, part| {
            // Each column has two of each.
            let indices = Vec::from_iter(columns.iter().flat_map(|&y| [y, y]));
            let d = secrets(indices.len(), |k| select(indices[k] < j, skewed, d)[k % 2]);
            let w = secrets(indices.len(), |_| part.random());
            let offsets = Zeroizing::new(G2::to_affine_many(&big_h(&indices, &d)));
            let h_w = secrets(w.len(), |k| h * w[k]);
            let c = FixedBase::combine_many(Some(&offsets), &[(g2_generator(), &h_w)]);
            for (c, c_prime) in c.chunks(2).zip(g2_generator().mul_many(&w).chunks(2)) {
                part.put_affine(&[c, c_prime].concat());
            }
            Ok(())
        })?;
        write_parts(body, &Vec::from_iter(audience.rows(self.side)), |rows, part| {
            let mut draw = |x: u32| {
                let [z0, z1, multiple, noise] = [(); 4].map(|()| part.random());
                let z = select(x <= i, [z0, z1], [multiple * v0, multiple * v1]);
                let [t] = select(x >= i, [z[0] * d[0] + z[1] * d[1]], [noise]);
                // Under an exponent that appears nowhere else, a wrap is as good as random bytes.
                let [exponent] = select(x >= i, [t], [part.random()]);
                [z[0], z[1], h * z[0], h * z[1], t, exponent]
            };
            let drawn = Zeroizing::new(Vec::from_iter(rows.iter().map(|&x| draw(x))));
            let [t, exponents] = [4, 5].map(|place| secrets(rows.len(), |k| drawn[k][place]));

            let indices = Vec::from_iter(rows.iter().flat_map(|&x| [x as usize; 4]));
            let r = big_e(&indices, &secrets(indices.len(), |k| drawn[k / 4][k % 4]));
            let (r, a) = (G1::to_affine_many(&r), g1_generator().mul_many(&t));
            let mut extras = Vec::from_iter(rows.iter().filter_map(|&x| extra(x)));
            let count = extras.len();
            G2::mul_each(&mut extras, &t[..count]);
            let extras = G2::to_affine_many(&extras);
            let mut shared =
                Zeroizing::new(Vec::from_iter(rows.iter().map(|&x| big_g[x as usize])));
            Gt::pow_each(&mut shared, &exponents);
            for (k, &x) in rows.iter().enumerate() {
                part.put_affine(&[&r[4 * k..][..4], &a[k..=k]].concat());
                part.put_affine(extras.get(k).copied().as_slice());
                part.wrap_gt(x, shared[k]);
            }
            Ok(())
        })
    }

    /// Decrypts with `big_d`. With `d_prime`, rows have an extra point T_x, and e(D', T_x) is divided out.
    pub(super) fn open(
        self,
        user: u32,
        audience: &Audience,
        mut body: Received<'_>,
        (big_d, d_prime): (G2Affine, Option<G1Affine>),
    ) -> Result<Seed, Error> {
        let (x, y) = place(user, self.side);
        body.skip(y as u64 * COLUMN_LEN)?;
        let [c0, c1, c_prime0, c_prime1] = body.points()?;
        body.skip((u64::from(self.side) - 1 - y as u64) * COLUMN_LEN)?;
        body.skip(rows_before(audience, x, self.side) * row_part_len(d_prime.is_some()))?;
        let [r0, r1, r_prime0, r_prime1, a] = body.points()?;
        let [t] = if d_prime.is_some() { body.points()? } else { [G2Affine::default()] };
        let extra = (-d_prime.unwrap_or_default(), t);
        let pairs =
            [(a, big_d), (r_prime0, c_prime0), (r_prime1, c_prime1), (-r0, c0), (-r1, c1), extra];
        body.unwrap_gt(x, Gt::pairing_product(&pairs))
    }

    pub(super) fn body_len_with(self, rows: u64, has_extra: bool) -> u64 {
        u64::from(self.side) * COLUMN_LEN + rows * row_part_len(has_extra)
    }
}

impl System for Plbe {
    fn public_columns(&self) -> Vec<Column> {
        let series =
            |element, name| Column::each(element, self.side as usize, move |m, i| m.at(name, i));
        vec![series(Element::G1, "r"), series(Element::G2, "c"), series(Element::Gt, "a")]
    }

    fn key_columns(&self) -> Vec<Column> {
        let grid = *self;
        vec![Column::list(Element::G2, move |m| [grid.key_exponent(m)])]
    }

    fn row_len(&self) -> Option<u32> {
        Some(self.side)
    }

    fn body_len(&self, _: u64, rows: u64) -> u64 {
        self.body_len_with(rows, false)
    }

    fn prepare(&self, _: &Tables, _: &Audience) -> Result<Box<dyn Encryptor>, Error> {
        Ok(Box::new(*self))
    }

    fn decrypt(
        &self,
        _: &Tables,
        key: &UserKey,
        audience: &Audience,
        body: Received<'_>,
    ) -> Result<Seed, Error> {
        self.open(key.holder.number, audience, body, (key.point(0, 0)?, None))
    }
}

impl Encryptor for Plbe {
    fn update(&mut self, _: &Tables, _: Change) -> Result<(), Error> {
        Err(Error::Parameter(crate::parameters::PLBE_REACHES_ALL))
    }

    fn encrypt(
        &self,
        tables: &Tables,
        audience: &Audience,
        body: &mut Body<'_>,
    ) -> Result<(), Error> {
        self.seal(tables, audience, body, |_| None)
    }
}

fn row_part_len(has_extra: bool) -> u64 {
    5 * G1_LEN + u64::from(has_extra) * G2_LEN + WRAP_LEN
}

fn secrets(len: usize, value: impl FnMut(usize) -> Scalar) -> Zeroizing<Vec<Scalar>> {
    Zeroizing::new((0..len).map(value).collect())
}

/// Chooses by arithmetic, since the index is a secret from the decoder under trace.
fn select<const N: usize>(first: bool, a: [Scalar; N], b: [Scalar; N]) -> [Scalar; N] {
    std::array::from_fn(|k| b[k] + Scalar::from(u64::from(first)) * (a[k] - b[k]))
}
