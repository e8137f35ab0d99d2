//! The runtime, sockets and signals of the commands that use a network.

use std::io;
use std::net::{SocketAddr, UdpSocket};

use keyfade_flight::known_path::race_order;
use rustix::io::Errno;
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

/// Listens on every address that the name has, at one port.
pub(crate) async fn listen(address: &str) -> Result<Vec<TcpListener>, Failure> {
    Ok(listen_with_udp(address, false).await?.0)
}

/// Like [`listen`], with a UDP socket beside each listener if `quic`.
pub(crate) async fn listen_with_udp(
    address: &str,
    quic: bool,
) -> Result<(Vec<TcpListener>, Vec<UdpSocket>), Failure> {
    keyfade_core::hosts::host_of(address).map_err(Failure::usage)?;
    let failure = |cause| Failure::other(format_args!("cannot listen on {address:?}{cause}"));
    let found =
        tokio::net::lookup_host(address).await.map_err(|cause| failure(format!(": {cause}")))?;
    let addresses = race_order(found.collect(), None);
    // A port that the system picks for one socket may be taken for another.
    let mut tries = if address.ends_with(":0") { 0..10 } else { 0..0 };
    loop {
        let bound =
            bind_all(&addresses).map_err(|cause| format!(": {cause}")).and_then(|listeners| {
                let udp = listeners
                    .iter()
                    .filter(|_| quic)
                    .map(|it| it.local_addr().and_then(UdpSocket::bind));
                let advice =
                    |cause| format!(" for QUIC: {cause}; free that UDP port or choose another");
                let udp = udp.collect::<io::Result<_>>().map_err(advice)?;
                Ok((listeners, udp))
            });
        if bound.is_ok() || tries.next().is_none() {
            return bound.map_err(failure);
        }
    }
}

/// Passes over an address that this machine lacks, as `::1` where IPv6 is off, unless it lacks them all.
fn bind_all(addresses: &[SocketAddr]) -> io::Result<Vec<TcpListener>> {
    let (mut listeners, mut lacking) = (Vec::<TcpListener>::new(), Vec::new());
    for mut address in addresses.iter().copied() {
        if let Some(first) = listeners.first() {
            address.set_port(first.local_addr()?.port());
        }
        match bind(address) {
            Ok(listener) => listeners.push(listener),
            Err(error) => match Errno::from_io_error(&error) {
                Some(Errno::ADDRNOTAVAIL | Errno::AFNOSUPPORT) => lacking.push((address, error)),
                _ => return Err(error),
            },
        }
    }
    if listeners.is_empty() {
        return Err(lacking
            .pop()
            .map_or(io::ErrorKind::AddrNotAvailable.into(), |(_, error)| error));
    }
    for (address, error) in lacking {
        tracing::warn!("passing over {address}: {error}");
    }
    Ok(listeners)
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Announces the listeners, and serves on them until SIGINT or SIGTERM.
pub(crate) async fn serve_until_stopped<F: Future>(
    listeners: Vec<TcpListener>,
    serve: impl FnOnce(Vec<TcpListener>) -> F,
) -> Result<(), Failure> {
    let mut signals = Signals::new()?;
    announce("listening on", &listeners)?;
    tokio::select! {
        _ = serve(listeners) => {}
        _ = signals.stop() => {}
    }
    Ok(())
}

/// Call it once signals are caught, since whoever reads this may send one.
pub(crate) fn announce(what: &str, listeners: &[TcpListener]) -> Result<(), Failure> {
    for listener in listeners {
        tracing::info!("{what} {}", listener.local_addr().map_err(Failure::other)?);
    }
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
