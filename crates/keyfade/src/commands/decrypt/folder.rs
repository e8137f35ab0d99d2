//! `decrypt --into`.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use indicatif::ProgressBar;
use keyfade_file::{Afterwards, Error, Keys, Received};
use serde_json::json;

use crate::failure::Failure;
use crate::report::printable;
use crate::tally::{Tally, status_of};
use crate::{hints, streams, terminal};

#[derive(clap::Args)]
#[command(next_help_heading = "Many files")]
pub(super) struct Options {
    /// Decrypt each file into this folder, replacing nothing, and print a result for each
    #[arg(long, value_name = "DIR", requires_all = ["input", "identity"], conflicts_with_all = ["output", "force", "group"])]
    pub(super) into: Option<PathBuf>,
    /// Delete each encrypted file that was read, or is a duplicate
    #[arg(long)]
    remove: bool,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

impl Options {
    pub(super) fn is_used(&self) -> bool {
        self.remove || self.json
    }
}

pub(super) fn run(
    inputs: &[PathBuf],
    identities: &[PathBuf],
    directory: &Path,
    afterwards: Afterwards,
    options: &Options,
) -> Result<(), Failure> {
    if directory == Path::new(keyfade_vault::files::STDIN) {
        return Err(Failure::usage("--into needs a folder, and not standard output"));
    }
    let inputs = streams::files_in(inputs, Some(directory))?;
    let keys = Keys::open(identities, SystemTime::now(), &mut terminal::ask_passphrase)?;
    let bar = ProgressBar::new(inputs.len() as u64);
    let results = keys.decrypt_into(&inputs, directory, afterwards, || bar.inc(1));
    bar.finish_and_clear();

    let (mut tally, mut failures) = (Tally::new(options.json), Vec::new());
    for (input, Received { output, error, .. }) in inputs.iter().zip(results?) {
        let is_duplicate = error.as_ref().is_some_and(Error::is_duplicate);
        let status =
            if is_duplicate { "duplicate" } else { error.as_ref().map_or("read", status_of) };
        let reason = error.as_ref().filter(|_| !is_duplicate).map(hints::describe);
        if options.remove && reason.is_none() {
            let removed =
                std::fs::remove_file(input).map_err(keyfade_vault::Error::io("remove", input));
            failures.extend(
                removed.inspect_err(|error| tracing::error!("{error}")).err().map(Failure::from),
            );
        }
        let detail = [
            output.as_deref().map(|path| format!(" -> {}", printable(path))),
            reason.as_ref().map(|reason| format!(": {reason}")),
        ];
        let fields =
            json!({"output": output.as_deref().map(Path::to_string_lossy), "reason": reason});
        tally.print(input, status, &String::from_iter(detail.into_iter().flatten()), fields)?;
        failures.extend(error.map(Failure::from));
    }
    let summary = tally.summary();
    Failure::worst(failures, &summary).map_or(Ok(()), Err).inspect(|()| tracing::info!("{summary}"))
}
