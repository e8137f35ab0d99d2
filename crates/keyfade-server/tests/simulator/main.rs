//! At-most-once delivery under a hostile network, wrong clocks, crashes and failing stores.
//!
//! The real client, admission and keeper run on simulated time, with real keys. Each run follows from
//! its seed. Set `SIMULATOR_SEEDS` for more runs, and see `.ci/planted-bugs` for what it must catch.

mod alone;
mod cluster;
mod dice;
mod keeper;
mod machine;
mod network;
mod redis_model;

use std::collections::BTreeSet;

use self::dice::Dice;
use self::network::{Deployment, Faults, Network};

const SEEDS: u64 = 12;

fn simulate<D: Deployment>(expected: &[&str]) {
    let seeds = std::env::var("SIMULATOR_SEEDS").map_or(SEEDS, |seeds| seeds.parse().unwrap());
    let mut seen = BTreeSet::new();
    for (faults, seeds) in [(Faults::Random, seeds), (Faults::AfterAcceptance, seeds / 3)] {
        for seed in 0..seeds {
            println!("{faults:?}, seed {seed}");
            let mut dice = Dice::new(seed);
            seen.extend(Network::new(D::start(&mut dice), faults, dice).run());
        }
    }
    // A run that never reaches a rule would pass whatever that rule did.
    let missed: Vec<_> = expected.iter().filter(|&&verdict| !seen.contains(verdict)).collect();
    assert!(missed.is_empty(), "never saw {missed:?}, only {seen:?}");
}

#[test]
fn a_single_server_delivers_at_most_once() {
    simulate::<alone::Server>(&[
        "Accept",
        "Clear(ClockJumped)",
        "Clear(EpochClosed)",
        "Clear(EpochFull)",
        "Clear(EpochSkipped)",
        "Clear(KeyRetired)",
        "Clear(Negotiation)",
        "Clear(Overloaded)",
        "Clear(OverBudget)",
        "Outdated",
        "Withhold(EpochAhead)",
        "Withhold(RecordLost)",
        "Withhold(Replayed)",
        "Withhold(StoreFailed)",
    ]);
}

#[test]
fn a_cluster_delivers_at_most_once() {
    simulate::<cluster::Cluster>(&[
        "Accept",
        "Clear(EpochClosed)",
        "Clear(EpochFull)",
        "Clear(EpochSkipped)",
        "Clear(KeyRetired)",
        "Clear(OverBudget)",
        "Outdated",
        "Withhold(EpochAhead)",
        "Withhold(RecordLost)",
        "Withhold(Replayed)",
        "Withhold(StoreFailed)",
    ]);
}
