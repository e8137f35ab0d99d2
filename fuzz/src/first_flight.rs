//! A running server, given first flights over TLS and QUIC.
//!
//! Clients are anonymous, so anyone can put a valid ciphertext and binder on any hello. The cases
//! do the same, to reach what follows the server's verdict.

mod hello;
mod initial;
mod schedule;

use std::net::UdpSocket;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use keyfade_core::Entropy;
use keyfade_core::time::{BootTime, Reading};
use keyfade_flight::server_key::KeyFields;
use keyfade_net::{EarlyData, Server};
use tokio::io::AsyncReadExt;
use tokio::runtime::{Builder, Runtime};

use self::hello::Flight;
use crate::Cases;
use crate::support::*;

/// On the runtime's paused clock, which leaps whenever nothing is left to do.
const PATIENCE: Duration = Duration::from_secs(1);

pub fn cases() -> Cases {
    let (mut cases, bench) = (Cases::default(), Rc::new(Bench::new()));
    let (over_tls, over_quic) = (hello::sample(false), hello::sample(true));
    let early_data = b"request\x17";

    let it = bench.clone();
    cases.add("tls-flight", [[&over_tls[..], early_data].concat()], move |bytes| {
        let records = it.flight(bytes)?.records();
        (it.over_tls(&records)? == EarlyData::Accepted).then(|| {
            assert_ne!(it.over_tls(&records), Some(EarlyData::Accepted), "a replay was accepted");
        })
    });
    let it = bench.clone();
    cases.add("quic-flight", [[&over_quic[..], b"\x0a\x02\x07request"].concat()], move |bytes| {
        let datagrams = initial::datagrams(&it.flight(bytes)?);
        (it.over_quic(&datagrams)? == EarlyData::Accepted).then(|| {
            assert_ne!(
                it.over_quic(&datagrams),
                Some(EarlyData::Accepted),
                "a replay was accepted"
            );
        })
    });

    // These seeds name an epoch of this run's key, and at best are accepted once.
    let (it, flight) =
        (bench.clone(), bench.flight(&[&over_tls[..], early_data].concat()).unwrap());
    cases.add("tls-records", [flight.records()], move |bytes| {
        it.over_tls(bytes);
        Some(())
    });
    let (it, flight) = (bench.clone(), bench.flight(&over_quic).unwrap());
    cases.add("quic-frames", [initial::crypto_frames(&flight.hello)], move |bytes| {
        it.over_quic(&initial::carrying(bytes));
        Some(())
    });
    cases.add("quic-datagrams", [initial::datagrams(&flight).concat()], move |bytes| {
        bench.over_quic(&Vec::from_iter(bytes.chunks(initial::DATAGRAM_LEN).map(Vec::from)));
        Some(())
    });
    cases
}

struct Bench {
    server: Server,
    elapsed: Arc<AtomicU64>,
    runtime: Runtime,
}

impl Bench {
    fn new() -> Self {
        let elapsed = Arc::new(AtomicU64::new(0));
        let clock = elapsed.clone();
        let server = Server::builder(scratch("server"))
            .quic(true)
            .rate(1.0)
            .hashes(2)
            .failure_rate(0.05)
            .clock(move || Reading {
                boot: BootTime::from_millis(clock.load(SeqCst)),
                wall: NOW + Duration::from_millis(clock.load(SeqCst)),
            })
            .start()
            .unwrap();
        let runtime =
            Builder::new_current_thread().enable_all().start_paused(true).build().unwrap();
        Self { server, elapsed, runtime }
    }

    /// A second passes for each, so that new epochs keep up with them.
    fn flight(&self, input: &[u8]) -> Option<Flight> {
        let draft = hello::Draft::parse(input)?;
        let now = NOW + Duration::from_millis(self.elapsed.fetch_add(1000, SeqCst) + 1000);
        self.server.catch_up().unwrap();
        let key = self.server.key();
        let sent = key.encapsulate(key.schedule().pick(now), Entropy::from_os().unwrap());
        let (ciphertext, secret) = sent.unwrap();
        draft.bind(&ciphertext, secret.as_bytes())
    }

    fn over_tls(&self, records: &[u8]) -> Option<EarlyData> {
        self.runtime.block_on(async {
            let transport = tokio::io::join(records, tokio::io::sink());
            let mut stream = self.server.accept(transport).await.ok()??;
            let mut received = Vec::new();
            let _ = stream.read_to_end(&mut received).await;
            assert!(received.len() <= self.server.key().max_early_data());
            Some(stream.early_data())
        })
    }

    /// Each input gets its own listener on loopback, so that no connection outlives it.
    fn over_quic(&self, datagrams: &[Vec<u8>]) -> Option<EarlyData> {
        let bind = || UdpSocket::bind("127.0.0.1:0").unwrap();
        self.runtime.block_on(async {
            let (client, mut listener) = (bind(), self.server.listen_quic(bind()).unwrap());
            for datagram in datagrams {
                client.send_to(datagram, listener.local_addr()).unwrap();
            }
            let receive = async {
                let mut stream = listener.accept().await.unwrap();
                let _ = tokio::time::timeout(PATIENCE / 2, stream.read(&mut [0; 100])).await;
                stream.early_data()
            };
            let outcome = tokio::time::timeout(PATIENCE, receive).await.ok();
            drop(listener);
            tokio::time::sleep(60 * PATIENCE).await;
            outcome
        })
    }
}
