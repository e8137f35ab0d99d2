use std::path::PathBuf;
use std::time::SystemTime;

use keyfade_authority::{Member, Register, Standing};
use keyfade_identity::Identity;

use crate::commands::lists::{Safeguards, Table};
use crate::failure::Failure;
use crate::units;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("whom").required(true))]
#[command(override_usage = "keyfade authority revoke [OPTIONS] <DIR> <IDENTITY|--list <FILE>>")]
pub(crate) struct Arguments {
    /// The authority's directory
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// Whom to revoke
    #[arg(id = "one", value_name = "IDENTITY", group = "whom")]
    identity: Option<Identity>,
    /// A file of identities, one to a line or in a spreadsheet's column
    #[arg(long, value_name = "FILE", group = "whom")]
    list: Option<PathBuf>,
    #[command(flatten)]
    table: Table,
    /// Take revoked members back as they were, so that their credentials work again
    #[arg(long)]
    undo: bool,
    #[command(flatten)]
    safeguards: Safeguards,
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    let (mut register, now) = (Register::open(&arguments.directory)?, SystemTime::now());
    if let Err(error) = register.check_current() {
        tracing::warn!("{}", Failure::from(error));
    }
    let Arguments { undo, ref safeguards, .. } = arguments;
    let (changing, settled): (Vec<_>, Vec<_>) = named_members(&arguments, &register, now)?
        .into_iter()
        // One who has only left must still be revoked by name, or a later sync would take it back.
        .partition(|member| (member.standing == Standing::Revoked) == undo || member.has_left);
    for Member { identity, .. } in &settled {
        match undo {
            true => tracing::warn!("{identity:?} was not revoked"),
            false => tracing::info!("{identity:?} is revoked already"),
        }
    }
    if changing.is_empty() {
        tracing::info!("nothing has changed");
        return Ok(());
    }

    let plan = format!(
        "this {} {}, and leaves {} as before",
        if undo { "takes back" } else { "revokes" },
        units::count(changing.len(), "member"),
        units::count(settled.len(), "other listed member")
    );
    if !safeguards.approve(&plan, arguments.list.is_some())? {
        return Ok(());
    }
    let identities = Vec::from_iter(changing.iter().map(|member| member.identity.clone()));
    if undo {
        register.reinstate_all(&identities)?;
        for identity in &identities {
            tracing::info!(
                "{identity:?} is a member again; if it had enrolled, its credential works as before"
            );
        }
    } else {
        register.revoke_all(&identities, now)?;
        // A member may have fetched a later key while the question was open.
        for identity in &identities {
            register.member(identity, now)?.iter().for_each(announce_revocation);
        }
    }
    Ok(())
}

fn named_members(
    arguments: &Arguments,
    register: &Register,
    now: SystemTime,
) -> Result<Vec<Member>, Failure> {
    let Arguments { identity, list, table, safeguards, .. } = arguments;
    if let Some(identity) = identity {
        let member = register.member(identity, now)?;
        if member.is_none() {
            safeguards.unknown(format_args!(
                "{identity:?} is not a member (`keyfade authority list` shows who is)"
            ))?;
        }
        return Ok(Vec::from_iter(member));
    }
    let list =
        table.open(&list.clone().unwrap_or_default())?.allow_unknown(safeguards.allow_unknown);
    let mut members = register.members(now)?;
    let is_member = |name: &Identity| members.binary_search_by(|it| it.identity.cmp(name)).is_ok();
    let listed = list.members(is_member)?;
    members.retain(|member| listed.binary_search(&member.identity).is_ok());
    Ok(members)
}

fn announce_revocation(Member { identity, latest_period, .. }: &Member) {
    let consequence = match latest_period.map(|period| period.end()) {
        None => "it never had a key".into(),
        Some(Some(end)) => format!("its keys still open what is sent until {}", units::time(end)),
        Some(None) => {
            "its key never expires, so `rotate`, and give senders the new authority.pub".into()
        }
    };
    tracing::info!("{identity:?} gets no more keys; {consequence}");
}
