//! Listening sockets: bound here, or passed in by systemd or by the server before.

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use keyfade_flight::known_path::race_order;
use listenfd::ListenFd;
use rustix::io::Errno;
use tokio::net::{TcpListener, TcpSocket, UnixListener};

use crate::failure::Failure;

/// Room for a fleet that reconnects all at once.
const BACKLOG: u32 = 4096;

/// A UDP socket, with a feed if an earlier server still reads it.
pub(crate) type Udp = (UdpSocket, Option<OwnedFd>);

/// Sockets that are bound already. Whoever listens at the address of one gets that one.
#[derive(Default)]
pub(crate) struct Inherited {
    pub(crate) tcp: Vec<std::net::TcpListener>,
    pub(crate) udp: Vec<Udp>,
}

/// Listens on every address that the name has, at one port.
pub(crate) async fn listen(address: &str) -> Result<Vec<TcpListener>, Failure> {
    Ok(Inherited::default().listen(address, false).await?.0)
}

/// Takes the place of a socket that an earlier run has left behind, but of nothing else.
pub(crate) fn listen_unix(path: &Path) -> Result<UnixListener, Failure> {
    let is_socket = path.symlink_metadata().is_ok_and(|status| status.file_type().is_socket());
    let is_refused = |error: io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
    if is_socket && std::os::unix::net::UnixStream::connect(path).is_err_and(is_refused) {
        let _ = std::fs::remove_file(path);
    }
    UnixListener::bind(path)
        .map_err(|cause| Failure::other(format_args!("cannot listen on {path:?}: {cause}")))
}

/// Call it once signals are caught, since whoever reads this may send one.
pub(crate) fn announce(what: &str, addresses: &[SocketAddr]) {
    for address in addresses {
        tracing::info!("{what} {address}");
    }
}

pub(crate) fn addresses_of(listeners: &[TcpListener]) -> Vec<SocketAddr> {
    listeners.iter().flat_map(TcpListener::local_addr).collect()
}

impl Inherited {
    /// What systemd's socket activation has passed, if anything.
    pub(crate) fn from_systemd() -> Result<Self, Failure> {
        let (mut passed, mut sockets) = (ListenFd::from_env(), Self::default());
        for index in 0..passed.len() {
            if let Ok(listener) = passed.take_tcp_listener(index) {
                sockets.tcp.extend(listener);
                continue;
            }
            let unusable =
                |_| Failure::usage("systemd passed a socket that is neither TCP nor UDP");
            sockets
                .udp
                .extend(passed.take_udp_socket(index).map_err(unusable)?.map(|it| (it, None)));
        }
        Ok(sockets)
    }

    /// The addresses of the sockets that are left: TCP, and then UDP.
    pub(crate) fn addresses(&self) -> [Vec<SocketAddr>; 2] {
        let tcp = self.tcp.iter().flat_map(|it| it.local_addr()).collect();
        [tcp, self.udp.iter().flat_map(|(it, _)| it.local_addr()).collect()]
    }

    /// Like [`listen`], with a UDP socket beside each listener if `quic`.
    pub(crate) async fn listen(
        &mut self,
        address: &str,
        quic: bool,
    ) -> Result<(Vec<TcpListener>, Vec<Udp>), Failure> {
        keyfade_core::hosts::host_of(address).map_err(Failure::usage)?;
        let failure = |cause| Failure::other(format_args!("cannot listen on {address:?}{cause}"));
        let found = tokio::net::lookup_host(address)
            .await
            .map_err(|cause| failure(format!(": {cause}")))?;
        let addresses = race_order(found.collect(), None);
        // A port that the system picks for one socket may be taken for another.
        let mut tries = if address.ends_with(":0") { 0..10 } else { 0..0 };
        loop {
            let bound = self.bind_all(&addresses).map_err(|cause| format!(": {cause}"));
            let bound = bound.and_then(|listeners| {
                let beside = addresses_of(&listeners).into_iter().filter(|_| quic);
                let udp = beside.map(|address| self.bind_udp(address)).collect::<io::Result<_>>();
                let advice =
                    |cause| format!(" for QUIC: {cause}; free that UDP port or choose another");
                Ok((listeners, udp.map_err(advice)?))
            });
            if bound.is_ok() || tries.next().is_none() {
                return bound.map_err(failure);
            }
        }
    }

    /// Passes over an address that this machine lacks, as `::1` where IPv6 is off, unless it lacks them all.
    fn bind_all(&mut self, addresses: &[SocketAddr]) -> io::Result<Vec<TcpListener>> {
        let (mut listeners, mut lacking) = (Vec::<TcpListener>::new(), Vec::new());
        for mut address in addresses.iter().copied() {
            if let Some(first) = listeners.first() {
                address.set_port(first.local_addr()?.port());
            }
            match self.bind(address) {
                Ok(listener) => listeners.push(listener),
                Err(error) => match Errno::from_io_error(&error) {
                    Some(Errno::ADDRNOTAVAIL | Errno::AFNOSUPPORT) => {
                        lacking.push((address, error))
                    }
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

    fn bind(&mut self, address: SocketAddr) -> io::Result<TcpListener> {
        let is_wanted = |bound: SocketAddr| {
            bound == address || (address.port(), address.ip()) == (0, bound.ip())
        };
        if let Some(position) = self.tcp.iter().position(|it| it.local_addr().is_ok_and(is_wanted))
        {
            let listener = self.tcp.remove(position);
            return listener.set_nonblocking(true).and_then(|()| TcpListener::from_std(listener));
        }
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    }

    fn bind_udp(&mut self, address: SocketAddr) -> io::Result<Udp> {
        match self
            .udp
            .iter()
            .position(|(it, _)| it.local_addr().is_ok_and(|bound| bound == address))
        {
            Some(position) => Ok(self.udp.remove(position)),
            None => Ok((UdpSocket::bind(address)?, None)),
        }
    }
}
