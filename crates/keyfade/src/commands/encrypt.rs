use std::path::PathBuf;
use std::time::SystemTime;

use keyfade_file::group::Group;
use keyfade_file::{ErrorKind, Recipients, openpgp};

use super::lists::AudienceLists;
use super::names::Names;
use crate::failure::Failure;
use crate::{streams, terminal};

// clap waives `requires` if the required option conflicts with one that is given. So an option that
// conflicts with --to or -R must also conflict with the options that require those.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("for").required(true).multiple(true).arg("members"))]
pub(crate) struct Arguments {
    /// The file to encrypt [default: standard input]
    #[arg(value_name = "IN")]
    input: Option<PathBuf>,
    /// A keyfade or age recipient, or an SSH public key
    #[arg(short, long, group = "for")]
    recipient: Vec<String>,
    /// A file of recipients, one to a line; - is standard input
    #[arg(short = 'R', long, value_name = "FILE", group = "for")]
    recipients_file: Vec<PathBuf>,
    /// Encrypt to this key directory or identities file, unless the key has forgotten the tag
    #[arg(short, long, value_name = "KEY", group = "for")]
    identity: Vec<PathBuf>,
    /// Encrypt to a passphrase alone, which can never forget
    #[arg(short, long, group = "for", conflicts_with_all = ["recipient", "recipients_file", "identity", "to", "authority", "at", "signer"])]
    passphrase: bool,
    /// Insist that each -R file is a recipient signed by the OpenPGP key with this fingerprint
    #[arg(
        long,
        value_name = "FINGERPRINT",
        requires = "recipients_file",
        conflicts_with = "recipient"
    )]
    signer: Option<String>,
    /// A name by which the recipient can forget this file along with others
    #[arg(long, value_name = "TEXT")]
    tag: Vec<String>,
    /// Write text in place of binary
    #[arg(short, long)]
    armor: bool,
    /// Where to write [default: standard output]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    #[command(flatten)]
    names: Names,
    /// The group.pub of a group; without --members, all who are not revoked are meant
    #[arg(
        long,
        value_name = "FILE",
        group = "for",
        help_heading = "To a group",
        conflicts_with_all = ["recipient", "recipients_file", "identity", "passphrase", "to", "authority", "at", "signer", "tag", "armor"]
    )]
    group: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Lists, for a group or an authority")]
    audience: AudienceLists,
}

pub(crate) fn run(arguments: Arguments) -> Result<(), Failure> {
    let (mut recipients, now) = (Recipients::default(), SystemTime::now());
    let listed = match (&arguments.group, &arguments.names.authority) {
        (Some(_), _) => Vec::new(),
        (None, authority) => arguments.audience.names(authority.is_some())?,
    };
    arguments
        .names
        .recipients(&listed, now)?
        .into_iter()
        .for_each(|name| recipients.add_name(name));
    arguments.recipient.iter().try_for_each(|text| recipients.add(text))?;
    for path in &arguments.identity {
        recipients.add_identity_with(path, &mut terminal::ask_passphrase).map_err(|error| {
            match error.kind() == ErrorKind::Local && path.join("recipient.txt").exists() {
                true => Failure::from(error).and("to go by its recipient.txt, name that with -R"),
                false => error.into(),
            }
        })?;
    }
    for path in &arguments.recipients_file {
        match &arguments.signer {
            Some(fingerprint) => recipients.push(openpgp::verify(path, fingerprint)?),
            None => recipients.add_file(path)?,
        }
    }
    arguments.tag.into_iter().for_each(|tag| recipients.add_tag(tag));
    recipients.set_armor(arguments.armor);

    let group = arguments.group.as_ref().map(|path| {
        let group = Group::open(path)?;
        group.check_current()?;
        let audience = arguments.audience.read(&group)?;
        Ok::<_, Failure>((group, audience))
    });
    let group = group.transpose()?;

    let input = streams::input(arguments.input.as_deref())?;
    let mut output = streams::output(arguments.output.as_deref(), false)?;
    if output.is_terminal() && !arguments.armor && arguments.output.is_none() {
        return Err(Failure::usage(
            "binary would garble the terminal; use -o FILE, or for an age file -a for text",
        ));
    }
    if arguments.passphrase {
        recipients.add_passphrase(terminal::choose_passphrase()?);
    }
    match group {
        Some((group, audience)) => group.encrypt(&audience, input, &mut output)?,
        None => recipients.encrypt(now, input, &mut output)?,
    }
    // The sender may now delete the plaintext, as a mail server does.
    Ok(output.finish(arguments.output.is_some())?)
}
