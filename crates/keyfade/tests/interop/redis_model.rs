//! Holds the simulator's model of Redis against the real scripts, on a server whose clock we set.

#[path = "../../../keyfade-server/tests/simulator/dice.rs"]
mod dice;
#[path = "../../../keyfade-server/tests/simulator/redis_model.rs"]
mod model;

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use keyfade_core::time::WallTime;
use keyfade_flight::admission::Handling::{Accept, Erase, Record};
use keyfade_flight::cluster::{Announcement, Block, Incarnation, SHARDS, ShardState, Visit};
use keyfade_flight::schedule::{Schedule, Timing};
use keyfade_server::redis::{Address, Redis};

use self::dice::Dice;
use self::model::Model;
use super::redis::Node;
use super::*;

const START: WallTime = WallTime::from_millis(1_900_000_000_000);
/// libfaketime reads multiples of this exactly, and they often fall right on a deadline.
const TICK: Duration = Duration::from_millis(125);
const KEY: [u8; 32] = [7; 32];
const SLOT_LEN: usize = 3;
const BLOCK_LEN: u32 = 4;
/// Debian's Redis does not start under libfaketime, and Valkey does.
const FAKE_TIME: &str = "env LD_PRELOAD=/usr/$LIB/faketime/libfaketime.so.1 TZ=UTC \
    FAKETIME_TIMESTAMP_FILE=time FAKETIME_NO_CACHE=1 FAKETIME_DONT_FAKE_MONOTONIC=1";

fn stop_clock_at(scratch: &Scratch, time: WallTime) {
    let text = jiff::Timestamp::try_from(SystemTime::from(time))
        .unwrap()
        .strftime("%F %T%.3f\n")
        .to_string();
    fs::write(scratch.path("next-time"), text).unwrap();
    fs::rename(scratch.path("next-time"), scratch.path("time")).unwrap();
}

/// Each shard's latest incarnation, as Redis and as the model name it.
#[derive(Default)]
struct Names([[Incarnation; 2]; SHARDS]);

impl Names {
    /// Both must start a new incarnation at the same time.
    fn translate(&mut self, shard: usize, real: &mut ShardState, modelled: &ShardState) {
        let latest = [real.incarnation, modelled.incarnation];
        let [real_before, modelled_before] = std::mem::replace(&mut self.0[shard], latest);
        assert_eq!(real_before == latest[0], modelled_before == latest[1]);
        real.incarnation = modelled.incarnation;
    }
}

#[tokio::test]
async fn the_model_answers_as_the_real_scripts_do() {
    let (scratch, mut dice, mut now) = (Scratch::new(), Dice::new(0), START);
    stop_clock_at(&scratch, now);
    let program = format!("{FAKE_TIME} {}", setting("VALKEY"));
    let mut node = Node::run(&scratch, &program, fixed_port(), "");
    let connect = |node: &Node| Redis::new(Address::parse(&node.url()).unwrap(), b"model");
    let (mut redis, mut model, mut dump) = (connect(&node), Model::default(), Model::default());
    let timing = Timing::new(Duration::from_secs(4), Duration::from_secs(2)).unwrap();
    let (schedule, mut seen) = (Schedule { start: START, timing }, BTreeSet::new());
    model.set_clock(now);

    let (mut must_survey, mut names) = (true, Names::default());
    for step in 0..3000 {
        let epoch = (schedule.first_ahead(now) + 1).saturating_sub(dice.below_any(&[3, 3, 6]));
        let block =
            Block { key: KEY, schedule, epoch, number: dice.pick(&[0, 1, 16]), len: BLOCK_LEN };
        match if std::mem::take(&mut must_survey) { 0 } else { dice.below(200) } {
            0..10 => {
                let visit = dice.one_in(3).then_some(Visit { key: KEY, time: now + TICK });
                for (shard, real) in redis.survey(&KEY, epoch, visit).await.into_iter().enumerate()
                {
                    let (mut real, expected) =
                        (real.unwrap(), model.survey(shard, &KEY, epoch, visit));
                    names.translate(shard, &mut real.state, &expected.state);
                    assert_eq!(real, expected, "{step}");
                }
                assert_eq!(redis.catalog().await.unwrap(), model.catalog(), "{step}");
            }
            10..50 => {
                let salt = *dice.entropy().draw();
                let sealed = *dice.entropy().draw::<{ SLOT_LEN * BLOCK_LEN as usize }>();
                let [real, modelled] = names.0[block.shard()];
                let expected = model.install(block, modelled, &salt, &sealed);
                assert_eq!(
                    redis.install(block, real, &salt, &sealed).await,
                    Ok(expected),
                    "{step}"
                );
                seen.insert(format!("install {expected}"));
            }
            50..150 => {
                let tag = [dice.below(3) as u8; 32];
                let handling = dice.pick(&[Accept, Accept, Accept, Erase, Record]);
                let slots = [(); 2].map(|()| block.number * BLOCK_LEN + 1 + dice.below(4) as u32);
                let expected = model.claim(block, &tag, &slots, handling);
                let found = [expected.salt.is_some(), expected.replayed, expected.slot.is_some()];
                let mut real = redis.claim(block, &tag, &slots, SLOT_LEN, handling).await.unwrap();
                names.translate(block.shard(), &mut real.state, &expected.state);
                assert_eq!(real, expected, "{step}");
                seen.insert(format!("claim {found:?}"));
            }
            150..160 => {
                let (keeper, term) = ([dice.below(2) as u8], Duration::from_secs(2));
                let digest = [dice.below(3) as u8; 32];
                let announcement = Announcement { digest, key: KEY, settled: epoch };
                let announced = (!dice.one_in(4)).then_some((announcement, &digest[..5]));
                let expected = model.announce(&keeper, term, announced);
                assert_eq!(redis.announce(&keeper, term, announced).await, Ok(expected), "{step}");
                seen.insert(format!("announce {expected}"));
            }
            choice @ 160..198 => {
                now = match choice {
                    160 => now - TICK * dice.below_any(&[40, 400]) as u32,
                    161 => now + TICK * dice.below(560) as u32,
                    _ => now + TICK * dice.below_any(&[4, 16]) as u32,
                };
                stop_clock_at(&scratch, now);
                model.set_clock(now);
                // Redis deletes an expired key at a time of its choosing, unless it is scanned.
                node.ask(&scratch, "scan 0 count 100000");
            }
            198 if dice.one_in(2) => {
                node.ask(&scratch, "save");
                dump = model.clone();
            }
            198 => {
                // A real clock never gives two incarnations the same microsecond.
                now = now + TICK;
                stop_clock_at(&scratch, now);
                model.set_clock(now);
                node.ask(&scratch, "flushall");
                model.flush();
            }
            _ => {
                node.restart();
                eventually("the dump", || node.ask(&scratch, "ping") == "PONG\n");
                model.restart(&dump);
                (redis, must_survey) = (connect(&node), true);
            }
        }
    }
    assert_eq!(seen.len(), 8, "each kind of answer must occur: {seen:?}");
}
