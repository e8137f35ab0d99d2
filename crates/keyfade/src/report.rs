//! Results on standard output, for people or as JSON.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;

use serde_json::{Map, Value};

use crate::failure::Failure;

/// Labelled lines, each with the JSON fields that say the same.
#[derive(Default)]
pub(crate) struct Report {
    lines: Vec<String>,
    fields: Map<String, Value>,
}

impl Report {
    /// `fields` is a JSON object.
    pub(crate) fn add(&mut self, label: &str, text: impl Display, fields: Value) {
        self.lines.push(format!("{:<20}{text}", format!("{label}:")));
        self.fields.extend(fields.as_object().cloned().unwrap_or_default());
    }

    pub(crate) fn print(self, json: bool) -> Result<(), Failure> {
        if json {
            print_line(Value::Object(self.fields))
        } else {
            print_line(self.lines.join("\n"))
        }
    }
}

/// Unlike `println!`, this does not panic on a closed pipe.
pub(crate) fn print_line(line: impl Display) -> Result<(), Failure> {
    writeln!(io::stdout(), "{line}").map_err(Failure::output)
}

/// A path on one line, with nothing in it that a terminal would act on.
pub(crate) fn printable(path: &Path) -> String {
    path.to_string_lossy().replace(char::is_control, "?")
}
