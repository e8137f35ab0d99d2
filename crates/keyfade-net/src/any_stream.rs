//! A client's connection over whichever transport reached the server.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use keyfade_flight::EarlyData;
use keyfade_flight::proof::Form;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::error::Error;
use crate::opening::{Connection, Opening};
use crate::quic::stream::QuicStream;
use crate::stream::{Stream, completed};

/// What [`Client::connect_auto`](crate::Client::connect_auto) returns. It reads and writes as the stream
/// inside does.
#[derive(Debug)]
pub enum AnyStream {
    /// TLS over TCP.
    Tcp(Stream),
    /// QUIC.
    Quic(QuicStream),
}

impl AnyStream {
    /// Whether the first flight's data was accepted and, if not, why.
    pub fn early_data(&self) -> EarlyData {
        match self {
            Self::Tcp(stream) => stream.early_data(),
            Self::Quic(stream) => stream.early_data(),
        }
    }

    fn inner(&mut self) -> &mut dyn Connection {
        match self {
            Self::Tcp(stream) => stream,
            Self::Quic(stream) => stream,
        }
    }
}

/// What a client does with a stream before it hands that over.
pub(crate) trait ClientStream: Connection + Sized {
    /// Records the outcome, and puts `unsent` behind the handshake without waiting.
    fn queue(&mut self, outcome: EarlyData, unsent: &[u8]) -> Result<(), Error>;

    /// Drops the stream so that the peer hears of it even if this process exits next.
    async fn close(self) {}
}

impl<S: AsyncRead + AsyncWrite + Unpin> ClientStream for Stream<S> {
    fn queue(&mut self, outcome: EarlyData, unsent: &[u8]) -> Result<(), Error> {
        for record in unsent.chunks(1 << 20) {
            self.engine().write(record).and_then(completed).map_err(Error::handshake)?;
        }
        self.report(outcome);
        self.push();
        Ok(())
    }
}

impl ClientStream for AnyStream {
    fn queue(&mut self, outcome: EarlyData, unsent: &[u8]) -> Result<(), Error> {
        match self {
            Self::Tcp(stream) => return stream.queue(outcome, unsent),
            Self::Quic(stream) => {
                stream.report(outcome);
                stream.queue(unsent);
            }
        }
        Ok(())
    }

    async fn close(self) {
        if let Self::Quic(stream) = self {
            stream.close().await;
        }
    }
}

impl Connection for AnyStream {
    fn opening(&mut self) -> &mut Opening {
        self.inner().opening()
    }

    fn poll_read_wire(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.inner().poll_read_wire(cx, buffer)
    }

    fn export(&mut self, form: Form) -> io::Result<[u8; 32]> {
        self.inner().export(form)
    }

    fn end_early_data(&mut self, len: usize) -> bool {
        self.inner().end_early_data(len)
    }
}

impl AsyncRead for AnyStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.poll_read_opened(cx, buffer)
    }
}

impl AsyncWrite for AnyStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(self.inner()).poll_write(cx, data)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(self.inner()).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(self.inner()).poll_shutdown(cx)
    }
}
