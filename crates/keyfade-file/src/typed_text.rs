//! Text as people type and save it.

use std::collections::BTreeSet;

use caseless::Caseless;
use keyfade_core::{DecodeError, spelling, text};
use unicode_normalization::UnicodeNormalization;
use zeroize::Zeroizing;

use crate::Error;

/// The longest recipients file.
pub(crate) const MAX_FILE_LEN: usize = 16 << 20;

/// One spelling for each tag, since a missed spelling would leave files readable.
pub(crate) fn tag(text: &str) -> Result<String, Error> {
    let folded = spelling::fold(text);
    if folded.is_empty() { Err(Error::usage("a tag must not be empty")) } else { Ok(folded) }
}

/// Every name under which a file may carry this tag. The second is the one that keyfade 0.1 wrote,
/// which keeps inner spacing, invisible characters and compatibility forms.
pub(crate) fn tag_names(text: &str) -> Result<BTreeSet<String>, Error> {
    let narrow: String = text.trim().nfd().default_case_fold().nfc().collect();
    match tag(text) {
        Err(error) if narrow.is_empty() => Err(error),
        folded => Ok(folded.into_iter().chain([narrow]).collect()),
    }
}

/// Keyboards differ in how they compose accents.
pub fn passphrase(typed: String) -> String {
    let typed = Zeroizing::new(typed);
    let mut composed = String::with_capacity(3 * typed.len());
    composed.extend(typed.nfc());
    composed
}

/// A file's lines, numbered from 1, without blank ones, `#` comments or surrounding space.
pub(crate) fn lines(file: &[u8]) -> Result<Vec<(usize, Zeroizing<String>)>, Error> {
    if text::is_utf16(file) {
        return Err(Error::damaged(DecodeError::Utf16));
    }
    let text = Zeroizing::new(String::from_utf8_lossy(file).into_owned());
    let numbered = (1..).zip(text.lines().flat_map(|line| line.split('\r')));
    let content = numbered.map(|(number, line)| {
        (number, line.split('#').next().unwrap_or_default().trim_start_matches('\u{feff}').trim())
    });
    Ok(content
        .filter(|(_, line)| !line.is_empty())
        .map(|(number, line)| (number, line.to_owned().into()))
        .collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Files already carry hashes of these, so the rule can never change.
    #[test]
    fn tag_spellings_are_frozen() {
        for typed in [
            "Müller Straße",
            " MU\u{308}LLER STRASSE\r\n",
            "müller strasse\u{a0}",
            "Mül\u{ad}ler  \u{200e}\tStraße",
            "Ｍüller\u{a0}Straße\u{7f}",
        ] {
            assert_eq!(tag(typed).unwrap(), "m\u{fc}ller strasse");
        }
        assert_eq!(tag("ΟΔΟΣ").unwrap(), tag("οδος").unwrap());
        assert!(tag(" \t").is_err());
    }
}
