//! One connection: its socket and its flight are made side by side, and then comes the handshake.

use std::future::poll_fn;
use std::io;
use std::time::Duration;

use keyfade_core::lock;
use keyfade_flight::client::{Attempt, Hello, Outcome, Purpose, Sent};
use keyfade_flight::known_path::{Transport, Transports};
use keyfade_flight::proof::{Binding, Form};
use keyfade_flight::receipt::Notice;
use keyfade_flight::{Reason, ServerKey};
use openssl::ssl::SslRef;
use tokio::sync::OwnedSemaphorePermit;
use zeroize::Zeroizing;

use super::credentials::Credentials;
use super::flight::EarlyFlight;
use super::routes::Opened;
use super::transport::Socket;
use super::trust::Judged;
use super::{Client, handshake_timeout};
use crate::any_stream::AnyStream;
use crate::error::{Error, ErrorKind, Internal, entropy};
use crate::opening::Connection;
use crate::quic;
use crate::quic::stream::QuicStream;
use crate::sockets::gather_writes;
use crate::stream::Stream;

const UNCACHED: &str = "this client has now fetched the server's key and time but cannot keep them, so \
    each new run will fail like this one until it has a writable cache directory, or else the server's \
    current server.pub and a right clock";

/// An open socket and a ClientHello that has not left yet.
pub(crate) struct Dialed {
    opened: Opened,
    attempt: Attempt,
    greeting: Greeting,
    turn: OwnedSemaphorePermit,
}

/// All that a handshake is made from, on whichever route it runs.
struct Greeting {
    client: Client,
    credentials: Credentials,
    key: ServerKey,
    hello: Hello,
    transports: Transports,
}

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
    ///   error inside an [`io::Error`].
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

    pub(crate) async fn dial(&self, transports: Transports) -> Result<Dialed, Error> {
        let key = self.key_or_fetched(transports).await?;
        match self.0.early_data {
            true => self.dial_for(key, Purpose::Flight, transports).await,
            false => self.dial_for(key, Purpose::Handshake(Reason::NotOffered), transports).await,
        }
    }

    async fn dial_for(
        &self,
        last_key: ServerKey,
        purpose: Purpose,
        transports: Transports,
    ) -> Result<Dialed, Error> {
        let turn = self.0.handshakes.clone().acquire_owned();
        let turn = tokio::time::timeout(handshake_timeout(Some(&last_key)), turn).await;
        let busy =
            |_| Error::new(ErrorKind::Network, "too many earlier handshakes are still unfinished");
        let turn = turn.map_err(busy)?.expect("the semaphore is never closed");
        // One lock covers all of these, so that no refresh or reload can come between them.
        let (key, credentials, attempt, usable) = {
            let (protocol, credentials) = (self.protocol(), lock(&self.0.credentials).clone());
            let key = protocol.key().unwrap_or(last_key);
            let (purpose, usable) = match (purpose, transports) {
                _ if quic::client::takes_flights(&key) => (purpose, transports),
                (_, Transports::QuicOrTcp) => (purpose, Transports::Only(Transport::Tcp)),
                (Purpose::Flight, Transports::Only(Transport::Quic)) => {
                    (Purpose::Handshake(Reason::StaleKey), transports)
                }
                _ => (purpose, transports),
            };
            let has_certificate = credentials.identity.is_some();
            let attempt = protocol.begin(purpose, self.0.trust, has_certificate, self.now());
            (key, credentials, attempt, usable)
        };
        let attempt = if self.0.compact { attempt.without_ml_kem() } else { attempt };
        let preparing = tokio::task::spawn_blocking(move || {
            Ok::<_, Error>((attempt.hello(entropy()?).or_fail()?, attempt))
        });
        let opened = self.open(usable, handshake_timeout(Some(&key))).await?;
        let (mut hello, attempt) = preparing.await.or_fail()??;
        hello.options.reads_late_receipt = true;
        let greeting = Greeting { client: self.clone(), credentials, key, hello, transports };
        Ok(Dialed { opened, attempt, greeting, turn })
    }

    /// Any refresh starts only now, so that it does not compete with the flight for the link.
    async fn finish(&self, sent: &Sent, outcome: Option<Outcome>, transports: Transports) {
        self.protocol().finish(sent, outcome);
        if matches!(outcome, None | Some(Outcome::Repeatable(_))) {
            // The program may exit on the error, and its next run must not send another flight.
            self.update_cache().await;
        }
        let is_due = match outcome {
            // Even a handshake without a flight fails if the server has changed its ALPN protocol.
            None | Some(Outcome::NotSent(Reason::StaleKey)) => true,
            Some(_) => self.0.early_data && self.protocol().wants_refresh(self.now()),
        };
        if is_due || self.protocol().has_unsaved() {
            self.maintain_in_background(
                is_due.then(|| self.for_refresh(transports)),
                outcome.is_none(),
            );
        }
    }
}

impl Credentials {
    /// Starts a stream whose handshake took no early data. Returns the proof to send first, if any.
    pub(super) fn open_late(
        &self,
        stream: &mut impl Connection,
        judged: &Judged,
    ) -> Result<Vec<u8>, Error> {
        stream.opening().receipt = judged.receipt.map(|_| Vec::new());
        let Some(identity) = self.identity.as_ref().filter(|_| judged.receipt.is_some()) else {
            return Ok(Vec::new());
        };
        let binding = Binding {
            form: Form::Late,
            exported: stream.export(Form::Late).map_err(Error::handshake)?,
            key_digest: &[],
            server_name: self.judge.tls.sent_name().as_bytes(),
            alpn: &judged.alpn,
        };
        identity.prove(&binding, &[])
    }
}

impl Dialed {
    pub(crate) async fn send(self, first: &[u8]) -> Result<AnyStream, Error> {
        let Greeting { client, key, transports, .. } = &self.greeting;
        let (client, key, transports) = (client.clone(), key.clone(), *transports);
        let has_flight = self.attempt.flight_key().is_some();
        let error = match self.handshake(first).await {
            Err(error) if has_flight && error.kind() != ErrorKind::Refused => error,
            result => return result,
        };
        if client.0.idempotent {
            let second = async {
                let purpose = Purpose::Handshake(Reason::StaleKey);
                client.dial_for(key, purpose, transports).await?.handshake(first).await
            };
            if let Ok(stream) = second.await {
                return Ok(stream);
            }
        }
        let will_recur = matches!(error.reason(), Some(Reason::UnknownKey | Reason::EpochAhead))
            && client.has_learnt_in_vain().await;
        let error = if first.is_empty() { error } else { error.in_doubt() };
        Err(if will_recur { error.and(UNCACHED) } else { error })
    }

    async fn handshake(self, first: &[u8]) -> Result<AnyStream, Error> {
        let Self { opened, attempt, greeting, turn } = self;
        let Greeting { client, credentials, key, transports, .. } = &greeting;
        let (identity, timeout) = (credentials.identity.as_deref(), handshake_timeout(Some(key)));
        let room = key.max_early_data().saturating_sub(identity.map_or(0, |it| it.size));
        let early = &first[..first.len().min(room)];
        // A clearance on any route must come in time for the first copy of the flight.
        let sent = attempt.send(client.now(), client.0.idempotent || early.is_empty());
        let judged = client.race(opened, |socket| greeting.send_on(socket, &sent, early)).await;
        drop(turn);
        let outcome = judged.as_ref().ok().map(|(_, judged)| judged.outcome);
        client.finish(&sent, outcome, *transports).await;

        let (mut stream, judged) = judged?;
        let is_accepted = judged.outcome == Outcome::Accepted;
        let unsent = Zeroizing::new(if is_accepted {
            stream.opening().receipt = judged.receipt.map(|_| Vec::new());
            first[early.len()..].to_vec()
        } else {
            [&credentials.open_late(&mut stream, &judged)?, first].concat()
        });
        if let (AnyStream::Tcp(stream), true) = (&stream, client.0.compact) {
            gather_writes(stream.get_ref());
        }
        stream.queue(judged.outcome.early_data(), &unsent)?;
        // Only a late proof is answered a round trip later, which is when a reply would come.
        if judged.receipt == Some(Notice::Prompt) && (is_accepted || identity.is_none()) {
            await_receipt(&mut stream, timeout).await?;
        }
        Ok(stream)
    }
}

impl Greeting {
    async fn send_on(
        &self,
        socket: Socket,
        sent: &Sent,
        early: &[u8],
    ) -> Result<(AnyStream, Judged), Error> {
        let Self { client, credentials, key, hello, .. } = self;
        let (tls, alpn) = (&credentials.judge.tls, socket.alpn(key));
        let ssl = tls.start(alpn, hello)?;
        let judge = {
            let (client, sent) = (client.clone(), sent.clone());
            move |result: io::Result<()>, ssl: &SslRef| client.judge(&sent, result, ssl)
        };
        let (key_digest, alpn) = (key.digest(), alpn.unwrap_or_default().as_bytes());
        let server_name = tls.sent_name().as_bytes();
        let prove = credentials.identity.as_deref().map(|identity| {
            move |exported| {
                let binding =
                    Binding { form: Form::Early, exported, key_digest, server_name, alpn };
                identity.prove(&binding, early)
            }
        });
        let flight = EarlyFlight { key, data: early, prove: prove.as_ref().map(|it| it as _) };
        let timeout = handshake_timeout(Some(key));
        socket.handshake(ssl, sent.has_flight().then_some(flight), timeout, judge).await
    }
}

pub(super) async fn await_receipt(
    stream: &mut impl Connection,
    timeout: Duration,
) -> Result<(), Error> {
    let receipt = tokio::time::timeout(timeout, poll_fn(|cx| stream.poll_receipt(cx))).await;
    receipt.unwrap_or_else(|late| Err(late.into())).map_err(|cause| {
        stream.opening().refusal().map_or_else(|| Error::handshake(cause), Error::refused)
    })
}
