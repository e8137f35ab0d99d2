//! Turning a shard's report on a flight into findings.

use std::time::Duration;

use keyfade_core::time::WallTime;
use zeroize::Zeroizing;

use super::{Block, Salt, follower};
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
}

/// What a shard knew of a flight, before it erased the flight's slots.
#[derive(Debug, PartialEq, Eq)]
pub struct ClaimReport {
    pub now: WallTime,
    /// The incarnation is at least this old.
    pub age: Duration,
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
    ) -> Self {
        let (request, filter) = (flight.request(), flight.key().filter());
        let len = filter.slots() / u32::from(filter.blocks());
        let (key, schedule, number) =
            (*request.key, flight.schedule(), (request.slots[0] - 1) / len);
        let block = Block { key, schedule, epoch: request.epoch, number, len };
        let declining = declining.or(request.declining);
        let handling = Request { declining, ..request }.handling();
        Self { block, step, handling, declining, is_settled }
    }

    /// `wall` is this machine's clock, and `unseal` decrypts a slot with its block's salt.
    pub fn findings(
        &self,
        report: ClaimReport,
        wall: WallTime,
        unseal: impl FnOnce(&Salt, u32, &[u8]) -> Option<Zeroizing<Vec<u8>>>,
    ) -> Result<Findings, StoreFailed> {
        let ClaimReport { now, age, salt, replayed, slot } = report;
        if !follower::is_believable(now, wall) {
            return Err(StoreFailed);
        }
        let (Block { schedule, epoch, .. }, is_installed) = (self.block, salt.is_some());
        let history = History {
            // An earlier incarnation may have accepted the flight, until its client has given up.
            record_complete: is_installed || age >= schedule.timing.retention,
            replayed,
            key_is_ours: true,
            epoch_started: now >= schedule.start_of(epoch),
            epoch_spent: is_installed || (self.is_settled && now >= self.block.install_deadline()),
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
}
