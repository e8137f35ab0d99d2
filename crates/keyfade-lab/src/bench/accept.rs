//! What one handshake costs the server.

use std::net::IpAddr;
use std::time::Duration;

use keyfade_core::{Entropy, SharedSecret};
use keyfade_flight::capacity::Capacity;
use keyfade_flight::endpoint::Endpoint;
use keyfade_flight::keeper::NewKey;
use keyfade_flight::server_key::KeyFields;
use keyfade_flight::{ServerKey, ml_kem};
use keyfade_net::test_ca::{Issued, Request, Role};
use keyfade_net::{Client, EarlyData, Server};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};
use tokio::task::{JoinSet, spawn_blocking};

use super::tls::{REQUEST, expect};
use super::{Benchmark, Measurement};
use crate::Result;
use crate::measure::{median, process_cpu, thread_cpu};
use crate::rig::listen;

const RUNS: usize = 120;
const CLIENTS: u8 = 64;
/// Together these stay within the flights that a default epoch is sized for.
const WAVES: usize = 4;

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
        Benchmark::new("tls/accept-64", accept_together),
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
            runtime.block_on(send_request(&client))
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

/// The same for each of 64 clients whose flights arrive at once, on a runtime with a thread for each core.
///
/// One machine cannot make flights as fast as 64 can, so the server starts when all have been sent. The
/// clients run on this thread, and every other thread is the server's.
fn accept_together() -> Result<Measurement> {
    let (state, server_threads) = (tempfile::tempdir()?, Runtime::new()?);
    let server = Server::builder(&state).start()?;
    let server_cpu = || process_cpu() - thread_cpu();
    Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = listen().await?;
        let client =
            Client::builder(listener.local_addr()?.to_string()).server_key(server.key()).build()?;
        let refresh =
            async { Result::Ok(server.accept(listener.accept().await?.0).await.map(drop)?) };
        let (refreshed, served) = tokio::join!(client.refresh(), refresh);
        served.and(refreshed.map_err(Into::into))?;

        let mut samples = Vec::new();
        for _ in 0..WAVES {
            let (mut clients, mut sockets) = (JoinSet::new(), Vec::new());
            for client in vec![client.clone(); CLIENTS.into()] {
                clients.spawn(async move { send_request(&client).await });
            }
            for host in 1..=CLIENTS {
                let (socket, _) = listener.accept().await?;
                socket.set_nodelay(true)?;
                socket.readable().await?;
                sockets.push((socket.into_std()?, IpAddr::from([127, 0, 0, host])));
            }
            let (start, mut handshakes) = (server_cpu(), JoinSet::new());
            for (socket, address) in sockets {
                let server = server.clone();
                let serve = async move {
                    let accepted =
                        server.accept_from(TcpStream::from_std(socket)?, address).await?;
                    let mut stream = accepted.ok_or("a client only asked for the key")?;
                    stream.read_to_end(&mut Vec::new()).await?;
                    Result::Ok(stream)
                };
                handshakes.spawn_on(serve, server_threads.handle());
            }
            let streams = handshakes.join_all().await;
            let (cpu, mut accepted) = (server_cpu() - start, 0);
            for stream in streams {
                let mut stream = stream?;
                accepted += u32::from(stream.early_data() == EarlyData::Accepted);
                stream.shutdown().await?;
            }
            clients.join_all().await.into_iter().collect::<Result<()>>()?;
            // The Bloom filter declines a flight now and then. Its cost is charged to the others.
            samples.push(cpu.checked_div(accepted).ok_or("no flight was accepted")?);
        }
        Ok(Measurement { cpu: median(samples), ..Measurement::default() })
    })
}

async fn send_request(client: &Client) -> Result<()> {
    let mut stream = client.connect(REQUEST).await?;
    stream.shutdown().await?;
    Ok(stream.read_to_end(&mut Vec::new()).await.map(drop)?)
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
