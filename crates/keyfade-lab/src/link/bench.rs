//! `keyfade bench link`: one request and its reply on slow, lossy and narrow links.

use std::sync::Arc;
use std::time::Duration;

use keyfade_net::test_ca::{Issued, Request, Role};
use keyfade_net::{Client, ClientBuilder};
use tokio::task::JoinSet;

use super::service::{REQUEST_LEN, Service};
use super::stock_tls::{StockClient, StockServer};
use super::{Conditions, Fault, Link, Path, Way, harm_one, random_loss};
use crate::Result;

const MEDIUM: Conditions =
    Conditions { round_trip: Duration::from_millis(300), bits_per_second: None };
const LONG: Conditions =
    Conditions { round_trip: Duration::from_millis(600), bits_per_second: None };
const NARROW: Conditions = Conditions { bits_per_second: Some(32_000), ..LONG };
const LATE: &[Duration] = &[Duration::from_millis(5)];
const LOSS: f64 = 0.05;
const LOSSY_REQUESTS: u32 = 200;
const CLEAN_REQUESTS: u32 = 5;
/// Each way, this covers every datagram until the handshake is confirmed.
const HANDSHAKE_DATAGRAMS: usize = 8;
/// Requests start this far apart, so that they do not wait for each other's CPU.
const STAGGER: Duration = Duration::from_millis(50);

/// Who connects, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Peer {
    Quic,
    /// With a P-256 certificate and intermediate.
    QuicCertified,
    /// The same, on its first connection. Every other peer has connected before.
    QuicCertifiedFirst,
    QuicCompact,
    Tcp,
    TcpCompactFastOpen,
    StockResumedFastOpen,
    StockFull,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Harm {
    None,
    Random,
    /// Each handshake datagram in turn arrives with these delays.
    Each(&'static [Duration]),
}

/// One row of the results.
#[derive(Clone, Debug)]
pub struct Case {
    pub name: String,
    pub round_trip: Duration,
    conditions: Conditions,
    peer: Peer,
    harm: Harm,
    reply_len: u32,
}

/// Times until the reply's last byte, and the medians of what a whole connection sends.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    pub median: Duration,
    pub ninetieth: Duration,
    pub worst: Duration,
    /// IP packets both ways, with their headers.
    pub bytes: usize,
    /// The packets that the client sends before the server sends any.
    pub first_packets: usize,
}

#[derive(Debug)]
pub struct Bench {
    link: Link,
    servers: Arc<Servers>,
}

#[derive(Debug)]
struct Servers {
    default: Service,
    certified: Service,
    /// With k = 3.
    compact: Service,
    resuming: StockServer,
    full: StockServer,
    files: tempfile::TempDir,
}

enum Caller {
    Keyfade(Box<Service>, Client),
    Stock(Arc<StockClient>),
}

pub fn cases() -> Vec<Case> {
    let (certified, short) = ([Peer::QuicCertified, Peer::QuicCertifiedFirst], REQUEST_LEN as u32);
    let compared = [
        Peer::Quic,
        Peer::QuicCompact,
        Peer::Tcp,
        Peer::TcpCompactFastOpen,
        Peer::StockResumedFastOpen,
        Peer::StockFull,
    ];
    let groups = [
        ("one-late", MEDIUM, Harm::Each(LATE), short, &certified[..]),
        ("one-lost", MEDIUM, Harm::Each(&[]), short, &certified),
        ("10kb-reply", MEDIUM, Harm::None, 10_000, &[Peer::Quic, Peer::QuicCompact]),
        ("600ms", LONG, Harm::None, short, &compared),
        ("32kbit", NARROW, Harm::None, short, &compared),
        ("5%-loss", LONG, Harm::Random, short, &[&certified[..], &compared].concat()),
    ];
    let mut cases = Vec::new();
    for (group, conditions, harm, reply_len, peers) in groups {
        for &peer in peers {
            let (name, round_trip) =
                (format!("link/{group}/{}", peer.name()), conditions.round_trip);
            cases.push(Case { name, round_trip, conditions, peer, harm, reply_len });
        }
    }
    cases
}

impl Bench {
    pub fn start() -> Result<Self> {
        keyfade_net::wipe_openssl_memory();
        let (link, files, root) = (Link::new()?, tempfile::tempdir()?, Issued::root("root")?);
        let issuer = root.issue(Request::new(Role::Authority, "issuer"))?;
        issuer.issue(Request::new(Role::Client, "device"))?.write(files.path(), "device")?;
        let (authority, _) = root.write(files.path(), "root")?;
        let servers = Servers {
            default: Service::start(&link, |server| server)?,
            certified: Service::start(&link, |server| server.client_ca_file(authority))?,
            compact: Service::start(&link, |server| server.hashes(3))?,
            resuming: StockServer::start(&link, true)?,
            full: StockServer::start(&link, false)?,
            files,
        };
        Ok(Self { link, servers: servers.into() })
    }

    /// Fails if any request fails, or reaches its service other than once.
    pub fn run(&self, case: &Case) -> Result<Outcome> {
        let faults: Vec<Fault> = match case.harm {
            Harm::None => (0..CLEAN_REQUESTS).map(|seed| random_loss(0.0, seed)).collect(),
            Harm::Random => (0..LOSSY_REQUESTS).map(|seed| random_loss(LOSS, seed)).collect(),
            Harm::Each(delays) => (0..HANDSHAKE_DATAGRAMS)
                .flat_map(|at| {
                    [Way::ToServer, Way::ToClient].map(|way| harm_one((way, at), delays))
                })
                .collect(),
        };
        let paths =
            Vec::from_iter(faults.into_iter().map(|it| (self.link.new_path(case.conditions), it)));
        let (servers, case) = (self.servers.clone(), case.clone());
        let samples = self.link.client.run(async move {
            // Every first connection is over before any is measured.
            let (mut first, mut measured) = (JoinSet::new(), JoinSet::new());
            for (number, (path, fault)) in (0..).zip(paths) {
                let (caller, case) = (servers.caller(case.peer, &path)?, case.clone());
                first.spawn(async move {
                    if case.peer != Peer::QuicCertifiedFirst {
                        tokio::time::sleep(number * STAGGER).await;
                        caller.request(&case, &path).await?;
                    }
                    path.take_traffic();
                    path.set_fault(fault);
                    Result::Ok((number, caller, case, path))
                });
            }
            for prepared in first.join_all().await {
                let (number, caller, case, path) = prepared?;
                measured.spawn(async move {
                    tokio::time::sleep(number * STAGGER).await;
                    Ok((caller.request(&case, &path).await?, path.take_traffic()))
                });
            }
            measured.join_all().await.into_iter().collect::<Result<Vec<_>>>()
        })?;
        let Servers { default, certified, compact, .. } = &*self.servers;
        if [default, certified, compact]
            .iter()
            .flat_map(|it| it.deliveries())
            .any(|count| count != 1)
        {
            return Err("a request did not arrive exactly once".into());
        }
        let time = |percent| percentile(samples.iter().map(|(time, _)| *time), percent);
        let traffic = || samples.iter().map(|(_, traffic)| traffic.iter());
        Ok(Outcome {
            median: time(50),
            ninetieth: time(90),
            worst: time(100),
            bytes: percentile(traffic().map(|sent| sent.map(|it| it.len).sum()), 50),
            first_packets: percentile(
                traffic().map(|sent| sent.take_while(|it| it.way == Way::ToServer).count()),
                50,
            ),
        })
    }
}

impl Servers {
    fn caller(&self, peer: Peer, path: &Path) -> Result<Caller> {
        let keyfade = |service: &Service, configure: &dyn Fn(ClientBuilder) -> ClientBuilder| {
            Ok(Caller::Keyfade(service.clone().into(), configure(service.client(path)).build()?))
        };
        let stock = |server: &StockServer, resumes| {
            Ok(Caller::Stock(server.client(path.address, resumes)?.into()))
        };
        let [chain, key] =
            ["device.pem", "device-key.pem"].map(|name| self.files.path().join(name));
        match peer {
            Peer::Quic => keyfade(&self.default, &|it| it.quic(true)),
            Peer::QuicCertified | Peer::QuicCertifiedFirst => {
                keyfade(&self.certified, &|it| it.quic(true).certificate(&chain, &key))
            }
            Peer::QuicCompact => keyfade(&self.compact, &|it| it.quic(true).compact(true)),
            Peer::Tcp => keyfade(&self.default, &|it| it),
            Peer::TcpCompactFastOpen => {
                keyfade(&self.compact, &|it| it.compact(true).fast_open(true))
            }
            Peer::StockResumedFastOpen => stock(&self.resuming, true),
            Peer::StockFull => stock(&self.full, false),
        }
    }
}

impl Caller {
    /// Returns once the connection and any key refresh have sent their last packet.
    async fn request(&self, case: &Case, path: &Path) -> Result<Duration> {
        let time = match self {
            Self::Keyfade(service, client) => {
                let reply = service.request(client, case.reply_len).await?;
                client.settle().await;
                reply.time
            }
            Self::Stock(client) => {
                let client = client.clone();
                tokio::task::spawn_blocking(move || client.request()).await??
            }
        };
        path.quiet(3 * case.round_trip).await;
        Ok(time)
    }
}

impl Peer {
    fn name(self) -> &'static str {
        match self {
            Self::Quic => "quic",
            Self::QuicCertified => "quic-cert",
            Self::QuicCertifiedFirst => "quic-cert-empty-cache",
            Self::QuicCompact => "quic-compact",
            Self::Tcp => "tcp",
            Self::TcpCompactFastOpen => "tcp-compact-fast-open",
            Self::StockResumedFastOpen => "stock-resumed-fast-open",
            Self::StockFull => "stock-full",
        }
    }
}

/// The least sample that `percent` of them do not exceed.
fn percentile<T: Ord + Copy>(samples: impl Iterator<Item = T>, percent: usize) -> T {
    let mut sorted = Vec::from_iter(samples);
    sorted.sort();
    sorted[(sorted.len() * percent).div_ceil(100) - 1]
}
