mod config;
mod health;
mod options;
mod running;
mod succession;

use std::io::{self, Write};
use std::path::PathBuf;

use self::options::{ListenerOptions, Plan, ProcessOptions, RouteOptions};
use super::server_options::Restart;
use crate::failure::Failure;
use crate::listeners::Inherited;
use crate::runtime;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    listener: ListenerOptions,
    #[command(flatten)]
    route: RouteOptions,
    /// Read listeners and routes from this TOML file, which SIGHUP reads again
    #[arg(long, value_name = "FILE", conflicts_with_all = [
        "ListenerOptions", "RouteOptions", "Load", "drain", "keepalive", "idle_timeout", "store", "metrics",
    ])]
    config: Option<PathBuf>,
    /// Check the settings, certificates and store, change nothing, and exit
    #[arg(long)]
    check: bool,
    /// Take the sockets and the open epochs from the server that runs on this state directory
    #[arg(long)]
    take_over: bool,
    #[command(flatten)]
    restart: Restart,
    #[command(flatten)]
    process: ProcessOptions,
}

pub(crate) fn run(arguments: Arguments) -> Result<(), Failure> {
    let Arguments { listener, route, config, check, take_over, restart, process } = arguments;
    let activated = Inherited::from_systemd()?;
    let plan = match config {
        Some(path) => config::read(&path, process.state)?,
        None => Plan::from_flags(process, listener, route)?,
    };
    let builder = plan.builder()?.trust_clock(restart.trust_clock).new_key(restart.new_key);
    if check {
        builder.check().map_err(running::with_next_step)?;
        return writeln!(io::stdout(), "the settings are usable").map_err(Failure::output);
    }
    runtime::block_on(running::serve(plan, builder, activated, take_over))
}
