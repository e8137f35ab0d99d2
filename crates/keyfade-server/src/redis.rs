//! The shards of [`keyfade_flight::cluster`] in Redis or Valkey. Each shard is a hash tag, and each
//! atomic step is a Lua script.

mod address;
mod fault;
mod node;
mod routes;

use std::sync::LazyLock;
use std::time::Duration;

pub use address::Address;
use data_encoding::HEXLOWER;
use keyfade_core::time::{WallTime, millis};
use keyfade_flight::admission::{Handling, KeyDigest, Tag};
use keyfade_flight::cluster::{
    Announcement, Block, ClaimReport, Incarnation, SHARDS, Salt, ShardReport, ShardState,
    SlotCount, Visit,
};
use redis::{FromRedisValue, InfoDict, Script, ScriptInvocation};

pub use self::fault::Fault;
use self::node::TIMEOUT;
use self::routes::Routes;

/// The shards' hash tags, one in each sixteenth of Redis Cluster's hash slots. Consecutive shards are
/// far apart, so that they fall on different nodes.
const HASH_TAGS: [u8; SHARDS] = [10, 12, 11, 13, 61, 63, 60, 62, 3, 1, 2, 0, 43, 41, 42, 40];

macro_rules! script {
    ($file:literal) => {
        LazyLock::new(|| Script::new(concat!(include_str!("redis/shard.lua"), include_str!($file))))
    };
}
static CLAIM: LazyLock<Script> = script!("redis/claim.lua");
static INSTALL: LazyLock<Script> = script!("redis/install.lua");
static SURVEY: LazyLock<Script> = script!("redis/survey.lua");
static ANNOUNCE: LazyLock<Script> = script!("redis/announce.lua");

/// A [`ShardState`] as `shard.lua` gives it.
type State = (u64, u64, Incarnation, Option<Vec<u8>>);

/// One cluster's share of a Redis. Call [`Self::survey`] first, and then several times a second.
#[derive(Debug)]
pub struct Redis {
    prefix: String,
    routes: Routes,
}

impl Redis {
    pub fn new(address: Address, cluster_id: &[u8]) -> Self {
        let prefix = format!("keyfade:1:{}", HEXLOWER.encode(cluster_id));
        Self { prefix, routes: Routes::new(address) }
    }

    /// Finds and checks the nodes, and looks at `epoch` and the next in every shard. Only the keeper
    /// leaves a `visit`.
    pub async fn survey(
        &self,
        key: &KeyDigest,
        epoch: u64,
        visit: Option<Visit>,
    ) -> Vec<Result<ShardReport, Fault>> {
        type Digest = Option<[u8; 32]>;
        type Answer = (State, Vec<u32>, Vec<u32>, bool, Digest, Digest, Option<u64>);
        let fill = |shard, call: &mut ScriptInvocation<'_>| {
            call.key(self.shard_key(shard));
            call.key(self.epoch_key(shard, key, epoch)).key(self.epoch_key(shard, key, epoch + 1));
            call.arg(visit.map(|it| [&it.key[..], &it.time.as_millis().to_be_bytes()].concat()));
        };
        let read = |number, (state, first, second, has_keeper, digest, key, settled): Answer| {
            let count = |counts: Vec<_>| {
                let [installed, live] = counts.try_into().unwrap_or_default();
                SlotCount { installed, live }
            };
            let announcement =
                (|| Some(Announcement { digest: digest?, key: key?, settled: settled? }))();
            let (state, slots) = (read_state(state), [first, second].map(count));
            ShardReport { number, state, slots, has_keeper, announcement }
        };
        let answers = self.routes.survey(&SURVEY, fill).await.into_iter().zip(0..);
        answers.map(|(answer, number)| answer.map(|answer| read(number, answer))).collect()
    }

    /// Carries out `handling`, if the flight's epoch has started and its tag is not recorded.
    ///
    /// This has no time limit, because only the answer can tell what became of the flight.
    pub async fn claim(
        &self,
        block: Block,
        tag: &Tag,
        slots: &[u32],
        sealed_len: usize,
        handling: Handling,
    ) -> Result<ClaimReport, Fault> {
        let handling = match handling {
            Handling::Accept => "accept",
            Handling::Erase => "erase",
            Handling::Record => "record",
        };
        let offsets: Vec<_> = slots.iter().map(|number| (number - 1) % block.len).collect();
        let (state, salt, replayed, position, slot): (_, _, _, usize, Option<Vec<u8>>) = self
            .run_on_block(&CLAIM, block, Duration::MAX, |call| {
                call.arg(&tag[..]).arg(block.schedule.start_of(block.epoch).as_millis());
                call.arg(sealed_len).arg(handling).arg(offsets);
            })
            .await?;
        Ok(ClaimReport {
            state: read_state(state),
            salt,
            replayed,
            slot: slots.get(position).copied().zip(slot),
        })
    }

    /// False if [`Block::install_deadline`] has passed on the shard's clock, the block is there already,
    /// or the shard is not in the incarnation `destination`.
    pub async fn install(
        &self,
        block: Block,
        destination: Incarnation,
        salt: &Salt,
        sealed: &[u8],
    ) -> Result<bool, Fault> {
        let deadline = block.install_deadline().as_millis();
        self.run_on_block(&INSTALL, block, TIMEOUT, |call| {
            call.arg(&salt[..]).arg(deadline).arg(block.schedule.close_of(block.epoch).as_millis());
            call.arg(millis(block.schedule.timing.retention)).arg(block.len).arg(sealed);
            call.arg(&destination[..]);
        })
        .await
    }

    /// Takes or renews the keeper's lease for `term`, and stores its announcement and catalog. False if
    /// another keeper holds the lease.
    pub async fn announce(
        &self,
        keeper: &[u8],
        term: Duration,
        announcement: Option<(Announcement, &[u8])>,
    ) -> Result<bool, Fault> {
        const NEEDS_CATALOG: u8 = 2;
        let announce = |with_catalog: bool| {
            self.run::<u8>(&ANNOUNCE, 0, TIMEOUT, move |call| {
                call.arg(keeper).arg(millis(term));
                if let Some((Announcement { digest, key, settled }, catalog)) = announcement {
                    call.arg(&digest[..]).arg(&key[..]).arg(settled);
                    call.arg(with_catalog.then_some(catalog));
                }
            })
        };
        Ok(match announce(false).await? {
            NEEDS_CATALOG => announce(true).await? == 1,
            answer => answer == 1,
        })
    }

    /// The catalog that the keeper last announced, or nothing.
    pub async fn catalog(&self) -> Result<Vec<u8>, Fault> {
        let command = redis::cmd("HGET").arg(self.shard_key(0)).arg("catalog").to_owned();
        self.routes.node(0)?.query(&command).await
    }

    /// The CPU time of all nodes together, in seconds. For benchmarks.
    pub async fn cpu_seconds(&self) -> Result<f64, Fault> {
        let mut by_node = std::collections::HashMap::new();
        for node in (0..SHARDS).map(|shard| self.routes.node(shard)) {
            let node = node?;
            let info: InfoDict = node.query(redis::cmd("INFO").arg("cpu")).await?;
            let spent = ["used_cpu_sys", "used_cpu_user"].map(|name| info.get::<f64>(name));
            by_node.insert(node.location, spent.iter().flatten().sum::<f64>());
        }
        Ok(by_node.values().sum())
    }

    async fn run_on_block<T: FromRedisValue>(
        &self,
        script: &Script,
        block: Block,
        limit: Duration,
        fill: impl FnOnce(&mut ScriptInvocation<'_>),
    ) -> Result<T, Fault> {
        let shard = block.shard();
        let epoch = self.epoch_key(shard, &block.key, block.epoch);
        self.run(script, shard, limit, |call| {
            fill(call.key(&epoch).key(format!("{epoch}:{}", block.number)).arg(block.number));
        })
        .await
    }

    async fn run<T: FromRedisValue>(
        &self,
        script: &Script,
        shard: usize,
        limit: Duration,
        fill: impl FnOnce(&mut ScriptInvocation<'_>),
    ) -> Result<T, Fault> {
        let node = self.routes.node(shard)?;
        let answer = node.run(script, limit, |call| fill(call.key(self.shard_key(shard)))).await;
        answer.map_err(|error| Fault::from_error(&node.location, &error))
    }

    fn shard_key(&self, shard: usize) -> String {
        format!("{}:{{{}}}", self.prefix, HASH_TAGS[shard])
    }

    fn epoch_key(&self, shard: usize, key: &KeyDigest, epoch: u64) -> String {
        format!("{}:{}:{epoch}", self.shard_key(shard), HEXLOWER.encode(&key[..16]))
    }
}

fn read_state((now, age, incarnation, visit): State) -> ShardState {
    let visit = visit.and_then(|bytes| {
        let (key, time) = bytes.split_first_chunk()?;
        Some(Visit {
            key: *key,
            time: WallTime::from_millis(u64::from_be_bytes(time.try_into().ok()?)),
        })
    });
    ShardState {
        now: WallTime::from_millis(now),
        age: Duration::from_millis(age),
        incarnation,
        visit,
    }
}
