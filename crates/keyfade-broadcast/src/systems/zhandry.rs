//! Zhandry's compiled system (Crypto 2020): users stand in T blocks of q, and hold L copies of a
//! [risky](super::zhandry_risky) key, each with its own secret position in each block.
//!
//! A header names a random copy X, and has an independent [MTB](super::mtb) header for each block with a
//! recipient. In copy X, user u has the identity X*T*q + u.

use keyfade_core::encoding::Reader;

use super::sums::{place, rows_before, write_parts};
use super::{Change, Encryptor, Probe, System, mtb};
use crate::audience::row_span;
use crate::columns::{Column, Secrets};
use crate::header::{Body, Received, Seed};
use crate::tables::Tables;
use crate::{Audience, Error, Parameters, Scheme, UserKey};

/// L/q. It is 2*ln(1/mu)/eps, so that a decoder that works half the time (eps) escapes once in a
/// thousand groups (mu). With the paper's L = q, over a third of traitors are special in no copy.
const COPIES_PER_POSITION: u64 = 28;

#[derive(Clone, Copy)]
pub(crate) struct Zhandry {
    pub(crate) block_len: u32,
    pub(crate) blocks: u32,
    pub(crate) copies: u64,
}

impl Zhandry {
    pub(super) fn new(users: u32, block_len: u32) -> Self {
        let copies = if block_len == 1 { 1 } else { COPIES_PER_POSITION * u64::from(block_len) };
        Self { block_len, blocks: users.div_ceil(block_len), copies }
    }

    /// The risky system's keys are those of one block and one copy.
    pub(super) fn risky(users: u32) -> Self {
        Self { block_len: users, blocks: 1, copies: 1 }
    }

    /// For either of Zhandry's systems.
    pub(crate) fn of(parameters: Parameters) -> Self {
        match (parameters.scheme(), parameters.row_len()) {
            (Scheme::Zhandry, Some(block_len)) => Self::new(parameters.capacity(), block_len),
            _ => Self::risky(parameters.capacity()),
        }
    }

    /// The only user whom this copy and block can accuse. In the last block there may be no such user.
    pub(crate) fn special_user(self, master: &Secrets<'_>, copy: u64, block: u32) -> u32 {
        let position =
            master.below(copy * u64::from(self.blocks) + u64::from(block), self.block_len);
        block * self.block_len + position + 1
    }

    fn identity(self, copy: u64, user: u32) -> u64 {
        copy * u64::from(self.blocks) * u64::from(self.block_len) + u64::from(user)
    }

    fn members(self, audience: &Audience, block: u32) -> impl Iterator<Item = u32> {
        audience.numbers.range(row_span(block, self.block_len))
    }
}

impl System for Zhandry {
    fn public_columns(&self) -> Vec<Column> {
        mtb::public_columns(self.block_len as usize)
    }

    fn key_columns(&self) -> Vec<Column> {
        let system = *self;
        vec![mtb::key_column(self.copies, move |m, copy| {
            let (user, (block, _)) = (m.holder.number, place(m.holder.number, system.block_len));
            (system.identity(copy, user), user, system.special_user(m, copy, block))
        })]
    }

    fn row_len(&self) -> Option<u32> {
        Some(self.block_len)
    }

    fn body_len(&self, _: u64, rows: u64) -> u64 {
        8 + rows * mtb::HEADER_LEN
    }

    /// Each header has other identities, so there is nothing to share.
    fn prepare(&self, _: &Tables, _: &Audience) -> Result<Box<dyn Encryptor>, Error> {
        Ok(Box::new(*self))
    }

    fn decrypt(
        &self,
        tables: &Tables,
        key: &UserKey,
        audience: &Audience,
        mut body: Received<'_>,
    ) -> Result<Seed, Error> {
        let (user, copy) = (key.holder.number, body.read(Reader::u64)?);
        if copy >= self.copies {
            return Err(Error::Forged);
        }
        let (block, _) = place(user, self.block_len);
        body.skip(rows_before(audience, block, self.block_len) * mtb::HEADER_LEN)?;
        let others = self.members(audience, block).filter(|&other| other != user);
        let product = mtb::product(others.map(|other| self.identity(copy, other)));
        mtb::open(tables, (key, copy), &product, (body, block))
    }
}

impl Encryptor for Zhandry {
    fn update(&mut self, _: &Tables, _: Change) -> Result<(), Error> {
        Ok(())
    }

    fn encrypt(
        &self,
        tables: &Tables,
        audience: &Audience,
        body: &mut Body<'_>,
    ) -> Result<(), Error> {
        let (copy, first_block) = match body.probe {
            Probe::Special { copy, block, .. } => (copy, block),
            _ => (body.random_below(self.copies), 0),
        };
        body.bytes.extend(copy.to_be_bytes());
        let write = |block: u32, part: &mut Body<'_>| {
            let product =
                mtb::product(self.members(audience, block).map(|user| self.identity(copy, user)));
            let shared =
                mtb::seal(tables, mtb::base(tables, &product)?, part, shut_out(part.probe, block))?;
            if block < first_block {
                part.wrap_nothing()
            } else {
                part.wrap_gt(block, shared)
            }
            Ok(())
        };
        write_parts(body, &Vec::from_iter(audience.rows(self.block_len)), |blocks, part| {
            blocks.iter().try_for_each(|&block| write(block, part))
        })
    }
}

/// What a probe asks of one block's MTB header.
pub(super) fn shut_out(probe: Probe<'_>, this_block: u32) -> Option<(&Secrets<'_>, bool)> {
    match probe {
        Probe::Special { master, block, inclusive, .. } if block == this_block => {
            Some((master, inclusive))
        }
        _ => None,
    }
}
