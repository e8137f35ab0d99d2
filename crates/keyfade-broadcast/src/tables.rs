//! A public key's columns, read a block at a time, when first needed, and checked against its digest.
//!
//! Stored points are only checked to be on the curve. The subgroup check, which costs a hundred times
//! more, is applied to whatever leaves this module to meet a secret: a point, a sum, or a sum of products.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use keyfade_core::encoding::{HEADER_LEN, Kind, Reader};
use keyfade_core::{DecodeError, hash};
use keyfade_curve::{Affine, Field, FixedGt, Fp, Fp2, Gt, Point, Scalar, SmallBase};
use rayon::prelude::*;
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use crate::columns::{Column, Element, Holder, Secrets};
use crate::{Error, GroupId, Identity, Parameters, User};

const BLOCK_LEN: usize = 128;
const PREFIX_LEN: usize = HEADER_LEN + Parameters::LEN;
/// Bounds the copy that a sum of products works on.
const PRODUCTS_AT_ONCE: usize = 1 << 17;
/// Keeps the tables of one column of each group within 150 MB.
const MAX_MULTIPLES: usize = 1024;

type Products<F> = Zeroizing<Vec<Point<F>>>;

/// Stored bytes that can be read in any order, so that a large public key is never read whole.
pub trait Source: Send + Sync + 'static {
    /// Fills `buffer` from `offset` on. Running out is [`io::ErrorKind::UnexpectedEof`].
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;
}

impl Source for Vec<u8> {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let rest = usize::try_from(offset).ok().and_then(|start| self.get(start..));
        io::Read::read_exact(&mut rest.unwrap_or_default(), buffer)
    }
}

#[cfg(unix)]
impl Source for std::fs::File {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        std::os::unix::fs::FileExt::read_exact_at(self, buffer, offset)
    }
}

pub(crate) struct Tables {
    pub(crate) parameters: Parameters,
    pub(crate) id: GroupId,
    source: Box<dyn Source>,
    block_digests: Vec<[u8; 32]>,
    g1: Vec<Table<Affine<Fp>>>,
    g2: Vec<Table<Affine<Fp2>>>,
    gt: Vec<Table<Gt>>,
    /// The first element of GT, for the many systems that have just one.
    z: OnceLock<FixedGt>,
}

struct Table<T: Stored> {
    len: usize,
    offset: u64,
    first_block: usize,
    blocks: Vec<OnceLock<Vec<T>>>,
    checked: OnceLock<Vec<T>>,
    uses: AtomicUsize,
    multiples: OnceLock<Vec<T::Multiples>>,
}

/// One column. Those of each group are numbered from 0, in the system's order.
pub(crate) struct View<'a, T: Stored>(&'a Tables, &'a Table<T>);

pub(crate) trait Stored: Copy + Send + Sync {
    const LEN: usize;
    type Multiples: Send + Sync;
    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError>;
    fn check_all(elements: &[Self]) -> Result<(), DecodeError>;
}

/// Writes a public key: its parameters, its columns, the digest of each block, and its id.
pub(crate) fn write(
    parameters: Parameters,
    secrets: &Secrets<'_>,
    mut out: impl Write,
) -> Result<GroupId, Error> {
    let (prefix, mut digests) = (prefix(parameters), Vec::new());
    out.write_all(&prefix)?;
    for column in parameters.system().public_columns() {
        column.encode(secrets, |chunk| {
            digests.extend(chunk.chunks(BLOCK_LEN * column.element.len()).flat_map(block_digest));
            Ok(out.write_all(chunk)?)
        })?;
    }
    let id = id_of(&prefix, &digests);
    out.write_all(&digests)?;
    out.write_all(&id.0)?;
    Ok(id)
}

pub(crate) fn encoded_len(columns: &[Column]) -> u64 {
    let with_digests =
        |column: &Column| column.byte_len() + 32 * column.len.div_ceil(BLOCK_LEN) as u64;
    PREFIX_LEN as u64 + columns.iter().map(with_digests).sum::<u64>() + 32
}

impl Tables {
    pub(crate) fn open(source: Box<dyn Source>) -> Result<Self, Error> {
        let prefix = read(&*source, 0, PREFIX_LEN)?;
        let parameters = Parameters::read(&mut Reader::open(Kind::GroupPublicKey, &prefix)?)?;
        let columns = parameters.system().public_columns();
        // The end comes first, so that a false capacity allocates nothing.
        let stated_id = read(&*source, encoded_len(&columns) - 32, 32)?;

        let (mut g1, mut g2, mut gt) = (Vec::new(), Vec::new(), Vec::new());
        let (mut offset, mut blocks) = (PREFIX_LEN as u64, 0);
        for column in columns {
            match column.element {
                Element::G1 => g1.push(Table::new(column.len, offset, blocks)),
                Element::G2 => g2.push(Table::new(column.len, offset, blocks)),
                Element::Gt => gt.push(Table::new(column.len, offset, blocks)),
                Element::Scalar => unreachable!("no system publishes a scalar"),
            }
            offset += column.byte_len();
            blocks += column.len.div_ceil(BLOCK_LEN);
        }
        let digests = read(&*source, offset, 32 * blocks)?;
        let id = id_of(&prefix, &digests);
        if stated_id != id.0 {
            return Err(DecodeError::Checksum.into());
        }
        let block_digests = digests.as_chunks().0.to_vec();
        Ok(Self { parameters, id, source, block_digests, g1, g2, gt, z: OnceLock::new() })
    }

    pub(crate) fn g1(&self, column: usize) -> View<'_, Affine<Fp>> {
        View(self, &self.g1[column])
    }

    pub(crate) fn g2(&self, column: usize) -> View<'_, Affine<Fp2>> {
        View(self, &self.g2[column])
    }

    pub(crate) fn gt(&self) -> View<'_, Gt> {
        View(self, &self.gt[0])
    }

    /// The first element of GT to a secret power.
    pub(crate) fn z_to(&self, exponent: Scalar) -> Result<Gt, Error> {
        let z = self.gt().get(0)?;
        Ok(self.z.get_or_init(|| FixedGt::new(z)).pow_many(&[exponent])[0])
    }
}

impl GroupId {
    pub(crate) fn holder(self, user: &User) -> Holder {
        match user {
            User::Number(number) => Holder { number: *number, ..Holder::default() },
            User::Name(name) => Holder { number: 0, identity: self.identity(name) },
        }
    }

    /// Nobody can find a name whose scalar is zero, or one of the small numbers that pad a set.
    pub(crate) fn identity(self, name: &Identity) -> Scalar {
        Scalar::hash("group-identity", &[&self.0, name.as_str().as_bytes()])
    }
}

impl<T: Stored> Table<T> {
    fn new(len: usize, offset: u64, first_block: usize) -> Self {
        let blocks = (0..len.div_ceil(BLOCK_LEN)).map(|_| OnceLock::new()).collect();
        Self {
            len,
            offset,
            first_block,
            blocks,
            checked: OnceLock::new(),
            uses: AtomicUsize::new(0),
            multiples: OnceLock::new(),
        }
    }
}

impl<'a, T: Stored> View<'a, T> {
    /// An element that may lie outside its subgroup. Check whatever is made from it.
    pub(crate) fn get(&self, index: usize) -> Result<T, Error> {
        Ok(self.block(index / BLOCK_LEN)?[index % BLOCK_LEN])
    }

    /// The whole of a short column, checked once.
    pub(crate) fn all(&self) -> Result<&'a [T], Error> {
        cached(&self.1.checked, || {
            let blocks = (0..self.1.blocks.len()).into_par_iter().map(|number| self.block(number));
            let all = blocks.collect::<Result<Vec<_>, _>>()?.concat();
            all.par_chunks(32).try_for_each(T::check_all)?;
            Ok(all)
        })
    }

    fn copy(&self, range: Range<usize>) -> Result<Vec<T>, Error> {
        let mut all = Vec::with_capacity(range.len());
        range.into_iter().try_for_each(|index| self.get(index).map(|element| all.push(element)))?;
        Ok(all)
    }

    fn block(&self, number: usize) -> Result<&'a [T], Error> {
        let Self(tables, table) = *self;
        cached(&table.blocks[number], || {
            let (start, len) = (number * BLOCK_LEN, BLOCK_LEN.min(table.len - number * BLOCK_LEN));
            let bytes =
                read(&*tables.source, table.offset + start as u64 * T::LEN as u64, len * T::LEN)?;
            if block_digest(&bytes) != tables.block_digests[table.first_block + number] {
                return Err(DecodeError::Checksum.into());
            }
            let (mut reader, mut block) = (Reader::new(&bytes), Vec::with_capacity(len));
            (0..len).try_for_each(|_| T::read(&mut reader).map(|element| block.push(element)))?;
            Ok(block)
        })
    }
}

impl<'a, F: Field> View<'a, Affine<F>> {
    /// Multiplies the point at each index by its secret. From the third call on, that is done with tables.
    pub(crate) fn multiplier(
        &self,
    ) -> Result<impl Fn(&[usize], &[Scalar]) -> Products<F> + Sync + use<'a, F>, Error> {
        let points = self.all()?;
        let build = || Ok(points.par_iter().map(|&point| SmallBase::new(point.into())).collect());
        let is_worthwhile =
            points.len() <= MAX_MULTIPLES && self.1.uses.fetch_add(1, Ordering::Relaxed) >= 2;
        let tables = is_worthwhile.then(|| cached(&self.1.multiples, build)).transpose()?;
        Ok(move |indices: &[usize], scalars: &[Scalar]| {
            if let Some(tables) = tables {
                let bases = Vec::from_iter(indices.iter().map(|&index| &tables[index]));
                return Zeroizing::new(SmallBase::mul_each(&bases, scalars));
            }
            let bases = indices.iter().map(|&index| Point::from(points[index]));
            let mut products = Zeroizing::new(Vec::from_iter(bases));
            Point::mul_each(&mut products, scalars);
            products
        })
    }

    /// The whole of a column of `N` points.
    pub(crate) fn list<const N: usize>(&self) -> Result<[Point<F>; N], Error> {
        self.all().map(|points| std::array::from_fn(|index| points[index].into()))
    }

    /// The sum of each public scalar times its point, from the point at `start` on.
    pub(crate) fn combine_vartime(
        &self,
        start: usize,
        scalars: &[Scalar],
    ) -> Result<Point<F>, Error> {
        let part_len =
            scalars.len().div_ceil(rayon::current_num_threads()).clamp(2048, PRODUCTS_AT_ONCE);
        let part = |(number, scalars): (usize, &[Scalar])| {
            let first = start + number * part_len;
            Ok::<_, Error>(Point::sum_of_products_vartime(
                &self.copy(first..first + scalars.len())?,
                scalars,
            ))
        };
        let parts = scalars.par_chunks(part_len).enumerate().map(part);
        checked(parts.try_reduce(Point::default, |sum, part| Ok(sum + part))?)
    }
}

/// Refuses a sum of stored points that lies outside the subgroup.
pub(crate) fn checked<F: Field>(sum: Point<F>) -> Result<Point<F>, Error> {
    Ok(sum.to_affine().checked()?.into())
}

impl<F: Field> Stored for Affine<F> {
    const LEN: usize = Self::RAW_LEN;
    type Multiples = SmallBase<F>;

    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Self::read_raw_trusted(reader)
    }

    fn check_all(points: &[Self]) -> Result<(), DecodeError> {
        Affine::check_all(points)
    }
}

impl Stored for Gt {
    const LEN: usize = Gt::LEN;
    type Multiples = ();

    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let element = Self::from_bytes(reader.array()?).filter(|element| !element.is_one());
        element.ok_or(DecodeError::Invalid("group element"))
    }

    fn check_all(_: &[Self]) -> Result<(), DecodeError> {
        Ok(())
    }
}

/// Holds no lock while it works, since `make` may wait for other threads that want the same cell.
fn cached<T>(
    cell: &OnceLock<Vec<T>>,
    make: impl FnOnce() -> Result<Vec<T>, Error>,
) -> Result<&[T], Error> {
    match cell.get() {
        Some(known) => Ok(known),
        None => make().map(|made| &cell.get_or_init(|| made)[..]),
    }
}

fn read(source: &dyn Source, offset: u64, len: usize) -> Result<Vec<u8>, Error> {
    let mut bytes = vec![0; len];
    match source.read_at(offset, &mut bytes) {
        Ok(()) => Ok(bytes),
        Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {
            Err(DecodeError::Truncated.into())
        }
        Err(cause) => Err(cause.into()),
    }
}

fn prefix(parameters: Parameters) -> Vec<u8> {
    [&Kind::GroupPublicKey.header()[..], &parameters.to_bytes()].concat()
}

/// SHA-256, since processors compute it three times faster than SHA-512.
pub(crate) fn block_digest(bytes: &[u8]) -> [u8; 32] {
    Sha256::new_with_prefix(b"keyfade/1/group-block").chain_update(bytes).finalize().into()
}

fn id_of(prefix: &[u8], digests: &[u8]) -> GroupId {
    GroupId(hash::short("group-id", &[prefix, digests]))
}
