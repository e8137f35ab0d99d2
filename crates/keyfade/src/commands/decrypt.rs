mod folder;

use std::path::PathBuf;
use std::time::SystemTime;

use keyfade_broadcast::UserKey;
use keyfade_file::group::{self, Group};
use keyfade_file::{Afterwards, Encrypted, Keys};

use crate::failure::Failure;
use crate::{hints, streams, terminal};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The file to decrypt [default: standard input]; with --into, any files and folders
    #[arg(value_name = "IN")]
    input: Vec<PathBuf>,
    /// A key directory, a member's key file, an SSH key or an age identities file; - is standard input
    #[arg(short, long, value_name = "KEY")]
    identity: Vec<PathBuf>,
    /// The group.pub, for a file that is for a group; -i then names a user's key
    #[arg(long, value_name = "FILE", requires = "identity", conflicts_with = "forget")]
    group: Option<PathBuf>,
    /// Make the key forget this file, once all of it is safely written
    #[arg(long, conflicts_with = "keep")]
    forget: bool,
    /// Leave the file readable, even with a read-once key
    #[arg(long)]
    keep: bool,
    /// Where to write [default: standard output]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Replace OUT even with --forget or a read-once key, whose earlier output cannot be made again
    #[arg(long, requires = "output")]
    force: bool,
    #[command(flatten)]
    folder: folder::Options,
}

pub(crate) fn run(arguments: Arguments) -> Result<(), Failure> {
    let afterwards = match (arguments.forget, arguments.keep) {
        (true, _) => Afterwards::Forget,
        (_, true) => Afterwards::Keep,
        _ => Afterwards::AsEachKeySays,
    };
    if let Some(directory) = &arguments.folder.into {
        return folder::run(
            &arguments.input,
            &arguments.identity,
            directory,
            afterwards,
            &arguments.folder,
        );
    }
    if arguments.input.len() > 1 || arguments.folder.is_used() {
        return Err(Failure::usage("several files, --remove and --json need --into and a folder"));
    }
    let input = arguments.input.first().map(PathBuf::as_path);
    if let Some(path) = &arguments.group {
        let keys = user_keys(&arguments.identity)?;
        let (group, input) = (Group::open(path)?, streams::input(input)?);
        let mut output = streams::output(arguments.output.as_deref(), true)?;
        group.decrypt(&keys, input, &mut output)?;
        return Ok(output.finish(false)?);
    }
    let file = Encrypted::new(streams::input(input)?)?;
    let output = streams::output(arguments.output.as_deref(), true)?;
    let output = if arguments.force { output.force() } else { output };
    let (now, ask) = (SystemTime::now(), &mut terminal::ask_passphrase);
    let mut keys = Keys::open_for(&file, afterwards, &arguments.identity, now, ask)?;
    if file.needs_passphrase() {
        let passphrase = terminal::ask_passphrase("Passphrase for the file");
        keys.add_passphrase(
            passphrase.map_err(|cause| Failure::other(format_args!("no passphrase: {cause}")))?,
        );
    } else if arguments.identity.is_empty() {
        return Err(Failure::usage("name a key with -i"));
    }
    Ok(keys.decrypt(file, output, afterwards)?)
}

/// The keys that can be read. One that cannot never blocks the others.
fn user_keys(paths: &[PathBuf]) -> Result<Vec<UserKey>, Failure> {
    let (mut keys, mut failures) = (Vec::new(), Vec::new());
    for path in paths {
        match group::read_user_key(path) {
            Ok(key) => keys.push(key),
            Err(error) => failures.push(error),
        }
    }
    let fatal = failures.pop_if(|_| keys.is_empty());
    failures.iter().for_each(|error| tracing::warn!("skipping a key: {}", hints::describe(error)));
    fatal.map_or(Ok(keys), |error| Err(error.into()))
}
