//! The slot stores under many clients, and what a cluster's keeper and Redis spend on each.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use keyfade_core::lock;
use keyfade_flight::ServerKey;
use keyfade_flight::access::Policy;
use keyfade_flight::admission::{Flight, Offer, Verdict};
use keyfade_flight::budget::Source;
use keyfade_flight::capacity::Capacity;
use keyfade_flight::endpoint::Endpoint;
use keyfade_flight::server_key::KeyFields;
use keyfade_net::Store;
use keyfade_server::cluster::{self, ClusterKeeper};
use keyfade_server::redis::{Address, Redis};
use keyfade_server::{Gate, Overrides, Settings, entropy, lock_for_serving};
use keyfade_vault::Clock;
use rayon::prelude::*;
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

use super::{Benchmark, Measurement};
use crate::Result;
use crate::measure::process_cpu;
use crate::rig::{Rig, exchange};

const CLIENTS: u32 = 64;
const FLIGHTS: u32 = 12 * CLIENTS;
/// Enough to fill two blocks, since blocks need spare slots.
const CLUSTER_FLIGHTS: u32 = 2400;
/// So long that no later epoch is derived during a measurement.
const EPOCH: Duration = Duration::from_secs(90);

pub(super) fn benchmarks() -> Vec<Benchmark> {
    let rows = [("memory", false), ("file", true)].map(|(store, on_disk)| {
        [
            Benchmark::new(format!("store/{store}/handshake-64"), move || handshakes(on_disk)),
            Benchmark::new(format!("store/{store}/admit-64"), move || admissions(on_disk)),
        ]
    });
    rows.into_iter().flatten().collect()
}

/// Rows that use a Redis. They leave a few megabytes there, which expire within three minutes.
pub fn on_redis(address: Address) -> Vec<Benchmark> {
    let other = address.clone();
    vec![
        Benchmark::new("cluster/keeper", move || Ok(cluster_costs(&address)?[0])),
        Benchmark::new("cluster/redis", move || Ok(cluster_costs(&other)?[1])),
    ]
}

/// Whole connections, with their clients and upstream in this process.
fn handshakes(on_disk: bool) -> Result<Measurement> {
    Runtime::new()?.block_on(async {
        let store = if on_disk { Store::file() } else { Store::memory() };
        let rate = 1200.0 / EPOCH.as_secs_f64();
        let rig = Rig::new(false, |builder| builder.rate(rate).epoch(EPOCH).store(store)).await?;
        let client = rig.client(rig.address, true).await?;
        let (started, mut clients) = (Started::now(), JoinSet::new());
        for client in vec![client; CLIENTS as usize] {
            clients.spawn(async move {
                let mut accepted = 0;
                for _ in 0..FLIGHTS / CLIENTS {
                    let outcome = exchange(&client, b"request").await?.early_data;
                    accepted += u32::from(outcome == keyfade_net::EarlyData::Accepted);
                }
                Result::Ok(accepted)
            });
        }
        started.each(clients.join_all().await.into_iter().sum::<Result<_>>()?, FLIGHTS)
    })
}

/// Only the gate's share, where the store counts for most: verify, claim and open.
fn admissions(on_disk: bool) -> Result<Measurement> {
    let state = tempfile::tempdir()?;
    let lock_file = lock_for_serving(state.path())?;
    let gate = Gate::alone(
        settings(state.path(), FLIGHTS)?,
        lock_file.into(),
        vec![(state.path().into(), Endpoint::default())],
        on_disk,
    )?;
    gate.wait_for_key()?;
    let flights = Mutex::new(flights(&gate.keys().key(), FLIGHTS)?);
    let admit_all = || {
        let verdicts = std::iter::from_fn(|| lock(&flights).pop())
            .map(|it| gate.admit_blocking(&it, &Policy::default(), Source::Unknown).verdict());
        verdicts.filter(|&verdict| verdict == Verdict::Accept).count() as u32
    };
    let started = Started::now();
    let accepted = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..CLIENTS).map(|_| scope.spawn(admit_all)).collect();
        threads.into_iter().filter_map(|thread| thread.join().ok()).sum()
    });
    started.each(accepted, FLIGHTS)
}

/// CPU time for each flight of a full epoch: the keeper's, and then Redis's, installing included.
/// Flights come one at a time, so Redis saves nothing by batching.
fn cluster_costs(address: &Address) -> Result<[Measurement; 2]> {
    let (state, runtime) = (tempfile::tempdir()?, Runtime::new()?);
    let [keeper, server] = ["keeper", "server"].map(|name| state.path().join(name));
    let meter = Redis::new(address.clone(), b"bench");
    runtime.block_on(meter.survey(&[0; 32], 0, None));
    let redis_before = runtime.block_on(meter.cpu_seconds())?;

    let started = Started::now();
    let (settings, lock_file) = (settings(&keeper, CLUSTER_FLIGHTS)?, lock_for_serving(&keeper)?);
    let running = ClusterKeeper::start(settings, lock_file, address.clone())?;
    let keeping = Measurement { wall: None, ..started.each(CLUSTER_FLIGHTS, CLUSTER_FLIGHTS)? };
    let installing = runtime.block_on(meter.cpu_seconds())? - redis_before;

    cluster::enrol(&keeper, &server, &[])?;
    let lock_file = lock_for_serving(&server)?;
    let gate = Gate::in_cluster(
        server.clone(),
        lock_file.into(),
        vec![(server, Endpoint::default())],
        address.clone(),
        Clock::system(),
    )?;
    let catalog = running.catalog();
    let check = |offer: &Offer| Flight::check(offer, &catalog, &Policy::default()).ok();
    let flights: Vec<_> = flights(&ServerKey::new(&catalog, Endpoint::default()), CLUSTER_FLIGHTS)?
        .iter()
        .filter_map(check)
        .map(Arc::new)
        .collect();
    runtime.block_on(async {
        let (before, started, mut accepted) = (meter.cpu_seconds().await?, Started::now(), 0);
        for flight in flights {
            let findings = gate.store().clone().claim_async(flight.clone()).await;
            accepted += u32::from(flight.claim(findings).verdict() == Verdict::Accept);
        }
        let claims = started.each(accepted, CLUSTER_FLIGHTS)?;
        let cpu = Duration::from_secs_f64(installing + meter.cpu_seconds().await? - before);
        Ok([keeping, Measurement { cpu: cpu / CLUSTER_FLIGHTS, ..claims }])
    })
}

/// A key whose first epoch takes `flights`, and outlasts the benchmark.
fn settings(directory: &Path, flights: u32) -> Result<Settings> {
    let capacity = Capacity {
        rate: f64::from(flights) / EPOCH.as_secs_f64(),
        epoch: EPOCH,
        ..Capacity::DEFAULT
    };
    let sizing = capacity.sizing()?.in_blocks(capacity.failure_rate)?;
    Ok(Settings {
        directory: directory.into(),
        sizing,
        clock: Clock::system(),
        overrides: Overrides::default(),
    })
}

fn flights(key: &ServerKey, count: u32) -> Result<Vec<Offer>> {
    let offer = |_| Ok(Offer::of(key.encapsulate(0, entropy()?)?.0));
    (0..count).into_par_iter().map(offer).collect()
}

struct Started(Duration, Instant);

impl Started {
    fn now() -> Self {
        Self(process_cpu(), Instant::now())
    }

    fn each(self, accepted: u32, flights: u32) -> Result<Measurement> {
        if accepted < flights / 100 * 99 {
            return Err(format!("only {accepted} of {flights} flights were accepted").into());
        }
        let (cpu, wall) = (process_cpu() - self.0, self.1.elapsed());
        Ok(Measurement { cpu: cpu / flights, wall: Some(wall / flights), bytes: None })
    }
}
