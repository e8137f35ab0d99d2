//! Opening, accepting and closing TCP sockets.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::net::sockopt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::error::{Error, ErrorKind};

/// Accepting fails when descriptors run out, and keeps failing until some connection ends.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);
/// Silence before the kernel starts asking whether the peer is still there.
const KEEPALIVE_IDLE: Duration = Duration::from_secs(300);

/// The host in `host:port` or `[address]:port`.
pub(crate) fn host_of(address: &str) -> Result<&str, Error> {
    keyfade_core::hosts::host_of(address).map_err(|why| Error::new(ErrorKind::Usage, why))
}

pub(crate) fn cannot_connect(address: &str, cause: io::Error) -> Error {
    Error::caused(ErrorKind::Network, format_args!("cannot connect to {address:?}"), cause)
}

pub(crate) async fn open_socket(address: &str, timeout: Duration) -> Result<TcpStream, Error> {
    Ok(open_prepared(address, timeout, |_| ()).await?.0)
}

/// Runs `prepare` before the peer can see the socket. Tries each address that the name has.
pub(crate) async fn open_prepared<T>(
    address: &str,
    timeout: Duration,
    prepare: impl Fn(&TcpSocket) -> T,
) -> Result<(TcpStream, T), Error> {
    let connect = async |to: SocketAddr| {
        let socket = if to.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        let prepared = prepare(&socket);
        Ok((socket.connect(to).await?, prepared))
    };
    let connecting = async {
        let mut result = Err(io::ErrorKind::AddrNotAvailable.into());
        for to in tokio::net::lookup_host(address).await? {
            result = connect(to).await;
            if result.is_ok() {
                break;
            }
        }
        result
    };
    let connected: io::Result<_> =
        tokio::time::timeout(timeout, connecting).await.unwrap_or_else(|late| Err(late.into()));
    connected.inspect(|(socket, _)| tune(socket)).map_err(|cause| cannot_connect(address, cause))
}

/// Runs `handle` in a task of its own for each connection.
#[cfg_attr(not(feature = "internal"), allow(unreachable_pub, reason = "that feature exports it"))]
pub async fn accept_forever<F>(
    listener: TcpListener,
    handle: impl Fn(TcpStream, SocketAddr) -> F,
) -> Infallible
where
    F: Future<Output = ()> + Send + 'static,
{
    loop {
        match listener.accept().await {
            Ok((socket, peer)) => {
                tune(&socket);
                tokio::spawn(handle(socket, peer));
            }
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_BACKOFF).await;
            }
        }
    }
}

/// Makes closing a socket reset it, until `finish`. Then a cut transfer never looks complete to
/// the peer, even if this process is killed.
///
/// A kill can come at any moment, so guard a socket before it connects, or else its listener, from
/// which it inherits the option.
#[must_use]
pub(crate) struct ResetUnlessFinished(());

// Options fail only on a socket that is already dead, which its next use reports.
impl ResetUnlessFinished {
    pub(crate) fn new<S: AsFd>(socket: &S) -> Self {
        let _ = sockopt::set_socket_linger(socket, Some(Duration::ZERO));
        Self(())
    }

    pub(crate) fn finish(self, socket: &TcpStream) {
        let _ = sockopt::set_socket_linger(socket, None);
    }
}

fn tune(socket: &TcpStream) {
    let _ = socket.set_nodelay(true);
    let _ = sockopt::set_socket_keepalive(socket, true);
    let _ = sockopt::set_tcp_keepidle(socket, KEEPALIVE_IDLE);
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;

    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(60);

    #[tokio::test]
    async fn a_socket_is_guarded_from_its_first_moment() {
        for guard_the_listener in [false, true] {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let address = listener.local_addr().unwrap().to_string();
            let _guard = guard_the_listener.then(|| ResetUnlessFinished::new(&listener));
            let prepare = |socket: &TcpSocket| {
                assert!(rustix::net::getpeername(socket).is_err());
                (!guard_the_listener).then(|| ResetUnlessFinished::new(socket))
            };
            let (opened, _guard) = open_prepared(&address, TIMEOUT, prepare).await.unwrap();
            let mut sockets = [opened, listener.accept().await.unwrap().0];
            sockets.rotate_left(guard_the_listener.into());
            let [guarded, mut peer] = sockets;
            drop(guarded);
            assert_eq!(peer.read_u8().await.unwrap_err().kind(), io::ErrorKind::ConnectionReset);
        }
    }
}
