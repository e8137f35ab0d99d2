use std::error::Error;
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::try_join_all;
use keyfade_net::tunnel::Terminator;
use keyfade_net::{Server, ServerBuilder};
use keyfade_server::metrics::prometheus;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use super::server_options::{Load, Restart, StoreOptions};
use super::timer_options::TimerOptions;
use crate::failure::Failure;
use crate::monitor::{self, Monitored};
use crate::process;
use crate::runtime::{self, Hangups, Signals, Stop};
use crate::units;

/// Time to tell QUIC clients that the server has stopped, which no kernel does for it.
const FAREWELL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Where to accept TLS, as HOST:PORT; a name stands for all of its addresses
    #[arg(long, value_name = "ADDR")]
    listen: String,
    /// The TCP service to pass connections to, as HOST:PORT
    #[arg(long, value_name = "ADDR")]
    to: String,
    /// Where to keep the keys and server.pub; never share it between servers
    #[arg(long, value_name = "DIR", default_value = "keyfade-state")]
    state: PathBuf,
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
    /// The name to publish in server.pub and to put in a self-signed certificate
    #[arg(long, value_name = "NAME")]
    server_name: Option<String>,
    /// The application protocol to negotiate, such as http/1.1
    #[arg(long, value_name = "NAME")]
    alpn: Option<String>,
    /// Also accept QUIC, on UDP at the same address and port
    #[arg(long)]
    quic: bool,
    /// Take a flight in TCP's first packet; the system needs net.ipv4.tcp_fastopen=3
    #[arg(long)]
    fast_open: bool,
    /// Tell the service each client's address by the PROXY protocol; v2 adds the name in its certificate
    #[arg(long, value_name = "VERSION", num_args = 0..=1, require_equals = true, default_missing_value = "v1", ignore_case = true)]
    proxy_protocol: Option<ProxyVersion>,
    /// How long open connections get to finish after SIGTERM
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = units::parse_duration)]
    drain: Duration,
    #[command(flatten)]
    timers: TimerOptions,
    #[command(flatten)]
    store: StoreOptions,
    #[command(flatten)]
    monitor: monitor::Options,
    #[command(flatten)]
    restart: Restart,
    #[command(flatten)]
    load: Load,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ProxyVersion {
    V1,
    V2,
}

pub(crate) fn run(arguments: Arguments) -> Result<(), Failure> {
    let terminator = Terminator::new(&arguments.to)?.fast_open(arguments.fast_open);
    let terminator = match arguments.proxy_protocol {
        None => terminator,
        Some(ProxyVersion::V1) => terminator.proxy_protocol(true),
        Some(ProxyVersion::V2) => terminator.proxy_protocol_v2(),
    };
    let builder = arguments.builder()?;
    runtime::block_on(async {
        // Binding comes first, so that a wrong address touches no key.
        let (listeners, udp) = runtime::listen_with_udp(&arguments.listen, arguments.quic).await?;
        let monitor = arguments.monitor.bind().await?;
        let hangups = Hangups::new()?;
        let server = process::with_spinner("preparing the key", || builder.start())
            .map_err(with_next_step)?;
        tracing::info!("clients need {:?}", arguments.state.join("server.pub"));
        let quic = udp.into_iter().map(|socket| server.listen_quic(socket));
        let quic = quic.collect::<Result<Vec<_>, _>>()?;
        let mut signals = Signals::new()?;
        runtime::announce("listening on", &listeners)?;

        let served = {
            let tcp = terminator.clone().run(server.clone(), listeners);
            let mut serving = pin!(async {
                let quic = try_join_all(quic.into_iter().map(|it| terminator.clone().run_quic(it)));
                tokio::select! { never = tcp => Ok(never), Err(failed) = quic => Err(failed) }
            });
            let monitoring = monitor.serve(Serving(server.clone(), terminator.clone()));
            let stop = tokio::select! {
                Err(error) = &mut serving => Err(error),
                never = monitoring => match never {},
                never = hangups.reload_with(move || server.reload_certificate()) => match never {},
                stop = signals.stop() => Ok(stop),
            };
            if matches!(stop, Ok(Stop::Gracefully)) {
                tokio::select! {
                    _ = serving => {}
                    () = drain(&terminator, arguments.drain) => {}
                    _ = signals.stop() => {}
                }
            }
            stop
        };
        if arguments.quic {
            tokio::time::sleep(FAREWELL).await;
        }
        Ok(served.map(drop)?)
    })
}

impl Arguments {
    fn builder(&self) -> Result<ServerBuilder, Failure> {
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
        let mut builder = Server::builder(&self.state)
            .store(self.store.read()?)
            .scheme(self.load.scheme)
            .quic(self.quic)
            .trust_clock(self.restart.trust_clock)
            .new_key(self.restart.new_key);
        builder = with(builder, self.load.rate, ServerBuilder::rate);
        builder = with(builder, self.load.epoch, ServerBuilder::epoch);
        builder = with(builder, self.load.failure_rate, ServerBuilder::failure_rate);
        builder = with(builder, self.load.hashes, ServerBuilder::hashes);
        builder = with(builder, self.load.clearance_window, ServerBuilder::clearance_window);
        builder = with(builder, self.timers.keepalive.map(|it| it.0), ServerBuilder::keepalive);
        builder = with(builder, self.timers.idle_timeout, ServerBuilder::idle_timeout);
        builder = with(builder, self.cert.as_ref(), ServerBuilder::certificate);
        builder = with(builder, self.cert_key.as_ref(), ServerBuilder::certificate_key);
        builder = with(builder, self.ca.as_ref(), ServerBuilder::ca_file);
        builder = with(builder, self.client_ca.as_ref(), ServerBuilder::client_ca_file);
        builder = with(builder, self.crl.as_ref(), ServerBuilder::client_crl_file);
        builder = self.allow.iter().fold(builder, ServerBuilder::allow_client);
        builder = with(builder, self.server_name.as_ref(), ServerBuilder::server_name);
        Ok(with(builder, self.alpn.as_ref(), ServerBuilder::alpn))
    }
}

fn with_next_step(error: keyfade_net::Error) -> Failure {
    match error.source().and_then(|cause| cause.downcast_ref()) {
        Some(keyfade_server::Error::NotEnrolled(_)) => {
            Failure::from(error).and("run `keyfade keeper --state DIR --add-server NEW`")
        }
        _ => error.into(),
    }
}

async fn drain(terminator: &Terminator, limit: Duration) {
    tracing::info!(connections = terminator.connections(), "draining; signal again to stop now");
    if tokio::time::timeout(limit, terminator.drain()).await.is_err() {
        tracing::warn!(connections = terminator.connections(), "cutting what is still open");
    }
}

struct Serving(Server, Terminator);

impl Monitored for Serving {
    fn metrics(&self) -> Registry {
        let mut registry = prometheus::of_server(&self.0.metrics_snapshot());
        let open = ConstGauge::new(self.1.connections() as i64);
        registry.register("connections", "Connections that are open", open);
        registry
    }

    /// A store that fails costs only early data, which is no reason to take a server out.
    fn trouble(&self) -> Option<String> {
        None
    }

    fn early_data_trouble(&self) -> Option<String> {
        self.0.check_early_data().err().map(|error| error.to_string())
    }
}
