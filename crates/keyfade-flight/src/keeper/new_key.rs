//! Making a server's key.

use keyfade_core::Entropy;
use keyfade_core::time::WallTime;
use keyfade_puncture::Error;
use keyfade_puncture::bfe::{EpochKey, PublicKey, SecretKey};

use crate::capacity::Sizing;
use crate::catalog::{Catalog, Lineage};
use crate::ml_kem::KeyPairs;
use crate::schedule::{Schedule, Timing};
use crate::server_state::ServerState;

/// A key that has no schedule yet, because its first epoch starts only once its slots exist.
#[derive(Debug)]
pub struct NewKey {
    key: SecretKey,
    timing: Timing,
    lineage: Lineage,
    ml_kem: KeyPairs,
}

impl NewKey {
    /// Also returns the key to the first epoch, which has left the new key already.
    pub fn generate(
        sizing: Sizing,
        lineage: Lineage,
        mut entropy: Entropy,
    ) -> Result<(Self, EpochKey), Error> {
        let mut key =
            SecretKey::generate(sizing.scheme, sizing.tree, sizing.filter, entropy.split());
        key.publish_until(1 + sizing.listed_ahead(), entropy.split())?;
        let first_epoch = key.take_epoch(0, entropy.split())?;
        let mut ml_kem = KeyPairs::default();
        if !sizing.scheme.is_post_quantum() {
            ml_kem.rotate(WallTime::ZERO, entropy);
        }
        Ok((Self { key, timing: sizing.timing, lineage, ml_kem }, first_epoch))
    }

    pub fn public_key(&self) -> &PublicKey {
        self.key.public_key()
    }

    /// What the catalog would be if the key started at `start`.
    pub fn draft_catalog(&self, start: WallTime) -> Catalog {
        Catalog {
            key: self.public_key().clone(),
            schedule: Schedule { start, timing: self.timing },
            lineage: self.lineage.clone(),
            ml_kem: KeyPairs::default(),
            rated_flights: 0,
        }
    }

    pub fn start_at(self, start: WallTime) -> ServerState {
        let Self { key, timing, lineage, ml_kem } = self;
        let (schedule, ml_kem) = (Schedule { start, timing }, ml_kem.dated(start));
        ServerState { saved_at: start, key, schedule, lineage, ml_kem }
    }
}
