//! Takes a flight from its ClientHello to a decision, by the steps of [`keyfade_flight::admission`].

#[cfg(feature = "tokio")]
mod nonblocking;
#[cfg(feature = "tokio")]
mod queue;
mod tenure;

use std::sync::{Arc, Mutex, OnceLock};

use keyfade_core::lock;
use keyfade_flight::ServerKey;
use keyfade_flight::access::Policy;
use keyfade_flight::admission::{Decision, Flight, Offer};
use keyfade_flight::budget::{Budgets, Source};
use keyfade_flight::endpoint::Endpoint;
use keyfade_flight::keeper::{Placement, Progress};
use keyfade_flight::refresh::Refresh;
use keyfade_flight::server_key::KeyFields;
use keyfade_flight::status::Status;

use self::tenure::{Tenure, Upkeep};
use crate::directory::{PendingKey, Settings, Tenancy};
use crate::error::Error;
use crate::keeper::KeeperThread;
use crate::key_ring::{Endpoints, KeyRing};
use crate::local::LocalStore;
use crate::store::{EpochSink, SlotStore};
use crate::worker::spawn;

/// Owns a state directory and its slot store, and keeps them up to date until it is dropped or
/// [released](Self::release).
#[derive(Debug)]
pub struct Gate {
    tenure: Tenure,
    store: Arc<dyn SlotStore>,
    budgets: Mutex<Budgets>,
    /// The status just before the directory was released.
    last_status: OnceLock<Status>,
    #[cfg(feature = "tokio")]
    queue: queue::Queue,
}

impl Gate {
    /// A single server with its own keeper, and with the file store if `on_disk`.
    ///
    /// A new key is made in the background: see [`Self::wait_for_key`].
    pub fn alone(
        settings: Settings,
        Tenancy { lock, epochs }: Tenancy,
        endpoints: Endpoints,
        on_disk: bool,
    ) -> Result<Self, Error> {
        Settings::check_memory(settings.sizing.peak_slot_bytes())?;
        let (store, key) = LocalStore::open(&settings, endpoints, on_disk, epochs)?;
        let (store, is_first) = (Arc::new(store), matches!(key, PendingKey::First(..)));
        let (sink, directory) = (store.clone(), settings.directory.clone());
        // The thread keeps the directory locked for as long as it may write there.
        let held = lock.try_clone().map_err(|cause| Error::System("keep the lock", cause))?;
        let start = move || {
            let (_held, key) = (held, key.finish(&settings, || sink.time().now)?);
            let placement = if on_disk { Placement::File } else { Placement::Local };
            KeeperThread::start(settings, key, placement, sink)
        };
        let upkeep = match is_first {
            true => Upkeep::Starting(spawn("keyfade-key", start)?),
            false => Upkeep::Keeper(start()?.into()),
        };
        Ok(Self::new(Tenure::new(directory, lock, upkeep), store))
    }

    /// Whether the key that it started making, if any, is published.
    pub fn has_key(&self) -> Result<bool, Error> {
        self.tenure.has_key()
    }

    /// Blocks until [`Self::has_key`].
    pub fn wait_for_key(&self) -> Result<(), Error> {
        self.tenure.wait_for_key()
    }

    /// Decides a flight on this thread. Its slots are erased by the time that this returns.
    pub fn admit_blocking(&self, offer: &Offer, policy: &Policy, source: Source) -> Decision {
        let admit = || {
            let mut flight = Flight::check(offer, &self.keys().catalog(), policy)?;
            self.charge(&mut flight, source);
            let slot = flight.claim(self.store.claim(&flight)).into_slot()?;
            Ok(slot.open(&flight))
        };
        admit().unwrap_or_else(|decided| decided)
    }

    /// Whether flights from unproved addresses have used up their budget.
    pub fn wants_address_proof(&self) -> bool {
        let (catalog, now) = (self.keys().catalog(), self.store.status().now);
        lock(&self.budgets).wants_address_proof(&catalog, now)
    }

    pub fn keys(&self) -> &KeyRing {
        self.store.keys()
    }

    pub fn store(&self) -> &Arc<dyn SlotStore> {
        &self.store
    }

    /// The answer to a client that asks for the key. Call it only once the directory has one.
    pub fn refresh(&self, endpoint: Endpoint) -> Refresh {
        self.status().refresh(ServerKey::new(&self.keys().catalog(), endpoint))
    }

    pub fn status(&self) -> Status {
        let status = self.store.status();
        let lag = self.progress().map(|progress| status.now.since(progress.ready_until));
        let (now, lag) = (status.now, lag.unwrap_or(status.lag));
        Status { now, lag, ..*self.last_status.get().unwrap_or(&status) }
    }

    /// How its keeper is keeping up, if it has its own.
    pub fn progress(&self) -> Option<Progress> {
        self.tenure.keeper().map(|keeper| keeper.progress())
    }

    /// Does now whatever the schedule calls for, and waits for any slots that are being derived.
    pub fn catch_up(&self) -> Result<(), Error> {
        self.tenure.keeper().map_or(Ok(()), |keeper| keeper.catch_up())
    }

    /// Gives up the directory and the open epochs, once those that are being derived are ready. From then
    /// on, flights are decided by whichever server has the directory.
    pub fn release(&self) -> Option<Tenancy> {
        let lock = self.tenure.end()?;
        self.keys().stop_publishing();
        self.last_status.get_or_init(|| self.store.status());
        Some(Tenancy { lock, epochs: self.store.stop() })
    }

    fn new(tenure: Tenure, store: Arc<dyn SlotStore>) -> Self {
        Self {
            tenure,
            store,
            budgets: Mutex::default(),
            last_status: OnceLock::new(),
            #[cfg(feature = "tokio")]
            queue: queue::Queue::new(std::thread::available_parallelism().map_or(1, usize::from)),
        }
    }

    fn charge(&self, flight: &mut Flight, source: Source) {
        let (catalog, now) = (self.keys().catalog(), self.store.status().now);
        lock(&self.budgets).charge(flight, source, &catalog, now);
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.store.stop();
    }
}
