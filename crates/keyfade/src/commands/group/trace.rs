use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use keyfade_broadcast::{Audience, Entropy, MasterKey, Outcome, Scheme, Tracer, User, Verdict};
use keyfade_file::group::{Decoder, Group, GroupDirectory, PUBLIC_FILE};

use crate::commands::lists::AudienceLists;
use crate::failure::Failure;
use crate::report::print_line;
use crate::units;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("evidence").required(true))]
pub(crate) struct Arguments {
    /// The group's directory; for a decoder in plbe or augbe, its group.pub alone is enough
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// A shell command that reads a file on standard input and writes its plaintext
    #[arg(long, value_name = "COMMAND", group = "evidence")]
    decoder: Option<OsString>,
    /// A leaked key file
    #[arg(long, value_name = "FILE", group = "evidence", conflicts_with_all = ["Questioning", "AudienceLists"])]
    key: Option<PathBuf>,
    /// Also revoke whoever is accused
    #[arg(long)]
    revoke: bool,
    #[command(flatten)]
    questioning: Questioning,
    #[command(flatten, next_help_heading = "The audience that the decoder works for")]
    audience: AudienceLists,
}

#[derive(clap::Args)]
#[command(next_help_heading = "With --decoder")]
struct Questioning {
    /// The most that the chance of accusing anyone innocent may be [default: 2^-40, about 1e-12]
    #[arg(long, value_name = "P")]
    false_accusation: Option<f64>,
    /// The least share of files that the decoder is taken to open [default: 0.5]
    #[arg(long, value_name = "P")]
    success_rate: Option<f64>,
    /// When to give up [default: 100000; 1000000 for zhandry, 2000 for zhandry-risky]
    #[arg(long, value_name = "N")]
    max_queries: Option<u64>,
    /// The wait for each answer [default: 5s, and less once answers have come faster]
    #[arg(long, value_name = "TIME", value_parser = units::parse_duration)]
    timeout: Option<Duration>,
    /// A directory of typical plaintexts, all different; each is used for one query at most
    #[arg(long, value_name = "DIR")]
    sample: Option<PathBuf>,
    /// A shell command that writes a new, typical plaintext each time it is run
    #[arg(long, value_name = "COMMAND", conflicts_with = "sample")]
    generator: Option<OsString>,
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    let (group, master) = keys(&arguments)?;
    let scheme = group.public_key().parameters().scheme();
    if arguments.revoke && !scheme.can_revoke() {
        return Err(Failure::usage(format_args!("{scheme} cannot revoke")));
    }
    // A fault in the roster must not turn up only after hours of queries.
    group.addresses()?;
    let (accused, ending) = match (arguments.decoder, arguments.key) {
        (Some(command), _) => {
            let decoder = decoder(command, &arguments.questioning)?;
            let (settings, lists) = (&arguments.questioning, &arguments.audience);
            let verdict = question(&group, master.as_ref(), decoder, settings, lists)?;
            let ending = summarise(&verdict, scheme);
            (verdict.accused, ending)
        }
        (_, key_file) => (
            vec![owner(super::open(&arguments.directory)?, &key_file.unwrap_or_default())?],
            Ok(()),
        ),
    };
    // An accusation stands even if the trace could not be finished.
    for user in &accused {
        print_line(group.address_of(user)?.map_or(user.to_string(), ToString::to_string))?;
    }
    if arguments.revoke && !accused.is_empty() {
        let mut directory = super::open(&arguments.directory)?;
        directory.revoke(&Audience::from_iter(accused))?;
        super::announce_revocations(&directory, &arguments.directory);
    }
    ending
}

/// The master key stays out of this process, which runs the pirate's program, unless the scheme needs it.
fn keys(
    Arguments { directory: path, decoder, revoke, .. }: &Arguments,
) -> Result<(Group, Option<MasterKey>), Failure> {
    let public_file = if path.is_dir() { path.join(PUBLIC_FILE) } else { path.clone() };
    if path.is_dir() && !public_file.exists() {
        super::open(path)?;
    }
    let group = Group::open(public_file)?;
    let scheme = group.public_key().parameters().scheme();
    let needs_master = decoder.is_some() && scheme.can_trace() && !scheme.traces_publicly();
    if !path.join("key").exists() && (needs_master || decoder.is_none() || *revoke) {
        return Err(Failure::usage(
            "only a decoder in plbe or augbe can be traced from group.pub alone, and without --revoke; name the group's directory",
        ));
    }
    if !needs_master {
        return Ok((group, None));
    }
    let (master, group) = super::open(path)?.into_keys();
    Ok((group, Some(master)))
}

fn owner(directory: GroupDirectory, key_file: &Path) -> Result<User, Failure> {
    directory.owner_of(key_file)?.ok_or_else(|| {
        Failure::not_for_key(format_args!("{key_file:?} is not the key of any user of this group"))
    })
}

fn decoder(command: OsString, settings: &Questioning) -> Result<Decoder, Failure> {
    let decoder = settings.timeout.into_iter().fold(Decoder::new(command), Decoder::timeout);
    match &settings.sample {
        Some(path) if path.is_file() => Err(Failure::usage(format_args!(
            "{path:?} is one file, which a decoder could repeat without decrypting; give --sample a \
             directory of different plaintexts, or use --generator"
        ))),
        Some(directory) => Ok(decoder.samples(directory)?),
        None => Ok(settings.generator.iter().fold(decoder, Decoder::generator)),
    }
}

fn question(
    group: &Group,
    master: Option<&MasterKey>,
    mut decoder: Decoder,
    settings: &Questioning,
    lists: &AudienceLists,
) -> Result<Verdict, Failure> {
    let public = group.public_key();
    let tracer = master.map_or_else(|| Tracer::public(public), |key| Tracer::new(key, public))?;
    let tracer = settings.false_accusation.into_iter().fold(tracer, Tracer::false_accusation);
    let tracer = settings.success_rate.into_iter().fold(tracer, Tracer::success_rate);
    let tracer = settings.max_queries.into_iter().fold(tracer, Tracer::max_queries);
    let audience = lists.read(group)?;

    let style = ProgressStyle::with_template("{spinner} {pos} queries in {elapsed}")
        .map_err(Failure::other)?;
    let bar = ProgressBar::no_length().with_style(style);
    let verdict =
        tracer.run(&audience, Entropy::from_os().map_err(Failure::other)?, |header, secret| {
            bar.inc(1);
            decoder.opens(header, secret)
        });
    bar.finish_and_clear();
    Ok(verdict?)
}

/// Says how the trace ended. That is a failure if it accused nobody, or its contents were at fault.
fn summarise(verdict: &Verdict, scheme: Scheme) -> Result<(), Failure> {
    let Verdict { accused, outcome, queries, .. } = verdict;
    let ending = match (outcome, accused.is_empty()) {
        (Outcome::OutOfContent, _) => {
            "the samples have run out. A trace needs hundreds, each used once, and passes over those \
             that are very short or nearly alike; add more, or use --generator"
        }
        (Outcome::Guessed, _) => {
            "the decoder answered a query that no key opens, so it guesses the contents; give \
             --sample or --generator contents that it cannot read or predict"
        }
        (Outcome::DecoderFails, true) => {
            "the decoder does not open ordinary files; try it by hand, and check --members, --timeout \
             and --success-rate. If it checks the content, give --sample or --generator"
        }
        (Outcome::DecoderFails, false) => "without them the decoder no longer works",
        (Outcome::Traced, _) => "the decoder may hold other keys too",
        (_, true) if scheme == Scheme::ZhandryRisky => {
            "zhandry-risky can accuse only one secret user, and has no case"
        }
        _ => "the decoder still works; a higher --max-queries may find more",
    };
    let summary = format!(
        "accused {} after {queries} queries: {ending}",
        units::count(accused.len(), "user")
    );
    if accused.is_empty() || matches!(outcome, Outcome::OutOfContent | Outcome::Guessed) {
        return Err(Failure::other(summary));
    }
    tracing::info!("{summary}");
    Ok(())
}
