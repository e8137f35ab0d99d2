use std::path::{Path, PathBuf};
use std::time::SystemTime;

use keyfade_authority::{Fetch, Invitation, read_authority_even_if_stale, write_authority};
use keyfade_file::Editions;
use keyfade_identity::Authority;

use crate::failure::Failure;
use crate::{runtime, streams, units};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The authority's service, as HOST:PORT
    #[arg(value_name = "ADDR")]
    address: String,
    /// Its authority.pub, which is brought up to date
    #[arg(long, value_name = "FILE")]
    authority: PathBuf,
    /// Enrol with this invitation; later fetches need none
    #[arg(long, value_name = "FILE")]
    invitation: Option<PathBuf>,
    /// The key file to make or add to
    #[arg(short, long, value_name = "FILE", value_parser = streams::key_path())]
    output: PathBuf,
    /// Where the secret for later fetches is kept [default: the key file's name and .credential]
    #[arg(long, value_name = "FILE")]
    credential: Option<PathBuf>,
    /// Fetch periods from this time on [default: the key file's first, or since you joined]
    #[arg(long, value_name = "TIME", value_parser = units::parse_time)]
    since: Option<SystemTime>,
    /// Fetch only the period that contains this time
    #[arg(long, value_name = "TIME", conflicts_with = "since", value_parser = units::parse_time)]
    at: Option<SystemTime>,
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    let known = read_authority_even_if_stale(&arguments.authority)?;
    let mut fetch = Fetch::new(known.clone(), &arguments.output);
    if let Some(path) = &arguments.invitation {
        fetch = fetch.invitation(Invitation::read(path)?);
    }
    if let Some(path) = &arguments.credential {
        fetch = fetch.credential_file(path);
    }
    if let Some(time) = arguments.since.or(arguments.at) {
        fetch = fetch.since(time);
    }
    if let Some(time) = arguments.at {
        fetch = fetch.until(time);
    }
    runtime::block_on(async {
        let now = SystemTime::now();
        let fetched = match fetch.run(&arguments.address, now).await {
            Ok(fetched) => fetched,
            Err(error) => {
                let rotated = error.rotated_authority();
                if let Some(Err(failure)) =
                    rotated.map(|new| update(&arguments.authority, &known, new))
                {
                    failure.report();
                }
                return Err(error.into());
            }
        };
        let next = known.periods().at(now).end();
        tracing::info!(
            "{:?} has {} for {:?}{}",
            arguments.output,
            units::count(fetched.new_keys(), "new key"),
            fetched.identity(),
            next.map_or(String::new(), |end| format!("; fetch again from {}", units::time(end)))
        );
        update(&arguments.authority, &known, fetched.authority())
    })
}

/// Stores a rotation or an edition. An outdated file is harmless, unless it still trusts a stolen master key.
fn update(path: &Path, known: &Authority, new: &Authority) -> Result<(), Failure> {
    // Even if this copy cannot be updated, other copies on this machine are then known to be old.
    let _ = Editions::default().check_authority(new, SystemTime::now());
    if new == known {
        return Ok(());
    }
    let stolen = |authority: &Authority| {
        authority.generations().iter().filter(|one| one.is_stolen()).count()
    };
    let is_theft = stolen(new) > stolen(known);
    let change = match is_theft {
        true => "the authority's master key was stolen and has been replaced",
        false if new.latest() == known.latest() => "the authority has a new edition",
        false => "the authority has a new master key",
    };
    let written = match path.is_file() {
        true => write_authority(path, new).map_err(|error| error.to_string()),
        false => Err("it is not a plain file".into()),
    };
    match written {
        Ok(()) => tracing::info!("{change}; updated {path:?}"),
        Err(cause) if is_theft => {
            return Err(Failure::other(format_args!(
                "{change}, but {path:?} could not be updated ({cause}); replace it before you \
                 encrypt or verify with it"
            )));
        }
        Err(cause) => tracing::warn!("{change}, but {path:?} could not be updated ({cause})"),
    }
    Ok(())
}
