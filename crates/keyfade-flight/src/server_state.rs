//! What a server keeps in its key directory.

use keyfade_core::DecodeError;
use keyfade_core::encoding::{Kind, Reader};
use keyfade_core::time::WallTime;
use keyfade_puncture::bfe::SecretKey;
use zeroize::Zeroizing;

use crate::catalog::{Catalog, Lineage};
use crate::schedule::{END_OF_TIME, Schedule};

#[derive(Debug)]
pub struct ServerState {
    /// The schedule clock never starts before this.
    pub saved_at: WallTime,
    /// The epochs that have not been opened.
    pub key: SecretKey,
    pub schedule: Schedule,
    pub lineage: Lineage,
}

impl ServerState {
    pub fn catalog(&self) -> Catalog {
        let key = self.key.public_key().clone();
        Catalog { key, schedule: self.schedule, lineage: self.lineage.clone() }
    }

    pub fn to_bytes(&self) -> Zeroizing<Vec<u8>> {
        let mut public = Kind::ServerState.header().to_vec();
        public.extend(self.saved_at.as_millis().to_be_bytes());
        self.schedule.write(&mut public);
        self.lineage.write(&mut public);
        Zeroizing::new([&public, self.key.to_bytes().as_ref()].concat())
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::open(Kind::ServerState, bytes)?;
        let saved_at = WallTime::from_millis(reader.u64()?);
        if saved_at >= END_OF_TIME {
            return Err(DecodeError::Invalid("time"));
        }
        let (schedule, lineage) = (Schedule::read(&mut reader)?, Lineage::read(&mut reader)?);
        Ok(Self { saved_at, key: SecretKey::from_bytes(reader.rest())?, schedule, lineage })
    }
}
