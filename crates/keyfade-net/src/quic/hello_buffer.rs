//! Holds a first flight's datagrams back from quinn until the flight has its verdict.
//!
//! quinn runs a handshake as datagrams arrive and cannot wait for anything. So this buffer stands
//! between it and the socket, reads each ClientHello first, and keeps back the datagram that
//! completes it, and any 0-RTT packets, until the flight is decided. Earlier parts of the hello
//! pass, so that quinn acknowledges them and a lost one is soon sent again.
//!
//! Delivery at most once does not rest on this: a hello that reaches OpenSSL undecided fails.

use std::collections::{HashMap, VecDeque};
use std::io::{self, IoSliceMut};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use keyfade_core::lock;
use quinn::udp::{RecvMeta, Transmit};
use quinn::{AsyncUdpSocket, Side, UdpPoller};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::initial::{Hello, Packet};
use super::protection::Protection;

/// A shorter datagram starts no connection (RFC 9000, section 14.1).
const MIN_FIRST_DATAGRAM: usize = 1200;
/// Nor does a shorter destination (section 7.2).
const MIN_FIRST_ID: usize = 8;
/// A full flight of early data, with room for some of it twice.
const MAX_HELD_BYTES: usize = 32 << 10;
const MAX_HELD_DATAGRAMS: usize = 64;
const MAX_PER_ADDRESS: usize = 64;
/// quinn announces a connection at once or never, so an arrival that is not claimed soon is dropped.
const MAX_UNCLAIMED: usize = 1024;
const CLAIM_WITHIN: Duration = Duration::from_secs(2);

pub(super) struct HelloBuffer {
    socket: Arc<dyn AsyncUdpSocket>,
    state: Mutex<State>,
}

/// One connection's hello and held datagrams, which are discarded on drop.
pub(super) struct PendingHello {
    buffer: Arc<HelloBuffer>,
    peer: SocketAddr,
    number: u64,
    hello: oneshot::Receiver<Vec<u8>>,
}

#[derive(Default)]
struct State {
    arrivals: HashMap<SocketAddr, Vec<Arrival>>,
    /// The latest arrivals, claimed or not, oldest first.
    recent: VecDeque<(Instant, SocketAddr, u64)>,
    count: u64,
    released: VecDeque<Datagram>,
    receiver: Option<Waker>,
}

type Datagram = (RecvMeta, Vec<u8>);

struct Arrival {
    number: u64,
    source: Vec<u8>,
    first_destination: Vec<u8>,
    token: Vec<u8>,
    /// Until it is claimed.
    unclaimed: Option<oneshot::Receiver<Vec<u8>>>,
    /// Until the hello is complete.
    reading: Option<(Protection, Hello, oneshot::Sender<Vec<u8>>)>,
    /// Until the flight is decided.
    held: Option<VecDeque<Datagram>>,
}

impl HelloBuffer {
    pub(super) fn new(socket: Arc<dyn AsyncUdpSocket>) -> Self {
        Self { socket, state: Mutex::default() }
    }

    /// Finds the arrival behind a connection that quinn announces. Call it in quinn's order.
    pub(super) fn claim(self: &Arc<Self>, incoming: &quinn::Incoming) -> Option<PendingHello> {
        let (peer, mut state) = (incoming.remote_address(), lock(&self.state));
        let arrival = state.arrivals.get_mut(&peer)?.iter_mut().rfind(|arrival| {
            // After a Retry, quinn tells only the destination from before it.
            let matches = match incoming.may_retry() {
                true => arrival.first_destination == incoming.orig_dst_cid()[..],
                false => !arrival.token.is_empty(),
            };
            matches && arrival.unclaimed.is_some()
        })?;
        let hello = arrival.unclaimed.take()?;
        Some(PendingHello { buffer: self.clone(), peer, number: arrival.number, hello })
    }
}

impl PendingHello {
    pub(super) fn hello_if_complete(&mut self) -> Option<Vec<u8>> {
        self.hello.try_recv().ok()
    }

    /// Call it only if [`Self::hello_if_complete`] gave nothing.
    pub(super) async fn hello(&mut self) -> Option<Vec<u8>> {
        (&mut self.hello).await.ok()
    }

    /// Lets what was kept back, and all that follows, through to quinn.
    pub(super) fn release(&self) {
        let state = &mut *lock(&self.buffer.state);
        let mut arrivals = state.arrivals.get_mut(&self.peer).into_iter().flatten();
        let held = arrivals.find(|arrival| arrival.number == self.number).map(|it| it.held.take());
        state.released.extend(held.flatten().into_iter().flatten());
        state.receiver.take().into_iter().for_each(Waker::wake);
    }
}

impl Drop for PendingHello {
    fn drop(&mut self) {
        lock(&self.buffer.state).remove(self.peer, |arrival| arrival.number == self.number);
    }
}

impl State {
    /// Whether quinn gets this datagram now.
    fn admits(&mut self, meta: &RecvMeta, datagram: &[u8]) -> bool {
        let Some(packet) = Packet::parse(datagram) else { return true };
        let mut known = self.arrivals.get_mut(&meta.addr).into_iter().flatten();
        let known = known.rfind(|arrival| {
            arrival.source == packet.source && packet.token.is_none_or(|it| it == arrival.token)
        });
        match (known, packet.token) {
            (Some(arrival), _) => arrival.admits(&packet, meta, datagram),
            (None, Some(token)) => {
                datagram.len() >= MIN_FIRST_DATAGRAM
                    && packet.destination.len() >= MIN_FIRST_ID
                    && self.start_tracking(meta.addr, &packet, token)
            }
            (None, None) => true,
        }
    }

    /// A connection's first datagram always passes, since quinn can keep that one waiting itself.
    fn start_tracking(&mut self, peer: SocketAddr, packet: &Packet<'_>, token: &[u8]) -> bool {
        let now = Instant::now();
        while let Some(&(since, peer, number)) = self.recent.front()
            && (self.recent.len() >= MAX_UNCLAIMED || now >= since + CLAIM_WITHIN)
        {
            self.recent.pop_front();
            self.remove(peer, |arrival| arrival.number == number && arrival.unclaimed.is_some());
        }
        if self.arrivals.get(&peer).is_some_and(|others| others.len() >= MAX_PER_ADDRESS) {
            return false;
        }
        let keys = Protection::initial(packet.destination, Side::Client);
        let Some(frames) = packet.open(&keys) else { return false };

        self.count += 1;
        let (announce, hello) = oneshot::channel();
        let mut arrival = Arrival {
            number: self.count,
            source: packet.source.into(),
            first_destination: packet.destination.into(),
            token: token.into(),
            unclaimed: Some(hello),
            reading: Some((keys, Hello::default(), announce)),
            held: Some(VecDeque::new()),
        };
        arrival.completes_hello(&frames);
        self.arrivals.entry(peer).or_default().push(arrival);
        self.recent.push_back((now, peer, self.count));
        true
    }

    fn remove(&mut self, peer: SocketAddr, matches: impl Fn(&Arrival) -> bool) {
        let Some(arrivals) = self.arrivals.get_mut(&peer) else { return };
        arrivals.retain(|arrival| !matches(arrival));
        if arrivals.is_empty() {
            self.arrivals.remove(&peer);
        }
    }

    /// Drops from a buffer of datagrams those that may not pass now.
    fn filter(&mut self, meta: &mut RecvMeta, buffer: &mut [u8]) {
        let (stride, mut kept) = (meta.stride.max(1), 0);
        for start in (0..meta.len).step_by(stride) {
            let range = start..meta.len.min(start + stride);
            if self.admits(meta, &buffer[range.clone()]) {
                if kept != start {
                    buffer.copy_within(range.clone(), kept);
                }
                kept += range.len();
            }
        }
        meta.len = kept;
    }
}

impl Arrival {
    fn admits(&mut self, packet: &Packet<'_>, meta: &RecvMeta, datagram: &[u8]) -> bool {
        let completes = match &self.reading {
            Some((keys, ..)) if packet.token.is_some() => {
                let Some(frames) = packet.open(keys) else { return false };
                if !self.completes_hello(&frames) {
                    return true;
                }
                true
            }
            _ => false,
        };
        let Some(held) = &mut self.held else { return true };
        let bytes = datagram.len() + held.iter().map(|(_, held)| held.len()).sum::<usize>();
        if completes {
            // 0-RTT packets can be opened only after it.
            held.push_front((*meta, datagram.into()));
        } else if bytes <= MAX_HELD_BYTES && held.len() < MAX_HELD_DATAGRAMS {
            held.push_back((*meta, datagram.into()));
        }
        false
    }

    fn completes_hello(&mut self, frames: &[u8]) -> bool {
        let Some((_, hello, _)) = &mut self.reading else { return false };
        hello.add(frames);
        let Some(message) = hello.complete().map(<[u8]>::to_vec) else { return false };
        if let Some((.., announce)) = self.reading.take() {
            let _ = announce.send(message);
        }
        true
    }
}

impl AsyncUdpSocket for HelloBuffer {
    fn poll_recv(
        &self,
        cx: &mut Context<'_>,
        buffers: &mut [IoSliceMut<'_>],
        metas: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        // Held throughout, so that no new datagram overtakes a released one.
        let mut state = lock(&self.state);
        if let Some((meta, datagram)) = state.released.pop_front() {
            // It came out of a buffer of this size.
            buffers[0][..datagram.len()].copy_from_slice(&datagram);
            metas[0] = RecvMeta { len: datagram.len(), stride: datagram.len(), ..meta };
            return Poll::Ready(Ok(1));
        }
        state.receiver = Some(cx.waker().clone());
        let count = ready!(self.socket.poll_recv(cx, buffers, metas))?;
        for (meta, buffer) in metas.iter_mut().zip(buffers).take(count) {
            state.filter(meta, buffer);
        }
        Poll::Ready(Ok(count))
    }

    fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
        self.socket.clone().create_io_poller()
    }

    fn try_send(&self, transmit: &Transmit<'_>) -> io::Result<()> {
        self.socket.try_send(transmit)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    fn max_transmit_segments(&self) -> usize {
        self.socket.max_transmit_segments()
    }

    fn max_receive_segments(&self) -> usize {
        self.socket.max_receive_segments()
    }

    fn may_fragment(&self) -> bool {
        self.socket.may_fragment()
    }
}

impl std::fmt::Debug for HelloBuffer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("HelloBuffer").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::super::initial::tests::{crypto_frame, datagram};
    use super::*;

    fn from(port: u16) -> RecvMeta {
        RecvMeta { addr: ([127, 0, 0, 1], port).into(), ..RecvMeta::default() }
    }

    fn zero_rtt(id: u64, len: usize) -> Vec<u8> {
        let id = id.to_be_bytes();
        let mut bytes = [&[0xd0, 0, 0, 0, 1, 8][..], &id, &[8], &id, &[1]].concat();
        bytes.resize(len, 0);
        bytes
    }

    #[test]
    fn only_the_end_of_a_hello_and_early_data_wait_and_in_that_order() {
        let pieces = [(4, &b"a"[..]), (0, &[1, 0, 0, 2]), (5, b"b")];
        let [middle, start, end] = pieces.map(|(at, piece)| datagram(7, &crypto_frame(at, piece)));
        let (early, other) = (zero_rtt(7, 1200), vec![0x40; 50]);
        let mut buffer = [&middle[..], &early, &start, &end, &other].concat();
        let mut meta = RecvMeta { len: buffer.len(), stride: 1200, ..from(1) };

        let mut state = State::default();
        state.filter(&mut meta, &mut buffer);
        assert!(buffer[..meta.len] == [middle, start, other].concat());
        let arrival = state.arrivals.remove(&meta.addr).unwrap().remove(0);
        assert_eq!(arrival.unclaimed.unwrap().try_recv().unwrap(), b"\x01\0\0\x02ab");
        assert!(arrival.held.unwrap().into_iter().map(|(_, bytes)| bytes).eq([end, early]));
    }

    #[tokio::test(start_paused = true)]
    async fn a_flood_takes_bounded_memory_and_is_forgotten() {
        let mut state = State::default();
        let count = |state: &State| state.arrivals.values().flatten().count();
        for id in 0..200 {
            state.admits(&from(1), &datagram(id, &[]));
        }
        assert_eq!(count(&state), MAX_PER_ADDRESS);
        for (id, len, most) in [(0, 1200, MAX_HELD_BYTES / 1200), (1, 30, MAX_HELD_DATAGRAMS)] {
            assert!((0..500).all(|_| !state.admits(&from(1), &zero_rtt(id, len))));
            let arrival = &state.arrivals[&from(1).addr][id as usize];
            assert_eq!(arrival.held.as_ref().unwrap().len(), most);
        }
        let first = datagram(0, &[]);
        assert!((2..3000).all(|port| state.admits(&from(port), &first)));
        assert_eq!(count(&state), MAX_UNCLAIMED);

        tokio::time::advance(CLAIM_WITHIN).await;
        state.admits(&from(1), &first);
        assert_eq!((count(&state), state.arrivals.len(), state.recent.len()), (1, 1, 1));
    }
}
