//! Vouching for a recipient with an existing OpenPGP key, through the `gpg` program.
//!
//! A signed recipient is its line followed by a detached signature of that line. The signature
//! carries a purpose, so that nothing else that its owner ever signed can stand in for it.

use std::ffi::OsStr;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Output};
use std::time::Duration;

use keyfade_vault::files;
use tempfile::NamedTempFile;

use crate::encrypt::Recipients;
use crate::error::Error;
use crate::recipient::Recipient;
use crate::typed_text;

const PURPOSE_NAME: &str = "purpose@keyfade.invalid";
const PURPOSE: &str = "recipient-v1";

/// Returns the text of a signed recipient. `signer` is anything that gpg takes for a key.
pub fn sign(recipient: &Recipient, signer: &str, valid_for: Duration) -> Result<String, Error> {
    if valid_for.as_secs() == 0 {
        return Err(Error::usage("a signature must be valid for at least a second"));
    }
    let line = format!("{recipient}\n");
    let data = scratch_file(line.as_bytes())?;
    let options = [
        format!("--local-user={signer}"),
        format!("--sig-notation={PURPOSE_NAME}={PURPOSE}"),
        format!("--default-sig-expire=seconds={}", valid_for.as_secs()),
    ];
    let signed = gpg(
        options.iter().map(|option| &**option).chain(["--armor", "--output=-", "--detach-sign"]),
        &[data.path()],
    )?;
    if !signed.status.success() {
        let said = String::from_utf8_lossy(&signed.stderr);
        return Err(Error::local(format_args!("gpg could not sign: {:?}", said.trim())));
    }
    Ok(line + &String::from_utf8_lossy(&signed.stdout))
}

/// Reads a signed recipient, if the key with this full `fingerprint` signed it as one.
///
/// That key must be in gpg's keyring. gpg's own idea of trust plays no part.
pub fn verify(path: impl AsRef<Path>, fingerprint: &str) -> Result<Recipient, Error> {
    let fingerprint =
        fingerprint.trim().trim_start_matches("0x").replace(' ', "").to_ascii_uppercase();
    if ![40, 64].contains(&fingerprint.len())
        || !fingerprint.bytes().all(|digit| digit.is_ascii_hexdigit())
    {
        return Err(Error::usage(
            "name the signer by its full fingerprint, as `gpg --fingerprint` shows it",
        ));
    }
    let path = path.as_ref();
    let file = files::read(path, typed_text::MAX_FILE_LEN)?;
    let check = || {
        let (text, signature) = typed_text::split_signatures(&file);
        let mut listed = Recipients::default();
        listed.add_text(&text)?;
        let ([recipient], false) = (listed.keyfade_recipients(), signature.is_empty()) else {
            return Err(Error::damaged("it is not one keyfade recipient followed by a signature"));
        };
        let (data, signature) =
            (scratch_file(format!("{recipient}\n").as_bytes())?, scratch_file(&signature)?);
        let options = ["--batch", "--no-auto-key-retrieve", "--status-fd=1", "--verify"];
        let verified = gpg(options, &[signature.path(), data.path()])?;
        check_status(&String::from_utf8_lossy(&verified.stdout), &fingerprint)
            .map_err(Error::damaged)?;
        Ok(recipient.clone())
    };
    check().map_err(|error| error.in_file(path))
}

/// gpg exits with 0 for any known signer and any purpose, so its status lines decide.
fn check_status(status: &str, fingerprint: &str) -> Result<(), &'static str> {
    // Only LF ends a status line. Splitting at CR too could let a user ID pose as a line.
    let lines: Vec<Vec<&str>> = status
        .lines()
        .filter_map(|line| Some(line.strip_prefix("[GNUPG:] ")?.split(' ').collect()))
        .collect();
    let named = |keyword| lines.iter().filter(move |words| words[0] == keyword);
    let has = |keyword| named(keyword).next().is_some();
    let purpose = [vec!["NOTATION_NAME", PURPOSE_NAME], vec!["NOTATION_DATA", PURPOSE]];
    let notations: Vec<_> = lines
        .iter()
        .filter(|words| ["NOTATION_NAME", "NOTATION_DATA"].contains(&words[0]))
        .cloned()
        .collect();

    if has("NO_PUBKEY") {
        Err("its signer's key is not in gpg's keyring; import it")
    } else if has("EXPSIG") {
        Err("its signature has expired; ask for a new one")
    } else if has("EXPKEYSIG") || has("REVKEYSIG") {
        Err("its signer's key has expired or is revoked")
    // With two signatures, one could supply the signer and the other the purpose.
    } else if named("NEWSIG").count() != 1 || !has("GOODSIG") {
        Err("its signature is not valid")
    // The signing subkey comes first, and its primary key tenth.
    } else if !named("VALIDSIG")
        .any(|words| [words.get(1), words.get(10)].contains(&Some(&fingerprint)))
    {
        Err("it is signed by another key")
    } else if !notations.windows(2).any(|pair| pair == purpose) {
        Err("its signature was not made for a keyfade recipient")
    } else {
        Ok(())
    }
}

fn gpg(
    options: impl IntoIterator<Item = impl AsRef<OsStr>>,
    files: &[&Path],
) -> Result<Output, Error> {
    let output = Command::new("gpg").args(options).arg("--").args(files).output();
    output.map_err(|cause| Error::local(format_args!("cannot run gpg: {cause}")).caused_by(cause))
}

fn scratch_file(contents: &[u8]) -> Result<NamedTempFile, Error> {
    let written = NamedTempFile::new().and_then(|mut file| file.write_all(contents).map(|()| file));
    written.map_err(|cause| {
        Error::local(format_args!("cannot write a temporary file for gpg: {cause}"))
            .caused_by(cause)
    })
}
