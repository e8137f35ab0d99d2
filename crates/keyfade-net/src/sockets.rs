//! Opening, accepting and closing TCP sockets.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::time::Duration;

use futures_util::future::join_all;
use keyfade_flight::known_path::{CONNECTION_DELAY, race_order};
use keyfade_vault::platform;
use rustix::net::sockopt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::error::{Error, ErrorKind};
use crate::race::staggered;
use crate::timers::TimerChoices;

/// Accepting fails when descriptors run out, and keeps failing until some connection ends.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);
/// Long enough to see the end of an input that another thread reads.
const GATHER_FOR: Duration = Duration::from_millis(5);

/// The TCP listeners of one service, such as one for each address of a host name.
///
/// Make it from a `TcpListener` or a `Vec` of them.
#[derive(Debug)]
pub struct Listeners(pub(crate) Vec<TcpListener>);

impl From<TcpListener> for Listeners {
    fn from(listener: TcpListener) -> Self {
        Self(vec![listener])
    }
}

impl From<Vec<TcpListener>> for Listeners {
    fn from(listeners: Vec<TcpListener>) -> Self {
        Self(listeners)
    }
}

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

/// Races the addresses that the name has. Runs `prepare` on each socket before the peer can see it.
pub(crate) async fn open_prepared<T>(
    address: &str,
    timeout: Duration,
    prepare: impl Fn(&TcpSocket) -> T,
) -> Result<(TcpStream, T), Error> {
    let connecting = async {
        let addresses = race_order(resolve(address).await?, None);
        let attempts = Vec::from_iter(addresses.into_iter().map(|to| connect(to, &prepare)));
        staggered(attempts, CONNECTION_DELAY, |_| false).await
    };
    within(timeout, connecting).await.map_err(|cause| cannot_connect(address, cause))
}

/// Gives at least one address.
pub(crate) async fn resolve(address: &str) -> io::Result<Vec<SocketAddr>> {
    let addresses = Vec::from_iter(tokio::net::lookup_host(address).await?);
    if addresses.is_empty() { Err(io::ErrorKind::AddrNotAvailable.into()) } else { Ok(addresses) }
}

pub(crate) async fn connect<T>(
    to: SocketAddr,
    prepare: impl Fn(&TcpSocket) -> T,
) -> io::Result<(TcpStream, T)> {
    let socket = if to.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    let prepared = prepare(&socket);
    Ok((socket.connect(to).await.inspect(tune)?, prepared))
}

pub(crate) async fn within<T>(
    timeout: Duration,
    work: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let late = |_| Err(io::Error::new(io::ErrorKind::TimedOut, "the peer took too long"));
    tokio::time::timeout(timeout, work).await.unwrap_or_else(late)
}

/// Runs `handle` in a task of its own for each connection.
#[cfg_attr(not(feature = "internal"), allow(unreachable_pub, reason = "that feature exports it"))]
pub async fn accept_forever<F>(
    listeners: Listeners,
    handle: impl Fn(TcpStream, SocketAddr) -> F,
) -> Infallible
where
    F: Future<Output = ()> + Send + 'static,
{
    accept_paced(listeners, || async {}, handle).await
}

/// Like [`accept_forever`], but awaits `room` before each connection, which waits in the kernel meanwhile.
pub(crate) async fn accept_paced<F, R: Future<Output = ()>>(
    listeners: Listeners,
    room: impl Fn() -> R,
    handle: impl Fn(TcpStream, SocketAddr) -> F,
) -> Infallible
where
    F: Future<Output = ()> + Send + 'static,
{
    let mut loops = Vec::new();
    for listener in listeners.0 {
        let (room, handle) = (&room, &handle);
        loops.push(async move {
            loop {
                room().await;
                match listener.accept().await {
                    Ok((socket, peer)) => {
                        tune(&socket);
                        tokio::spawn(handle(socket, peer));
                    }
                    Err(error) => back_off(error).await,
                }
            }
        });
    }
    let _: Vec<Infallible> = join_all(loops).await;
    std::future::pending().await
}

pub(crate) async fn back_off(error: io::Error) {
    tracing::warn!("cannot accept a connection: {error}");
    tokio::time::sleep(ACCEPT_BACKOFF).await;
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

/// Lets all that is written in the next few milliseconds share a packet, with the FIN if that comes too.
pub(crate) fn gather_writes(socket: &TcpStream) {
    let Ok(copy) = socket.as_fd().try_clone_to_owned() else { return };
    let _ = platform::cork(&copy, true);
    tokio::spawn(async move {
        tokio::time::sleep(GATHER_FOR).await;
        platform::cork(copy, false)
    });
}

fn tune(socket: &TcpStream) {
    let _ = socket.set_nodelay(true);
    TimerChoices::default().apply(socket);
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
