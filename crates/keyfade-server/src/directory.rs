//! A server's or keeper's state directory: its lock, and the key in it or a new one.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use keyfade_core::encoding::Kind;
use keyfade_core::time::WallTime;
use keyfade_flight::capacity::Sizing;
use keyfade_flight::catalog::Lineage;
use keyfade_flight::keeper::NewKey;
use keyfade_flight::server_state::ServerState;
use keyfade_vault::{Clock, KeyDirectory, files, platform};

use crate::error::{Error, entropy};
use crate::slots::SlotArray;

/// Where a cluster's server keeps its copy of the keeper's public keys.
pub(crate) const CATALOG: &str = "catalog";

/// What a keeper starts from.
#[derive(Clone, Debug)]
pub struct Settings {
    pub directory: PathBuf,
    pub sizing: Sizing,
    pub clock: Clock,
    pub overrides: Overrides,
}

/// What an operator can insist on at one start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Overrides {
    pub trust_clock: bool,
    pub new_key: bool,
}

/// A key that is on disk.
pub(crate) struct StoredKey {
    pub(crate) state: ServerState,
    /// Present if the key was made just now.
    pub(crate) first_slots: Option<SlotArray>,
}

/// Claims a state directory for one process, until the returned file is closed.
pub fn lock_for_serving(directory: &Path) -> Result<File, Error> {
    use keyfade_vault::Error::{Interrupted, NoPassphrase};
    let is_another_kind = match KeyDirectory::open(directory) {
        Ok(opened) => !Kind::ServerState.labels(opened.key()),
        Err(error) => matches!(error, NoPassphrase(..) | Interrupted(_)),
    };
    if is_another_kind {
        return Err(Error::NotAServer(directory.to_owned()));
    }
    files::create_private_dir(directory)?;
    let path = directory.join("server.lock");
    let file = files::open_private(&path)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Error::Local(format!(
            "another server is using {directory:?}; each server needs a state directory of its own"
        ))),
        Err(TryLockError::Error(cause)) => {
            Err(keyfade_vault::Error::io("lock", &path)(cause).into())
        }
    }
}

impl Settings {
    /// Refuses slots that this machine could not hold.
    pub fn check_memory(slot_bytes: u64) -> Result<(), Error> {
        let memory = platform::total_memory();
        if slot_bytes > memory {
            return Err(Error::Parameter(format!(
                "the slots would take {} MB and this machine has {} MB; lower the rate or the epoch",
                slot_bytes / 1_000_000,
                memory / 1_000_000
            )));
        }
        Ok(())
    }

    pub(crate) fn load(&self) -> Result<Option<ServerState>, Error> {
        let directory = &self.directory;
        if directory.join(CATALOG).exists() {
            return Err(Error::Local(format!(
                "{directory:?} belongs to a cluster's server; give it that cluster's Redis as its store"
            )));
        }
        let opened = match KeyDirectory::open(directory) {
            Err(keyfade_vault::Error::NoKey(_)) => return Ok(None),
            opened => opened?,
        };
        let damaged = |error| keyfade_vault::Error::Damaged(directory.clone(), error);
        Ok(Some(ServerState::from_bytes(opened.key()).map_err(damaged)?))
    }

    /// The time before which the schedule clock must not start, if any.
    pub(crate) fn floor(&self, stored: Option<&ServerState>) -> Option<WallTime> {
        stored.filter(|_| !self.overrides.new_key).map(|state| state.saved_at)
    }

    /// The `stored` key, or else a new one, whose first epoch starts once its slots exist.
    pub(crate) fn keep_or_create(
        &self,
        stored: Option<ServerState>,
        now: impl FnOnce() -> WallTime,
    ) -> Result<StoredKey, Error> {
        if let Some(state) = stored {
            return Ok(StoredKey { state, first_slots: None });
        }
        let (key, first_epoch) = NewKey::generate(self.sizing, Lineage::default(), entropy()?)?;
        let slots = SlotArray::derive(first_epoch, key.public_key())?;
        let state = key.start_at(now());
        KeyDirectory::create(&self.directory, &state.to_bytes())?;
        tracing::info!("made a new key in {:?}", self.directory);
        Ok(StoredKey { state, first_slots: Some(slots) })
    }

    pub(crate) fn store(&self, state: &[u8]) -> Result<(), Error> {
        Ok(KeyDirectory::open(&self.directory)?.replace(state)?)
    }
}
