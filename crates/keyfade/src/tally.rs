//! Results for many files: a line for each, and a count of each kind.

use std::collections::BTreeMap;
use std::path::Path;

use keyfade_file::{Error, ErrorKind};
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::report::{print_line, printable};

#[derive(Default)]
pub(crate) struct Tally {
    is_json: bool,
    counts: BTreeMap<&'static str, usize>,
}

impl Tally {
    pub(crate) fn new(is_json: bool) -> Self {
        Self { is_json, ..Self::default() }
    }

    /// Prints one file's line. `fields` is a JSON object that says the same as `detail`.
    pub(crate) fn print(
        &mut self,
        path: &Path,
        status: &'static str,
        detail: &str,
        mut fields: Value,
    ) -> Result<(), Failure> {
        *self.counts.entry(status).or_default() += 1;
        if self.is_json {
            (fields["file"], fields["status"]) = (json!(path.to_string_lossy()), json!(status));
            return print_line(fields);
        }
        print_line(format_args!("{status:<12}{}{detail}", printable(path)))
    }

    pub(crate) fn summary(&self) -> String {
        let total = crate::units::count(self.counts.values().sum(), "file");
        let parts = self.counts.iter().map(|(status, count)| format!("{count} {status}"));
        let parts = Vec::from_iter(parts).join(", ");
        if parts.is_empty() { total } else { format!("{total}: {parts}") }
    }
}

/// The word for a file that a key did not open.
pub(crate) fn status_of(error: &Error) -> &'static str {
    match error.kind() {
        ErrorKind::Forgotten => "forgotten",
        ErrorKind::Expired => "expired",
        ErrorKind::Replaced => "replaced",
        ErrorKind::NotForKey => "not-for-key",
        ErrorKind::Damaged => "damaged",
        _ => "failed",
    }
}
