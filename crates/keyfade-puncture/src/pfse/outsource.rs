//! Outsourced decapsulation (Green and Miers, section VII-A).

use std::fmt;

use keyfade_core::encoding::{Kind, Reader, put_sized};
use keyfade_core::{DecodeError, SharedSecret, with_wiped_stack};
use keyfade_curve::{G1, G1Affine, G2Affine, Gt, Scalar};

use super::ciphertext::Ciphertext;
use super::shares::{self, Share};
use super::{MessageId, PublicKey, SecretKey};
use crate::Error;

/// Lets an untrusted machine do the part of decapsulation that grows with the punctures.
///
/// It opens nothing, but shows which ids and tags are punctured in its interval. Any change to the
/// secret key may outdate it.
///
/// ```
/// use keyfade_puncture::pfse::{HelperKey, SecretKey};
/// use keyfade_puncture::{Entropy, TimeTree};
///
/// let key = SecretKey::generate(TimeTree::new(3, 5)?, 0, Entropy::from_os()?)?;
/// let (ciphertext, sent) = key.public_key().encapsulate(7, &[], Entropy::from_os()?)?;
/// let upload = key.helper_key(7)?.to_bytes();
///
/// let answer = HelperKey::from_bytes(&upload)?.assist(&ciphertext)?;
///
/// assert_eq!(key.decapsulate_assisted(&ciphertext, &answer)?.0, sent);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct HelperKey {
    public: PublicKey,
    interval: u64,
    a1: G2Affine,
    shares: Vec<Share>,
}

impl HelperKey {
    /// Works out the answer for [`SecretKey::decapsulate_assisted`].
    pub fn assist(&self, ciphertext: &[u8]) -> Result<Vec<u8>, Error> {
        let ciphertext = Ciphertext::parse(&self.public, ciphertext)?;
        if ciphertext.id.interval() != self.interval {
            return Err(Error::WrongEpoch(ciphertext.id.interval()));
        }
        let answer =
            shares::pair(&self.public, &ciphertext, (G1::default(), self.a1), &self.shares)?;
        Ok([&Kind::PfseHelperAnswer.header()[..], &*answer.to_bytes()].concat())
    }

    /// Encodes the key.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Kind::PfseHelperKey.header().to_vec();
        put_sized(&mut bytes, &self.public.to_bytes());
        bytes.extend(self.interval.to_be_bytes());
        bytes.extend(self.a1.to_bytes());
        bytes.extend((self.shares.len() as u32).to_be_bytes());
        for Share { x, u, r } in &self.shares {
            bytes.extend([&x.to_bytes()[..], &u.to_bytes(), &r.to_bytes()].concat());
        }
        bytes
    }

    /// Decodes a key, checking every point.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::open(Kind::PfseHelperKey, bytes)?;
        let public = PublicKey::from_bytes(reader.sized()?)?;
        let (interval, a1) = (reader.u64()?, G2Affine::read(&mut reader)?);
        let shares = (0..reader.u32()?).map(|_| {
            let x = Scalar::from_bytes(reader.array()?);
            Ok(Share { x, u: G1Affine::read(&mut reader)?, r: G2Affine::read(&mut reader)? })
        });
        let shares = shares.collect::<Result<_, DecodeError>>()?;
        reader.finish()?;
        Ok(Self { public, interval, a1, shares })
    }
}

impl SecretKey {
    /// What another machine needs to help with the ciphertexts of `interval`.
    pub fn helper_key(&self, interval: u64) -> Result<HelperKey, Error> {
        let (a1, shares) = self.public_part(interval)?;
        Ok(HelperKey { public: self.public_key().clone(), interval, a1, shares })
    }

    /// Like [`Self::decapsulate`], at a cost that punctures do not raise.
    ///
    /// A false or outdated answer is reported as damage; it never gives a wrong secret.
    pub fn decapsulate_assisted(
        &self,
        ciphertext: &[u8],
        answer: &[u8],
    ) -> Result<(SharedSecret, MessageId), Error> {
        let ciphertext = Ciphertext::parse(self.public_key(), ciphertext)?;
        let mut reader = Reader::open(Kind::PfseHelperAnswer, answer)?;
        let answer =
            Gt::from_bytes(reader.array()?).ok_or(DecodeError::Invalid("helper's answer"))?;
        reader.finish()?;
        with_wiped_stack(|| {
            let a0 = self.a0(ciphertext.id.interval())?.to_affine();
            ciphertext
                .finish(self.public_key(), &(answer * Gt::pairing_product(&[(a0, ciphertext.c)])))
        })
    }
}

impl fmt::Debug for HelperKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HelperKey").field("interval", &self.interval).finish_non_exhaustive()
    }
}
