//! The two sides of a slot store: servers claim flights in it, and a keeper fills it.

use std::fmt::Debug;
#[cfg(feature = "tokio")]
use std::sync::Arc;

#[cfg(feature = "tokio")]
use futures_util::future::BoxFuture;
use keyfade_core::time::WallTime;
use keyfade_flight::admission::{Findings, Flight, KeyDigest, StoreFailed};
use keyfade_flight::catalog::Catalog;
use keyfade_flight::keeper::Spent;
use keyfade_flight::schedule_clock::ScheduleTime;
use keyfade_flight::status::Status;

use crate::error::Error;
use crate::key_ring::KeyRing;
use crate::slots::SlotArray;

/// The slots that are left of an epoch.
#[derive(Debug)]
pub struct OpenEpoch {
    pub(crate) key: KeyDigest,
    pub(crate) epoch: u64,
    pub(crate) slots: SlotArray,
}

/// Memory, files or Redis, as one server sees it. A store reports facts, and makes no verdict.
pub trait SlotStore: Debug + Send + Sync {
    fn keys(&self) -> &KeyRing;

    fn status(&self) -> Status;

    /// Looks the flight up and erases its slots, in one atomic step. This may block.
    fn claim(&self, flight: &Flight) -> Result<Findings, StoreFailed>;

    /// Like [`Self::claim`], without blocking the thread.
    #[cfg(feature = "tokio")]
    fn claim_async(
        self: Arc<Self>,
        flight: Arc<Flight>,
    ) -> BoxFuture<'static, Result<Findings, StoreFailed>>;

    /// Waits until the store has next been asked for new keys, if any can come from elsewhere.
    #[cfg(feature = "tokio")]
    fn next_survey(&self) -> Option<BoxFuture<'static, ()>> {
        None
    }

    /// What is wrong with the store or its keeper, if it knows of anything.
    fn trouble(&self) -> Option<String> {
        None
    }

    /// Makes no more writes to the state directory, which is about to be unlocked. A store in this
    /// process then fails every claim, and returns its open epochs.
    fn stop(&self) -> Vec<OpenEpoch> {
        Vec::new()
    }

    /// A slot of the current key as a thief would find it, if it is in this process.
    #[cfg(feature = "peek")]
    fn peek(&self, _epoch: u64, _number: u32) -> Option<zeroize::Zeroizing<Vec<u8>>> {
        None
    }
}

/// A slot store as its keeper sees it. The methods carry out the keeper's actions.
pub(crate) trait EpochSink: Debug + Send + Sync {
    fn time(&self) -> ScheduleTime;

    /// Erases whatever belongs to closed epochs.
    fn sweep(&self, now: WallTime) -> Result<(), Error>;

    /// Opens a spent epoch. Returns false if it is too late for that, which for a new key's epoch 0
    /// is later than its start.
    fn install(&self, catalog: &Catalog, epoch: u64, slots: SlotArray) -> Result<bool, Error>;

    /// A key whose epochs it will not open, and why.
    fn unusable_key(&self) -> Option<(KeyDigest, &'static str)> {
        None
    }

    fn mark_spent(&self, spent: &Spent);

    fn publish(&self, catalog: &Catalog) -> Result<(), Error>;
}
