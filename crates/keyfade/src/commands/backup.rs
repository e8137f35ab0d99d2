use std::path::{Path, PathBuf};
use std::time::SystemTime;

use keyfade_file::{BACKUP_FILE, Key};

use crate::failure::Failure;
use crate::{streams, terminal};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true))]
pub(crate) struct Arguments {
    /// The key's directory
    #[arg(short, long, value_name = "KEY")]
    identity: PathBuf,
    /// The backup's directory, on another medium; a backup that is there is brought up to date
    #[arg(short, long, value_name = "DIR", group = "what", value_parser = streams::key_path())]
    output: Option<PathBuf>,
    /// Bring each of the key's backups up to date, if its medium is attached
    #[arg(long, group = "what")]
    refresh: bool,
    /// Stop remembering this backup, once you have destroyed it
    #[arg(long, value_name = "DIR", group = "what")]
    drop: Option<PathBuf>,
}

pub(crate) fn run(Arguments { identity, output, drop, .. }: Arguments) -> Result<(), Failure> {
    let mut key = Key::open(&identity, &mut terminal::ask_passphrase)?;
    if let Some(path) = drop {
        key.drop_backup(&path)?;
        if path.join(BACKUP_FILE).exists() {
            tracing::warn!("{path:?} still holds a copy of the key, which now forgets nothing");
        }
        return Ok(());
    }
    let now = SystemTime::now();
    key.expire(now);
    let Some(path) = output else { return refresh(&mut key, now) };
    let is_new = !path.join(BACKUP_FILE).exists();
    key.back_up(&path, now)?;
    tracing::info!("the backup in {path:?} is up to date; refresh it after the key forgets");
    if is_new && is_on_one_device(&identity, &path) {
        tracing::warn!("it is on the same filesystem as the key, so one failure would lose both");
    }
    if is_new && identity.join("anchor-path").exists() {
        tracing::warn!("it has an anchor of its own, so destroying the key's does not destroy it");
    }
    if is_new { refresh(&mut key, now) } else { Ok(()) }
}

/// One backup's failure stops no other.
fn refresh(key: &mut Key, now: SystemTime) -> Result<(), Failure> {
    let mut last_failure = None;
    for backup in key.backups()?.iter().filter(|backup| !backup.is_current()) {
        let path = backup.path();
        if !path.join(BACKUP_FILE).exists() {
            tracing::warn!("the backup in {path:?} is behind the key, and is not attached");
        } else if let Err(error) = key.back_up(path, now) {
            last_failure.replace(Failure::from(error).in_file(path)).map(Failure::report);
        } else {
            tracing::info!("refreshed the backup in {path:?}");
        }
    }
    last_failure.map_or(Ok(()), Err)
}

fn is_on_one_device(a: &Path, b: &Path) -> bool {
    let device =
        |path: &Path| path.metadata().map(|it| std::os::unix::fs::MetadataExt::dev(&it)).ok();
    device(a) == device(b)
}
