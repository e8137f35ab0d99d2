use std::path::PathBuf;
use std::time::SystemTime;

use indicatif::ProgressBar;
use keyfade_authority::Order;
use keyfade_file::key_file_name;
use keyfade_identity::Identity;

use crate::commands::lists::Table;
use crate::failure::Failure;
use crate::{key_terms, streams, units};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("whom").required(true))]
#[command(
    override_usage = "keyfade authority issue [OPTIONS] --output <FILE> <DIR> <IDENTITY|--list <FILE>>"
)]
pub(crate) struct Arguments {
    /// The authority's directory
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// Whose keys to issue
    #[arg(id = "one", value_name = "IDENTITY", group = "whom", value_parser = key_terms::parse_identity)]
    identity: Option<Identity>,
    /// A file of identities, one to a line or in a spreadsheet's column
    #[arg(long, value_name = "FILE", group = "whom")]
    list: Option<PathBuf>,
    #[command(flatten)]
    table: Table,
    /// The key file to make or add to; with --list, a directory for them
    #[arg(short, long, value_name = "FILE", value_parser = streams::key_path())]
    output: PathBuf,
    /// Issue for the period that contains this time, and not the current one
    #[arg(long, value_name = "TIME", value_parser = units::parse_time)]
    at: Option<SystemTime>,
    /// Also issue for each later period up to this time
    #[arg(long, value_name = "TIME", value_parser = units::parse_time)]
    until: Option<SystemTime>,
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    let Arguments { directory, identity, list, table, output, at, until } = arguments;
    let members: Vec<_> = match &list {
        Some(path) => {
            let with_file =
                |identity: Identity| (identity.clone(), output.join(key_file_name(&identity)));
            table.open(path)?.identities()?.into_iter().map(with_file).collect()
        }
        None => identity.into_iter().map(|identity| (identity, output.clone())).collect(),
    };
    let mut issuer = super::open(&directory)?;
    if list.is_some() {
        keyfade_vault::files::create_private_dir(&output)?;
    }

    let now = SystemTime::now();
    let times = at.unwrap_or(now)..=until.or(at).unwrap_or(now);
    let order =
        members.iter().fold(Order::new(now).during(times.clone()), |order, (identity, file)| {
            order.member(identity.clone(), file)
        });
    let bar =
        if list.is_some() { ProgressBar::new(members.len() as u64) } else { ProgressBar::hidden() };
    let issued = issuer.issue(&order, |done| bar.set_position(done as u64));
    bar.finish_and_clear();
    issued?;

    let [first, last, current] =
        [*times.start(), *times.end(), now].map(|time| issuer.authority().periods().at(time));
    let whom = match &members[..] {
        [(identity, _)] => format!("{identity:?}"),
        _ => format!("{} members", members.len()),
    };
    match last.end() {
        Some(end) => tracing::info!(
            "issued keys to {whom} for what is sent from {} to {}",
            units::time(first.start()),
            units::time(end)
        ),
        None => tracing::info!("issued keys to {whom}, which never expire"),
    }
    if last > current {
        tracing::warn!("revoking cannot take back keys for future periods");
    }
    Ok(())
}
