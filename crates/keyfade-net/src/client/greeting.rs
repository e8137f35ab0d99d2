//! The steps of one handshake, on whichever socket it runs.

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
use super::transport::Carrier;
use super::trust::Judged;
use super::{Client, handshake_timeout};
use crate::any_stream::ClientStream;
use crate::error::{Error, ErrorKind, Internal, entropy};
use crate::opening::Connection;
use crate::quic;

/// A handshake that has its turn, and whose ClientHello is being made on another thread.
pub(super) struct Preparing {
    client: Client,
    credentials: Credentials,
    pub(super) key: ServerKey,
    /// Those of the transports that the key allows.
    pub(super) usable: Transports,
    hello: tokio::task::JoinHandle<Result<(Hello, Attempt), Error>>,
    turn: OwnedSemaphorePermit,
}

/// All that a handshake is made from, on whichever route it runs.
pub(super) struct Greeting {
    pub(super) client: Client,
    credentials: Credentials,
    pub(super) key: ServerKey,
    hello: Hello,
    turn: OwnedSemaphorePermit,
}

impl Client {
    pub(super) fn purpose(&self) -> Purpose {
        if self.0.early_data { Purpose::Flight } else { Purpose::Handshake(Reason::NotOffered) }
    }

    pub(super) async fn prepare(
        &self,
        last_key: ServerKey,
        purpose: Purpose,
        transports: Transports,
    ) -> Result<Preparing, Error> {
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
        let hello = tokio::task::spawn_blocking(move || {
            Ok((attempt.hello(entropy()?).or_fail()?, attempt))
        });
        Ok(Preparing { client: self.clone(), credentials, key, usable, hello, turn })
    }

    /// Any refresh starts only now, so that it does not compete with the flight for the link.
    async fn finish(&self, sent: &Sent, outcome: Option<Outcome>, transports: Option<Transports>) {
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
        let refresh = transports.filter(|_| is_due).map(|used| self.for_refresh(used));
        if refresh.is_some() || self.protocol().has_unsaved() {
            self.maintain_in_background(refresh, outcome.is_none());
        }
    }
}

impl Preparing {
    pub(super) async fn ready(self) -> Result<(Greeting, Attempt), Error> {
        let Self { client, credentials, key, hello, turn, .. } = self;
        let (mut hello, attempt) = hello.await.or_fail()??;
        hello.options.reads_late_receipt = true;
        Ok((Greeting { client, credentials, key, hello, turn }, attempt))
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

impl Greeting {
    /// Notes that the flight leaves now, and returns as much of `first` as fits in it.
    pub(super) fn depart<'a>(&self, attempt: Attempt, first: &'a [u8]) -> (Sent, &'a [u8]) {
        let proof_len = self.credentials.identity.as_ref().map_or(0, |identity| identity.size);
        let early = &first[..first.len().min(self.key.max_early_data().saturating_sub(proof_len))];
        // A clearance on any route must come in time for the first copy of the flight.
        (attempt.send(self.client.now(), self.client.0.idempotent || early.is_empty()), early)
    }

    pub(super) async fn send_on<C: Carrier>(
        &self,
        socket: C,
        sent: &Sent,
        early: &[u8],
    ) -> Result<(C::Stream, Judged), Error> {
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

    /// Acts on how the handshake ended, and sends whatever of `first` the server does not have. Any
    /// refresh that is due uses `transports`. Without them, the client opens no socket.
    pub(super) async fn conclude<S: ClientStream>(
        self,
        (sent, early): (Sent, &[u8]),
        first: &[u8],
        judged: Result<(S, Judged), Error>,
        transports: Option<Transports>,
    ) -> Result<S, Error> {
        let Self { client, credentials, key, turn, .. } = self;
        drop(turn);
        let outcome = judged.as_ref().ok().map(|(_, judged)| judged.outcome);
        client.finish(&sent, outcome, transports).await;

        let (mut stream, judged) = judged?;
        let is_accepted = judged.outcome == Outcome::Accepted;
        let unsent = Zeroizing::new(if is_accepted {
            stream.opening().receipt = judged.receipt.map(|_| Vec::new());
            first[early.len()..].to_vec()
        } else {
            [&credentials.open_late(&mut stream, &judged)?, first].concat()
        });
        stream.queue(judged.outcome.early_data(), &unsent)?;
        // Only a late proof is answered a round trip later, which is when a reply would come.
        if judged.receipt == Some(Notice::Prompt) && (is_accepted || credentials.identity.is_none())
        {
            await_receipt(&mut stream, handshake_timeout(Some(&key))).await?;
        }
        Ok(stream)
    }
}

/// A failure after `data` has left.
pub(super) fn doubt_unless_refused(error: Error, data: &[u8]) -> Error {
    if data.is_empty() || error.kind() == ErrorKind::Refused { error } else { error.in_doubt() }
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
