//! Rules about inputs that hold for every subcommand, applied to its path arguments.
//!
//! `-` means standard input, only one input can be that, and no output may be one of the inputs.

use std::any::TypeId;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Arg, ArgMatches, Command};
use keyfade_vault::files::{self, STDIN};

use crate::failure::Failure;
use crate::terminal;

/// The ids that every subcommand gives to its `-o`, and to the operand that defaults to standard input.
const OUTPUT: &str = "output";
const MAIN_INPUT: &str = "input";

/// Makes `-` mean standard input in every path argument but the output.
pub(crate) fn with_dash_as_stdin(command: Command) -> Command {
    let parser = PathBufValueParser::new()
        .map(|path| if path == Path::new("-") { STDIN.into() } else { path });
    command
        .mut_args(|arg| if is_input(&arg) { arg.value_parser(parser.clone()) } else { arg })
        .mut_subcommands(with_dash_as_stdin)
}

/// Checks the subcommand that `matches` chose, before it reads or writes anything.
pub(crate) fn check_arguments(command: &Command, matches: &ArgMatches) -> Result<(), Failure> {
    if let Some((name, matches)) = matches.subcommand() {
        return command.find_subcommand(name).map_or(Ok(()), |it| check_arguments(it, matches));
    }
    let paths = |id: &str| matches.try_get_many::<PathBuf>(id).ok().flatten().into_iter().flatten();
    let mut inputs: Vec<&Path> = Vec::new();
    for id in command.get_arguments().filter(|arg| is_input(arg)).map(|arg| arg.get_id().as_str()) {
        inputs.extend(paths(id).map(PathBuf::as_path));
        if id == MAIN_INPUT && paths(id).next().is_none() {
            inputs.push(STDIN.as_ref());
        }
    }
    if command.get_name() == "connect" && !matches.contains_id("listen") {
        inputs.push(STDIN.as_ref());
    }
    check(&inputs, paths(OUTPUT).next().map(PathBuf::as_path))
}

/// Fails if standard input is needed twice, or if an output is one of `inputs` or inside such a key.
pub(crate) fn check(inputs: &[&Path], output: Option<&Path>) -> Result<(), Failure> {
    let is_stdin = |path: &Path| [STDIN, "/dev/stdin"].map(Path::new).contains(&path);
    if inputs.iter().filter(|path| is_stdin(path)).count() > 1 {
        return Err(Failure::usage(
            "standard input can be read only once; name a file for all inputs but one",
        ));
    }
    let output = output.filter(|path| *path != Path::new("-"));
    check_overwrites(inputs, output)?;
    let directory = output.and_then(|path| files::parent(path).canonicalize().ok());
    let is_its_key = |input: &&&Path| {
        input.join("identity.txt").exists()
            && input.join("key").exists()
            && input.canonicalize().ok() == directory
    };
    if let Some(key) = inputs.iter().find(is_its_key) {
        return Err(Failure::usage(format_args!("the output must not go inside the key {key:?}")));
    }
    Ok(())
}

fn check_overwrites(inputs: &[&Path], output: Option<&Path>) -> Result<(), Failure> {
    let stdout = io::stdout().as_fd().try_clone_to_owned().and_then(|it| File::from(it).metadata());
    let named = output.map(fs::metadata);
    let outputs: Vec<_> =
        [stdout].into_iter().chain(named).flatten().filter(Metadata::is_file).collect();
    if outputs.is_empty() {
        return Ok(());
    }
    let is_output = |path: &PathBuf| {
        fs::metadata(path).is_ok_and(|input| outputs.iter().any(|it| files::is_same(it, &input)))
    };
    let files = inputs.iter().flat_map(|path| files_read_at(path));
    let Some(path) = files.chain(terminal::passphrase_file()).find(is_output) else {
        return Ok(());
    };
    // A key is refused as a key, whether or not it is an input too.
    #[cfg(feature = "files")]
    output.map(keyfade_file::Output::shared).transpose()?;
    Err(Failure::usage(format_args!(
        "the output would replace or extend the input {path:?}, and inputs are never overwritten; \
         name another file"
    )))
}

fn is_input(arg: &Arg) -> bool {
    arg.get_value_parser().type_id() == TypeId::of::<PathBuf>() && arg.get_id() != OUTPUT
}

/// The file itself, or the keys and records in a directory. A log may share a directory with those.
fn files_read_at(path: &Path) -> Vec<PathBuf> {
    const KEY_DIRECTORY: [&str; 9] = [
        "key",
        "anchor",
        "anchor-path",
        "journal.txt",
        "backups",
        "register",
        "register.sqlite",
        "serial",
        "group.pub",
    ];
    match path.is_dir() {
        true => KEY_DIRECTORY.map(|name| path.join(name)).into(),
        false => vec![path.to_owned()],
    }
}
