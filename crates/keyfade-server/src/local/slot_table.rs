//! A single server's slots, replay record and schedule clock. Callers share the table behind one
//! lock, so every step is atomic.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use keyfade_core::time::{Reading, WallTime};
use keyfade_flight::Reason;
use keyfade_flight::admission::{Findings, Handling, History, KeyDigest, Request, Slot};
use keyfade_flight::catalog::Catalog;
use keyfade_flight::schedule::Schedule;
use keyfade_flight::schedule_clock::{ScheduleClock, ScheduleTime};
use keyfade_flight::status::DRAINED;

use super::replay_record::ReplayRecord;
use crate::slots::SlotArray;
use crate::store::OpenEpoch;

/// The spent epochs of a key whose secret is gone.
const RETIRED: u64 = u64::MAX;

#[derive(Debug)]
pub struct SlotTable {
    clock: ScheduleClock,
    record: ReplayRecord,
    keys: HashMap<KeyDigest, KeyEntry>,
}

#[derive(Debug)]
struct KeyEntry {
    schedule: Schedule,
    /// Every epoch before this one has durably left the secret key.
    spent: u64,
    open: BTreeMap<u64, SlotArray>,
}

impl SlotTable {
    /// `floor` and `trust_wall` are as for [`ScheduleClock::start`].
    pub fn new(
        mut record: ReplayRecord,
        reading: Reading,
        floor: Option<WallTime>,
        trust_wall: bool,
    ) -> Self {
        let clock = ScheduleClock::start(reading, floor, record.clock_offset(), trust_wall);
        // On a full disk this fails, and each sweep tries again.
        let _ = record.save(clock.offset());
        Self { clock, record, keys: HashMap::new() }
    }

    pub fn time(&mut self, reading: Reading) -> ScheduleTime {
        self.clock.advance(reading)
    }

    /// Records that the catalog's keys are ours, and that the current one's epochs before `spent`
    /// have durably left it.
    pub fn mark_spent(&mut self, catalog: &Catalog, spent: u64) {
        let spent = [spent].into_iter().chain(std::iter::repeat(RETIRED));
        for ((key, schedule), spent) in catalog.keys().zip(spent) {
            let new = KeyEntry { schedule, spent, open: BTreeMap::new() };
            self.keys.entry(*key.id()).or_insert(new).spent = spent;
        }
    }

    /// Opens a spent epoch. Hands the slots back if it is open already, or if it has started, since
    /// its flights may then have been cleared. No flight has been cleared for a key that the table
    /// does not know yet, so that key's epoch 0 is never too late.
    pub fn install(
        &mut self,
        catalog: &Catalog,
        epoch: u64,
        slots: SlotArray,
        reading: Reading,
    ) -> Result<(), SlotArray> {
        let (now, id, schedule) = (self.time(reading).now, catalog.key.id(), catalog.schedule);
        match self.keys.get_mut(id) {
            None if epoch == 0 => {
                self.keys.insert(*id, KeyEntry { schedule, spent: 1, open: [(0, slots)].into() });
            }
            Some(key)
                if now < schedule.start_of(epoch)
                    && epoch < key.spent
                    && !key.open.contains_key(&epoch) =>
            {
                key.open.insert(epoch, slots);
            }
            _ => return Err(slots),
        }
        Ok(())
    }

    /// Opens a spent epoch again, with every puncture of the earlier run.
    pub fn restore(&mut self, key: &KeyDigest, epoch: u64, slots: SlotArray) {
        if let Some(key) = self.keys.get_mut(key) {
            key.open.insert(epoch, slots);
        }
    }

    /// Gives up every open epoch. No flight may be claimed here afterwards, since its slots would stay live.
    pub(crate) fn take_open(&mut self) -> Vec<OpenEpoch> {
        let _ = self.record.save(self.clock.offset());
        let take = |(&key, entry): (&KeyDigest, &mut KeyEntry)| {
            let open = std::mem::take(&mut entry.open).into_iter();
            open.map(move |(epoch, slots)| OpenEpoch { key, epoch, slots })
        };
        self.keys.iter_mut().flat_map(take).collect()
    }

    /// For how long every accepted flight has been recorded.
    pub(crate) fn record_age(&self, reading: Reading) -> Duration {
        self.record.age(reading.boot)
    }

    /// Closes an epoch before its time. Returns its slots, to be wiped outside the lock.
    pub fn abandon(&mut self, key: &KeyDigest, epoch: u64) -> Option<SlotArray> {
        self.keys.get_mut(key)?.open.remove(&epoch)
    }

    /// Looks a flight up and, unless there is a doubt about it, carries out its [`Handling`].
    pub fn claim(&mut self, flight: Request<'_>, reading: Reading) -> Findings {
        let ScheduleTime { now, jump, .. } = self.time(reading);
        let key = self.keys.get_mut(flight.key);
        let known = key.as_ref().map(|key| (key.schedule, key.spent));
        let retention = known.map_or(Duration::ZERO, |(schedule, _)| schedule.timing.retention);
        // Tags last at least until their epoch closes, and for the retention in any case.
        let has_all_tags = key.as_ref().is_some_and(|key| {
            key.open.contains_key(&flight.epoch) && now < key.schedule.close_of(flight.epoch)
        });
        let age = self.record.age(reading.boot);
        let history = History {
            covered: if has_all_tags { age } else { age.min(retention) },
            replayed: self.record.contains(flight.tag),
            key_is_ours: known.is_some(),
            epoch_started: known
                .is_some_and(|(schedule, _)| schedule.start_of(flight.epoch) <= now),
            epoch_spent: known.is_some_and(|(_, spent)| flight.epoch < spent),
        };
        let declining = jump.map(|_| Reason::ClockJumped);
        let take = |key: &mut KeyEntry| {
            // The tag's expiry is on the boot clock, so that a step of the wall clock cannot hasten it.
            let keep_until =
                reading.boot + key.schedule.close_of(flight.epoch).since(now) + retention;
            // A restart must not set the schedule back, or an open epoch would outlast the tag.
            let mut record = || {
                self.record.save(self.clock.offset())?;
                self.record.insert(flight.tag, keep_until)
            };
            // A tag that cannot be recorded leaves only erasure to keep the flight out.
            if flight.handling() == Handling::Record && record().is_ok() {
                return Err(Reason::OverBudget);
            }
            let slot = key.puncture(flight, now)?;
            declining.or(flight.declining).map_or(Ok(()), Err)?;
            record().map_err(|_| Reason::StoreFailed)?;
            Ok(slot)
        };
        let slot = history.doubt().map_or_else(|| key.map_or(Err(Reason::UnknownKey), take), Err);
        Findings { history, declining, slot }
    }

    /// Forgets what has expired. Returns closed epochs' slots, to be wiped outside the lock.
    pub fn sweep(&mut self, reading: Reading) -> Vec<SlotArray> {
        let now = self.time(reading).now;
        self.record.expire(reading.boot);
        // If this fails, a restart resumes from an older offset, and still no earlier than the
        // time in the key directory.
        let _ = self.record.save(self.clock.offset());
        let mut closed = Vec::new();
        for KeyEntry { schedule, open, .. } in self.keys.values_mut() {
            let is_closed = |epoch: &u64, _: &mut _| schedule.close_of(*epoch) <= now;
            closed.extend(open.extract_if(.., is_closed).map(|(_, slots)| slots));
        }
        closed
    }

    /// For how long a client with the right time would send early data in vain. `None` if that
    /// cannot be predicted, because the clock has jumped or the key cannot be stored.
    pub fn pause(&mut self, key: &KeyDigest, reading: Reading) -> Option<Duration> {
        let ScheduleTime { now, jump, .. } = self.time(reading);
        let KeyEntry { schedule, spent, open } = self.keys.get(key)?;
        if jump.is_some() || *spent < schedule.first_ahead(now) {
            return None;
        }
        let picked = schedule.pick(now);
        let usable = open.range(picked..).find(|(_, slots)| slots.fill() <= DRAINED);
        Some(match usable.map(|(&epoch, _)| epoch) {
            Some(epoch) if epoch == picked => Duration::ZERO,
            epoch => (schedule.start_of(epoch.unwrap_or(*spent)) + schedule.timing.lag).since(now),
        })
    }

    /// The share of an open epoch's slots that is erased.
    pub fn fill(&self, key: &KeyDigest, epoch: u64) -> Option<f64> {
        Some(self.keys.get(key)?.open.get(&epoch)?.fill())
    }

    /// A slot's bytes as a thief would find them, if its epoch is open.
    #[cfg(any(test, feature = "peek"))]
    pub(crate) fn peek(
        &self,
        key: &KeyDigest,
        epoch: u64,
        number: u32,
    ) -> Option<zeroize::Zeroizing<Vec<u8>>> {
        let slots = self.keys.get(key)?.open.get(&epoch)?;
        (1..=slots.count()).contains(&number).then(|| slots.copy(number))
    }
}

impl KeyEntry {
    /// Erases all of a flight's slots. Returns the last copy of one that was live, or why none was.
    fn puncture(&mut self, flight: Request<'_>, now: WallTime) -> Result<Slot, Reason> {
        let is_closed = self.schedule.close_of(flight.epoch) <= now;
        let missing = match self.spent {
            RETIRED => Reason::KeyRetired,
            _ if is_closed => Reason::EpochClosed,
            _ => Reason::EpochSkipped,
        };
        let slots = self.open.get_mut(&flight.epoch).ok_or(missing)?;
        let live = flight.slots.iter().find(|&&number| slots.is_live(number));
        let slot = live.map(|&number| Slot { number, bytes: slots.copy(number) });
        flight.slots.iter().for_each(|&number| slots.erase(number));
        if is_closed { Err(missing) } else { slot.ok_or(Reason::EpochFull) }
    }
}

#[cfg(test)]
mod tests {
    use keyfade_core::Entropy;
    use keyfade_core::time::{BootTime, DAY};
    use keyfade_flight::capacity::Capacity;
    use keyfade_flight::keeper::NewKey;

    use super::*;

    const BIRTH: WallTime = WallTime::from_millis(1_728_000_000_000);
    /// Epoch 0 closes at this age, and its tags are kept for 15 s more.
    const CLOSE: u64 = 60_000;

    fn at(age: u64) -> Reading {
        Reading { boot: BootTime::from_millis(500 + age), wall: BIRTH + Duration::from_millis(age) }
    }

    fn catalog(seed: u8) -> Catalog {
        let (sizing, entropy) =
            (Capacity::DEFAULT.sizing().unwrap(), Entropy::from_seed(&[seed; 32]));
        NewKey::generate(sizing, Default::default(), entropy).unwrap().0.start_at(BIRTH).catalog()
    }

    /// Four slots. Each has two equal bytes, which must not cancel.
    fn slots() -> SlotArray {
        let mut slots = SlotArray::new(4, 2).unwrap();
        slots.bytes_mut().copy_from_slice(&[1, 1, 2, 2, 3, 3, 4, 4]);
        slots
    }

    struct Rig(SlotTable, Catalog);

    impl Rig {
        /// With epoch 0 open.
        fn new() -> Self {
            let file = tempfile::NamedTempFile::new().unwrap();
            let record = ReplayRecord::open(file.path(), Some([0; 16]), BootTime::ZERO, true);
            let mut rig = Self(SlotTable::new(record.unwrap(), at(0), None, false), catalog(1));
            assert!(rig.install(0, 0));
            rig
        }

        fn install(&mut self, epoch: u64, age: u64) -> bool {
            self.0.install(&self.1, epoch, slots(), at(age)).is_ok()
        }

        /// The bytes of the slot that was taken. An outer error is a doubt.
        fn claim(&mut self, (epoch, tag): (u64, u8), slots: &[u32], age: u64) -> Claimed {
            let (key, tag) = (self.1.key.id(), &[tag; 32]);
            let found = self.0.claim(Request { key, epoch, tag, slots, declining: None }, at(age));
            found.history.doubt().map_or(Ok(found.slot.map(|slot| slot.bytes.to_vec())), Err)
        }
    }

    type Claimed = Result<Result<Vec<u8>, Reason>, Reason>;

    #[test]
    fn a_claim_takes_a_live_slot_and_erases_all_that_it_names() {
        let mut rig = Rig::new();
        assert_eq!(rig.claim((0, 1), &[1, 2], 1000), Ok(Ok(vec![1, 1])));
        assert_eq!(rig.claim((0, 2), &[2, 3], 1000), Ok(Ok(vec![3, 3])));
        assert_eq!(rig.claim((0, 3), &[1, 3], 1000), Ok(Err(Reason::EpochFull)));
        assert_eq!(rig.claim((0, 1), &[4], 1000), Err(Reason::Replayed));
        let key = rig.1.key.id();
        let left = [1, 2, 3, 4].map(|number| rig.0.peek(key, 0, number).unwrap()[0]);
        assert_eq!((left, rig.0.fill(key, 0)), ([0, 0, 0, 4], Some(0.75)));
    }

    #[test]
    fn a_tag_is_kept_for_the_retention_after_its_epoch_closes() {
        let mut rig = Rig::new();
        assert_eq!(rig.claim((0, 1), &[1], 1000), Ok(Ok(vec![1, 1])));
        let last = CLOSE + 15_000;
        for (age, found) in
            [(last, Err(Reason::Replayed)), (last + 1, Ok(Err(Reason::EpochClosed)))]
        {
            rig.0.sweep(at(age));
            assert_eq!(rig.claim((0, 1), &[1], age), found);
        }
    }

    #[test]
    fn a_flight_that_cannot_be_recorded_gets_no_slot_and_is_punctured() {
        let mut rig = Rig::new();
        rig.0.record.refuse_writes();
        assert_eq!(rig.claim((0, 1), &[1], 0), Ok(Err(Reason::StoreFailed)));
        assert_eq!(rig.claim((0, 1), &[1], 0), Ok(Err(Reason::EpochFull)));
    }

    #[test]
    fn an_epoch_without_slots_is_beyond_doubt_once_it_is_spent_and_started() {
        for (spent, epoch, age, found) in [
            (1, 1, 30_000, Err(Reason::StoreFailed)),
            (2, 1, 29_999, Err(Reason::EpochAhead)),
            (2, 1, 30_000, Ok(Err(Reason::EpochSkipped))),
            (1, 0, CLOSE, Ok(Err(Reason::EpochClosed))),
        ] {
            let mut rig = Rig::new();
            rig.0.mark_spent(&rig.1, spent);
            assert_eq!(rig.claim((epoch, 1), &[1], age), found);
        }
        let mut rig = Rig::new();
        rig.0.mark_spent(&Catalog { lineage: rig.1.clone().retire(1), ..catalog(2) }, 1);
        assert_eq!(rig.claim((1, 1), &[1], 30_000), Ok(Err(Reason::KeyRetired)));
    }

    #[test]
    fn slots_are_installed_once_and_only_before_their_epoch() {
        let mut rig = Rig::new();
        rig.0.mark_spent(&rig.1, 3);
        assert!(!rig.install(0, 0) && !rig.install(3, 0), "open already, and not spent");
        assert!(rig.install(2, 0) && !rig.install(2, 0));
        assert!(!rig.install(1, 30_000), "started");
        assert!(!rig.install(1, 29_000), "started, whatever an older reading says");
    }

    #[test]
    fn clients_are_told_to_pause_until_an_open_epoch_is_theirs() {
        let Rig(mut table, catalog) = Rig::new();
        let key = catalog.key.id();
        assert_eq!(table.pause(key, at(1000)), Some(Duration::ZERO));
        table.abandon(key, 0);
        assert_eq!(table.pause(key, at(5000)), Some(Duration::from_secs(35)));
        assert_eq!(table.pause(key, Reading { wall: BIRTH + 2 * DAY, ..at(6000) }), None);
        assert_eq!(table.pause(key, at(30_000)), None, "the key was not advanced");
    }
}
