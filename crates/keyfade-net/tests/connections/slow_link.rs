//! A UDP link with a delay, on Tokio's paused clock, so that round trips can be counted exactly.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::time::Duration;

pub(super) use keyfade_lab::link::{Fault, Way, harm_one, random_loss};
use tokio::net::UdpSocket;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::udp::{Datagram, bind, kinds, receive};
use super::*;

pub(super) const ROUND_TRIP: Duration = Duration::from_millis(300);

pub(super) struct SlowLink {
    pub(super) address: SocketAddr,
    wire: Arc<Mutex<Wire>>,
    _task: JoinSet<()>,
}

struct Wire {
    fault: Fault,
    traffic: Vec<(Instant, Way, Datagram)>,
}

/// A paused clock jumps to the next timer even while a datagram waits in a socket. With this, it moves
/// one `step` at a time.
pub(super) fn tick(step: Duration) -> JoinSet<()> {
    let mut ticker = JoinSet::new();
    ticker.spawn(async move {
        loop {
            sleep(step).await;
        }
    });
    ticker
}

impl SlowLink {
    pub(super) async fn to(server: SocketAddr) -> Self {
        Self::from(bind().await, server)
    }

    pub(super) fn from(front: UdpSocket, server: SocketAddr) -> Self {
        let wire = Arc::new(Mutex::new(Wire { fault: random_loss(0.0, 0), traffic: Vec::new() }));
        let (address, front, shared) = (front.local_addr().unwrap(), Arc::new(front), wire.clone());
        let mut task = JoinSet::new();
        task.spawn(async move {
            let (mut backs, mut returns) = (HashMap::new(), JoinSet::new());
            let out = delay_line(&mut returns, shared.clone(), Way::ToServer);
            let home = delay_line(&mut returns, shared, Way::ToClient);
            loop {
                let (datagram, client) = receive(&front).await;
                if let std::collections::hash_map::Entry::Vacant(entry) = backs.entry(client) {
                    let (back, front, home) =
                        (entry.insert(Arc::new(bind().await)).clone(), front.clone(), home.clone());
                    returns.spawn(async move {
                        loop {
                            home(receive(&back).await.0, &front, client);
                        }
                    });
                }
                out(datagram, &backs[&client], server);
            }
        });
        Self { address, wire, _task: task }
    }

    /// Also forgets the traffic so far.
    pub(super) fn set_fault(&self, fault: Fault) {
        *self.wire.lock().unwrap() = Wire { fault, traffic: Vec::new() };
    }

    /// Every datagram that was sent, whether or not it arrived.
    pub(super) fn traffic(&self) -> Vec<(Way, Datagram)> {
        self.wire
            .lock()
            .unwrap()
            .traffic
            .iter()
            .map(|(_, way, datagram)| (*way, datagram.clone()))
            .collect()
    }

    /// The traffic, for a failed test's message.
    pub(super) fn trace(&self) -> String {
        let traffic = &self.wire.lock().unwrap().traffic;
        let line = |(at, way, datagram): &(Instant, Way, Datagram)| {
            format!("\n{:?} {way:?} {} {:?}", *at - traffic[0].0, datagram.len(), kinds(datagram))
        };
        traffic.iter().map(line).collect()
    }

    pub(super) fn bytes(&self, way: Way) -> usize {
        self.traffic().iter().filter(|it| it.0 == way).map(|(_, datagram)| datagram.len()).sum()
    }

    pub(super) fn client(&self, world: &World) -> ClientBuilder {
        let time = world.time.clone();
        let builder = Client::builder(self.address.to_string()).server_key(world.server().key());
        builder.quic(true).clock(move || time.read(&time.client_error))
    }
}

/// Loses every datagram for which `is_lost` holds.
pub(super) fn lose(mut is_lost: impl FnMut(Way, &[u8]) -> bool + Send + 'static) -> Fault {
    Box::new(
        move |way, datagram| {
            if is_lost(way, &datagram) { vec![] } else { vec![(Duration::ZERO, datagram)] }
        },
    )
}

/// Sends a request, and counts the round trips until its whole echo is back. Returns once the link is quiet.
pub(super) async fn round_trips(client: &Client, request: &[u8]) -> (f64, EarlyData) {
    let (start, mut reply) = (Instant::now(), vec![0; request.len()]);
    let mut stream = client.connect_quic(request).await.unwrap();
    stream.read_exact(&mut reply).await.unwrap();
    let counted = (start.elapsed().div_duration_f64(ROUND_TRIP), stream.early_data());
    stream.shutdown().await.unwrap();
    stream.read_to_end(&mut reply).await.unwrap();
    assert!(reply == request, "the echo differs");
    drop(stream);
    client.settle().await;
    sleep(2 * ROUND_TRIP).await;
    counted
}

/// Datagrams that are due together arrive in the order in which they were sent.
fn delay_line(
    tasks: &mut JoinSet<()>,
    wire: Arc<Mutex<Wire>>,
    way: Way,
) -> impl Fn(Datagram, &Arc<UdpSocket>, SocketAddr) + Clone + use<> {
    let (line, mut sent) = mpsc::unbounded_channel();
    tasks.spawn(async move {
        let mut in_transit: Vec<(Instant, Datagram, Arc<UdpSocket>, SocketAddr)> = Vec::new();
        loop {
            in_transit.sort_by_key(|(due, ..)| *due);
            let next = in_transit.first().map(|(due, ..)| *due);
            tokio::select! {
                Some(datagram) = sent.recv() => in_transit.push(datagram),
                () = tokio::time::sleep_until(next.unwrap_or_else(Instant::now)), if next.is_some() => {
                    let (_, datagram, from, to) = in_transit.remove(0);
                    from.send_to(&datagram, to).await.unwrap();
                }
                else => return,
            }
        }
    });
    move |datagram, from, to| {
        let wire = &mut *wire.lock().unwrap();
        wire.traffic.push((Instant::now(), way, datagram.clone()));
        for (delay, copy) in (wire.fault)(way, datagram) {
            let _ = line.send((Instant::now() + ROUND_TRIP / 2 + delay, copy, from.clone(), to));
        }
    }
}
