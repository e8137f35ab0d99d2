//! The `keyfade` command's subcommands.

use std::io::{self, Write};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::commands::*;
use crate::failure::{self, Failure};
use crate::{input_guard, process};

/// Public-key encryption where you decide who can decrypt, and until when
#[derive(Parser)]
#[command(name = "keyfade", version, after_help = failure::EXIT_CODES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    log: crate::log::Options,
}

#[derive(Subcommand)]
enum Command {
    /// Send a file in a first flight on loopback, then replay it and steal the key
    Try(demo::Arguments),
    /// End TLS in front of a TCP service, taking data from first flights
    Serve(serve::Arguments),
    /// Connect standard input and output, or a local port, to a server
    Connect(connect::Arguments),
    /// Open epochs for a cluster of servers, through Redis
    Keeper(keeper::Arguments),
    /// Write a one-use PSK with which `openssl s_client` can send early data
    Ticket(ticket::Arguments),
    /// Make a key for files, which can forget them
    Keygen(keygen::Arguments),
    /// Print the recipient of a key or a name, for age and sops
    Recipient(recipient::Arguments),
    /// Encrypt a file to keys, names or a group
    Encrypt(encrypt::Arguments),
    /// Decrypt a file, and perhaps forget it
    Decrypt(decrypt::Arguments),
    /// Make a key forget files, a tag or a span of time, for good
    Forget(forget::Arguments),
    /// Run an authority, which issues keys to names, or fetch your keys from one
    #[command(subcommand)]
    Authority(authority::Command),
    /// Sign a file in your identity's name
    Sign(sign::Arguments),
    /// Check that an identity signed a file
    Verify(verify::Arguments),
    /// Run a group, any part of which can be sent one small header
    #[command(subcommand)]
    Group(group::Command),
    /// Describe a key, a public key or an encrypted file
    Inspect(inspect::Arguments),
    /// Work out sizes and costs before you deploy
    #[command(subcommand)]
    Plan(plan::Command),
    /// Measure this machine
    Bench(bench::Arguments),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    Man {
        /// Write it to this directory, with a page for each subcommand
        #[arg(short, long, value_name = "DIR")]
        output: Option<std::path::PathBuf>,
    },
}

pub(crate) fn run() -> Result<(), Failure> {
    let mut command = input_guard::with_dash_as_stdin(Arguments::command());
    let matches = command.get_matches_mut();
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    process::start(arguments.log);
    input_guard::check_arguments(&command, &matches)?;
    keyfade_net::wipe_openssl_memory();
    match arguments.command {
        Command::Try(arguments) => demo::run(arguments),
        Command::Serve(arguments) => serve::run(arguments),
        Command::Connect(arguments) => connect::run(arguments),
        Command::Keeper(arguments) => keeper::run(arguments),
        Command::Ticket(arguments) => ticket::run(arguments),
        Command::Keygen(arguments) => keygen::run(arguments),
        Command::Recipient(arguments) => recipient::run(arguments),
        Command::Encrypt(arguments) => encrypt::run(arguments),
        Command::Decrypt(arguments) => decrypt::run(arguments),
        Command::Forget(arguments) => forget::run(arguments),
        Command::Authority(command) => authority::run(command),
        Command::Sign(arguments) => sign::run(arguments),
        Command::Verify(arguments) => verify::run(arguments),
        Command::Group(command) => group::run(command),
        Command::Inspect(arguments) => inspect::run(arguments),
        Command::Plan(command) => plan::run(command),
        Command::Bench(arguments) => bench::run(arguments),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "keyfade", &mut script);
            io::stdout().write_all(&script).map_err(Failure::output)
        }
        Command::Man { output: Some(directory) } => {
            let write = || clap_mangen::generate_to(Arguments::command(), &directory);
            let written = std::fs::create_dir_all(&directory).and_then(|()| write());
            Ok(written.map_err(keyfade_store::Error::io("write to", &directory))?)
        }
        Command::Man { output: None } => {
            let page = clap_mangen::Man::new(Arguments::command());
            page.render(&mut io::stdout()).map_err(Failure::output)
        }
    }
}
