//! Turning a shard's report on a flight into findings.

use std::time::Duration;

use keyfade_core::time::{BootTime, Reading, WallTime};
use zeroize::Zeroizing;

use super::follower::{self, Sighting};
use super::{Block, Salt, ShardState};
use crate::admission::{Findings, Flight, Handling, History, Request, Slot, StoreFailed};
use crate::early_data::Reason;

/// A claim that is on its way to a shard. It holds what the server knew before it asked, so that a
/// block which the shard lacks is known to be missing for good.
#[derive(Debug)]
pub struct PendingClaim {
    pub block: Block,
    /// The epoch's step of the store key.
    pub step: u64,
    pub handling: Handling,
    declining: Option<Reason>,
    is_settled: bool,
    sighting: Option<Sighting>,
    asked_at: BootTime,
}

/// What a shard knew of a flight, before it erased the flight's slots.
#[derive(Debug, PartialEq, Eq)]
pub struct ClaimReport {
    pub state: ShardState,
    /// The block's salt, if it is installed.
    pub salt: Option<Salt>,
    pub replayed: bool,
    /// The number and sealed bytes of a slot that was live.
    pub slot: Option<(u32, Vec<u8>)>,
}

impl PendingClaim {
    pub(super) fn new(
        flight: &Flight,
        step: u64,
        declining: Option<Reason>,
        is_settled: bool,
        (sightings, asked_at): (&[Option<Sighting>], BootTime),
    ) -> Self {
        let (request, filter) = (flight.request(), flight.key().filter());
        let len = filter.slots() / u32::from(filter.blocks());
        let (key, schedule, number) =
            (*request.key, flight.schedule(), (request.slots[0] - 1) / len);
        let block = Block { key, schedule, epoch: request.epoch, number, len };
        let declining = declining.or(request.declining);
        let handling = Request { declining, ..request }.handling();
        let sighting = sightings[block.shard()];
        Self { block, step, handling, declining, is_settled, sighting, asked_at }
    }

    /// `reading` is from after the report came, and `unseal` decrypts a slot with its block's salt.
    pub fn findings(
        &self,
        report: ClaimReport,
        reading: Reading,
        unseal: impl FnOnce(&Salt, u32, &[u8]) -> Option<Zeroizing<Vec<u8>>>,
    ) -> Result<Findings, StoreFailed> {
        let ClaimReport { state: state @ ShardState { now, .. }, salt, replayed, slot } = report;
        if !follower::is_believable(now, reading.wall) {
            return Err(StoreFailed);
        }
        let (Block { schedule, epoch, .. }, is_installed) = (self.block, salt.is_some());
        let deadline = self.block.install_deadline();
        let is_given_up = self.is_settled || self.keeper_time(&state) >= Some(deadline);
        let history = History {
            covered: if is_installed { Duration::MAX } else { self.covered(&state, reading.boot) },
            replayed,
            key_is_ours: true,
            epoch_started: now >= schedule.start_of(epoch),
            epoch_spent: is_installed || (is_given_up && now >= deadline),
        };
        let slot = match slot.zip(salt) {
            // A slot that does not decrypt releases no data, and this claim holds the tag.
            Some(((number, sealed), salt)) => unseal(&salt, number, &sealed)
                .map(|bytes| Slot { number, bytes })
                .ok_or(Reason::StoreFailed),
            None if now >= schedule.close_of(epoch) => Err(Reason::EpochClosed),
            None if is_installed => Err(Reason::EpochFull),
            None => Err(Reason::EpochSkipped),
        };
        Ok(Findings { history, declining: self.declining, slot })
    }

    /// For how long no other incarnation can have accepted a flight of this missing block.
    fn covered(&self, state: &ShardState, now: BootTime) -> Duration {
        let (schedule, retention) = (self.block.schedule, self.block.schedule.timing.retention);
        let watched = self.sighting(state).map_or(Duration::ZERO, |seen| now.since(seen.since));
        // A server that has just started goes by the shard's own count, with room for its errors.
        let age = if state.age >= 2 * retention { watched.max(retention) } else { watched };
        let has_dropped_tags = state.now >= schedule.close_of(self.block.epoch);
        if has_dropped_tags { age.min(retention) } else { age }
    }

    /// A time that the clock of the keeper who last visited the shard had reached when the shard was asked.
    fn keeper_time(&self, state: &ShardState) -> Option<WallTime> {
        let visit = state.visit.filter(|visit| visit.key == self.block.key)?;
        let seen = self.sighting(state).filter(|seen| seen.visit == state.visit);
        Some(visit.time + seen.map_or(Duration::ZERO, |seen| self.asked_at.since(seen.visit_since)))
    }

    fn sighting(&self, state: &ShardState) -> Option<Sighting> {
        self.sighting.filter(|seen| seen.incarnation == state.incarnation)
    }
}
