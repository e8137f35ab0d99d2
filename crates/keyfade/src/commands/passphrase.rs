use std::io;
use std::path::PathBuf;

use crate::failure::Failure;
use crate::terminal;

#[derive(clap::Args)]
#[command(
    after_help = "The old passphrase comes from the terminal or $KEYFADE_PASSPHRASE_FILE, and the new \
    one from the terminal or $KEYFADE_NEW_PASSPHRASE_FILE."
)]
pub(crate) struct Arguments {
    /// The directory of a key for files, an authority or a group
    #[arg(short, long, value_name = "DIR")]
    identity: PathBuf,
    /// Leave it without a passphrase
    #[arg(long)]
    remove: bool,
}

pub(crate) fn run(Arguments { identity, remove }: Arguments) -> Result<(), Failure> {
    let choose = || {
        let chosen = (!remove).then(terminal::choose_next_passphrase).transpose();
        chosen.map_err(|failure| io::Error::other(failure.to_string()))
    };
    keyfade_file::change_passphrase(&identity, &mut terminal::ask_passphrase, choose)?;
    tracing::info!(
        "{identity:?} has {} passphrase now; each backup or copy keeps the old one until it is made again",
        if remove { "no" } else { "the new" }
    );
    Ok(())
}
