//! One module for each subcommand: its arguments, and what it prints.

pub(crate) mod authority;
pub(crate) mod bench;
pub(crate) mod connect;
pub(crate) mod decrypt;
pub(crate) mod demo;
pub(crate) mod encrypt;
pub(crate) mod forget;
pub(crate) mod group;
pub(crate) mod inspect;
pub(crate) mod keeper;
pub(crate) mod keygen;
mod lists;
pub(crate) mod plan;
pub(crate) mod recipient;
pub(crate) mod serve;
pub(crate) mod sign;
pub(crate) mod ticket;
pub(crate) mod verify;

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use keyfade_flight::capacity::{Capacity, Choices};
use keyfade_flight::{Scheme, ServerKey};
use keyfade_identity::Identity;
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
    scheme: Scheme,
    /// Connections a second that get early data [default: 20, or 2 with any other scheme than tb-bfe]
    #[arg(long, value_name = "N", value_parser = units::parse_rate)]
    rate: Option<f64>,
    /// How long one set of slots serves [default: 30s, or 10m with any other scheme than tb-bfe]
    #[arg(long, value_name = "TIME", value_parser = units::parse_duration)]
    epoch: Option<Duration>,
    /// Share of flights that may fall back at the end of a full epoch [default: 0.001, or 0.01 if post-quantum]
    #[arg(long, value_name = "P")]
    failure_rate: Option<f64>,
    /// Slots that each flight names; fewer make flights smaller and epochs larger [default: 6, or 2 if post-quantum]
    #[arg(short = 'k', long, value_name = "K")]
    hashes: Option<u8>,
    /// How long clients wait for leave to send again; raise it for very slow links [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = units::parse_duration)]
    clearance_window: Option<Duration>,
}

impl Load {
    fn capacity(&self) -> Capacity {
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
    fn read(&self) -> Result<Store, Failure> {
        let store = self.store.as_deref().map_or(Ok(Store::memory()), str::parse)?;
        let Some(path) = &self.store_password_file else { return Ok(store) };
        Ok(store.password(&Zeroizing::new(terminal::first_line(path).map_err(Failure::other)?)))
    }
}

/// What to do to the key at one start.
#[derive(clap::Args)]
pub(crate) struct Restart {
    /// Believe the clock at this start, however many epochs that erases
    #[arg(long)]
    trust_clock: bool,
    /// Retire the key at this start and make a new one, which clients then fetch
    #[arg(long)]
    new_key: bool,
}

/// Recipients by name.
#[derive(clap::Args)]
#[command(next_help_heading = "To a name")]
pub(crate) struct Names {
    /// The authority.pub of the authority that issues their keys
    #[arg(long, value_name = "FILE", requires = "to")]
    authority: Option<PathBuf>,
    /// An identity, such as alice@example.com
    #[arg(long, value_name = "IDENTITY", requires = "authority", group = "for", value_parser = units::parse_identity)]
    to: Vec<Identity>,
    /// Use the period that contains this time, and not the current one
    #[arg(long, value_name = "TIME", requires = "authority", value_parser = units::parse_time)]
    at: Option<SystemTime>,
}

impl Names {
    fn recipients(&self, now: SystemTime) -> Result<Vec<keyfade_identity::Recipient>, Failure> {
        let Some(path) = &self.authority else { return Ok(Vec::new()) };
        let authority = keyfade_authority::read_authority(path)?;
        let recipient = |identity| match self.at {
            Some(time) => authority.recipient(identity, time).fixed_at(time),
            None => authority.recipient(identity, now),
        };
        let (time, latest) = (self.at.unwrap_or(now), authority.latest());
        if authority.periods().at(time) < latest.first_period() {
            tracing::warn!(
                "that period is before the last rotation, so a replaced master key is used"
            );
        }
        Ok(self.to.iter().map(recipient).collect())
    }
}

fn read_server_key(path: &Path) -> Result<ServerKey, Failure> {
    let text = keyfade_store::files::read(path, ServerKey::MAX_TEXT_LEN)?;
    ServerKey::from_text(&text).map_err(|error| match error {
        keyfade_flight::DecodeError::WrongKind => Failure::damaged(format_args!(
            "{path:?} holds no server key; use the server.pub from the server's state directory"
        )),
        error => keyfade_store::Error::Damaged(path.to_owned(), error).into(),
    })
}
