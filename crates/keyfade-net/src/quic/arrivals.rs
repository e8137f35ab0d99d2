//! What a server knows about each unfinished handshake before quinn does, and the datagrams that it
//! holds for it. Everything here is bounded, since anyone can send it from any address.

use std::collections::{HashMap, VecDeque};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use quinn::Side;
use quinn::udp::RecvMeta;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::initial::Hello;
use super::packet::{Packet, has_short_header};
use super::protection::Protection;
use super::recovery::Departure;
use super::repeater::Repeater;
use crate::tls::ffi::quic::Level;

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
/// How many stray datagrams are kept, and how many finished handshakes.
const MAX_LATEST: usize = 256;
const MAX_STRAY_LEN: usize = 1500;

pub(super) type Datagram = (RecvMeta, Vec<u8>);

#[derive(Default)]
pub(super) struct Arrivals {
    by_peer: HashMap<SocketAddr, Vec<Arrival>>,
    /// The latest arrivals, claimed or not, oldest first.
    recent: VecDeque<(Instant, SocketAddr, u64)>,
    count: u64,
    /// Early data that may have overtaken the whole of its hello.
    strays: VecDeque<Datagram>,
    /// The peers and first destinations of the latest handshakes to end. A late copy of such a hello must
    /// not start a new arrival, which would hold back that connection's early data.
    finished: VecDeque<(SocketAddr, Vec<u8>)>,
}

/// What the task that runs a handshake gets of its arrival.
pub(super) struct Claim {
    pub(super) peer: SocketAddr,
    pub(super) hello: oneshot::Receiver<Vec<u8>>,
    pub(super) repeater: Arc<Repeater>,
    number: u64,
}

struct Arrival {
    number: u64,
    first_destination: Vec<u8>,
    /// The connection ID that the server has chosen, once it has answered.
    server_id: Option<Vec<u8>>,
    token: Vec<u8>,
    repeater: Arc<Repeater>,
    /// Until it is claimed.
    unclaimed: Option<oneshot::Receiver<Vec<u8>>>,
    /// Until the hello is complete.
    reading: Option<(Protection, Hello, oneshot::Sender<Vec<u8>>)>,
    is_decided: bool,
    /// The hello's end and early data until the flight is decided, and then 1-RTT packets.
    held: VecDeque<Datagram>,
}

impl Arrivals {
    /// Finds the arrival behind a connection that quinn announces. Call it in quinn's order.
    pub(super) fn claim(&mut self, incoming: &quinn::Incoming) -> Option<Claim> {
        let peer = incoming.remote_address();
        let arrival = self.by_peer.get_mut(&peer)?.iter_mut().rfind(|arrival| {
            // After a Retry, quinn tells only the destination from before it.
            let matches = match incoming.may_retry() {
                true => arrival.first_destination == incoming.orig_dst_cid()[..],
                false => !arrival.token.is_empty(),
            };
            matches && arrival.unclaimed.is_some()
        })?;
        let (hello, repeater) = (arrival.unclaimed.take()?, arrival.repeater.clone());
        Some(Claim { peer, hello, repeater, number: arrival.number })
    }

    /// Gives up what was held for a flight that is now decided.
    pub(super) fn release(&mut self, claim: &Claim) -> VecDeque<Datagram> {
        let mut arrivals = self.by_peer.get_mut(&claim.peer).into_iter().flatten();
        let Some(arrival) = arrivals.find(|it| it.number == claim.number) else { return [].into() };
        arrival.is_decided = true;
        std::mem::take(&mut arrival.held)
    }

    /// Forgets a handshake that has ended, and gives up the 1-RTT packets that came before its end.
    pub(super) fn finish(&mut self, claim: &Claim) -> VecDeque<Datagram> {
        let arrival = self.remove(claim.peer, |arrival| arrival.number == claim.number);
        let Some(arrival) = arrival.filter(|it| it.is_decided) else { return [].into() };
        push_bounded(&mut self.finished, (claim.peer, arrival.first_destination));
        arrival.held
    }

    pub(super) fn has_any_from(&self, peer: SocketAddr) -> bool {
        self.by_peer.contains_key(&peer)
    }

    /// Whether a datagram from quinn may leave now.
    pub(super) fn lets_out(&mut self, peer: SocketAddr, datagram: &[u8]) -> bool {
        for arrival in self.by_peer.get_mut(&peer).into_iter().flatten() {
            let departure = arrival.repeater.send(datagram);
            if departure != Departure::Unrelated {
                let server_id = || Packet::parse(datagram).map(|packet| packet.source.into());
                arrival.server_id = arrival.server_id.take().or_else(server_id);
                return departure == Departure::Now;
            }
        }
        true
    }

    /// Whether a datagram belongs to a handshake that is under way or has just ended.
    pub(super) fn knows(&self, peer: SocketAddr, datagram: &[u8]) -> bool {
        let packet = Packet::parse(datagram);
        let is_first_destination =
            |id: &[u8]| packet.as_ref().is_some_and(|it| it.destination == id);
        self.by_peer.get(&peer).into_iter().flatten().any(|it| it.owns(packet.as_ref(), datagram))
            || self.finished.iter().any(|(from, id)| *from == peer && is_first_destination(id))
    }

    /// Drops from a buffer of datagrams those that quinn may not have now, and those that `divert` takes.
    pub(super) fn filter(
        &mut self,
        meta: &mut RecvMeta,
        buffer: &mut [u8],
        divert: impl Fn(&Self, &RecvMeta, &[u8]) -> bool,
    ) {
        let (stride, mut kept) = (meta.stride.max(1), 0);
        for start in (0..meta.len).step_by(stride) {
            let range = start..meta.len.min(start + stride);
            let datagram = &buffer[range.clone()];
            if !divert(self, meta, datagram) && self.admits(meta, datagram) {
                if kept != start {
                    buffer.copy_within(range.clone(), kept);
                }
                kept += range.len();
            }
        }
        meta.len = kept;
    }

    fn admits(&mut self, meta: &RecvMeta, datagram: &[u8]) -> bool {
        let packet = Packet::parse(datagram);
        let mut known = self.by_peer.get_mut(&meta.addr).into_iter().flatten();
        match (known.rfind(|arrival| arrival.owns(packet.as_ref(), datagram)), packet) {
            (Some(arrival), packet) => arrival.admits(packet.as_ref(), meta, datagram),
            (None, Some(packet)) if packet.level == Level::Initial => {
                let is_this =
                    |(peer, id): &(_, Vec<u8>)| *peer == meta.addr && id == packet.destination;
                self.finished.iter().any(is_this)
                    || (datagram.len() >= MIN_FIRST_DATAGRAM
                        && packet.destination.len() >= MIN_FIRST_ID
                        && self.start_tracking(&packet, meta, datagram))
            }
            (None, Some(packet))
                if packet.level == Level::Early && datagram.len() <= MAX_STRAY_LEN =>
            {
                push_bounded(&mut self.strays, (*meta, datagram.into()));
                // It may also be late, for a connection whose handshake is over.
                true
            }
            (None, _) => true,
        }
    }

    /// A connection's first datagram always passes, since quinn can keep that one waiting itself.
    fn start_tracking(&mut self, packet: &Packet<'_>, meta: &RecvMeta, datagram: &[u8]) -> bool {
        let (now, peer) = (Instant::now(), meta.addr);
        while let Some(&(since, peer, number)) = self.recent.front()
            && (self.recent.len() >= MAX_UNCLAIMED || now >= since + CLAIM_WITHIN)
        {
            self.recent.pop_front();
            self.remove(peer, |arrival| arrival.number == number && arrival.unclaimed.is_some());
        }
        if self.by_peer.get(&peer).is_some_and(|others| others.len() >= MAX_PER_ADDRESS) {
            return false;
        }
        let keys = Protection::initial(packet.destination, Side::Client);
        let Some(frames) = packet.open(&keys) else { return false };

        self.count += 1;
        let (announce, hello) = oneshot::channel();
        let mut arrival = Arrival {
            number: self.count,
            first_destination: packet.destination.into(),
            server_id: None,
            token: packet.token.unwrap_or_default().into(),
            repeater: Repeater::new(Side::Server, None),
            unclaimed: Some(hello),
            reading: Some((keys, Hello::default(), announce)),
            is_decided: false,
            held: VecDeque::new(),
        };
        arrival.repeater.receive(datagram);
        arrival.completes_hello(&frames, packet, meta, datagram);
        self.strays.retain(|(from, stray)| {
            let packet = (from.addr == peer).then(|| Packet::parse(stray)).flatten();
            let is_adopted = packet.is_some() && arrival.owns(packet.as_ref(), stray);
            !is_adopted || arrival.admits(packet.as_ref(), from, stray)
        });
        self.by_peer.entry(peer).or_default().push(arrival);
        self.recent.push_back((now, peer, self.count));
        true
    }

    fn remove(&mut self, peer: SocketAddr, matches: impl Fn(&Arrival) -> bool) -> Option<Arrival> {
        let arrivals = self.by_peer.get_mut(&peer)?;
        let removed = arrivals.remove(arrivals.iter().position(matches)?);
        if arrivals.is_empty() {
            self.by_peer.remove(&peer);
        }
        Some(removed)
    }
}

impl Arrival {
    fn owns(&self, packet: Option<&Packet<'_>>, datagram: &[u8]) -> bool {
        let server_id = self.server_id.as_deref();
        match packet {
            Some(Packet { destination, token, .. }) => {
                (*destination == self.first_destination || Some(*destination) == server_id)
                    && token.is_none_or(|token| token == self.token)
            }
            None => {
                has_short_header(datagram)
                    && server_id.is_some_and(|id| datagram[1..].starts_with(id))
            }
        }
    }

    fn admits(&mut self, packet: Option<&Packet<'_>>, meta: &RecvMeta, datagram: &[u8]) -> bool {
        self.repeater.receive(datagram);
        match (packet, &self.reading) {
            (None, _) if self.is_decided => {
                // The handshake may be ending just now, so quinn gets it twice and discards one.
                self.hold(meta, datagram);
                true
            }
            _ if self.is_decided => true,
            (Some(packet), Some((keys, ..))) if packet.level == Level::Initial => {
                let Some(frames) = packet.open(keys) else { return false };
                let completes = self.completes_hello(&frames, packet, meta, datagram);
                if completes {
                    // 0-RTT packets can be opened only after it.
                    self.held.push_front((*meta, datagram.into()));
                }
                !completes
            }
            _ => {
                self.hold(meta, datagram);
                false
            }
        }
    }

    /// Takes the frames of an Initial packet. If the hello stays incomplete, holds any early data that
    /// shares the datagram, since quinn will drop that.
    fn completes_hello(
        &mut self,
        frames: &[u8],
        packet: &Packet<'_>,
        meta: &RecvMeta,
        datagram: &[u8],
    ) -> bool {
        let Some((_, hello, _)) = &mut self.reading else { return false };
        hello.add(frames);
        let Some(message) = hello.complete().map(<[u8]>::to_vec) else {
            self.hold(meta, &datagram[packet.bytes.len()..]);
            return false;
        };
        if let Some((.., announce)) = self.reading.take() {
            let _ = announce.send(message);
        }
        true
    }

    fn hold(&mut self, meta: &RecvMeta, datagram: &[u8]) {
        let bytes = datagram.len() + self.held.iter().map(|(_, held)| held.len()).sum::<usize>();
        if !datagram.is_empty() && bytes <= MAX_HELD_BYTES && self.held.len() < MAX_HELD_DATAGRAMS {
            self.held.push_back((*meta, datagram.into()));
        }
    }
}

fn push_bounded<T>(latest: &mut VecDeque<T>, item: T) {
    latest.drain(..latest.len().saturating_sub(MAX_LATEST - 1));
    latest.push_back(item);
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

        let mut state = Arrivals::default();
        state.filter(&mut meta, &mut buffer, |_, _, _| false);
        assert!(buffer[..meta.len] == [middle, start, other].concat());
        let arrival = state.by_peer.remove(&meta.addr).unwrap().remove(0);
        assert_eq!(arrival.unclaimed.unwrap().try_recv().unwrap(), b"\x01\0\0\x02ab");
        assert!(arrival.held.into_iter().map(|(_, bytes)| bytes).eq([end, early]));
    }

    #[test]
    fn early_data_that_overtakes_its_hello_is_held_in_bounded_memory() {
        let mut state = Arrivals::default();
        assert!((0..1000).all(|id| state.admits(&from(1), &zero_rtt(id, 1200))));
        assert!(
            state.admits(&from(1), &zero_rtt(999, 60_000))
                && state.admits(&from(2), &zero_rtt(999, 40))
        );
        assert_eq!(state.strays.len(), MAX_LATEST);
        assert!(state.admits(&from(1), &datagram(999, &[])));
        let held = &state.by_peer[&from(1).addr][0].held;
        assert!(held.iter().map(|(_, bytes)| bytes).eq([&zero_rtt(999, 1200)]));
    }

    #[tokio::test(start_paused = true)]
    async fn a_flood_takes_bounded_memory_and_is_forgotten() {
        let mut state = Arrivals::default();
        let count = |state: &Arrivals| state.by_peer.values().flatten().count();
        for id in 0..200 {
            state.admits(&from(1), &datagram(id, &[]));
        }
        assert_eq!(count(&state), MAX_PER_ADDRESS);
        for (id, len, most) in [(0, 1200, MAX_HELD_BYTES / 1200), (1, 30, MAX_HELD_DATAGRAMS)] {
            assert!((0..500).all(|_| !state.admits(&from(1), &zero_rtt(id, len))));
            let arrival = &state.by_peer[&from(1).addr][id as usize];
            assert_eq!(arrival.held.len(), most);
        }
        let first = datagram(0, &[]);
        assert!((2..3000).all(|port| state.admits(&from(port), &first)));
        assert_eq!(count(&state), MAX_UNCLAIMED);

        tokio::time::advance(CLAIM_WITHIN).await;
        state.admits(&from(1), &first);
        assert_eq!((count(&state), state.by_peer.len(), state.recent.len()), (1, 1, 1));
    }
}
