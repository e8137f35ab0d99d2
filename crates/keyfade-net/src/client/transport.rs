//! What a client needs of TCP or QUIC. Neither decides about trust or sending again.

use std::io;
use std::time::Duration;

use keyfade_flight::proof::Form;
use keyfade_flight::{EarlyData, ServerKey};
use openssl::ssl::{Ssl, SslRef};
use tokio::net::TcpStream;
use zeroize::Zeroizing;

use crate::error::{Error, Internal};
use crate::opening::{self, Connection};
use crate::sockets::open_socket;
use crate::stream::{Phase, Stream, completed};
use crate::tls::engine::Engine;

/// Sees how a handshake ended. If it objects, the handshake's last message is never sent, so the
/// server starts no session.
pub(crate) trait Judge<T>:
    FnOnce(io::Result<()>, &SslRef) -> Result<T, Error> + Send + Sync + 'static
{
}

impl<T, F> Judge<T> for F where
    F: FnOnce(io::Result<()>, &SslRef) -> Result<T, Error> + Send + Sync + 'static
{
}

/// A flight's key and its early data.
pub(crate) struct EarlyFlight<'a> {
    pub(crate) key: &'a ServerKey,
    pub(crate) data: &'a [u8],
    /// Makes the client's proof, if it has a certificate, from TLS's early export.
    pub(crate) prove: Option<&'a Prove<'a>>,
}

type Prove<'a> = dyn Fn([u8; 32]) -> Result<Vec<u8>, Error> + Send + Sync + 'a;

impl EarlyFlight<'_> {
    /// All that goes in the flight. `export` is called only for a proof.
    pub(crate) fn bytes(
        &self,
        export: impl FnOnce() -> io::Result<[u8; 32]>,
    ) -> Result<Zeroizing<Vec<u8>>, Error> {
        let proof = self.prove.map(|prove| prove(export().map_err(Error::handshake)?));
        Ok([&proof.transpose()?.unwrap_or_default(), self.data].concat().into())
    }
}

/// A socket to the server, on which nothing of ours has been sent.
pub(crate) trait Transport: Sized {
    type Stream: Connection;

    fn alpn(key: &ServerKey) -> Option<&str>;

    /// Whether the key has all that a first flight needs.
    fn takes_flights(key: &ServerKey) -> bool;

    async fn open(address: &str, timeout: Duration) -> Result<Self, Error>;

    /// Sends the hello, and the early data if there is a flight. Never sends that data again
    /// except as part of the same flight, or after the server has accepted it.
    async fn handshake<T: Send + 'static>(
        self,
        ssl: Ssl,
        flight: Option<EarlyFlight<'_>>,
        timeout: Duration,
        judge: impl Judge<T>,
    ) -> Result<(Self::Stream, T), Error>;

    /// Records the outcome, and puts `unsent` behind the handshake without waiting.
    fn queue(stream: &mut Self::Stream, outcome: EarlyData, unsent: &[u8]) -> Result<(), Error>;

    fn early_data(stream: &Self::Stream) -> EarlyData;

    /// Drops the stream so that the peer hears of it even if this process exits next.
    async fn close(stream: Self::Stream);
}

impl Transport for TcpStream {
    type Stream = Stream;

    fn alpn(key: &ServerKey) -> Option<&str> {
        key.alpn()
    }

    fn takes_flights(_: &ServerKey) -> bool {
        true
    }

    async fn open(address: &str, timeout: Duration) -> Result<Self, Error> {
        open_socket(address, timeout).await
    }

    async fn handshake<T: Send + 'static>(
        self,
        ssl: Ssl,
        flight: Option<EarlyFlight<'_>>,
        timeout: Duration,
        judge: impl Judge<T>,
    ) -> Result<(Stream, T), Error> {
        let mut engine = Engine::new(ssl).or_fail()?;
        if let Some(flight) = flight {
            // An empty write makes the hello, which the export depends on.
            let early = flight.bytes(|| {
                engine.write_early(&[]).and_then(completed)?;
                opening::export(engine.ssl(), Form::Early)
            })?;
            engine.write_early(&early).and_then(completed).map_err(Error::handshake)?;
        }
        let mut stream = Stream::new(self, engine, Phase::Handshake, timeout);
        let result = stream.handshake().await.map(drop);
        judge(result, stream.engine().ssl()).map(|judged| (stream, judged))
    }

    fn queue(stream: &mut Stream, outcome: EarlyData, unsent: &[u8]) -> Result<(), Error> {
        for record in unsent.chunks(1 << 20) {
            stream.engine().write(record).and_then(completed).map_err(Error::handshake)?;
        }
        stream.report(outcome);
        stream.push();
        Ok(())
    }

    fn early_data(stream: &Stream) -> EarlyData {
        stream.early_data()
    }

    async fn close(_: Stream) {}
}
