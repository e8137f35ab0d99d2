mod init;
mod sync;
mod trace;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use indicatif::ProgressBar;
use keyfade_broadcast::User;
use keyfade_file::group::{GroupDirectory, PUBLIC_FILE};
use serde_json::json;

use super::editions::{self, Publish};
use super::group_report::entries;
use super::lists::{Safeguards, Table};
use crate::failure::Failure;
use crate::report::print_line;
use crate::{streams, terminal, units};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Make a group, whose capacity is fixed from then on
    Init(init::Arguments),
    /// Write a user's key file, or one for each of a range or a list
    #[command(
        override_usage = "keyfade group issue [OPTIONS] --output <FILE> <DIR> <USER|--list <FILE>>"
    )]
    Issue(Issue),
    /// Leave users out of every file made with the new group.pub
    #[command(override_usage = "keyfade group revoke [OPTIONS] <DIR> <USER|--list <FILE>>")]
    Revoke(Revoke),
    /// Issue keys and revoke users, so that the group matches today's list
    Sync(sync::Arguments),
    /// Sign a new edition of group.pub, perhaps with an expiry
    Publish(Publish),
    /// Show who has been issued a key, and who is revoked
    List(List),
    /// Name a user whose key is in a pirate decoder, or in a leaked key file
    Trace(trace::Arguments),
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("whom").required(true))]
struct Users {
    /// The group's directory
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// A number from 1, a range such as 10-500, or an identity or address
    #[arg(id = "one", value_name = "USER", group = "whom")]
    user: Option<String>,
    /// A file of such users, one to a line or in a spreadsheet's column
    #[arg(long, value_name = "FILE", group = "whom")]
    list: Option<PathBuf>,
    #[command(flatten)]
    table: Table,
}

#[derive(clap::Args)]
pub(crate) struct Issue {
    #[command(flatten)]
    users: Users,
    /// The key file to write; for a range or a list, a directory for them
    #[arg(short, long, value_name = "FILE", value_parser = streams::key_path())]
    output: PathBuf,
}

#[derive(clap::Args)]
pub(crate) struct Revoke {
    #[command(flatten)]
    users: Users,
    /// Take revoked users back; their old keys then work again
    #[arg(long)]
    undo: bool,
    #[command(flatten)]
    safeguards: Safeguards,
}

#[derive(clap::Args)]
pub(crate) struct List {
    /// The group's directory
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Init(arguments) => init::run(arguments),
        Command::Issue(arguments) => issue(arguments),
        Command::Revoke(arguments) => revoke(arguments),
        Command::Sync(arguments) => sync::run(arguments),
        Command::Publish(arguments) => publish(&arguments),
        Command::List(arguments) => list(arguments),
        Command::Trace(arguments) => trace::run(arguments),
    }
}

fn issue(Issue { users, output }: Issue) -> Result<(), Failure> {
    let mut directory = open(&users.directory)?;
    let audience = match &users.list {
        Some(path) => directory.group().users_in(&users.table.open(path)?)?,
        None => directory.group().parse_users(users.user.as_deref().unwrap_or_default())?,
    };
    if let (None, Some(user), 1) = (&users.list, audience.iter().next(), audience.len()) {
        return Ok(directory.issue(&user, output)?);
    }
    let bar = ProgressBar::new(audience.len());
    let issued = directory.issue_all(&audience, &output, || bar.inc(1));
    bar.finish_and_clear();
    issued?;
    tracing::info!("wrote {} in {output:?}", units::count(audience.len() as usize, "key"));
    Ok(())
}

fn revoke(Revoke { users, undo, safeguards }: Revoke) -> Result<(), Failure> {
    let mut directory = open(&users.directory)?;
    let scheme = directory.group().public_key().parameters().scheme();
    if !scheme.can_revoke() {
        return Err(Failure::usage(format_args!(
            "{scheme} always reaches every user, and cannot revoke; augbe can"
        )));
    }
    let entry = users.user.as_deref().unwrap_or_default();
    let named = match &users.list {
        Some(path) => directory
            .known_users(&users.table.open(path)?.allow_unknown(safeguards.allow_unknown))?,
        None => directory.group().parse_users(entry)?,
    };
    let mut active = named.clone();
    // One who has only left must still be revoked by name, or a later sync would take it back.
    let mut settled = directory.group().revoked().clone();
    if !undo {
        settled.remove_all(directory.left());
    }
    active.remove_all(&settled);
    let mut keyless = active.clone();
    keyless.remove_all(directory.issued());
    if users.list.is_none() && keyless == named {
        safeguards.unknown(format_args!("{entry:?} has not been issued a key"))?;
    }

    let [revoked, active, keyless] =
        [named.len() - active.len(), active.len(), keyless.len()].map(|count| count as usize);
    let plan = match undo {
        true => format!("this takes back {} ({active} not revoked)", units::count(revoked, "user")),
        false => format!(
            "this revokes {} ({keyless} without a key, and {revoked} more revoked already)",
            units::count(active, "user")
        ),
    };
    if undo && revoked == 0 {
        tracing::warn!("none of those users was revoked, so nothing has changed");
    } else if !undo && active == 0 {
        tracing::info!("there is nobody new to revoke, so nothing has changed");
    } else if safeguards.approve(&plan, users.list.is_some())? {
        if undo { directory.reinstate(&named) } else { directory.revoke(&named) }?;
        announce_revocations(&directory, &users.directory);
    }
    Ok(())
}

fn list(List { directory, json }: List) -> Result<(), Failure> {
    let directory = open(&directory)?;
    let (mut issued, revoked) = (directory.issued().clone(), directory.group().revoked());
    issued.remove_all(revoked);
    for (standing, users) in [("issued", &issued), ("revoked", revoked)] {
        let mut users = users.clone();
        for (address, number) in directory.group().addresses()? {
            let (user, address) = (User::Number(*number), address.as_str());
            match (users.remove(&user), json) {
                (false, _) => {}
                (_, true) => print_line(json!({
                    "users": user.to_string(),
                    "address": address,
                    "standing": standing,
                    "left": directory.left().contains(&user),
                }))?,
                (_, false) => print_line(format_args!("{standing:<9}{number:<11}{address}"))?,
            }
        }
        for entry in entries(&users) {
            match json {
                true => print_line(json!({"users": entry, "standing": standing}))?,
                false => print_line(format_args!("{standing:<9}{entry}"))?,
            }
        }
    }
    Ok(())
}

fn publish(arguments: &Publish) -> Result<(), Failure> {
    let mut directory = open(&arguments.directory)?;
    directory.publish(SystemTime::now(), |edition| arguments.adjust(edition))?;
    editions::announce(directory.group().edition(), &arguments.directory.join(PUBLIC_FILE));
    Ok(())
}

fn announce_revocations(directory: &GroupDirectory, path: &Path) {
    tracing::info!(
        "{} revoked in all; only senders who have the new {:?} know that",
        units::count(directory.group().revoked().len() as usize, "user"),
        path.join(PUBLIC_FILE)
    );
}

fn open(path: &Path) -> Result<GroupDirectory, Failure> {
    Ok(GroupDirectory::open(path, &mut terminal::ask_passphrase)?)
}
