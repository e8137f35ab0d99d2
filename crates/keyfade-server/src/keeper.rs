//! Carries out the actions of [`keyfade_flight::keeper`] on a thread of its own.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use keyfade_core::lock;
use keyfade_flight::catalog::Catalog;
use keyfade_flight::keeper::{Action, Keeper, Placement, Progress};
use keyfade_puncture::bfe::EpochKey;

use crate::directory::{Settings, StoredKey};
use crate::error::{Error, entropy};
use crate::slots::SlotArray;
use crate::store::EpochSink;
use crate::worker::{Worker, spawn};

const BETWEEN_ROUNDS: Duration = Duration::from_millis(100);
const AFTER_FAILURE: Duration = Duration::from_secs(2);

/// A keeper that runs until it is dropped.
#[derive(Debug)]
pub(crate) struct KeeperThread {
    worker: Mutex<Option<Worker>>,
    driver: Arc<Driver>,
}

#[derive(Debug)]
struct Driver {
    settings: Settings,
    sink: Arc<dyn EpochSink>,
    keeper: Mutex<Keeper<SlotArray>>,
    /// A copy of the keeper's, because a step that makes master keys can take seconds.
    progress: Mutex<Progress>,
    /// As of the last round's end.
    is_making_key: AtomicBool,
    /// The thread that last derived slots. Its lock is held for a whole round.
    deriving: Mutex<Option<JoinHandle<()>>>,
}

impl KeeperThread {
    /// Runs the first round before it returns, so that the key is published by then. One that replaces it
    /// is made in the background.
    pub(crate) fn start(
        settings: Settings,
        StoredKey { state, first_slots }: StoredKey,
        placement: Placement,
        sink: Arc<dyn EpochSink>,
    ) -> Result<Self, Error> {
        let (plan, new_key) = ((settings.sizing, placement), settings.overrides.new_key);
        let keeper = Keeper::new(state, first_slots, plan, new_key, sink.time().now);
        let (progress, keeper) = (Mutex::new(keeper.progress()), Mutex::new(keeper));
        let (is_making_key, deriving) = Default::default();
        let driver = Arc::new(Driver { settings, sink, keeper, progress, is_making_key, deriving });
        driver.round(&mut lock(&driver.deriving)).or_else(Error::unless_disk_is_full)?;

        let shared = driver.clone();
        let round = move || match shared.round(&mut lock(&shared.deriving)) {
            Ok(()) => BETWEEN_ROUNDS,
            Err(error) => {
                tracing::error!("cannot prepare the next epoch: {error}");
                AFTER_FAILURE
            }
        };
        let worker = Mutex::new(Some(Worker::repeat("keyfade-keeper", BETWEEN_ROUNDS, round)?));
        Ok(Self { worker, driver })
    }

    pub(crate) fn is_making_key(&self) -> bool {
        self.driver.is_making_key.load(SeqCst)
    }

    /// Waits until a key that is being made is published.
    pub(crate) fn wait_for_key(&self) -> Result<(), Error> {
        if self.is_making_key() { self.catch_up() } else { Ok(()) }
    }

    /// Runs no more rounds, and waits for the epoch that is being opened, which would otherwise be lost.
    pub(crate) fn stop(&self) {
        drop(lock(&self.worker).take());
        let deriving = lock(&self.driver.deriving).take().filter(|_| !self.is_making_key());
        drop(deriving.map(JoinHandle::join));
    }

    pub(crate) fn progress(&self) -> Progress {
        *lock(&self.driver.progress)
    }

    pub(crate) fn catch_up(&self) -> Result<(), Error> {
        let deriving = &mut *lock(&self.driver.deriving);
        drop(deriving.take().map(JoinHandle::join));
        self.driver.round(deriving)?;
        drop(deriving.take().map(JoinHandle::join));
        if self.is_making_key() { self.driver.round(deriving) } else { Ok(()) }
    }
}

impl Driver {
    /// A failure of one action holds up no other. The first is returned.
    fn round(self: &Arc<Self>, deriving: &mut Option<JoinHandle<()>>) -> Result<(), Error> {
        let (swept, mut result) = (self.sink.sweep(self.sink.time().now), Ok(()));
        if let Some((key, why)) = self.sink.unusable_key() {
            self.tell(|keeper| keeper.replace(&key, why));
        }
        loop {
            let (time, entropy) = (self.sink.time(), entropy()?);
            let (action, is_making_key) =
                self.tell(|keeper| (keeper.step(time, entropy), keeper.is_making_key()));
            let done = match action {
                Ok(Action::Wait) => {
                    self.is_making_key.store(is_making_key, SeqCst);
                    return result.and(swept);
                }
                Ok(action) => self.perform(action, deriving),
                Err(error) => Err(error.into()),
            };
            result = result.and(done);
        }
    }

    fn perform(
        self: &Arc<Self>,
        action: Action<SlotArray>,
        deriving: &mut Option<JoinHandle<()>>,
    ) -> Result<(), Error> {
        match action {
            Action::Wait => Ok(()),
            Action::Store(state) => {
                let stored = self.settings.store(&state);
                self.tell(|keeper| keeper.stored(stored.is_ok()));
                stored
            }
            Action::MarkSpent(spent) => {
                self.sink.mark_spent(&spent);
                Ok(())
            }
            Action::Derive(catalog, key) => {
                let driver = self.clone();
                let thread = spawn("keyfade-slots", move || driver.derive(&catalog, key));
                *deriving =
                    Some(thread.inspect_err(|_| self.tell(|it| it.installed(false, None)))?);
                Ok(())
            }
            Action::DeriveFirst(public, key) => {
                let driver = self.clone();
                let thread = spawn("keyfade-slots", move || {
                    let slots = SlotArray::derive(key, &public);
                    let slots =
                        slots.inspect_err(|error| tracing::error!("cannot make a key: {error}"));
                    driver.tell(|keeper| keeper.derived_first(slots.ok()));
                });
                *deriving = Some(thread.inspect_err(|_| self.tell(|it| it.derived_first(None)))?);
                Ok(())
            }
            Action::InstallFirst(catalog, slots) => {
                self.report_install(0, self.sink.install(&catalog, 0, slots), None);
                Ok(())
            }
            Action::Publish(catalog) => {
                let published = self.sink.publish(&catalog);
                self.tell(|keeper| keeper.published(published.is_ok()));
                published
            }
        }
    }

    fn derive(&self, catalog: &Catalog, key: EpochKey) {
        let (started, epoch) = (Instant::now(), key.epoch());
        let slots = SlotArray::derive(key, &catalog.key);
        let installed = slots.and_then(|slots| self.sink.install(catalog, epoch, slots));
        self.report_install(epoch, installed, Some(started.elapsed()));
    }

    fn report_install(&self, epoch: u64, installed: Result<bool, Error>, took: Option<Duration>) {
        self.tell(|keeper| keeper.installed(matches!(installed, Ok(true)), took));
        match installed {
            Ok(true) => tracing::debug!(epoch, "an epoch is ready"),
            Ok(false) => tracing::warn!(
                epoch,
                "an epoch started before its slots were ready, so it takes no early data; if this \
                 repeats, lower the rate or add cores"
            ),
            Err(error) => {
                tracing::error!(epoch, "cannot open this epoch, so its flights fall back: {error}")
            }
        }
    }

    fn tell<T>(&self, event: impl FnOnce(&mut Keeper<SlotArray>) -> T) -> T {
        let mut keeper = lock(&self.keeper);
        let result = event(&mut keeper);
        *lock(&self.progress) = keeper.progress();
        result
    }
}
