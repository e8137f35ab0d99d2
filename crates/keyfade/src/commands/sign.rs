use std::path::PathBuf;
use std::time::SystemTime;

use keyfade_file::MemberKeys;
use keyfade_identity::Entropy;

use crate::failure::Failure;
use crate::streams;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The file to sign [default: standard input]
    #[arg(value_name = "IN")]
    input: Option<PathBuf>,
    /// Your key file, from an authority
    #[arg(short, long, value_name = "KEY")]
    identity: PathBuf,
    /// Where to write the signature [default: standard output]
    #[arg(short, long, value_name = "SIG")]
    output: Option<PathBuf>,
}

pub(crate) fn run(Arguments { input, identity, output }: Arguments) -> Result<(), Failure> {
    let signer = MemberKeys::read(identity)?.signer(SystemTime::now())?;
    let output = streams::output(output.as_deref(), false)?;
    let message = streams::message(input.as_deref())?;
    let signature = signer.sign(&message, Entropy::from_os().map_err(Failure::other)?);
    streams::write(output, format!("{}\n", signature.to_text()).as_bytes())
}
