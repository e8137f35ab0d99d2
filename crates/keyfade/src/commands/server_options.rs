//! The options that `serve`, `keeper` and `plan connections` share.

use std::path::PathBuf;
use std::time::Duration;

use keyfade_flight::Scheme;
use keyfade_flight::capacity::{Capacity, Choices};
use keyfade_net::Store;
use zeroize::Zeroizing;

use crate::failure::Failure;
use crate::{terminal, units};

/// The load that a key is sized for.
#[derive(clap::Args)]
#[command(next_help_heading = "Size of the key")]
pub(crate) struct Load {
    /// tb-bfe, bfe or ibbe-bfe; post-quantum: ntru-bfe or hybrid
    #[arg(long, value_name = "NAME", default_value_t)]
    pub(super) scheme: Scheme,
    /// Connections a second that get early data [default: 20, or 2 with any other scheme than tb-bfe]
    #[arg(long, value_name = "N", value_parser = units::parse_rate)]
    pub(super) rate: Option<f64>,
    /// How long one set of slots serves [default: 30s, or 10m with any other scheme than tb-bfe]
    #[arg(long, value_name = "TIME", value_parser = units::parse_duration)]
    pub(super) epoch: Option<Duration>,
    /// Share of flights that may fall back at the end of a full epoch [default: 0.001, or 0.01 if post-quantum]
    #[arg(long, value_name = "P")]
    pub(super) failure_rate: Option<f64>,
    /// Slots that each flight names; fewer make flights smaller and epochs larger [default: 6, or 2 if post-quantum]
    #[arg(short = 'k', long, value_name = "K")]
    pub(super) hashes: Option<u8>,
    /// How long clients wait for clearance to send again; raise it for very slow links [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = units::parse_duration)]
    pub(super) clearance_window: Option<Duration>,
}

impl Load {
    pub(super) fn capacity(&self) -> Capacity {
        let Self { scheme, rate, epoch, failure_rate, hashes, clearance_window } = *self;
        Choices { scheme, rate, epoch, failure_rate, hashes, clearance_window }.capacity()
    }
}

/// Where the slots of open epochs are kept.
#[derive(clap::Args)]
pub(crate) struct StoreOptions {
    // Text, since clap would repeat a URL that it refuses, password and all.
    /// For a cluster, redis://HOST:PORT (rediss:// for TLS; commas between nodes). A single server takes memory, its default, or file
    #[arg(long, value_name = "STORE")]
    store: Option<String>,
    /// A file whose first line is the password for Redis
    #[arg(long, value_name = "FILE", requires = "store")]
    store_password_file: Option<PathBuf>,
}

impl StoreOptions {
    pub(super) fn read(&self) -> Result<Store, Failure> {
        let store = self.store.as_deref().map_or(Ok(Store::memory()), str::parse)?;
        let Some(path) = &self.store_password_file else { return Ok(store) };
        Ok(store.password(&Zeroizing::new(terminal::first_line(path).map_err(Failure::other)?)))
    }
}

/// What to do to the key at one start.
#[derive(clap::Args)]
pub(crate) struct Restart {
    /// Believe the clock at this start without waiting, however many epochs that erases
    #[arg(long)]
    pub(super) trust_clock: bool,
    /// Retire the key at this start and make a new one, which clients then fetch
    #[arg(long)]
    pub(super) new_key: bool,
}
