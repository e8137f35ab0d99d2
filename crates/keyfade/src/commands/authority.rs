mod fetch;
mod issue;
mod list;
mod revoke;
mod sync;

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use keyfade_authority::{AuthorityOptions, Issuer, PUBLIC_FILE, Register, Service};
use keyfade_file::Editions;
use keyfade_identity::{Identity, Periods, Scheme};

use super::editions::{self, Publish};
use crate::failure::Failure;
use crate::listeners;
use crate::{key_terms, runtime, streams, terminal, units};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Make an authority
    Init(Init),
    /// Write a member's key file, or one for each member of a list
    Issue(issue::Arguments),
    /// Print an invitation, with which one member enrols once
    Invite(Invite),
    /// Issue no more keys to a member, or to each of a list
    Revoke(revoke::Arguments),
    /// Invite and revoke members, so that the register matches today's list
    Sync(sync::Arguments),
    /// Show the members, or every key issued
    List(list::Arguments),
    /// Add a new master key, signed by the old one
    Rotate(Rotate),
    /// Sign a new edition of authority.pub, perhaps with an expiry
    Publish(Publish),
    /// Let members fetch their keys
    Serve(Serve),
    /// Enrol with an authority, or bring your key file up to date
    Fetch(fetch::Arguments),
}

const SCHEMES: &str = "hybrid, hybrid-2048, ntru-1024, ntru-2048 or boneh-franklin";

#[derive(clap::Args)]
pub(crate) struct Init {
    /// The directory to make the authority in
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    #[arg(long, value_name = "NAME", default_value_t, help = SCHEMES)]
    scheme: Scheme,
    /// How long each key serves, and so how long a revocation can take; or "never"
    #[arg(long, value_name = "TIME", default_value = "30d", value_parser = key_terms::parse_periods)]
    period: Periods,
    /// Protect the master key with a passphrase, from the terminal or $KEYFADE_PASSPHRASE_FILE
    #[arg(short, long)]
    passphrase: bool,
    /// Only start a new register, without members or revocations, in an authority that lost its own
    #[arg(long, conflicts_with_all = ["scheme", "period", "passphrase"])]
    lost_register: bool,
    /// Only accept a register from a backup, once you have repeated the revocations that it lacks
    #[arg(long, conflicts_with_all = ["scheme", "period", "passphrase", "lost_register"])]
    restored_register: bool,
}

#[derive(clap::Args)]
pub(crate) struct Invite {
    /// The authority's directory
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// Whom to invite
    #[arg(value_parser = key_terms::parse_identity)]
    identity: Identity,
    /// How long the invitation can be used
    #[arg(long, value_name = "TIME", default_value = "7d", value_parser = units::parse_duration)]
    valid_for: Duration,
    /// Enrol one more device, and keep the member's others working
    #[arg(long)]
    another_device: bool,
    /// Let the member fetch periods from this time on [default: when it joined]
    #[arg(long, value_name = "TIME", value_parser = units::parse_time)]
    since: Option<SystemTime>,
    /// Where to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct Rotate {
    /// The authority's directory
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    #[arg(long, value_name = "NAME", help = format!("{SCHEMES} [default: as before]"))]
    scheme: Option<Scheme>,
    /// The directory was stolen: refuse all its signatures, and void credentials and invitations
    #[arg(long)]
    stolen: bool,
}

#[derive(clap::Args)]
pub(crate) struct Serve {
    /// The authority's directory
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// Where to accept members, as HOST:PORT
    #[arg(long, value_name = "ADDR")]
    listen: String,
}

pub(crate) fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Init(arguments) => init(arguments),
        Command::Issue(arguments) => issue::run(arguments),
        Command::Invite(arguments) => invite(arguments),
        Command::Revoke(arguments) => revoke::run(arguments),
        Command::List(arguments) => list::run(arguments),
        Command::Rotate(arguments) => rotate(arguments),
        Command::Sync(arguments) => sync::run(arguments),
        Command::Publish(arguments) => publish(&arguments),
        Command::Serve(arguments) => serve(arguments),
        Command::Fetch(arguments) => fetch::run(arguments),
    }
}

fn init(arguments: Init) -> Result<(), Failure> {
    let Init { output, scheme, period, passphrase, lost_register, restored_register } = arguments;
    if restored_register {
        match Register::open(output)?.accept_restored()? {
            true => tracing::warn!(
                "the register is from before a theft, so every member needs a new invitation"
            ),
            false => tracing::info!("the register is in force, with the credentials of its time"),
        }
        return Ok(());
    }
    if lost_register {
        Register::create(output)?;
        tracing::warn!("nobody is revoked now, and every member needs a new invitation");
        return Ok(());
    }
    let mut options = AuthorityOptions::default().scheme(scheme).periods(period);
    if passphrase {
        options = options.passphrase(terminal::choose_passphrase()?);
    }
    let id = options.create(&output)?.authority().id();
    tracing::info!(
        "made authority {id}, with {scheme}; senders need {:?}",
        output.join(PUBLIC_FILE)
    );
    match period.at(SystemTime::now()).end() {
        Some(end) => tracing::info!("the current period ends at {}", units::time(end)),
        None => tracing::info!("keys never expire, so only `rotate` can shut a member out"),
    }
    tracing::info!(
        "{output:?} can decrypt for and sign as every member, and nothing can replace it: guard it, \
         and back it up"
    );
    Ok(())
}

fn invite(arguments: Invite) -> Result<(), Failure> {
    let (now, identity) = (SystemTime::now(), &arguments.identity);
    if arguments.since.is_some_and(|since| since > now) {
        return Err(Failure::usage("--since must not be in the future"));
    }
    let output = streams::output(arguments.output.as_deref(), true)?;
    let (mut register, expires) =
        (Register::open(&arguments.directory)?, now + arguments.valid_for);
    let devices = register.member(identity, now)?.map_or(0, |member| member.devices);
    let invitation = match arguments.another_device {
        true => register.invite_device(identity, now, expires)?,
        false => register.invite(identity, now, expires)?,
    };
    arguments.since.map(|since| register.allow_since(identity, since)).transpose()?;
    streams::write(output, invitation.to_text().as_ref())?;
    tracing::info!(
        "whoever uses this first, before {}, becomes {identity:?}; send it privately",
        units::time(expires)
    );
    if devices > 0 && !arguments.another_device {
        tracing::info!("using it shuts out the member's other devices; --another-device would not");
    }
    Ok(())
}

fn publish(arguments: &Publish) -> Result<(), Failure> {
    let (mut issuer, now) = (open(&arguments.directory)?, SystemTime::now());
    issuer.publish(now, |edition| arguments.adjust(edition))?;
    editions::announce(issuer.authority().edition(), &arguments.directory.join(PUBLIC_FILE));
    note_edition(&issuer, now);
    Ok(())
}

/// Lets this account's senders refuse older copies. If they would refuse this one, so may others.
fn note_edition(issuer: &Issuer, now: SystemTime) {
    if let Err(error) = Editions::default().check_authority(issuer.authority(), now) {
        tracing::warn!(
            "senders here would refuse the public file, and be told: {error}. If a backup was \
             restored, repeat the changes made since, rotations included, and then run `publish \
             --serial` with a higher number"
        );
    }
}

fn rotate(Rotate { directory, scheme, stolen }: Rotate) -> Result<(), Failure> {
    let (mut issuer, now) = (open(&directory)?, SystemTime::now());
    match stolen {
        true => issuer.rotate_stolen(scheme)?,
        false => issuer.rotate(scheme, now)?,
    }
    note_edition(&issuer, now);
    let latest = issuer.authority().latest();
    tracing::info!(
        "master key {} ({}) is in force: back the directory up, have members fetch, and give \
         senders the new {:?}",
        latest.number(),
        latest.scheme(),
        directory.join(PUBLIC_FILE)
    );
    if stolen {
        tracing::warn!(
            "all earlier master keys are recorded as stolen, but whoever has the old {PUBLIC_FILE}, \
             or a recipient made from it, still trusts them; give everyone the new one by a safe \
             route, and then each member a new invitation"
        );
    }
    let current = Some(issuer.authority().periods().at(now));
    let members = issuer.register().members(now)?;
    match members.iter().filter(|member| member.latest_period > current).count() {
        0 => {}
        count => tracing::warn!(
            "{} had keys for future periods, which must be issued again",
            units::count(count, "member")
        ),
    }
    Ok(())
}

fn serve(Serve { directory, listen }: Serve) -> Result<(), Failure> {
    let service = Service::new(open(&directory)?)?;
    runtime::block_on(async {
        let (bound, mut signals) = (listeners::listen(&listen).await?, runtime::Signals::new()?);
        listeners::announce("listening on", &listeners::addresses_of(&bound));
        runtime::report_ready();
        tokio::select! {
            _ = service.run(bound) => Ok(()),
            _ = signals.stop() => Ok(()),
        }
    })
}

fn open(directory: &Path) -> Result<Issuer, Failure> {
    Ok(Issuer::open(directory, &mut terminal::ask_passphrase)?)
}
