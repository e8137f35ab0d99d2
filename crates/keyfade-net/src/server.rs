//! A flight's way through a server, from its socket to the [`Gate`] and back.

pub(crate) mod builder;
pub(crate) mod certificate;
mod client_authorities;
mod credentials;
mod identify;
mod monitoring;
mod presentation;
pub(crate) mod store;

use std::fmt;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use keyfade_core::lock;
use keyfade_core::time::WallTime;
use keyfade_flight::ServerKey;
use keyfade_flight::admission::{Decision, Offer, Verdict};
use keyfade_flight::budget::Source;
use keyfade_server::Gate;
use keyfade_server::metrics::Counters;
use keyfade_vault::Clock;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use self::credentials::ClientRules;
pub(crate) use self::credentials::Credentials;
use crate::error::{Error, Internal};
use crate::stream::{Pause, Phase, Stream};
use crate::timers::TimerChoices;
use crate::tls;
use crate::tls::server::Handshake;

/// Accepts TLS connections, with early data from clients that know its key.
///
/// It owns a state directory, and derives each epoch's slots in the background. Clones share one
/// server, which stops when the last is dropped.
#[derive(Clone)]
pub struct Server(Arc<Inner>);

struct Inner {
    certificate: presentation::Source,
    client_rules: ClientRules,
    credentials: Mutex<Arc<Credentials>>,
    gate: Gate,
    counters: Counters,
    timers: TimerChoices,
    /// When to look at the certificate's end next, and at those of the revocation lists.
    next_expiry_checks: Mutex<[WallTime; 2]>,
    clock: Clock,
}

impl Server {
    /// The current public key, as in the state directory's `server.pub`.
    pub fn key(&self) -> ServerKey {
        self.0.gate.keys().key()
    }

    /// Reads the files of the certificate, the client authorities and the revocation lists again, for
    /// all later handshakes.
    ///
    /// # Errors
    ///
    /// The old certificate stays if the new one is unreadable, or if clients with the current key would
    /// refuse it. The old authorities and lists stay if any of them is unusable. Neither failure keeps
    /// the other part from being reloaded.
    pub fn reload_certificate(&self) -> Result<(), Error> {
        let (old, rules) = (self.credentials(), &self.0.client_rules);
        let (mut presentation, mut authorities) =
            (old.presentation.clone(), old.client_authorities.clone());
        let certified =
            self.0.certificate.load(Some(&self.key())).map(|new| presentation = new.into());
        let authorised = rules.load().map(|new| authorities = new);
        let endpoint = presentation.endpoint.clone();
        *lock(&self.0.credentials) = Credentials::new(presentation, authorities, rules)?;
        authorised.and(certified).and(self.0.gate.keys().set_endpoint(endpoint).or_fail())
    }

    /// Runs the server's side of a handshake. Spawn a task for each call.
    ///
    /// Returns as soon as early data is accepted, so that the reply can leave at once, and
    /// otherwise when the handshake is over. Returns `None` if the client only asked for the key.
    /// On a TCP socket, turn Nagle's algorithm off first.
    ///
    /// Unless the server [requires certificates](crate::ServerBuilder::client_ca_file), the client is
    /// anonymous: anyone who has the public key can make a valid flight. Prefer [`Self::accept_from`]
    /// where the client's address is known.
    ///
    /// # Errors
    ///
    /// [`Network`](crate::ErrorKind::Network) if the handshake fails or takes too long, or if
    /// clearance is withheld from a stock TLS client, which would otherwise send its data again.
    /// [`Refused`](crate::ErrorKind::Refused) if the client's certificate does not let it in.
    /// [`Local`](crate::ErrorKind::Local) if OpenSSL cannot set up a connection. In each case no data
    /// has been delivered, and the server goes on working. Anyone can cause the first two at will.
    pub async fn accept<S>(&self, transport: S) -> Result<Option<Stream<S>>, Error>
    where
        S: AsyncRead + AsyncWrite + Unpin,
    {
        self.accept_with_budget(transport, Source::Unknown).await
    }

    /// Like [`Self::accept`], for a client at `address`. One address can erase only a share of an
    /// epoch's slots, so a flood from it leaves early data to the others.
    ///
    /// # Errors
    ///
    /// As for [`Self::accept`].
    pub async fn accept_from<S>(
        &self,
        transport: S,
        address: IpAddr,
    ) -> Result<Option<Stream<S>>, Error>
    where
        S: AsyncRead + AsyncWrite + Unpin,
    {
        self.accept_with_budget(transport, Source::Address(address)).await
    }

    pub(crate) async fn accept_with_budget<S>(
        &self,
        transport: S,
        source: Source,
    ) -> Result<Option<Stream<S>>, Error>
    where
        S: AsyncRead + AsyncWrite + Unpin,
    {
        let credentials = self.begin_handshake();
        let engine = credentials.tls.start().or_fail()?;
        let mut stream = Stream::new(transport, engine, Phase::Early, self.handshake_timeout());
        while stream.handshake().await.map_err(Error::handshake)? == Pause::NeedsVerdict {
            let ssl = stream.engine().ssl();
            let offer = tls::server::offer(ssl).expect("OpenSSL pauses only for a flight");
            let decision = self.decide(offer, &credentials, source).await?;
            credentials.tls.resume(ssl, decision).or_fail()?;
        }
        stream.push();

        let handshake = Handshake::of(stream.engine().ssl());
        self.identify(&mut stream, &handshake, &credentials).await?;
        if handshake.wants_key {
            return self.serve_key(stream).await.map(|()| None);
        }
        stream.report(handshake.early_data);
        Ok(Some(stream))
    }

    pub(crate) fn begin_handshake(&self) -> Arc<Credentials> {
        let credentials = self.credentials();
        self.0.counters.count_handshake();
        self.warn_of_expiry(&credentials);
        credentials
    }

    pub(crate) fn wants_address_proof(&self) -> bool {
        self.0.gate.wants_address_proof()
    }

    pub(crate) fn timers(&self) -> TimerChoices {
        self.0.timers
    }

    fn credentials(&self) -> Arc<Credentials> {
        lock(&self.0.credentials).clone()
    }

    pub(crate) fn handshake_timeout(&self) -> Duration {
        self.0.gate.keys().catalog().schedule.timing.handshake_timeout()
    }

    /// After an error, drop the connection.
    pub(crate) async fn decide(
        &self,
        offer: &Offer,
        credentials: &Credentials,
        source: Source,
    ) -> Result<Decision, Error> {
        let decision = self.0.gate.admit(offer, &credentials.policy, source).await;
        // An accepted flight is counted later, once TLS has taken its data and its client is let in.
        self.count(Some(decision.verdict()).filter(|&verdict| verdict != Verdict::Accept));
        decision.for_client(offer).map_err(Error::withheld)
    }

    fn count(&self, verdict: Option<Verdict>) {
        if let Some(verdict) = verdict {
            self.0.counters.count_verdict(verdict);
        }
    }

    pub(crate) async fn serve_key(
        &self,
        mut stream: impl AsyncRead + AsyncWrite + Unpin,
    ) -> Result<(), Error> {
        self.0.counters.count_refresh();
        let refresh = self.0.gate.refresh();
        let serve = async {
            stream.write_all(&refresh.to_bytes()).await?;
            stream.shutdown().await?;
            // Waits for the client's close, so that ours cannot turn into a reset.
            let _ = stream.read(&mut [0]).await;
            Ok(())
        };
        let served = tokio::time::timeout(self.handshake_timeout(), serve).await;
        served.unwrap_or_else(|late| Err(late.into())).map_err(Error::handshake)
    }
}

#[cfg(feature = "testing")]
impl Server {
    /// Does now whatever the schedule calls for, and waits for any slots being derived.
    pub fn catch_up(&self) -> Result<(), Error> {
        self.0.gate.catch_up().or_fail()
    }

    /// A slot of the current key as a thief would find it, if its epoch is open.
    pub fn peek_slot(&self, epoch: u64, number: u32) -> Option<zeroize::Zeroizing<Vec<u8>>> {
        self.0.gate.store().peek(epoch, number)
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("key", &self.key()).finish_non_exhaustive()
    }
}
