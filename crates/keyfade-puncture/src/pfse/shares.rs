//! The puncturable half of a key: shares (x_j, U_j = r_j*V(x_j), R_j = r_j*P).
//!
//! A node's a0 holds the sum of all r_j*w. Share j takes its part out again by interpolating V(0)
//! from x_j and the ciphertext's d points, which cannot be done if x_j is one of those. Shares are
//! of no use without a0, so they are not secret.

use keyfade_core::DecodeError;
use keyfade_core::encoding::Reader;
use keyfade_curve::{G1, G1Affine, G2, G2Affine, Gt, Scalar, g2_generator};

use super::PublicKey;
use super::ciphertext::Ciphertext;
use crate::Error;

#[derive(Clone, Copy)]
pub(super) struct Share {
    pub(super) x: Scalar,
    pub(super) u: G1Affine,
    pub(super) r: G2Affine,
}

impl Share {
    pub(super) const LEN: usize = 32 + G1Affine::RAW_LEN + G2Affine::RAW_LEN;

    pub(super) fn new(key: &PublicKey, x: Scalar, r: Scalar) -> Self {
        Self { x, u: key.v_times(x, r).to_affine(), r: g2_generator().mul(r).to_affine() }
    }

    /// x_0, which no ciphertext can name.
    pub(super) fn reserved_point(key: &PublicKey) -> Scalar {
        Scalar::hash("pfse/reserved", &[key.digest()])
    }

    /// The share of the same point with `r` added to its r_j.
    pub(super) fn shifted(&self, key: &PublicKey, r: Scalar) -> Self {
        let (u, r) = (key.v_times(self.x, r) + self.u, g2_generator().mul(r) + self.r);
        Self { x: self.x, u: u.to_affine(), r: r.to_affine() }
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        out.extend(self.x.to_bytes());
        self.u.write_raw(out);
        self.r.write_raw(out);
    }

    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let x = Scalar::from_bytes(reader.array()?);
        Ok(Self {
            x,
            u: G1Affine::read_raw_trusted(reader)?,
            r: G2Affine::read_raw_trusted(reader)?,
        })
    }
}

/// Every node's shares after its first, as a tree: lists keep their common start only once.
///
/// A list is named by the number of its last share, from 1; 0 is the empty list. Shares stay
/// encoded, so that loading a key decodes none and decapsulating decodes one list.
#[derive(Default)]
pub(super) struct ShareLists {
    /// For each share, the list that it extends, which has a lower number.
    earlier: Vec<u32>,
    shares: Vec<u8>,
}

impl ShareLists {
    pub(super) fn len(&self) -> usize {
        self.earlier.len()
    }

    pub(super) fn extend(&mut self, list: u32, share: &Share) -> u32 {
        self.earlier.push(list);
        share.write(&mut self.shares);
        self.len() as u32
    }

    /// The encoded shares of a list, last first.
    pub(super) fn iter(&self, list: u32) -> impl Iterator<Item = &[u8]> {
        let indices = std::iter::successors(list.checked_sub(1), |&i| {
            self.earlier[i as usize].checked_sub(1)
        });
        indices.map(|i| &self.shares[i as usize * Share::LEN..][..Share::LEN])
    }

    /// Drops the shares that none of `lists` uses, and gives the lists their new numbers.
    pub(super) fn retain<'a>(&mut self, lists: impl Iterator<Item = &'a mut u32>) {
        let lists: Vec<_> = lists.collect();
        let mut used = vec![false; self.len() + 1];
        lists.iter().for_each(|list| used[**list as usize] = true);
        for (i, &earlier) in self.earlier.iter().enumerate().rev() {
            used[earlier as usize] |= used[i + 1];
        }
        let (mut kept, mut numbers) = (Self::default(), vec![0; used.len()]);
        for (i, share) in self.shares.chunks(Share::LEN).enumerate().filter(|(i, _)| used[i + 1]) {
            kept.earlier.push(numbers[self.earlier[i] as usize]);
            kept.shares.extend(share);
            numbers[i + 1] = kept.len() as u32;
        }
        lists.into_iter().for_each(|list| *list = numbers[*list as usize]);
        *self = kept;
    }

    pub(super) fn encoded_len(&self) -> usize {
        4 + self.len() * (4 + Share::LEN)
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        out.extend((self.len() as u32).to_be_bytes());
        out.extend(self.earlier.iter().flat_map(|list| list.to_be_bytes()));
        out.extend(&self.shares);
    }

    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let len = reader.u32()? as usize;
        let links = reader.take(len.saturating_mul(4))?.as_chunks().0;
        let earlier: Vec<_> = links.iter().copied().map(u32::from_be_bytes).collect();
        if earlier.iter().enumerate().any(|(i, &list)| list as usize > i) {
            return Err(DecodeError::Invalid("list of punctures"));
        }
        Ok(Self { earlier, shares: reader.take(len.saturating_mul(Share::LEN))?.to_vec() })
    }
}

/// e(a0, C) times everything that a1 and the shares contribute. With the true a0 that is Z^s:
///
/// ```text
/// e(a0 - sum_j o_j* U_j, C) * e(-D, a1) * prod_k e(-E_k, sum_j o_jk R_j)
/// ```
///
/// where the o are the Lagrange coefficients at 0 for the points y_1..y_d and x_j. The paper spends
/// three pairings on each share; this is d + 2 in all.
pub(super) fn pair(
    key: &PublicKey,
    ciphertext: &Ciphertext<'_>,
    (a0, a1): (G1, G2Affine),
    shares: &[Share],
) -> Result<Gt, Error> {
    let y = ciphertext.points(key);
    let gaps: Vec<_> = shares.iter().flat_map(|share| y.iter().map(|&y| y - share.x)).collect();
    let inverse_gaps = Scalar::invert_many_vartime(&gaps).ok_or(Error::Punctured)?;
    let rows = || inverse_gaps.chunks(y.len());
    let among_y =
        lagrange_vartime(&y, Scalar::from(0)).ok_or(DecodeError::Invalid("list of tags"))?;

    let product =
        |start, factors: &[Scalar]| factors.iter().fold(start, |all, &factor| all * factor);
    let minus_all_y = product(-Scalar::from(1), &y);
    let weights: Vec<_> = rows().map(|row| product(minus_all_y, row)).collect();
    let (u, r): (Vec<_>, Vec<_>) = shares.iter().map(|share| (share.u, share.r)).unzip();

    let mut pairs = zeroize::Zeroizing::new(Vec::with_capacity(y.len() + 2));
    pairs.push(((a0 + G1::sum_of_products_vartime(&u, &weights)).to_affine(), ciphertext.c));
    pairs.push((-ciphertext.d, a1));
    for (k, &e) in ciphertext.e.iter().enumerate() {
        // o_jk has x_j - y_k below the line, so these are its negatives.
        let weights: Vec<_> =
            shares.iter().zip(rows()).map(|(share, row)| among_y[k] * share.x * row[k]).collect();
        pairs.push((e, G2::sum_of_products_vartime(&r, &weights).to_affine()));
    }
    Ok(Gt::pairing_product(&pairs))
}

/// The weights that give a polynomial's value `at` from its values at `known`, if those differ.
pub(super) fn lagrange_vartime(known: &[Scalar], at: Scalar) -> Option<Vec<Scalar>> {
    let over_others = |k: usize, from: Scalar| {
        let others = known.iter().enumerate().filter(|&(i, _)| i != k);
        others.fold(Scalar::from(1), |all, (_, &other)| all * (from - other))
    };
    let below: Vec<_> = known.iter().enumerate().map(|(k, &own)| over_others(k, own)).collect();
    let inverses = Scalar::invert_many_vartime(&below)?;
    Some(
        inverses.into_iter().enumerate().map(|(k, inverse)| over_others(k, at) * inverse).collect(),
    )
}
