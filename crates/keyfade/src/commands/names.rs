//! What the commands for names share.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use keyfade_identity::{Identity, Signature};

use crate::failure::Failure;
use crate::{key_terms, units};

/// Recipients by name.
#[derive(clap::Args)]
#[command(next_help_heading = "To a name")]
pub(crate) struct Names {
    /// The authority.pub of the authority that issues their keys
    #[arg(long, value_name = "FILE")]
    pub(super) authority: Option<PathBuf>,
    /// An identity, such as alice@example.com
    #[arg(long, value_name = "IDENTITY", requires = "authority", group = "for", value_parser = key_terms::parse_identity)]
    to: Vec<Identity>,
    /// Use the period that contains this time, and not the current one
    #[arg(long, value_name = "TIME", requires = "authority", value_parser = units::parse_time)]
    at: Option<SystemTime>,
}

impl Names {
    /// Those of `--to`, and the `listed`.
    pub(super) fn recipients(
        &self,
        listed: &[Identity],
        now: SystemTime,
    ) -> Result<Vec<keyfade_identity::Recipient>, Failure> {
        let Some(path) = &self.authority else { return Ok(Vec::new()) };
        if self.to.is_empty() && listed.is_empty() {
            return Err(Failure::usage("--authority needs names, with --to or --members"));
        }
        let authority = keyfade_file::read_authority(path)?;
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

pub(super) fn read_signature(path: &Path) -> Result<Signature, Failure> {
    let text = keyfade_vault::files::read(path, Signature::MAX_TEXT_LEN)?;
    Signature::from_text(&text).map_err(|error| match error {
        keyfade_identity::DecodeError::WrongKind => {
            Failure::damaged(format_args!("{path:?} holds no signature"))
        }
        error => keyfade_vault::Error::Damaged(path.to_owned(), error).into(),
    })
}
