//! A gate's hold on its state directory: the lock, and the thread that writes there.

use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use keyfade_core::lock;

use crate::error::Error;
use crate::keeper::KeeperThread;

#[derive(Debug)]
pub(super) struct Tenure {
    #[cfg_attr(
        not(feature = "tokio"),
        allow(dead_code, reason = "only a relayed flight needs it")
    )]
    pub(super) directory: PathBuf,
    /// The upkeep is dropped first, so that nothing is written once the directory is unlocked.
    held: Mutex<(Upkeep, Option<File>)>,
}

#[derive(Debug)]
pub(super) enum Upkeep {
    /// The directory's first key is being made.
    Starting(JoinHandle<Result<KeeperThread, Error>>),
    /// That has failed, for this reason.
    Failed(String),
    Keeper(Arc<KeeperThread>),
    /// The keeper runs elsewhere, and this thread follows its announcements.
    #[cfg(feature = "tokio")]
    Follower {
        _thread: crate::worker::Worker,
    },
    Ended,
}

impl Tenure {
    pub(super) fn new(directory: PathBuf, lock: File, upkeep: Upkeep) -> Self {
        Self { directory, held: Mutex::new((upkeep, Some(lock))) }
    }

    pub(super) fn keeper(&self) -> Option<Arc<KeeperThread>> {
        if let Upkeep::Keeper(keeper) = &lock(&self.held).0 { Some(keeper.clone()) } else { None }
    }

    pub(super) fn has_key(&self) -> Result<bool, Error> {
        let upkeep = &mut lock(&self.held).0;
        match upkeep {
            Upkeep::Starting(thread) if thread.is_finished() => {
                upkeep.finish_starting().map(|()| true)
            }
            Upkeep::Starting(_) => Ok(false),
            Upkeep::Failed(why) => Err(Error::Local(why.clone())),
            Upkeep::Keeper(keeper) => Ok(!keeper.is_making_key()),
            _ => Ok(true),
        }
    }

    pub(super) fn wait_for_key(&self) -> Result<(), Error> {
        lock(&self.held).0.finish_starting()?;
        self.keeper().map_or(Ok(()), |keeper| keeper.wait_for_key())
    }

    /// Stops the upkeep, and returns the lock. Flights are still decided while this waits.
    pub(super) fn end(&self) -> Option<File> {
        self.keeper().inspect(|keeper| keeper.stop());
        let (upkeep, lock) = {
            let held = &mut *lock(&self.held);
            held.0.finish_starting().ok()?;
            std::mem::replace(held, (Upkeep::Ended, None))
        };
        drop(upkeep);
        lock
    }
}

impl Upkeep {
    fn finish_starting(&mut self) -> Result<(), Error> {
        let started = match std::mem::replace(self, Self::Ended) {
            Self::Starting(thread) => {
                thread.join().unwrap_or_else(|it| std::panic::resume_unwind(it))
            }
            other => {
                *self = other;
                return Ok(());
            }
        };
        let keeper = started.inspect_err(|error| *self = Self::Failed(error.to_string()))?;
        *self = Self::Keeper(keeper.into());
        Ok(())
    }
}
