//! One Redis node that runs our Lua scripts, on a clock that the caller sets.
//!
//! The interop test `redis_model` holds every answer of this model against a real server's.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use keyfade_core::time::WallTime;
use keyfade_flight::admission::{Handling, KeyDigest, Tag};
use keyfade_flight::cluster::{
    Announcement, Block, ClaimReport, Incarnation, Salt, ShardReport, ShardState, SlotCount, Visit,
};

const MAX_JUMP: Duration = Duration::from_secs(30);
const MAX_STEP: Duration = Duration::from_millis(500);

#[derive(Clone, Default)]
pub(crate) struct Model {
    clock: WallTime,
    run: u64,
    /// How many incarnations have been named.
    incarnations: u64,
    shards: BTreeMap<usize, Shard>,
    epochs: BTreeMap<(usize, KeyDigest, u64), Epoch>,
    /// Each block's slots, and when they expire.
    blocks: BTreeMap<(KeyDigest, u64, u32), (Vec<u8>, WallTime)>,
}

#[derive(Clone, Default)]
struct Shard {
    run: u64,
    incarnation: u64,
    now: WallTime,
    age: Duration,
    visit: Option<Visit>,
    lease: Option<(Vec<u8>, WallTime)>,
    announced: Option<(Announcement, Vec<u8>)>,
    expires: WallTime,
}

#[derive(Clone, Default)]
struct Epoch {
    incarnation: u64,
    salts: BTreeMap<u32, Salt>,
    tags: BTreeSet<Tag>,
    slots: SlotCount,
    expires: WallTime,
}

impl Shard {
    fn state(&self) -> ShardState {
        let mut incarnation = Incarnation::default();
        incarnation[..8].copy_from_slice(&self.incarnation.to_be_bytes());
        ShardState { now: self.now, age: self.age, incarnation, visit: self.visit }
    }
}

impl Model {
    pub(crate) fn set_clock(&mut self, clock: WallTime) {
        self.clock = clock;
        self.shards.retain(|_, shard| shard.expires >= clock);
        self.epochs.retain(|_, epoch| epoch.expires >= clock);
        self.blocks.retain(|_, (_, expires)| *expires >= clock);
    }

    pub(crate) fn flush(&mut self) {
        let Self { clock, run, incarnations, .. } = *self;
        *self = Self { clock, run, incarnations, ..Self::default() };
    }

    /// Starts again with the data of `dump`, which is an earlier copy of this model.
    pub(crate) fn restart(&mut self, dump: &Self) {
        let Self { clock, run, incarnations, .. } = *self;
        *self = Self { run: run + 1, incarnations, ..dump.clone() };
        self.set_clock(clock);
    }

    pub(crate) fn survey(
        &mut self,
        number: usize,
        key: &KeyDigest,
        epoch: u64,
        visit: Option<Visit>,
    ) -> ShardReport {
        let shard = self.enter(number);
        shard.visit = visit.or(shard.visit);
        let (state, Shard { now, incarnation, lease, announced, .. }) =
            (shard.state(), shard.clone());
        let slots = [epoch, epoch + 1].map(|epoch| {
            let found = self.epochs.get(&(number, *key, epoch));
            found.filter(|it| it.incarnation == incarnation).map(|it| it.slots).unwrap_or_default()
        });
        let has_keeper = lease.is_some_and(|(_, until)| until > now);
        ShardReport { number, state, slots, has_keeper, announcement: announced.map(|it| it.0) }
    }

    pub(crate) fn install(
        &mut self,
        block: Block,
        destination: Incarnation,
        salt: &Salt,
        sealed: &[u8],
    ) -> bool {
        let shard = self.enter(block.shard());
        let Shard { now, incarnation, .. } = *shard;
        if shard.state().incarnation != destination {
            return false;
        }
        let name = (block.shard(), block.key, block.epoch);
        self.epochs.retain(|found, epoch| *found != name || epoch.incarnation == incarnation);
        let is_there =
            self.epochs.get(&name).is_some_and(|it| it.salts.contains_key(&block.number));
        if now >= block.install_deadline() || is_there {
            return false;
        }
        let closes = block.schedule.close_of(block.epoch);
        self.blocks.insert((block.key, block.epoch, block.number), (sealed.into(), closes));
        let epoch = self.epochs.entry(name).or_default();
        epoch.salts.insert(block.number, *salt);
        epoch.slots.installed += block.len;
        epoch.slots.live += block.len;
        epoch.incarnation = incarnation;
        epoch.expires = closes + block.schedule.timing.retention + MAX_JUMP;
        true
    }

    pub(crate) fn claim(
        &mut self,
        block: Block,
        tag: &Tag,
        slots: &[u32],
        handling: Handling,
    ) -> ClaimReport {
        let shard = self.enter(block.shard());
        let Shard { now, incarnation, .. } = *shard;
        let mut report =
            ClaimReport { state: shard.state(), salt: None, replayed: false, slot: None };
        let epoch = self.epochs.get_mut(&(block.shard(), block.key, block.epoch));
        let Some(epoch) = epoch.filter(|it| it.incarnation == incarnation) else { return report };
        report.salt = epoch.salts.get(&block.number).copied();
        report.replayed = report.salt.is_some() && epoch.tags.contains(tag);
        let is_open = report.salt.is_some()
            && !report.replayed
            && now >= block.schedule.start_of(block.epoch);
        if is_open && handling == Handling::Record {
            epoch.tags.insert(*tag);
            return report;
        }
        let found = self.blocks.get_mut(&(block.key, block.epoch, block.number));
        let Some((bytes, _)) = found.filter(|_| is_open) else { return report };

        let slot_len = bytes.len() / block.len as usize;
        for &number in slots {
            let slot = bytes.chunks_mut(slot_len).nth(((number - 1) % block.len) as usize).unwrap();
            if slot.iter().any(|&byte| byte != 0) {
                report.slot.get_or_insert((number, slot.to_vec()));
                slot.fill(0);
                epoch.slots.live -= 1;
            }
        }
        epoch
            .tags
            .extend(report.slot.iter().filter(|_| handling == Handling::Accept).map(|_| *tag));
        report
    }

    pub(crate) fn announce(
        &mut self,
        keeper: &[u8],
        term: Duration,
        announcement: Option<(Announcement, &[u8])>,
    ) -> bool {
        let shard = self.enter(0);
        if shard
            .lease
            .as_ref()
            .is_some_and(|(holder, until)| holder != keeper && *until > shard.now)
        {
            return false;
        }
        shard.lease = Some((keeper.into(), shard.now + term));
        if let Some((announcement, catalog)) = announcement {
            shard.announced = Some((announcement, catalog.into()));
        }
        true
    }

    pub(crate) fn catalog(&self) -> &[u8] {
        self.shards.get(&0).and_then(|it| it.announced.as_ref()).map_or(&[], |(_, catalog)| catalog)
    }

    /// What `shard.lua` does at the start of every script.
    fn enter(&mut self, number: usize) -> &mut Shard {
        let Self { clock, run, .. } = *self;
        self.shards.retain(|&it, shard| {
            it != number || shard.run == run && shard.now.abs_diff(clock) <= MAX_JUMP
        });
        let shard = self.shards.entry(number).or_insert_with(|| {
            self.incarnations += 1;
            Shard { run, incarnation: self.incarnations, now: clock, ..Shard::default() }
        });
        shard.age += clock.since(shard.now).min(MAX_STEP);
        (shard.now, shard.expires) = (shard.now.max(clock), clock + 2 * MAX_JUMP);
        shard
    }
}
