use std::path::PathBuf;

use keyfade_server::cluster::{self, ClusterKeeper};
use keyfade_server::metrics::prometheus;
use keyfade_server::{Overrides, Settings, lock_for_serving};
use keyfade_vault::Clock;
use prometheus_client::registry::Registry;

use super::server_options::{Load, Restart, StoreOptions};
use crate::failure::Failure;
use crate::listeners::Inherited;
use crate::monitor::{self, Monitored};
use crate::process;
use crate::runtime::{self, Signals};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Where to keep the cluster's key; never run two keepers from copies of it
    #[arg(long, value_name = "DIR")]
    state: PathBuf,
    /// Make this state directory for one more server, and exit; the keeper may be running
    #[arg(long, value_name = "DIR", conflicts_with_all = ["store", "metrics", "Load", "Restart"])]
    add_server: Option<PathBuf>,
    #[command(flatten)]
    store: StoreOptions,
    #[command(flatten)]
    monitor: monitor::Options,
    #[command(flatten)]
    restart: Restart,
    #[command(flatten)]
    load: Load,
}

pub(crate) fn run(arguments: Arguments) -> Result<(), Failure> {
    let directory = arguments.state;
    if let Some(server) = arguments.add_server {
        cluster::enrol(&directory, &server, &keyfade_net::internal::SHARED_FILES)?;
        tracing::info!("{server:?} holds secrets; move it to one server, and leave no copy");
        return Ok(());
    }
    let address = arguments.store.read()?.redis_address().ok_or_else(|| {
        Failure::usage("a keeper needs --store redis://HOST:PORT; one server alone needs no keeper")
    })?;
    let capacity = arguments.load.capacity();
    let sizing = capacity.sizing().and_then(|sizing| sizing.in_blocks(capacity.failure_rate));
    let Restart { trust_clock, new_key } = arguments.restart;
    let settings = Settings {
        directory: directory.clone(),
        sizing: sizing.map_err(Failure::usage)?,
        clock: Clock::system(),
        overrides: Overrides { trust_clock, new_key },
    };

    runtime::block_on(async {
        runtime::Hangups::new()?;
        let monitor = arguments.monitor.bind(&mut Inherited::default()).await?;
        let lock = lock_for_serving(&directory)?;
        keyfade_net::internal::make_self_signed(&directory)?;
        let start = || ClusterKeeper::start(settings, lock, address);
        let keeper = process::with_spinner("preparing the key", start)?;
        let mut signals = Signals::new()?;
        tracing::info!("keeping the cluster; make each server's directory with --add-server");
        runtime::report_ready();
        tokio::select! {
            never = monitor.serve(keeper) => match never {},
            _ = signals.stop() => Ok(()),
        }
    })
}

impl Monitored for ClusterKeeper {
    fn metrics(&self) -> Registry {
        prometheus::of_schedule(&self.metrics())
    }

    const CHECKS: &[&str] = &["/health", "/health/early-data"];

    async fn trouble(&self, _: &str) -> Option<String> {
        self.trouble()
    }
}
