//! What a server keeps in its key directory.

use keyfade_core::DecodeError;
use keyfade_core::encoding::{Kind, Reader};
use keyfade_core::time::WallTime;
use keyfade_puncture::bfe::SecretKey;
use zeroize::Zeroizing;

use crate::catalog::{Catalog, Lineage};
use crate::ml_kem::KeyPairs;
use crate::schedule::{END_OF_TIME, Schedule};

#[derive(Debug)]
pub struct ServerState {
    /// The schedule clock never starts before this.
    pub saved_at: WallTime,
    /// The epochs that have not been opened.
    pub key: SecretKey,
    pub schedule: Schedule,
    pub lineage: Lineage,
    pub ml_kem: KeyPairs,
}

impl ServerState {
    pub fn catalog(&self) -> Catalog {
        let (key, lineage) = (self.key.public_key().clone(), self.lineage.clone());
        Catalog {
            key,
            schedule: self.schedule,
            lineage,
            ml_kem: self.ml_kem.clone(),
            rated_flights: 0,
        }
    }

    pub fn to_bytes(&self) -> Zeroizing<Vec<u8>> {
        let (mut public, ml_kem) = (Kind::ServerState.header().to_vec(), self.ml_kem.to_bytes());
        public.extend(self.saved_at.as_millis().to_be_bytes());
        self.schedule.write(&mut public);
        self.lineage.write(&mut public);
        public.extend((ml_kem.len() as u32).to_be_bytes());
        Zeroizing::new([&public, &ml_kem[..], self.key.to_bytes().as_ref()].concat())
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        let (mut reader, version) = Reader::open_versioned(Kind::ServerState, bytes)?;
        let saved_at = WallTime::from_millis(reader.u64()?);
        if saved_at >= END_OF_TIME {
            return Err(DecodeError::Invalid("time"));
        }
        let (schedule, lineage) = (Schedule::read(&mut reader)?, Lineage::read(&mut reader)?);
        let ml_kem = KeyPairs::from_bytes(if version == 1 { &[] } else { reader.sized()? })?;
        Ok(Self { saved_at, key: SecretKey::from_bytes(reader.rest())?, schedule, lineage, ml_kem })
    }

    /// Whether it is time for a new ML-KEM key. A post-quantum scheme needs none.
    pub(crate) fn needs_ml_kem_key(&self, now: WallTime) -> bool {
        !self.key.public_key().scheme().is_post_quantum() && self.ml_kem.is_due(now)
    }
}
