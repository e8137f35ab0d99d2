//! A client's connection for other languages: threads share it, and its errors tell of delivery.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll};
use std::time::Duration;

use keyfade_core::lock;
use keyfade_flight::EarlyData;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::sync::watch;
use tokio::time::timeout;

use super::Client;
use crate::any_stream::{AnyStream, ClientStream};
use crate::error::{Error, ErrorKind};
use crate::opening::Connection;

/// How long a closed connection goes on sending what it was given, and then waits for the server's end.
/// Leaving sooner would reset the service's connection, perhaps before the service has read the data.
const LINGER: Duration = Duration::from_secs(10);
/// How much of a reply it discards meanwhile.
const MAX_DISCARDED_LEN: u64 = 1 << 16;

/// A connection whose methods all take `&self`. One read and one write run at a time.
#[derive(Debug)]
pub struct SharedStream {
    stream: Mutex<Option<AnyStream>>,
    early_data: EarlyData,
    reading: tokio::sync::Mutex<()>,
    writing: tokio::sync::Mutex<()>,
    closed: watch::Sender<bool>,
    has_sent: AtomicBool,
    /// A write has not finished, so the server must not take what it has for the whole.
    is_cut_short: AtomicBool,
}

impl SharedStream {
    /// See [`Client::connect_within`].
    pub async fn connect(client: &Client, first: &[u8], limit: Duration) -> Result<Self, Error> {
        let stream = client.connect_within(first, limit).await?;
        Ok(Self {
            early_data: stream.early_data(),
            stream: Mutex::new(Some(stream)),
            reading: Default::default(),
            writing: Default::default(),
            closed: Default::default(),
            has_sent: (!first.is_empty()).into(),
            is_cut_short: false.into(),
        })
    }

    /// What became of the first flight's data.
    pub fn early_data(&self) -> EarlyData {
        self.early_data
    }

    /// Reads at least one byte, or none at the end. Dropping this future loses nothing.
    pub async fn read(&self, buffer: &mut [u8]) -> Result<usize, Error> {
        let (_turn, mut buffer) = (self.reading.lock().await, ReadBuf::new(buffer));
        self.run(|stream, cx| stream.poll_read(cx, &mut buffer)).await?;
        Ok(buffer.filled().len())
    }

    /// Hands all of `data` to the network. If this future is dropped first, nothing more can be written.
    pub async fn write_all(&self, mut data: &[u8]) -> Result<(), Error> {
        let _turn = self.begin_writing().await?;
        self.is_cut_short.store(true, SeqCst);
        while !data.is_empty() {
            self.has_sent.store(true, SeqCst);
            data = &data[self.run(|stream, cx| stream.poll_write(cx, data)).await?..];
        }
        self.run(AsyncWrite::poll_flush).await?;
        self.is_cut_short.store(false, SeqCst);
        Ok(())
    }

    /// Ends the sending side.
    pub async fn shutdown(&self) -> Result<(), Error> {
        let _turn = self.begin_writing().await?;
        self.run(AsyncWrite::poll_shutdown).await
    }

    /// Makes all other calls fail. The future then ends the connection as a kernel would a closed socket.
    pub fn close(&self) -> impl Future<Output = ()> + use<> {
        let (stream, is_whole) = (lock(&self.stream).take(), !self.is_cut_short.load(SeqCst));
        self.closed.send_replace(true);
        async move {
            let Some(mut stream) = stream else { return };
            if is_whole && matches!(timeout(LINGER, stream.shutdown()).await, Ok(Ok(()))) {
                let (mut rest, mut sink) =
                    ((&mut stream).take(MAX_DISCARDED_LEN), tokio::io::sink());
                let _ = timeout(LINGER, tokio::io::copy(&mut rest, &mut sink)).await;
            }
            stream.close().await;
        }
    }

    async fn begin_writing(&self) -> Result<tokio::sync::MutexGuard<'_, ()>, Error> {
        let turn = self.writing.lock().await;
        match self.is_cut_short.load(SeqCst) {
            true => Err(self.failure(io::Error::other("an earlier write did not finish"))),
            false => Ok(turn),
        }
    }

    async fn run<T>(
        &self,
        mut poll: impl FnMut(Pin<&mut AnyStream>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Result<T, Error> {
        let polling = poll_fn(|cx| match &mut *lock(&self.stream) {
            Some(stream) => poll(Pin::new(stream), cx),
            None => Poll::Pending,
        });
        let mut closed = self.closed.subscribe();
        tokio::select! {
            result = polling => result.map_err(|cause| self.failure(cause)),
            _ = closed.wait_for(|&is_closed| is_closed) => Err(Error::new(ErrorKind::Usage, "the connection is closed")),
        }
    }

    fn failure(&self, cause: io::Error) -> Error {
        let refusal = lock(&self.stream).as_mut().and_then(|stream| stream.opening().refusal());
        Error::broken(cause, refusal, self.has_sent.load(SeqCst))
    }
}
