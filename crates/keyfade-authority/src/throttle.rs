//! A limit on how many refusals reach the log.
//!
//! It never keeps a request from being checked. Secrets have 256 bits, so guessing needs no limit,
//! and one would lock out every member who shares an address with the guesser.

use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::time::Duration;

use keyfade_identity::Identity;

/// A source gets this many refusals logged at once, and then one for each `RECOVERY`.
const BURST: u32 = 10;
const RECOVERY: Duration = Duration::from_secs(6);
/// Sources share counters under a secret hash, so that memory is fixed.
const COUNTERS: usize = 1 << 16;

/// Times are read from a clock that never steps.
#[derive(Debug)]
pub(crate) struct Throttle {
    hasher: RandomState,
    /// When each counter will be back at zero.
    clear_at: Vec<Duration>,
}

/// Whom a refusal counts against.
#[derive(Hash)]
pub(crate) enum Source<'a> {
    Host(IpAddr),
    Member(&'a Identity),
}

impl Throttle {
    pub(crate) fn new() -> Self {
        Self { hasher: RandomState::new(), clear_at: vec![Duration::ZERO; COUNTERS] }
    }

    /// Counts a refusal, unless its source is over the limit.
    pub(crate) fn admit(&mut self, source: &Source<'_>, now: Duration) -> bool {
        let clear_at = &mut self.clear_at[self.hasher.hash_one(source) as usize % COUNTERS];
        let is_within_limit = *clear_at <= now + RECOVERY * (BURST - 1);
        if is_within_limit {
            *clear_at = now.max(*clear_at) + RECOVERY;
        }
        is_within_limit
    }
}

impl Source<'_> {
    /// All addresses of an IPv6 /64 count as one host.
    pub(crate) fn address(peer: IpAddr) -> Self {
        Self::Host(keyfade_core::hosts::host_address(peer))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_network_gets_a_burst_and_then_a_trickle() {
        let (mut throttle, start) = (Throttle::new(), Duration::from_secs(1000));
        let host = |number: u16| Source::address([0x2001, 0xdb8, 0, 0, 0, 0, 0, number].into());
        assert!((0..10).all(|number| throttle.admit(&host(number), start)));
        assert!(!throttle.admit(&host(99), start + RECOVERY / 2));
        assert!(throttle.admit(&host(99), start + RECOVERY));
        assert!(!throttle.admit(&host(0), start + RECOVERY));
        // Any one other address shares the counter with probability 2^-16.
        assert!(
            (1..4).any(|last| throttle.admit(&Source::address([192, 0, 2, last].into()), start))
        );
    }
}
