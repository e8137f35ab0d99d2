//! The keeper holds the secret key, and opens each epoch just before it starts.
//!
//! Its order makes a crash harmless: take the epoch out of the key, store the key, tell the slot
//! store that the epoch is spent, and only then derive and install its slots.
//!
//! A driver calls [`Keeper::step`] and carries out each [`Action`] until it gets [`Action::Wait`].
//! That is one *round*. It runs a round several times a second.

mod alarms;
mod new_key;

use std::time::Duration;

use keyfade_core::Entropy;
use keyfade_core::time::WallTime;
use keyfade_puncture::Error;
use keyfade_puncture::bfe::{EpochKey, PublicKey};
use zeroize::Zeroizing;

use self::alarms::Alarms;
pub use self::new_key::NewKey;
use crate::capacity::Sizing;
use crate::catalog::{Catalog, Lineage};
use crate::schedule::RENEWAL_MARGIN;
use crate::schedule_clock::ScheduleTime;
use crate::server_state::ServerState;

/// An epoch that cannot be opened still leaves the key this long before its start, so that its
/// flights can be cleared.
const LAST_CALL: Duration = Duration::from_millis(300);
const HEAD_START: Duration = Duration::from_secs(3);
/// With the file store, a server that is down for this long across an epoch's start still has that epoch.
const BRIDGED_DOWNTIME: Duration = Duration::from_secs(60);

/// `S` is an epoch's slots, which the keeper only passes on.
#[derive(Debug)]
pub struct Keeper<S> {
    sizing: Sizing,
    placement: Placement,
    /// This runs ahead of the disk while a write is due or has failed.
    state: ServerState,
    /// The catalog of the key as it is on disk, and how many of its epochs have left it there.
    stored: (Catalog, u64),
    task: Task<S>,
    /// The epoch whose slots are on their way to the store.
    installing: Option<u64>,
    /// Why the key is to be replaced, if it is.
    replacing: Option<&'static str>,
    successor: Successor<S>,
    is_spent_reported: bool,
    is_published: bool,
    /// What has failed in this round waits for the next.
    failed: Failed,
    progress: Progress,
    alarms: Alarms,
}

/// Where the slots go, which decides how early they are derived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// Into the keeper's own process.
    Local,
    /// Into that process and its files.
    File,
    /// Into a store that outlives the keeper.
    Cluster,
}

/// What the driver must do next.
#[derive(Debug)]
pub enum Action<S> {
    /// The round is over.
    Wait,
    /// Replace the key on disk durably, and call [`Keeper::stored`].
    Store(Zeroizing<Vec<u8>>),
    /// Tell the slot store which epochs have left the key.
    MarkSpent(Spent),
    /// Derive and install an epoch's slots in the background, and call [`Keeper::installed`].
    Derive(Catalog, EpochKey),
    /// Derive the first slots of a new key in the background, and call [`Keeper::derived_first`].
    DeriveFirst(PublicKey, EpochKey),
    /// Install those slots, and call [`Keeper::installed`]. Their epoch may have started, since no
    /// flight can have been cleared for a key that was never published.
    InstallFirst(Catalog, S),
    /// Tell clients about these keys, and call [`Keeper::published`].
    Publish(Catalog),
}

/// Which of the current key's epochs have durably left it.
#[derive(Clone, Debug)]
pub struct Spent {
    pub catalog: Catalog,
    /// The first epoch that is still in the key.
    pub before: u64,
    /// The first epoch whose slots may still be installed.
    pub settled: u64,
}

/// How a keeper is keeping up.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// The end of the last epoch that it opened, or else when it started.
    pub ready_until: WallTime,
    /// How long the last epoch's slots took to derive and install.
    pub derivation_time: Duration,
    /// Epochs that left the key and could not be opened.
    pub missed: u64,
}

/// The work that takes more than one step.
#[derive(Debug)]
enum Task<S> {
    Idle,
    /// An epoch has left the key in memory. Its slots are derived only once that is on disk.
    Storing(Option<EpochKey>),
    Deriving(EpochKey),
    /// The old key stays in force until the new one is on disk.
    StoringNewKey(Box<ServerState>, S),
    InstallingFirst(S),
}

/// The key that is to replace the current one. Until it does, the current one's epochs are spent on time,
/// so that their flights can be cleared.
#[derive(Debug)]
enum Successor<S> {
    None,
    Deriving(Box<NewKey>),
    Ready(Box<NewKey>, S),
}

#[derive(Debug, Default)]
struct Failed {
    change: bool,
    publication: bool,
}

impl<S> Keeper<S> {
    /// `state` is on disk. `first_slots` come with a key that was made just now. Any other key is
    /// replaced if `new_key` says so, or if it was made for another `sizing`.
    pub fn new(
        state: ServerState,
        first_slots: Option<S>,
        (sizing, placement): (Sizing, Placement),
        new_key: bool,
        now: WallTime,
    ) -> Self {
        let replacing = match first_slots {
            None if new_key => Some("a new key was requested"),
            None if !sizing.describes(&state) => Some("its settings changed"),
            _ => None,
        };
        let derivation_time = sizing.derivation_estimate();
        Self {
            sizing,
            placement,
            stored: (sizing.rate(state.catalog()), state.key.next_epoch()),
            state,
            task: first_slots.map_or(Task::Idle, Task::InstallingFirst),
            installing: None,
            replacing,
            successor: Successor::None,
            is_spent_reported: false,
            is_published: false,
            failed: Failed::default(),
            progress: Progress { ready_until: now, derivation_time, missed: 0 },
            alarms: Alarms::default(),
        }
    }

    pub fn progress(&self) -> Progress {
        self.progress
    }

    /// Has the key with this digest replaced, if it is still the current one.
    pub fn replace(&mut self, key: &[u8; 32], why: &'static str) {
        if key == self.stored.0.key.id() {
            self.replacing.get_or_insert(why);
        }
    }

    /// Whether a new key's first slots are being derived.
    pub fn is_making_key(&self) -> bool {
        !matches!(self.successor, Successor::None)
    }

    /// The next thing to do. After an error, go on with the round.
    pub fn step(&mut self, time: ScheduleTime, entropy: Entropy) -> Result<Action<S>, Error> {
        let (catalog, spent) = self.stored.clone();
        match std::mem::replace(&mut self.task, Task::Idle) {
            Task::InstallingFirst(slots) => {
                self.installing = Some(0);
                return Ok(Action::InstallFirst(catalog, slots));
            }
            Task::Deriving(key) if self.is_spent_reported => {
                return Ok(Action::Derive(catalog, key));
            }
            Task::Idle if !self.failed.change => {
                let change = self.change(time, entropy).inspect_err(|_| self.failed.change = true);
                if let Some(action) = change? {
                    return Ok(action);
                }
            }
            task => self.task = task,
        }
        if !std::mem::replace(&mut self.is_spent_reported, true) {
            let settled = self.installing.unwrap_or(spent);
            return Ok(Action::MarkSpent(Spent { catalog, before: spent, settled }));
        }
        if !self.is_published && !self.failed.publication {
            return Ok(Action::Publish(catalog));
        }
        self.alarms.check(&catalog, time);
        self.failed = Failed::default();
        Ok(Action::Wait)
    }

    /// The result of [`Action::Store`].
    pub fn stored(&mut self, is_durable: bool) {
        let task = std::mem::replace(&mut self.task, Task::Idle);
        if !is_durable {
            self.progress.missed += u64::from(matches!(task, Task::Storing(Some(_))));
            self.failed.change = true;
            return;
        }
        match task {
            Task::Storing(Some(key)) => {
                self.installing = Some(key.epoch());
                self.task = Task::Deriving(key);
            }
            Task::StoringNewKey(state, slots) => {
                (self.state, self.task) = (*state, Task::InstallingFirst(slots));
                let why = self.replacing.take().unwrap_or_default();
                tracing::info!("replaced the key, because {why}; clients will fetch the new one");
            }
            _ => {}
        }
        let catalog = self.sizing.rate(self.state.catalog());
        self.is_published &= catalog == self.stored.0;
        (self.stored, self.is_spent_reported) = ((catalog, self.state.key.next_epoch()), false);
    }

    /// The result of [`Action::DeriveFirst`].
    pub fn derived_first(&mut self, slots: Option<S>) {
        match (std::mem::replace(&mut self.successor, Successor::None), slots) {
            (Successor::Deriving(key), Some(slots)) => {
                self.successor = Successor::Ready(key, slots)
            }
            _ => self.failed.change = true,
        }
    }

    /// The result of [`Action::Derive`] or [`Action::InstallFirst`]. `took` is how long the former
    /// took.
    pub fn installed(&mut self, is_open: bool, took: Option<Duration>) {
        let Some(epoch) = self.installing.take() else { return };
        self.is_spent_reported = false;
        self.progress.derivation_time = took.unwrap_or(self.progress.derivation_time);
        match is_open {
            true => self.progress.ready_until = self.state.schedule.start_of(epoch + 1),
            false => self.progress.missed += 1,
        }
    }

    /// The result of [`Action::Publish`].
    pub fn published(&mut self, is_done: bool) {
        (self.is_published, self.failed.publication) = (is_done, !is_done);
    }

    /// Makes the next change to the key that is due, if any.
    fn change(
        &mut self,
        ScheduleTime { now, jump, .. }: ScheduleTime,
        mut entropy: Entropy,
    ) -> Result<Option<Action<S>>, Error> {
        let ((stored, spent), schedule) = (&self.stored, self.state.schedule);
        if now + RENEWAL_MARGIN >= stored.ends() {
            self.replacing.get_or_insert("it is running out");
        }
        let (ahead, listed_until) = (schedule.first_ahead(now), stored.key.epochs().end);
        let (spent, is_replacing) = (*spent, self.replacing.is_some());
        // A retired key's flights are cleared, so none of its slots may still be on their way.
        if is_replacing
            && self.installing.is_none()
            && let Some(action) = self.advance_successor(now, entropy.split())?
        {
            return Ok(Some(action));
        }

        let next = ahead.max(self.state.key.next_epoch());
        let can_open = self.installing.is_none() && jump.is_none() && !is_replacing;
        let lead = if can_open { self.lead() } else { LAST_CALL };
        let needs_ml_kem_key = self.state.needs_ml_kem_key(now);
        let key = &mut self.state.key;
        let mut opening = None;
        if listed_until < ahead + self.sizing.listed_ahead() && !is_replacing {
            // The list is counted from the clock, so that a running server keeps it at one length.
            key.skip_to(ahead, entropy.split());
            key.withdraw_before(schedule.first_open(now));
            key.publish_until(ahead + self.sizing.listed_ahead(), entropy)?;
        } else if now + lead >= schedule.start_of(next) && next < listed_until {
            opening = Some(key.take_epoch(next, entropy)?).filter(|_| can_open);
            self.progress.missed += u64::from(!can_open && !is_replacing);
        } else if spent < next.min(listed_until) {
            key.skip_to(next.min(listed_until), entropy);
        } else if needs_ml_kem_key {
            self.state.ml_kem.rotate(now, entropy);
        } else {
            return Ok(None);
        }
        (self.state.saved_at, self.task) = (now, Task::Storing(opening));
        Ok(Some(Action::Store(self.state.to_bytes())))
    }

    fn advance_successor(
        &mut self,
        now: WallTime,
        entropy: Entropy,
    ) -> Result<Option<Action<S>>, Error> {
        match std::mem::replace(&mut self.successor, Successor::None) {
            Successor::None => {
                let (key, first_epoch) =
                    NewKey::generate(self.sizing, Lineage::default(), entropy)?;
                let action = Action::DeriveFirst(key.public_key().clone(), first_epoch);
                self.successor = Successor::Deriving(key.into());
                Ok(Some(action))
            }
            Successor::Ready(key, slots) => {
                // A restored key has spent fewer epochs than its servers have stepped past.
                let catalog = self.state.catalog();
                let begun = catalog.schedule.first_ahead(now).min(catalog.key.lifetime());
                let lineage = catalog.retire(self.state.key.next_epoch().max(begun));
                let state = ServerState { lineage, ..key.start_at(now) };
                let bytes = state.to_bytes();
                self.task = Task::StoringNewKey(state.into(), slots);
                Ok(Some(Action::Store(bytes)))
            }
            deriving => {
                self.successor = deriving;
                Ok(None)
            }
        }
    }

    /// How long before its start an epoch is begun.
    fn lead(&self) -> Duration {
        let (timing, margin) = (self.state.schedule.timing, 2 * self.progress.derivation_time);
        match self.placement {
            // Any earlier, and one more epoch would be in memory.
            Placement::Local => (HEAD_START + margin).min(timing.epoch),
            Placement::File => (BRIDGED_DOWNTIME + margin).min(timing.epoch),
            // This is far enough ahead that no client notices a keeper's restart.
            Placement::Cluster => timing.grace + margin.min(timing.epoch),
        }
    }
}
