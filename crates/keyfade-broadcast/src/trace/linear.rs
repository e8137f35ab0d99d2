//! Tracing `plbe` and `augbe`, by binary search.
//!
//! The decoder's success rate falls from at least eps at index 1 to 0 at index N + 1, and can change
//! between k and k + 1 only if user k is a traitor. The search only chooses whom to test, so no error in
//! its estimates can accuse anybody.

use std::collections::BTreeMap;

use super::confirm::Confirm;
use super::{Interrogation, Outcome, Stop};
use crate::systems::Probe;

/// Rounds of (coalition size, samples for each index) that usually suffice, before those that provably do.
const QUICK_ROUNDS: [(u32, u64); 3] = [(1, 12), (2, 48), (4, 192)];
/// In a quick round, a test gets this many times the samples of an index.
const QUICK_TEST_FACTOR: u64 = 24;

#[derive(Default)]
struct Search {
    /// Successes and tries at each index.
    samples: BTreeMap<u32, (u64, u64)>,
    tests: BTreeMap<u32, Confirm>,
}

pub(super) fn search(interrogation: &mut Interrogation<'_>) -> Result<u32, Stop> {
    let (users, eps) = (
        interrogation.settings.public.parameters().capacity(),
        interrogation.settings.success_rate,
    );
    let thorough = (0..=users.next_power_of_two().ilog2()).map(|doublings| {
        let coalition = 1 << doublings;
        let probes = max_probes(coalition, users) as f64;
        let samples = 32.0 * (f64::from(coalition) / eps).powi(2) * (20.0 * probes).ln();
        (coalition, samples.ceil() as u64, false)
    });
    let quick = QUICK_ROUNDS.map(|(coalition, samples)| (coalition, samples, true));
    let mut search = Search::default();
    for (coalition, samples, is_quick) in quick.into_iter().chain(thorough) {
        interrogation.stop_unless_it_works()?;
        if let Some(traitor) = search.round(interrogation, coalition, samples, is_quick)? {
            return Ok(traitor);
        }
    }
    Err(Stop::With(Outcome::GaveUp))
}

impl Search {
    fn round(
        &mut self,
        interrogation: &mut Interrogation<'_>,
        coalition: u32,
        samples: u64,
        is_quick: bool,
    ) -> Result<Option<u32>, Stop> {
        let users = interrogation.settings.public.parameters().capacity();
        let least_drop = interrogation.settings.success_rate / (2.0 * f64::from(coalition));
        let mut probes_left = max_probes(coalition, users);
        let mut spans = vec![((1, self.rate(interrogation, 1, samples)?), (users + 1, 0.0))];
        while let Some((low @ (first, first_rate), high @ (end, end_rate))) = spans.pop() {
            let has_recipient =
                interrogation.prepared.audience().numbers.range(first..end).next().is_some();
            if !has_recipient || first_rate - end_rate <= least_drop {
                continue;
            }
            if first + 1 == end {
                let test = self.tests.entry(first).or_insert_with(|| interrogation.new_test());
                let queries = if is_quick {
                    QUICK_TEST_FACTOR * samples
                } else {
                    test.budget(least_drop / 2.0)
                };
                if interrogation
                    .advance(test, queries, |shuts_out| Probe::From(first + u32::from(shuts_out)))?
                {
                    return Ok(Some(first));
                }
            } else if probes_left > 0 {
                probes_left -= 1;
                let index = first.midpoint(end);
                let middle @ (_, rate) = (index, self.rate(interrogation, index, samples)?);
                let mut halves = [(low, middle), (middle, high)];
                // The last one pushed, with the larger drop, is visited first.
                if first_rate - rate > rate - end_rate {
                    halves.reverse();
                }
                spans.extend(halves);
            }
        }
        Ok(None)
    }

    fn rate(
        &mut self,
        interrogation: &mut Interrogation<'_>,
        index: u32,
        samples: u64,
    ) -> Result<f64, Stop> {
        let (successes, tries) = self.samples.entry(index).or_default();
        while *tries < samples {
            *successes += u64::from(interrogation.ask(Probe::From(index))?);
            *tries += 1;
        }
        Ok(*successes as f64 / *tries as f64)
    }
}

fn max_probes(coalition: u32, users: u32) -> u64 {
    u64::from(coalition) * u64::from(users.next_power_of_two().ilog2()) + 2
}
