//! A flight's way through a server, from its socket to the [`Gate`] and back.

mod admitted;
pub(crate) mod builder;
pub(crate) mod certificate;
mod client_authorities;
mod credentials;
mod identify;
mod monitoring;
mod presentation;
#[cfg_attr(not(feature = "internal"), allow(unreachable_pub, reason = "that feature exports it"))]
pub(crate) mod route;
mod routing;
pub(crate) mod store;

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use keyfade_core::time::WallTime;
use keyfade_flight::ServerKey;
use keyfade_flight::admission::{Decision, Offer, Verdict};
use keyfade_flight::budget::Source;
use keyfade_server::Gate;
use keyfade_server::metrics::Counters;
use keyfade_vault::Clock;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::Instant;

pub(crate) use self::admitted::Admitted;
pub(crate) use self::credentials::Credentials;
pub(crate) use self::route::Entrance;
use crate::error::{Error, Internal};
use crate::sockets::within;
use crate::stream::{Pause, Phase, Stream};
use crate::timers::TimerChoices;
use crate::tls;
use crate::tls::server::Handshake;

const BETWEEN_LOOKS_FOR_KEY: Duration = Duration::from_millis(5);

/// Accepts TLS connections, with early data from clients that know its key.
///
/// It owns a state directory, and derives each epoch's slots in the background. Clones share one
/// server, which stops when the last is dropped.
#[derive(Clone)]
pub struct Server(Arc<Inner>);

struct Inner {
    directory: PathBuf,
    routes: Mutex<Arc<[Arc<Credentials>]>>,
    gate: Arc<Gate>,
    counters: Arc<Counters>,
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
        self.accept_plainly(transport, Source::Unknown).await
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
        self.accept_plainly(transport, Source::Address(address)).await
    }

    async fn accept_plainly<S>(
        &self,
        transport: S,
        source: Source,
    ) -> Result<Option<Stream<S>>, Error>
    where
        S: AsyncRead + AsyncWrite + Unpin,
    {
        let accepted =
            self.accept_at(&Entrance::default(), (transport, Vec::new()), source).await?;
        Ok(accepted.map(|(stream, _)| stream))
    }

    /// `received` has been read from the transport already.
    pub(crate) async fn accept_at<S>(
        &self,
        entrance: &Entrance,
        (mut transport, mut received): (S, Vec<u8>),
        source: Source,
    ) -> Result<Option<(Stream<S>, Admitted)>, Error>
    where
        S: AsyncRead + AsyncWrite + Unpin,
    {
        let (started, timeout) = (Instant::now(), self.handshake_timeout());
        let hello = within(timeout, self.read_hello(&mut transport, &mut received)).await;
        let credentials = self.route_for(&hello.map_err(Error::handshake)?, entrance)?;
        let mut engine = credentials.tls.start(entrance.has_upstream).or_fail()?;
        engine.buffers().incoming = received.into();
        let time_left = timeout.saturating_sub(started.elapsed());
        let mut stream = Stream::new(transport, engine, Phase::Early, time_left);
        while stream.handshake().await.map_err(Error::handshake)? == Pause::NeedsVerdict {
            let ssl = stream.engine().ssl();
            let offer = tls::server::offer(ssl).expect("OpenSSL pauses only for a flight");
            let decision = self.decide(&offer, &credentials, source).await?;
            credentials.tls.resume(ssl, decision).or_fail()?;
        }
        stream.push();

        let handshake = Handshake::of(stream.engine().ssl());
        tls::server::forget_hello(stream.engine().ssl());
        let admitted = self.identify(&mut stream, &handshake, &credentials).await?;
        if handshake.wants_key {
            return self.serve_key(stream, &credentials).await.map(|()| None);
        }
        stream.report(handshake.early_data);
        Ok(Some((stream, admitted)))
    }

    /// Waits until a key that is being made is published.
    async fn await_key(&self) -> Result<(), Error> {
        while !self.0.gate.has_key().or_fail()? {
            tokio::time::sleep(BETWEEN_LOOKS_FOR_KEY).await;
        }
        Ok(())
    }

    pub(crate) fn has_waiting_flights(&self) -> bool {
        self.0.gate.has_waiting_flights()
    }

    pub(crate) fn counters(&self) -> Arc<Counters> {
        self.0.counters.clone()
    }

    pub(crate) fn wants_address_proof(&self) -> bool {
        self.0.gate.wants_address_proof()
    }

    pub(crate) fn timers(&self) -> TimerChoices {
        self.0.timers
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
        credentials: &Credentials,
    ) -> Result<(), Error> {
        self.0.counters.count_refresh();
        let serve = async {
            self.await_key().await.map_err(std::io::Error::other)?;
            let refresh = self.0.gate.refresh(credentials.presentation.endpoint.clone());
            stream.write_all(&refresh.to_bytes()).await?;
            stream.shutdown().await?;
            // Waits for the client's close, so that ours cannot turn into a reset.
            let _ = stream.read(&mut [0]).await;
            Ok(())
        };
        within(self.handshake_timeout(), serve).await.map_err(Error::handshake)
    }
}

/// For keyfade's other crates. None of this is promised.
#[cfg(feature = "internal")]
impl Server {
    /// Returns once a key that is being made is published.
    pub async fn has_key(&self) -> Result<(), Error> {
        self.await_key().await
    }

    /// What holds the state directory.
    pub fn gate(&self) -> &Arc<Gate> {
        &self.0.gate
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
