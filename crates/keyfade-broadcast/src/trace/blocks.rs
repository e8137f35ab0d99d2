//! Tracing Zhandry's systems: one test for each copy and block whose special user is a recipient.

use std::collections::{BTreeMap, BTreeSet};

use super::{Interrogation, Outcome, Stop};
use crate::systems::Probe;
use crate::systems::zhandry::Zhandry;

/// Enough for a perfect decoder under most shares of the bound.
const FIRST_PASS: u64 = 160;

pub(super) fn search(interrogation: &mut Interrogation<'_>) -> Result<u32, Stop> {
    let settings = interrogation.settings;
    let master = settings.master.expect("a tracer for these schemes is made only with the key");
    let (system, master) = (Zhandry::of(master.parameters()), &master.secrets());
    let gap =
        settings.success_rate / (2.0 * f64::from(system.blocks) * f64::from(system.block_len));
    let mut tests = BTreeMap::new();
    let mut tried = BTreeSet::new();
    // Each pass gives the tests twice the queries, and reaches twice as many copies. So a weak decoder
    // need not wait for every copy's first pass, nor a perfect one for long tests.
    for doublings in 0..48 {
        interrogation.stop_unless_it_works()?;
        let wanted =
            system.copies.min(u64::from(system.block_len).saturating_mul(2 << doublings.min(30)));
        let (mut has_more, earlier, mut fresh) =
            (wanted < system.copies, Vec::from_iter(tried.clone()), Vec::new());
        // A header shows its copy, so the copies must be as random as those of real headers.
        while (tried.len() as u64) < wanted {
            let copy = u64::from_be_bytes(*interrogation.entropy.draw()) % system.copies;
            fresh.extend(tried.insert(copy).then_some(copy));
        }
        for copy in fresh.into_iter().chain(earlier) {
            for block in 0..system.blocks {
                let suspect = system.special_user(master, copy, block);
                if !interrogation.is_recipient(suspect) {
                    continue;
                }
                let test = tests.entry((copy, block)).or_insert_with(|| interrogation.new_test());
                let budget = test.budget(gap);
                has_more |= FIRST_PASS << doublings < budget;
                let probe = |inclusive| Probe::Special { master, copy, block, inclusive };
                if interrogation.advance(test, budget.min(FIRST_PASS << doublings), probe)? {
                    return Ok(suspect);
                }
            }
        }
        if !has_more {
            break;
        }
    }
    Err(Stop::With(Outcome::GaveUp))
}
