//! A keeper and two servers on the model of Redis.
//!
//! Slots and catalogs go unsealed, since the model is no adversary.

use std::time::Duration;

use keyfade_core::hash;
use keyfade_core::time::Reading;
use keyfade_flight::admission::{Decision, Flight, Handling, KeyDigest, StoreFailed};
use keyfade_flight::catalog::Catalog;
use keyfade_flight::cluster::{Announcement, Block, Follower, SHARDS};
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
    backup: Option<Vec<u8>>,
    keeper: Option<(KeeperProcess, Announcer)>,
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
    held_blocks: Vec<(Block, Vec<u8>)>,
}

struct Announcer {
    clock: ScheduleClock,
    catalog: Option<Catalog>,
    settled: (KeyDigest, u64),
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
            1 => (self.keeper, machine.disk) = (None, self.backup.clone()),
            2 => (self.backup, redis.dump) = (machine.disk.clone(), redis.model.clone()),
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
}

fn launch(
    machine: &mut Machine,
    now: Time,
    new_key: bool,
    dice: &mut Dice,
) -> ((KeeperProcess, Announcer), Catalog) {
    let (stored, reading) = (keeper::load(machine), machine.read(now));
    let floor = stored.as_ref().filter(|_| !new_key).map(|state| state.saved_at);
    let mut clock = ScheduleClock::start(reading, floor, None, false);
    let (plan, time) = ((Placement::Cluster, new_key), clock.advance(reading).now);
    let (keeper, catalog) = KeeperProcess::start(stored, plan, time, machine, dice);
    ((keeper, Announcer { clock, catalog: None, settled: Default::default() }), catalog)
}

impl Deployment for Cluster {
    fn start(dice: &mut Dice) -> Self {
        let mut machine = Machine::default();
        let (keeper, catalog) = launch(&mut machine, 0, false, dice);
        let server = |catalog| Server {
            follower: Follower::default(),
            catalog,
            first_step: 0,
            status: None,
        };
        let (servers, backup) = ([catalog.clone(), catalog].map(server), machine.disk.clone());
        Self { machine, backup, keeper: Some(keeper), redis: Redis::default(), servers, picked: 0 }
    }

    fn tick(&mut self, now: Time, has_faults: bool, dice: &mut Dice) {
        if !has_faults {
            (self.machine.clock_error, self.machine.disk_fails_until) = (0, 0);
            self.redis.machine.clock_error = 0;
        } else if dice.one_in(40) {
            self.inject_fault(now, dice);
        }
        if self.keeper.is_none() && dice.one_in(10) {
            let new_key = has_faults && dice.one_in(2);
            if new_key && dice.one_in(2) {
                // A new key's first blocks are the only ones that may come after their epoch starts.
                self.redis.congested_until = now + dice.below(8000);
            }
            self.keeper = Some(launch(&mut self.machine, now, new_key, dice).0);
        }

        let Self { machine, redis, .. } = self;
        redis.model.set_clock(redis.machine.read(now).wall);
        let is_reachable = now >= redis.cut_off_until;
        let takes_blocks = is_reachable && now >= redis.congested_until;
        for (block, slots) in redis.held_blocks.extract_if(.., |_| takes_blocks) {
            redis.model.install(block, &[0; 16], &slots);
        }
        if let Some((keeper, announcer)) = &mut self.keeper {
            let sink = &mut RedisSink { announcer, redis, is_reachable, takes_blocks };
            match keeper.round((now, has_faults), machine, sink, dice) {
                Ok(()) => sink.announce(),
                Err(_) => self.keeper = None,
            }
        }
        // Servers refuse a keeper whose backup is from before its key was replaced.
        let lineage = |disk: &Option<Vec<u8>>| disk.as_ref().map(Vec::len);
        if lineage(&machine.disk) != lineage(&self.backup) {
            self.backup = machine.disk.clone();
        }
        for server in self.servers.iter_mut().filter(|_| is_reachable && dice.one_in(2)) {
            server.survey(&mut redis.model, Machine::default().read(now));
        }
    }

    fn pick_server(&mut self, _: Time, dice: &mut Dice) -> Option<(Catalog, Status)> {
        self.picked = dice.below(2) as usize;
        let server = &self.servers[self.picked];
        Some((server.catalog.clone(), server.status?))
    }

    fn admit(&mut self, flight: &Flight, now: Time) -> Decision {
        let (server, request) = (&self.servers[self.picked], flight.request());
        let claim = server.follower.prepare_claim(flight, &server.catalog, server.first_step);
        let report =
            self.redis.model.claim(claim.block, request.tag, request.slots, claim.handling);
        let unseal = |_: &_, _, slot: &[u8]| Some(slot.to_vec().into());
        let findings = match now >= self.redis.cut_off_until {
            true => claim.findings(report, Machine::default().read(now).wall, unseal),
            false => Err(StoreFailed),
        };
        flight
            .claim(findings)
            .into_slot()
            .map_or_else(|decision| decision, |slot| slot.open(flight))
    }

    fn has_live_slot(&mut self, flight: &Flight, _: Time) -> bool {
        let block = Follower::default().prepare_claim(flight, &self.servers[0].catalog, 0).block;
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
        let shards: Vec<_> = (0..SHARDS).map(|shard| redis.survey(shard, &key, epoch)).collect();
        if let Some(announcement) = shards[0].announcement {
            if self.follower.needs_catalog(&announcement) {
                self.catalog =
                    Catalog::from_bytes(redis.catalog(), |_, keys| Some(keys.to_vec().into()))
                        .unwrap();
            }
            self.follower.hear(announcement);
        }
        let (Self { follower, catalog, .. }, now) = (&*self, shards[0].now);
        let first_needed = follower.first_needed_step(catalog, now);
        self.status = Some(follower.status(catalog, (&shards, true), epoch, now));
        self.first_step = self.first_step.max(first_needed);
    }
}

struct RedisSink<'a> {
    announcer: &'a mut Announcer,
    redis: &'a mut Redis,
    is_reachable: bool,
    takes_blocks: bool,
}

impl RedisSink<'_> {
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

    fn install(&mut self, catalog: &Catalog, epoch: u64, mut slots: SlotArray, _: Reading) -> bool {
        let (key, schedule, len) =
            (*catalog.key.id(), catalog.schedule, catalog.key.filter().slots());
        let block = Block { key, schedule, epoch, number: 0, len };
        if !self.takes_blocks {
            self.redis.held_blocks.push((block, slots.bytes_mut().into()));
        }
        self.takes_blocks && self.redis.model.install(block, &[0; 16], slots.bytes_mut())
    }

    fn publish(&mut self, catalog: Catalog) {
        self.announcer.catalog = Some(catalog);
    }
}
