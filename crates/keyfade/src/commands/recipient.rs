use std::path::PathBuf;
use std::time::Duration;

use keyfade_file::{Recipient, openpgp};

use crate::failure::Failure;
use crate::report::print_line;
use crate::units;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The key's directory
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// A tag for every file encrypted to this recipient, even by age or sops
    #[arg(long, value_name = "TEXT")]
    tag: Vec<String>,
    /// Add a signature by this key of gpg's, which `encrypt --signer` checks
    #[arg(long, value_name = "GPG-KEY")]
    sign: Option<String>,
    /// How long that signature is valid
    #[arg(long, value_name = "TIME", default_value = "2y", requires = "sign", value_parser = units::parse_duration)]
    valid_for: Duration,
}

pub(crate) fn run(arguments: Arguments) -> Result<(), Failure> {
    let untagged = Recipient::of_directory(&arguments.directory)?;
    let recipient =
        arguments.tag.iter().try_fold(untagged, |recipient, tag| recipient.with_tag(tag))?;
    match arguments.sign {
        Some(signer) => {
            print_line(openpgp::sign(&recipient, &signer, arguments.valid_for)?.trim_end())
        }
        None => print_line(recipient),
    }
}
