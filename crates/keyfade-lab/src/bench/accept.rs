//! What one handshake costs the server.

use std::time::Duration;

use keyfade_core::{Entropy, SharedSecret};
use keyfade_flight::capacity::Capacity;
use keyfade_flight::endpoint::Endpoint;
use keyfade_flight::keeper::NewKey;
use keyfade_flight::server_key::KeyFields;
use keyfade_flight::{ServerKey, ml_kem};
use keyfade_net::test_ca::{Issued, Request, Role};
use keyfade_net::{Client, Server};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::Builder;
use tokio::task::spawn_blocking;

use super::tls::{REQUEST, expect};
use super::{Benchmark, Measurement};
use crate::Result;
use crate::measure::{median, thread_cpu};
use crate::rig::listen;

const RUNS: usize = 120;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Handshake {
    Plain,
    EarlyData,
    /// Early data from a device that the server has never seen, with a P-256 certificate and intermediate.
    Identity,
}

pub(super) fn benchmarks() -> Vec<Benchmark> {
    vec![
        Benchmark::new("tls/accept", || accept(Handshake::EarlyData, RUNS)),
        Benchmark::new("tls/accept-identity", || accept(Handshake::Identity, RUNS)),
        Benchmark::new("tls/accept-plain", || accept(Handshake::Plain, RUNS)),
        Benchmark::new("tls/ml-kem", ml_kem_share),
    ]
}

/// The server's CPU time from an open socket until the handshake is over and the request read.
pub(crate) fn accept(handshake: Handshake, runs: usize) -> Result<Measurement> {
    let (state, files) = (tempfile::tempdir()?, tempfile::tempdir()?);
    // The server runs on just two threads, so their clocks add up to all of its work.
    let runtime = Builder::new_current_thread().enable_all().max_blocking_threads(1).build()?;
    let listener = runtime.block_on(listen())?;
    let mut server = Server::builder(&state);
    let mut client = Client::builder(listener.local_addr()?.to_string());
    let root = Issued::root("root")?;
    let issuer = root.issue(Request::new(Role::Authority, "issuer"))?;
    let new_device = |number: usize| {
        issuer
            .issue(Request::new(Role::Client, &format!("device-{number}")))?
            .write(files.path(), "device")
    };
    if handshake == Handshake::Identity {
        let (chain, key) = new_device(0)?;
        server = server.client_ca_file(root.write(files.path(), "root")?.0);
        client = client.certificate(chain, key);
    }
    let (server, early_data) = (server.start()?, handshake != Handshake::Plain);
    let client = client.server_key(server.key()).early_data(early_data).build()?;

    let send_all = || -> Result<()> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(client.refresh())?;
        (1..=runs).try_for_each(|number| {
            if handshake == Handshake::Identity {
                new_device(number)?;
                client.reload()?;
            }
            runtime.block_on(async {
                let mut stream = client.connect(REQUEST).await?;
                stream.shutdown().await?;
                Ok(stream.read_to_end(&mut Vec::new()).await.map(drop)?)
            })
        })
    };
    let serve_one = async || -> Result<Option<Duration>> {
        let (socket, peer) = listener.accept().await?;
        socket.set_nodelay(true)?;
        let start = spawn_blocking(thread_cpu).await? + thread_cpu();
        let Some(mut stream) = server.accept_from(socket, peer.ip()).await? else {
            return Ok(None);
        };
        // The client's close follows its last handshake message.
        stream.read_to_end(&mut Vec::new()).await?;
        let cpu = thread_cpu() + spawn_blocking(thread_cpu).await? - start;
        stream.shutdown().await?;
        expect(stream.early_data(), early_data).map(|()| Some(cpu))
    };
    std::thread::scope(|scope| {
        let clients = scope.spawn(send_all);
        let served = (0..=runs).filter_map(|_| runtime.block_on(serve_one()).transpose());
        let samples = served.collect::<Result<_>>()?;
        clients.join().map_err(|_| "the client's thread failed")??;
        Ok(Measurement { cpu: median(samples), ..Measurement::default() })
    })
}

/// ML-KEM's part of `tls/accept`: finding the key, decapsulating, and hashing both halves into the PSK.
fn ml_kem_share() -> Result<Measurement> {
    let (key, _) =
        NewKey::generate(Capacity::DEFAULT.sizing()?, Default::default(), Entropy::from_os()?)?;
    let catalog = key.start_at(Default::default()).catalog();
    let (identity, _) =
        ServerKey::new(&catalog, Endpoint::default()).encapsulate(0, Entropy::from_os()?)?;
    let inner_secret = SharedSecret::derive("benchmark", &[]);
    let run = |_| {
        let start = thread_cpu();
        let (ciphertext, inner) = ml_kem::Ciphertext::split(&identity)?;
        let ciphertext = ciphertext.ok_or("the flight has no ML-KEM part")?;
        let key = catalog.ml_kem.find(&ciphertext).ok_or("the ML-KEM key is unknown")?;
        std::hint::black_box(key.unwrap(&ciphertext, (inner, &inner_secret)));
        Ok(thread_cpu() - start)
    };
    Ok(Measurement::of(median((0..RUNS).map(run).collect::<Result<_>>()?), ml_kem::OVERHEAD))
}
