//! Boneh, Gentry and Waters (Crypto 2005), section 3.1: their [general system](super::bgw) with one row.
//!
//! The header is two points, so encrypting again is cheap, and takes the place of the row's check.

use super::bgw::Bgw;
use super::{Encryptor, System};
use crate::columns::Column;
use crate::header::{Received, Seed};
use crate::tables::Tables;
use crate::{Audience, Error, UserKey};

pub(super) struct BgwSpecial(Bgw);

impl BgwSpecial {
    pub(super) fn new(users: u32) -> Self {
        Self(Bgw::new(users, users))
    }
}

impl System for BgwSpecial {
    fn public_columns(&self) -> Vec<Column> {
        self.0.public_columns()
    }

    fn key_columns(&self) -> Vec<Column> {
        self.0.key_columns()
    }

    fn body_len(&self, recipients: u64, _: u64) -> u64 {
        self.0.body_len(recipients, 1)
    }

    fn prepare(&self, tables: &Tables, audience: &Audience) -> Result<Box<dyn Encryptor>, Error> {
        self.0.prepare(tables, audience)
    }

    fn decrypt(
        &self,
        tables: &Tables,
        key: &UserKey,
        audience: &Audience,
        body: Received<'_>,
    ) -> Result<Seed, Error> {
        self.0.open(tables, key, audience, (body, None))
    }
}
