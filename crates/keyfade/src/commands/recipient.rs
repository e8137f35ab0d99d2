use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use keyfade_file::{Key, Recipient, Recipients, name_recipient_text, openpgp};

use super::names::Names;
use crate::failure::Failure;
use crate::report::print_line;
use crate::{terminal, units};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("for").required(true))]
pub(crate) struct Arguments {
    /// The key's directory, or its recipient.txt, which needs no passphrase
    #[arg(value_name = "DIR", group = "for", conflicts_with_all = ["authority", "at"])]
    directory: Option<PathBuf>,
    /// A tag for every file encrypted to this recipient, even by age or sops
    #[arg(long, value_name = "TEXT", conflicts_with = "to")]
    tag: Vec<String>,
    /// Add a signature by this key of gpg's, which `encrypt --signer` checks
    #[arg(long, value_name = "GPG-KEY", conflicts_with = "to")]
    sign: Option<String>,
    /// How long that signature is valid
    #[arg(long, value_name = "TIME", default_value = "2y", requires = "sign", conflicts_with = "to", value_parser = units::parse_duration)]
    valid_for: Duration,
    #[command(flatten)]
    names: Names,
}

pub(crate) fn run(arguments: Arguments) -> Result<(), Failure> {
    let Some(directory) = &arguments.directory else {
        let names = arguments.names.recipients(&[], SystemTime::now())?;
        return names.iter().try_for_each(|name| print_line(name_recipient_text(name)));
    };
    let key = (directory.is_dir())
        .then(|| Key::open(directory, &mut terminal::ask_passphrase))
        .transpose()?;
    let untagged =
        key.as_ref().map_or_else(|| read(directory), |key| Ok(key.recipient().clone()))?;
    let recipient =
        arguments.tag.iter().try_fold(untagged, |recipient, tag| recipient.with_tag(tag))?;
    if let Some(key) = key.filter(|_| recipient.tag_count() > 0) {
        key.check_would_open(&recipient, SystemTime::now())?;
    }
    match arguments.sign {
        Some(signer) => {
            print_line(openpgp::sign(&recipient, &signer, arguments.valid_for)?.trim_end())
        }
        None => print_line(recipient),
    }
}

fn read(path: &Path) -> Result<Recipient, Failure> {
    let mut listed = Recipients::default();
    listed.add_file(path)?;
    match listed.keyfade_recipients() {
        [recipient] => Ok(recipient.clone()),
        _ => Err(Failure::usage(format_args!("{path:?} must hold exactly one keyfade recipient"))),
    }
}
