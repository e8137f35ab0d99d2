//! The service behind a terminator.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};

use super::proxy_header;
use super::splice::splice;
use crate::error::Error;
use crate::opening::Peer;
use crate::sockets::{ResetUnlessFinished, cannot_connect, host_of, open_prepared, within};

const TIMEOUT: Duration = Duration::from_secs(10);

/// Where a route's connections go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Upstream {
    pub(super) address: String,
    pub(super) proxy_protocol: Option<ProxyVersion>,
}

/// The version of the PROXY protocol in which the service is told who the client is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProxyVersion {
    /// A line of text with the addresses.
    One,
    /// A binary header, which also has the name in the client's certificate.
    Two,
}

/// A connection to the service, on which nothing has been sent.
pub(super) enum Service {
    Tcp(TcpStream, ResetUnlessFinished),
    Unix(UnixStream),
}

impl Upstream {
    /// `address` is `host:port` or `unix:PATH`.
    pub fn new(address: String, proxy_protocol: Option<ProxyVersion>) -> Result<Self, Error> {
        if keyfade_core::hosts::unix_path(&address).is_none() {
            host_of(&address)?;
        }
        Ok(Self { address, proxy_protocol })
    }

    pub(super) async fn connect(&self) -> Result<Service, Error> {
        let Some(path) = keyfade_core::hosts::unix_path(&self.address) else {
            let (socket, guard) =
                open_prepared(&self.address, TIMEOUT, ResetUnlessFinished::new).await?;
            return Ok(Service::Tcp(socket, guard));
        };
        let connected = within(TIMEOUT, UnixStream::connect(path)).await;
        connected.map(Service::Unix).map_err(|cause| cannot_connect(&self.address, cause))
    }

    pub(super) fn needs_address(&self) -> bool {
        self.proxy_protocol.is_some()
    }

    /// The service may grant access by address, and that of a datagram or a SYN can be forged. So a
    /// client must prove its address first, unless the header names it by its certificate.
    pub(super) fn can_omit_address(&self, client: Option<&Peer>) -> bool {
        self.proxy_protocol == Some(ProxyVersion::Two) && client.is_some()
    }

    /// What the service gets before the client's bytes.
    pub(super) fn header(
        &self,
        from: SocketAddr,
        to: SocketAddr,
        client: Option<&Peer>,
    ) -> Vec<u8> {
        match self.proxy_protocol {
            None => Vec::new(),
            Some(ProxyVersion::One) => proxy_header::version_1(from, to),
            Some(ProxyVersion::Two) => proxy_header::version_2(from, to, client.map(Peer::name)),
        }
    }
}

impl Service {
    /// Carries bytes both ways, after `header` to the service and with `greeting` to the client.
    pub(super) async fn join(
        self,
        client: impl AsyncRead + AsyncWrite,
        header: &[u8],
        greeting: &[u8],
    ) -> io::Result<()> {
        let client = tokio::io::split(client);
        match self {
            Self::Tcp(mut socket, guard) => {
                socket.write_all(header).await?;
                splice(client, socket.split(), greeting).await.map(|()| guard.finish(&socket))
            }
            Self::Unix(mut socket) => {
                socket.write_all(header).await?;
                splice(client, socket.split(), greeting).await
            }
        }
    }

    /// Closes it in order, as a health check does.
    #[cfg(feature = "internal")]
    pub(super) fn close(self) {
        if let Self::Tcp(socket, guard) = self {
            guard.finish(&socket);
        }
    }
}
