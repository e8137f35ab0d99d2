//! A cluster's keeper, which fills Redis and announces its keys there.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use keyfade_core::time::WallTime;
use keyfade_core::{hash, lock};
use keyfade_flight::admission::KeyDigest;
use keyfade_flight::catalog::Catalog;
use keyfade_flight::cluster::{Announcement, Block, Salt, ShardReport, Watch};
use keyfade_flight::keeper::{Placement, Spent};
use keyfade_flight::schedule_clock::{ScheduleClock, ScheduleTime};
use keyfade_vault::{Clock, files, platform};

use super::catalog_file;
use super::link::{BETWEEN_SURVEYS, Link, Trouble};
use crate::directory::Settings;
use crate::error::{Error, entropy};
use crate::keeper::KeeperThread;
use crate::local::LocalStore;
use crate::metrics::ScheduleMetrics;
use crate::redis::{Address, Fault};
use crate::slots::SlotArray;
use crate::store::EpochSink;
use crate::store_key::StoreKey;
use crate::worker::Worker;

/// For how long a keeper that has stopped keeps any other out.
const LEASE: Duration = Duration::from_secs(5);
const RIVAL: &str = "another keeper is running for this cluster; stop one of them, and if its \
                     directory was copied, restart the other once with the new-key option";

/// Where the keeper stores its [`Watch`].
const SHARD_RECORD: &str = "shards";

/// Opens each epoch for a cluster's servers, until dropped.
#[derive(Debug)]
pub struct ClusterKeeper {
    keeper: KeeperThread,
    _announcer: Worker,
    sink: Arc<RedisSink>,
    _lock: File,
}

#[derive(Debug)]
struct RedisSink {
    link: Link,
    key: StoreKey,
    /// The lease holder's name. It is the same for each run in one directory and boot, so that a
    /// restart need not wait for the lease. The directory's lock keeps such runs apart.
    name: [u8; 16],
    clock: Clock,
    schedule_clock: Mutex<ScheduleClock>,
    /// Absent until there is a catalog to announce.
    sealed: Mutex<Option<Sealed>>,
    settled: Mutex<(KeyDigest, u64)>,
    /// Absent until there is a key.
    watch: Mutex<Option<Watch>>,
    /// The watch's file. Its lock is held for a whole visit, so that visits are taken in in order.
    watch_file: Mutex<PathBuf>,
    trouble: Mutex<Trouble>,
}

/// A catalog, and its bytes with their tag.
type Sealed = (Arc<Catalog>, Arc<[u8]>);

impl ClusterKeeper {
    /// `lock` is from `lock_for_serving`. This blocks until servers can hear of the key.
    pub fn start(settings: Settings, lock: File, address: Address) -> Result<Self, Error> {
        let sizing = settings.sizing;
        Settings::check_memory(u64::from(sizing.filter.slots()) * sizing.scheme.slot_len() as u64)?;
        let (stored, reading) = (settings.load()?, settings.clock.read());
        let floor = settings.floor(stored.as_ref());
        let schedule_clock =
            ScheduleClock::start(reading, floor, None, settings.overrides.trust_clock);
        let key = StoreKey::open_or_create(&settings.directory, entropy()?)?;
        let inode =
            lock.metadata().map(|status| [status.dev(), status.ino()].map(u64::to_be_bytes));
        let name = match (platform::boot_id(), inode) {
            (Some(boot), Ok(inode)) => hash::short("keeper-name", &[&boot, inode.as_flattened()]),
            _ => *entropy()?.draw(),
        };
        let sink = Arc::new(RedisSink {
            link: Link::new(address, &key)?,
            key,
            name,
            clock: settings.clock.clone(),
            schedule_clock: Mutex::new(schedule_clock),
            sealed: Mutex::default(),
            settled: Mutex::default(),
            watch: Mutex::default(),
            watch_file: Mutex::new(settings.directory.join(SHARD_RECORD)),
            trouble: Mutex::default(),
        });
        sink.take_lease()?;
        let announcer = sink.clone();
        let announcer = Worker::repeat("keyfade-announcer", BETWEEN_SURVEYS, move || {
            announcer.report();
            BETWEEN_SURVEYS
        })?;

        let timing = stored.as_ref().map_or(sizing.timing, |state| state.schedule.timing);
        LocalStore::leave_to_cluster(&settings.directory, timing.retention)?;
        let key = settings.begin_key(stored)?.finish(&settings, || sink.time().now)?;
        // The first visit shows whether the key can be kept.
        sink.watch_key(key.state.key.public_key().id())?;
        let _ = sink.visit();
        let keeper = KeeperThread::start(settings, key, Placement::Cluster, sink.clone())?;
        keeper.wait_for_key()?;
        sink.report();
        Ok(Self { keeper, _announcer: announcer, sink, _lock: lock })
    }

    pub fn metrics(&self) -> ScheduleMetrics {
        let progress = self.keeper.progress();
        let lag = self.sink.time().now.since(progress.ready_until);
        ScheduleMetrics::new(self.catalog().ends().into(), lag, Some(progress))
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        lock(&self.sink.sealed).clone().expect("a keeper publishes as it starts").0
    }

    /// What keeps it from serving its cluster, if anything.
    pub fn trouble(&self) -> Option<String> {
        lock(&self.sink.trouble).0.clone()
    }
}

impl RedisSink {
    /// Tries for one lease term. In that time a crashed keeper's lease expires, but a running keeper
    /// renews its own, and this fails.
    fn take_lease(&self) -> Result<(), Error> {
        for _ in 0..=LEASE.as_millis() / BETWEEN_SURVEYS.as_millis() + 1 {
            if let (_, Some(fault @ Fault::Refused(_))) = self.link.survey([0; 32], 0, None) {
                return Err(fault.into());
            }
            if self.announce()? {
                return Ok(());
            }
            std::thread::sleep(BETWEEN_SURVEYS);
        }
        Err(Error::Local(RIVAL.into()))
    }

    /// Starts a watch for `key`, unless there is one.
    fn watch_key(&self, key: &KeyDigest) -> Result<(), Error> {
        let path = lock(&self.watch_file);
        if lock(&self.watch).as_ref().is_none_or(|watch| watch.key() != key) {
            let file = path.exists().then(|| files::read(&path, 2 * Watch::LEN)).transpose()?;
            *lock(&self.watch) = Some(Watch::new(*key, file.as_ref().map(|it| &it[..])));
        }
        Ok(())
    }

    /// Surveys the shards for the watch. Returns those that answered, and what failed.
    fn visit(&self) -> (Vec<ShardReport>, Option<Error>) {
        let path = lock(&self.watch_file);
        let save = || {
            let Some(bytes) = lock(&self.watch).as_ref().and_then(Watch::unsaved) else {
                return Ok(());
            };
            files::replace(&path, &bytes)?;
            lock(&self.watch).iter_mut().for_each(|watch| watch.saved(&bytes));
            Ok::<_, Error>(())
        };
        let (announced, now) = (save(), self.time().now);
        let visit = lock(&self.watch).as_ref().and_then(|watch| watch.visit(now));
        let (shards, fault) = self.link.survey([0; 32], 0, visit);
        let now = self.time().now;
        if let Some((watch, visit)) = lock(&self.watch).as_mut().zip(visit) {
            watch.observe(visit, &shards, now);
        }
        let saved = announced.and_then(|()| save());
        (shards, fault.map(Error::from).or(saved.err()))
    }

    fn report(&self) {
        let (shards, fault) = self.visit();
        let now = self.time().now;
        let catalog = lock(&self.sealed).clone().map(|(catalog, _)| catalog);
        let (key, settled) = *lock(&self.settled);
        let behind = (catalog.as_ref())
            .is_some_and(|it| key == *it.key.id() && settled < it.schedule.first_ahead(now));
        let tolerated = catalog.map_or(Duration::MAX, |it| it.schedule.timing.grace);
        let skewed = shards.iter().any(|shard| shard.state.now.abs_diff(now) > tolerated);
        let problem = match (self.announce().map_err(Error::from), fault) {
            (Ok(false), _) => Some(RIVAL.into()),
            (_, Some(fault)) | (Err(fault), _) => Some(fault.to_string()),
            _ if skewed => Some("the keeper's and Redis's clocks differ; synchronise them".into()),
            _ => behind.then(|| "the keeper is behind its schedule".into()),
        };
        lock(&self.trouble).report(problem);
    }

    fn announce(&self) -> Result<bool, Fault> {
        let (name, (key, settled)) = (self.name, *lock(&self.settled));
        let sealed = lock(&self.sealed).clone().map(|(_, sealed)| sealed);
        self.link.call(async move |redis| {
            let announcement = sealed.as_deref().and_then(|sealed| {
                Some((Announcement { digest: *sealed.last_chunk()?, key, settled }, sealed))
            });
            redis.announce(&name, LEASE, announcement).await
        })
    }
}

impl EpochSink for RedisSink {
    fn time(&self) -> ScheduleTime {
        lock(&self.schedule_clock).advance(self.clock.read())
    }

    fn sweep(&self, now: WallTime) -> Result<(), Error> {
        let Some((catalog, _)) = lock(&self.sealed).clone() else { return Ok(()) };
        let (key, settled) = *lock(&self.settled);
        match key == *catalog.key.id() {
            true => Ok(self.key.advance_to(catalog.first_needed_step(now, settled))?),
            false => Ok(()),
        }
    }

    /// Tries each block once. A node that fails costs only its own blocks.
    fn install(&self, catalog: &Catalog, epoch: u64, slots: SlotArray) -> Result<bool, Error> {
        let (key, schedule, filter) = (*catalog.key.id(), catalog.schedule, catalog.key.filter());
        let (salt, len): (Salt, _) =
            (*entropy()?.draw(), filter.slots() / u32::from(filter.blocks()));
        let Some(cipher) = self.key.cipher(catalog.step_of(epoch), &key, &salt) else {
            return Ok(false);
        };
        self.watch_key(&key)?;
        let (_, fault) = self.visit();
        let mut numbered = slots.numbered();
        let install = |number| {
            let mut sealed = Vec::new();
            cipher.seal(numbered.by_ref().take(len as usize), &mut sealed);
            let block = Block { key, schedule, epoch, number, len };
            let destination = lock(&self.watch).as_ref().and_then(|it| it.destination(&block));
            let Some(destination) = destination else { return Ok(false) };
            self.link
                .call(async move |redis| redis.install(block, destination, &salt, &sealed).await)
        };
        let outcomes: Vec<_> = (0..filter.blocks().into()).map(install).collect();
        let is_whole = outcomes.into_iter().try_fold(true, |all, it| it.map(|it| it && all))?;
        fault.filter(|_| !is_whole).map_or(Ok(is_whole), Err)
    }

    fn unusable_key(&self) -> Option<(KeyDigest, &'static str)> {
        let lost = lock(&self.watch).as_ref().filter(|it| it.needs_new_key()).map(|it| *it.key());
        lost.map(|key| (key, "Redis lost its data or a clock moved while the keeper was away"))
    }

    fn mark_spent(&self, spent: &Spent) {
        *lock(&self.settled) = (*spent.catalog.key.id(), spent.settled);
    }

    fn publish(&self, catalog: &Catalog) -> Result<(), Error> {
        let sealed = catalog_file::seal(&self.key, catalog);
        *lock(&self.sealed) = Some((Arc::new(catalog.clone()), sealed.into()));
        Ok(())
    }
}
