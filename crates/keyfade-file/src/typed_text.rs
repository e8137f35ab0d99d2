//! Text as people type and save it.

use std::io;
use std::time::SystemTime;

use keyfade_core::typed;
pub(crate) use keyfade_core::typed::split_signatures;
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

pub(crate) fn lines(file: &[u8]) -> Result<Vec<(usize, Zeroizing<String>)>, Error> {
    typed::lines(file).map_err(undecodable)
}

pub(crate) fn timestamp(time: SystemTime) -> String {
    format!("{:.0}", jiff::Timestamp::try_from(time).unwrap_or(jiff::Timestamp::MAX))
}
