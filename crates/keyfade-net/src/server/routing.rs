//! A server's routes: choosing one for a hello, and reloading them.

use std::io;
use std::path::Path;
use std::sync::Arc;

use keyfade_core::lock;
use keyfade_flight::offer::{Greeting, hello_in_records};
use keyfade_flight::routing;
use keyfade_server::Endpoints;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::Server;
use super::credentials::Credentials;
use super::route::{DEFAULT_ROUTE, Entrance};
use crate::error::{Error, ErrorKind, Internal};

/// A hello that is longer gets no route by its name.
const MAX_HELLO_LEN: usize = 64 << 10;
/// Room for a whole flight with a short request.
const FIRST_READ: usize = 8192;

impl Server {
    /// Reads the files of the certificate, the client authorities and the revocation lists again, for
    /// all later handshakes.
    ///
    /// # Errors
    ///
    /// The old certificate stays if the new one is unreadable, or if clients with the current key would
    /// refuse it. The old authorities and lists stay if any of them is unusable. Neither failure keeps
    /// the other part from being reloaded.
    pub fn reload_certificate(&self) -> Result<(), Error> {
        let reloaded = Vec::from_iter(self.routes().iter().map(|it| it.reload(&self.0.directory)));
        self.install_routes(reloaded)
    }

    /// Replaces the routes, and reloads the files of those that stay as they were. If a new or changed
    /// route is unusable, the others' files are reloaded all the same. It is not promised.
    #[cfg(feature = "internal")]
    pub fn set_routes(&self, routes: &[super::route::Route]) -> Result<(), Error> {
        let (old, state) = (self.routes(), &self.0.directory);
        let unchanged = |route: &_| old.iter().find(|old| old.route == *route);
        let load = |route| match unchanged(route) {
            Some(old) => Ok(old.reload(state)),
            None => Credentials::load(route, state).map(|new| (new, Ok(()))),
        };
        let mut changed = routes.iter().filter(|route| unchanged(route).is_none());
        let loaded = super::route::check_all(routes)
            .and_then(|()| changed.try_for_each(|route| Credentials::check(route, state)))
            .and_then(|()| routes.iter().map(load).collect());
        match loaded {
            Ok(loaded) => self.install_routes(loaded),
            Err(error) => {
                let _ = self.reload_certificate();
                Err(error)
            }
        }
    }

    pub(crate) fn routes(&self) -> Arc<[Arc<Credentials>]> {
        lock(&self.0.routes).clone()
    }

    /// `hello` is a whole ClientHello message.
    pub(crate) fn route_for(
        &self,
        hello: &[u8],
        entrance: &Entrance,
    ) -> Result<Arc<Credentials>, Error> {
        let routes = self.routes();
        let patterns = Vec::from_iter(routes.iter().map(|it| it.route.pattern()));
        let chosen = if has_choice(&routes) {
            routing::choose(&patterns, &Greeting::in_hello(hello))
        } else {
            Some(0)
        };
        // The choice is among all routes, so that a hello which is sent to another port reaches no other service.
        let is_behind = |it: &Arc<Credentials>| {
            entrance.routes.is_empty() || entrance.routes.contains(&it.route.name)
        };
        let credentials =
            chosen.map(|chosen| routes[chosen].clone()).filter(is_behind).ok_or_else(|| {
                Error::new(
                    ErrorKind::Network,
                    "no one route here fits the client's server name and ALPN protocols",
                )
            })?;
        self.0.counters.count_handshake();
        self.warn_of_expiry();
        Ok(credentials)
    }

    /// Adds to `received` until that is enough to choose a route. Until then a client costs no
    /// TLS state.
    pub(super) async fn read_hello(
        &self,
        transport: &mut (impl AsyncRead + Unpin),
        received: &mut Vec<u8>,
    ) -> io::Result<Vec<u8>> {
        let has_choice = has_choice(&self.routes());
        loop {
            if received.len() > if has_choice { MAX_HELLO_LEN } else { 0 } {
                return Ok(Vec::new());
            } else if let Some(hello) = hello_in_records(received) {
                return Ok(hello);
            }
            received.reserve(FIRST_READ);
            if transport.read_buf(received).await? == 0 {
                return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was cut"));
            }
        }
    }

    fn install_routes(
        &self,
        loaded: Vec<(Arc<Credentials>, Result<(), Error>)>,
    ) -> Result<(), Error> {
        let (routes, results): (Vec<_>, Vec<_>) = loaded.into_iter().unzip();
        let endpoints = endpoints(&routes, &self.0.directory);
        *lock(&self.0.routes) = routes.into();
        let published = self.0.gate.keys().set_endpoints(endpoints).or_fail();
        results.into_iter().collect::<Result<(), _>>().and(published)
    }
}

/// A server whose only route is the default one gives it every client.
fn has_choice(routes: &[Arc<Credentials>]) -> bool {
    !matches!(routes, [only] if only.route.name == DEFAULT_ROUTE)
}

pub(super) fn endpoints(routes: &[Arc<Credentials>], state: &Path) -> Endpoints {
    routes.iter().map(|it| (it.route.directory(state), it.presentation.endpoint.clone())).collect()
}
