use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker, ready};
use std::time::Duration;

use keyfade_core::lock;
use keyfade_flight::endpoint::MAX_EARLY_DATA;
use keyfade_flight::proof::Form;
use keyfade_flight::{EarlyData, Reason, Refusal};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Sleep;
use zeroize::Zeroizing;

use crate::opening::{self, Connection, Opening, Peer};
use crate::tls::engine::{Engine, Progress};
use crate::tls::ffi;

const RECORD_LEN: usize = 16_384;

/// One TLS connection, from either side.
///
/// Writes are buffered until a flush, a shutdown or a read. A shutdown closes only the sending
/// side. A read of zero bytes means that the peer closed its side on purpose: a connection that
/// was cut gives an error instead.
pub struct Stream<S = TcpStream> {
    transport: S,
    engine: Engine,
    phase: Phase,
    early_data: EarlyData,
    early_bytes: EarlyBytes,
    /// The client has signed its early data, and all of that has been read.
    is_early_data_over: bool,
    opening: Opening,
    /// Until the handshake is over.
    deadline: Option<Pin<Box<Sleep>>>,
    closed: bool,
    wakers: Arc<Wakers>,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Phase {
    /// A server that awaits the hello, or reads early data and may already reply.
    Early,
    Handshake,
    Established,
    /// Early data came after all that the client had signed.
    Broken,
}

/// Why a handshake stopped for now.
#[derive(PartialEq, Eq)]
pub(crate) enum Pause {
    Usable,
    NeedsVerdict,
}

impl<S> Stream<S> {
    /// Whether the first flight's data was accepted and, if not, why.
    pub fn early_data(&self) -> EarlyData {
        self.early_data
    }

    /// On a server that requires client certificates, who the client is. Otherwise `None`.
    pub fn peer(&self) -> Option<&Peer> {
        self.opening.peer.as_ref()
    }

    /// The transport under TLS, for its addresses and options.
    pub fn get_ref(&self) -> &S {
        &self.transport
    }

    pub(crate) fn new(transport: S, engine: Engine, phase: Phase, timeout: Duration) -> Self {
        Self {
            transport,
            engine,
            phase,
            early_data: EarlyData::NotSent(Reason::NotOffered),
            early_bytes: EarlyBytes::default(),
            is_early_data_over: false,
            opening: Opening::default(),
            deadline: Some(Box::pin(tokio::time::sleep(timeout))),
            closed: false,
            wakers: Arc::default(),
        }
    }

    pub(crate) fn engine(&mut self) -> &mut Engine {
        &mut self.engine
    }

    pub(crate) fn report(&mut self, early_data: EarlyData) {
        self.early_data = early_data;
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Stream<S> {
    /// Runs the handshake until it is over, early data is accepted, or a verdict is needed.
    ///
    /// A client's last message stays buffered, so that the caller can still back out.
    pub(crate) async fn handshake(&mut self) -> io::Result<Pause> {
        poll_fn(|cx| {
            loop {
                match self.advance_handshake() {
                    Ok(Progress::Done(())) => return Poll::Ready(Ok(Pause::Usable)),
                    Ok(Progress::NeedsVerdict) => return Poll::Ready(Ok(Pause::NeedsVerdict)),
                    Ok(Progress::NeedsInput) if self.can_reply_early() => {
                        return Poll::Ready(Ok(Pause::Usable));
                    }
                    Ok(Progress::NeedsInput) => ready!(self.poll_receive(cx))?,
                    Err(error) => {
                        // The alert tells the peer why.
                        let _ = self.poll_send(cx);
                        return Poll::Ready(Err(error));
                    }
                }
            }
        })
        .await
    }

    /// Waits for the client's last handshake message, which proves that it gets what the server sends.
    pub(crate) async fn finish_handshake(&mut self) -> io::Result<()> {
        poll_fn(|cx| self.poll_handshake_until(cx, |_| false)).await
    }

    /// Sends as much of what is buffered as fits now. A failure shows at the next use.
    pub(crate) fn push(&mut self) {
        let _ = self.poll_send(&mut Context::from_waker(Waker::noop()));
    }

    fn can_reply_early(&self) -> bool {
        self.phase == Phase::Early && ffi::early_data_accepted(self.engine.ssl())
    }

    /// Takes the handshake as far as the bytes at hand allow, setting early data aside.
    fn advance_handshake(&mut self) -> io::Result<Progress<()>> {
        while self.phase == Phase::Early {
            match self.engine.read_early(self.early_bytes.spare())? {
                Progress::Done(0) => self.phase = Phase::Handshake,
                Progress::Done(_) if self.is_early_data_over => {
                    self.phase = Phase::Broken;
                }
                Progress::Done(len) => self.early_bytes.end += len,
                Progress::NeedsInput => return Ok(Progress::NeedsInput),
                Progress::NeedsVerdict => return Ok(Progress::NeedsVerdict),
            }
        }
        if self.phase == Phase::Broken {
            let cause = Refusal::UnsignedData.to_string();
            return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
        }
        if self.phase == Phase::Handshake {
            let Progress::Done(()) = self.engine.handshake()? else {
                return Ok(Progress::NeedsInput);
            };
            (self.phase, self.deadline) = (Phase::Established, None);
        }
        Ok(Progress::Done(()))
    }

    /// Receives until `reached` holds or the handshake is over.
    fn poll_handshake_until(
        &mut self,
        cx: &mut Context<'_>,
        reached: fn(&Self) -> bool,
    ) -> Poll<io::Result<()>> {
        while self.phase != Phase::Established && !reached(self) {
            if !matches!(self.advance_handshake()?, Progress::Done(())) && !reached(self) {
                ready!(self.poll_receive(cx))?;
            }
        }
        Poll::Ready(Ok(()))
    }

    fn poll_writable(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_handshake_until(cx, |stream| stream.phase == Phase::Early)
    }

    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let outgoing = &mut self.engine.buffers().outgoing;
        while !outgoing.is_empty() {
            match ready!(Pin::new(&mut self.transport).poll_write(cx, outgoing.as_slices().0))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                len => drop(outgoing.drain(..len)),
            }
        }
        Pin::new(&mut self.transport).poll_flush(cx)
    }

    fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // The peer may be waiting for these bytes. If they cannot be sent, what it sent before
        // is still worth reading.
        let _ = self.poll_send(cx);

        let mut buffer = [std::mem::MaybeUninit::uninit(); 2 * RECORD_LEN];
        let mut buffer = ReadBuf::uninit(&mut buffer);
        if Pin::new(&mut self.transport).poll_read(cx, &mut buffer)?.is_pending() {
            self.engine.trim();
            let Some(deadline) = &mut self.deadline else { return Poll::Pending };
            ready!(deadline.as_mut().poll(cx));
            return Poll::Ready(Err(io::Error::new(
                io::ErrorKind::TimedOut,
                "the peer took too long",
            )));
        }
        if buffer.filled().is_empty() {
            let cut = io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was cut");
            return Poll::Ready(Err(cut));
        }
        self.engine.buffers().incoming.extend(buffer.filled());
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncRead for Stream<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.poll_read_opened(cx, buffer)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Connection for Stream<S> {
    fn opening(&mut self) -> &mut Opening {
        &mut self.opening
    }

    fn export(&mut self, form: Form) -> io::Result<[u8; 32]> {
        opening::export(self.engine.ssl(), form)
    }

    fn end_early_data(&mut self, _: usize) -> bool {
        self.is_early_data_over = self.early_bytes.is_empty();
        self.is_early_data_over
    }

    fn poll_read_wire(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let waker = self.wakers.register(Wakers::READER, cx);
        let cx = &mut Context::from_waker(&waker);
        ready!(self.poll_handshake_until(cx, |stream| !stream.early_bytes.is_empty()))?;
        if !self.early_bytes.is_empty() {
            self.early_bytes.move_into(buffer);
            return Poll::Ready(Ok(()));
        }
        self.early_bytes = EarlyBytes::default();
        while buffer.remaining() > 0 {
            let room = buffer.initialize_unfilled_to(buffer.remaining().min(RECORD_LEN));
            if let Progress::Done(len) = self.engine.read(room)? {
                buffer.advance(len);
                break;
            }
            ready!(self.poll_receive(cx))?;
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for Stream<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        if self.closed {
            return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
        }
        let waker = self.wakers.register(Wakers::WRITER, cx);
        let cx = &mut Context::from_waker(&waker);
        ready!(self.poll_writable(cx))?;
        ready!(self.poll_send(cx))?;
        let data = &data[..data.len().min(RECORD_LEN)];
        let written = match self.phase {
            Phase::Early => self.engine.write_early(data),
            _ => self.engine.write(data),
        };
        let len = completed(written?)?;
        let _ = self.poll_send(cx)?;
        self.engine.trim();
        Poll::Ready(Ok(len))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let waker = self.wakers.register(Wakers::WRITER, cx);
        self.poll_send(&mut Context::from_waker(&waker))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let waker = self.wakers.register(Wakers::WRITER, cx);
        let cx = &mut Context::from_waker(&waker);
        if !self.closed {
            ready!(self.poll_writable(cx))?;
            completed(self.engine.close()?)?;
            self.closed = true;
        }
        // Closing a socket with the client's last handshake message unread would reset it, and
        // lose whatever part of the reply had not left yet.
        ready!(self.poll_handshake_until(cx, |_| false))?;
        ready!(self.poll_send(cx))?;
        match ready!(Pin::new(&mut self.transport).poll_shutdown(cx)) {
            // A peer that has read our close may be gone already.
            Err(error) if error.kind() == io::ErrorKind::NotConnected => Poll::Ready(Ok(())),
            result => Poll::Ready(result),
        }
    }
}

impl<S> std::fmt::Debug for Stream<S> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Stream").field("early_data", &self.early_data).finish_non_exhaustive()
    }
}

/// A write waits for input only if the peer stopped in the middle of a handshake message.
pub(crate) fn completed<T>(progress: Progress<T>) -> io::Result<T> {
    match progress {
        Progress::Done(result) => Ok(result),
        _ => Err(io::Error::new(io::ErrorKind::InvalidData, "unfinished handshake message")),
    }
}

/// What a future gives if it does not have to wait.
pub(crate) fn at_once<T>(future: impl Future<Output = T>) -> Option<T> {
    match std::pin::pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => Some(value),
        Poll::Pending => None,
    }
}

/// Early data that OpenSSL has decrypted and the application has not read yet.
#[derive(Default)]
struct EarlyBytes {
    buffer: Zeroizing<Vec<u8>>,
    start: usize,
    end: usize,
}

impl EarlyBytes {
    /// Never empty, since OpenSSL enforces the limit.
    fn spare(&mut self) -> &mut [u8] {
        self.buffer.resize(MAX_EARLY_DATA as usize + 1, 0);
        &mut self.buffer[self.end..]
    }

    fn is_empty(&self) -> bool {
        self.start == self.end
    }

    fn move_into(&mut self, target: &mut ReadBuf<'_>) {
        let len = target.remaining().min(self.end - self.start);
        target.put_slice(&self.buffer[self.start..][..len]);
        self.start += len;
    }
}

/// Wakes the reading and the writing task together. Each uses both directions of the transport,
/// which remembers only one waker for each.
#[derive(Default)]
pub(crate) struct Wakers(Mutex<[Option<Waker>; 2]>);

impl Wakers {
    pub(crate) const READER: usize = 0;
    pub(crate) const WRITER: usize = 1;

    pub(crate) fn register(self: &Arc<Self>, side: usize, cx: &Context<'_>) -> Waker {
        lock(&self.0)[side] = Some(cx.waker().clone());
        self.clone().into()
    }
}

impl Wake for Wakers {
    fn wake(self: Arc<Self>) {
        let wakers = std::mem::take(&mut *lock(&self.0));
        wakers.into_iter().flatten().for_each(Waker::wake);
    }
}
