//! Many servers on one shared store, which a single keeper fills.
//!
//! The store's data lies in 16 *shards*. A *block* of slots and the tags of its flights share a
//! shard, so one atomic step claims a flight. Shard 0 also holds the keeper's [`Announcement`].
//!
//! A shard's data counts only within one *incarnation*. Anything that could have lost data starts a
//! new one, which is empty. An installed block therefore has the whole record of its own flights, and
//! only a missing block needs care: see [`PendingClaim`] for the server's part, and [`Watch`] for the
//! keeper's.

mod claim;
mod follower;
mod watch;

use std::time::Duration;

use keyfade_core::time::WallTime;

pub use self::claim::{ClaimReport, PendingClaim};
pub use self::follower::Follower;
pub use self::watch::Watch;
use crate::admission::KeyDigest;
use crate::schedule::Schedule;

pub const SHARDS: usize = 16;

/// Fresh for each derivation of an epoch, since a restored backup derives other slots for it.
pub type Salt = [u8; 16];

/// Names one incarnation of a shard.
pub type Incarnation = [u8; 32];

/// The keeper's schedule time when it last visited a shard, and the key that it kept then.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Visit {
    pub key: KeyDigest,
    pub time: WallTime,
}

/// What every script finds in a shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ShardState {
    /// It never steps back within an incarnation.
    pub now: WallTime,
    /// The incarnation's age by the shard's wall clock, each of whose steps can add half a second.
    pub age: Duration,
    pub incarnation: Incarnation,
    pub visit: Option<Visit>,
}

/// Where a block of slots belongs.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub key: KeyDigest,
    pub schedule: Schedule,
    pub epoch: u64,
    pub number: u32,
    /// How many slots each block has.
    pub len: u32,
}

/// What the keeper last told its servers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Announcement {
    /// This changes with the catalog.
    pub digest: [u8; 32],
    pub key: KeyDigest,
    /// No block of the key's epochs before this one will be installed any more.
    pub settled: u64,
}

/// One shard at one moment, with its slots of two consecutive epochs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShardReport {
    pub number: usize,
    pub state: ShardState,
    pub slots: [SlotCount; 2],
    pub has_keeper: bool,
    pub announcement: Option<Announcement>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SlotCount {
    pub installed: u32,
    pub live: u32,
}

impl Block {
    pub fn shard(&self) -> usize {
        (self.epoch.wrapping_add(self.number.into()) % SHARDS as u64) as usize
    }

    /// From then on a shard refuses the block, however long the network held it back.
    pub fn install_deadline(&self) -> WallTime {
        install_deadline(self.schedule, self.epoch)
    }
}

/// A key's first epoch starts as the key is made, so its blocks have to come later.
fn install_deadline(schedule: Schedule, epoch: u64) -> WallTime {
    schedule.start_of(epoch) + if epoch == 0 { schedule.timing.grace } else { Duration::ZERO }
}
