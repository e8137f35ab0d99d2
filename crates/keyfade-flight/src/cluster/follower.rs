//! What one server of a cluster knows about its keeper.

use std::time::Duration;

use keyfade_core::time::{BootTime, HOUR, WallTime};

use super::claim::PendingClaim;
use super::{Announcement, Incarnation, SHARDS, ShardReport, ShardState, Visit, install_deadline};
use crate::admission::Flight;
use crate::catalog::Catalog;
use crate::early_data::Reason;
use crate::status::{DRAINED, Status};

/// Follows the keeper's announcements. Each method takes the catalog that the server holds.
#[derive(Clone, Debug, Default)]
pub struct Follower {
    /// The last announcement whose catalog the server has.
    heard: Option<Announcement>,
    sightings: [Option<Sighting>; SHARDS],
}

/// Since when a server has seen a shard's incarnation, and the keeper's last visit to it. Redis has no
/// monotonic clock, so the server's own tells how old they are at least.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sighting {
    pub(super) incarnation: Incarnation,
    pub(super) since: BootTime,
    pub(super) visit: Option<Visit>,
    pub(super) visit_since: BootTime,
}

impl Follower {
    /// Drops the reports whose clocks cannot be believed, and says whether there were any.
    pub fn drop_unbelievable(shards: &mut Vec<ShardReport>, wall: WallTime) -> bool {
        shards.extract_if(.., |shard| !is_believable(shard.state.now, wall)).count() > 0
    }

    /// Takes a survey in. `now` is from after its answers came.
    pub fn observe(&mut self, shards: &[ShardReport], now: BootTime) {
        for &ShardReport { number, state: ShardState { incarnation, visit, .. }, .. } in shards {
            let known = self.sightings[number].filter(|known| known.incarnation == incarnation);
            self.sightings[number] = Some(Sighting {
                incarnation,
                since: known.map_or(now, |known| known.since),
                visit,
                visit_since: known.filter(|it| it.visit == visit).map_or(now, |it| it.visit_since),
            });
        }
    }

    /// Whether the announced catalog must be fetched before [`Self::hear`].
    pub fn needs_catalog(&self, announcement: &Announcement) -> bool {
        self.heard.is_none_or(|heard| heard.digest != announcement.digest)
    }

    /// Takes an announcement in, unless its catalog is [older](Catalog::supersedes) than the server's.
    pub fn hear(&mut self, announcement: Announcement) {
        self.heard = Some(announcement);
    }

    /// Call it before the shard is asked. `first_step` is the store key's first step that is not erased.
    pub fn prepare_claim(
        &self,
        flight: &Flight,
        catalog: &Catalog,
        first_step: u64,
        now: BootTime,
    ) -> PendingClaim {
        let request = flight.request();
        let (is_retired, step) = (request.key != catalog.key.id(), catalog.step_of(request.epoch));
        let declining = (is_retired.then_some(Reason::KeyRetired))
            .or((step < first_step).then_some(Reason::EpochClosed));
        let is_settled = is_retired || request.epoch < self.settled(catalog);
        PendingClaim::new(flight, step, declining, is_settled, (&self.sightings, now))
    }

    /// The first step of the store key that is still needed. No clock can move this past an epoch
    /// that the keeper has yet to open.
    pub fn first_needed_step(&self, catalog: &Catalog, now: WallTime) -> u64 {
        catalog.first_needed_step(now, self.settled(catalog))
    }

    /// What the shards' reports on `epoch` and the next mean for clients.
    pub fn status(
        &self,
        catalog: &Catalog,
        (shards, all_answered): (&[ShardReport], bool),
        epoch: u64,
        now: WallTime,
    ) -> Status {
        let (schedule, total) = (catalog.schedule, f64::from(catalog.key.filter().slots()));
        let settled = self.settled(catalog);
        let counts = |ahead: usize| shards.iter().map(move |shard| shard.slots[ahead]);
        let fill = 1.0 - counts(0).map(|count| f64::from(count.live)).sum::<f64>() / total;
        let lacks_blocks = |ahead: usize| {
            let installed: f64 = counts(ahead).map(|count| f64::from(count.installed)).sum();
            epoch + (ahead as u64) < settled && installed < total
        };

        let youngest = shards.iter().map(|shard| shard.state.age).min().unwrap_or_default();
        let until_complete = match lacks_blocks(0) || lacks_blocks(1) {
            true => schedule.timing.retention.saturating_sub(youngest),
            false => Duration::ZERO,
        };
        let first = if lacks_blocks(0) { install_deadline(schedule, 0) } else { schedule.start };
        let next = schedule.start_of(epoch + 1) + schedule.timing.lag;
        let usable_from = if fill > DRAINED { first.max(next) } else { first };
        let is_predictable = all_answered && settled >= schedule.first_ahead(now);
        Status {
            now,
            pause: is_predictable.then(|| until_complete.max(usable_from.since(now))),
            fill,
            lag: now.since(schedule.start_of(settled)),
            lacks_slots: lacks_blocks(0) || epoch >= settled,
            lacks_record: !until_complete.is_zero(),
        }
    }

    fn settled(&self, catalog: &Catalog) -> u64 {
        self.heard.filter(|heard| heard.key == *catalog.key.id()).map_or(0, |heard| heard.settled)
    }
}

/// A store whose clock is further ahead could have the store key erased for years to come.
pub(super) fn is_believable(store_time: WallTime, wall: WallTime) -> bool {
    store_time <= wall + HOUR
}
