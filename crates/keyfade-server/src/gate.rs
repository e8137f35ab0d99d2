//! Takes a flight from its ClientHello to a decision, by the steps of [`keyfade_flight::admission`].

use std::fs::File;
use std::sync::{Arc, Mutex};

use keyfade_core::lock;
use keyfade_flight::access::Policy;
use keyfade_flight::admission::{Decision, Flight, Offer};
use keyfade_flight::budget::{Budgets, Source};
use keyfade_flight::endpoint::Endpoint;
use keyfade_flight::keeper::{Placement, Progress};
use keyfade_flight::refresh::Refresh;
use keyfade_flight::status::Status;

use crate::directory::Settings;
use crate::error::Error;
use crate::keeper::KeeperThread;
use crate::key_ring::KeyRing;
use crate::local::LocalStore;
use crate::store::SlotStore;

/// Owns a state directory and its slot store, and keeps them up to date until it is dropped.
#[derive(Debug)]
pub struct Gate {
    upkeep: Upkeep,
    store: Arc<dyn SlotStore>,
    budgets: Mutex<Budgets>,
    #[cfg(feature = "tokio")]
    queue: nonblocking::Queue,
    _lock: File,
}

#[derive(Debug)]
enum Upkeep {
    Keeper(KeeperThread),
    /// The keeper runs elsewhere, and this thread follows its announcements.
    #[cfg(feature = "tokio")]
    Follower {
        _thread: crate::worker::Worker,
    },
}

impl Gate {
    /// A single server with its own keeper. `lock` is from [`lock_for_serving`](crate::lock_for_serving),
    /// and `on_disk` chooses the file store.
    ///
    /// This blocks: a new key's first slots are derived before it returns.
    pub fn alone(
        settings: Settings,
        lock: File,
        endpoint: Endpoint,
        on_disk: bool,
    ) -> Result<Self, Error> {
        Settings::check_memory(settings.sizing.peak_slot_bytes())?;
        let (store, key) = LocalStore::open(&settings, endpoint, on_disk)?;
        let store = Arc::new(store);
        let keeper = KeeperThread::start(settings, key, Placement::Local, store.clone())?;
        Ok(Self::new(Upkeep::Keeper(keeper), store, lock))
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

    /// The answer to a client that asks for the key.
    pub fn refresh(&self) -> Refresh {
        self.status().refresh(self.keys().key())
    }

    pub fn status(&self) -> Status {
        let status = self.store.status();
        let lag = self.progress().map(|progress| status.now.since(progress.ready_until));
        Status { lag: lag.unwrap_or(status.lag), ..status }
    }

    /// How its keeper is keeping up, if it has its own.
    pub fn progress(&self) -> Option<Progress> {
        self.keeper().map(KeeperThread::progress)
    }

    /// Does now whatever the schedule calls for, and waits for any slots that are being derived.
    pub fn catch_up(&self) -> Result<(), Error> {
        self.keeper().map_or(Ok(()), KeeperThread::catch_up)
    }

    fn new(upkeep: Upkeep, store: Arc<dyn SlotStore>, lock: File) -> Self {
        Self {
            upkeep,
            store,
            budgets: Mutex::default(),
            #[cfg(feature = "tokio")]
            queue: nonblocking::Queue::new(),
            _lock: lock,
        }
    }

    fn charge(&self, flight: &mut Flight, source: Source) {
        let (catalog, now) = (self.keys().catalog(), self.store.status().now);
        lock(&self.budgets).charge(flight, source, &catalog, now);
    }

    fn keeper(&self) -> Option<&KeeperThread> {
        match &self.upkeep {
            Upkeep::Keeper(keeper) => Some(keeper),
            #[cfg(feature = "tokio")]
            Upkeep::Follower { .. } => None,
        }
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.store.stop();
    }
}

#[cfg(feature = "tokio")]
mod nonblocking {
    use std::path::PathBuf;

    use keyfade_flight::Reason;
    use keyfade_vault::Clock;
    use tokio::sync::Semaphore;

    use super::*;
    use crate::cluster::store::RedisStore;
    use crate::redis::Address;

    /// At about a millisecond each, a longer queue would cost more than the round trip that it saves.
    const WAITING_PER_CORE: usize = 64;

    /// Limits the flights that wait for a core, and those that have one.
    #[derive(Debug)]
    pub(super) struct Queue {
        waiting: Semaphore,
        cores: Semaphore,
    }

    impl Queue {
        pub(super) fn new() -> Self {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            Self { waiting: Semaphore::new(WAITING_PER_CORE * cores), cores: Semaphore::new(cores) }
        }
    }

    impl Gate {
        /// One server of a cluster. It fails if Redis is misconfigured. An unreachable Redis is no
        /// error, because ordinary handshakes do not use it.
        pub fn in_cluster(
            directory: PathBuf,
            lock: File,
            endpoint: Endpoint,
            address: Address,
            clock: Clock,
        ) -> Result<Self, Error> {
            let (store, _thread) = RedisStore::start(directory, endpoint, address, clock)?;
            Ok(Self::new(Upkeep::Follower { _thread }, store, lock))
        }

        /// Like [`Self::admit_blocking`], within a Tokio runtime. It declines flights under overload.
        pub async fn admit(&self, offer: &Offer, policy: &Policy, source: Source) -> Decision {
            let admit = async {
                let mut flight = self.check(offer, policy).await?;
                self.charge(&mut flight, source);
                let waiting = self.queue.waiting.try_acquire();
                if waiting.is_err() {
                    flight.decline(Reason::Overloaded);
                }
                let flight = Arc::new(flight);
                let findings = self.store.clone().claim_async(flight.clone()).await;
                let slot = flight.claim(findings).into_slot()?;

                let _core = self.queue.cores.acquire().await;
                let opened = tokio::task::spawn_blocking(move || slot.open(&flight)).await;
                opened.map_err(|_| Decision::interrupted())
            };
            admit.await.unwrap_or_else(|decided| decided)
        }

        /// Another server of a cluster may have heard of a new key before this one.
        async fn check(&self, offer: &Offer, policy: &Policy) -> Result<Flight, Decision> {
            // The survey that is under way may have asked too early, so wait for up to two.
            for _ in 0..2 {
                let (survey, catalog) = (self.store.next_survey(), self.keys().catalog());
                match (Flight::check(offer, &catalog, policy), survey) {
                    (Err(decision), Some(survey)) if decision.is_unknown_key() => survey.await,
                    (Ok(flight), Some(survey)) if flight.lacks_ml_kem_key(&catalog) => survey.await,
                    (checked, _) => return checked,
                }
            }
            Flight::check(offer, &self.keys().catalog(), policy)
        }
    }
}
