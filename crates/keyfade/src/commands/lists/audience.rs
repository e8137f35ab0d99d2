//! `--members` and `--except`, and which of their lists each option is for.
//!
//! An option that was meant for the members must never narrow the exceptions, since whoever it took out
//! of those could decrypt.

use std::path::{Path, PathBuf};

use keyfade_broadcast::{Audience, Identity};
use keyfade_file::group::Group;
use keyfade_file::list::List;

use super::{Condition, narrow, parse_condition};
use crate::failure::Failure;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("any_list").multiple(true).args(["members", "except"]))]
pub(in crate::commands) struct AudienceLists {
    /// A list of the audience: numbers, ranges (10-500) or identities [default: all of a group who are not revoked]
    #[arg(long, value_name = "FILE")]
    members: Option<PathBuf>,
    /// A list of users to leave out; may be repeated
    #[arg(long, value_name = "FILE")]
    except: Vec<PathBuf>,
    /// The heading of the column of users, where more than one could be meant
    #[arg(long, value_name = "NAME", requires = "any_list")]
    column: Option<String>,
    /// Read only the rows with this value under this heading: of --members if that is a table, and otherwise of --except; may be repeated
    #[arg(long = "where", value_name = "HEADING=VALUE", value_parser = parse_condition, requires = "any_list")]
    conditions: Vec<Condition>,
    /// Like --column, for --except alone
    #[arg(long, value_name = "NAME", requires = "except")]
    except_column: Option<String>,
    /// Like --where, for --except alone
    #[arg(long, value_name = "HEADING=VALUE", value_parser = parse_condition, requires = "except")]
    except_where: Vec<Condition>,
    /// Go on although an entry of --except matches nobody, or its list is empty
    #[arg(long, requires = "except")]
    allow_unknown: bool,
}

impl AudienceLists {
    /// The members as an authority's names. Without an authority there must be no list.
    pub(in crate::commands) fn names(&self, has_authority: bool) -> Result<Vec<Identity>, Failure> {
        if !self.except.is_empty() {
            return Err(Failure::usage("--except needs --group"));
        }
        let Some(path) = &self.members else { return Ok(Vec::new()) };
        if !has_authority {
            return Err(Failure::usage("--members needs --group or --authority"));
        }
        Ok(narrow(List::open(path)?, self.column.as_ref(), &self.conditions).identities()?)
    }

    pub(in crate::commands) fn read(&self, group: &Group) -> Result<Audience, Failure> {
        let members = self.members.as_ref().map(List::open).transpose()?;
        let except = self.except.iter().map(List::open).collect::<Result<Vec<_>, _>>()?;
        let any_except_has = |heading: &str| except.iter().any(|list| list.has_column(heading));

        // An option that fits no list goes to one that then refuses it, and lists its headings.
        let members_column = self.column.as_ref().filter(|name| {
            members.as_ref().is_some_and(|list| {
                list.has_column(name) || self.except_column.is_some() || !any_except_has(name)
            })
        });
        let (members_conditions, shared_conditions): (Vec<_>, Vec<_>) =
            self.conditions.iter().partition(|it| {
                members.as_ref().is_some_and(|list| list.is_table() || !any_except_has(&it.heading))
            });
        if members.is_none() && self.column.is_some() && self.except_column.is_some() {
            return Err(Failure::usage(
                "without --members, give --column or --except-column, not both",
            ));
        }
        if let Some(list) = &members
            && let Some(Condition { heading, .. }) = members_conditions
                .iter()
                .find(|it| !list.has_column(&it.heading) && any_except_has(&it.heading))
        {
            return Err(Failure::usage(format_args!(
                "--where chooses rows of --members, which has no column {heading:?}; for rows of \
                 --except, use --except-where"
            )));
        }

        let except_column = match (&self.except_column, &self.column) {
            (None, Some(name)) if members_column.is_some() => {
                for (path, list) in self.except.iter().zip(&except) {
                    members
                        .iter()
                        .try_for_each(|members| check_shared(name, members, list, path))?;
                }
                Some(name).filter(|name| any_except_has(name))
            }
            (own, shared) => own.as_ref().or(shared.as_ref()),
        };
        let conditions = Vec::from_iter(self.except_where.iter().chain(shared_conditions));
        let is_for =
            |list: &List, heading: &str| list.has_column(heading) || !any_except_has(heading);
        let options = Vec::from_iter(except.iter().map(|list| {
            let conditions = conditions.iter().copied().filter(|it| is_for(list, &it.heading));
            (except_column.filter(|name| is_for(list, name)), Vec::from_iter(conditions))
        }));
        let except =
            Vec::from_iter(except.into_iter().zip(options).map(|(list, (column, rows))| {
                narrow(list, column, rows).allow_unknown(self.allow_unknown)
            }));
        let members = members.map(|list| narrow(list, members_column, members_conditions));
        Ok(group.audience_from(members.as_ref(), &except)?)
    }
}

/// The members' `ID` may be an invoice's `ID` in a list of exceptions that also has a `Customer ID`. So
/// one heading serves both lists only if the exceptions have no likely column that the members lack.
fn check_shared(name: &str, members: &List, except: &List, path: &Path) -> Result<(), Failure> {
    let other = except.member_headings().into_iter().find(|heading| !members.has_column(heading));
    match other.filter(|_| except.has_column(name)) {
        Some(other) => Err(Failure::usage(format_args!(
            "{path:?} has both {name:?} and {other:?}, and --column may be meant only for \
             --members; choose with --except-column"
        ))),
        None => Ok(()),
    }
}
