//! Text as people type and save it.

use std::io;

use keyfade_core::{DecodeError, text};
use unicode_normalization::UnicodeNormalization;
use zeroize::Zeroizing;

use crate::error::{Error, undecodable};

/// The longest recipients file.
pub(crate) const MAX_FILE_LEN: usize = 16 << 20;

/// Asks the user for a passphrase, given a prompt.
pub type AskPassphrase<'a> = &'a mut dyn FnMut(&str) -> io::Result<String>;

/// A passphrase in Unicode form NFC, as keyfade uses it. Keyboards differ in how they compose accents.
pub fn normalise_passphrase(typed: String) -> String {
    let typed = Zeroizing::new(typed);
    let mut composed = String::with_capacity(3 * typed.len());
    composed.extend(typed.nfc());
    composed
}

/// A file's lines, numbered from 1, without blank ones, `#` comments or surrounding space.
pub(crate) fn lines(file: &[u8]) -> Result<Vec<(usize, Zeroizing<String>)>, Error> {
    if text::is_utf16(file) {
        return Err(undecodable(DecodeError::Utf16));
    }
    let text = Zeroizing::new(String::from_utf8_lossy(file).into_owned());
    let numbered = (1..).zip(text::lines(&text));
    let content =
        numbered.map(|(number, line)| (number, line.split('#').next().unwrap_or_default().trim()));
    Ok(content
        .filter(|(_, line)| !line.is_empty())
        .map(|(number, line)| (number, line.to_owned().into()))
        .collect())
}

/// Splits a file into its text and its OpenPGP signatures. Blank lines take the signatures' place in
/// the text, so that line numbers stay right.
pub(crate) fn split_signatures(file: &[u8]) -> (Vec<u8>, Vec<u8>) {
    let (mut text, mut signatures, mut inside) = (Vec::new(), Vec::new(), false);
    for line in text::byte_lines(file) {
        inside |= line.trim_ascii() == b"-----BEGIN PGP SIGNATURE-----";
        if inside { &mut signatures } else { &mut text }.extend(line.iter().chain(b"\n"));
        text.extend(inside.then_some(b'\n'));
        inside &= line.trim_ascii() != b"-----END PGP SIGNATURE-----";
    }
    // A signature without an end might hide recipients, so the whole file then counts as text.
    if inside { (file.to_vec(), Vec::new()) } else { (text, signatures) }
}
