//! Which interval suits a stream of read-once files (Green and Miers, section IX-B).
//!
//! Long intervals collect many punctures, which slow decryption. Short ones give nearly every
//! message a node of its own, which must be derived and stored.

use std::collections::HashSet;
use std::time::Duration;

use keyfade_core::Entropy;
use keyfade_curve::{G1, Scalar};
use keyfade_puncture::TimeTree;
use keyfade_vault::KeyDirectory;

use crate::Result;
use crate::bench::pfse;
use crate::measure::median_cpu;

const INTERVALS: [u64; 10] = [1, 10, 60, 600, 3600, 6 * 3600, DAY, 7 * DAY, 30 * DAY, 365 * DAY];
const DAY: u64 = 86_400;
/// Enough that the mean is steady to a few percent.
const MESSAGES: u32 = 20_000;
/// A stored node without its b_j, and each of those.
const NODE_BYTES: f64 = 621.0;
const POINT_BYTES: f64 = 96.0;

#[derive(Clone, Copy, Debug)]
pub struct FileLoad {
    /// Messages a second.
    pub rate: f64,
    pub window: Duration,
    pub max_tags: u8,
}

/// The mean cost of reading and forgetting one message, with one length of interval.
#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    pub interval: Duration,
    pub decrypt: Duration,
    pub puncture: Duration,
    pub derive: Duration,
    /// Loading the key and storing it again.
    pub store: Duration,
    pub key_bytes: u64,
}

impl Candidate {
    pub fn total(&self) -> Duration {
        self.decrypt + self.puncture + self.derive + self.store
    }
}

/// In seconds of CPU time.
struct Costs {
    decrypt: f64,
    each_puncture: f64,
    puncture: f64,
    puncture_bytes: f64,
    multiplication: f64,
    stored_byte: f64,
}

/// Simulates Poisson arrivals for each interval up to the window.
pub fn files(load: FileLoad) -> Result<Vec<Candidate>> {
    let costs = measure(load.max_tags + 1)?;
    let intervals = INTERVALS.into_iter().filter(|&seconds| seconds <= load.window.as_secs());
    intervals.map(|seconds| simulate(load, seconds, &costs)).collect()
}

fn measure(d: u8) -> Result<Costs> {
    let [none, hundred] =
        [pfse::decrypt(d, 0)?, pfse::decrypt(d, 100)?].map(|row| row.cpu.as_secs_f64());
    let puncture = pfse::puncture(d)?;
    let scalar = Scalar::random(&mut Entropy::from_os()?);
    let (directory, key) = (tempfile::tempdir()?, vec![0; 4 << 20]);
    KeyDirectory::create(&directory, &key)?;
    let store = median_cpu(5, || Ok(KeyDirectory::open(&directory)?.replace(&key)?))?;
    Ok(Costs {
        decrypt: none,
        each_puncture: (hundred - none).max(0.0) / 100.0,
        puncture: puncture.cpu.as_secs_f64(),
        puncture_bytes: puncture.bytes.unwrap_or_default() as f64,
        multiplication: median_cpu(50, || Ok(G1::generator() * scalar))?.as_secs_f64(),
        stored_byte: store.as_secs_f64() / key.len() as f64,
    })
}

fn simulate(load: FileLoad, seconds: u64, costs: &Costs) -> Result<Candidate> {
    let tree = TimeTree::with_epochs(keyfade_file::HORIZON / seconds)?;
    // The same arrivals for every candidate.
    let mut random = Entropy::from_seed(&[0; 32]);
    let (mut clock, mut split) = (0.0, HashSet::new());
    let (mut multiplications, mut node_bytes) = (0.0, 0.0);
    for _ in 0..MESSAGES {
        let uniform = (u32::from_be_bytes(*random.draw()) as f64 + 1.0) / 2f64.powi(32);
        clock -= uniform.ln() / load.rate;
        let path = tree.path((clock / seconds as f64) as u64 % tree.epochs())?;
        // Every inner node on the way to the message's interval is split once.
        for level in (0..=path.len()).filter(|&level| level < tree.depth().into()) {
            if split.insert(path[..level].to_vec()) {
                let open_levels = f64::from(tree.depth()) - level as f64 - 1.0;
                // Each child randomises a0, its b_j, and a1, which costs about double.
                multiplications += f64::from(tree.arity()) * (3.0 + open_levels);
                node_bytes += f64::from(tree.arity()) * (NODE_BYTES + open_levels * POINT_BYTES)
                    - (open_levels + 1.0) * POINT_BYTES;
            }
        }
    }
    let messages = f64::from(MESSAGES);
    let kept = load.rate * (load.window.as_secs_f64() + seconds as f64 / 2.0);
    let key_bytes = kept * (costs.puncture_bytes + node_bytes / messages);
    // A Poisson arrival finds, on average, half an interval's messages before it.
    let earlier = load.rate * seconds as f64 / 2.0;
    let time =
        |seconds: f64| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::from_secs(1 << 60));
    Ok(Candidate {
        interval: Duration::from_secs(seconds),
        decrypt: time(costs.decrypt + earlier * costs.each_puncture),
        puncture: time(costs.puncture),
        derive: time(multiplications / messages * costs.multiplication),
        store: time(key_bytes * costs.stored_byte),
        key_bytes: key_bytes as u64,
    })
}
