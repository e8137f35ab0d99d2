use std::fmt;
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use keyfade_core::hosts::ConnectionLimit;
use keyfade_core::lock;
use keyfade_flight::EarlyData;
use keyfade_flight::admission::Offer;
use keyfade_flight::budget::Source;
use keyfade_server::metrics::Counters;
use openssl::ssl::SslRef;
use quinn::{
    Connecting, Endpoint, Incoming, Runtime, ServerConfig, Side, TokioRuntime,
    ValidationTokenConfig,
};
use tokio::sync::{Notify, Semaphore, mpsc, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout, timeout_at};
use zeroize::Zeroizing;

use super::config::{ABORTED, FIRST_WINDOW, WINDOW, failed, transport_config};
use super::congestion::FirstFlight;
use super::early_limit::EarlyLimit;
use super::endpoint_keys::{self, ConnectionIds};
use super::handoff::Feed;
use super::hello_buffer::{HelloBuffer, PendingHello};
use super::recovery::Recovery;
use super::repeater::Repeater;
use super::session::{Role, Setup};
use super::stream::{Addresses, QuicStream};
use crate::error::{Error, ErrorKind, Internal, entropy};
use crate::server::{Admitted, Credentials, Entrance, Server};
use crate::tls;
use crate::tls::server::Handshake;

/// With this many handshakes unfinished, a new client must first prove its address by Retry.
const RETRY_FROM: usize = 256;
/// With this many, new clients are ignored until they send again.
const MAX_HANDSHAKES: usize = 2048;
/// Connections that get the full receive window, which a peer can keep full. Others keep the first.
const MAX_WIDE: usize = 512;
/// Datagrams that quinn keeps for a connection between announcing it and our accepting it.
const INCOMING_BYTES: u64 = 64 << 10;
/// Asked of the kernel, which may grant less. A first flight is a burst of up to 30 kB.
const RECEIVE_BUFFER: usize = 4 << 20;
/// How long a token from an earlier connection proves a client's address. Each works once.
const TOKEN_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);
/// Sets quinn's first timer to 1.5 s. A narrow link can take over a second to carry both flights, and a
/// client that hears nothing sends again by itself.
const INITIAL_ROUND_TRIP: Duration = Duration::from_millis(500);
/// How long after closing a listener waits for quinn to announce the handshakes that had begun.
const LAST_ARRIVALS: Duration = Duration::from_millis(100);

/// Accepts QUIC connections for a [`Server`], on one UDP socket.
///
/// Handshakes run in the background. Dropping the listener aborts all of its connections.
pub struct QuicListener {
    endpoint: Endpoint,
    address: SocketAddr,
    streams: mpsc::Receiver<(QuicStream, Admitted)>,
    buffer: Arc<HelloBuffer>,
    entrance: Arc<Mutex<Entrance>>,
    counters: Arc<Counters>,
    stop: Arc<Notify>,
    task: JoinHandle<()>,
}

struct Shared {
    server: Server,
    config: ServerConfig,
    address: SocketAddr,
    timeout: Duration,
    wide: Arc<Semaphore>,
    entrance: Arc<Mutex<Entrance>>,
    streams: mpsc::Sender<(QuicStream, Admitted)>,
}

/// What one handshake's task shares with its session.
#[derive(Default)]
struct Progress {
    early_limit: Arc<EarlyLimit>,
    /// The handshake once the server's first flight is written, and whether it has finished.
    seen: Mutex<Option<(Arc<Handshake>, bool)>>,
}

impl Server {
    /// Serves QUIC on `socket`, with the same key and slots as [`Self::accept`].
    ///
    /// The server must have been built with [`quic`](crate::ServerBuilder::quic). Call this within a Tokio
    /// runtime.
    ///
    /// ```
    /// use keyfade_net::{Client, EarlyData, Server};
    /// use tokio::io::AsyncReadExt;
    ///
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let state = tempfile::tempdir()?;
    /// let server = Server::builder(&state).quic(true).start()?;
    /// let mut listener = server.listen_quic(std::net::UdpSocket::bind("127.0.0.1:0")?)?;
    /// let client = Client::builder(listener.local_addr().to_string())
    ///     .server_key(server.key())
    ///     .quic(true)
    ///     .build()?;
    ///
    /// let stream = client.connect_quic(b"ping").await?;
    /// assert_eq!(stream.early_data(), EarlyData::Accepted);
    /// let mut request = [0; 4];
    /// listener.accept().await?.read_exact(&mut request).await?;
    /// assert_eq!(&request, b"ping");
    /// # Ok(())
    /// # }
    /// ```
    pub fn listen_quic(&self, socket: std::net::UdpSocket) -> Result<QuicListener, Error> {
        if !self.key().offers_quic() {
            let message = "this server's key does not offer QUIC; build it with `quic(true)`";
            return Err(Error::new(ErrorKind::Usage, message));
        }
        QuicListener::new(self.clone(), (socket, None), entropy()?.draw(), Entrance::default())
    }
}

impl QuicListener {
    /// Waits for the next connection, and is safe to cancel.
    ///
    /// One comes as soon as its early data is accepted, so that the reply can leave at once, and
    /// otherwise when its handshake is over. Failed handshakes, refused clients and key refreshes never
    /// show here.
    ///
    /// # Errors
    ///
    /// [`Local`](ErrorKind::Local) if the socket has failed. The listener has then stopped for good.
    pub async fn accept(&mut self) -> Result<QuicStream, Error> {
        Ok(self.accept_admitted().await?.0)
    }

    pub(crate) async fn accept_admitted(&mut self) -> Result<(QuicStream, Admitted), Error> {
        let stopped = || Error::new(ErrorKind::Local, "the QUIC socket failed; listen again");
        self.streams.recv().await.ok_or_else(stopped)
    }

    /// The socket's address.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// Ignores new clients from now on. Once the handshakes under way are over, the server is let go
    /// and [`Self::accept`] fails.
    pub(crate) fn stop_accepting(&self) {
        self.buffer.close(None);
        self.stop.notify_one();
    }

    /// From now on the caller sends each client's receipt, and counts its refusals in the result.
    pub(crate) fn leave_receipts_to_caller(&self) -> Arc<Counters> {
        lock(&self.entrance).has_upstream = true;
        self.counters.clone()
    }

    /// With a feed, an earlier server still reads the socket: see [`super::handoff`].
    fn new(
        server: Server,
        (socket, feed): (UdpSocket, Option<OwnedFd>),
        token_key: Zeroizing<[u8; 32]>,
        entrance: Entrance,
    ) -> Result<Self, Error> {
        let unusable = |cause| Error::caused(ErrorKind::Local, "cannot use the UDP socket", cause);
        let _ = rustix::net::sockopt::set_socket_recv_buffer_size(&socket, RECEIVE_BUFFER);
        let address = socket.local_addr().map_err(unusable)?;
        let (ids, feed) =
            (ConnectionIds::new()?, feed.map(Feed::new).transpose().map_err(unusable)?);
        let socket = TokioRuntime.wrap_udp_socket(socket).map_err(unusable)?;
        let buffer = Arc::new(HelloBuffer::new(socket, ids, feed));
        let mut endpoint_config = endpoint_keys::endpoint_config()?;
        endpoint_config.cid_generator(move || ids.generator());

        let timeout = server.handshake_timeout();
        let crypto = Arc::new(Setup::undecided(Repeater::new(Side::Server, None)));
        let mut config = ServerConfig::new(crypto, endpoint_keys::token_key(token_key));
        let mut transport =
            transport_config(server.timers().for_quic_server(), FirstFlight::SERVER);
        transport.receive_window(FIRST_WINDOW.into()).initial_rtt(INITIAL_ROUND_TRIP);
        let mut tokens = ValidationTokenConfig::default();
        tokens.lifetime(TOKEN_LIFETIME).sent(1);
        config
            .validation_token_config(tokens)
            .transport_config(Arc::new(transport))
            .retry_token_lifetime(timeout)
            .max_incoming(MAX_HANDSHAKES)
            .incoming_buffer_size(INCOMING_BYTES)
            .incoming_buffer_size_total(RETRY_FROM as u64 * INCOMING_BYTES);
        let endpoint = Endpoint::new_with_abstract_socket(
            endpoint_config,
            Some(config.clone()),
            buffer.clone(),
            Arc::new(TokioRuntime),
        )
        .map_err(unusable)?;

        let (sender, streams) = mpsc::channel(1);
        let (wide, stop) = (Arc::new(Semaphore::new(MAX_WIDE)), Arc::<Notify>::default());
        let (entrance, counters) = (Arc::new(Mutex::new(entrance)), server.counters());
        let shared = Shared {
            server,
            config,
            address,
            timeout,
            wide,
            entrance: entrance.clone(),
            streams: sender,
        };
        let task =
            tokio::spawn(admit(endpoint.clone(), buffer.clone(), shared.into(), stop.clone()));
        Ok(Self { endpoint, address, streams, buffer, entrance, counters, stop, task })
    }
}

/// A listener's hold on its UDP socket, by which it makes way for a successor.
#[cfg(feature = "internal")]
#[derive(Clone, Debug)]
pub struct SocketShare(Arc<HelloBuffer>);

#[cfg(feature = "internal")]
impl SocketShare {
    /// A listener for a [`Terminator`](crate::tunnel::Terminator), for the named `routes` or else for all.
    /// `socket` comes with a feed if an earlier server still reads it.
    pub fn listen(
        server: &Server,
        socket: (UdpSocket, Option<OwnedFd>),
        token_key: Zeroizing<[u8; 32]>,
        routes: &[String],
    ) -> Result<(QuicListener, Self), Error> {
        let entrance = Entrance { routes: routes.into(), has_upstream: true };
        let listener = QuicListener::new(server.clone(), socket, token_key, entrance)?;
        let share = Self(listener.buffer.clone());
        Ok((listener, share))
    }

    /// From now on, whatever is not for one of the listener's connections goes into `feed`.
    pub fn pass_to(&self, feed: OwnedFd) {
        let _ = rustix::net::sockopt::set_socket_send_buffer_size(&feed, RECEIVE_BUFFER);
        self.0.close(Some(feed));
    }

    /// Whether a successor still depends on this listener for what an earlier one reads.
    pub fn is_between_servers(&self) -> bool {
        self.0.is_between_servers()
    }
}

impl Drop for QuicListener {
    fn drop(&mut self) {
        self.task.abort();
        self.endpoint.close(ABORTED, b"");
    }
}

impl fmt::Debug for QuicListener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("QuicListener").field("address", &self.address).finish_non_exhaustive()
    }
}

/// Chooses between Retry and a handshake before a flight is decided: a client repeats its flight
/// after Retry, and that would be a replay.
async fn admit(
    endpoint: Endpoint,
    buffer: Arc<HelloBuffer>,
    shared: Arc<Shared>,
    stop: Arc<Notify>,
) {
    let mut handshakes = tokio::task::JoinSet::new();
    let limit = ConnectionLimit::new(MAX_HANDSHAKES);
    let mut is_closed = false;
    loop {
        let incoming = tokio::select! {
            incoming = timeout(if is_closed { LAST_ARRIVALS } else { Duration::MAX }, endpoint.accept()) => incoming,
            () = stop.notified() => {
                is_closed = true;
                continue;
            }
        };
        let Ok(incoming) = incoming else { break };
        let Some(incoming) = incoming else { return };
        while handshakes.try_join_next().is_some() {}
        let (pending, peer) = (buffer.claim(&incoming), incoming.remote_address());
        let is_proved = incoming.remote_address_validated();
        if !is_proved && (limit.taken() >= RETRY_FROM || shared.server.wants_address_proof()) {
            let _ = incoming.retry();
        } else if let Some(pending) = pending
            && let Some(permit) = limit.take(is_proved.then_some(peer.ip()))
        {
            let shared = shared.clone();
            handshakes.spawn(async move {
                // Anyone can cause these at will, so they stay out of the default log.
                if let Err(error) = shared.shake_hands(incoming, pending).await {
                    tracing::debug!(%peer, "{error}");
                }
                drop(permit);
            });
        } else {
            incoming.ignore();
        }
    }
    drop(shared);
    while let Some(incoming) = endpoint.accept().await {
        incoming.ignore();
    }
}

impl Shared {
    async fn shake_hands(
        &self,
        incoming: Incoming,
        mut pending: PendingHello,
    ) -> Result<(), Error> {
        let deadline = Instant::now() + self.timeout;
        let local = incoming.local_ip().unwrap_or(self.address.ip());
        let (confirm, confirmed) = watch::channel(false);
        let addresses = Addresses {
            peer: incoming.remote_address(),
            local: SocketAddr::new(local, self.address.port()),
            confirmed,
        };
        let progress = Arc::<Progress>::default();
        let answering = self.answer(incoming, &mut pending, &progress);
        let (connecting, credentials) = timeout_at(deadline, answering).await.map_err(failed)??;
        let (first, _) =
            lock(&progress.seen).clone().ok_or_else(|| failed("TLS has not answered"))?;
        let (connection, handshake) =
            connecting.into_0rtt().map_err(|_| failed("quinn gave no connection"))?;
        let mut stream = QuicStream::new(connection.clone(), addresses);
        stream.report(first.early_data);
        stream.early_limit = progress.early_limit.clone();

        let finishing = async {
            let _ = timeout_at(deadline, handshake).await;
            drop(pending);
            if let Some((finished, true)) = lock(&progress.seen).clone() {
                confirm.send_replace(true);
                self.widen(connection.clone());
                return Ok(finished);
            }
            let error = connection.close_reason().map_or(failed("the peer took too long"), failed);
            connection.close(ABORTED, b"");
            Err(error)
        };
        if first.early_data == EarlyData::Accepted {
            let (passed, finished) =
                tokio::join!(self.pass_on(stream, &first, &credentials), finishing);
            return passed.and(finished.map(drop));
        }
        self.pass_on(stream, &*finishing.await?, &credentials).await
    }

    /// Gives a client that is let in the key, or gives its stream to the application.
    async fn pass_on(
        &self,
        mut stream: QuicStream,
        handshake: &Handshake,
        credentials: &Credentials,
    ) -> Result<(), Error> {
        let admitted = self.server.identify(&mut stream, handshake, credentials).await?;
        if handshake.wants_key {
            return self.server.serve_key(stream, credentials).await;
        }
        let _ = self.streams.send((stream, admitted)).await;
        Ok(())
    }

    fn widen(&self, connection: quinn::Connection) {
        if let Ok(permit) = self.wide.clone().try_acquire_owned() {
            connection.set_receive_window(WINDOW.into());
            tokio::spawn(async move { (connection.closed().await, permit) });
        }
    }

    /// Decides the hello's flight, if it has one, and writes the server's first flight.
    async fn answer(
        &self,
        incoming: Incoming,
        pending: &mut PendingHello,
        progress: &Arc<Progress>,
    ) -> Result<(Connecting, Arc<Credentials>), Error> {
        let source = match incoming.remote_address_validated() {
            true => Source::Address(incoming.remote_address().ip()),
            false => Source::Unproved,
        };
        if source != Source::Unproved {
            pending.repeater().update(Recovery::prove_address);
        }
        let setup = Arc::new(Setup::undecided(pending.repeater().clone()));
        let mut config = self.config.clone();
        config.crypto = setup.clone();

        // quinn has the first datagram already, so a hello that it may complete is decided first.
        let decided = match pending.hello_if_complete() {
            Some(hello) => Some(self.decide(&hello, source, &setup, progress).await?),
            None => None,
        };
        let mut connecting = incoming.accept_with(Arc::new(config)).map_err(failed)?;
        pending.start_repeater();
        let credentials = match decided {
            Some(credentials) => credentials,
            None => tokio::select! {
                Some(hello) = pending.hello() => self.decide(&hello, source, &setup, progress).await?,
                ended = &mut connecting => {
                    return Err(ended.map_or_else(failed, |_| failed("the hello was unreadable")));
                }
            },
        };
        pending.release();
        connecting.handshake_data().await.map_err(failed)?;
        Ok((connecting, credentials))
    }

    /// Chooses the hello's route, decides its flight if it has one, and gives both to `setup`.
    async fn decide(
        &self,
        hello: &[u8],
        source: Source,
        setup: &Setup,
        progress: &Arc<Progress>,
    ) -> Result<Arc<Credentials>, Error> {
        let entrance = lock(&self.entrance).clone();
        let credentials = self.server.route_for(hello, &entrance)?;
        let decided = Mutex::new(match Offer::in_hello(hello) {
            Some(offer) => Some((self.server.decide(&offer, &credentials, source).await?, offer)),
            None => None,
        });
        let context = credentials.quic_tls.clone();
        let ssl = context.new_ssl(entrance.has_upstream).or_fail()?;
        let resume = Box::new(move |ssl: &SslRef| {
            // A decision is used once, and only for the flight that OpenSSL itself has read.
            lock(&decided).take().is_some_and(|(decision, offer)| {
                tls::server::offer(ssl).as_deref() == Some(&offer)
                    && context.resume(ssl, decision).is_ok()
            })
        });
        let early_limit =
            credentials.policy.requires_certificate().then(|| progress.early_limit.clone());
        let progress = Arc::downgrade(progress);
        let observe = Box::new(move |ssl: &SslRef, is_finished| {
            if let Some(progress) = progress.upgrade() {
                *lock(&progress.seen) = Some((Handshake::of(ssl).into(), is_finished));
            }
        });
        setup.decide(ssl, Role::Server { resume, observe, early_limit });
        Ok(credentials)
    }
}
