//! Holds a first flight's datagrams back from quinn until the flight has its verdict.
//!
//! quinn runs a handshake as datagrams arrive and cannot wait for anything. So this buffer stands
//! between it and the socket, reads each ClientHello first, and keeps back the datagram that
//! completes it, and any 0-RTT packets, until the flight is decided. Earlier parts of the hello
//! pass, so that quinn acknowledges them and a lost one is soon sent again.
//!
//! It also keeps packets that come before their keys, which quinn would drop, and shows each handshake's
//! [`Repeater`] what is sent.
//!
//! Delivery at most once does not rest on this: a hello reaches OpenSSL only with its decision.

use std::collections::VecDeque;
use std::io::{self, IoSliceMut};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker, ready};

use keyfade_core::lock;
use quinn::udp::{RecvMeta, Transmit};
use quinn::{AsyncUdpSocket, UdpPoller};

use super::arrivals::{Arrivals, Claim, Datagram};
use super::endpoint_keys::ConnectionIds;
use super::handoff::{self, Feed};
use super::repeater::Repeater;

pub(super) struct HelloBuffer {
    socket: Arc<dyn AsyncUdpSocket>,
    ids: ConnectionIds,
    state: Mutex<State>,
}

/// One connection's hello and held datagrams. Drop it when the handshake has ended.
pub(super) struct PendingHello {
    buffer: Arc<HelloBuffer>,
    claim: Claim,
    local_ip: Option<IpAddr>,
}

#[derive(Default)]
struct State {
    arrivals: Arrivals,
    released: VecDeque<Datagram>,
    receiver: Option<Waker>,
    /// Where datagrams come from while an earlier server reads the socket.
    predecessor: Option<Feed>,
    /// No new handshake begins here.
    is_closed: bool,
    /// Where the datagrams of other connections go once it is closed.
    successor: Option<OwnedFd>,
}

impl HelloBuffer {
    pub(super) fn new(
        socket: Arc<dyn AsyncUdpSocket>,
        ids: ConnectionIds,
        predecessor: Option<Feed>,
    ) -> Self {
        Self { socket, ids, state: Mutex::new(State { predecessor, ..State::default() }) }
    }

    /// Lets no new handshake begin. Without a successor, its client sends again, and may reach a later server.
    pub(super) fn close(&self, successor: Option<OwnedFd>) {
        let state = &mut *lock(&self.state);
        (state.is_closed, state.successor) = (true, successor.or(state.successor.take()));
    }

    /// Whether a successor depends on this server to pass on what an earlier one reads.
    #[cfg(feature = "internal")]
    pub(super) fn is_between_servers(&self) -> bool {
        let state = lock(&self.state);
        state.predecessor.is_some() && state.successor.is_some()
    }

    fn poll_source(
        &self,
        cx: &mut Context<'_>,
        predecessor: &mut Option<Feed>,
        buffers: &mut [IoSliceMut<'_>],
        metas: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        if let Some(feed) = predecessor
            && let Some(meta) = ready!(feed.poll_recv(cx, &mut buffers[0]))
        {
            metas[0] = meta;
            return Poll::Ready(Ok(1));
        }
        *predecessor = None;
        self.socket.poll_recv(cx, buffers, metas)
    }

    /// Finds the hello behind a connection that quinn announces. Call it in quinn's order.
    pub(super) fn claim(self: &Arc<Self>, incoming: &quinn::Incoming) -> Option<PendingHello> {
        let claim = lock(&self.state).arrivals.claim(incoming)?;
        Some(PendingHello { buffer: self.clone(), claim, local_ip: incoming.local_ip() })
    }

    fn release(&self, take: impl FnOnce(&mut Arrivals) -> VecDeque<Datagram>) {
        let state = &mut *lock(&self.state);
        state.released.extend(take(&mut state.arrivals));
        state.receiver.take_if(|_| !state.released.is_empty()).into_iter().for_each(Waker::wake);
    }
}

impl PendingHello {
    pub(super) fn hello_if_complete(&mut self) -> Option<Vec<u8>> {
        self.claim.hello.try_recv().ok()
    }

    /// Call it only if [`Self::hello_if_complete`] gave nothing.
    pub(super) async fn hello(&mut self) -> Option<Vec<u8>> {
        (&mut self.claim.hello).await.ok()
    }

    pub(super) fn repeater(&self) -> &Arc<Repeater> {
        &self.claim.repeater
    }

    /// Call it once quinn has a session, whose end also ends the repeater.
    pub(super) fn start_repeater(&self) {
        let (socket, destination, src_ip) =
            (self.buffer.socket.clone(), self.claim.peer, self.local_ip);
        tokio::spawn(self.claim.repeater.clone().run(move |contents| {
            let _ = socket.try_send(&Transmit {
                destination,
                ecn: None,
                contents,
                segment_size: None,
                src_ip,
            });
        }));
    }

    /// Lets what was kept back, and all that follows, through to quinn.
    pub(super) fn release(&self) {
        self.buffer.release(|arrivals| arrivals.release(&self.claim));
    }
}

impl Drop for PendingHello {
    fn drop(&mut self) {
        self.buffer.release(|arrivals| arrivals.finish(&self.claim));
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
        let State { arrivals, predecessor, is_closed, successor, .. } = &mut *state;
        let count = ready!(self.poll_source(cx, predecessor, buffers, metas))?;
        let divert = |arrivals: &Arrivals, meta: &RecvMeta, datagram: &[u8]| {
            let is_another_s =
                *is_closed && !self.ids.addresses(datagram) && !arrivals.knows(meta.addr, datagram);
            if let Some(feed) = successor.as_ref().filter(|_| is_another_s) {
                handoff::pass_on(feed, meta, datagram);
            }
            is_another_s
        };
        for (meta, buffer) in metas.iter_mut().zip(buffers).take(count) {
            arrivals.filter(meta, buffer, divert);
        }
        Poll::Ready(Ok(count))
    }

    fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
        self.socket.clone().create_io_poller()
    }

    fn try_send(&self, transmit: &Transmit<'_>) -> io::Result<()> {
        let peer = transmit.destination;
        if !lock(&self.state).arrivals.has_any_from(peer) {
            return self.socket.try_send(transmit);
        }
        for contents in transmit.contents.chunks(transmit.segment_size.unwrap_or(usize::MAX)) {
            if lock(&self.state).arrivals.lets_out(peer, contents) {
                // A full socket loses the datagram. quinn's second try would escape the amplification limit.
                let _ =
                    self.socket.try_send(&Transmit { contents, segment_size: None, ..*transmit });
            }
        }
        Ok(())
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
