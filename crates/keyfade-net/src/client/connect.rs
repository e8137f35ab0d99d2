//! One connection: its socket and its flight are made side by side, and then comes the handshake.

use std::io;

use keyfade_flight::client::{Attempt, Outcome, Purpose, Sent};
use keyfade_flight::{Reason, ServerKey};
use openssl::ssl::{Ssl, SslRef};
use tokio::net::TcpStream;

use super::transport::Transport;
use super::{Client, handshake_timeout};
use crate::error::{Error, Internal, entropy};
use crate::quic::client::Quic;
use crate::quic::stream::QuicStream;
use crate::stream::Stream;

/// A connected socket and a ClientHello that has not left yet.
pub(crate) struct Dialed<T> {
    client: Client,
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
        if self.protocol().wants_refresh(self.now()) || !T::takes_flights(&key) {
            self.refresh_in_background();
        }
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
        // One lock covers both, so that a refresh cannot give the attempt another key.
        let (key, attempt) = {
            let (protocol, now) = (self.protocol(), self.now());
            let key = protocol.key(now).unwrap_or(last_key);
            let purpose = match purpose {
                Purpose::Flight if !T::takes_flights(&key) => Purpose::Handshake(Reason::StaleKey),
                purpose => purpose,
            };
            (key, protocol.begin(purpose, self.0.trust, now))
        };
        let (client, alpn) = (self.clone(), T::alpn(&key).map(String::from));
        let preparing = tokio::task::spawn_blocking(move || {
            let flight = attempt.encapsulate(entropy()?).or_fail()?;
            Ok::<_, Error>((client.0.tls.start(alpn.as_deref(), flight)?, attempt))
        });
        let socket = T::open(&self.0.address, handshake_timeout(Some(&key))).await?;
        let (ssl, attempt) = preparing.await.or_fail()??;
        Ok(Dialed { client: self.clone(), key, socket, ssl, attempt })
    }

    async fn finish(&self, sent: &Sent, outcome: Option<Outcome>) {
        let has_changed = self.protocol().finish(sent, outcome, self.now());
        if has_changed {
            self.update_cache().await;
        }
        // Even a handshake without a flight fails if the server has changed its ALPN protocol.
        if outcome.is_none() || (sent.has_flight() && self.protocol().wants_refresh(self.now())) {
            self.refresh_in_background();
        }
    }
}

impl<T: Transport> Dialed<T> {
    pub(crate) async fn send(self, first: &[u8]) -> Result<T::Stream, Error> {
        let (client, key) = (self.client.clone(), self.key.clone());
        let has_flight = self.attempt.flight_key().is_some();
        let error = match self.handshake(first).await {
            Err(error) if has_flight => error,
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
        let Self { client, key, socket, ssl, attempt } = self;
        let early = &first[..first.len().min(key.max_early_data())];
        let sent =
            attempt.send(client.0.clock.read().boot, client.0.idempotent || early.is_empty());
        let judge = {
            let (client, sent) = (client.clone(), sent.clone());
            move |result: io::Result<()>, ssl: &SslRef| client.judge(&sent, result, ssl)
        };
        let flight = sent.has_flight().then_some((&key, early));
        let judged = socket.handshake(ssl, flight, handshake_timeout(Some(&key)), judge).await;
        client.finish(&sent, judged.as_ref().ok().map(|(_, outcome)| *outcome)).await;

        let (mut stream, outcome) = judged?;
        let delivered = if outcome == Outcome::Accepted { early.len() } else { 0 };
        T::queue(&mut stream, outcome.early_data(), &first[delivered..])?;
        Ok(stream)
    }
}
