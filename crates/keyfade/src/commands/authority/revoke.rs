use std::path::PathBuf;
use std::time::SystemTime;

use keyfade_authority::{Register, Standing};
use keyfade_identity::Identity;

use crate::commands::lists;
use crate::failure::Failure;
use crate::units;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("whom").required(true))]
#[command(override_usage = "keyfade authority revoke [OPTIONS] <DIR> <IDENTITY|--list <FILE>>")]
pub(crate) struct Arguments {
    /// The authority's directory
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// Whom to revoke
    #[arg(group = "whom")]
    identity: Option<Identity>,
    /// A file of identities, one to a line or in a spreadsheet's column
    #[arg(long, value_name = "FILE", group = "whom")]
    list: Option<PathBuf>,
    /// Take revoked members back, who then need new invitations
    #[arg(long)]
    undo: bool,
}

pub(super) fn run(Arguments { directory, identity, list, undo }: Arguments) -> Result<(), Failure> {
    let listed = list.as_deref().map(lists::identities).transpose()?.unwrap_or_default();
    let (mut register, now) = (Register::open(directory)?, SystemTime::now());
    let change = if undo { reinstate } else { revoke };
    // One misspelt name must not leave the others their keys.
    let mut strangers = Vec::new();
    for identity in identity.iter().chain(&listed) {
        match register.member(identity, now)? {
            Some(member) if undo && member.standing != Standing::Revoked => {
                tracing::warn!("{identity:?} was not revoked");
            }
            Some(_) => change(&mut register, identity, now)?,
            None => strangers.push(identity),
        }
    }
    let Some(last) = strangers.pop() else { return Ok(()) };
    strangers.iter().for_each(|identity| tracing::error!("{identity:?} is not a member"));
    Err(Failure::other(format_args!(
        "{last:?} is not a member; `keyfade authority list` shows who is"
    )))
}

fn revoke(register: &mut Register, identity: &Identity, now: SystemTime) -> Result<(), Failure> {
    let consequence = match register.revoke(identity, now)?.latest_period.map(|it| it.end()) {
        None => "it never had a key".into(),
        Some(Some(end)) => format!("its keys still open what is sent until {}", units::time(end)),
        Some(None) => {
            "its key never expires, so `rotate`, and give senders the new authority.pub".into()
        }
    };
    tracing::info!("{identity:?} gets no more keys; {consequence}");
    Ok(())
}

fn reinstate(register: &mut Register, identity: &Identity, now: SystemTime) -> Result<(), Failure> {
    register.reinstate(identity, now)?;
    tracing::info!("{identity:?} can be invited, or issued keys, again");
    Ok(())
}
