//! Questions for the user. They go through the terminal, never standard input, which holds data.

use std::fs::OpenOptions;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use zeroize::Zeroizing;

use crate::failure::Failure;

const PASSPHRASE_FILE: &str = "KEYFADE_PASSPHRASE_FILE";
const NEW_PASSPHRASE_FILE: &str = "KEYFADE_NEW_PASSPHRASE_FILE";

pub(crate) fn passphrase_file() -> Option<PathBuf> {
    path_in(PASSPHRASE_FILE)
}

fn path_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
}

pub(crate) fn ask_passphrase(prompt: &str) -> io::Result<String> {
    match passphrase_file() {
        Some(_) => passphrase_from_file(prompt),
        None => ask_on_terminal(prompt, PASSPHRASE_FILE),
    }
}

fn ask_on_terminal(prompt: &str, variable: &str) -> io::Result<String> {
    rpassword::prompt_password(format!("{prompt}: ")).map_err(|cause| {
        io::Error::other(format!(
            "cannot ask on a terminal ({cause}); put it in a file and set {variable}"
        ))
    })
}

pub(crate) fn passphrase_from_file(_prompt: &str) -> io::Result<String> {
    let path = passphrase_file().ok_or(io::ErrorKind::NotFound)?;
    // A pipe can be read only once, and several keys may ask.
    static READ: OnceLock<Zeroizing<String>> = OnceLock::new();
    if let Some(passphrase) = READ.get() {
        return Ok(passphrase.to_string());
    }
    first_line(&path).inspect(|passphrase| drop(READ.set(passphrase.clone().into())))
}

/// A secret that is kept in a file.
pub(crate) fn first_line(path: &Path) -> io::Result<String> {
    let file = keyfade_vault::files::read(path, 1 << 16).map_err(io::Error::other)?;
    let text = str::from_utf8(&file)
        .map_err(|_| io::Error::other(format!("{path:?} is not UTF-8 text")))?;
    Ok(keyfade_core::text::passphrase_line(text).into())
}

/// The passphrase of a new key or file.
pub(crate) fn choose_passphrase() -> Result<String, Failure> {
    choose(PASSPHRASE_FILE)
}

/// The passphrase that replaces a key's present one.
pub(crate) fn choose_next_passphrase() -> Result<String, Failure> {
    choose(NEW_PASSPHRASE_FILE)
}

/// On a terminal it asks twice, since a mistyped passphrase would lose everything.
fn choose(variable: &str) -> Result<String, Failure> {
    let ask = |prompt| {
        let typed = match path_in(variable) {
            Some(_) if variable == PASSPHRASE_FILE => passphrase_from_file(prompt),
            Some(path) => first_line(&path),
            None => ask_on_terminal(prompt, variable),
        };
        typed.map_err(|cause| Failure::other(format_args!("no passphrase: {cause}")))
    };
    let passphrase = ask("New passphrase")?;
    if passphrase.is_empty() {
        return Err(Failure::usage("the passphrase must not be empty"));
    }
    if path_in(variable).is_none() && passphrase != *Zeroizing::new(ask("The same again")?) {
        return Err(Failure::usage("the two passphrases differ"));
    }
    Ok(passphrase)
}

/// Says what is about to happen, and fails unless the user agrees or has said `--yes`.
pub(crate) fn confirm(consequence: &str, yes: bool) -> Result<(), Failure> {
    if yes {
        tracing::info!("{consequence}");
        return Ok(());
    }
    let ask = || {
        let mut terminal = OpenOptions::new().read(true).write(true).open("/dev/tty")?;
        write!(terminal, "keyfade: {consequence}\nGo on? [y/N] ")?;
        let mut answer = String::new();
        BufReader::new(terminal).read_line(&mut answer).map(|_| answer.trim().to_lowercase())
    };
    match ask().as_deref() {
        Ok("y" | "yes") => Ok(()),
        Ok(_) => Err(Failure::other("nothing has changed")),
        Err(_) => Err(Failure::usage(format_args!(
            "{consequence}; there is no terminal to ask on, so add --yes"
        ))),
    }
}
