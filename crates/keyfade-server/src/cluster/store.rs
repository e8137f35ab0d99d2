//! Redis as the slot store of one server, which itself holds no slot and no puncturable key.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;
use keyfade_core::time::BootTime;
use keyfade_core::{lock, with_wiped_stack};
use keyfade_flight::admission::{Findings, Flight, StoreFailed};
use keyfade_flight::cluster::{Announcement, ClaimReport, Follower, PendingClaim};
use keyfade_flight::status::Status;
use keyfade_vault::Clock;
use tokio::sync::watch;
use tokio::time::timeout;

use super::catalog_file;
use super::link::{BETWEEN_SURVEYS, Link, Trouble};
use crate::error::Error;
use crate::key_ring::{Endpoints, KeyRing};
use crate::redis::{Address, Fault};
use crate::store::SlotStore;
use crate::store_key::{OVERHEAD, StoreKey};
use crate::worker::Worker;

/// Flights stay in doubt until a survey has found a restarted node.
const WHILE_UNREACHABLE: Duration = Duration::from_millis(25);
const SURVEY_LIMIT: Duration = Duration::from_secs(5);
const RESTORED: &str =
    "if the keeper's directory was restored, have the keeper make a new directory for each server";
const AHEAD: &str = "Redis's clock is over an hour ahead of this machine's; synchronise them";

#[derive(Debug)]
pub(crate) struct RedisStore {
    directory: PathBuf,
    keys: KeyRing,
    store_key: StoreKey,
    link: Link,
    clock: Clock,
    follower: Mutex<Follower>,
    /// The status at the last survey, and when that was.
    status: watch::Sender<(Status, BootTime)>,
    trouble: Mutex<Trouble>,
}

impl RedisStore {
    /// Also returns the thread that surveys the store.
    pub(crate) fn start(
        directory: PathBuf,
        endpoints: Endpoints,
        address: Address,
        clock: Clock,
    ) -> Result<(Arc<Self>, Worker), Error> {
        let (store_key, catalog) = catalog_file::read_directory(&directory)?;
        let reading = clock.read();
        let status = Status { now: reading.wall, fill: 1.0, ..Status::default() };
        let store = Arc::new(Self {
            keys: KeyRing::new(catalog, endpoints),
            link: Link::new(address, &store_key)?,
            directory,
            store_key,
            clock,
            follower: Mutex::default(),
            status: watch::Sender::new((status, reading.boot)),
            trouble: Mutex::default(),
        });
        store.survey(true)?;
        store.keys.publish().or_else(Error::unless_disk_is_full)?;
        let shared = store.clone();
        let thread = Worker::repeat("keyfade-follower", BETWEEN_SURVEYS, move || {
            match shared.survey(false) {
                Ok(true) => BETWEEN_SURVEYS,
                _ => WHILE_UNREACHABLE,
            }
        })?;
        Ok((store, thread))
    }

    /// Asks every shard how it is doing, and returns false if one is out of reach. This fails only when
    /// `starting`, if the store is unfit.
    fn survey(&self, starting: bool) -> Result<bool, Fault> {
        let surveyed = self.keys.catalog();
        let epoch = surveyed.schedule.pick(self.status().now);
        let (mut shards, mut fault) = self.link.survey(*surveyed.key.id(), epoch, None);
        let (reading, is_reached) =
            (self.clock.read(), !matches!(fault, Some(Fault::Unreachable(_))));
        lock(&self.follower).observe(&shards, reading.boot);
        if Follower::drop_unbelievable(&mut shards, reading.wall) {
            fault.get_or_insert(Fault::Unreachable(AHEAD.into()));
        }
        if let (true, Some(refused @ Fault::Refused(_))) = (starting, &fault) {
            return Err(refused.clone());
        }
        let announcement = shards.iter().find_map(|shard| shard.announcement);
        let heard = announcement.map_or(Ok(()), |announcement| self.hear(announcement));
        let (catalog, follower) = (self.keys.catalog(), lock(&self.follower).clone());
        if catalog.key.id() != surveyed.key.id() {
            return self.survey(starting);
        }

        let now =
            shards.iter().map(|shard| shard.state.now).min().unwrap_or_else(|| self.status().now);
        let status = follower.status(&catalog, (&shards, fault.is_none()), epoch, now);
        self.status.send_replace((status, reading.boot));
        let erased = self.store_key.advance_to(follower.first_needed_step(&catalog, now));

        let lacks_step = catalog.step_of(catalog.schedule.pick(now)) < self.store_key.step();
        let problem = if let Some(fault) = fault {
            Some(fault.to_string())
        } else if let Err(error) = heard.and(erased.map_err(Error::from)) {
            Some(error.to_string())
        } else if lacks_step {
            Some(format!(
                "this server's store key has advanced past the keeper's epochs; {RESTORED}"
            ))
        } else {
            let has_keeper = shards.iter().any(|shard| shard.has_keeper);
            (!has_keeper).then(|| "no keeper is running for this cluster; start one".into())
        };
        lock(&self.trouble).report(problem);
        Ok(is_reached)
    }

    fn hear(&self, announcement: Announcement) -> Result<(), Error> {
        let mut written = Ok(());
        if lock(&self.follower).needs_catalog(&announcement) {
            let sealed = self.link.call(async |redis| redis.catalog().await)?;
            let catalog = catalog_file::open(&self.store_key, &sealed).map_err(Error::Catalog)?;
            let known = self.keys.catalog();
            if known.supersedes(&catalog) {
                let message = format!("the keeper has an older key than this server; {RESTORED}");
                return Err(Error::Local(message));
            } else if *known != catalog {
                written = self.keys.set_catalog(catalog);
                written = written.and(catalog_file::write(&self.directory, &sealed));
            }
        }
        lock(&self.follower).hear(announcement);
        written
    }

    /// The claim, and the request that puts it to its shard.
    fn prepare(
        &self,
        flight: &Flight,
    ) -> (PendingClaim, impl Future<Output = Result<ClaimReport, Fault>> + use<>) {
        let (catalog, first_step) = (self.keys.catalog(), self.store_key.step());
        let now = self.clock.read().boot;
        let claim = lock(&self.follower).prepare_claim(flight, &catalog, first_step, now);
        let (redis, block, handling) = (self.link.redis.clone(), claim.block, claim.handling);
        let (tag, slots) = (*flight.request().tag, flight.request().slots.to_vec());
        let sealed_len = flight.key().scheme().slot_len() + OVERHEAD;
        (claim, async move { redis.claim(block, &tag, &slots, sealed_len, handling).await })
    }

    fn findings(
        &self,
        claim: PendingClaim,
        report: Result<ClaimReport, Fault>,
    ) -> Result<Findings, StoreFailed> {
        let unseal = |salt: &_, number, sealed: &_| {
            let cipher = self.store_key.cipher(claim.step, &claim.block.key, salt)?;
            with_wiped_stack(|| cipher.open(number, sealed))
        };
        claim.findings(report.map_err(|_| StoreFailed)?, self.clock.read(), unseal)
    }
}

impl SlotStore for RedisStore {
    fn keys(&self) -> &KeyRing {
        &self.keys
    }

    fn status(&self) -> Status {
        let (status, at) = *self.status.borrow();
        Status { now: status.now + self.clock.read().boot.since(at), ..status }
    }

    fn claim(&self, flight: &Flight) -> Result<Findings, StoreFailed> {
        let (claim, request) = self.prepare(flight);
        let limit = flight.schedule().timing.longest_hold();
        let report = self.link.call(async move |_| timeout(limit, request).await);
        self.findings(claim, report.map_err(|_| StoreFailed)?)
    }

    fn claim_async(
        self: Arc<Self>,
        flight: Arc<Flight>,
    ) -> BoxFuture<'static, Result<Findings, StoreFailed>> {
        let limit = flight.schedule().timing.longest_hold();
        // A node that stalls may still have its data, so the flight waits for it.
        let hold = async move {
            loop {
                let (mut surveys, (claim, request)) =
                    (self.status.subscribe(), self.prepare(&flight));
                match request.await {
                    Err(Fault::Silent(_)) => drop(surveys.changed().await),
                    report => return self.findings(claim, report),
                }
            }
        };
        Box::pin(async move { timeout(limit, hold).await.unwrap_or(Err(StoreFailed)) })
    }

    fn next_survey(&self) -> Option<BoxFuture<'static, ()>> {
        let mut surveys = self.status.subscribe();
        // There are no more surveys once a successor has the directory.
        Some(Box::pin(async move { drop(timeout(SURVEY_LIMIT, surveys.changed()).await) }))
    }

    fn trouble(&self) -> Option<String> {
        lock(&self.trouble).0.clone()
    }
}

/// Fails if a server could not start from `directory` with this Redis. It needs no lock.
pub fn check_store(directory: &Path, address: Address) -> Result<(), Error> {
    catalog_file::check_server_directory(directory)?;
    let (store_key, _) = catalog_file::read_directory(directory)?;
    match Link::new(address, &store_key)?.survey([0; 32], 0, None) {
        (_, Some(fault @ Fault::Refused(_))) => Err(fault.into()),
        _ => Ok(()),
    }
}
