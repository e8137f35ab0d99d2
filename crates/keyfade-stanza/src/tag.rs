//! The spelling of tags.

use std::collections::BTreeSet;

use caseless::Caseless;
use keyfade_core::spelling;
use unicode_normalization::UnicodeNormalization;

use crate::error::Error;

/// The canonical spelling of a tag. Without it, forgetting one spelling would leave files with
/// another readable.
pub(crate) fn fold(text: &str) -> Result<String, Error> {
    let folded = spelling::fold(text);
    if folded.is_empty() { Err(Error::EmptyTag) } else { Ok(folded) }
}

/// Every spelling under which a file may carry this tag. The second is the one that keyfade 0.1 wrote,
/// which keeps inner spacing, invisible characters and compatibility forms.
pub(crate) fn spellings(text: &str) -> Result<BTreeSet<String>, Error> {
    let narrow: String = text.trim().nfd().default_case_fold().nfc().collect();
    match fold(text) {
        Err(error) if narrow.is_empty() => Err(error),
        folded => Ok(folded.into_iter().chain([narrow]).collect()),
    }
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
            assert_eq!(fold(typed).unwrap(), "m\u{fc}ller strasse");
        }
        assert_eq!(fold("ΟΔΟΣ").unwrap(), fold("οδος").unwrap());
        assert!(fold(" \t").is_err());
    }
}
