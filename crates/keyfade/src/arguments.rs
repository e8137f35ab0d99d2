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
    #[cfg(feature = "lab")]
    Try(demo::Arguments),
    /// End TLS in front of a TCP service, taking data from first flights
    #[cfg(feature = "server")]
    Serve(Box<serve::Arguments>),
    /// Connect standard input and output, or a local port, to a server
    #[cfg(feature = "client")]
    Connect(Box<connect::Arguments>),
    /// Open epochs for a cluster of servers, through Redis
    #[cfg(feature = "server")]
    Keeper(keeper::Arguments),
    /// Write a one-use PSK with which `openssl s_client` can send early data
    #[cfg(feature = "client")]
    Ticket(ticket::Arguments),
    /// Make a key for files, which can forget them
    #[cfg(feature = "files")]
    Keygen(keygen::Arguments),
    /// Print the recipient of a key or a name, for age and sops
    #[cfg(feature = "files")]
    Recipient(recipient::Arguments),
    /// Encrypt a file to keys, names or a group
    #[cfg(feature = "files")]
    Encrypt(encrypt::Arguments),
    /// Decrypt a file or a folder of them, and perhaps forget them
    #[cfg(feature = "files")]
    Decrypt(decrypt::Arguments),
    /// Make a key forget files, a tag or a span of time, for good
    #[cfg(feature = "files")]
    Forget(forget::Arguments),
    /// Make or refresh a backup of a key, which forgets along with it
    #[cfg(feature = "files")]
    Backup(backup::Arguments),
    /// Make a key from its backup
    #[cfg(feature = "files")]
    Restore(restore::Arguments),
    /// Set, change or remove the passphrase of a key, an authority or a group
    #[cfg(feature = "files")]
    Passphrase(passphrase::Arguments),
    /// Run an authority, which issues keys to names, or fetch your keys from one
    #[command(subcommand)]
    #[cfg(feature = "authority")]
    Authority(authority::Command),
    /// Sign a file in your identity's name
    #[cfg(feature = "files")]
    Sign(sign::Arguments),
    /// Check that an identity signed a file
    #[cfg(feature = "files")]
    Verify(verify::Arguments),
    /// Run a group, any part of which can be sent one small header
    #[command(subcommand)]
    #[cfg(feature = "files")]
    Group(group::Command),
    /// Describe keys, public keys, journals or encrypted files
    Inspect(inspect::Arguments),
    /// Work out sizes and costs before you deploy
    #[command(subcommand)]
    #[cfg(feature = "lab")]
    Plan(plan::Command),
    /// Measure this machine
    #[cfg(feature = "lab")]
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

impl Command {
    fn is_daemon(&self) -> bool {
        match self {
            #[cfg(feature = "server")]
            Self::Serve(_) | Self::Keeper(_) => true,
            #[cfg(feature = "client")]
            Self::Connect(arguments) => arguments.is_daemon(),
            #[cfg(feature = "authority")]
            Self::Authority(command) => matches!(command, authority::Command::Serve { .. }),
            _ => false,
        }
    }
}

pub(crate) fn run() -> Result<(), Failure> {
    let mut command = input_guard::with_dash_as_stdin(Arguments::command());
    let matches = command.get_matches_mut();
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    process::start(arguments.log, arguments.command.is_daemon());
    input_guard::check_arguments(&command, &matches)?;
    #[cfg(any(feature = "client", feature = "server", feature = "authority"))]
    keyfade_net::wipe_openssl_memory();
    match arguments.command {
        #[cfg(feature = "lab")]
        Command::Try(arguments) => demo::run(arguments),
        #[cfg(feature = "server")]
        Command::Serve(arguments) => serve::run(*arguments),
        #[cfg(feature = "client")]
        Command::Connect(arguments) => connect::run(*arguments),
        #[cfg(feature = "server")]
        Command::Keeper(arguments) => keeper::run(arguments),
        #[cfg(feature = "client")]
        Command::Ticket(arguments) => ticket::run(arguments),
        #[cfg(feature = "files")]
        Command::Keygen(arguments) => keygen::run(arguments),
        #[cfg(feature = "files")]
        Command::Recipient(arguments) => recipient::run(arguments),
        #[cfg(feature = "files")]
        Command::Encrypt(arguments) => encrypt::run(arguments),
        #[cfg(feature = "files")]
        Command::Decrypt(arguments) => decrypt::run(arguments),
        #[cfg(feature = "files")]
        Command::Forget(arguments) => forget::run(arguments),
        #[cfg(feature = "files")]
        Command::Backup(arguments) => backup::run(arguments),
        #[cfg(feature = "files")]
        Command::Restore(arguments) => restore::run(arguments),
        #[cfg(feature = "files")]
        Command::Passphrase(arguments) => passphrase::run(arguments),
        #[cfg(feature = "authority")]
        Command::Authority(command) => authority::run(command),
        #[cfg(feature = "files")]
        Command::Sign(arguments) => sign::run(arguments),
        #[cfg(feature = "files")]
        Command::Verify(arguments) => verify::run(arguments),
        #[cfg(feature = "files")]
        Command::Group(command) => group::run(command),
        Command::Inspect(arguments) => inspect::run(arguments),
        #[cfg(feature = "lab")]
        Command::Plan(command) => plan::run(command),
        #[cfg(feature = "lab")]
        Command::Bench(arguments) => bench::run(arguments),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "keyfade", &mut script);
            io::stdout().write_all(&script).map_err(Failure::output)
        }
        Command::Man { output: Some(directory) } => {
            let write = || clap_mangen::generate_to(Arguments::command(), &directory);
            let written = std::fs::create_dir_all(&directory).and_then(|()| write());
            Ok(written.map_err(keyfade_vault::Error::io("write to", &directory))?)
        }
        Command::Man { output: None } => {
            let page = clap_mangen::Man::new(Arguments::command());
            page.render(&mut io::stdout()).map_err(Failure::output)
        }
    }
}
