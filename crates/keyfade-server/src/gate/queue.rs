//! The flights that a server is deciding.

use tokio::sync::Semaphore;

/// At about a millisecond each, a longer queue would cost more than the round trip that it saves.
const WAITING_PER_CORE: usize = 64;

/// Limits the flights that wait for a core, and those that have one.
#[derive(Debug)]
pub(super) struct Queue {
    pub(super) waiting: Semaphore,
    pub(super) cores: Semaphore,
    pub(super) length: usize,
}

impl Queue {
    pub(super) fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let length = WAITING_PER_CORE * cores;
        Self { waiting: Semaphore::new(length), cores: Semaphore::new(cores), length }
    }
}
