//! Finds the server among its addresses and transports.
//!
//! TCP connections race before anything is sent on them. QUIC and Fast Open send the flight before the
//! server has answered. If such a route stays silent, the next one carries the same flight, which the
//! server accepts at most once, like any flight that the network repeats.

use std::io;
use std::time::Duration;

use keyfade_core::lock;
use keyfade_flight::known_path::{CONNECTION_DELAY, Route, Transport, Transports};
use keyfade_vault::platform::{self, fast_open};

use super::Client;
use super::transport::Socket;
use crate::error::{Error, ErrorKind};
use crate::quic::client::Quic;
use crate::race::staggered;
use crate::sockets::{self, cannot_connect, resolve, within};

/// The first socket that opened, and every route that there is.
pub(super) struct Opened {
    socket: Socket,
    route: Route,
    routes: Vec<Route>,
    timeout: Duration,
}

impl Client {
    /// `timeout` is the limit for this, and for each later handshake.
    pub(super) async fn open(
        &self,
        transports: Transports,
        timeout: Duration,
    ) -> Result<Opened, Error> {
        let open = async {
            let addresses = resolve(&self.0.address).await?;
            let routes = lock(&self.0.path).routes(transports, addresses, self.now().wall);
            let mut attempts = Vec::new();
            for &route in &routes {
                attempts.push(async move {
                    io::Result::Ok((self.socket(route, timeout).await?, route))
                });
            }
            let (socket, route) = staggered(attempts, CONNECTION_DELAY, |_| false).await?;
            Ok(Opened { socket, route, routes, timeout })
        };
        within(timeout, open).await.map_err(|cause| {
            lock(&self.0.path).fail();
            cannot_connect(&self.0.address, cause)
        })
    }

    /// Runs `handshake` on the open socket and, while no server has answered, on the other routes in turn.
    pub(super) async fn race<T, F: Future<Output = Result<T, Error>>>(
        &self,
        Opened { socket, route: first, routes, timeout }: Opened,
        handshake: impl Fn(Socket) -> F,
    ) -> Result<T, Error> {
        let mut order = vec![first];
        if !socket.is_connected() {
            order.extend(routes.iter().filter(|&&route| route != first));
        }
        let (mut opened, mut attempts, handshake) = (Some(socket), Vec::new(), &handshake);
        for route in order {
            let opened = opened.take();
            attempts.push(async move {
                let socket = match opened {
                    Some(socket) => Ok(socket),
                    None => within(timeout, self.socket(route, timeout)).await,
                };
                let socket = socket.map_err(|cause| cannot_connect(&self.0.address, cause))?;
                handshake(socket).await.map(|shaken| (route, shaken))
            });
        }
        let delay = lock(&self.0.path).flight_delay();
        let is_answer =
            |error: &Error| error.reason().is_some() || error.kind() == ErrorKind::Untrusted;
        let won = staggered(attempts, delay, is_answer).await;
        match &won {
            Ok((route, _)) => lock(&self.0.path).succeed(*route, &routes, self.now().wall),
            Err(_) => lock(&self.0.path).fail(),
        }
        won.map(|(_, shaken)| shaken)
    }

    async fn socket(&self, route: Route, handshake_timeout: Duration) -> io::Result<Socket> {
        if route.transport == Transport::Quic {
            let timers = self.0.timers.for_quic_client(handshake_timeout);
            return Quic::open(route.address, self.0.path.clone(), timers).await.map(Socket::Quic);
        }
        // Without either option, TCP connects as usual.
        let prepare = |socket: &_| {
            let _ = self.0.fast_open.then(|| fast_open::enable_for_client(socket));
            let _ = self.0.compact.then(|| platform::delay_acknowledgements(socket));
        };
        let (socket, ()) = sockets::connect(route.address, prepare).await?;
        self.0.timers.apply(&socket);
        Ok(Socket::Tcp(socket))
    }
}
