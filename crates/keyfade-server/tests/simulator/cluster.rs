//! A keeper and two servers on the model of Redis.
//!
//! Slots and catalogs go unsealed, since the model is no adversary.

use std::time::Duration;

use keyfade_core::hash;
use keyfade_core::time::{BootTime, Reading};
use keyfade_flight::admission::{Decision, Flight, Handling, KeyDigest, StoreFailed};
use keyfade_flight::catalog::Catalog;
use keyfade_flight::cluster::{Announcement, Block, Follower, Incarnation, SHARDS, Watch};
use keyfade_flight::keeper::{Placement, Spent};
use keyfade_flight::schedule_clock::{ScheduleClock, ScheduleTime};
use keyfade_flight::status::Status;
use keyfade_server::slots::SlotArray;

use crate::dice::Dice;
use crate::keeper::{self, KeeperProcess, Sink};
use crate::machine::{Machine, Time};
use crate::network::Deployment;
use crate::redis_model::Model;

pub(crate) struct Cluster {
    machine: Machine,
    /// The watch's file.
    shard_record: Option<Vec<u8>>,
    backup: [Option<Vec<u8>>; 2],
    keeper: Option<(KeeperProcess, Announcer)>,
    /// Until then the keeper is not started, or if it runs, does not reach Redis.
    keeper_away_until: Time,
    /// Other faults cut the keeper's absence short, or replace the key.
    has_only_absences: bool,
    redis: Redis,
    servers: [Server; 2],
    picked: usize,
}

#[derive(Default)]
struct Redis {
    model: Model,
    machine: Machine,
    dump: Model,
    /// Until then its answers are lost.
    cut_off_until: Time,
    /// Until then the keeper's blocks are held up. They arrive after it has given them up.
    congested_until: Time,
    held_blocks: Vec<(Block, Incarnation, Vec<u8>)>,
    leap: Option<Leap>,
}

/// A time in which Redis's clock is ahead.
#[derive(Clone, Copy)]
struct Leap {
    ahead: i64,
    until: Time,
    ends_in_loss: bool,
}

struct Announcer {
    clock: ScheduleClock,
    catalog: Option<Catalog>,
    settled: (KeyDigest, u64),
    watch: Watch,
}

struct Server {
    follower: Follower,
    catalog: Catalog,
    /// The first step of the store key that it has not erased.
    first_step: u64,
    status: Option<Status>,
}

impl Cluster {
    fn inject_fault(&mut self, now: Time, dice: &mut Dice) {
        let Self { machine, redis, .. } = self;
        match dice.below(14) {
            0 => self.keeper = None,
            1 => (self.keeper, [machine.disk, self.shard_record]) = (None, self.backup.clone()),
            2 => {
                self.backup = [machine.disk.clone(), self.shard_record.clone()];
                redis.dump = redis.model.clone();
            }
            3 => machine.break_disk(now, dice),
            4 => machine.clock_error = dice.pick(&[0, -5000, 5000]),
            5 => redis.model.flush(),
            6 | 7 => redis.model.restart(&redis.dump),
            8 | 9 => redis.machine.clock_error = dice.pick(&[0, 0, -5000, 5000]),
            10 => redis.cut_off_until = now + dice.below(10_000),
            11 | 12 => redis.congested_until = now + dice.below(10_000),
            _ => self.servers[dice.below(2) as usize].follower = Follower::default(),
        }
    }

    /// The keeper is away for long while Redis's clock is ahead. Just before or after it is back, Redis
    /// loses its data, and the clocks are set back.
    fn stage_absence(&mut self, now: Time, dice: &mut Dice) {
        let (back, machine, redis) = (self.keeper_away_until, &mut self.machine, &mut self.redis);
        if now > back + 8000 {
            (machine.clock_error, redis.machine.clock_error) = (0, dice.pick(&[0, 0, 8000]));
            self.keeper_away_until = now + 12_000 + dice.below(6000);
            self.keeper.take_if(|_| dice.one_in(2));
        } else if (back..back + 100).contains(&(now + 100)) && back > 0 {
            (machine.clock_error, redis.machine.clock_error) = (-12_000, -12_000);
            if dice.one_in(2) {
                redis.model.flush();
            }
        } else if (back..back + 100).contains(&now.saturating_sub(100)) && dice.one_in(2) {
            redis.model.flush();
        }
    }
}

fn launch(
    (machine, shard_record): (&mut Machine, Option<&[u8]>),
    now: Time,
    new_key: bool,
    dice: &mut Dice,
) -> ((KeeperProcess, Announcer), Catalog) {
    let (stored, reading) = (keeper::load(machine), machine.read(now));
    let floor = stored.as_ref().filter(|_| !new_key).map(|state| state.saved_at);
    let mut clock = ScheduleClock::start(reading, floor, None, false);
    let (plan, time) = ((Placement::Cluster, new_key), clock.advance(reading).now);
    let (keeper, catalog) = KeeperProcess::start(stored, plan, time, machine, dice);
    let watch = Watch::new(*catalog.key.id(), shard_record);
    ((keeper, Announcer { clock, catalog: None, settled: Default::default(), watch }), catalog)
}

impl Deployment for Cluster {
    fn start(dice: &mut Dice) -> Self {
        let mut machine = Machine::default();
        let (keeper, catalog) = launch((&mut machine, None), 0, false, dice);
        let server = |catalog| Server {
            follower: Follower::default(),
            catalog,
            first_step: 0,
            status: None,
        };
        Self {
            backup: [machine.disk.clone(), None],
            machine,
            shard_record: None,
            keeper: Some(keeper),
            keeper_away_until: 0,
            has_only_absences: dice.one_in(3),
            redis: Redis::default(),
            servers: [catalog.clone(), catalog].map(server),
            picked: 0,
        }
    }

    fn tick(&mut self, now: Time, has_faults: bool, dice: &mut Dice) {
        if !has_faults {
            (self.machine.clock_error, self.machine.disk_fails_until) = (0, 0);
            (self.redis.machine.clock_error, self.keeper_away_until) = (0, 0);
        } else if self.has_only_absences {
            self.stage_absence(now, dice);
        } else if dice.one_in(40) {
            self.inject_fault(now, dice);
        }
        let is_away = now < self.keeper_away_until;
        if self.keeper.is_none() && !is_away && (self.has_only_absences || dice.one_in(10)) {
            let new_key = has_faults && !self.has_only_absences && dice.one_in(2);
            if new_key && dice.one_in(2) {
                // A new key's first blocks are the only ones that may come after their epoch starts.
                self.redis.congested_until = now + dice.below(8000);
            }
            let stored = (&mut self.machine, self.shard_record.as_deref());
            self.keeper = Some(launch(stored, now, new_key, dice).0);
        }

        let Self { machine, redis, shard_record, .. } = self;
        if redis.leap.take_if(|leap| leap.until <= now).is_some_and(|leap| leap.ends_in_loss) {
            redis.model.flush();
        }
        redis.machine.clock_error = redis.leap.map_or(redis.machine.clock_error, |leap| leap.ahead);
        redis.model.set_clock(redis.machine.read(now).wall);
        let is_reachable = now >= redis.cut_off_until;
        let takes_blocks = is_reachable && !is_away && now >= redis.congested_until;
        for (block, destination, slots) in redis.held_blocks.extract_if(.., |_| takes_blocks) {
            redis.model.install(block, destination, &[0; 16], &slots);
        }
        if let Some((keeper, announcer)) = &mut self.keeper {
            let (is_reachable, disk_works) =
                (is_reachable && !is_away, now >= machine.disk_fails_until);
            let sink = &mut RedisSink {
                announcer,
                redis,
                shard_record,
                disk_works,
                is_reachable,
                takes_blocks,
            };
            sink.visit(machine.read(now));
            match keeper.round((now, has_faults), machine, sink, dice) {
                Ok(()) => sink.announce(),
                Err(_) => self.keeper = None,
            }
        }
        // Servers refuse a keeper whose backup is from before its key was replaced.
        let lineage = |disk: &Option<Vec<u8>>| disk.as_ref().map(Vec::len);
        if lineage(&machine.disk) != lineage(&self.backup[0]) {
            self.backup = [machine.disk.clone(), shard_record.clone()];
        }
        for server in self.servers.iter_mut().filter(|_| is_reachable && dice.one_in(2)) {
            server.survey(&mut redis.model, Machine::default().read(now));
        }
    }

    fn lose_record(&mut self, now: Time, dice: &mut Dice) {
        let Redis { model, leap, .. } = &mut self.redis;
        if dice.one_in(3) {
            // Until the loss, Redis takes epochs for started that the keeper has yet to open.
            leap.get_or_insert(Leap { ahead: 16_000, until: now + 6000, ends_in_loss: true });
        } else {
            // The leap makes the new shards count themselves older than they are.
            model.flush();
            (0..SHARDS).for_each(|shard| _ = model.survey(shard, &[0; 32], 0, None));
            leap.get_or_insert(Leap { ahead: 500, until: now + 3000, ends_in_loss: false });
        }
    }

    fn pick_server(&mut self, _: Time, dice: &mut Dice) -> Option<(Catalog, Status)> {
        self.picked = dice.below(2) as usize;
        let server = &self.servers[self.picked];
        Some((server.catalog.clone(), server.status?))
    }

    fn admit(&mut self, flight: &Flight, now: Time) -> Decision {
        let (server, request) = (&self.servers[self.picked], flight.request());
        let reading = Machine::default().read(now);
        let claim =
            server.follower.prepare_claim(flight, &server.catalog, server.first_step, reading.boot);
        let report =
            self.redis.model.claim(claim.block, request.tag, request.slots, claim.handling);
        let unseal = |_: &_, _, slot: &[u8]| Some(slot.to_vec().into());
        let findings = match now >= self.redis.cut_off_until {
            true => claim.findings(report, reading, unseal),
            false => Err(StoreFailed),
        };
        flight
            .claim(findings)
            .into_slot()
            .map_or_else(|decision| decision, |slot| slot.open(flight))
    }

    fn has_live_slot(&mut self, flight: &Flight, _: Time) -> bool {
        let block = Follower::default()
            .prepare_claim(flight, &self.servers[0].catalog, 0, BootTime::ZERO)
            .block;
        self.redis
            .model
            .claim(block, &[0; 32], flight.request().slots, Handling::Erase)
            .slot
            .is_some()
    }
}

impl Server {
    fn survey(&mut self, redis: &mut Model, reading: Reading) {
        let epoch = self.catalog.schedule.pick(self.status.map_or(reading.wall, |it| it.now));
        let key = *self.catalog.key.id();
        let shards: Vec<_> =
            (0..SHARDS).map(|shard| redis.survey(shard, &key, epoch, None)).collect();
        self.follower.observe(&shards, reading.boot);
        if let Some(announcement) = shards[0].announcement {
            if self.follower.needs_catalog(&announcement) {
                self.catalog =
                    Catalog::from_bytes(redis.catalog(), |_, keys| Some(keys.to_vec().into()))
                        .unwrap();
            }
            self.follower.hear(announcement);
        }
        let (Self { follower, catalog, .. }, now) = (&*self, shards[0].state.now);
        let first_needed = follower.first_needed_step(catalog, now);
        self.status = Some(follower.status(catalog, (&shards, true), epoch, now));
        self.first_step = self.first_step.max(first_needed);
    }
}

struct RedisSink<'a> {
    announcer: &'a mut Announcer,
    redis: &'a mut Redis,
    shard_record: &'a mut Option<Vec<u8>>,
    disk_works: bool,
    is_reachable: bool,
    takes_blocks: bool,
}

impl RedisSink<'_> {
    fn visit(&mut self, reading: Reading) {
        let now = self.time(reading).now;
        self.save_watch();
        if let Some(visit) = self.announcer.watch.visit(now).filter(|_| self.is_reachable) {
            let survey = |shard| self.redis.model.survey(shard, &[0; 32], 0, Some(visit));
            self.announcer.watch.observe(visit, &Vec::from_iter((0..SHARDS).map(survey)), now);
        }
        self.save_watch();
    }

    fn save_watch(&mut self) {
        if let Some(bytes) = self.announcer.watch.unsaved().filter(|_| self.disk_works) {
            self.announcer.watch.saved(&bytes);
            *self.shard_record = Some(bytes);
        }
    }

    fn announce(&mut self) {
        let Announcer { catalog: Some(catalog), settled: (key, settled), .. } = self.announcer
        else {
            return;
        };
        let bytes = catalog.to_bytes(|_, keys| keys.into());
        let digest = hash::short("simulator", &[&bytes]);
        let announcement = Announcement { digest, key: *key, settled: *settled };
        if self.is_reachable {
            self.redis.model.announce(
                b"keeper",
                Duration::from_secs(5),
                Some((announcement, &bytes)),
            );
        }
    }
}

impl Sink for RedisSink<'_> {
    fn time(&mut self, reading: Reading) -> ScheduleTime {
        self.announcer.clock.advance(reading)
    }

    fn mark_spent(&mut self, spent: &Spent) {
        self.announcer.settled = (*spent.catalog.key.id(), spent.settled);
    }

    fn install(
        &mut self,
        catalog: &Catalog,
        epoch: u64,
        mut slots: SlotArray,
        at: Reading,
    ) -> bool {
        let (key, schedule, len) =
            (*catalog.key.id(), catalog.schedule, catalog.key.filter().slots());
        let block = Block { key, schedule, epoch, number: 0, len };
        if key != *self.announcer.watch.key() {
            self.announcer.watch = Watch::new(key, self.shard_record.as_deref());
        }
        self.visit(at);
        let Some(destination) = self.announcer.watch.destination(&block) else { return false };
        if !self.takes_blocks {
            self.redis.held_blocks.push((block, destination, slots.bytes_mut().into()));
        }
        self.takes_blocks
            && self.redis.model.install(block, destination, &[0; 16], slots.bytes_mut())
    }

    fn unusable_key(&self) -> Option<KeyDigest> {
        self.announcer.watch.needs_new_key().then(|| *self.announcer.watch.key())
    }

    fn publish(&mut self, catalog: Catalog) {
        self.announcer.catalog = Some(catalog);
    }
}
