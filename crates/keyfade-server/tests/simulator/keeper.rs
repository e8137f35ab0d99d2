//! Carries out the real keeper's actions, slowly, and with crashes between them.

use std::time::Duration;

use keyfade_core::time::{DAY, Reading, WallTime};
use keyfade_flight::capacity::{Capacity, Sizing};
use keyfade_flight::catalog::{Catalog, Lineage};
use keyfade_flight::keeper::{Action, Keeper, NewKey, Placement, Spent};
use keyfade_flight::schedule_clock::ScheduleTime;
use keyfade_flight::server_state::ServerState;
use keyfade_puncture::bfe::EpochKey;
use keyfade_server::slots::SlotArray;

use crate::dice::Dice;
use crate::machine::{Machine, Time};

/// A slot store as its keeper sees it.
pub(crate) trait Sink {
    fn time(&mut self, reading: Reading) -> ScheduleTime;
    fn mark_spent(&mut self, spent: &Spent);
    fn install(&mut self, catalog: &Catalog, epoch: u64, slots: SlotArray, at: Reading) -> bool;
    fn publish(&mut self, catalog: Catalog);
    fn unusable_key(&self) -> Option<[u8; 32]> {
        None
    }
}

pub(crate) struct KeeperProcess {
    keeper: Keeper<SlotArray>,
    /// When the derivation that is under way began and will end.
    deriving: Option<(Time, Time, Catalog, EpochKey)>,
    /// The same for a new key's first epoch.
    deriving_first: Option<(Time, Option<SlotArray>)>,
}

pub(crate) struct Crashed;

/// Short epochs with few slots, so that some fill up.
fn sizing() -> Sizing {
    let (epoch, clearance_window) = (Duration::from_secs(4), Duration::from_secs(2));
    let (rate, failure_rate, hashes, lifetime) = (1.0, 0.3, 2, 40 * DAY);
    let capacity = Capacity {
        rate,
        epoch,
        failure_rate,
        hashes,
        clearance_window,
        lifetime,
        ..Capacity::DEFAULT
    };
    capacity.sizing().unwrap()
}

pub(crate) fn load(machine: &Machine) -> Option<ServerState> {
    machine.disk.as_ref().map(|bytes| ServerState::from_bytes(bytes).unwrap())
}

impl KeeperProcess {
    /// Also returns the keys that are on disk.
    pub(crate) fn start(
        stored: Option<ServerState>,
        (placement, new_key): (Placement, bool),
        now: WallTime,
        machine: &mut Machine,
        dice: &mut Dice,
    ) -> (Self, Catalog) {
        let (state, first_slots) = stored.map(|state| (state, None)).unwrap_or_else(|| {
            let (key, first) =
                NewKey::generate(sizing(), Lineage::default(), dice.entropy()).unwrap();
            let slots = SlotArray::derive(first, key.public_key()).unwrap();
            let state = key.start_at(now);
            machine.disk = Some(state.to_bytes().to_vec());
            (state, Some(slots))
        });
        let catalog = state.catalog();
        let keeper = Keeper::new(state, first_slots, (sizing(), placement), new_key, now);
        (Self { keeper, deriving: None, deriving_first: None }, catalog)
    }

    pub(crate) fn round(
        &mut self,
        (now, has_faults): (Time, bool),
        machine: &mut Machine,
        sink: &mut impl Sink,
        dice: &mut Dice,
    ) -> Result<(), Crashed> {
        let (keeper, reading) = (&mut self.keeper, machine.read(now));
        if let Some((began, _, catalog, key)) = self.deriving.take_if(|(_, end, ..)| *end <= now) {
            let (epoch, slots) = (key.epoch(), SlotArray::derive(key, &catalog.key).unwrap());
            let took = Duration::from_millis(now - began);
            keeper.installed(sink.install(&catalog, epoch, slots, reading), Some(took));
        }
        if let Some((_, slots)) = self.deriving_first.take_if(|(end, _)| *end <= now) {
            keeper.derived_first(slots);
        }
        if let Some(key) = sink.unusable_key() {
            keeper.replace(&key, "its store says so");
        }
        loop {
            let time = sink.time(reading);
            match keeper.step(time, dice.entropy()).unwrap() {
                Action::Wait => return Ok(()),
                Action::Store(state) => keeper.stored(machine.store(&state, now)),
                Action::MarkSpent(spent) => sink.mark_spent(&spent),
                Action::Derive(catalog, key) => {
                    let is_spent = load(machine).unwrap().key.next_epoch() > key.epoch();
                    assert!(is_spent, "broken: an epoch opened while the disk still had its key");
                    let takes =
                        dice.below_any(if has_faults { &[500, 500, 500, 12_000] } else { &[500] });
                    self.deriving = Some((now, now + takes, catalog, key));
                }
                Action::DeriveFirst(public, key) => {
                    let end = now + dice.below_any(&[100, 100, 6000]);
                    self.deriving_first = Some((end, SlotArray::derive(key, &public).ok()));
                }
                Action::InstallFirst(catalog, slots) => {
                    keeper.installed(sink.install(&catalog, 0, slots, reading), None);
                }
                Action::Publish(catalog) => {
                    sink.publish(catalog);
                    keeper.published(true);
                }
            }
            if has_faults && dice.one_in(150) {
                return Err(Crashed);
            }
        }
    }
}
