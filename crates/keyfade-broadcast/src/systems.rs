//! What each broadcast system supplies: its keys' exponents, and its algebra.
//!
//! In the modules below, `[x]1`, `[x]2` and `[x]T` are x times the generator of G1, G2 and GT, S is the
//! audience, and K is the value that wraps the seed. The papers' systems are taken as in Chhatrapati,
//! Hohenberger, Trombo and Vusirikala's evaluation (2021), with its errors corrected.

mod augbe;
mod bgw;
mod bgw_special;
mod delerablee;
mod elgamal;
mod ge_wei;
mod gw;
mod gw_ibbe;
mod gw_ibbe_semi;
mod mtb;
mod plbe;
mod roots;
mod sums;
mod waters;
pub(crate) mod zhandry;
mod zhandry_risky;

use crate::columns::{Column, Holder, Secrets};
use crate::header::{Body, Received, Seed};
use crate::tables::Tables;
use crate::{Audience, Error, Scheme, UserKey};

const G1_LEN: u64 = 48;
const G2_LEN: u64 = 96;

pub(crate) trait System {
    fn public_columns(&self) -> Vec<Column>;

    /// The first element differs from user to user, and so identifies a leaked key.
    fn key_columns(&self) -> Vec<Column>;

    /// If the body has a part for each row that has a recipient: how many users make a row.
    fn row_len(&self) -> Option<u32> {
        None
    }

    fn body_len(&self, recipients: u64, rows: u64) -> u64;

    fn prepare(&self, tables: &Tables, audience: &Audience) -> Result<Box<dyn Encryptor>, Error>;

    /// Must not rely on the key's user being in the audience.
    fn decrypt(
        &self,
        tables: &Tables,
        key: &UserKey,
        audience: &Audience,
        body: Received<'_>,
    ) -> Result<Seed, Error>;
}

/// What all headers for one audience share.
pub(crate) trait Encryptor: Send + Sync {
    /// Changes nothing if it fails.
    fn update(&mut self, tables: &Tables, change: Change) -> Result<(), Error>;

    /// Spends time and memory now, to save time on each header.
    fn build_tables(&mut self) {}

    fn encrypt(
        &self,
        tables: &Tables,
        audience: &Audience,
        body: &mut Body<'_>,
    ) -> Result<(), Error>;
}

#[derive(Clone, Copy)]
pub(crate) struct Change {
    pub(crate) holder: Holder,
    pub(crate) joins: bool,
    pub(crate) len_before: usize,
}

/// Whom a tracer's header shuts out. It is never written down.
#[derive(Clone, Copy)]
pub(crate) enum Probe<'a> {
    Ordinary,
    /// Everybody: the header wraps one seed, and its secret comes from another.
    Everybody,
    /// For `plbe` and `augbe`: users below this number.
    From(u32),
    /// For Zhandry's systems, in one copy: earlier blocks, and this one up to its special position.
    Special {
        master: &'a Secrets<'a>,
        copy: u64,
        block: u32,
        inclusive: bool,
    },
}

pub(crate) fn new(scheme: Scheme, capacity: u32, block_len: u32) -> Box<dyn System> {
    let len = capacity as usize;
    match scheme {
        Scheme::ElGamal => Box::new(elgamal::ElGamal { users: len }),
        Scheme::BgwSpecial => Box::new(bgw_special::BgwSpecial::new(capacity)),
        Scheme::Bgw => Box::new(bgw::Bgw::new(capacity, capacity.isqrt())),
        Scheme::Gw => Box::new(gw::Gw { users: len }),
        Scheme::Waters => Box::new(waters::Waters { users: len }),
        Scheme::GwIbbe => Box::new(gw_ibbe::GwIbbe(gw_ibbe_semi::GwIbbeSemi::new(len))),
        Scheme::GwIbbeSemi => Box::new(gw_ibbe_semi::GwIbbeSemi::new(len)),
        Scheme::GeWei => Box::new(ge_wei::GeWei { bound: len }),
        Scheme::Delerablee => Box::new(delerablee::Delerablee { bound: len }),
        Scheme::Plbe => Box::new(plbe::Plbe::new(capacity)),
        Scheme::AugBe => Box::new(augbe::AugBe(plbe::Plbe::new(capacity))),
        Scheme::ZhandryRisky => Box::new(zhandry_risky::ZhandryRisky { users: capacity }),
        Scheme::Zhandry => Box::new(zhandry::Zhandry::new(capacity, block_len)),
    }
}
