use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use keyfade_flight::proof::Form;
use keyfade_flight::{EarlyData, Reason};
use quinn::{Connection, ConnectionError, RecvStream, SendStream, StoppedError};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::watch;
use zeroize::Zeroizing;

use super::config::{ABORTED, FINISHED};
use super::early_limit::EarlyLimit;
use crate::opening::{self, Opening, Peer};
use crate::stream::{Wakers, at_once};

type Waiting<T> = Pin<Box<dyn Future<Output = io::Result<T>> + Send + Sync>>;

/// One QUIC connection, from either side, as a stream of bytes each way.
///
/// A shutdown closes only the sending side, and returns once the peer has acknowledged every byte.
/// Dropping the stream before that aborts the connection, since no kernel goes on sending for it.
/// A read of zero bytes means that the peer closed its side on purpose: a connection that was cut
/// gives an error instead.
pub struct QuicStream {
    connection: Connection,
    addresses: Addresses,
    early_data: EarlyData,
    opening: Opening,
    /// On a server, what its 0-RTT packets have carried.
    pub(super) early_limit: Arc<EarlyLimit>,
    incoming: Incoming,
    outgoing: Outgoing,
    /// First bytes that flow control has had no room for yet, and how many of them are sent.
    backlog: (Zeroizing<Vec<u8>>, usize),
    wakers: Arc<Wakers>,
}

pub(crate) struct Addresses {
    /// Where the first datagram came from, or claimed to.
    pub(crate) peer: SocketAddr,
    pub(crate) local: SocketAddr,
    /// Turns true once the handshake has proved `peer`.
    pub(super) confirmed: watch::Receiver<bool>,
}

enum Incoming {
    Awaited(Waiting<RecvStream>),
    Open(RecvStream),
    Ended,
    Failed(io::Error),
}

enum Outgoing {
    Open(SendStream),
    Closing(Waiting<()>),
    Closed,
    Failed(io::Error),
}

impl QuicStream {
    /// Whether the first flight's data was accepted and, if not, why.
    pub fn early_data(&self) -> EarlyData {
        self.early_data
    }

    /// On a server that requires client certificates, who the client is. Otherwise `None`.
    pub fn peer(&self) -> Option<&Peer> {
        self.opening.peer.as_ref()
    }

    /// The address that the peer shook hands from.
    ///
    /// A first flight can come from a forged address. So on a server that has just accepted one,
    /// this waits a round trip for the handshake to end.
    pub async fn peer_addr(&self) -> io::Result<SocketAddr> {
        let mut confirmed = self.addresses.confirmed.clone();
        let proved = confirmed.wait_for(|&confirmed| confirmed).await.is_ok();
        let unproved = || io::Error::other("the peer never finished its handshake");
        proved.then_some(self.addresses.peer).ok_or_else(unproved)
    }

    pub(super) fn new(connection: Connection, addresses: Addresses) -> Self {
        let accepting = connection.clone();
        Self {
            incoming: Incoming::Awaited(Box::pin(async move { Ok(accepting.accept_uni().await?) })),
            outgoing: Outgoing::open(&connection),
            connection,
            addresses,
            early_data: EarlyData::NotSent(Reason::NotOffered),
            opening: Opening::default(),
            early_limit: Arc::default(),
            backlog: Default::default(),
            wakers: Arc::default(),
        }
    }

    pub(crate) fn addresses(&self) -> &Addresses {
        &self.addresses
    }

    pub(crate) fn is_address_proved(&self) -> bool {
        *self.addresses.confirmed.borrow()
    }

    pub(crate) fn report(&mut self, early_data: EarlyData) {
        self.early_data = early_data;
    }

    /// Sends `data` as far as there is room now, and the rest at the stream's next uses.
    pub(crate) fn queue(&mut self, data: &[u8]) {
        let (backlog, sent) = &self.backlog;
        self.backlog = (Zeroizing::new([&backlog[*sent..], data].concat()), 0);
        let _ = at_once(std::future::poll_fn(|cx| self.poll_backlog(cx)));
    }

    /// Starts the sending side afresh. quinn has forgotten whatever it sent as rejected early data.
    pub(super) fn start_over(&mut self) {
        self.outgoing = Outgoing::Closed;
        self.outgoing = Outgoing::open(&self.connection);
        self.backlog = Default::default();
    }

    /// Drops the stream, and gives quinn a moment to tell the peer, in case the process exits.
    pub(crate) async fn close(self) {
        let connection = self.connection.clone();
        let sent = || connection.stats().udp_tx.datagrams;
        let (was_open, before) = (connection.close_reason().is_none(), sent());
        drop(self);
        for _ in 0..20 {
            if !was_open || sent() != before {
                break;
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    fn poll_backlog(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let (backlog, sent) = &mut self.backlog;
        while *sent < backlog.len() {
            *sent += ready!(self.outgoing.poll_write(cx, &backlog[*sent..]))?;
        }
        self.backlog = Default::default();
        Poll::Ready(Ok(()))
    }
}

impl Outgoing {
    fn open(connection: &Connection) -> Self {
        match at_once(connection.open_uni()) {
            Some(Ok(stream)) => Self::Open(stream),
            Some(Err(error)) => Self::Failed(error.into()),
            None => Self::Failed(io::Error::other("the peer allows no unidirectional stream")),
        }
    }

    fn poll_write(&mut self, cx: &mut Context<'_>, data: &[u8]) -> Poll<io::Result<usize>> {
        match self {
            Self::Open(stream) => Pin::new(stream).poll_write(cx, data).map_err(|it| match it {
                quinn::WriteError::ConnectionLost(cause) => cause.into(),
                other => other.into(),
            }),
            Self::Closing(_) | Self::Closed => Poll::Ready(Err(io::ErrorKind::BrokenPipe.into())),
            Self::Failed(error) => Poll::Ready(Err(copy(error))),
        }
    }
}

impl AsyncRead for QuicStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        opening::Connection::poll_read_opened(&mut *self, cx, buffer)
    }
}

impl opening::Connection for QuicStream {
    fn opening(&mut self) -> &mut Opening {
        &mut self.opening
    }

    fn export(&mut self, form: Form) -> io::Result<[u8; 32]> {
        let mut exported = [0; 32];
        let result =
            self.connection.export_keying_material(&mut exported, form.label().as_bytes(), &[]);
        result.map(|()| exported).map_err(|_| io::Error::other("TLS has no secret to export"))
    }

    fn end_early_data(&mut self, len: usize) -> bool {
        self.early_limit.end_at(len as u64)
    }

    fn poll_read_wire(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if !self.backlog.0.is_empty() {
            // The peer may be waiting for these bytes.
            let waker = self.wakers.register(Wakers::READER, cx);
            let _ = self.poll_backlog(&mut Context::from_waker(&waker));
        }
        let room = buffer.remaining();
        loop {
            self.incoming = match &mut self.incoming {
                Incoming::Awaited(stream) => {
                    ready!(stream.as_mut().poll(cx)).map_or_else(Incoming::Failed, Incoming::Open)
                }
                Incoming::Open(stream) => match ready!(stream.poll_read_buf(cx, buffer)) {
                    Ok(()) if room > 0 && buffer.remaining() == room => Incoming::Ended,
                    Ok(()) => return Poll::Ready(Ok(())),
                    Err(quinn::ReadError::ConnectionLost(cause)) => Incoming::Failed(cause.into()),
                    Err(error) => Incoming::Failed(error.into()),
                },
                Incoming::Ended => return Poll::Ready(Ok(())),
                Incoming::Failed(error) => return Poll::Ready(Err(copy(error))),
            };
        }
    }
}

impl AsyncWrite for QuicStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        ready!(self.as_mut().poll_flush(cx))?;
        self.outgoing.poll_write(cx, data)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.backlog.0.is_empty() {
            return Poll::Ready(Ok(()));
        }
        let waker = self.wakers.register(Wakers::WRITER, cx);
        self.poll_backlog(&mut Context::from_waker(&waker))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.as_mut().poll_flush(cx))?;
        let confirmed = self.addresses.confirmed.clone();
        loop {
            self.outgoing = match &mut self.outgoing {
                Outgoing::Open(stream) => {
                    stream.finish()?;
                    Outgoing::Closing(Box::pin(acknowledged(stream.stopped(), confirmed.clone())))
                }
                Outgoing::Closing(closing) => ready!(closing.as_mut().poll(cx))
                    .map_or_else(Outgoing::Failed, |()| Outgoing::Closed),
                Outgoing::Closed => return Poll::Ready(Ok(())),
                Outgoing::Failed(error) => return Poll::Ready(Err(copy(error))),
            };
        }
    }
}

impl Drop for QuicStream {
    // Before the fields drop: quinn would end an open stream as if it were complete.
    fn drop(&mut self) {
        let code = if matches!(self.incoming, Incoming::Ended) { FINISHED } else { ABORTED };
        self.connection.close(code, b"");
    }
}

impl std::fmt::Debug for QuicStream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("QuicStream").field("early_data", &self.early_data).finish_non_exhaustive()
    }
}

async fn acknowledged(
    stopped: impl Future<Output = Result<Option<quinn::VarInt>, StoppedError>>,
    mut confirmed: watch::Receiver<bool>,
) -> io::Result<()> {
    match stopped.await {
        Ok(None) => Ok(()),
        Ok(Some(_)) => Err(io::ErrorKind::BrokenPipe.into()),
        // The peer's close can take the place of its last acknowledgement.
        Err(StoppedError::ConnectionLost(ConnectionError::ApplicationClosed(close)))
            if close.error_code == FINISHED =>
        {
            // Before the handshake's end, anyone could have sent it.
            let proved = confirmed.wait_for(|&confirmed| confirmed).await.is_ok();
            proved.then_some(()).ok_or_else(|| ConnectionError::ApplicationClosed(close).into())
        }
        Err(StoppedError::ConnectionLost(cause)) => Err(cause.into()),
        Err(error) => Err(error.into()),
    }
}

/// A failure is reported at every later use, so that it is never taken for an end.
fn copy(error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), error.to_string())
}
