//! A server's settings. Flags and the configuration file have the same names, and both end up in a [`Plan`].

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ipnet::IpNet;
use keyfade_core::hosts::{host_of, server_name};
use keyfade_net::internal::{DEFAULT_ROUTE, ProxyVersion, Route, Upstream};
use keyfade_net::{Server, ServerBuilder};

use crate::commands::server_options::{Load, StoreOptions};
use crate::commands::timer_options::TimerOptions;
use crate::failure::Failure;
use crate::{monitor, units};

#[derive(clap::Args)]
pub(super) struct ListenerOptions {
    /// Where to accept TLS, as HOST:PORT; a name stands for all of its addresses [default: the sockets that systemd passes]
    #[arg(long, value_name = "ADDR")]
    pub(super) listen: Option<String>,
    /// Also accept QUIC, on UDP at the same address and port
    #[arg(long)]
    pub(super) quic: bool,
    /// Take a flight in TCP's first packet; the system needs net.ipv4.tcp_fastopen=3
    #[arg(long)]
    pub(super) fast_open: bool,
    /// Require a PROXY header from balancers in this network, and believe it; repeat it for more
    #[arg(long, value_name = "CIDR", value_parser = parse_network)]
    pub(super) accept_proxy_protocol: Vec<IpNet>,
}

#[derive(clap::Args)]
pub(super) struct RouteOptions {
    /// The service to pass connections to, as HOST:PORT or unix:PATH
    #[arg(long, value_name = "ADDR")]
    to: Option<String>,
    /// A PEM certificate chain, in place of a self-signed certificate
    #[arg(long, value_name = "FILE", requires = "cert_key")]
    cert: Option<PathBuf>,
    /// The certificate's PEM key; alone, such as the spare key, it is self-signed
    #[arg(long, value_name = "FILE")]
    cert_key: Option<PathBuf>,
    /// The PEM authorities that clients trust, to check --cert against [default: the system's, else the last chain's]
    #[arg(long, value_name = "FILE", requires = "cert")]
    ca: Option<PathBuf>,
    /// Require a certificate of every client, from one of these PEM authorities
    #[arg(long, value_name = "FILE")]
    client_ca: Option<PathBuf>,
    /// Let in only clients with this common name; repeat it for more; *.DOMAIN stands for one label
    #[arg(long, value_name = "NAME", requires = "client_ca")]
    allow: Vec<String>,
    /// Revocation lists for client certificates, in PEM or DER; SIGHUP rereads them
    #[arg(long, value_name = "FILE", requires = "client_ca")]
    crl: Option<PathBuf>,
    /// The name to publish in server.pub and to put in a self-signed certificate; repeat it for other names that clients use
    #[arg(long, value_name = "NAME")]
    server_name: Vec<String>,
    /// The application protocol to negotiate, such as http/1.1
    #[arg(long, value_name = "NAME")]
    alpn: Option<String>,
    /// Tell the service each client's address by the PROXY protocol; v2 adds the name in its certificate
    #[arg(long, value_name = "VERSION", num_args = 0..=1, require_equals = true, default_missing_value = "v1", ignore_case = true)]
    proxy_protocol: Option<Version>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Version {
    V1,
    V2,
}

#[derive(clap::Args)]
pub(super) struct ProcessOptions {
    /// Where to keep the keys and server.pub; never share it between servers [default: keyfade-state]
    #[arg(long, value_name = "DIR")]
    pub(super) state: Option<PathBuf>,
    /// How long open connections get to finish after SIGTERM or a take-over
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = units::parse_duration)]
    pub(super) drain: Duration,
    #[command(flatten)]
    timers: TimerOptions,
    #[command(flatten)]
    store: StoreOptions,
    #[command(flatten)]
    pub(super) monitor: monitor::Options,
    #[command(flatten)]
    load: Load,
}

/// All that a server is to do.
pub(super) struct Plan {
    pub(super) process: ProcessOptions,
    pub(super) listeners: Vec<Listener>,
    pub(super) routes: Vec<Route>,
    pub(super) file: Option<super::config::Origin>,
}

pub(super) struct Listener {
    pub(super) options: ListenerOptions,
    /// The names of the routes that it serves, or none for all.
    pub(super) routes: Vec<String>,
}

impl Plan {
    pub(super) fn from_flags(
        process: ProcessOptions,
        listener: ListenerOptions,
        route: RouteOptions,
    ) -> Result<Self, Failure> {
        let listeners = vec![Listener { options: listener, routes: Vec::new() }];
        let routes = vec![route.into_route(DEFAULT_ROUTE.into())?];
        Self { process, listeners, routes, file: None }.checked()
    }

    /// Checks the listeners against the routes.
    pub(super) fn checked(mut self) -> Result<Self, Failure> {
        for Listener { options, routes: names } in &self.listeners {
            options.listen.as_deref().map(host_of).transpose().map_err(Failure::usage)?;
            if let Some(name) =
                names.iter().find(|&name| self.routes.iter().all(|it| it.name != *name))
            {
                return Err(Failure::usage(format_args!(
                    "a listener names the route {name:?}, and there is none"
                )));
            }
        }
        for (position, route) in self.routes.iter().enumerate() {
            self.check_route(route, &self.routes[..position]).map_err(|flaw| {
                Failure::usage(format_args!("the route {:?} {flaw}", route.name))
            })?;
        }
        for route in &mut self.routes {
            route.quic = self.listeners.iter().any(|it| it.options.quic && it.serves(route));
        }
        Ok(self)
    }

    pub(super) fn state(&self) -> &Path {
        self.process.state.as_deref().unwrap_or("keyfade-state".as_ref())
    }

    pub(super) fn builder(&self) -> Result<ServerBuilder, Failure> {
        fn with<T>(
            builder: ServerBuilder,
            value: Option<T>,
            set: impl FnOnce(ServerBuilder, T) -> ServerBuilder,
        ) -> ServerBuilder {
            match value {
                Some(value) => set(builder, value),
                None => builder,
            }
        }
        let ProcessOptions { timers, store, load, .. } = &self.process;
        let mut builder = Server::builder(self.state())
            .routes(self.routes.clone())
            .store(store.read()?)
            .scheme(load.scheme);
        builder = with(builder, load.rate, ServerBuilder::rate);
        builder = with(builder, load.epoch, ServerBuilder::epoch);
        builder = with(builder, load.failure_rate, ServerBuilder::failure_rate);
        builder = with(builder, load.hashes, ServerBuilder::hashes);
        builder = with(builder, load.clearance_window, ServerBuilder::clearance_window);
        builder = with(builder, timers.keepalive.map(|it| it.0), ServerBuilder::keepalive);
        Ok(with(builder, timers.idle_timeout, ServerBuilder::idle_timeout))
    }

    fn check_route(&self, route: &Route, earlier: &[Route]) -> Result<(), String> {
        let takes_all = self.routes.len() == 1 && route.name == DEFAULT_ROUTE;
        let names_match = |other: &Route| match (&route.server_names[..], &other.server_names[..]) {
            ([], []) => true,
            (ours, theirs) => {
                ours.iter().any(|name| theirs.iter().any(|it| it.eq_ignore_ascii_case(name)))
            }
        };
        let is_address = |name: &String| name.parse::<IpAddr>().is_ok();
        if earlier.iter().any(|other| other.name == route.name) {
            Err("is there twice; give each route a name of its own".into())
        } else if !self.listeners.iter().any(|listener| listener.serves(route)) {
            Err("is on no listener".into())
        } else if let Some(twin) =
            earlier.iter().find(|it| it.alpn == route.alpn && names_match(it))
        {
            Err(format!(
                "takes the same clients as {:?}; give it another server-name or alpn",
                twin.name
            ))
        } else if !takes_all && route.server_names.iter().any(is_address) {
            Err("has an IP address as its server-name, which clients never send".into())
        } else {
            Ok(())
        }
    }
}

impl Listener {
    fn serves(&self, route: &Route) -> bool {
        self.routes.is_empty() || self.routes.contains(&route.name)
    }
}

impl RouteOptions {
    pub(super) fn into_route(self, name: String) -> Result<Route, Failure> {
        let to = self.to.ok_or_else(|| {
            Failure::usage("name the service with --to HOST:PORT, or use --config")
        })?;
        let version = self.proxy_protocol.map(|version| match version {
            Version::V1 => ProxyVersion::One,
            Version::V2 => ProxyVersion::Two,
        });
        let plain = |name: &String| server_name(name).unwrap_or(name).into();
        Ok(Route {
            name,
            server_names: self.server_name.iter().map(plain).collect(),
            alpn: self.alpn,
            quic: false,
            certificate: self.cert,
            certificate_key: self.cert_key,
            ca: self.ca,
            client_ca: self.client_ca,
            client_crl: self.crl,
            allowed_clients: self.allow,
            upstream: Some(Upstream::new(to, version)?.into()),
        })
    }
}

fn parse_network(text: &str) -> Result<IpNet, &'static str> {
    let network = text.trim().parse().or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from));
    network.map_err(|_| "write a network or an address, as in 10.0.0.0/8 or 127.0.0.1")
}
