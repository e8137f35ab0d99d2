//! The `keyfade` command: arguments and messages. The work happens in the library crates.

mod commands;
mod failure;
mod process;
mod report;
mod units;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::commands::{bench, connect, demo, inspect, plan, serve, ticket};
use crate::failure::Failure;

/// Public-key encryption where you decide who can decrypt, and until when
#[derive(Parser)]
#[command(name = "keyfade", version, after_help = failure::EXIT_CODES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Also log every connection and epoch
    #[arg(short, long, global = true, conflicts_with = "quiet")]
    verbose: bool,
    /// Log only warnings and errors
    #[arg(short, long, global = true)]
    quiet: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Send a file in a first flight on loopback, then replay it and steal the key
    Try(demo::Arguments),
    /// End TLS in front of a TCP service, taking data from first flights
    Serve(serve::Arguments),
    /// Connect standard input and output, or a local port, to a server
    Connect(connect::Arguments),
    /// Write a one-use PSK with which `openssl s_client` can send early data
    Ticket(ticket::Arguments),
    /// Describe a public key or a state directory
    Inspect(inspect::Arguments),
    /// Work out sizes and costs before you deploy
    #[command(subcommand)]
    Plan(plan::Command),
    /// Measure this machine
    Bench(bench::Arguments),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    Man,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    process::start_logging(arguments.verbose, arguments.quiet);
    keyfade_net::wipe_openssl_memory();
    match run(arguments.command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => failure.report(),
    }
}

fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Try(arguments) => demo::run(arguments),
        Command::Serve(arguments) => serve::run(arguments),
        Command::Connect(arguments) => connect::run(arguments),
        Command::Ticket(arguments) => ticket::run(arguments),
        Command::Inspect(arguments) => inspect::run(arguments),
        Command::Plan(command) => plan::run(command),
        Command::Bench(arguments) => bench::run(arguments),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "keyfade", &mut script);
            io::stdout().write_all(&script).map_err(Failure::output)
        }
        Command::Man => {
            let page = clap_mangen::Man::new(Arguments::command());
            page.render(&mut io::stdout()).map_err(Failure::output)
        }
    }
}
