//! One connection attempt: TCP and the flight made side by side, then the handshake.

use std::time::Duration;

use keyfade_flight::answer::clearance;
use keyfade_flight::capacity::Capacity;
use keyfade_flight::{EarlyData, Reason, ServerKey};
use tokio::net::TcpStream;

use super::Client;
use crate::error::{Internal, entropy};
use crate::stream::{Phase, completed};
use crate::tls::{self, Engine, ffi};
use crate::{Error, Stream, tunnel};

/// A connected socket and a ClientHello that has not left yet.
pub(crate) struct Dialed {
    client: Client,
    key: ServerKey,
    socket: TcpStream,
    engine: Engine,
    /// Why the hello carries no flight, if it does not.
    no_flight: Option<Reason>,
}

impl Client {
    pub(crate) async fn dial(&self) -> Result<Dialed, Error> {
        let known = self.known_or_fetched().await?;
        let wall = self.0.clock.read().wall;
        if known.wants_refresh(wall) {
            self.refresh_in_background();
        }
        let epoch = if self.0.early_data { known.epoch(wall) } else { Err(Reason::NotOffered) };
        self.dial_for(known.key().clone(), epoch).await
    }

    async fn dial_for(&self, key: ServerKey, epoch: Result<u64, Reason>) -> Result<Dialed, Error> {
        let (client, recipient) = (self.clone(), key.clone());
        let preparing = tokio::task::spawn_blocking(move || {
            let encapsulate = |epoch| recipient.kem().encapsulate(epoch, entropy()?).or_fail();
            client.0.tls.start(recipient.alpn(), epoch.ok().map(encapsulate).transpose()?)
        });
        let socket = tunnel::open_socket(&self.0.address, handshake_timeout(Some(&key))).await?;
        let engine = preparing.await.or_fail()??;
        Ok(Dialed { client: self.clone(), key, socket, engine, no_flight: epoch.err() })
    }
}

impl Dialed {
    pub(crate) async fn send(self, first: &[u8]) -> Result<Stream, Error> {
        let (client, key) = (self.client.clone(), self.key.clone());
        let had_flight = self.no_flight.is_none();
        let error = match self.attempt(first).await {
            Err(error) if had_flight => error,
            Err(error) => {
                // The server may have changed its ALPN protocol.
                client.refresh_in_background();
                return Err(error);
            }
            connected => return connected,
        };
        client.refresh_after_doubt().await;
        if client.0.idempotent {
            let second =
                async { client.dial_for(key, Err(Reason::StaleKey)).await?.attempt(first).await };
            if let Ok(stream) = second.await {
                return Ok(stream);
            }
        }
        Err(if first.is_empty() { error } else { error.in_doubt() })
    }

    async fn attempt(self, first: &[u8]) -> Result<Stream, Error> {
        let Self { client, key, socket, mut engine, no_flight } = self;
        let early = &first[..first.len().min(key.max_early_data())];
        if no_flight.is_none() {
            engine.write_early(early).and_then(completed).map_err(Error::handshake)?;
        }
        let mut stream =
            Stream::new(socket, engine, Phase::Handshake, handshake_timeout(Some(&key)));
        let sent_at = client.0.clock.read().boot;
        let result = stream.handshake().await;
        let waited = client.0.clock.read().boot.saturating_sub(sent_at);
        let ssl = stream.engine().ssl();
        client.0.trust.check(result, ssl, Some(&key))?;

        let outcome = match no_flight {
            Some(reason) => EarlyData::NotSent(reason),
            None if ffi::early_data_accepted(ssl) => EarlyData::Accepted,
            None => match clearance(tls::client::answer(ssl), waited, key.schedule().timing) {
                Ok(reason) => {
                    client.refresh_in_background();
                    EarlyData::Rejected(reason)
                }
                Err(reason) if client.0.idempotent || early.is_empty() => {
                    client.refresh_after_doubt().await;
                    EarlyData::Rejected(reason)
                }
                // The handshake's last message is never sent, so the server starts no session.
                Err(reason) => return Err(Error::withheld(crate::ErrorKind::Network, reason)),
            },
        };
        let unsent = if outcome == EarlyData::Accepted { &first[early.len()..] } else { first };
        for record in unsent.chunks(1 << 20) {
            stream.engine().write(record).and_then(completed).map_err(Error::handshake)?;
        }
        stream.report(outcome);
        stream.push();
        Ok(stream)
    }
}

pub(super) fn handshake_timeout(key: Option<&ServerKey>) -> Duration {
    key.map_or(3 * Capacity::DEFAULT.clearance_window, |key| {
        Duration::from_millis(key.schedule().timing.handshake_timeout())
    })
}
