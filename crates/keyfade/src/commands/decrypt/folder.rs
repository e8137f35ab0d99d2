//! `decrypt --into`.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use indicatif::ProgressBar;
use keyfade_file::{Afterwards, Error, Keys, Received};
use keyfade_vault::files;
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
    if directory == Path::new(files::STDIN) {
        return Err(Failure::usage("--into needs a folder, and not standard output"));
    }
    if inputs.iter().any(|input| files::resolved(input) == files::resolved(directory)) {
        return Err(Failure::usage("--into needs another folder than that of the encrypted files"));
    }
    let mut inputs = streams::files_in(inputs, directory);
    inputs.retain(|path| !is_unfinished(path));
    let keys = Keys::open(identities, SystemTime::now(), &mut terminal::ask_passphrase)?;
    let bar = ProgressBar::new(inputs.len() as u64);
    let results = keys.decrypt_into(&inputs, directory, afterwards, || bar.inc(1));
    bar.finish_and_clear();

    let (mut tally, mut failures) = (Tally::new(options.json), Vec::new());
    for (input, received) in inputs.iter().zip(results?) {
        if let Some(Err(error)) = options.remove.then(|| received.remove_input()) {
            tracing::error!("{error}");
            failures.push(error.into());
        }
        let Received { output, error, .. } = received;
        let is_duplicate = error.as_ref().is_some_and(Error::is_duplicate);
        let status =
            if is_duplicate { "duplicate" } else { error.as_ref().map_or("read", status_of) };
        let reason = error.as_ref().filter(|_| !is_duplicate).map(hints::describe);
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

/// The name that `encrypt -o` gives a file while it writes it, where files cannot be nameless.
fn is_unfinished(path: &Path) -> bool {
    let random = path.file_name().and_then(|name| name.to_str()?.strip_prefix(".tmp"));
    random.is_some_and(|it| it.len() == 6 && it.bytes().all(|byte| byte.is_ascii_alphanumeric()))
}
