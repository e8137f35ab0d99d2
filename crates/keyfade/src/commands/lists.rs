//! The arguments of the commands that read lists of people.

mod audience;
mod sync;

use std::fmt::Display;
use std::path::Path;

use keyfade_file::Remedy;
use keyfade_file::list::List;

pub(super) use self::audience::AudienceLists;
pub(super) use self::sync::Roster;
use crate::failure::Failure;
use crate::hints::hint;
use crate::terminal;

/// Which part of the table in `--list` to read. The command's single name has the id `one`.
#[derive(clap::Args)]
pub(super) struct Table {
    /// The heading of the list's column of members, where more than one could be meant
    #[arg(long, value_name = "NAME", requires = "list", conflicts_with = "one")]
    column: Option<String>,
    /// Read only the list's rows with this value under this heading; may be repeated
    #[arg(long = "where", value_name = "HEADING=VALUE", value_parser = parse_condition)]
    #[arg(requires = "list", conflicts_with = "one")]
    conditions: Vec<Condition>,
}

/// The safeguards of a revocation, or of undoing one.
#[derive(clap::Args)]
pub(super) struct Safeguards {
    /// Go on although an entry matches nobody, or the list is empty
    #[arg(long)]
    pub(super) allow_unknown: bool,
    /// Say what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask before acting on a list
    #[arg(short, long)]
    yes: bool,
}

#[derive(Clone)]
struct Condition {
    heading: String,
    value: String,
}

impl Table {
    pub(super) fn open(&self, path: &Path) -> Result<List, Failure> {
        Ok(narrow(List::open(path)?, self.column.as_ref(), &self.conditions))
    }
}

impl Safeguards {
    /// Says what is about to happen, asks if that comes from a list, and returns whether to do it.
    pub(super) fn approve(&self, plan: &str, is_list: bool) -> Result<bool, Failure> {
        if self.dry_run {
            tracing::info!("{plan}; this is a dry run, so nothing has changed");
        } else if is_list {
            terminal::confirm(plan, self.yes)?;
        }
        Ok(!self.dry_run)
    }

    /// Refuses a single name that matches nobody, unless that is expected.
    pub(super) fn unknown(&self, complaint: impl Display) -> Result<(), Failure> {
        if !self.allow_unknown {
            return Err(Failure::other(format_args!("{complaint}{}", hint(Remedy::AllowUnknown))));
        }
        tracing::info!("{complaint}");
        Ok(())
    }
}

fn narrow<'a>(
    list: List,
    column: Option<&String>,
    conditions: impl IntoIterator<Item = &'a Condition>,
) -> List {
    let list = column.into_iter().fold(list, List::column);
    conditions.into_iter().fold(list, |list, it| list.rows_where(&it.heading, &it.value))
}

fn parse_condition(text: &str) -> Result<Condition, &'static str> {
    let parts = text.split_once('=').filter(|(heading, _)| !heading.trim().is_empty());
    let (heading, value) = parts.ok_or("write a heading and a value, as in Status=active")?;
    Ok(Condition { heading: heading.into(), value: value.into() })
}
