//! A slow, lossy link between two network namespaces, so that the kernel's own TCP takes part.
//!
//! The server's namespace has many addresses. Each is reached over a [`Path`] of its own, so that many
//! cases can run at once without sharing bandwidth or losses.

pub mod bench;
#[allow(unsafe_code, reason = "only libc makes namespaces and TUN devices")]
mod host;
pub mod service;
mod stock_tls;

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{Read, Write};
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use keyfade_core::{hash, lock};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

pub use self::host::Host;
use crate::Result;

pub const CLIENT: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 1);
const SERVER: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 2);
/// How soon the forwarding thread notices that its link is gone.
const IDLE_POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    ToServer,
    ToClient,
}

/// Turns an IP packet into the packets that arrive, each with a delay of its own on top of the path's.
pub type Fault = Box<dyn FnMut(Way, Vec<u8>) -> Vec<(Duration, Vec<u8>)> + Send>;

/// A path's delay and bandwidth, which are the same both ways. Its queue has no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Conditions {
    pub round_trip: Duration,
    pub bits_per_second: Option<u32>,
}

/// It forwards until it is dropped.
#[derive(Debug)]
pub struct Link {
    pub client: Host,
    pub server: Host,
    paths: Arc<Mutex<HashMap<Ipv4Addr, Path>>>,
}

/// The way to one of the server's addresses.
#[derive(Clone)]
pub struct Path {
    pub address: Ipv4Addr,
    state: Arc<Mutex<PathState>>,
}

struct PathState {
    conditions: Conditions,
    fault: Option<Fault>,
    /// When each way has sent all that it was given.
    free_at: [Instant; 2],
    traffic: Vec<Sent>,
}

/// One IP packet that either side sent, whether or not it arrived.
#[derive(Clone, Copy, Debug)]
pub struct Sent {
    pub at: Instant,
    pub way: Way,
    pub len: usize,
}

impl Link {
    pub fn new() -> Result<Self> {
        let (client, client_device) = Host::new(CLIENT, "route add 10.1.0.0/16 dev link0")?;
        let (server, server_device) = Host::new(SERVER, "route add local 10.1.0.0/16 dev lo")?;
        let paths = Arc::default();
        let shared = Arc::clone(&paths);
        std::thread::spawn(move || forward([client_device, server_device], &shared));
        Ok(Self { client, server, paths })
    }

    pub fn new_path(&self, conditions: Conditions) -> Path {
        let mut paths = lock(&self.paths);
        let address =
            Ipv4Addr::from_bits(Ipv4Addr::new(10, 1, 0, 1).to_bits() + paths.len() as u32);
        let state = PathState {
            conditions,
            fault: None,
            free_at: [Instant::now(); 2],
            traffic: Vec::new(),
        };
        paths.entry(address).or_insert(Path { address, state: Arc::new(state.into()) }).clone()
    }
}

impl Path {
    pub fn set_fault(&self, fault: Fault) {
        lock(&self.state).fault = Some(fault);
    }

    /// What was sent since this was last asked.
    pub fn take_traffic(&self) -> Vec<Sent> {
        std::mem::take(&mut lock(&self.state).traffic)
    }

    /// Waits until nothing has been sent for `silence`.
    pub async fn quiet(&self, silence: Duration) {
        let last = || lock(&self.state).traffic.last().map(|sent| sent.at);
        while let Some(until) =
            last().map(|at| at + silence).filter(|&until| until > Instant::now())
        {
            tokio::time::sleep_until(until.into()).await;
        }
    }

    fn carry(&self, way: Way, packet: Vec<u8>) -> Vec<(Instant, Vec<u8>)> {
        let (state, now) = (&mut *lock(&self.state), Instant::now());
        state.traffic.push(Sent { at: now, way, len: packet.len() });
        let on_wire = |rate| Duration::from_secs(8 * packet.len() as u64) / rate;
        let free_at = &mut state.free_at[way as usize];
        *free_at =
            now.max(*free_at) + state.conditions.bits_per_second.map(on_wire).unwrap_or_default();
        let arrival = *free_at + state.conditions.round_trip / 2;
        let copies = match &mut state.fault {
            Some(fault) => fault(way, packet),
            None => vec![(Duration::ZERO, packet)],
        };
        copies.into_iter().map(|(delay, packet)| (arrival + delay, packet)).collect()
    }
}

/// Loses each packet with this probability. The seed fixes which of each way's packets those are.
pub fn random_loss(probability: f64, seed: u32) -> Fault {
    let mut counts = [0u32; 2];
    Box::new(move |way, packet| {
        counts[way as usize] += 1;
        let fields = [seed, way as u32, counts[way as usize]].map(u32::to_be_bytes);
        let draw = u32::from_be_bytes(hash::short("link-loss", &[fields.as_flattened()]));
        let is_lost = f64::from(draw) < probability * f64::from(u32::MAX);
        if is_lost { Vec::new() } else { vec![(Duration::ZERO, packet)] }
    })
}

/// Harms one packet, counted from zero. It arrives once for each of `delays`.
pub fn harm_one(harmed: (Way, usize), delays: &'static [Duration]) -> Fault {
    let mut counts = [0; 2];
    Box::new(move |way, packet| {
        let delays = if (way, counts[way as usize]) == harmed { delays } else { &[Duration::ZERO] };
        counts[way as usize] += 1;
        delays.iter().map(|&delay| (delay, packet.clone())).collect()
    })
}

/// Runs on a thread, whose sleeps are far more exact than an async timer's.
fn forward(devices: [File; 2], paths: &Arc<Mutex<HashMap<Ipv4Addr, Path>>>) -> Result<()> {
    let (mut in_transit, mut count) = (BTreeMap::<(Instant, u64), (usize, Vec<u8>)>::new(), 0);
    while Arc::strong_count(paths) > 1 {
        while let Some(due) = in_transit.first_entry().filter(|it| it.key().0 <= Instant::now()) {
            let (to, packet) = due.remove();
            (&devices[to]).write_all(&packet)?;
        }
        let next =
            in_transit.keys().next().map(|(at, _)| at.saturating_duration_since(Instant::now()));
        let mut ready = devices.each_ref().map(|device| PollFd::new(device, PollFlags::IN));
        poll(&mut ready, Some(&Timespec::try_from(next.unwrap_or(IDLE_POLL))?))?;
        // The server's address is an IPv4 header's destination one way, and its source the other.
        for (from, way, address_at) in [(0, Way::ToServer, 16), (1, Way::ToClient, 12)] {
            if ready[from].revents().is_empty() {
                continue;
            }
            let mut packet = vec![0; 2048];
            let len = (&devices[from]).read(&mut packet)?;
            let address = Ipv4Addr::from(<[u8; 4]>::try_from(&packet[address_at..][..4])?);
            packet.truncate(len);
            let Some(path) = lock(paths).get(&address).cloned() else { continue };
            for (at, packet) in path.carry(way, packet) {
                count += 1;
                in_transit.insert((at, count), (1 - from, packet));
            }
        }
    }
    Ok(())
}

impl std::fmt::Debug for Path {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Path").field("address", &self.address).finish_non_exhaustive()
    }
}
