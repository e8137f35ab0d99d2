//! One connection: its socket and its flight are made side by side, and then comes the handshake.

use std::future::poll_fn;
use std::io;
use std::time::Duration;

use keyfade_core::lock;
use keyfade_flight::client::{Attempt, Outcome, Purpose, Sent};
use keyfade_flight::proof::{Binding, Form};
use keyfade_flight::{Reason, ServerKey};
use openssl::ssl::{Ssl, SslRef};
use tokio::net::TcpStream;
use zeroize::Zeroizing;

use super::credentials::Credentials;
use super::transport::{EarlyFlight, Transport};
use super::trust::Judged;
use super::{Client, handshake_timeout};
use crate::error::{Error, ErrorKind, Internal, entropy};
use crate::opening::Connection;
use crate::quic::client::Quic;
use crate::quic::stream::QuicStream;
use crate::stream::Stream;

/// A connected socket and a ClientHello that has not left yet.
pub(crate) struct Dialed<T> {
    client: Client,
    credentials: Credentials,
    key: ServerKey,
    socket: T,
    ssl: Ssl,
    attempt: Attempt,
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
    /// - [`Refused`](crate::ErrorKind::Refused): the server does not let this client in. If the client
    ///   has a certificate and its early data was not accepted, this returns before the server has
    ///   decided. The first read then fails with this error inside an [`io::Error`].
    /// - [`Damaged`](crate::ErrorKind::Damaged): the key that the server sent is unusable.
    /// - [`Local`](crate::ErrorKind::Local): OpenSSL or the system's randomness failed.
    ///
    /// After any but the first, no data was delivered, and it is safe to try again.
    pub async fn connect(&self, first: &[u8]) -> Result<Stream, Error> {
        self.dial::<TcpStream>().await?.send(first).await
    }

    /// Like [`Self::connect`], over QUIC: `first` leaves in the very first datagrams, and this
    /// returns after one round trip in all.
    ///
    /// # Errors
    ///
    /// As for [`Self::connect`]. But no handshake comes before the data, so a server that is out of
    /// reach gives `DeliveryUnknown`, just like one whose answers are lost.
    pub async fn connect_quic(&self, first: &[u8]) -> Result<QuicStream, Error> {
        self.dial::<Quic>().await?.send(first).await
    }

    pub(crate) async fn dial<T: Transport>(&self) -> Result<Dialed<T>, Error> {
        let key = self.key_or_fetched().await?;
        match self.0.early_data {
            true => self.dial_for(key, Purpose::Flight).await,
            false => self.dial_for(key, Purpose::Handshake(Reason::NotOffered)).await,
        }
    }

    async fn dial_for<T: Transport>(
        &self,
        last_key: ServerKey,
        purpose: Purpose,
    ) -> Result<Dialed<T>, Error> {
        // One lock covers all three, so that no refresh or reload can come between them.
        let (key, credentials, attempt) = {
            let (protocol, credentials) = (self.protocol(), lock(&self.0.credentials).clone());
            let key = protocol.key().unwrap_or(last_key);
            let purpose = match purpose {
                Purpose::Flight if !T::takes_flights(&key) => Purpose::Handshake(Reason::StaleKey),
                purpose => purpose,
            };
            let has_certificate = credentials.identity.is_some();
            (key, credentials, protocol.begin(purpose, self.0.trust, has_certificate, self.now()))
        };
        let (judge, alpn) = (credentials.judge.clone(), T::alpn(&key).map(String::from));
        let preparing = tokio::task::spawn_blocking(move || {
            let hello = attempt.hello(entropy()?).or_fail()?;
            Ok::<_, Error>((judge.tls.start(alpn.as_deref(), hello)?, attempt))
        });
        let socket = T::open(&self.0.address, handshake_timeout(Some(&key))).await?;
        let (ssl, attempt) = preparing.await.or_fail()??;
        Ok(Dialed { client: self.clone(), credentials, key, socket, ssl, attempt })
    }

    /// Any refresh starts only now, so that it does not compete with the flight for the link.
    async fn finish(&self, sent: &Sent, outcome: Option<Outcome>) {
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
            self.maintain_in_background(is_due, outcome.is_none());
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
        stream.opening().receipt = judged.expects_receipt.then(Vec::new);
        let Some(identity) = self.identity.as_ref().filter(|_| judged.expects_receipt) else {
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

impl<T: Transport> Dialed<T> {
    pub(crate) async fn send(self, first: &[u8]) -> Result<T::Stream, Error> {
        let (client, key) = (self.client.clone(), self.key.clone());
        let has_flight = self.attempt.flight_key().is_some();
        let error = match self.handshake(first).await {
            Err(error) if has_flight && error.kind() != ErrorKind::Refused => error,
            result => return result,
        };
        if client.0.idempotent {
            let second = async {
                let purpose = Purpose::Handshake(Reason::StaleKey);
                client.dial_for::<T>(key, purpose).await?.handshake(first).await
            };
            if let Ok(stream) = second.await {
                return Ok(stream);
            }
        }
        Err(if first.is_empty() { error } else { error.in_doubt() })
    }

    async fn handshake(self, first: &[u8]) -> Result<T::Stream, Error> {
        let Self { client, credentials, key, socket, ssl, attempt } = self;
        let (identity, timeout) = (credentials.identity.as_deref(), handshake_timeout(Some(&key)));
        let room = key.max_early_data().saturating_sub(identity.map_or(0, |it| it.size));
        let early = &first[..first.len().min(room)];
        let sent = attempt.send(client.now().boot, client.0.idempotent || early.is_empty());
        let judge = {
            let (client, sent) = (client.clone(), sent.clone());
            move |result: io::Result<()>, ssl: &SslRef| client.judge(&sent, result, ssl)
        };
        let (key_digest, alpn) = (key.digest(), T::alpn(&key).unwrap_or_default().as_bytes());
        let server_name = credentials.judge.tls.sent_name().as_bytes();
        let prove = identity.map(|identity| {
            move |exported| {
                let binding =
                    Binding { form: Form::Early, exported, key_digest, server_name, alpn };
                identity.prove(&binding, early)
            }
        });
        let flight =
            EarlyFlight { key: &key, data: early, prove: prove.as_ref().map(|it| it as _) };
        let judged =
            socket.handshake(ssl, sent.has_flight().then_some(flight), timeout, judge).await;
        client.finish(&sent, judged.as_ref().ok().map(|(_, judged)| judged.outcome)).await;

        let (mut stream, judged) = judged?;
        let is_accepted = judged.outcome == Outcome::Accepted;
        let unsent = Zeroizing::new(if is_accepted {
            stream.opening().receipt = judged.expects_receipt.then(Vec::new);
            first[early.len()..].to_vec()
        } else {
            [&credentials.open_late(&mut stream, &judged)?, first].concat()
        });
        T::queue(&mut stream, judged.outcome.early_data(), &unsent)?;
        // Only a late proof is answered a round trip later, which is when a reply would come.
        if is_accepted || identity.is_none() {
            await_receipt(&mut stream, timeout).await?;
        }
        Ok(stream)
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
