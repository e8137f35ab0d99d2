//! One server, with the real slot table and replay record.

use keyfade_core::time::Reading;
use keyfade_flight::admission::{Decision, Flight, Request};
use keyfade_flight::catalog::Catalog;
use keyfade_flight::keeper::{Placement, Spent};
use keyfade_flight::schedule_clock::ScheduleTime;
use keyfade_flight::status::Status;
use keyfade_server::local::{ReplayRecord, SlotTable};
use keyfade_server::slots::SlotArray;
use tempfile::TempDir;

use crate::dice::Dice;
use crate::keeper::{self, KeeperProcess, Sink};
use crate::machine::{Machine, Time};
use crate::network::Deployment;

pub(crate) struct Server {
    machine: Machine,
    directory: TempDir,
    process: Option<(KeeperProcess, Store)>,
    /// A run has either a wrong clock or restored backups. Both together would open old epochs again,
    /// which is a documented limit.
    backup: Option<Vec<u8>>,
    /// Other faults cut a disk failure short, so that few epochs start without being spent.
    has_only_disk_faults: bool,
}

struct Store {
    table: SlotTable,
    catalog: Catalog,
}

impl Server {
    fn launch(&mut self, now: Time, new_key: bool, dice: &mut Dice) {
        let (stored, reading) = (keeper::load(&self.machine), self.machine.read(now));
        let (path, boot_id) = (self.directory.path().join("record"), [self.machine.boots; 16]);
        let record = ReplayRecord::open(&path, Some(boot_id), reading.boot, stored.is_none());
        let floor = stored.as_ref().filter(|_| !new_key).map(|state| state.saved_at);
        let mut table = SlotTable::new(record.unwrap(), reading, floor, false);
        let (plan, time) = ((Placement::Local, new_key), table.time(reading).now);
        let (keeper, catalog) = KeeperProcess::start(stored, plan, time, &mut self.machine, dice);
        self.process = Some((keeper, Store { table, catalog }));
    }

    fn inject_fault(&mut self, now: Time, dice: &mut Dice) {
        match dice.below(8) {
            0 => self.process = None,
            1 | 2 => self.reboot(now, dice),
            3..=5 => self.machine.break_disk(now, dice),
            _ if self.backup.is_none() => {
                self.machine.clock_error = dice.pick(&[0, 0, -10_000, 10_000, 7_200_000]);
            }
            _ => {}
        }
    }

    fn reboot(&mut self, now: Time, dice: &mut Dice) {
        let machine = &mut self.machine;
        (self.process, machine.disk_fails_until) = (None, 0);
        machine.reboot(now);
        match &self.backup {
            Some(backup) if dice.one_in(2) => machine.disk = Some(backup.clone()),
            Some(_) => self.backup = machine.disk.clone(),
            None => machine.clock_error = dice.pick(&[0, -15_000, -15_000]),
        }
    }

    fn table(&mut self) -> &mut SlotTable {
        &mut self.process.as_mut().unwrap().1.table
    }
}

impl Deployment for Server {
    fn start(dice: &mut Dice) -> Self {
        let (machine, directory) = (Machine::default(), tempfile::tempdir().unwrap());
        let mut server =
            Self { machine, directory, process: None, backup: None, has_only_disk_faults: false };
        server.launch(0, false, dice);
        server.backup = server.machine.disk.clone().filter(|_| dice.one_in(3));
        server.has_only_disk_faults = server.backup.is_none() && dice.one_in(3);
        server
    }

    fn tick(&mut self, now: Time, has_faults: bool, dice: &mut Dice) {
        if !has_faults {
            (self.machine.clock_error, self.machine.disk_fails_until) = (0, 0);
        } else if (now..now + 100).contains(&self.machine.disk_fails_until) && now > 0 {
            // A repair often takes a reboot, after which the clock may be behind.
            self.reboot(now, dice);
        } else if self.has_only_disk_faults {
            if now > self.machine.disk_fails_until
                && self.machine.clock_error == 0
                && dice.one_in(30)
            {
                self.machine.break_disk(now, dice);
            } else if dice.one_in(200) {
                self.machine.clock_error = 0;
            }
        } else if dice.one_in(60) {
            self.inject_fault(now, dice);
        } else if dice.one_in(100) {
            self.machine.clock_error = 0;
        }
        if self.process.is_none() && dice.one_in(2) {
            // A backup from before a key's retirement would bring that key back.
            let new_key = has_faults && self.backup.is_none() && dice.one_in(8);
            self.launch(now, new_key, dice);
        }
        let Some((keeper, store)) = &mut self.process else { return };
        store.table.sweep(self.machine.read(now));
        if keeper.round((now, has_faults), &mut self.machine, store, dice).is_err() {
            self.process = None;
        }
    }

    fn lose_record(&mut self, now: Time, _: &mut Dice) {
        self.process = None;
        self.machine.reboot(now);
    }

    fn pick_server(&mut self, now: Time, _: &mut Dice) -> Option<(Catalog, Status)> {
        let ((_, Store { table, catalog }), reading) =
            (self.process.as_mut()?, self.machine.read(now));
        let (now, pause) = (table.time(reading).now, table.pause(catalog.key.id(), reading));
        Some((catalog.clone(), Status { now, pause, ..Status::default() }))
    }

    fn admit(&mut self, flight: &Flight, now: Time) -> Decision {
        let reading = self.machine.read(now);
        let claim = flight.claim(Ok(self.table().claim(flight.request(), reading)));
        claim.into_slot().map_or_else(|decision| decision, |slot| slot.open(flight))
    }

    fn has_live_slot(&mut self, flight: &Flight, now: Time) -> bool {
        let (request, reading) =
            (Request { tag: &[0; 32], ..flight.request() }, self.machine.read(now));
        self.table().claim(request, reading).slot.is_ok()
    }
}

impl Sink for Store {
    fn time(&mut self, reading: Reading) -> ScheduleTime {
        self.table.time(reading)
    }

    fn mark_spent(&mut self, spent: &Spent) {
        self.table.mark_spent(&spent.catalog, spent.before);
    }

    fn install(&mut self, catalog: &Catalog, epoch: u64, slots: SlotArray, at: Reading) -> bool {
        self.table.install(catalog, epoch, slots, at).is_ok()
    }

    fn publish(&mut self, catalog: Catalog) {
        self.catalog = catalog;
    }
}
