use std::time::Duration;

use keyfade_lab::backend_name;
use keyfade_lab::plan::group::{self, Candidate, Goal, Needs};
use serde_json::json;

use crate::failure::Failure;
use crate::report::print_line;
use crate::{process, units};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Start from a typical case; the other options change it
    #[arg(long, value_name = "NAME")]
    preset: Option<Preset>,
    /// The population
    #[arg(long, value_name = "N", required_unless_present = "preset", value_parser = clap::value_parser!(u32).range(1..=1_000_000_000))]
    users: Option<u32>,
    /// Recipients of one file [default: a tenth of the users]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    recipients: Option<u32>,
    /// Only systems that can trace a pirate decoder
    #[arg(long, conflicts_with = "identities")]
    tracing: bool,
    /// Only systems whose users have names
    #[arg(long)]
    identities: bool,
    /// What to rank by [default: balance, or the preset's]
    #[arg(long, value_name = "GOAL")]
    rank_by: Option<RankBy>,
    /// Print one JSON object a line, best first
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Preset {
    /// 190 million users, ranked by decryption
    VideoStreaming,
    /// A million users, ranked by the delay from sender to recipient
    GameStreaming,
    /// 70,000 users and half as many recipients, ranked by that delay
    SportsBetting,
    /// 10,000 users and a weak sender, ranked by encryption
    DistributorLimited,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum RankBy {
    /// The product of both times and all three sizes
    Balance,
    /// Encrypting, sending the header at 50 Mbit/s, and decrypting
    Delay,
    /// The header's size
    Header,
    /// The time to encrypt
    Encrypt,
    /// The time to decrypt
    Decrypt,
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    let (users, share, rank_by) = match arguments.preset {
        Some(Preset::VideoStreaming) => (190_000_000, 10, RankBy::Decrypt),
        Some(Preset::GameStreaming) => (1_000_000, 10, RankBy::Delay),
        Some(Preset::SportsBetting) => (70_000, 2, RankBy::Delay),
        Some(Preset::DistributorLimited) => (10_000, 10, RankBy::Encrypt),
        None => (1, 10, RankBy::Balance),
    };
    let users = arguments.users.unwrap_or(users);
    let recipients = arguments.recipients.unwrap_or(users.div_ceil(share));
    if recipients > users {
        return Err(Failure::usage("there cannot be more recipients than users"));
    }
    let goal = match arguments.rank_by.unwrap_or(rank_by) {
        RankBy::Balance => Goal::Balance,
        RankBy::Delay => Goal::Delay,
        RankBy::Header => Goal::Header,
        RankBy::Encrypt => Goal::Encrypt,
        RankBy::Decrypt => Goal::Decrypt,
    };
    let needs = Needs {
        users,
        recipients,
        tracing: arguments.tracing,
        identities: arguments.identities,
        goal,
    };
    let ranked = process::with_spinner("measuring this machine", || group::rank(&needs))
        .map_err(Failure::other)?;
    if ranked.is_empty() {
        return Err(Failure::usage("no system with names takes over 10,000,000 recipients"));
    }
    if arguments.json {
        return ranked.iter().try_for_each(print_json);
    }
    tracing::info!(
        "{recipients} recipients of {users} users. Sizes are exact, without the list of recipients; \
         times are for one core, estimated from this machine's {} curve arithmetic.",
        backend_name()
    );
    print_line(row([
        "scheme",
        "header",
        "public key",
        "user key",
        "set-up",
        "issue",
        "encrypt",
        "decrypt",
        "",
    ]
    .map(String::from)))?;
    ranked.iter().try_for_each(|one| {
        let [header, public, key] =
            [one.header_len, one.public_key_len, one.user_key_len].map(units::bytes);
        let [setup, issue, encrypt, decrypt] =
            [one.setup, one.issue, one.encrypt, one.decrypt].map(rounded);
        print_line(row([
            one.scheme.to_string(),
            header,
            public,
            key,
            setup,
            issue,
            encrypt,
            decrypt,
            one.caveat.unwrap_or_default().into(),
        ]))
    })
}

fn print_json(one: &Candidate) -> Result<(), Failure> {
    print_line(json!({
        "scheme": one.scheme.name(),
        "header_bytes": one.header_len,
        "public_key_bytes": one.public_key_len,
        "user_key_bytes": one.user_key_len,
        "setup_us": units::micros(one.setup),
        "issue_us": units::micros(one.issue),
        "encrypt_us": units::micros(one.encrypt),
        "decrypt_us": units::micros(one.decrypt),
        "backend": backend_name(),
        "can_trace": one.scheme.can_trace(),
        "identities": one.scheme.is_identity_based(),
        "caveat": one.caveat,
    }))
}

/// Two digits are all that an estimate deserves.
fn rounded(time: Duration) -> String {
    let unit = 10u64.pow((time.as_micros() as u64).max(10).ilog10() - 1);
    units::duration(Duration::from_micros(time.as_micros() as u64 / unit * unit))
}

fn row([scheme, cells @ .., caveat]: [String; 9]) -> String {
    let cells: String = cells.iter().map(|cell| format!("{cell:>12}")).collect();
    format!("{scheme:<14}{cells}  {caveat}").trim_end().into()
}
