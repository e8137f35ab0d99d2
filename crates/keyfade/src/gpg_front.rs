//! The calls that `pass` makes to gpg, answered with keyfade where they concern its keys or files.
//! Every other call goes to the real gpg, so a store can hold both kinds and move between them.
//!
//! Nothing here punctures: `pass edit` decrypts twice, and `pass rm` never calls gpg.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use keyfade_file::{Afterwards, Encrypted, Key, Keys, Recipients};
use keyfade_vault::files::STDIN;

use crate::failure::Failure;
use crate::report::print_line;
use crate::{input_guard, process, streams, terminal};

/// Key directories or identities files, separated like PATH.
const IDENTITY: &str = "KEYFADE_IDENTITY";
/// The programs named gpg that turned out to be this one, through a link or a script.
const TRIED: &str = "KEYFADE_GPG_TRIED";
/// gpg's options that take their value as the next argument, among those that reach us.
const WITH_VALUE: [&str; 9] = [
    "--compress-algo",
    "--default-key",
    "--homedir",
    "--keyid-format",
    "--local-user",
    "--pinentry-mode",
    "--status-fd",
    "--trust-model",
    "-u",
];

#[derive(Default)]
struct Call {
    flags: Vec<String>,
    recipients: Vec<String>,
    output: Option<PathBuf>,
    operands: Vec<PathBuf>,
}

pub(crate) fn run() -> Result<(), Failure> {
    process::start(Default::default(), false);
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let call = Call::parse(&arguments);
    let is_age = |id: &str| id.trim().to_ascii_lowercase().starts_with("age1");
    let ids = || call.operands.iter().map(|id| id.to_string_lossy());
    let file = call.operands.first().map(PathBuf::as_path);

    if call.has(&["-e", "--encrypt"]) && call.recipients.iter().any(|id| is_age(id)) {
        input_guard::check(&[file.unwrap_or(STDIN.as_ref())], call.output.as_deref())?;
        encrypt(&call, file)
    } else if call.has(&["-d", "--decrypt"]) && file.is_some_and(is_age_file) {
        if call.has(&["--list-only"]) {
            // `pass cp`, `mv` and `init` encrypt a file again unless this id is the recipient's. It
            // never is: a plain copy would share its header, and be forgotten, with the original.
            eprintln!("gpg: public key is 0000000000000000");
            return Ok(());
        }
        input_guard::check(file.as_slice(), call.output.as_deref())?;
        decrypt(&call, Encrypted::new(streams::input(file)?)?)
    } else if call.has(&["--list-keys"]) && ids().any(|id| is_age(&id)) {
        print_line("sub:u:0:0:FFFFFFFFFFFFFFFF:::::::e:")
    } else {
        let tried: Vec<_> =
            std::env::split_paths(&std::env::var_os(TRIED).unwrap_or_default()).collect();
        match next_gpg(&tried) {
            Some(gpg) => {
                let tried =
                    std::env::join_paths(tried.iter().chain([&gpg])).map_err(Failure::other)?;
                let cause = Command::new(gpg).args(arguments).env(TRIED, tried).exec();
                Err(Failure::other(format_args!("cannot run gpg: {cause}")))
            }
            // `pass` asks only for gpg's groups of recipients, and without gpg there are none.
            None if call.has(&["--list-config"]) => Ok(()),
            None => Err(Failure::other(
                "that is not a call about keyfade keys or files, and gpg is not on PATH",
            )),
        }
    }
}

impl Call {
    fn parse(arguments: &[OsString]) -> Self {
        let (mut call, mut rest) = (Self::default(), arguments.iter());
        while let Some(argument) = rest.next() {
            let text = argument.to_string_lossy();
            match &*text {
                "--" => call.operands.extend(rest.by_ref().map(PathBuf::from)),
                "-r" | "--recipient" => {
                    call.recipients.extend(rest.next().map(|id| id.to_string_lossy().into()))
                }
                "-o" | "--output" => call.output = rest.next().map(PathBuf::from),
                option if WITH_VALUE.contains(&option) => drop(rest.next()),
                flag if flag.starts_with('-') && flag != "-" => call.flags.push(flag.into()),
                _ => call.operands.push(argument.into()),
            }
        }
        call
    }

    fn has(&self, spellings: &[&str]) -> bool {
        self.flags.iter().any(|flag| spellings.contains(&&**flag))
    }
}

fn encrypt(call: &Call, file: Option<&Path>) -> Result<(), Failure> {
    let mut recipients = Recipients::default();
    call.recipients.iter().try_for_each(|id| recipients.add(id))?;
    let without_prompt = |path| Key::peek(path, &mut terminal::passphrase_from_file);
    let at_hand = identities().into_iter().flatten().flat_map(without_prompt);
    at_hand.for_each(|key| recipients.check_with(key));
    recipients.set_armor(call.has(&["-a", "--armor"]));
    let mut output = streams::output(call.output.as_deref(), false)?;
    recipients.encrypt(SystemTime::now(), streams::input(file)?, &mut output)?;
    Ok(output.finish(true)?)
}

fn decrypt(call: &Call, file: Encrypted<impl std::io::Read>) -> Result<(), Failure> {
    let unset = || Failure::usage(format_args!("set {IDENTITY} to your key's directory"));
    let (paths, now) = (identities().ok_or_else(unset)?, SystemTime::now());
    let mut output = streams::output(call.output.as_deref(), true)?;
    Keys::open_for(&file, Afterwards::Keep, &paths, now, &mut terminal::ask_passphrase)?
        .read(file, &mut output)?;
    Ok(output.finish(false)?)
}

fn identities() -> Option<Vec<PathBuf>> {
    Some(std::env::split_paths(&std::env::var_os(IDENTITY)?).collect())
}

/// A pipe is left unread for gpg, which could not be given its start back.
fn is_age_file(path: &Path) -> bool {
    if !path.is_file() {
        return false;
    }
    let mut start = [0; 14];
    let read = std::fs::File::open(path)
        .and_then(|mut file| std::io::Read::read_exact(&mut file, &mut start));
    read.is_ok() && [b"age-encryption", b"-----BEGIN AGE"].contains(&&start)
}

fn next_gpg(tried: &[PathBuf]) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    let mut candidates = std::env::split_paths(&path).map(|directory| directory.join("gpg"));
    candidates.find(|gpg| gpg.is_file() && !tried.contains(gpg))
}
