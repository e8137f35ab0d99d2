//! A header: the group, the audience, a system's body, and a commitment to the seed in that body.
//!
//! The secret and the commitment both hash the seed with every byte before them. So any change gives
//! an unrelated secret, and all recipients who accept a header agree on its secret.

use keyfade_core::encoding::{HEADER_LEN, Kind, Reader, put_sized};
use keyfade_core::{DecodeError, Entropy, SharedSecret, hash};
use keyfade_curve::{Affine, Field, Gt, Point, Scalar};
use subtle::{Choice, ConstantTimeEq};
use zeroize::Zeroizing;

use crate::systems::Probe;
use crate::tables::{Tables, block_digest};
use crate::{Audience, Error, GroupId};

pub(crate) const WRAP_LEN: u64 = 32;
const CHECKSUM_LEN: usize = 8;
/// All but the set and the body.
pub(crate) const FRAME_LEN: usize = HEADER_LEN + 32 + 4 + CHECKSUM_LEN + 32;

pub(crate) type Seed = Zeroizing<[u8; 32]>;

/// What anyone can read from a header. None of it is authenticated.
#[derive(Debug)]
pub struct Label {
    group: GroupId,
    audience: Audience,
}

pub(crate) struct Header<'a> {
    pub(crate) group: GroupId,
    pub(crate) set: &'a [u8],
    pub(crate) body: &'a [u8],
    context: [u8; 32],
    commitment: &'a [u8; 32],
}

/// A system's part of a header, as it is written.
pub(crate) struct Body<'a> {
    pub(crate) bytes: Vec<u8>,
    pub(crate) probe: Probe<'a>,
    /// When encrypting again, the body to be compared with.
    pub(crate) claimed: Option<&'a [u8]>,
    tables: &'a Tables,
    seed: &'a Seed,
    coins: Entropy,
}

impl Label {
    /// Reads a header's label.
    pub fn of(header: &[u8]) -> Result<Self, Error> {
        let header = Header::parse(header)?;
        Ok(Self { group: header.group, audience: header.audience()? })
    }

    /// The group that it is for.
    pub fn group(&self) -> GroupId {
        self.group
    }

    /// Its recipients.
    pub fn audience(&self) -> &Audience {
        &self.audience
    }
}

pub(crate) fn seal(
    group: GroupId,
    set: &[u8],
    body: &[u8],
    seed: &Seed,
) -> (Vec<u8>, SharedSecret) {
    let mut bytes = Vec::with_capacity(FRAME_LEN + set.len() + body.len());
    bytes.extend(Kind::GroupHeader.header());
    bytes.extend(group.0);
    put_sized(&mut bytes, set);
    bytes.extend(body);
    let context = block_digest(&bytes);
    bytes.extend(&context[..CHECKSUM_LEN]);
    bytes.extend(commitment(&context, seed));
    (bytes, secret(&context, seed))
}

/// The Fujisaki-Okamoto transform's coins.
pub(crate) fn coins(group: GroupId, set: &[u8], seed: &Seed) -> Entropy {
    Entropy::from_seed(&hash::short("group-coins", &[&group.0, &block_digest(set), &seed[..]]))
}

impl<'a> Header<'a> {
    /// The checksum has no key. It tells a damaged header from one that is for somebody else.
    pub(crate) fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let parse = || {
            Reader::open(Kind::GroupHeader, bytes)?;
            let (rest, commitment) = bytes.split_last_chunk().ok_or(DecodeError::Truncated)?;
            let (covered, checksum) =
                rest.split_last_chunk::<CHECKSUM_LEN>().ok_or(DecodeError::Truncated)?;
            let (mut reader, context) =
                (Reader::open(Kind::GroupHeader, covered)?, block_digest(covered));
            if !context.starts_with(checksum) {
                return Err(DecodeError::Checksum);
            }
            let (group, set) = (GroupId(*reader.array()?), reader.sized()?);
            Ok(Self { group, set, body: reader.rest(), context, commitment })
        };
        parse().map_err(|error| match error {
            DecodeError::Unsupported { .. } => error.into(),
            _ => Error::Forged,
        })
    }

    pub(crate) fn audience(&self) -> Result<Audience, Error> {
        Audience::from_bytes(self.set).map_err(|_| Error::Forged)
    }

    pub(crate) fn commits_to(&self, seed: &Seed) -> Choice {
        commitment(&self.context, seed).ct_eq(self.commitment)
    }

    pub(crate) fn secret(&self, seed: &Seed) -> SharedSecret {
        secret(&self.context, seed)
    }
}

impl<'a> Body<'a> {
    pub(crate) fn new(
        tables: &'a Tables,
        seed: &'a Seed,
        coins: Entropy,
        probe: Probe<'a>,
    ) -> Self {
        Self { bytes: Vec::new(), probe, claimed: None, tables, seed, coins }
    }

    pub(crate) fn random(&mut self) -> Scalar {
        Scalar::random(&mut self.coins)
    }

    /// Its bias is below 2^-64.
    pub(crate) fn random_below(&mut self, bound: u64) -> u64 {
        (u128::from_be_bytes(*self.coins.draw()) % u128::from(bound)) as u64
    }

    /// A body with coins of its own, for a part that another thread writes.
    pub(crate) fn fork(&mut self) -> Self {
        Self::new(self.tables, self.seed, self.coins.split(), self.probe)
    }

    pub(crate) fn put<F: Field>(&mut self, points: &[Point<F>]) {
        self.put_affine(&Point::to_affine_many(points));
    }

    pub(crate) fn put_affine<F: Field>(&mut self, points: &[Affine<F>]) {
        points.iter().for_each(|point| self.bytes.extend(point.to_bytes().as_ref()));
    }

    /// Appends the seed, masked by a value that only recipients can compute.
    pub(crate) fn wrap(&mut self, slot: u32, shared: &[u8]) {
        self.bytes.extend(*mask(self.tables, self.seed, slot, shared));
    }

    pub(crate) fn wrap_gt(&mut self, slot: u32, shared: Gt) {
        self.wrap(slot, &shared.to_bytes()[..]);
    }

    /// Appends what looks like a wrap, and holds nothing.
    pub(crate) fn wrap_nothing(&mut self) {
        self.bytes.extend(*self.coins.draw::<32>());
    }
}

/// A system's part of a header, as it is read. Every element is checked, and every fault is `Forged`.
pub(crate) struct Received<'a>(pub(crate) &'a Tables, pub(crate) Reader<'a>);

impl<'a> Received<'a> {
    pub(crate) fn read<T>(
        &mut self,
        read: impl FnOnce(&mut Reader<'a>) -> Result<T, DecodeError>,
    ) -> Result<T, Error> {
        read(&mut self.1).map_err(|_| Error::Forged)
    }

    pub(crate) fn points<F: Field, const N: usize>(&mut self) -> Result<[Affine<F>; N], Error> {
        let points = self.read(|reader| Affine::read_many(reader, N))?;
        Ok(std::array::from_fn(|index| points[index]))
    }

    /// Passes over parts that are for other users.
    pub(crate) fn skip(&mut self, len: u64) -> Result<(), Error> {
        self.split_off(len).map(drop)
    }

    /// Sets the next part aside, to be read later.
    pub(crate) fn split_off(&mut self, len: u64) -> Result<Self, Error> {
        Ok(Self(self.0, Reader::new(self.read(|reader| reader.take(len as usize))?)))
    }

    pub(crate) fn unwrap(&mut self, slot: u32, shared: &[u8]) -> Result<Seed, Error> {
        let wrapped = self.read(|reader| reader.array().copied())?;
        Ok(mask(self.0, &wrapped, slot, shared))
    }

    pub(crate) fn unwrap_gt(&mut self, slot: u32, shared: Gt) -> Result<Seed, Error> {
        self.unwrap(slot, &shared.to_bytes()[..])
    }
}

fn mask(tables: &Tables, seed: &[u8; 32], slot: u32, shared: &[u8]) -> Seed {
    hash::masked(seed, "group-wrap", &[&tables.id.0, &slot.to_be_bytes(), shared])
}

fn commitment(context: &[u8; 32], seed: &Seed) -> [u8; 32] {
    hash::short("group-commitment", &[context, &seed[..]])
}

fn secret(context: &[u8; 32], seed: &Seed) -> SharedSecret {
    SharedSecret::derive("group-secret", &[context, &seed[..]])
}
