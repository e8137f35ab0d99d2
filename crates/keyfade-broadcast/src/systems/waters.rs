//! Waters's dual system encryption (Crypto 2009), with t1 = v + a1*v1 and t2 = v + a2*v2.
//!
//! ```text
//! public:  [b, a1, a2, b*a1, b*a2]2,  [t1, t2, b*t1, b*t2, w]1,  independent h_j in G1,  Z = [a*a1*b]T
//! key:     D1..D5 = [a*a1 + r*v, -a + r*v1 + z1, -b*z1, r*v2 + z2, -b*z2]1  for r = r1 + r2
//!          D6, D7 = [b*r2, r1]2,  k_j = r1*h_j,  but k_u = r1*(h_u + [w]1)
//! header:  C1..C5 = [b*(s1 + s2), b*a1*s1, a1*s1, b*a2*s2, a2*s2]2,  E2 = [t]2
//!          C6, C7 = [t1*s1 + t2*s2, b*t1*s1 + b*t2*s2 - w*t]1,  E1 = t * sum over S of h_j,  K = Z^s2
//! decrypt: K = e(D1, C1) ... e(D5, C5) * e(E1 - C7, D7) / (e(C6, D6) * e(sum over S of k_j, E2))
//! ```

use keyfade_curve::{G1, G2, Gt, Scalar, g2_generator};

use super::gw::HashSum;
use super::{Change, Encryptor, G1_LEN, G2_LEN, System};
use crate::columns::{Column, Element, Secrets};
use crate::header::{Body, Received, Seed, WRAP_LEN};
use crate::tables::Tables;
use crate::{Audience, Error, UserKey};

pub(super) struct Waters {
    pub(super) users: usize,
}

struct Sum(HashSum);

impl System for Waters {
    fn public_columns(&self) -> Vec<Column> {
        vec![
            HashSum::public_column(self.users),
            Column::list(Element::G1, |m| {
                let [_, a1, a2, b, v, v1, v2] = master(m);
                let (t1, t2) = (v + a1 * v1, v + a2 * v2);
                [t1, t2, b * t1, b * t2, m.get("w")]
            }),
            Column::list(Element::G2, |m| {
                let [_, a1, a2, b, ..] = master(m);
                [b, a1, a2, b * a1, b * a2]
            }),
            Column::list(Element::Gt, |m| [m.get("a") * m.get("a1") * m.get("b")]),
        ]
    }

    fn key_columns(&self) -> Vec<Column> {
        vec![
            Column::list(Element::G1, |m| {
                let [a, a1, _, b, v, v1, v2] = master(m);
                let (r, z1, z2) = (m.own("r", 1) + m.own("r", 2), m.own("z", 1), m.own("z", 2));
                [a * a1 + r * v, r * v1 + z1 - a, -(b * z1), r * v2 + z2, -(b * z2)]
            }),
            Column::list(Element::G2, |m| [m.get("b") * m.own("r", 2), m.own("r", 1)]),
            HashSum::key_column(self.users, |m| (m.own("r", 1), m.own("r", 1) * m.get("w"))),
        ]
    }

    fn body_len(&self, _: u64, _: u64) -> u64 {
        6 * G2_LEN + 3 * G1_LEN + WRAP_LEN
    }

    fn prepare(&self, tables: &Tables, audience: &Audience) -> Result<Box<dyn Encryptor>, Error> {
        Ok(Box::new(Sum(HashSum::new(tables, audience, self.users)?)))
    }

    fn decrypt(
        &self,
        _: &Tables,
        key: &UserKey,
        audience: &Audience,
        mut body: Received<'_>,
    ) -> Result<Seed, Error> {
        let ([c1, c2, c3, c4, c5, e2], [c6, c7, e1]) = (body.points()?, body.points()?);
        let ([d1, d2, d3, d4, d5], [d6, d7]) = (key.points(0)?, key.points(1)?);
        let (e1_less_c7, sum) =
            ((G1::from(e1) + -c7).to_affine(), HashSum::of_key(key, 2, audience, self.users)?);
        let pairs = [
            (d1, c1),
            (d2, c2),
            (d3, c3),
            (d4, c4),
            (d5, c5),
            (e1_less_c7, d7),
            (-c6, d6),
            (-sum, e2),
        ];
        body.unwrap_gt(0, Gt::pairing_product(&pairs))
    }
}

impl Encryptor for Sum {
    fn update(&mut self, tables: &Tables, change: Change) -> Result<(), Error> {
        self.0.update(tables, change)
    }

    fn encrypt(&self, tables: &Tables, _: &Audience, body: &mut Body<'_>) -> Result<(), Error> {
        let ([b, a1, a2, b_a1, b_a2], [t1, t2, b_t1, b_t2, w]) =
            (tables.g2(0).list()?, tables.g1(1).list()?);
        let [s1, s2, t] = [(); 3].map(|()| body.random());
        let mut c = [b, b_a1, a1, b_a2, a2];
        G2::mul_each(&mut c, &[s1 + s2, s1, s1, s2, s2]);
        body.put(&[&c[..], &[g2_generator().mul(t)]].concat());
        let mut terms = [t1, t2, b_t1, b_t2, w, self.0.0];
        G1::mul_each(&mut terms, &[s1, s2, s1, s2, -t, t]);
        body.put(&[terms[0] + terms[1], terms[2] + terms[3] + terms[4], terms[5]]);
        body.wrap_gt(0, tables.z_to(s2)?);
        Ok(())
    }
}

fn master(m: &Secrets<'_>) -> [Scalar; 7] {
    ["a", "a1", "a2", "b", "v", "v1", "v2"].map(|name| m.get(name))
}
