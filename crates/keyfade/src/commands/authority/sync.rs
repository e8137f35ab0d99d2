use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use indicatif::ProgressBar;
use keyfade_authority::Register;

use crate::commands::lists::Roster;
use crate::failure::Failure;
use crate::{streams, units};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The authority's directory
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    #[command(flatten)]
    roster: Roster,
    /// A directory for the joiners' invitations
    #[arg(short, long, value_name = "INVITATIONS", value_parser = streams::key_path())]
    output: PathBuf,
    /// How long the invitations can be used
    #[arg(long, value_name = "TIME", default_value = "7d", value_parser = units::parse_duration)]
    valid_for: Duration,
}

pub(super) fn run(
    Arguments { directory, roster, output, valid_for }: Arguments,
) -> Result<(), Failure> {
    let mut register = Register::open(directory)?;
    let plan = register.plan_sync(&roster.open()?, SystemTime::now())?;
    let changes = plan.changes();
    if roster.approve(changes)? && !changes.is_empty() {
        let (now, invited) = (SystemTime::now(), changes.joiners.len() + changes.returners.len());
        let bar = ProgressBar::new(invited as u64);
        let synced = register.sync(&plan, &output, (now, now + valid_for), || bar.inc(1));
        bar.finish_and_clear();
        synced.map_err(|error| {
            Failure::from(error).and("run the sync again before you send any invitation")
        })?;
        if invited > 0 {
            tracing::info!(
                "wrote {} in {output:?}, valid until {}; send each privately",
                units::count(invited, "invitation"),
                units::time(now + valid_for)
            );
        }
        if !changes.leavers.is_empty() {
            tracing::info!(
                "the leavers get no more keys, but those that they have last to the end of their periods"
            );
        }
    }
    // A scheduled sync must not hide that no key can be issued.
    register
        .check_current()
        .map_err(|error| Failure::from(error).and("any changes of this sync stand"))
}
