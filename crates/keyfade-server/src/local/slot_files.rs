//! Open epochs on disk, one file each, so that they survive a restart.
//!
//! Flights are decided in memory. No verdict but "withhold" leaves the server until all of the
//! flight's slots are zeros on disk or their file is durably gone, so a restart revives none.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{fs, io};

use data_encoding::HEXLOWER;
use keyfade_core::lock;
use keyfade_core::time::WallTime;
use keyfade_flight::admission::{KeyDigest, Request};
use keyfade_flight::catalog::Catalog;
use keyfade_flight::cluster::Salt;
use keyfade_vault::{Error, files};

use super::epoch_file::EpochFile;
use crate::slots::SlotArray;
use crate::store_key::StoreKey;

const DIRECTORY: &str = "slots";

type Epoch = (KeyDigest, u64);

#[derive(Debug)]
pub struct SlotFiles {
    directory: PathBuf,
    key: StoreKey,
    queue: Mutex<Queue>,
    /// Whoever holds this lock also writes the punctures of all who wait for it.
    disk: Mutex<Disk>,
}

#[derive(Debug, Default)]
struct Queue {
    punctures: Vec<(Epoch, Vec<u32>)>,
    /// How many were ever queued.
    count: u64,
}

#[derive(Debug, Default)]
struct Disk {
    files: HashMap<Epoch, (EpochFile, WallTime)>,
    /// Epochs whose files may lack punctures, and are not yet durably gone.
    stale: HashSet<Epoch>,
    /// How many of the queued punctures have been dealt with.
    done: u64,
}

impl SlotFiles {
    /// Also returns the current key's epochs that an earlier run left open. `spent` is the first
    /// epoch that the secret key still has.
    pub fn open(
        state_directory: &Path,
        key: StoreKey,
        catalog: &Catalog,
        spent: u64,
    ) -> Result<(Self, Vec<(u64, SlotArray)>), Error> {
        let directory = state_directory.join(DIRECTORY);
        files::create_private_dir(&directory)?;
        let this = Self { directory, key, queue: Mutex::default(), disk: Mutex::default() };
        let mut restored = Vec::new();
        let listing =
            fs::read_dir(&this.directory).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        for path in listing.map_err(Error::io("read", &this.directory))?.iter().map(|it| it.path())
        {
            let loaded = EpochFile::load(&path, &this.key, catalog).filter(|&(_, epoch, _)| {
                epoch < spent && path == this.path(&(*catalog.key.id(), epoch))
            });
            match loaded {
                Some((file, epoch, slots)) => {
                    let closes = catalog.schedule.close_of(epoch);
                    lock(&this.disk).files.insert((*catalog.key.id(), epoch), (file, closes));
                    restored.push((epoch, slots));
                }
                None => fs::remove_file(&path).map_err(Error::io("remove", &path))?,
            }
        }
        files::sync(&this.directory)?;
        files::sync(state_directory)?;
        Ok((this, restored))
    }

    /// A run without the file store clears flights whose slots these files still have.
    pub fn remove_all(state_directory: &Path) -> Result<(), Error> {
        files::remove(&state_directory.join(DIRECTORY))
    }

    /// Writes an epoch's file, and keeps it only if `install` takes the slots.
    pub fn add(
        &self,
        catalog: &Catalog,
        epoch: u64,
        slots: SlotArray,
        salt: &Salt,
        install: impl FnOnce(SlotArray) -> bool,
    ) -> Result<bool, Error> {
        let name = (*catalog.key.id(), epoch);
        let path = self.path(&name);
        let Some(cipher) = self.key.cipher(catalog.step_of(epoch), &name.0, salt) else {
            return Ok(false);
        };
        let draft = EpochFile::draft(&self.directory, epoch, salt, &cipher, &slots);
        let draft = draft.map_err(Error::io("write", &path))?;

        let mut disk = lock(&self.disk);
        if !install(slots) {
            return Ok(false);
        }
        // From here a failure leaves the epoch without a file, so its flights are cleared.
        disk.stale.insert(name);
        let file = draft.keep_as(&path).map_err(Error::io("write", &path))?;
        files::sync(&self.directory)?;
        disk.stale.remove(&name);
        disk.files.insert(name, (file, catalog.schedule.close_of(epoch)));
        Ok(true)
    }

    /// Waits until the flight's slots are erased on disk, in one write with all others that wait.
    ///
    /// False means that the epoch has no file, and never will.
    pub fn puncture(&self, flight: Request<'_>) -> Result<bool, Error> {
        let name = (*flight.key, flight.epoch);
        let number = {
            let mut queue = lock(&self.queue);
            queue.punctures.push((name, flight.slots.to_vec()));
            queue.count += 1;
            queue.count
        };
        let mut disk = lock(&self.disk);
        if disk.done < number {
            self.write_queue(&mut disk);
        }
        if disk.stale.contains(&name) {
            self.remove_stale(&mut disk)?;
        }
        Ok(disk.files.contains_key(&name))
    }

    /// Removes the files of closed epochs, and erases the keys to them.
    pub fn sweep(&self, catalog: &Catalog, spent: u64, now: WallTime) -> Result<(), Error> {
        let removed = {
            let disk = &mut *lock(&self.disk);
            let closed = disk.files.extract_if(|_, (_, closes)| *closes <= now);
            disk.stale.extend(closed.map(|(name, _)| name));
            self.remove_stale(disk)
        };
        self.key.advance_to(catalog.first_needed_step(now, spent))?;
        removed
    }

    fn write_queue(&self, disk: &mut Disk) {
        let mut by_epoch = HashMap::<_, Vec<u32>>::new();
        let mut queue = lock(&self.queue);
        for (name, slots) in queue.punctures.drain(..) {
            by_epoch.entry(name).or_default().extend(slots);
        }
        disk.done = queue.count;
        drop(queue);

        for (name, slots) in by_epoch {
            // A sync that has failed cannot be trusted again, even if it then succeeds.
            if let Some(Err(cause)) = disk.files.get(&name).map(|(file, _)| file.erase(&slots)) {
                let error = Error::io("write", &self.path(&name))(cause);
                tracing::error!(
                    epoch = name.1,
                    "cannot write this epoch's file, so its flights fall back: {error}"
                );
                disk.files.remove(&name);
                disk.stale.insert(name);
            }
        }
    }

    fn remove_stale(&self, disk: &mut Disk) -> Result<(), Error> {
        disk.stale.iter().try_for_each(|name| files::remove(&self.path(name)))?;
        disk.stale.clear();
        Ok(())
    }

    fn path(&self, (key, epoch): &Epoch) -> PathBuf {
        self.directory.join(format!("{}-{epoch}", HEXLOWER.encode(&key[..8])))
    }
}
