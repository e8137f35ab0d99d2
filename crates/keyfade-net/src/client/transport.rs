//! A client's socket, over TCP or QUIC. Neither decides about trust or sending again.

use std::time::Duration;

use keyfade_flight::ServerKey;
use keyfade_flight::proof::Form;
use openssl::ssl::Ssl;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::flight::{EarlyFlight, Judge};
use crate::any_stream::{AnyStream, ClientStream};
use crate::error::{Error, Internal};
use crate::opening;
use crate::quic::client::Quic;
use crate::quic::config;
use crate::stream::{Phase, Stream, completed};
use crate::tls::engine::Engine;

/// A socket to the server, on which nothing of ours has been sent.
pub(super) trait Carrier: Sized {
    type Stream: ClientStream;

    fn alpn<'a>(&self, key: &'a ServerKey) -> Option<&'a str> {
        key.alpn()
    }

    /// Sends the hello, and the early data if there is a flight. Never sends that data again
    /// except as part of the same flight, or after the server has accepted it.
    async fn handshake<T: Send + 'static>(
        self,
        ssl: Ssl,
        flight: Option<EarlyFlight<'_>>,
        timeout: Duration,
        judge: impl Judge<T>,
    ) -> Result<(Self::Stream, T), Error>;
}

/// A socket that the client opened itself.
pub(super) enum Socket {
    Tcp(TcpStream),
    Quic(Quic),
}

/// Any stream of bytes to the server.
pub(super) struct Bytes<S>(pub(super) S);

impl Socket {
    /// Whether the server has answered already. With Fast Open, TCP has no peer until the first write.
    pub(super) fn is_connected(&self) -> bool {
        matches!(self, Self::Tcp(socket) if socket.peer_addr().is_ok())
    }
}

impl Carrier for Socket {
    type Stream = AnyStream;

    fn alpn<'a>(&self, key: &'a ServerKey) -> Option<&'a str> {
        match self {
            Self::Tcp(_) => key.alpn(),
            Self::Quic(_) => Some(config::alpn(key.alpn())),
        }
    }

    async fn handshake<T: Send + 'static>(
        self,
        ssl: Ssl,
        flight: Option<EarlyFlight<'_>>,
        timeout: Duration,
        judge: impl Judge<T>,
    ) -> Result<(AnyStream, T), Error> {
        match self {
            Self::Tcp(socket) => {
                let (stream, judged) = Bytes(socket).handshake(ssl, flight, timeout, judge).await?;
                Ok((AnyStream::Tcp(stream), judged))
            }
            Self::Quic(quic) => {
                let (stream, judged) = quic.handshake(ssl, flight, timeout, judge).await?;
                Ok((AnyStream::Quic(stream), judged))
            }
        }
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Carrier for Bytes<S> {
    type Stream = Stream<S>;

    async fn handshake<T: Send + 'static>(
        self,
        ssl: Ssl,
        flight: Option<EarlyFlight<'_>>,
        timeout: Duration,
        judge: impl Judge<T>,
    ) -> Result<(Stream<S>, T), Error> {
        let mut engine = Engine::new(ssl).or_fail()?;
        if let Some(flight) = flight {
            // An empty write makes the hello, which the export depends on.
            let early = flight.bytes(|| {
                engine.write_early(&[]).and_then(completed)?;
                opening::export(engine.ssl(), Form::Early)
            })?;
            engine.write_early(&early).and_then(completed).map_err(Error::handshake)?;
        }
        let mut stream = Stream::new(self.0, engine, Phase::Handshake, timeout);
        let result = stream.handshake().await.map(drop);
        judge(result, stream.engine().ssl()).map(|judged| (stream, judged))
    }
}
