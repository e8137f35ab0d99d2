//! The threads that keep connections going, and what becomes of them at a fork and at exit.

use std::mem::ManuallyDrop;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use keyfade_bindings::{Error, Result};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{oneshot, watch};

/// The longest that an exiting process waits for its connections to close and its caches to be written.
const LONGEST_EXIT: Duration = Duration::from_secs(5);

static BACKGROUNDS: PerProcess<Background> = PerProcess::new();

/// A value for each process in a line of forks. A child never touches its parent's: that has no threads
/// there, may be locked, and shares the parent's sockets.
#[derive(Debug)]
pub(crate) struct PerProcess<T>(OnceLock<Box<Entry<T>>>);

#[derive(Debug)]
struct Entry<T> {
    process: u32,
    value: ManuallyDrop<T>,
    descendants: PerProcess<T>,
}

pub(crate) struct Background {
    pub(crate) runtime: Runtime,
    /// Each receiver is a task that the exit waits for.
    exiting: watch::Sender<bool>,
}

/// Dropping it starts the work that was given to [`Background::finally`].
pub(crate) type Trigger = oneshot::Sender<()>;

impl<T> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self(OnceLock::new())
    }

    pub(crate) fn get(&self) -> Option<&T> {
        let mut entries = std::iter::successors(self.0.get(), |entry| entry.descendants.0.get());
        entries.find(|entry| entry.process == std::process::id()).map(|entry| &*entry.value)
    }

    /// `make` runs under no lock, which a fork could leave held. So it may run more than once.
    pub(crate) fn get_or_make(&self, make: impl FnOnce() -> Result<T>) -> Result<&T> {
        if let Some(value) = self.get() {
            return Ok(value);
        }
        let (process, value) = (std::process::id(), ManuallyDrop::new(make()?));
        let (mut made, mut list) =
            (Some(Box::new(Entry { process, value, descendants: Self::new() })), self);
        loop {
            let entry = list.0.get_or_init(|| made.take().expect("it ends this loop"));
            if entry.process == process {
                return Ok(&entry.value);
            }
            list = &entry.descendants;
        }
    }
}

impl<T> Drop for Entry<T> {
    #[allow(unsafe_code)]
    fn drop(&mut self) {
        if self.process == std::process::id() {
            // SAFETY: the value is not used again.
            unsafe { ManuallyDrop::drop(&mut self.value) }
        }
    }
}

impl Background {
    #[allow(unsafe_code)]
    pub(crate) fn get() -> Result<&'static Self> {
        BACKGROUNDS.get_or_make(|| {
            let runtime = Builder::new_multi_thread()
                .worker_threads(2)
                .thread_name("keyfade")
                .enable_all()
                .build();
            // SAFETY: the function does not unwind, and the libraries are never unloaded before the exit.
            unsafe { libc::atexit(finish_work) };
            Ok(Self { runtime: runtime.map_err(Error::other)?, exiting: Default::default() })
        })
    }

    /// Runs `work` once the trigger is dropped, or else when the process exits.
    pub(crate) fn finally(&self, work: impl Future<Output = ()> + Send + 'static) -> Trigger {
        let ((trigger, dropped), mut exiting) = (oneshot::channel(), self.exiting.subscribe());
        self.runtime.spawn(async move {
            tokio::select! {
                _ = dropped => {}
                _ = exiting.wait_for(|&is_exiting| is_exiting) => {}
            }
            work.await;
            drop(exiting);
        });
        trigger
    }
}

/// A kernel goes on sending for a TCP socket after its process has gone, but nothing does for QUIC.
extern "C" fn finish_work() {
    let Some(Background { exiting, .. }) = BACKGROUNDS.get() else { return };
    if !exiting.send_replace(true) {
        // This thread's local variables are gone, so it cannot enter the runtime.
        let start = Instant::now();
        while exiting.receiver_count() > 0 && start.elapsed() < LONGEST_EXIT {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
