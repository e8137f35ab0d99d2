//! The runtime, sockets and signals of the commands that use a network.

use std::net::UdpSocket;

use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::failure::Failure;

/// Room for a fleet that reconnects all at once.
const BACKLOG: u32 = 4096;

pub(crate) fn block_on(work: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    let runtime = tokio::runtime::Runtime::new()
        .map_err(|cause| Failure::other(format_args!("cannot start threads: {cause}")))?;
    let result = runtime.block_on(work);
    // A read of standard input cannot be cancelled, so do not wait for one.
    runtime.shutdown_background();
    result
}

pub(crate) async fn listen(address: &str) -> Result<TcpListener, Failure> {
    keyfade_core::hosts::host_of(address).map_err(Failure::usage)?;
    let bind = async {
        let found = tokio::net::lookup_host(address).await?.next();
        let address = found.ok_or(std::io::ErrorKind::AddrNotAvailable)?;
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    bind.await.map_err(|cause: std::io::Error| {
        Failure::other(format_args!("cannot listen on {address:?}: {cause}"))
    })
}

/// Listens on TCP and UDP at one address and port.
pub(crate) async fn listen_with_udp(address: &str) -> Result<(TcpListener, UdpSocket), Failure> {
    // A port that the system picks for TCP may be taken for UDP.
    let mut tries = if address.ends_with(":0") { 0..10 } else { 0..0 };
    loop {
        let listener = listen(address).await?;
        match listener.local_addr().and_then(UdpSocket::bind) {
            Ok(socket) => return Ok((listener, socket)),
            Err(_) if tries.next().is_some() => {}
            Err(cause) => {
                return Err(Failure::other(format_args!(
                    "cannot listen on {address:?} for QUIC: {cause}; free that UDP port or choose \
                     another"
                )));
            }
        }
    }
}

/// Announces the listener, and serves on it until SIGINT or SIGTERM.
pub(crate) async fn serve_until_stopped<F: Future>(
    listener: TcpListener,
    serve: impl FnOnce(TcpListener) -> F,
) -> Result<(), Failure> {
    let mut signals = Signals::new()?;
    announce(&listener)?;
    tokio::select! {
        _ = serve(listener) => {}
        _ = signals.stop() => {}
    }
    Ok(())
}

/// Call it once signals are caught, since whoever reads this may send one.
pub(crate) fn announce(listener: &TcpListener) -> Result<(), Failure> {
    tracing::info!("listening on {}", listener.local_addr().map_err(Failure::other)?);
    Ok(())
}

/// Catches SIGINT and SIGTERM from its making on.
pub(crate) struct Signals {
    interrupt: Signal,
    terminate: Signal,
}

#[derive(PartialEq, Eq)]
pub(crate) enum Stop {
    AtOnce,
    Gracefully,
}

impl Signals {
    pub(crate) fn new() -> Result<Self, Failure> {
        let catch = |kind| signal(kind).map_err(Failure::other);
        Ok(Self {
            interrupt: catch(SignalKind::interrupt())?,
            terminate: catch(SignalKind::terminate())?,
        })
    }

    pub(crate) async fn stop(&mut self) -> Stop {
        tokio::select! {
            _ = self.interrupt.recv() => Stop::AtOnce,
            _ = self.terminate.recv() => Stop::Gracefully,
        }
    }
}

/// Catches SIGHUP from its making on.
#[cfg(any(feature = "client", feature = "server"))]
pub(crate) struct Hangups(Signal);

#[cfg(any(feature = "client", feature = "server"))]
impl Hangups {
    pub(crate) fn new() -> Result<Self, Failure> {
        signal(SignalKind::hangup()).map(Self).map_err(Failure::other)
    }

    pub(crate) async fn reload_with(
        mut self,
        reload: impl Fn() -> Result<(), keyfade_net::Error>,
    ) -> std::convert::Infallible {
        loop {
            self.0.recv().await;
            match reload() {
                Ok(()) => tracing::info!("reloaded the certificates and revocation lists"),
                Err(error) => {
                    tracing::error!("cannot reload a file, so the old one stays: {error}")
                }
            }
        }
    }
}
