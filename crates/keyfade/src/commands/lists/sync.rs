//! What `authority sync` and `group sync` share: today's list, and showing its changes before they are made.

use std::path::PathBuf;

use keyfade_file::list::{Changes, List};

use super::{Condition, narrow, parse_condition};
use crate::failure::Failure;
use crate::report::print_line;
use crate::{terminal, units};

#[derive(clap::Args)]
pub(in crate::commands) struct Roster {
    /// Everyone who belongs today, one to a line or in a spreadsheet's column
    #[arg(long, value_name = "FILE")]
    list: PathBuf,
    /// The heading of the list's column of members, where more than one could be meant
    #[arg(long, value_name = "NAME")]
    column: Option<String>,
    /// Read only the list's rows with this value under this heading; may be repeated
    #[arg(long = "where", value_name = "HEADING=VALUE", value_parser = parse_condition)]
    conditions: Vec<Condition>,
    /// The most members that may leave; more suggests a cut-off list [default: a tenth of them]
    #[arg(long, value_name = "N")]
    max_leavers: Option<usize>,
    /// Show the joiners and leavers, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

impl Roster {
    pub(in crate::commands) fn open(&self) -> Result<List, Failure> {
        Ok(narrow(List::open(&self.list)?, self.column.as_ref(), &self.conditions))
    }

    /// Shows the changes, asks, and returns whether to make them.
    pub(in crate::commands) fn approve(&self, changes: &Changes) -> Result<bool, Failure> {
        let Changes { joiners, returners, leavers, barred, members, .. } = changes;
        for (verb, names) in
            [("joins", joiners), ("returns", returners), ("leaves", leavers), ("barred", barred)]
        {
            for some in names.chunks(1000) {
                print_line(
                    Vec::from_iter(some.iter().map(|it| format!("{verb:<9}{it}"))).join("\n"),
                )?;
            }
        }
        if !barred.is_empty() {
            tracing::warn!(
                "the list has {} revoked by name, or before a register was restored; only `revoke --undo` takes those back",
                units::count(barred.len(), "member")
            );
        }
        changes.check_leavers(self.max_leavers)?;
        let plan = format!(
            "this adds {}, takes back {} and revokes {} of {}",
            joiners.len(),
            returners.len(),
            leavers.len(),
            units::count(*members, "member")
        );
        if self.dry_run {
            tracing::info!("{plan}; this is a dry run, so nothing has changed");
        } else if changes.is_empty() {
            tracing::info!("nobody joins or leaves");
        } else {
            terminal::confirm(&plan, self.yes)?;
        }
        Ok(!self.dry_run)
    }
}
