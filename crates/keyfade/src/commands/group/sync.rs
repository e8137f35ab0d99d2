use std::path::PathBuf;
use std::time::SystemTime;

use indicatif::ProgressBar;
use keyfade_broadcast::User;
use keyfade_file::group::PUBLIC_FILE;

use crate::commands::editions;
use crate::commands::lists::Roster;
use crate::failure::Failure;
use crate::{streams, units};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The group's directory
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    #[command(flatten)]
    roster: Roster,
    /// A directory for the joiners' key files
    #[arg(short, long, value_name = "KEYS", value_parser = streams::key_path())]
    output: PathBuf,
}

pub(super) fn run(Arguments { directory: path, roster, output }: Arguments) -> Result<(), Failure> {
    let (list, mut directory) = (roster.open()?, super::open(&path)?);
    let (changes, edition) = (directory.changes(&list)?, directory.group().edition());
    drop(list);
    if !roster.approve(&changes)? {
        return Ok(());
    }
    let bar = ProgressBar::new(changes.joiners.len() as u64);
    let synced = directory.sync(&changes, &output, SystemTime::now(), || bar.inc(1));
    bar.finish_and_clear();
    synced?;
    if !changes.joiners.is_empty() {
        tracing::info!("wrote {} in {output:?}", units::count(changes.joiners.len(), "key"));
    }
    editions::announce(
        directory.group().edition().filter(|&it| Some(it) != edition),
        &path.join(PUBLIC_FILE),
    );
    let mut unlisted = directory.issued().clone();
    unlisted.remove_all(directory.group().revoked());
    let addressed = directory.group().addresses()?.iter();
    addressed.for_each(|&(_, number)| _ = unlisted.remove(&User::Number(number)));
    if unlisted.ranges().next().is_some() {
        tracing::warn!(
            "no list can revoke the {} whose keys were issued by number alone",
            units::count(unlisted.len() as usize, "user")
        );
    }
    Ok(())
}
