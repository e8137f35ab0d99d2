//! A server's or keeper's state directory: its lock, and the key in it or a new one.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use keyfade_core::encoding::Kind;
use keyfade_core::time::WallTime;
use keyfade_flight::capacity::Sizing;
use keyfade_flight::catalog::{Catalog, Lineage};
use keyfade_flight::keeper::NewKey;
use keyfade_flight::server_state::ServerState;
use keyfade_puncture::bfe::EpochKey;
use keyfade_vault::{Clock, KeyDirectory, files, platform};

use crate::error::{Error, entropy};
use crate::slots::SlotArray;
use crate::store::OpenEpoch;

/// Where a cluster's server keeps its copy of the keeper's public keys.
pub(crate) const CATALOG: &str = "catalog";

pub(crate) const LOCK: &str = "server.lock";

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

/// The right to serve from a state directory.
#[derive(Debug)]
pub struct Tenancy {
    pub(crate) lock: File,
    /// What the server before had open. They are good only if the lock was never free in between.
    pub(crate) epochs: Vec<OpenEpoch>,
}

impl From<File> for Tenancy {
    /// `lock` is from [`lock_for_serving`].
    fn from(lock: File) -> Self {
        Self { lock, epochs: Vec::new() }
    }
}

/// A key that is on disk.
pub(crate) struct StoredKey {
    pub(crate) state: ServerState,
    /// Present if the key was made just now.
    pub(crate) first_slots: Option<SlotArray>,
}

/// A key that is on disk, or the directory's first, whose slots are not derived yet.
pub(crate) enum PendingKey {
    Stored(Box<ServerState>),
    First(Box<NewKey>, Box<EpochKey>),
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
    let path = directory.join(LOCK);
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
        let memory = platform::memory_limit();
        if slot_bytes > memory {
            return Err(Error::Parameter(format!(
                "the slots would take {} MB and this process may have {} MB; lower the rate or the epoch",
                slot_bytes / 1_000_000,
                memory / 1_000_000
            )));
        }
        Ok(())
    }

    /// Fails if the directory's key could not be loaded. It needs no lock.
    pub fn check_directory(&self) -> Result<(), Error> {
        self.load().map(drop)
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

    /// The `stored` key, or else a new one.
    pub(crate) fn begin_key(&self, stored: Option<ServerState>) -> Result<PendingKey, Error> {
        if let Some(state) = stored {
            return Ok(PendingKey::Stored(state.into()));
        }
        let (key, first_epoch) = NewKey::generate(self.sizing, Lineage::default(), entropy()?)?;
        Ok(PendingKey::First(key.into(), first_epoch.into()))
    }

    pub(crate) fn store(&self, state: &[u8]) -> Result<(), Error> {
        Ok(KeyDirectory::open(&self.directory)?.replace(state)?)
    }
}

impl PendingKey {
    /// Its catalog and its first epoch that is not spent. A first key's schedule is only a draft.
    pub(crate) fn catalog(&self, now: WallTime) -> (Catalog, u64) {
        match self {
            Self::Stored(state) => (state.catalog(), state.key.next_epoch()),
            Self::First(key, _) => (key.draft_catalog(now), 1),
        }
    }

    /// Derives a first key's slots, and stores it. Its first epoch starts once they exist.
    pub(crate) fn finish(
        self,
        settings: &Settings,
        now: impl FnOnce() -> WallTime,
    ) -> Result<StoredKey, Error> {
        let (key, first_epoch) = match self {
            Self::Stored(state) => return Ok(StoredKey { state: *state, first_slots: None }),
            Self::First(key, first_epoch) => (*key, *first_epoch),
        };
        let slots = SlotArray::derive(first_epoch, key.public_key())?;
        let state = key.start_at(now());
        KeyDirectory::create(&settings.directory, &state.to_bytes())?;
        tracing::info!("made a new key in {:?}", settings.directory);
        Ok(StoredKey { state, first_slots: Some(slots) })
    }
}
