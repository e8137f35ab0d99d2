use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use keyfade_flight::EarlyData;
use keyfade_flight::budget::Source;
use keyfade_vault::platform::fast_open;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::watch;

use super::proxy_header;
use super::splice::splice;
use crate::error::Error;
use crate::opening::Peer;
use crate::quic::listener::QuicListener;
use crate::quic::stream::QuicStream;
use crate::server::Server;
use crate::sockets::{Listeners, ResetUnlessFinished, accept_forever, host_of, open_prepared};

const UPSTREAM_TIMEOUT: Duration = Duration::from_secs(10);
/// Past this many unfinished handshakes with data, TCP falls back to its ordinary handshake.
const FAST_OPEN_QUEUE: u16 = 256;

/// Ends TLS or QUIC in front of any TCP service, the *upstream*.
///
/// Clones count their connections together, and drain together.
#[derive(Clone, Debug)]
#[must_use]
pub struct Terminator {
    upstream: String,
    proxy_protocol: Option<ProxyVersion>,
    fast_open: bool,
    draining: watch::Sender<bool>,
    /// Each open connection holds a receiver.
    open: watch::Sender<()>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ProxyVersion {
    One,
    Two,
}

impl Terminator {
    /// `upstream` is `host:port`, and is looked up afresh for each connection.
    pub fn new(upstream: impl Into<String>) -> Result<Self, Error> {
        let upstream = upstream.into();
        host_of(&upstream)?;
        let (draining, open) = (watch::Sender::new(false), watch::Sender::new(()));
        Ok(Self { upstream, proxy_protocol: None, fast_open: false, draining, open })
    }

    /// Starts each upstream connection with the client's address, in PROXY protocol version 1.
    ///
    /// Over QUIC or with Fast Open that costs a round trip, in which the client proves its address.
    pub fn proxy_protocol(mut self, enabled: bool) -> Self {
        self.proxy_protocol = enabled.then_some(ProxyVersion::One);
        self
    }

    /// Like [`Self::proxy_protocol`], in version 2, which also gives the name in the client's
    /// certificate as `PP2_SUBTYPE_SSL_CN`.
    ///
    /// A certified client does not wait to prove its address. If its early data is accepted before
    /// that, the address is given as `0.0.0.0`, port 0.
    pub fn proxy_protocol_v2(mut self) -> Self {
        self.proxy_protocol = Some(ProxyVersion::Two);
        self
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
        let (this, mut draining) = (Arc::new(self.clone()), self.draining.subscribe());
        let accepting = accept_forever(listeners, move |socket, peer| {
            let (this, server, open) = (this.clone(), server.clone(), this.open.subscribe());
            async move {
                log_end(peer, this.serve(server, socket, peer).await);
                drop(open);
            }
        });
        tokio::select! {
            // Connections that the kernel has queued would be reset.
            biased;
            never = accepting => match never {},
            _ = draining.wait_for(|&draining| draining) => {}
        }
        drop(draining);
        std::future::pending().await
    }

    /// Serves every connection to `listener`, for as long as it is polled or until that fails.
    pub async fn run_quic(self, mut listener: QuicListener) -> Result<Infallible, Error> {
        let (mut draining, this) = (self.draining.subscribe(), Arc::new(self));
        let mut stopped = false;
        loop {
            let accepted = tokio::select! {
                accepted = listener.accept() => accepted,
                _ = draining.wait_for(|&draining| draining), if !stopped => {
                    stopped = true;
                    listener.stop_accepting();
                    continue;
                }
            };
            let stream = match accepted {
                Err(_) if stopped => break,
                accepted => accepted?,
            };
            let (this, open) = (this.clone(), this.open.subscribe());
            tokio::spawn(async move {
                log_end(stream.addresses().peer, this.serve_quic(stream).await);
                drop(open);
            });
        }
        drop(draining);
        // Dropping the listener would abort its connections.
        std::future::pending().await
    }

    /// Takes no new connections, and waits until the open ones have ended.
    ///
    /// Keep polling [`Self::run`] and [`Self::run_quic`] meanwhile. They close the TCP listener and
    /// let go of their [`Server`], so that a new one can start on the same port and directory.
    pub async fn drain(&self) {
        self.draining.send_replace(true);
        self.draining.closed().await;
        self.open.closed().await;
    }

    /// How many connections are open.
    pub fn connections(&self) -> usize {
        self.open.receiver_count()
    }

    async fn serve(
        &self,
        server: Server,
        socket: TcpStream,
        peer: SocketAddr,
    ) -> Result<(), Box<dyn std::error::Error>> {
        let local = socket.local_addr()?;
        server.timers().apply(&socket);
        let source = match fast_open::is_established(&socket) {
            true => Source::Address(peer.ip()),
            false => Source::Unproved,
        };
        let Some(mut stream) = server.accept_with_budget(socket, source).await? else {
            return Ok(());
        };
        drop(server);
        log_start(peer, "tcp", stream.peer(), stream.early_data());
        let client_guard = ResetUnlessFinished::new(stream.get_ref());
        let is_proved = self.proxy_protocol.is_none()
            || source != Source::Unproved
            || fast_open::is_established(stream.get_ref());
        let address = match is_proved {
            true => peer,
            false if self.can_omit_address(stream.peer()) => proxy_header::UNPROVED,
            false => stream.finish_handshake().await.map(|()| peer)?,
        };
        let header = self.header(address, local, stream.peer());
        self.pass_on(&mut stream, peer, &header).await?;
        client_guard.finish(stream.get_ref());
        Ok(())
    }

    async fn serve_quic(&self, mut stream: QuicStream) -> io::Result<()> {
        let (peer, local) = (stream.addresses().peer, stream.addresses().local);
        log_start(peer, "quic", stream.peer(), stream.early_data());
        let address = match self.proxy_protocol.is_none() || stream.is_address_proved() {
            true => peer,
            false if self.can_omit_address(stream.peer()) => proxy_header::UNPROVED,
            false => stream.peer_addr().await?,
        };
        let header = self.header(address, local, stream.peer());
        self.pass_on(&mut stream, peer, &header).await
    }

    /// The upstream may grant access by address, and that of a datagram or a SYN can be forged. So a
    /// client must prove its address first, unless the header names it by its certificate.
    fn can_omit_address(&self, client: Option<&Peer>) -> bool {
        self.proxy_protocol == Some(ProxyVersion::Two) && client.is_some()
    }

    /// What the upstream gets before the client's bytes.
    fn header(&self, address: SocketAddr, local: SocketAddr, client: Option<&Peer>) -> Vec<u8> {
        match self.proxy_protocol {
            None => Vec::new(),
            Some(ProxyVersion::One) => proxy_header::version_1(address, local),
            Some(ProxyVersion::Two) => {
                proxy_header::version_2(address, local, client.map(Peer::name))
            }
        }
    }

    /// Joins a client to a new upstream connection. After an error, abort the client.
    async fn pass_on(
        &self,
        client: impl AsyncRead + AsyncWrite,
        peer: SocketAddr,
        header: &[u8],
    ) -> io::Result<()> {
        let opened = open_prepared(&self.upstream, UPSTREAM_TIMEOUT, ResetUnlessFinished::new);
        let (mut upstream, guard) = opened.await.map_err(|error| {
            tracing::warn!(%peer, "the upstream is down: {error}");
            io::Error::other("aborted")
        })?;
        upstream.write_all(header).await?;
        splice(tokio::io::split(client), upstream.split()).await?;
        guard.finish(&upstream);
        Ok(())
    }
}

fn log_start(peer: SocketAddr, transport: &str, client: Option<&Peer>, outcome: EarlyData) {
    let reason = match outcome {
        EarlyData::Rejected(reason) | EarlyData::NotSent(reason) => Some(reason.name()),
        _ => None,
    };
    tracing::debug!(%peer, transport, client = client.map(Peer::name), reason, "{outcome}");
}

/// Anyone can cause errors at will, so they stay out of the default log.
fn log_end(peer: SocketAddr, result: Result<(), impl std::fmt::Display>) {
    match result {
        Ok(()) => tracing::debug!(%peer, "closed"),
        Err(error) => tracing::debug!(%peer, "{error}"),
    }
}
