//! Threads that work in the background.

use std::io;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rayon::ThreadPoolBuilder;

use crate::error::Error;

/// Repeats a step until dropped.
#[derive(Debug)]
pub(crate) struct Worker(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl Worker {
    /// Each step says how long to wait before the next.
    pub(crate) fn repeat(
        name: &str,
        mut wait: Duration,
        mut step: impl FnMut() -> Duration + Send + 'static,
    ) -> Result<Self, Error> {
        let (stop, stopped) = mpsc::channel();
        let thread = spawn(name, move || {
            while stopped.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                wait = step();
            }
        })?;
        Ok(Self(Some((stop, thread))))
    }
}

impl Drop for Worker {
    // The thread is joined, so that it writes nothing after the state directory is unlocked.
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

pub(crate) fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>, Error> {
    let failed = |cause| Error::System("start a thread", cause);
    // A caller that has a pool of its own may be a forked child, whose shared pool has no threads.
    let own_pool = rayon::current_thread_index().map(|_| ThreadPoolBuilder::new().build());
    let own_pool = own_pool.transpose().map_err(io::Error::other).map_err(failed)?;
    let run = move || match own_pool {
        Some(pool) => pool.install(work),
        None => work(),
    };
    thread::Builder::new().name(name.into()).spawn(run).map_err(failed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_keeps_off_the_shared_pool_if_its_parent_does() {
        let in_a_pool = || spawn("test", rayon::current_thread_index).unwrap().join().unwrap();
        assert_eq!(in_a_pool(), None);
        assert!(ThreadPoolBuilder::new().build().unwrap().install(in_a_pool).is_some());
    }
}
