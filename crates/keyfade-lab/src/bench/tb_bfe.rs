//! The time-based Bloom filter KEM, with a default server's tree and failure rate.

use std::time::Instant;

use keyfade_flight::capacity::Capacity;
use keyfade_puncture::Entropy;
use keyfade_puncture::tb_bfe::{PublicKey, SLOT_LEN, SecretKey};

use super::{Benchmark, Measurement};
use crate::Result;
use crate::measure::{median_cpu, process_cpu, resident_bytes};

/// A leaf of the tree, where identities are longest.
const DEEP_EPOCH: u64 = 5_000_000;

pub(super) fn benchmarks() -> Vec<Benchmark> {
    let mut all = vec![
        Benchmark::new("tb-bfe/keygen", keygen),
        Benchmark::new("tb-bfe/next-epoch", next_epoch),
    ];
    for k in [6, 10] {
        let name = |operation| format!("tb-bfe/k{k}/{operation}");
        all.extend([
            Benchmark::new(name("encapsulate"), move || encapsulate(k, 60)),
            Benchmark::new(name("encapsulate-cold"), move || encapsulate_cold(k)),
            Benchmark::new(name("decapsulate"), move || decapsulate(k, 1)),
            Benchmark::new(name("decapsulate-8"), move || decapsulate(k, 8)),
            Benchmark::new(name("slot"), move || slot(k, 1)),
            Benchmark::new(name("slot-2-threads"), move || slot(k, 2)),
        ]);
    }
    all.push(Benchmark::new("tb-bfe/k10/15m-slots", fifteen_million_slots).heavy());
    all
}

fn key(hashes: u8, rate: f64) -> Result<SecretKey> {
    let sizing = Capacity { hashes, rate, ..Capacity::DEFAULT }.sizing()?;
    Ok(SecretKey::generate(sizing.tree, sizing.filter, Entropy::from_os()?))
}

fn default_key(hashes: u8) -> Result<SecretKey> {
    key(hashes, Capacity::DEFAULT.rate)
}

fn keygen() -> Result<Measurement> {
    let cpu = median_cpu(30, || default_key(6))?;
    Ok(Measurement::of(cpu, default_key(6)?.public_key().to_bytes().len()))
}

/// Taking an epoch out of the key and encoding the rest, as a server does for every epoch.
fn next_epoch() -> Result<Measurement> {
    let mut key = default_key(6)?;
    let cpu = median_cpu(100, || {
        Ok((key.take_epoch(key.next_epoch(), Entropy::from_os()?)?, key.to_bytes()))
    })?;
    Ok(Measurement::of(cpu, key.to_bytes().as_ref().len()))
}

fn encapsulate(hashes: u8, runs: usize) -> Result<Measurement> {
    let public = default_key(hashes)?.public_key().clone();
    public.precompute();
    let cpu = median_cpu(runs, || Ok(public.encapsulate(DEEP_EPOCH, Entropy::from_os()?)?))?;
    Ok(Measurement::of(cpu, public.encapsulate(DEEP_EPOCH, Entropy::from_os()?)?.0.len()))
}

fn encapsulate_cold(hashes: u8) -> Result<Measurement> {
    let public = default_key(hashes)?.public_key().clone();
    let bytes = public.to_bytes();
    let cpu = median_cpu(30, || {
        Ok(PublicKey::from_bytes(&bytes)?.encapsulate(DEEP_EPOCH, Entropy::from_os()?)?)
    })?;
    Ok(Measurement::of(cpu, public.ciphertext_len()))
}

/// The cost of each ciphertext, when `together` of them are given at once.
pub(crate) fn decapsulate(hashes: u8, together: usize) -> Result<Measurement> {
    // Few enough that the filter is all but sure to have a slot for each.
    const RUNS: usize = 120;
    let mut key = default_key(hashes)?;
    let mut epoch = key.take_epoch(DEEP_EPOCH, Entropy::from_os()?)?.open(Entropy::from_os()?)?;
    let encapsulate = |_| Ok(key.public_key().encapsulate(DEEP_EPOCH, Entropy::from_os()?)?);
    let (flights, sent): (Vec<_>, Vec<_>) = (0..RUNS).map(encapsulate).collect::<Result<_>>()?;
    let flights = Vec::from_iter(flights.iter().map(Vec::as_slice));
    let mut batches = flights.chunks(together).zip(sent.chunks(together));
    let cpu = median_cpu(RUNS / together, || {
        let (flights, sent) = batches.next().ok_or("the flights ran out")?;
        let opened: Vec<_> =
            epoch.decapsulate_each(flights).into_iter().collect::<std::result::Result<_, _>>()?;
        Ok((opened == sent).then_some(()).ok_or("decapsulation gave another secret")?)
    })?;
    Ok(Measurement::of(cpu / together as u32, key.public_key().ciphertext_len()))
}

/// A whole epoch's derivation, its own table included, divided by its slots.
fn slot(hashes: u8, threads: usize) -> Result<Measurement> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;
    let mut key = default_key(hashes)?;
    key.public_key().precompute();
    let count = key.public_key().filter().slots();
    let (epoch, entropy) = (key.take_epoch(0, Entropy::from_os()?)?, Entropy::from_os()?);
    let (cpu_start, wall_start) = (process_cpu(), Instant::now());
    let _slots = pool.install(|| epoch.open(entropy))?;
    let (cpu, wall) = ((process_cpu() - cpu_start) / count, Some(wall_start.elapsed() / count));
    Ok(Measurement { wall, ..Measurement::of(cpu, SLOT_LEN) })
}

/// One epoch for 2^20 connections, on all cores. The bytes are the whole process's.
fn fifteen_million_slots() -> Result<Measurement> {
    let mut key = key(10, f64::from(1 << 20) / Capacity::DEFAULT.epoch.as_secs_f64())?;
    let (cpu_start, wall_start) = (process_cpu(), Instant::now());
    let _slots = key.take_epoch(0, Entropy::from_os()?)?.open(Entropy::from_os()?)?;
    let (cpu, wall) = (process_cpu() - cpu_start, Some(wall_start.elapsed()));
    Ok(Measurement { cpu, wall, bytes: Some(resident_bytes()?) })
}
