//! One connection: its socket and its flight are made side by side, and then comes the handshake.

use std::time::Duration;

use keyfade_core::lock;
use keyfade_flight::client::{Attempt, Purpose};
use keyfade_flight::known_path::{Transport, Transports};
use keyfade_flight::{Reason, ServerKey};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::time::Instant;

use super::greeting::{Greeting, doubt_unless_refused};
use super::routes::Opened;
use super::transport::Bytes;
use super::{Client, handshake_timeout};
use crate::any_stream::AnyStream;
use crate::error::{Error, ErrorKind};
use crate::opening::Connection;
use crate::quic::stream::QuicStream;
use crate::sockets::{cannot_connect, gather_writes};
use crate::stream::Stream;

const UNCACHED: &str = "this client has now fetched the server's key and time but cannot keep them, so \
    each new run will fail like this one until it has a writable cache directory, or else the server's \
    current server.pub and a right clock";

/// An open socket and a ClientHello that has not left yet.
pub(crate) struct Dialed {
    opened: Opened,
    attempt: Attempt,
    greeting: Greeting,
    transports: Transports,
    deadline: Deadline,
}

/// When the caller gives up, if ever.
#[derive(Clone, Copy)]
struct Deadline(Option<Instant>);

impl Client {
    /// Opens a TCP connection whose first bytes are `first`, which may be empty.
    ///
    /// As much of `first` as fits travels in the first flight. The rest, or all of it if the
    /// server rejected the flight and cleared it, is queued behind the handshake: read from the
    /// stream or flush it to send that. Returns one round trip after TCP has connected, which is
    /// when a reply to accepted data arrives.
    ///
    /// `first` reaches the server's application at most once.
    ///
    /// # Errors
    ///
    /// - [`DeliveryUnknown`](crate::ErrorKind::DeliveryUnknown): a flight with data has left, and the
    ///   server neither accepted nor cleared it. Do not send that data again blindly. Dropping this
    ///   future leaves the same doubt.
    /// - [`Network`](crate::ErrorKind::Network): the server is out of reach or the handshake failed.
    /// - [`Untrusted`](crate::ErrorKind::Untrusted): the server's certificate is not trusted.
    /// - [`Refused`](crate::ErrorKind::Refused): the server does not let this client in, or cannot reach
    ///   its service. This may return before the server has decided. The first read then fails with this
    ///   error inside an [`std::io::Error`].
    /// - [`Damaged`](crate::ErrorKind::Damaged): the key that the server sent is unusable.
    /// - [`Local`](crate::ErrorKind::Local): OpenSSL or the system's randomness failed.
    ///
    /// After any but the first, no data was delivered, and it is safe to try again.
    pub async fn connect(&self, first: &[u8]) -> Result<Stream, Error> {
        match self.dial(Transports::Only(Transport::Tcp)).await?.send(first).await? {
            AnyStream::Tcp(stream) => Ok(stream),
            AnyStream::Quic(_) => unreachable!("only TCP was tried"),
        }
    }

    /// Like [`Self::connect`], over QUIC: `first` leaves in the very first datagrams, and this
    /// returns after one round trip in all.
    ///
    /// # Errors
    ///
    /// As for [`Self::connect`]. But no handshake comes before the data, so a server that is out of
    /// reach gives `DeliveryUnknown`, just like one whose answers are lost.
    pub async fn connect_quic(&self, first: &[u8]) -> Result<QuicStream, Error> {
        match self.dial(Transports::Only(Transport::Quic)).await?.send(first).await? {
            AnyStream::Quic(stream) => Ok(stream),
            AnyStream::Tcp(_) => unreachable!("only QUIC was tried"),
        }
    }

    /// Like [`Self::connect_quic`], but falls back to TCP if QUIC gets no answer in three round trips, or
    /// in 1.5 seconds on an unknown path. The client then goes straight to TCP for a day.
    ///
    /// Both transports carry the same flight, so `first` still arrives at most once.
    ///
    /// # Errors
    ///
    /// As for [`Self::connect_quic`].
    pub async fn connect_auto(&self, first: &[u8]) -> Result<AnyStream, Error> {
        self.dial(Transports::QuicOrTcp).await?.send(first).await
    }

    /// Connects over the builder's [transport](crate::ClientBuilder::quic), flushes `first`, and gives up
    /// after `limit`.
    ///
    /// # Errors
    ///
    /// As for [`Self::connect`]. Unlike a timeout around that future, this limit tells whether any data
    /// had left: it gives `Network` if not, and otherwise `DeliveryUnknown`.
    pub async fn connect_within(&self, first: &[u8], limit: Duration) -> Result<AnyStream, Error> {
        let deadline = Deadline(Instant::now().checked_add(limit));
        let dialed = deadline.limit(self, self.dial(self.transports())).await??;
        let mut stream = Dialed { deadline, ..dialed }.send(first).await?;
        let flushed = deadline.limit(self, stream.flush()).await;
        flushed
            .map_err(|late| doubt_unless_refused(late, first))?
            .map_err(|cause| Error::broken(cause, stream.opening().refusal(), !first.is_empty()))?;
        Ok(stream)
    }

    /// Like [`Self::connect`], over a connection to the server that the caller has made, as through a
    /// proxy. The client opens no socket of its own for it, not even to refresh the key or to send
    /// [idempotent](crate::ClientBuilder::idempotent) data again. So call [`Self::refresh_over`] whenever
    /// [`Self::wants_refresh`] says so.
    ///
    /// # Errors
    ///
    /// As for [`Self::connect`], and [`Usage`](ErrorKind::Usage) if the client has no key yet.
    pub async fn connect_over<S>(&self, socket: S, first: &[u8]) -> Result<Stream<S>, Error>
    where
        S: AsyncRead + AsyncWrite + Unpin,
    {
        let keyless =
            "the client has no key for the server; give it one, or call refresh_over first";
        let key = self.protocol().key().ok_or_else(|| Error::new(ErrorKind::Usage, keyless))?;
        let preparing = self.prepare(key, self.purpose(), Transports::Only(Transport::Tcp)).await?;
        let (greeting, attempt) = preparing.ready().await?;
        let (sent, early) = greeting.depart(attempt, first);
        let (has_flight, judged) =
            (sent.has_flight(), greeting.send_on(Bytes(socket), &sent, early).await);
        let concluded = greeting.conclude((sent, early), first, judged, None).await;
        concluded
            .map_err(|error| if has_flight { doubt_unless_refused(error, first) } else { error })
    }

    pub(crate) async fn dial(&self, transports: Transports) -> Result<Dialed, Error> {
        self.dial_for(self.key_or_fetched(transports).await?, self.purpose(), transports).await
    }

    async fn dial_for(
        &self,
        last_key: ServerKey,
        purpose: Purpose,
        transports: Transports,
    ) -> Result<Dialed, Error> {
        let preparing = self.prepare(last_key, purpose, transports).await?;
        let opened = self.open(preparing.usable, handshake_timeout(Some(&preparing.key))).await?;
        let (greeting, attempt) = preparing.ready().await?;
        Ok(Dialed { opened, attempt, greeting, transports, deadline: Deadline(None) })
    }
}

impl Dialed {
    pub(crate) async fn send(self, first: &[u8]) -> Result<AnyStream, Error> {
        let Greeting { client, key, .. } = &self.greeting;
        let (client, key, transports) = (client.clone(), key.clone(), self.transports);
        let (has_flight, deadline) = (self.attempt.flight_key().is_some(), self.deadline);
        let error = match self.handshake(first).await {
            Err(error) if has_flight && error.kind() != ErrorKind::Refused => error,
            result => return result,
        };
        if client.0.idempotent {
            let second = async {
                let purpose = Purpose::Handshake(Reason::StaleKey);
                let dialed = deadline.limit(&client, client.dial_for(key, purpose, transports));
                Dialed { deadline, ..dialed.await?? }.handshake(first).await
            };
            if let Ok(stream) = second.await {
                return Ok(stream);
            }
        }
        let will_recur = matches!(error.reason(), Some(Reason::UnknownKey | Reason::EpochAhead))
            && client.has_learnt_in_vain().await;
        let error = doubt_unless_refused(error, first);
        Err(if will_recur { error.and(UNCACHED) } else { error })
    }

    async fn handshake(self, first: &[u8]) -> Result<AnyStream, Error> {
        let Self { opened, attempt, greeting, transports, deadline } = self;
        let (client, (sent, early)) = (&greeting.client.clone(), greeting.depart(attempt, first));
        let race = client.race(opened, |socket| greeting.send_on(socket, &sent, early));
        // Running out of time is a failure like any other: it must stop the flights, and start a refresh.
        let judged = deadline.limit(client, race).await.unwrap_or_else(|late| {
            lock(&client.0.path).fail();
            Err(late)
        });
        let deadline = if judged.is_ok() { deadline } else { Deadline(None) };
        if let (Ok((AnyStream::Tcp(stream), _)), true) = (&judged, client.0.compact) {
            gather_writes(stream.get_ref());
        }
        let concluding = greeting.conclude((sent, early), first, judged, Some(transports));
        deadline
            .limit(client, concluding)
            .await
            .map_err(|late| doubt_unless_refused(late, first))?
    }
}

impl Deadline {
    async fn limit<T>(self, client: &Client, work: impl Future<Output = T>) -> Result<T, Error> {
        let Some(deadline) = self.0 else { return Ok(work.await) };
        let done = tokio::time::timeout_at(deadline, work).await;
        done.map_err(|late| cannot_connect(&client.0.address, std::io::Error::from(late)))
    }
}
