//! Sums of one point for each recipient, which a join or a leave changes by one addition.

use std::collections::BTreeMap;
use std::ops::Range;

use keyfade_core::with_wiped_stack;
use keyfade_curve::{Affine, Field, Point};
use rayon::prelude::*;
use roaring::RoaringBitmap;
use zeroize::Zeroizing;

use super::Change;
use crate::audience::row_span;
use crate::header::Body;
use crate::{Audience, Error};

const TERMS_AT_ONCE: usize = 512;

/// The sum of `point(position)` over the recipients in `span`, with positions counted from its start.
/// Where they fill over half of it, the others are taken from `total`.
pub(super) fn sum_over<F: Field>(
    audience: &Audience,
    span: Range<u32>,
    total: Affine<F>,
    point: impl Fn(usize) -> Result<Affine<F>, Error>,
) -> Result<Point<F>, Error> {
    let term = |user: u32| point((user - span.start) as usize);
    if audience.numbers.range_cardinality(span.clone()) <= span.len() as u64 / 2 {
        return sum_of(audience.numbers.range(span.clone()), term);
    }
    let mut others = RoaringBitmap::new();
    others.insert_range(span.clone());
    others -= &audience.numbers;
    Ok(-sum_of(others.iter(), term)? + total)
}

fn sum_of<F: Field>(
    mut users: impl ExactSizeIterator<Item = u32>,
    term: impl Fn(u32) -> Result<Affine<F>, Error>,
) -> Result<Point<F>, Error> {
    // The terms may be a user's key.
    let mut terms = Zeroizing::new(Vec::with_capacity(users.len().min(TERMS_AT_ONCE)));
    let mut sum = Point::default();
    while users.len() > 0 {
        terms.clear();
        for user in users.by_ref().take(TERMS_AT_ONCE) {
            terms.push(term(user)?);
        }
        sum = sum + Point::sum(&terms);
    }
    Ok(sum)
}

/// `sum` after a change to the user whose point is `point`.
pub(super) fn changed<F: Field>(sum: Point<F>, point: Affine<F>, change: Change) -> Point<F> {
    sum + if change.joins { point } else { -point }
}

/// A user's row, and its position in that row.
pub(super) fn place(user: u32, row_len: u32) -> (u32, usize) {
    ((user - 1) / row_len, ((user - 1) % row_len) as usize)
}

/// How many parts of the body come before that of `row`.
pub(super) fn rows_before(audience: &Audience, row: u32, row_len: u32) -> u64 {
    audience.rows(row_len).take_while(|&other| other < row).count() as u64
}

/// A value for each row that has a recipient, worked out on all cores.
pub(super) fn for_rows<T: Send>(
    audience: &Audience,
    row_len: u32,
    value: impl Fn(u32, Range<u32>) -> Result<T, Error> + Sync,
) -> Result<BTreeMap<u32, T>, Error> {
    let rows: Vec<_> = audience.rows(row_len).collect();
    rows.into_par_iter().map(|row| Ok((row, value(row, row_span(row, row_len))?))).collect()
}

/// Appends a part for each eight items, in order, working on all cores with coins of each part's own.
pub(super) fn write_parts<T: Sync>(
    body: &mut Body<'_>,
    items: &[T],
    write: impl Fn(&[T], &mut Body<'_>) -> Result<(), Error> + Sync,
) -> Result<(), Error> {
    let chunks: Vec<_> = items.chunks(8).map(|chunk| (chunk, body.fork())).collect();
    let write_chunk = |(chunk, mut part): (&[T], Body<'_>)| {
        with_wiped_stack(|| write(chunk, &mut part))?;
        Ok(part.bytes)
    };
    let parts = chunks.into_par_iter().map(write_chunk).collect::<Result<Vec<_>, Error>>()?;
    parts.iter().for_each(|part| body.bytes.extend(part));
    Ok(())
}
