//! Limits the slots that one source of flights can erase in an epoch.
//!
//! A flight past its source's budget is cleared like any other, but by recording its tag in place of
//! erasing its slots. So a flood costs a round trip only to clients at the flooder's address.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;

use keyfade_core::hosts::host_address;
use keyfade_core::time::WallTime;

use crate::admission::{Flight, KeyDigest};
use crate::catalog::Catalog;

/// A source may send as many flights as would, alone, make this share of later flights fall back.
const FAILURE_RATE: f64 = 0.01;
/// It may always send this many times the load that the epoch was sized for, since one NAT or balancer
/// may carry all of that.
const HEADROOM: f64 = 1.5;
/// Tags take memory, so after this many in one epoch, flights erase their slots again.
const MAX_SPARED: u32 = 1 << 17;

/// Where a flight came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// The transport has proved this address.
    Address(IpAddr),
    /// The address may be forged, as in a first datagram. All such flights share one budget, so that a
    /// forger cannot spend another host's.
    Unproved,
    /// The caller gave no address, and no budget applies.
    Unknown,
}

/// One server's count of the flights in each open epoch.
#[derive(Debug, Default)]
pub struct Budgets {
    key: KeyDigest,
    epochs: BTreeMap<u64, Spending>,
}

#[derive(Debug, Default)]
struct Spending {
    by_source: HashMap<Source, u32>,
    spared: u32,
}

impl Budgets {
    /// Counts a checked flight, before the store is asked. One past its budget [spares](Flight::spare_slots)
    /// its slots.
    pub fn charge(
        &mut self,
        flight: &mut Flight,
        source: Source,
        catalog: &Catalog,
        now: WallTime,
    ) {
        self.forget_closed(catalog, now);
        let (request, schedule, filter) =
            (flight.request(), catalog.schedule, catalog.key.filter());
        let open = schedule.first_open(now)..=schedule.first_ahead(now);
        let source = match source {
            _ if *request.key != self.key || !open.contains(&request.epoch) => return,
            Source::Unknown => return,
            Source::Address(address) => Source::Address(host_address(address)),
            Source::Unproved => source,
        };
        let spending = self.epochs.entry(request.epoch).or_default();
        // With more sources than slots, the epoch is empty whatever they are charged.
        if spending.by_source.len() > filter.slots() as usize {
            return;
        }
        let spent = spending.by_source.entry(source).or_default();
        if *spent < flights_per_source(catalog) {
            *spent += 1;
        } else if spending.spared < MAX_SPARED {
            spending.spared += 1;
            flight.spare_slots();
        }
    }

    /// Whether QUIC clients must prove their address before their flights are looked at.
    pub fn wants_address_proof(&mut self, catalog: &Catalog, now: WallTime) -> bool {
        self.forget_closed(catalog, now);
        let budget = flights_per_source(catalog);
        let mut in_use = self.epochs.range(catalog.schedule.pick(now)..);
        in_use.any(|(_, spending)| spending.by_source.get(&Source::Unproved) >= Some(&budget))
    }

    fn forget_closed(&mut self, catalog: &Catalog, now: WallTime) {
        if self.key != *catalog.key.id() {
            *self = Self { key: *catalog.key.id(), epochs: BTreeMap::new() };
        }
        let first_open = catalog.schedule.first_open(now);
        self.epochs.retain(|&epoch, _| epoch >= first_open);
    }
}

/// How many flights one source may send in an epoch of the catalog's current key.
pub fn flights_per_source(catalog: &Catalog) -> u32 {
    let filter = catalog.key.filter();
    let hashes = f64::from(filter.hashes());
    let erased_share = FAILURE_RATE.powf(hashes.recip());
    let harmless = -(-erased_share).ln_1p() * f64::from(filter.slots()) / hashes;
    harmless.max(HEADROOM * catalog.rated_flights as f64).ceil() as u32
}
