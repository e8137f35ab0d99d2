//! One module for each subcommand: its arguments, and what it prints.

pub(crate) mod bench;
pub(crate) mod connect;
pub(crate) mod decrypt;
pub(crate) mod demo;
pub(crate) mod encrypt;
pub(crate) mod forget;
pub(crate) mod inspect;
pub(crate) mod keygen;
pub(crate) mod plan;
pub(crate) mod recipient;
pub(crate) mod serve;
pub(crate) mod ticket;

use std::path::Path;
use std::time::Duration;

use keyfade_flight::ServerKey;
use keyfade_flight::capacity::Capacity;

use crate::failure::Failure;
use crate::units;

/// The load that a key is sized for.
#[derive(clap::Args)]
#[command(next_help_heading = "Size of the key")]
pub(crate) struct Load {
    /// Connections a second that get early data
    #[arg(long, value_name = "N", default_value_t = Capacity::DEFAULT.rate)]
    rate: f64,
    /// How long one set of slots serves
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = units::parse_duration)]
    epoch: Duration,
    /// Share of flights that may fall back at the end of a full epoch
    #[arg(long, value_name = "P", default_value_t = Capacity::DEFAULT.failure_rate)]
    failure_rate: f64,
    /// Slots that each flight names; fewer make flights smaller and epochs larger
    #[arg(short = 'k', long, value_name = "K", default_value_t = Capacity::DEFAULT.hashes)]
    hashes: u8,
    /// How long clients wait for leave to send again; raise it for very slow links
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = units::parse_duration)]
    clearance_window: Duration,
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
