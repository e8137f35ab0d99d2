//! The benchmarks. All go through the public interface, from bytes to bytes.

pub(crate) mod accept;
pub(crate) mod bfe;
mod files;
pub(crate) mod groups;
mod identity;
mod idle;
mod ntru;
pub(crate) mod pfse;
mod rosters;
mod stores;
pub(crate) mod tb_bfe;
pub(crate) mod tls;

use std::time::Duration;

use keyfade_curve::{G1, G2, bare_pairing};
pub use stores::on_redis;

use crate::Result;
use crate::measure::{median, median_cpu};

/// The unit that every other time is compared with.
const FLOOR: &str = "floor/pairing";

/// Neighbours on a shared machine slow everything by a third for seconds at a time. So each benchmark
/// runs this often, spread over the whole run, with the floor measured in between.
const ROUNDS: usize = 5;
/// A row is the median of this many rounds: those whose floors were nearest the whole run's.
const COMPARABLE_ROUNDS: usize = 3;

/// The cost of one operation.
#[derive(Clone, Copy, Debug, Default)]
pub struct Measurement {
    pub cpu: Duration,
    /// Where waiting or several threads are the point.
    pub wall: Option<Duration>,
    pub bytes: Option<u64>,
}

pub struct Benchmark {
    pub name: String,
    /// It takes minutes or gigabytes.
    pub heavy: bool,
    run: Box<dyn Fn() -> Result<Measurement>>,
}

impl Benchmark {
    fn new(name: impl Into<String>, run: impl Fn() -> Result<Measurement> + 'static) -> Self {
        Self { name: name.into(), heavy: false, run: Box::new(run) }
    }

    fn heavy(self) -> Self {
        Self { heavy: true, ..self }
    }
}

impl std::fmt::Debug for Benchmark {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

impl Measurement {
    fn of(cpu: Duration, bytes: usize) -> Self {
        Self { cpu, wall: None, bytes: Some(bytes as u64) }
    }
}

/// Every benchmark, the floor first.
pub fn all() -> Vec<Benchmark> {
    let mut all = vec![Benchmark::new(FLOOR, floor)];
    all.extend(tb_bfe::benchmarks());
    all.extend(bfe::benchmarks());
    all.extend(accept::benchmarks());
    all.extend(tls::benchmarks());
    all.extend(idle::benchmarks());
    all.extend(stores::benchmarks());
    all.extend(pfse::benchmarks());
    all.extend(files::benchmarks());
    all.extend(ntru::benchmarks());
    all.extend(identity::benchmarks());
    all.extend(groups::benchmarks());
    all.extend(rosters::benchmarks());
    all
}

/// Measures the floor and then `benchmarks`. `progress` hears the steps done, and their number.
pub fn run(
    benchmarks: &[Benchmark],
    mut progress: impl FnMut(usize, usize),
) -> Result<Vec<(&str, Measurement)>> {
    let others = || benchmarks.iter().filter(|benchmark| benchmark.name != FLOOR);
    let steps: Vec<_> = (0..ROUNDS)
        .flat_map(|round| others().enumerate().filter(move |(_, one)| round == 0 || !one.heavy))
        .collect();
    let (mut floors, mut rounds) = (vec![floor()?.cpu], vec![Vec::new(); others().count()]);
    for (step, &(index, Benchmark { name, run, .. })) in steps.iter().enumerate() {
        progress(step, steps.len());
        rounds[index].push((step, run().map_err(|error| format!("{name} failed: {error}"))?));
        floors.push(floor()?.cpu);
    }

    let typical = median(floors.clone());
    let mut rows = vec![(FLOOR, Measurement { cpu: typical, ..Measurement::default() })];
    for (benchmark, mut rounds) in others().zip(rounds) {
        rounds.sort_by_key(|&(step, _)| {
            floors[step].abs_diff(typical) + floors[step + 1].abs_diff(typical)
        });
        rounds.truncate(COMPARABLE_ROUNDS);
        rounds.sort_by_key(|(_, round)| round.wall.unwrap_or(round.cpu));
        rows.push((&benchmark.name, rounds[rounds.len() / 2].1));
    }
    Ok(rows)
}

pub(crate) fn floor() -> Result<Measurement> {
    let (p, q) = (G1::generator().to_affine(), G2::generator().to_affine());
    let cpu = median_cpu(150, || Ok(bare_pairing(&p, &q)))?;
    Ok(Measurement { cpu, ..Measurement::default() })
}
