//! At-most-once delivery under a hostile scheduler.
//!
//! The real store, decision and clearance rule run on simulated clocks, with stand-in slots. The
//! scheduler drops, delays, repeats and misroutes flights, moves clocks, and restarts the server.

use keyfade_flight::Reason;
use keyfade_flight::answer::clearance;
use keyfade_flight::clock::{DAY, Millis, Reading};
use keyfade_flight::schedule::{Schedule, Timing};
use keyfade_flight::verdict::Verdict;
use keyfade_store::memory_store::{Flight, KeyDigest, MemoryStore};
use keyfade_store::slots::SlotArray;
use keyfade_store::taken_set::TakenSet;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{RngSeed, TestRunner};

const BIRTH: Millis = 20_000 * DAY;
const SLOTS: u32 = 6;
const SCHEDULE: Schedule = Schedule {
    start: BIRTH,
    timing: Timing {
        epoch: 30_000,
        lag: 10_000,
        grace: 30_000,
        clearance_window: 10_000,
        retention: 15_000,
    },
};

#[derive(Clone, Debug)]
enum Event {
    Wait(Millis),
    /// A client with this clock error sends a flight that names these slots.
    Send(i64, [u32; 2]),
    /// A copy of a recent flight arrives. Its answer reaches the client or is dropped.
    Deliver {
        back: usize,
        second_server: bool,
        answered: bool,
        overloaded: bool,
    },
    TakeEpoch,
    FinishDeriving,
    StepServerClock(i64),
    Kill,
    Reboot,
    Backup,
    Restore,
}

/// A rule to break, to show that the scheduler would notice.
#[derive(Clone, Copy, PartialEq, Debug)]
enum Fault {
    None,
    ClientIgnoresWindow,
    ClientIgnoresWithholding,
    LostRecordTrusted,
    SpentBeforeSaved,
}

/// The durable part of a server: its tree's next epoch, and the time it was saved.
#[derive(Clone, Copy)]
struct Disk {
    next_epoch: u64,
    saved_at: Millis,
}

struct Server {
    key: KeyDigest,
    store: MemoryStore,
    disk: Disk,
    backup: Disk,
    deriving: Option<u64>,
    taken_file: tempfile::TempPath,
    boots: u8,
    booted_at: Millis,
    clock_error: i64,
}

struct Request {
    epoch: u64,
    slots: [u32; 2],
    sent_at: Millis,
    waiting: bool,
    deliveries: u32,
}

#[derive(Default, Debug)]
struct Tally {
    accepted: u32,
    sent_again: u32,
    in_doubt: u32,
    delivered_twice: u32,
}

fn full_slots() -> SlotArray {
    let mut slots = SlotArray::new(SLOTS, 1).unwrap();
    slots.bytes_mut().fill(1);
    slots
}

impl Server {
    fn new(key: KeyDigest) -> Self {
        let taken_file = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        let taken = TakenSet::open(&taken_file, Some([0; 16]), 0, true).unwrap();
        let reading = Reading { boot: 0, wall: BIRTH };
        let mut store = MemoryStore::new(taken, reading, None, false).unwrap();
        store.add_new_key(&key, SCHEDULE, full_slots());
        let disk = Disk { next_epoch: 1, saved_at: BIRTH };
        let (backup, deriving) = (disk, None);
        Self {
            key,
            store,
            disk,
            backup,
            deriving,
            taken_file,
            boots: 0,
            booted_at: BIRTH,
            clock_error: 0,
        }
    }

    fn reading(&self, now: Millis) -> Reading {
        Reading { boot: now - self.booted_at, wall: now.saturating_add_signed(self.clock_error) }
    }

    fn restart(&mut self, now: Millis, first_key: bool) {
        let reading = self.reading(now);
        let taken =
            TakenSet::open(&self.taken_file, Some([self.boots; 16]), reading.boot, first_key);
        self.store =
            MemoryStore::new(taken.unwrap(), reading, Some(self.disk.saved_at), false).unwrap();
        self.store.mark_spent(&self.key, SCHEDULE, self.disk.next_epoch);
        self.deriving = None;
    }

    fn take_epoch(&mut self, now: Millis, save: bool) {
        let now = self.store.now(self.reading(now));
        let epoch = SCHEDULE.first_ahead(now);
        if epoch >= self.disk.next_epoch {
            if save {
                self.disk = Disk { next_epoch: epoch + 1, saved_at: now };
            }
            self.store.mark_spent(&self.key, SCHEDULE, epoch + 1);
            self.deriving = Some(epoch);
        }
    }
}

fn run(events: &[Event], fault: Fault, tally: &mut Tally) {
    let (mut server, mut second) = (Server::new([1; 32]), Server::new([2; 32]));
    let mut requests: Vec<Request> = Vec::new();
    let mut now = BIRTH;
    let mut latest_schedule_time = BIRTH;
    for event in events {
        let reading = server.reading(now);
        latest_schedule_time = latest_schedule_time.max(server.store.now(reading));
        match *event {
            Event::Wait(time) => {
                now += time;
                server.store.sweep(server.reading(now));
            }
            Event::Send(error, slots) => {
                let epoch = SCHEDULE.pick(now.saturating_add_signed(error));
                requests.push(Request { epoch, slots, sent_at: now, waiting: true, deliveries: 0 });
            }
            Event::Deliver { back, second_server, answered, overloaded } => {
                let Some(index) = requests.len().checked_sub(back + 1) else { continue };
                let request = &mut requests[index];
                let tag = [index as u8; 32];
                let flight = Flight {
                    key: &[1; 32],
                    epoch: request.epoch,
                    tag: &tag,
                    slots: &request.slots,
                };
                let target = if second_server { &mut second } else { &mut server };
                let declining = overloaded.then_some(Reason::Overloaded);
                let (verdict, slot) = target.store.claim(flight, declining, target.reading(now));
                assert_eq!(slot.is_some(), verdict == Verdict::Accept);

                request.deliveries += u32::from(slot.is_some());
                // A client completes one handshake at most.
                if answered && std::mem::take(&mut request.waiting) {
                    let waited = now - request.sent_at;
                    let waited = if fault == Fault::ClientIgnoresWindow { 0 } else { waited };
                    let cleared = clearance(Some(verdict), waited, SCHEDULE.timing).is_ok();
                    if verdict == Verdict::Accept {
                        tally.accepted += 1;
                    } else if cleared || fault == Fault::ClientIgnoresWithholding {
                        request.deliveries += 1;
                        tally.sent_again += 1;
                    } else {
                        tally.in_doubt += 1;
                    }
                }
            }
            Event::TakeEpoch => server.take_epoch(now, fault != Fault::SpentBeforeSaved),
            Event::FinishDeriving => {
                if let Some(epoch) = server.deriving.take() {
                    let _too_late = server.store.install(&server.key, epoch, full_slots(), reading);
                }
            }
            Event::StepServerClock(error) => server.clock_error = error,
            Event::Kill => server.restart(now, false),
            Event::Reboot => {
                (server.boots, server.booted_at) = (server.boots + 1, now);
                server.restart(now, fault == Fault::LostRecordTrusted);
            }
            Event::Backup => server.backup = server.disk,
            // With both its state and its clock rolled back, a server cannot know its own past.
            Event::Restore if reading.wall != latest_schedule_time => {}
            Event::Restore => {
                (server.boots, server.disk) = (server.boots + 1, server.backup);
                server.restart(now, false);
                server.take_epoch(now, true);
            }
        }
    }
    tally.delivered_twice +=
        requests.iter().filter(|request| request.deliveries > 1).count() as u32;
}

fn events() -> impl Strategy<Value = Vec<Event>> {
    let clock_error =
        prop_oneof![4 => Just(0), 3 => -60_000..60_000i64, 1 => Just(400 * DAY as i64)];
    let deliver = (
        0..3usize,
        prop::bool::weighted(0.1),
        prop::bool::weighted(0.35),
        prop::bool::weighted(0.1),
    )
        .prop_map(|(back, second_server, answered, overloaded)| Event::Deliver {
            back,
            second_server,
            answered,
            overloaded,
        });
    let event = prop_oneof![
        10 => prop_oneof![4 => 0..3000u64, 3 => 0..16_000u64, 1 => 0..80_000u64].prop_map(Event::Wait),
        6 => (clock_error.clone(), [1..=SLOTS, 1..=SLOTS]).prop_map(|(error, slots)| Event::Send(error, slots)),
        20 => deliver,
        8 => Just(Event::TakeEpoch),
        8 => Just(Event::FinishDeriving),
        2 => clock_error.prop_map(Event::StepServerClock),
        1 => Just(Event::Kill),
        1 => Just(Event::Reboot),
        1 => Just(Event::Backup),
        1 => Just(Event::Restore),
    ];
    prop::collection::vec(event, 120)
}

fn config() -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { cases: 3000, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

/// The tally after each of the seeded schedules in turn.
fn explore(fault: Fault, until: impl Fn(&Tally) -> bool) -> Tally {
    let (mut runner, strategy, mut tally) = (TestRunner::new(config()), events(), Tally::default());
    for _ in 0..config().cases {
        run(&strategy.new_tree(&mut runner).unwrap().current(), fault, &mut tally);
        if until(&tally) {
            break;
        }
    }
    tally
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn no_request_is_delivered_twice(events in events()) {
        let mut tally = Tally::default();
        run(&events, Fault::None, &mut tally);
        prop_assert_eq!(tally.delivered_twice, 0);
    }
}

#[test]
fn the_schedules_reach_every_outcome() {
    let covered = |tally: &Tally| tally.accepted.min(tally.sent_again).min(tally.in_doubt) >= 100;
    let tally = explore(Fault::None, covered);
    assert!(covered(&tally), "{tally:?}");
}

#[test]
fn breaking_any_rule_delivers_twice() {
    for fault in [
        Fault::ClientIgnoresWindow,
        Fault::ClientIgnoresWithholding,
        Fault::LostRecordTrusted,
        Fault::SpentBeforeSaved,
    ] {
        assert!(explore(fault, |tally| tally.delivered_twice > 0).delivered_twice > 0, "{fault:?}");
    }
}

#[test]
fn slots_are_installed_once_and_only_before_their_epoch() {
    let mut server = Server::new([1; 32]);
    let mut install = |epoch, now| {
        server.store.mark_spent(&[1; 32], SCHEDULE, 3);
        server.store.install(&[1; 32], epoch, full_slots(), server.reading(now)).is_ok()
    };
    assert!(!install(3, BIRTH), "not spent");
    assert!(install(2, BIRTH));
    assert!(!install(2, BIRTH), "already open");
    assert!(!install(1, BIRTH + 30_000), "started");
    assert!(!install(1, BIRTH + 29_000), "started, whatever an older reading says");
}

#[test]
fn clients_are_told_to_pause_until_an_open_epoch_is_theirs() {
    let mut server = Server::new([1; 32]);
    let pause = |server: &mut Server, now| server.store.pause(&[1; 32], server.reading(now));
    assert_eq!(pause(&mut server, BIRTH + 1000), Some(0));
    server.restart(BIRTH + 5000, false);
    assert_eq!(pause(&mut server, BIRTH + 5000), Some(35_000));
    server.clock_error = 2 * DAY as i64;
    assert_eq!(pause(&mut server, BIRTH + 6000), None);
    server.clock_error = 0;
    assert_eq!(pause(&mut server, BIRTH + 30_000), None, "the key was not advanced");
}
