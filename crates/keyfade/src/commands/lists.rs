//! The arguments of the commands that read lists of people.

use std::path::{Path, PathBuf};

use keyfade_broadcast::Audience;
use keyfade_file::group::Group;
use keyfade_identity::Identity;

use crate::failure::Failure;

/// The users of a group whom a file is for.
#[derive(clap::Args)]
#[command(next_help_heading = "To a group")]
pub(super) struct GroupAudience {
    /// A file of recipients: one number, range (10-500) or identity to a line
    #[arg(long, value_name = "FILE", requires = "group")]
    members: Option<PathBuf>,
    /// A file of users to leave out
    #[arg(long, value_name = "FILE", requires = "group")]
    except: Vec<PathBuf>,
}

impl GroupAudience {
    pub(super) fn read(&self, group: &Group) -> Result<Audience, Failure> {
        Ok(group.audience(self.members.as_deref(), &self.except)?)
    }
}

pub(super) fn identities(path: &Path) -> Result<Vec<Identity>, Failure> {
    let identities = Some(keyfade_file::list::identities(path)?).filter(|list| !list.is_empty());
    identities.ok_or_else(|| Failure::damaged(format_args!("{path:?} lists nobody")))
}
