//! One module for each subcommand: its arguments, and what it prints.

#[cfg(feature = "authority")]
pub(crate) mod authority;
#[cfg(feature = "files")]
pub(crate) mod backup;
#[cfg(feature = "lab")]
pub(crate) mod bench;
#[cfg(feature = "client")]
pub(crate) mod connect;
#[cfg(feature = "files")]
pub(crate) mod decrypt;
#[cfg(feature = "lab")]
pub(crate) mod demo;
mod editions;
#[cfg(feature = "files")]
pub(crate) mod encrypt;
#[cfg(feature = "files")]
pub(crate) mod forget;
#[cfg(feature = "files")]
pub(crate) mod group;
mod group_report;
pub(crate) mod inspect;
#[cfg(feature = "server")]
pub(crate) mod keeper;
#[cfg(feature = "files")]
pub(crate) mod keygen;
#[cfg(feature = "files")]
mod lists;
#[cfg(feature = "files")]
pub(crate) mod passphrase;
#[cfg(feature = "lab")]
pub(crate) mod plan;
#[cfg(feature = "files")]
pub(crate) mod recipient;
#[cfg(feature = "files")]
pub(crate) mod restore;
#[cfg(feature = "server")]
pub(crate) mod serve;
#[cfg(feature = "server")]
mod server_options;
#[cfg(feature = "files")]
pub(crate) mod sign;
#[cfg(feature = "client")]
pub(crate) mod ticket;
#[cfg(any(feature = "client", feature = "server"))]
mod timer_options;
#[cfg(feature = "files")]
pub(crate) mod verify;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use keyfade_flight::ServerKey;
use keyfade_identity::{Identity, Signature};

use crate::failure::Failure;
use crate::units;

/// Recipients by name.
#[derive(clap::Args)]
#[command(next_help_heading = "To a name")]
pub(crate) struct Names {
    /// The authority.pub of the authority that issues their keys
    #[arg(long, value_name = "FILE")]
    authority: Option<PathBuf>,
    /// An identity, such as alice@example.com
    #[arg(long, value_name = "IDENTITY", requires = "authority", group = "for", value_parser = units::parse_identity)]
    to: Vec<Identity>,
    /// Use the period that contains this time, and not the current one
    #[arg(long, value_name = "TIME", requires = "authority", value_parser = units::parse_time)]
    at: Option<SystemTime>,
}

impl Names {
    /// Those of `--to`, and the `listed`.
    fn recipients(
        &self,
        listed: &[Identity],
        now: SystemTime,
    ) -> Result<Vec<keyfade_identity::Recipient>, Failure> {
        let Some(path) = &self.authority else { return Ok(Vec::new()) };
        if self.to.is_empty() && listed.is_empty() {
            return Err(Failure::usage("--authority needs names, with --to or --members"));
        }
        let authority = editions::current_authority(path, now)?;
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
        Ok(self.to.iter().chain(listed).map(recipient).collect())
    }
}

fn read_server_key(path: &Path) -> Result<ServerKey, Failure> {
    let text = keyfade_vault::files::read(path, ServerKey::MAX_TEXT_LEN)?;
    ServerKey::from_text(&text).map_err(|error| match error {
        keyfade_flight::DecodeError::WrongKind => Failure::damaged(format_args!(
            "{path:?} holds no server key; use the server.pub from the server's state directory"
        )),
        error => keyfade_vault::Error::Damaged(path.to_owned(), error).into(),
    })
}

fn read_signature(path: &Path) -> Result<Signature, Failure> {
    let text = keyfade_vault::files::read(path, Signature::MAX_TEXT_LEN)?;
    Signature::from_text(&text).map_err(|error| match error {
        keyfade_identity::DecodeError::WrongKind => {
            Failure::damaged(format_args!("{path:?} holds no signature"))
        }
        error => keyfade_vault::Error::Damaged(path.to_owned(), error).into(),
    })
}
