//! The baseline: hashed ElGamal to each recipient, with one shared random point.
//!
//! ```text
//! public:  [x_u]1 for each user       key:  x_u
//! header:  [t]1, and for each u in S a wrap under t*[x_u]1
//! ```

use keyfade_curve::{G1, G1Affine, g1_generator};
use rayon::prelude::*;
use zeroize::Zeroizing;

use super::sums::write_parts;
use super::{Change, Encryptor, G1_LEN, System};
use crate::columns::{Column, Element};
use crate::header::{Body, Received, Seed, WRAP_LEN};
use crate::tables::Tables;
use crate::{Audience, Error, UserKey};

pub(super) struct ElGamal {
    pub(super) users: usize,
}

/// Stands for an audience whose public keys have all passed the subgroup check.
struct Checked;

impl System for ElGamal {
    fn public_columns(&self) -> Vec<Column> {
        vec![Column::each(Element::G1, self.users, |m, index| m.at("x", index))]
    }

    fn key_columns(&self) -> Vec<Column> {
        vec![Column::list(Element::Scalar, |m| [m.at("x", m.holder.number as usize - 1)])]
    }

    fn body_len(&self, recipients: u64, _: u64) -> u64 {
        G1_LEN + recipients * WRAP_LEN
    }

    fn prepare(&self, tables: &Tables, audience: &Audience) -> Result<Box<dyn Encryptor>, Error> {
        let users = Vec::from_iter(&audience.numbers);
        users.par_chunks(64).try_for_each(|users| check(tables, users))?;
        Ok(Box::new(Checked))
    }

    fn decrypt(
        &self,
        _: &Tables,
        key: &UserKey,
        audience: &Audience,
        mut body: Received<'_>,
    ) -> Result<Seed, Error> {
        let (user, [random]) = (key.holder.number, body.points()?);
        body.skip(audience.numbers.rank(user - 1) * WRAP_LEN)?;
        body.unwrap(user, &(G1::from(random) * key.scalar(0, 0)?).to_affine().to_bytes())
    }
}

impl Encryptor for Checked {
    fn update(&mut self, tables: &Tables, change: Change) -> Result<(), Error> {
        if change.joins { check(tables, &[change.holder.number]) } else { Ok(()) }
    }

    fn encrypt(
        &self,
        tables: &Tables,
        audience: &Audience,
        body: &mut Body<'_>,
    ) -> Result<(), Error> {
        let t = body.random();
        body.put(&[g1_generator().mul(t)]);
        write_parts(body, &Vec::from_iter(&audience.numbers), |users, part| {
            let mut shared =
                Zeroizing::new(Vec::from_iter(keys(tables, users)?.into_iter().map(G1::from)));
            G1::mul_all(&mut shared, t);
            for (&user, shared) in
                users.iter().zip(Zeroizing::new(G1::to_affine_many(&shared)).iter())
            {
                part.wrap(user, &shared.to_bytes());
            }
            Ok(())
        })
    }
}

fn keys(tables: &Tables, users: &[u32]) -> Result<Vec<G1Affine>, Error> {
    users.iter().map(|&user| tables.g1(0).get(user as usize - 1)).collect()
}

fn check(tables: &Tables, users: &[u32]) -> Result<(), Error> {
    Ok(G1Affine::check_all(&keys(tables, users)?)?)
}
