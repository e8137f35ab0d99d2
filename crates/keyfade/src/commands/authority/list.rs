use std::path::PathBuf;
use std::time::SystemTime;

use keyfade_authority::{IssuedKey, Member, Register, Standing};
use serde_json::json;

use crate::failure::Failure;
use crate::report::print_line;
use crate::{key_terms, units};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The authority's directory
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// Show every key that was issued, in place of the members
    #[arg(long)]
    log: bool,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

pub(super) fn run(Arguments { directory, log, json }: Arguments) -> Result<(), Failure> {
    let register = Register::open(directory)?;
    if log {
        let keys = register.issue_log()?;
        if !json {
            print_line(key_row([
                "first issued",
                "period from",
                "master key",
                "times",
                "last to",
                "identity",
            ]))?;
        }
        return keys.iter().try_for_each(|key| print_key(key, json));
    }
    let members = register.members(SystemTime::now())?;
    if !json {
        print_line(member_row(["standing", "since", "has keys until", "identity"]))?;
    }
    members.iter().try_for_each(|member| print_member(member, json))
}

fn print_member(member: &Member, json: bool) -> Result<(), Failure> {
    let standing = match member.standing {
        Standing::Invited => "invited",
        Standing::Enrolled => "enrolled",
        Standing::Revoked => "revoked",
        _ => "offline",
    };
    let (identity, since) = (member.identity.as_str(), units::time(member.since));
    let until =
        member.latest_period.map(|period| period.end().map_or("forever".into(), units::time));
    match json {
        true => print_line(
            json!({"identity": identity, "standing": standing, "since": since, "keys_until": until, "devices": member.devices, "left": member.has_left}),
        ),
        false => {
            print_line(member_row([standing, &since, until.as_deref().unwrap_or("-"), identity]))
        }
    }
}

fn print_key(key: &IssuedKey, json: bool) -> Result<(), Failure> {
    let (first_at, peer) = (units::time(key.first_at), key.last_peer.map(|peer| peer.to_string()));
    if json {
        return print_line(json!({
            "identity": key.identity.as_str(),
            "period": key_terms::period_json(key.period),
            "master_key": key.generation,
            "first_at": first_at,
            "last_at": units::time(key.last_at),
            "times": key.times,
            "last_peer": peer,
        }));
    }
    let period = key.period.end().map_or("-".into(), |_| units::time(key.period.start()));
    let (generation, times) = (key.generation.to_string(), key.times.to_string());
    let peer = peer.as_deref().unwrap_or("operator");
    print_line(key_row([&first_at, &period, &generation, &times, peer, key.identity.as_str()]))
}

fn member_row([standing, since, until, identity]: [&str; 4]) -> String {
    format!("{standing:<10}{since:<22}{until:<22}{identity}")
}

fn key_row([first_at, period, generation, times, peer, identity]: [&str; 6]) -> String {
    format!("{first_at:<22}{period:<22}{generation:<12}{times:<7}{peer:<16} {identity}")
}
