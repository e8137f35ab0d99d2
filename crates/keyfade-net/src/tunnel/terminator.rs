mod session;

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use keyfade_core::hosts::Permit;
use keyfade_flight::budget::Source;
use keyfade_vault::platform::fast_open;
use tokio::net::TcpStream;

use self::session::{Session, Shared};
use super::drain::Drain;
use super::proxy_header;
use super::upstream::{ProxyVersion, Upstream};
use crate::error::Error;
use crate::quic::listener::QuicListener;
use crate::quic::stream::QuicStream;
use crate::server::{Admitted, Entrance, Server};
use crate::sockets::{Listeners, ResetUnlessFinished, accept_paced, within};
use crate::stream::Stream;

/// Past this many unfinished handshakes with data, TCP falls back to its ordinary handshake.
const FAST_OPEN_QUEUE: u16 = 256;
/// How long a drain waits for a client that has sent nothing. Its hello may have been lost once or twice.
const SILENCE_WHILE_DRAINING: Duration = Duration::from_secs(3);

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Ends TLS or QUIC in front of any TCP service, the *upstream*.
///
/// It holds only as many connections as the process has descriptors and memory for. A keyfade client is
/// told when it is full or the upstream is down, and so knows that nothing was delivered.
///
/// Clones count their connections together, and drain together.
#[derive(Clone, Debug)]
#[must_use]
pub struct Terminator {
    upstream: Option<Arc<Upstream>>,
    routes: Arc<[String]>,
    balancers: Vec<IpNet>,
    fast_open: bool,
    drain: Drain,
    shared: Arc<Shared>,
}

impl Terminator {
    /// `upstream` is `host:port`, which is looked up afresh for each connection, or `unix:PATH`.
    pub fn new(upstream: impl Into<String>) -> Result<Self, Error> {
        Ok(Self::with_upstream(Some(Upstream::new(upstream.into(), None)?.into())))
    }

    /// Starts each upstream connection with the client's address, in PROXY protocol version 1.
    ///
    /// Over QUIC or with Fast Open that costs a round trip, in which the client proves its address.
    pub fn proxy_protocol(self, enabled: bool) -> Self {
        self.with_proxy_protocol(enabled.then_some(ProxyVersion::One))
    }

    /// Like [`Self::proxy_protocol`], in version 2, which also gives the name in the client's
    /// certificate as `PP2_SUBTYPE_SSL_CN`.
    ///
    /// A certified client does not wait to prove its address. If its early data is accepted before
    /// that, the address is given as `0.0.0.0`, port 0.
    pub fn proxy_protocol_v2(self) -> Self {
        self.with_proxy_protocol(Some(ProxyVersion::Two))
    }

    /// Takes data in a client's SYN, by TCP Fast Open. Linux allows that only if `net.ipv4.tcp_fastopen`
    /// is 2 or 3.
    pub fn fast_open(mut self, enabled: bool) -> Self {
        self.fast_open = enabled;
        self
    }

    /// Serves every connection to `listeners`, for as long as it is polled.
    pub async fn run(self, server: Server, listeners: impl Into<Listeners>) -> Infallible {
        let listeners = listeners.into();
        let enable = |listener| fast_open::enable_for_listener(listener, FAST_OPEN_QUEUE).is_ok();
        if self.fast_open && !(listeners.0.iter().all(enable) && fast_open::is_on_for_servers()) {
            tracing::warn!(
                "this system has TCP Fast Open turned off for servers; set {} to 3",
                fast_open::SETTING
            );
        }
        let (this, limits) = (Arc::new(self.clone()), &self.shared.limits);
        let watched = server.clone();
        let room = move || {
            let server = watched.clone();
            limits.room_for_handshake(move || server.has_waiting_flights())
        };
        let serve = move |socket, peer: SocketAddr| {
            let (this, server, open) =
                (this.clone(), server.clone(), this.drain.count_connection());
            let is_proved = fast_open::is_established(&socket);
            let permit = match is_proved && this.is_balancer(peer) {
                true => limits.handshakes.take_for_many(peer.ip()),
                false => limits.handshakes.take(is_proved.then_some(peer.ip())),
            };
            async move {
                log_end(peer, this.serve(server, socket, (peer, is_proved), permit).await);
                drop(open);
            }
        };
        let accepting = accept_paced(listeners, room, serve);
        self.drain.accept_until_draining(accepting).await
    }

    /// Serves every connection to `listener`, for as long as it is polled or until that fails.
    pub async fn run_quic(self, mut listener: QuicListener) -> Result<Infallible, Error> {
        let (mut draining, counters) =
            (self.drain.count_listener(), listener.leave_receipts_to_caller());
        let (this, mut stopped) = (Arc::new(self), false);
        loop {
            let accepted = tokio::select! {
                accepted = listener.accept_admitted() => accepted,
                _ = draining.wait_for(|&draining| draining), if !stopped => {
                    stopped = true;
                    listener.stop_accepting();
                    continue;
                }
            };
            let (stream, admitted) = match accepted {
                Err(_) if stopped => break,
                accepted => accepted?,
            };
            let (this, counters, open) =
                (this.clone(), counters.clone(), this.drain.count_connection());
            tokio::spawn(async move {
                let peer = stream.addresses().peer;
                log_end(peer, this.serve_quic(stream, admitted, counters).await);
                drop(open);
            });
        }
        drop(draining);
        // Dropping the listener would abort its connections.
        std::future::pending().await
    }

    /// Takes no new connections, and waits until the open ones have ended. A client that has sent nothing
    /// gets three more seconds.
    ///
    /// Keep polling [`Self::run`] and [`Self::run_quic`] meanwhile. They close the TCP listener and
    /// let go of their [`Server`], so that a new one can start on the same port and directory.
    pub async fn drain(&self) {
        self.drain.run().await;
    }

    /// How many connections are open.
    pub fn connections(&self) -> usize {
        self.drain.connections()
    }

    fn with_upstream(upstream: Option<Arc<Upstream>>) -> Self {
        let (routes, balancers, drain, shared) = Default::default();
        Self { upstream, routes, balancers, fast_open: false, drain, shared }
    }

    fn with_proxy_protocol(mut self, version: Option<ProxyVersion>) -> Self {
        self.upstream.iter_mut().for_each(|it| Arc::make_mut(it).proxy_protocol = version);
        self
    }

    async fn serve(
        &self,
        server: Server,
        socket: TcpStream,
        peer: (SocketAddr, bool),
        permit: Option<Permit>,
    ) -> Result<(), Failure> {
        // A handshake takes far more memory than an idle connection, so it is freed separately.
        let opened = Box::pin(self.open(server, socket, peer, permit)).await?;
        let Some((mut stream, session)) = opened else { return Ok(()) };
        let guard = ResetUnlessFinished::new(stream.get_ref());
        session.run(&mut stream, &self.shared).await?;
        guard.finish(stream.get_ref());
        Ok(())
    }

    async fn open(
        &self,
        server: Server,
        mut socket: TcpStream,
        (peer, is_proved): (SocketAddr, bool),
        permit: Option<Permit>,
    ) -> Result<Option<(Stream, Session)>, Failure> {
        let crowded = || {
            tracing::warn!(
                "closing connections from hosts that have too many unfinished handshakes"
            );
            "the host has too many unfinished handshakes"
        };
        let mut permit = permit.ok_or_else(crowded)?;
        server.timers().apply(&socket);
        let (mut addresses, mut received) = ([peer, socket.local_addr()?], Vec::new());
        within(server.handshake_timeout(), self.await_first_bytes(&socket)).await?;
        if self.is_balancer(peer) {
            // A forged SYN must not pass for the balancer's.
            within(server.handshake_timeout(), await_proof(&socket, is_proved)).await?;
            let told;
            (told, received) =
                within(server.handshake_timeout(), proxy_header::read(&mut socket)).await?;
            addresses = told.unwrap_or(addresses);
            permit = self
                .shared
                .limits
                .handshakes
                .transfer(permit, addresses[0].ip())
                .ok_or_else(crowded)?;
            if received.is_empty() {
                within(server.handshake_timeout(), self.await_first_bytes(&socket)).await?;
            }
        }

        let [client, local] = addresses;
        let is_proved = is_proved || fast_open::is_established(&socket);
        let source = if is_proved { Source::Address(client.ip()) } else { Source::Unproved };
        let entrance = Entrance { routes: self.routes.clone(), has_upstream: true };
        let accepted = server.accept_at(&entrance, (socket, received), source).await?;
        let Some((mut stream, admitted)) = accepted else { return Ok(None) };
        let mut session = Session::new(admitted, &self.upstream, server.counters(), client)?;
        drop(server);
        session.log_start("tcp", stream.peer(), stream.early_data());
        let is_proved = is_proved || fast_open::is_established(stream.get_ref());
        let address = match is_proved || !session.upstream.needs_address() {
            true => client,
            false if session.upstream.can_omit_address(stream.peer()) => proxy_header::UNPROVED,
            false => stream.finish_handshake().await.map(|()| client)?,
        };
        session.header = session.upstream.header(address, local, stream.peer());
        session.handshake = Some(permit);
        Ok(Some((stream, session)))
    }

    fn is_balancer(&self, peer: SocketAddr) -> bool {
        self.balancers.iter().any(|network| network.contains(&peer.ip().to_canonical()))
    }

    async fn await_first_bytes(&self, socket: &TcpStream) -> io::Result<()> {
        let (mut draining, mut byte) = (self.drain.count_listener(), [0]);
        let given_up = async {
            let _ = draining.wait_for(|&draining| draining).await.map(drop);
            tokio::time::sleep(SILENCE_WHILE_DRAINING).await;
        };
        tokio::select! {
            peeked = socket.peek(&mut byte) => peeked.map(drop),
            () = given_up => Err(io::Error::other("the client has sent nothing, and the server is stopping")),
        }
    }

    async fn serve_quic(
        &self,
        mut stream: QuicStream,
        admitted: Admitted,
        counters: Arc<keyfade_server::metrics::Counters>,
    ) -> Result<(), Failure> {
        let (peer, local) = (stream.addresses().peer, stream.addresses().local);
        let mut session = Session::new(admitted, &self.upstream, counters, peer)?;
        session.log_start("quic", stream.peer(), stream.early_data());
        let address = match stream.is_address_proved() || !session.upstream.needs_address() {
            true => peer,
            false if session.upstream.can_omit_address(stream.peer()) => proxy_header::UNPROVED,
            false => stream.peer_addr().await?,
        };
        session.header = session.upstream.header(address, local, stream.peer());
        Ok(session.run(&mut stream, &self.shared).await?)
    }
}

/// For keyfade's other crates. None of this is promised.
#[cfg(feature = "internal")]
impl Terminator {
    /// A terminator for a server whose routes each have an upstream.
    pub fn for_routes() -> Self {
        Self::with_upstream(None)
    }

    /// Serves only the routes with these names over TCP. With none, it serves all.
    pub fn only_routes(mut self, names: &[String]) -> Self {
        self.routes = names.into();
        self
    }

    /// Requires a PROXY header on each TCP connection from these networks, and believes it.
    pub fn behind_balancers(mut self, networks: &[IpNet]) -> Self {
        self.balancers = networks.into();
        self
    }

    /// How many connections it would hold at most.
    pub fn max_connections(&self) -> usize {
        self.shared.limits.max_sessions
    }

    /// Each route's name, and whether its upstream took the last connection, or has had none.
    pub fn upstreams(&self, server: &Server) -> Vec<(String, bool)> {
        let is_up = |upstream: &Option<Arc<Upstream>>| {
            upstream.as_ref().is_none_or(|it| self.shared.is_up(it))
        };
        server
            .routes()
            .iter()
            .map(|it| (it.route.name.clone(), is_up(&it.route.upstream)))
            .collect()
    }

    /// Opens and closes a connection to each route's upstream.
    pub async fn check_upstreams(&self, server: &Server) -> Result<(), Error> {
        let upstreams =
            Vec::from_iter(server.routes().iter().filter_map(|it| it.route.upstream.clone()));
        let checks = Vec::from_iter(upstreams.iter().map(|upstream| self.shared.probe(upstream)));
        futures_util::future::join_all(checks).await.into_iter().collect()
    }
}

/// Waits until a socket that came by Fast Open has finished TCP's handshake.
async fn await_proof(socket: &TcpStream, is_proved: bool) -> io::Result<()> {
    while !is_proved && !fast_open::is_established(socket) {
        socket.peer_addr()?;
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    Ok(())
}

/// Anyone can cause errors at will, so they stay out of the default log.
fn log_end(peer: SocketAddr, result: Result<(), Failure>) {
    match result {
        Ok(()) => tracing::debug!(%peer, "closed"),
        Err(error) => tracing::debug!(%peer, "{error}"),
    }
}
