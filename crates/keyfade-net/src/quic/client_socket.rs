//! The UDP socket of one client connection.
//!
//! quinn's own takes 3 MB of buffers for receive offload, which is too much for each connection.

use std::io::{self, IoSliceMut};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker, ready};

use keyfade_core::lock;
use quinn::udp::{RecvMeta, Transmit};
use quinn::{AsyncUdpSocket, UdpPoller};
use tokio::io::{Interest, ReadBuf};
use tokio::net::UdpSocket;
use tokio::sync::Notify;

use super::inbox::Inbox;
use super::recovery::Departure;
use super::repeater::Repeater;

#[derive(Debug)]
pub(crate) struct ClientSocket {
    socket: UdpSocket,
    pub(super) peer: SocketAddr,
    /// Until [`Self::let_go`], the task that waits to send.
    held: Mutex<Option<Waker>>,
    refused: Notify,
    pub(super) inbox: Arc<Mutex<Inbox>>,
    pub(super) repeater: Arc<Repeater>,
}

impl ClientSocket {
    pub(super) async fn connect(peer: SocketAddr, repeater: Arc<Repeater>) -> io::Result<Self> {
        let any: IpAddr = if peer.is_ipv4() {
            Ipv4Addr::UNSPECIFIED.into()
        } else {
            Ipv6Addr::UNSPECIFIED.into()
        };
        let socket = UdpSocket::bind((any, 0)).await?;
        socket.connect(peer).await?;
        let (peer, held) = (socket.peer_addr()?, Mutex::new(Some(Waker::noop().clone())));
        Ok(Self { socket, peer, held, refused: Notify::new(), inbox: Arc::default(), repeater })
    }

    /// Lets datagrams leave.
    pub(super) fn let_go(&self) {
        lock(&self.held).take().into_iter().for_each(Waker::wake);
    }

    /// Resolves when the network says that nothing listens there. Anyone can forge that.
    pub(super) async fn refused(&self) {
        let reported = self.socket.async_io(Interest::ERROR, || {
            self.socket.take_error()?.inspect(|error| self.note(error));
            Err::<(), _>(io::ErrorKind::WouldBlock.into())
        });
        tokio::select! {
            Ok(()) = reported => {}
            () = self.refused.notified() => {}
        }
    }

    /// Fails only if the socket has no room.
    pub(super) fn send(&self, datagram: &[u8]) -> io::Result<()> {
        match self.socket.try_send(datagram) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Err(error),
            Err(error) => self.note(&error),
            Ok(_) => {}
        }
        Ok(())
    }

    /// To QUIC, any error is only a lost datagram.
    fn note(&self, error: &io::Error) {
        if error.kind() == io::ErrorKind::ConnectionRefused {
            self.refused.notify_one();
        }
    }
}

impl AsyncUdpSocket for ClientSocket {
    fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
        Box::pin(Poller(self))
    }

    fn try_send(&self, transmit: &Transmit<'_>) -> io::Result<()> {
        match self.repeater.send(transmit.contents) {
            Departure::Later => Ok(()),
            Departure::Now | Departure::Unrelated => self.send(transmit.contents),
        }
    }

    fn poll_recv(
        &self,
        cx: &mut Context<'_>,
        buffers: &mut [IoSliceMut<'_>],
        metas: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        let mut inbox = lock(&self.inbox);
        let len = loop {
            if let Some(packet) = inbox.take(cx.waker()) {
                // It came out of a buffer of this size.
                buffers[0][..packet.len()].copy_from_slice(&packet);
                break packet.len();
            }
            let mut buffer = ReadBuf::new(&mut buffers[0]);
            match ready!(self.socket.poll_recv(cx, &mut buffer)) {
                Ok(()) if inbox.has_all_keys() => break buffer.filled().len(),
                Ok(()) => {
                    self.repeater.receive(buffer.filled());
                    inbox.add(buffer.filled());
                }
                Err(error) => self.note(&error),
            }
        };
        metas[0] = RecvMeta { addr: self.peer, len, stride: len, ..RecvMeta::default() };
        Poll::Ready(Ok(1))
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }
}

#[derive(Debug)]
struct Poller(Arc<ClientSocket>);

impl UdpPoller for Poller {
    fn poll_writable(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if let Some(waiting) = &mut *lock(&self.0.held) {
            waiting.clone_from(cx.waker());
            return Poll::Pending;
        }
        self.0.socket.poll_send_ready(cx)
    }
}
