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

#[derive(Debug)]
pub(crate) struct ClientSocket {
    socket: UdpSocket,
    pub(super) peer: SocketAddr,
    /// Until [`Self::let_go`], the task that waits to send.
    held: Mutex<Option<Waker>>,
    refused: Notify,
}

impl ClientSocket {
    /// Takes the first address that has a route, and IPv4 before IPv6. Trying another after a
    /// flight has left would be sending it twice.
    pub(super) async fn connect(address: &str) -> io::Result<Self> {
        let mut peers: Vec<_> = tokio::net::lookup_host(address).await?.collect();
        peers.sort_by_key(SocketAddr::is_ipv6);
        let mut failure = io::ErrorKind::AddrNotAvailable.into();
        for peer in peers {
            match Self::connect_to(peer).await {
                Ok(socket) => return Ok(socket),
                Err(error) => failure = error,
            }
        }
        Err(failure)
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

    async fn connect_to(peer: SocketAddr) -> io::Result<Self> {
        let any: IpAddr = if peer.is_ipv4() {
            Ipv4Addr::UNSPECIFIED.into()
        } else {
            Ipv6Addr::UNSPECIFIED.into()
        };
        let socket = UdpSocket::bind((any, 0)).await?;
        socket.connect(peer).await?;
        let (peer, held) = (socket.peer_addr()?, Mutex::new(Some(Waker::noop().clone())));
        Ok(Self { socket, peer, held, refused: Notify::new() })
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
        match self.socket.try_send(transmit.contents) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Err(error),
            Err(error) => self.note(&error),
            Ok(_) => {}
        }
        Ok(())
    }

    fn poll_recv(
        &self,
        cx: &mut Context<'_>,
        buffers: &mut [IoSliceMut<'_>],
        metas: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        let mut buffer = ReadBuf::new(&mut buffers[0]);
        if let Err(error) = ready!(self.socket.poll_recv(cx, &mut buffer)) {
            self.note(&error);
        }
        let len = buffer.filled().len();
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
