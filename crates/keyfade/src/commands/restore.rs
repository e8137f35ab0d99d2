use std::path::PathBuf;
use std::time::SystemTime;

use keyfade_file::Restore;

use crate::failure::Failure;
use crate::{process, streams, terminal, units};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The backup's directory
    #[arg(value_name = "DIR")]
    backup: PathBuf,
    /// The directory to make the key in
    #[arg(short, long, value_name = "KEY", value_parser = streams::key_path())]
    output: PathBuf,
    /// The lost key's latest journal.txt; all that is in it stays forgotten
    #[arg(long, value_name = "FILE")]
    journal: Option<PathBuf>,
    /// Keep the anchor, which every update overwrites, in this new file
    #[arg(long, value_name = "FILE")]
    anchor: Option<PathBuf>,
}

pub(crate) fn run(Arguments { backup, output, journal, anchor }: Arguments) -> Result<(), Failure> {
    keyfade_vault::KeyDirectory::check_unused(&output)?;
    let mut restore = Restore::open(&backup, &mut terminal::ask_passphrase)?;
    if let Some(path) = &journal {
        let applied = restore.journal(&streams::journal(path)?);
        restore = applied.map_err(|error| Failure::from(error).in_file(path))?;
    }
    let (made_at, restore) =
        (units::time(restore.made_at()), anchor.iter().fold(restore, Restore::anchor_file));
    let mut key = process::with_spinner("restoring", || restore.create(&output))?;
    key.expire(SystemTime::now());
    tracing::info!(
        "restored the backup of {made_at} to {output:?}; never use the lost key beside it"
    );
    let known = Vec::from_iter(key.backups()?.iter().map(|it| format!("{:?}", it.path())));
    tracing::info!(
        "it knows of the backups {}; name any other to `keyfade backup -o`",
        known.join(", ")
    );
    match journal {
        Some(_) => key.warn_of_backups(),
        None => tracing::warn!(
            "what the lost key forgot after that date is readable again; if you have its later \
             journal.txt, run `keyfade forget --journal` with that"
        ),
    }
    Ok(())
}
