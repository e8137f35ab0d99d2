use std::path::PathBuf;

use indicatif::ProgressBar;
use keyfade_broadcast::{Parameters, Scheme};
use keyfade_file::group::GroupOptions;

use crate::commands::group_report::describe;
use crate::failure::Failure;
use crate::report::Report;
use crate::terminal;

const SCHEMES: &str = "bgw, bgw-special, gw, waters or elgamal; by name: delerablee, gw-ibbe, \
    gw-ibbe-semi or ge-wei; tracing: augbe, plbe, or the experimental zhandry and zhandry-risky \
    [default: bgw, or delerablee with --max-recipients]";

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("capacity").required(true))]
pub(crate) struct Arguments {
    /// The directory to make the group in
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    #[arg(long, value_name = "NAME", help = SCHEMES)]
    scheme: Option<Scheme>,
    /// How many users the group will ever have, numbered from 1
    #[arg(long, value_name = "N", group = "capacity")]
    users: Option<u32>,
    /// For users with names, of whom there can be any number: the most that one file is for
    #[arg(long, value_name = "N", group = "capacity")]
    max_recipients: Option<u32>,
    /// For zhandry: headers grow as N^A, and keys as N^(1-A) [default: 0.5]
    #[arg(long, value_name = "A")]
    trade_off: Option<f64>,
    /// Protect the master key with a passphrase, from the terminal or $KEYFADE_PASSPHRASE_FILE
    #[arg(short, long)]
    passphrase: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    let is_named = arguments.max_recipients.is_some();
    let scheme =
        arguments.scheme.unwrap_or(if is_named { Scheme::Delerablee } else { Scheme::Bgw });
    if scheme.is_identity_based() != is_named {
        return Err(Failure::usage(match is_named {
            true => format!("the users of {scheme} have numbers; say how many with --users"),
            false => {
                format!("the users of {scheme} have names; bound each file's with --max-recipients")
            }
        }));
    }
    let parameters =
        Parameters::new(scheme, arguments.users.or(arguments.max_recipients).unwrap_or(0))?;
    let parameters =
        arguments.trade_off.map_or(Ok(parameters), |a| parameters.with_trade_off(a))?;
    let mut options = GroupOptions::new(parameters);
    if arguments.passphrase {
        options = options.passphrase(terminal::choose_passphrase()?);
    }
    if scheme.is_experimental() {
        tracing::warn!("{scheme} is experimental: it rests on a repair that nobody has reviewed");
    }

    let bar = ProgressBar::new(parameters.public_key_len());
    let created = options.create(&arguments.output, |done| bar.set_position(done));
    bar.finish_and_clear();
    let mut report = Report::default();
    describe(&mut report, created?.group().public_key());
    report.print(arguments.json)
}
