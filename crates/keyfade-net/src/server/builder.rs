use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use keyfade_core::hosts::server_name;
use keyfade_flight::Scheme;
use keyfade_flight::capacity::Choices;
use keyfade_server::{Gate, Overrides, Settings, Tenancy, cluster, lock_for_serving};
use keyfade_vault::Clock;

use super::credentials::Credentials;
use super::route::{self, DEFAULT_ROUTE, Route};
use super::store::{Kind, Store};
use super::{Inner, Server, routing};
use crate::error::{Error, ErrorKind, Internal};
use crate::timers::TimerChoices;
use crate::tls;

/// The settings of a [`Server`].
///
/// The scheme, rate, epoch, failure rate, hashes and clearance window are part of the key. Changing one
/// replaces the key; clients with the old one fall back once and fetch the new one.
#[derive(Clone, Debug)]
#[must_use]
pub struct ServerBuilder {
    directory: PathBuf,
    /// The public methods set the first, which is then the only one.
    routes: Vec<Route>,
    choices: Choices,
    store: Store,
    overrides: Overrides,
    timers: TimerChoices,
    clock: Clock,
}

impl Server {
    /// Starts configuring a server that keeps its keys in `state_directory`.
    pub fn builder(state_directory: impl AsRef<Path>) -> ServerBuilder {
        ServerBuilder {
            directory: state_directory.as_ref().to_owned(),
            routes: vec![Route { name: DEFAULT_ROUTE.into(), ..Route::default() }],
            choices: Choices::default(),
            store: Store::default(),
            overrides: Overrides::default(),
            timers: TimerChoices::default(),
            clock: Clock::system(),
        }
    }
}

impl ServerBuilder {
    /// What first flights are encrypted with. The default is `tb-bfe`.
    ///
    /// The others default to 2 connections a second and 10-minute epochs, and the post-quantum ones
    /// also to k = 2 and a failure rate of 0.01. Clients must refresh their key about daily.
    pub fn scheme(mut self, scheme: Scheme) -> Self {
        self.choices.scheme = scheme;
        self
    }

    /// How many connections a second get early data. The default is 20.
    pub fn rate(mut self, connections_per_second: f64) -> Self {
        self.choices.rate = Some(connections_per_second);
        self
    }

    /// How long an epoch lasts, from 1 second to 24 hours. The default is 30 seconds.
    pub fn epoch(mut self, length: Duration) -> Self {
        self.choices.epoch = Some(length);
        self
    }

    /// The share of flights that may fall back at the end of a full epoch. The default is 0.001.
    pub fn failure_rate(mut self, share: f64) -> Self {
        self.choices.failure_rate = Some(share);
        self
    }

    /// k, the number of slots that each flight names. The default is 6.
    pub fn hashes(mut self, hashes: u8) -> Self {
        self.choices.hashes = Some(hashes);
        self
    }

    /// How long a client waits for clearance to send again, from 1 second to 1 hour. Every other time
    /// limit scales with it. The default is 10 seconds; raise it for very slow links.
    pub fn clearance_window(mut self, window: Duration) -> Self {
        self.choices.clearance_window = Some(window);
        self
    }

    /// Where the slots are kept. The default is memory.
    ///
    /// With Redis, the state directory comes from `keyfade keeper --add-server`, and whatever is
    /// part of the key is the keeper's to choose.
    pub fn store(mut self, store: Store) -> Self {
        self.store = store;
        self
    }

    /// The application protocol to negotiate, such as `http/1.1`. By default there is none.
    pub fn alpn(mut self, protocol: impl Into<String>) -> Self {
        self.routes[0].alpn = Some(protocol.into());
        self
    }

    /// The name to publish in the key and to put in a self-signed certificate.
    pub fn server_name(mut self, name: impl Into<String>) -> Self {
        let name = name.into();
        self.routes[0].server_names = vec![server_name(&name).unwrap_or(&name).into()];
        self
    }

    /// Says in the key that the server takes first flights over QUIC, and allows
    /// [`Server::listen_quic`]. The key stays the same otherwise.
    pub fn quic(mut self, enabled: bool) -> Self {
        self.routes[0].quic = enabled;
        self
    }

    /// How long a connection is idle before the server pings its client, or `None` for never. The default
    /// is never over QUIC, unless the idle timeout is under 75 seconds, and 5 minutes on a
    /// [`Terminator`](crate::tunnel::Terminator)'s TCP sockets.
    pub fn keepalive(mut self, interval: Option<Duration>) -> Self {
        self.timers.keepalive = Some(interval);
        self
    }

    /// How long a client may be silent before its connection counts as broken.
    ///
    /// Over QUIC the client's limit applies if it is shorter, and the default is 2 hours. Over TCP it
    /// counts only while data or a ping goes unanswered or the client reads nothing, and the default is
    /// the system's.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.timers.idle_timeout = Some(timeout);
        self
    }

    /// A PEM file with the server's certificate, then its issuers. Needs [`Self::certificate_key`].
    pub fn certificate(mut self, path: impl AsRef<Path>) -> Self {
        self.routes[0].certificate = Some(path.as_ref().to_owned());
        self
    }

    /// A PEM file with the certificate's private key. Alone, it gets a self-signed certificate:
    /// that is how the spare key replaces a lost state directory.
    pub fn certificate_key(mut self, path: impl AsRef<Path>) -> Self {
        self.routes[0].certificate_key = Some(path.as_ref().to_owned());
        self
    }

    /// A PEM file with the authorities that clients trust, to check the server's own chain against.
    ///
    /// Without it, the chain must lead to one of the system's authorities, or else reach the issuer
    /// at which this directory's last chain ended.
    pub fn ca_file(mut self, path: impl AsRef<Path>) -> Self {
        self.routes[0].ca = Some(path.as_ref().to_owned());
        self
    }

    /// Requires a certificate of every client, from one of the authorities in this PEM file.
    ///
    /// A keyfade client proves its identity in its first flight, and any other by ordinary mutual TLS.
    /// Each stream reports its [`peer`](crate::Stream::peer). Only certified clients can fetch the key.
    pub fn client_ca_file(mut self, path: impl AsRef<Path>) -> Self {
        self.routes[0].client_ca = Some(path.as_ref().to_owned());
        self
    }

    /// A file of revocation lists for client certificates, in PEM or DER. A client is refused unless
    /// it has a current list from that client's issuer.
    pub fn client_crl_file(mut self, path: impl AsRef<Path>) -> Self {
        self.routes[0].client_crl = Some(path.as_ref().to_owned());
        self
    }

    /// Lets in only clients with this [name](crate::Peer::name), or another given in this way. Letter
    /// case makes no difference, and a leading `*.` stands for one label. By default any name will do.
    pub fn allow_client(mut self, name: impl Into<String>) -> Self {
        self.routes[0].allowed_clients.push(name.into());
        self
    }

    /// Believes the wall clock at this start, however many epochs that erases. Otherwise the server follows a
    /// jump of over an hour only once it has lasted.
    pub fn trust_clock(mut self, trust: bool) -> Self {
        self.overrides.trust_clock = trust;
        self
    }

    /// Retires the key at this start and makes a new one, scheduled by the wall clock. Do that
    /// after the state directory may have been copied. Clients fall back once and fetch it.
    pub fn new_key(mut self, replace: bool) -> Self {
        self.overrides.new_key = replace;
        self
    }

    /// Reads the time from `clock` in place of the system's clocks.
    #[cfg(feature = "testing")]
    pub fn clock(
        mut self,
        clock: impl Fn() -> keyfade_core::time::Reading + Send + Sync + 'static,
    ) -> Self {
        self.clock = Clock::new(clock);
        self
    }

    /// Locks the state directory, makes whatever it lacks, and writes `server.pub` there.
    ///
    /// This blocks: a new key's first slots are derived before it returns. It fails if clients that have
    /// the directory's `server.pub` would refuse the certificate.
    pub fn start(self) -> Result<Server, Error> {
        let server = self.launch(None)?;
        server.0.gate.wait_for_key().or_fail().map(|()| server)
    }

    fn launch(self, tenancy: Option<Tenancy>) -> Result<Server, Error> {
        let settings = self.settings()?;
        tls::ffi::wipe_openssl_memory();
        let Self { directory, routes, store, timers, clock, .. } = self;
        if matches!(store.0, Kind::Redis(_)) {
            cluster::check_server_directory(&directory).or_fail()?;
        }
        let tenancy =
            tenancy.map_or_else(|| lock_for_serving(&directory).map(Into::into), Ok).or_fail()?;
        let routes = routes.iter().map(|route| Credentials::load(route, &directory));
        let routes = routes.collect::<Result<Arc<[_]>, _>>()?;
        let endpoints = routing::endpoints(&routes, &directory);

        let gate = match store.0 {
            Kind::Redis(address) => {
                Gate::in_cluster(directory.clone(), tenancy, endpoints, *address, clock.clone())
            }
            Kind::Memory => Gate::alone(settings, tenancy, endpoints, false),
            Kind::File => Gate::alone(settings, tenancy, endpoints, true),
        };
        Ok(Server(Arc::new(Inner {
            directory,
            routes: Mutex::new(routes),
            gate: gate.or_fail()?.into(),
            counters: Default::default(),
            timers,
            next_expiry_checks: Default::default(),
            clock,
        })))
    }

    /// Checks all that needs no file.
    fn settings(&self) -> Result<Settings, Error> {
        route::check_all(&self.routes)?;
        self.timers.check()?;
        let chose = self.choices != Choices::default() || self.overrides != Overrides::default();
        if chose && matches!(self.store.0, Kind::Redis(_)) {
            let message = "in a cluster the keeper makes the key; give the options for its size and \
                           schedule to the keeper";
            return Err(Error::new(ErrorKind::Usage, message));
        }
        let sizing = self.choices.capacity().sizing().or_fail()?;
        Settings::check_memory(sizing.peak_slot_bytes()).or_fail()?;
        let (directory, clock) = (self.directory.clone(), self.clock.clone());
        Ok(Settings { directory, sizing, clock, overrides: self.overrides })
    }
}

/// For keyfade's other crates. None of this is promised.
#[cfg(feature = "internal")]
impl ServerBuilder {
    /// Replaces all settings of certificates, names and clients.
    pub fn routes(mut self, routes: Vec<Route>) -> Self {
        self.routes = routes;
        self
    }

    /// Fails where starting would for its settings, files or store. It needs no lock, and writes no file.
    pub fn check(&self) -> Result<(), Error> {
        let settings = self.settings()?;
        tls::ffi::wipe_openssl_memory();
        self.routes.iter().try_for_each(|route| Credentials::check(route, &self.directory))?;
        match &self.store.0 {
            Kind::Redis(address) => {
                cluster::check_store(&self.directory, *address.clone()).or_fail()
            }
            Kind::Memory | Kind::File => settings.check_directory().or_fail(),
        }
    }

    /// Like [`Self::start`], but a new key is made in the background. Until [`Server::has_key`], the server
    /// can make ordinary handshakes, and must not be asked for its key.
    pub fn start_serving(self, inherited: Option<Tenancy>) -> Result<Server, Error> {
        self.launch(inherited)
    }
}
