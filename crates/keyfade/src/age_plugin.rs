use std::io;
use std::time::SystemTime;

use clap::Parser;
use keyfade_vault::platform::Parent;

use crate::failure::Failure;
use crate::{hints, process, terminal};

/// The plugin through which age and sops use keyfade keys
///
/// Put it on PATH; age starts it when it meets a keyfade recipient or identity. It never makes a
/// key forget a file: run `keyfade forget` for that.
#[derive(Parser)]
#[command(name = "age-plugin-keyfade", version, arg_required_else_help = true)]
struct Arguments {
    /// The protocol that age wants to speak
    #[arg(long, value_name = "STATE-MACHINE")]
    age_plugin: String,
}

pub(crate) fn run() -> Result<(), Failure> {
    let Arguments { age_plugin } = Arguments::parse();
    let parent = Parent::find();
    // age starts plugins in the temporary directory, where a relative passphrase file would be sought.
    let _ = std::env::set_current_dir(parent.working_directory());
    let _ = log_beside_sops(&parent);
    process::start(Default::default(), false);
    let mut from_file = terminal::ask_passphrase;
    let passphrase = terminal::passphrase_file().map(|_| &mut from_file as _);
    keyfade_file::plugin::run(
        &age_plugin,
        io::stdin().lock(),
        io::stdout().lock(),
        SystemTime::now(),
        passphrase,
        hints::describe,
    )
    .map_err(Failure::other)
}

/// sops discards a plugin's messages and its standard error, so a warning that a file is about to
/// expire would reach nobody. Under sops, the log therefore goes to its own standard error.
fn log_beside_sops(parent: &Parent) -> io::Result<()> {
    if parent.name()?.starts_with("sops") {
        rustix::stdio::dup2_stderr(parent.standard_error()?)?;
    }
    Ok(())
}
