//! The keeper's part in clearing flights while it is down.
//!
//! A server clears a flight for a missing block, even of an epoch that is still in the key, once the
//! block's deadline has passed on two clocks: the shard's, and the keeper's as counted on from its last
//! [`Visit`]. That incarnation of the shard then refuses the block. The keeper must send it to no later one,
//! whose clock may be behind:
//!
//! - A keeper that has run all the while knows from its own clock which deadlines have passed.
//! - A keeper that has restarted asks the incarnation that it last knew. If that is gone, so is any way to
//!   tell what was cleared, and the key is replaced.

use std::time::Duration;

use keyfade_core::DecodeError;
use keyfade_core::encoding::{Kind, Reader};
use keyfade_core::time::WallTime;

use super::{Block, Incarnation, SHARDS, ShardReport, Visit};
use crate::admission::KeyDigest;

/// A new key is better than going without slots for longer than this, as after a wrong clock.
const MAX_SKIPPED: Duration = Duration::from_secs(60);

/// Says to which incarnations one key's blocks may go.
#[derive(Debug)]
pub struct Watch {
    record: Record,
    /// What is durably on disk for this key.
    stored: Option<Record>,
    /// When this run last visited each shard. No block goes to one that it has not.
    visited: [Option<WallTime>; SHARDS],
    /// An earlier run may have visited the shards for this key.
    is_resumed: bool,
    is_lost: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Record {
    key: KeyDigest,
    /// Flights may have been cleared for any block whose deadline is no later than this.
    floor: WallTime,
    incarnations: [Incarnation; SHARDS],
}

impl Watch {
    /// The length of what [`Self::unsaved`] gives.
    pub const LEN: usize = keyfade_core::encoding::HEADER_LEN + 40 + 32 * SHARDS;

    /// `file` is what an earlier watch last saved, for any key.
    pub fn new(key: KeyDigest, file: Option<&[u8]>) -> Self {
        let blank = Record { key, floor: WallTime::ZERO, incarnations: Default::default() };
        // A damaged file may have been this key's, so it counts as knowing no incarnation.
        let stored = file.map(|bytes| Record::from_bytes(bytes).unwrap_or(blank.clone()));
        let stored = stored.filter(|record| record.key == key);
        let (record, is_resumed) = (stored.clone().unwrap_or(blank), stored.is_some());
        Self { record, stored, visited: Default::default(), is_resumed, is_lost: false }
    }

    pub fn key(&self) -> &KeyDigest {
        &self.record.key
    }

    /// What the next survey leaves in each shard. There is nothing until the file would tell a later run so.
    pub fn visit(&self, now: WallTime) -> Option<Visit> {
        self.stored.as_ref().map(|stored| Visit { key: stored.key, time: now })
    }

    /// Takes in the answers to a survey that left `visit`. `now` is the schedule time after it.
    pub fn observe(&mut self, visit: Visit, shards: &[ShardReport], now: WallTime) {
        let Self { record, visited, is_resumed, is_lost, .. } = self;
        let is_for_this_key = visit.key == record.key;
        for &ShardReport { number, state, .. } in shards.iter().filter(|_| is_for_this_key) {
            let is_known = record.incarnations[number] == state.incarnation;
            let passed = match visited[number] {
                None if *is_resumed && !is_known => {
                    *is_lost = true;
                    continue;
                }
                None if *is_resumed => state.now,
                _ if is_known => WallTime::ZERO,
                // A server's clock may have run a little faster than this one since the last visit.
                last => now + now.since(last.unwrap_or(now)) / 64,
            };
            record.floor = record.floor.max(passed);
            *is_lost |= record.floor > now + MAX_SKIPPED;
            (record.incarnations[number], visited[number]) = (state.incarnation, Some(visit.time));
        }
    }

    /// What to write durably, if anything. Pass it to [`Self::saved`] afterwards.
    pub fn unsaved(&self) -> Option<Vec<u8>> {
        (self.stored.as_ref() != Some(&self.record)).then(|| self.record.to_bytes())
    }

    pub fn saved(&mut self, bytes: &[u8]) {
        let record = Record::from_bytes(bytes).ok().filter(|it| it.key == self.record.key);
        self.stored = record.or(self.stored.take());
    }

    /// The one incarnation that may take the block, if any.
    pub fn destination(&self, block: &Block) -> Option<Incarnation> {
        let stored = self.stored.as_ref().filter(|stored| stored.key == block.key)?;
        let may_go = !self.is_lost
            && self.visited[block.shard()].is_some()
            && block.install_deadline() > self.record.floor;
        may_go.then_some(stored.incarnations[block.shard()])
    }

    /// Whether the key must be replaced, because its blocks can go nowhere.
    pub fn needs_new_key(&self) -> bool {
        self.is_lost
    }
}

impl Record {
    fn to_bytes(&self) -> Vec<u8> {
        let (header, floor) = (Kind::ShardRecord.header(), self.floor.as_millis().to_be_bytes());
        [&header[..], &self.key, &floor, self.incarnations.as_flattened()].concat()
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::open(Kind::ShardRecord, bytes)?;
        let (key, floor) = (*reader.array()?, WallTime::from_millis(reader.u64()?));
        let mut incarnations = [Incarnation::default(); SHARDS];
        for incarnation in &mut incarnations {
            *incarnation = *reader.array()?;
        }
        reader.finish().map(|()| Self { key, floor, incarnations })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::ShardState;
    use crate::schedule::{Schedule, Timing};

    const KEY: KeyDigest = [1; 32];

    fn at(seconds: u64) -> WallTime {
        WallTime::from_millis(seconds * 1000)
    }

    /// One survey, with the keeper's and the shard's time. Returns the file if it has changed.
    fn survey(watch: &mut Watch, incarnation: u8, keeper: u64, shard: u64) -> Option<Vec<u8>> {
        let save = |watch: &mut Watch| watch.unsaved().inspect(|bytes| watch.saved(bytes));
        save(watch);
        let (visit, incarnation) = (watch.visit(at(keeper)), [incarnation; 32]);
        let state = ShardState { now: at(shard), age: Duration::ZERO, incarnation, visit };
        let (slots, has_keeper, announcement) = Default::default();
        let report = ShardReport { number: 0, state, slots, has_keeper, announcement };
        watch.observe(visit.unwrap(), &[report], at(keeper));
        save(watch)
    }

    /// Where shard 0's blocks go whose deadlines are at 160 s and 320 s.
    fn destinations(watch: &Watch) -> [Option<u8>; 2] {
        let timing = Timing::new(Duration::from_secs(10), Duration::from_secs(1)).unwrap();
        let schedule = Schedule { start: at(0), timing };
        let block = |epoch| Block { key: KEY, schedule, epoch, number: 0, len: 1 };
        [16, 32].map(|epoch| watch.destination(&block(epoch)).map(|it| it[0]))
    }

    #[test]
    fn a_running_keeper_sends_a_new_incarnation_only_what_is_ahead_on_its_own_clock() {
        let watch = &mut Watch::new(KEY, None);
        assert_eq!((watch.visit(at(0)), destinations(watch)), (None, [None; 2]));
        assert_eq!(survey(watch, 7, 100, 100).unwrap().len(), Watch::LEN);
        assert_eq!(destinations(watch), [Some(7); 2]);
        survey(watch, 8, 170, 100);
        assert_eq!((destinations(watch), watch.needs_new_key()), ([None, Some(8)], false));
    }

    #[test]
    fn a_restarted_keeper_goes_by_the_incarnation_that_it_knew_or_needs_a_new_key() {
        let file = survey(&mut Watch::new(KEY, None), 7, 100, 100).unwrap();
        let watch = &mut Watch::new(KEY, Some(&file));
        assert_eq!(destinations(watch), [None; 2]);
        survey(watch, 7, 120, 170);
        let later = survey(watch, 8, 121, 101).unwrap();
        let watch = &mut Watch::new(KEY, Some(&later));
        survey(watch, 8, 122, 102);
        assert_eq!((destinations(watch), watch.needs_new_key()), ([None, Some(8)], false));

        let watch = &mut Watch::new(KEY, Some(&file));
        survey(watch, 7, 100, 86_400);
        assert!(watch.needs_new_key());

        for (key, file, is_lost) in
            [(KEY, &file[..], true), (KEY, b"", true), ([2; 32], &file, false)]
        {
            let watch = &mut Watch::new(key, Some(file));
            survey(watch, 8, 100, 100);
            assert_eq!((destinations(watch), watch.needs_new_key()), ([None; 2], is_lost));
        }
    }
}
