use std::path::PathBuf;
use std::time::SystemTime;

use keyfade_identity::{Error, Identity};
use serde_json::json;

use super::names::read_signature;
use crate::failure::Failure;
use crate::report::Report;
use crate::{key_terms, streams, units};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The file that was signed [default: standard input]
    #[arg(value_name = "IN")]
    input: Option<PathBuf>,
    /// The authority.pub of the signer's authority
    #[arg(long, value_name = "FILE")]
    authority: PathBuf,
    /// Who must have signed
    #[arg(long, value_name = "IDENTITY")]
    from: Identity,
    /// The signature's file
    #[arg(long, value_name = "SIG")]
    signature: PathBuf,
    /// When you got the signature, if that was in an earlier period
    #[arg(long, value_name = "TIME", value_parser = units::parse_time)]
    at: Option<SystemTime>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(arguments: Arguments) -> Result<(), Failure> {
    let authority = keyfade_file::read_authority(&arguments.authority)?;
    let signature = read_signature(&arguments.signature)?;
    let message = streams::message(arguments.input.as_deref())?;
    let time = arguments.at.unwrap_or_else(SystemTime::now);
    authority
        .verify(&signature, &arguments.from, &message, time)
        .map_err(|error| explain(error, time))?;

    let address = signature.address();
    let (signer, period, generation) = (address.identity(), address.period(), address.generation());
    if generation < authority.address(signer, time).generation() {
        tracing::warn!("the signer's key is from master key {generation}, which has been replaced");
    }
    let mut report = Report::default();
    report.add("signed by", signer, json!({"identity": signer.as_str(), "master_key": generation}));
    report.add("period", period, json!({"period": key_terms::period_json(period)}));
    report.print(arguments.json)
}

fn explain(error: Error, time: SystemTime) -> Failure {
    match error {
        Error::WrongAuthority { found: theirs, expected: ours, .. } => Failure::not_for_key(
            format_args!("the signature is under authority {theirs}, not authority {ours}"),
        ),
        Error::WrongGeneration(number) => Failure::not_for_key(format_args!(
            "the signature is under the authority's master key {number}; get its newer authority.pub"
        )),
        Error::WrongIdentity { found: signer, expected, .. } => Failure::not_for_key(format_args!(
            "the signature is by the identity {signer:?}, not {expected:?}"
        )),
        Error::WrongPeriod { found: signed, expected: current, .. } if signed < current => {
            Failure::expired(format_args!(
                "the signature is for a past period, {signed}, and its signer may have been revoked \
             since; if you had it by then, say when with --at"
            ))
        }
        Error::WrongPeriod { found: signed, .. } => Failure::expired(format_args!(
            "the signature is for the period {signed}, which had not begun at {}",
            units::time(time)
        )),
        Error::Retired(number) => Failure::expired(format_args!(
            "the signature's key is from master key {number}, which was replaced before its period \
             began; the signer needs new keys"
        )),
        Error::Stolen(number) => Failure::damaged(format_args!(
            "the signature's key is from master key {number}, which was stolen, so the thief may \
             have made it, whatever its date; ask the signer to get new keys and sign again"
        )),
        error => Failure::damaged(error),
    }
}
