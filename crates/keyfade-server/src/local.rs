//! The slot store of a single server: in memory and, with the file store, on disk too.

mod epoch_file;
mod replay_record;
mod slot_files;
mod slot_table;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock};
use std::time::Duration;

use keyfade_core::lock;
use keyfade_core::time::WallTime;
use keyfade_flight::Reason;
use keyfade_flight::admission::{Findings, Flight, StoreFailed};
use keyfade_flight::catalog::Catalog;
use keyfade_flight::keeper::Spent;
use keyfade_flight::schedule_clock::ScheduleTime;
use keyfade_flight::status::Status;
use keyfade_vault::{Clock, platform};

pub use self::replay_record::ReplayRecord;
pub use self::slot_files::SlotFiles;
pub use self::slot_table::SlotTable;
use crate::directory::{PendingKey, Settings};
use crate::error::{Error, entropy};
use crate::key_ring::{Endpoints, KeyRing};
use crate::slots::SlotArray;
use crate::store::{EpochSink, OpenEpoch, SlotStore};
use crate::store_key::StoreKey;

const REPLAY_RECORD: &str = "taken";

#[derive(Debug)]
pub(crate) struct LocalStore {
    keys: KeyRing,
    table: Mutex<SlotTable>,
    files: Option<SlotFiles>,
    /// Held during each claim and install, and false once the directory is no longer ours.
    is_running: RwLock<bool>,
    spent: AtomicU64,
    clock: Clock,
}

impl LocalStore {
    /// `inherited` comes from the server that held the directory's lock until now.
    pub(crate) fn open(
        settings: &Settings,
        endpoints: Endpoints,
        on_disk: bool,
        inherited: Vec<OpenEpoch>,
    ) -> Result<(Self, PendingKey), Error> {
        let Settings { directory, clock, overrides, .. } = settings;
        let (stored, reading) = (settings.load()?, clock.read());
        let (path, boot_id) = (directory.join(REPLAY_RECORD), platform::boot_id());
        let record = ReplayRecord::open(&path, boot_id, reading.boot, stored.is_none())?;
        // A flight that was cleared over budget has live slots, and only its tag keeps it out.
        let inherited = if record.is_resumed() { inherited } else { Vec::new() };
        let floor = settings.floor(stored.as_ref());
        let mut table = SlotTable::new(record, reading, floor, overrides.trust_clock);
        let key = settings.begin_key(stored)?;

        let (catalog, spent) = key.catalog(table.time(reading).now);
        let mut files = None;
        // After a snapshot rollback, slot files may hold used slots, so a forced new key discards them.
        if !on_disk || overrides.new_key {
            SlotFiles::remove_all(directory)?;
        }
        if on_disk {
            let store_key = StoreKey::open_or_create(directory, entropy()?)?;
            let (opened, restored) = SlotFiles::open(directory, store_key, &catalog, spent)?;
            for (epoch, slots) in restored {
                table.mark_spent(&catalog, spent);
                table.restore(catalog.key.id(), epoch, slots);
            }
            files = Some(opened);
        } else {
            for OpenEpoch { key, epoch, slots } in inherited {
                if key == *catalog.key.id() && epoch < spent && !overrides.new_key {
                    table.mark_spent(&catalog, spent);
                    table.restore(&key, epoch, slots);
                }
            }
            // A disk may still hold what an earlier run's file store wrote.
            match StoreKey::open(directory) {
                Err(keyfade_vault::Error::NoKey(_)) => {}
                store_key => (store_key?.advance_to(catalog.step_of(spent)))
                    .or_else(|error| Error::from(error).unless_disk_is_full())?,
            }
        }
        let keys = KeyRing::new(catalog, endpoints);
        let (table, spent, clock) = (Mutex::new(table), spent.into(), clock.clone());
        Ok((Self { keys, table, files, is_running: RwLock::new(true), spent, clock }, key))
    }

    /// Removes a single server's records, because a cluster is about to decide this directory's
    /// flights. The cluster knows nothing of those accepted here, so this first waits for the
    /// `retention`, after which none of their clients would honour a clearance.
    #[cfg(feature = "tokio")]
    pub(crate) fn leave_to_cluster(
        directory: &std::path::Path,
        retention: Duration,
    ) -> Result<(), Error> {
        let record = directory.join(REPLAY_RECORD);
        if record.exists() {
            tracing::info!(
                "a single server used this directory; waiting {retention:?} for its clients"
            );
            std::thread::sleep(retention);
        }
        keyfade_vault::files::remove(&record)?;
        Ok(SlotFiles::remove_all(directory)?)
    }

    fn table(&self) -> MutexGuard<'_, SlotTable> {
        lock(&self.table)
    }
}

impl SlotStore for LocalStore {
    fn keys(&self) -> &KeyRing {
        &self.keys
    }

    fn status(&self) -> Status {
        let (catalog, reading) = (self.keys.catalog(), self.clock.read());
        let (key, mut table) = (catalog.key.id(), self.table());
        let now = table.time(reading).now;
        let fill = table.fill(key, catalog.schedule.pick(now));
        Status {
            now,
            pause: table.pause(key, reading),
            fill: fill.unwrap_or(1.0),
            lag: Duration::ZERO,
            lacks_slots: fill.is_none(),
            lacks_record: table.record_age(reading) < catalog.schedule.timing.retention,
        }
    }

    fn claim(&self, flight: &Flight) -> Result<Findings, StoreFailed> {
        let is_running = self.is_running.read().unwrap_or_else(PoisonError::into_inner);
        let request = is_running.then(|| flight.request()).ok_or(StoreFailed)?;
        let mut findings = self.table().claim(request, self.clock.read());
        let Some(files) = self.files.as_ref().filter(|_| findings.history.doubt().is_none()) else {
            return Ok(findings);
        };
        // The findings hold only once no restart can bring the erased slots back. Slots that were
        // spared in memory are erased here too, because a reboot loses the recorded tag.
        let has_file = files.puncture(request).map_err(|_| StoreFailed);
        if has_file != Ok(true) {
            let abandoned = self.table().abandon(request.key, request.epoch);
            drop(abandoned);
            findings.slot = findings.slot.and(Err(Reason::StoreFailed));
        }
        has_file.map(|_| findings)
    }

    #[cfg(feature = "tokio")]
    fn claim_async(
        self: std::sync::Arc<Self>,
        flight: std::sync::Arc<Flight>,
    ) -> futures_util::future::BoxFuture<'static, Result<Findings, StoreFailed>> {
        Box::pin(async move {
            if self.files.is_none() {
                return self.claim(&flight);
            }
            tokio::task::spawn_blocking(move || self.claim(&flight))
                .await
                .map_err(|_| StoreFailed)?
        })
    }

    fn stop(&self) -> Vec<OpenEpoch> {
        let mut is_running = self.is_running.write().unwrap_or_else(PoisonError::into_inner);
        if std::mem::take(&mut *is_running) { self.table().take_open() } else { Vec::new() }
    }

    #[cfg(feature = "peek")]
    fn peek(&self, epoch: u64, number: u32) -> Option<zeroize::Zeroizing<Vec<u8>>> {
        self.table().peek(self.keys.catalog().key.id(), epoch, number)
    }
}

impl EpochSink for LocalStore {
    fn time(&self) -> ScheduleTime {
        self.table().time(self.clock.read())
    }

    fn sweep(&self, now: WallTime) -> Result<(), Error> {
        // Wiping takes time, so it happens after the lock is released.
        let closed = self.table().sweep(self.clock.read());
        drop(closed);
        let sweep = |files: &SlotFiles| {
            files.sweep(&self.keys.catalog(), self.spent.load(Ordering::Relaxed), now)
        };
        Ok(self.files.as_ref().map_or(Ok(()), sweep)?)
    }

    fn install(&self, catalog: &Catalog, epoch: u64, slots: SlotArray) -> Result<bool, Error> {
        let install = |slots| {
            let too_late = self.table().install(catalog, epoch, slots, self.clock.read());
            too_late.is_ok()
        };
        let is_running = self.is_running.read().unwrap_or_else(PoisonError::into_inner);
        match &self.files {
            _ if !*is_running => Err(Error::Local("the server is stopping".into())),
            Some(files) => Ok(files.add(catalog, epoch, slots, &entropy()?.draw(), install)?),
            None => Ok(install(slots)),
        }
    }

    fn mark_spent(&self, spent: &Spent) {
        self.spent.store(spent.before, Ordering::Relaxed);
        self.table().mark_spent(&spent.catalog, spent.before);
    }

    fn publish(&self, catalog: &Catalog) -> Result<(), Error> {
        self.keys.set_catalog(catalog.clone())
    }
}
