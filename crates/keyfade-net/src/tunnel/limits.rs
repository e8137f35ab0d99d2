//! How many connections a terminator holds, so that neither descriptors nor memory run out.

use std::time::Duration;

use keyfade_core::hosts::ConnectionLimit;
use keyfade_vault::platform;
use rustix::process::{Resource, getrlimit};
use tokio::sync::{Semaphore, SemaphorePermit};

/// Descriptors that stay free for the keeper, the store, listeners and monitoring.
const RESERVED: u64 = 96;
const MAX_HANDSHAKES: u64 = 16_384;
/// The most memory that a handshake or a busy connection usually takes.
const BYTES_EACH: u64 = 96 << 10;
const BETWEEN_LOOKS_FOR_ROOM: Duration = Duration::from_millis(2);

#[derive(Debug)]
pub(super) struct Limits {
    /// TCP connections that have no upstream yet. Each takes one descriptor.
    pub(super) handshakes: ConnectionLimit,
    max_handshakes: usize,
    /// Connections that have one. Each takes up to two.
    sessions: Semaphore,
    pub(super) max_sessions: usize,
}

impl Limits {
    pub(super) fn of_this_process() -> Self {
        Self::new(
            getrlimit(Resource::Nofile).current.unwrap_or(u32::MAX.into()),
            platform::memory_limit(),
        )
    }

    fn new(descriptors: u64, memory: u64) -> Self {
        let (free, affordable) = (descriptors - RESERVED.min(descriptors / 2), memory / BYTES_EACH);
        let max_handshakes = (free / 4).min(affordable / 4).clamp(2, MAX_HANDSHAKES) as usize;
        let max_sessions = ((free - free / 4) / 2).min(affordable / 2).max(1) as usize;
        let (handshakes, sessions) =
            (ConnectionLimit::new(max_handshakes), Semaphore::new(max_sessions));
        Self { handshakes, max_handshakes, sessions, max_sessions }
    }

    /// Past half of the limit, a host that has its share would be closed on, with its flight in doubt. So
    /// while the server itself `is_behind`, and not its clients, that half is the limit for all.
    pub(super) async fn room_for_handshake(&self, is_behind: impl Fn() -> bool) {
        let is_full = |taken| {
            taken >= self.max_handshakes || (taken >= self.max_handshakes / 2 && is_behind())
        };
        while is_full(self.handshakes.taken()) {
            tokio::time::sleep(BETWEEN_LOOKS_FOR_ROOM).await;
        }
    }

    pub(super) fn begin_session(&self) -> Option<SemaphorePermit<'_>> {
        self.sessions.try_acquire().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connections_fit_both_the_descriptors_and_the_memory() {
        let limits = |descriptors, memory| {
            let Limits { max_handshakes, max_sessions, .. } = Limits::new(descriptors, memory);
            (max_handshakes, max_sessions)
        };
        assert_eq!(limits(1024, 1 << 40), (232, 348));
        assert_eq!(limits(64, 1 << 40), (8, 12));
        assert_eq!(limits(1 << 20, 96 << 20), (256, 512));
    }
}
