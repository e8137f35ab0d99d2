//! Lists of members, as people type them or save them from a spreadsheet.
//!
//! A list decides who may decrypt, so whatever could be read in two ways is refused.
//!
//! ```
//! use keyfade_file::Remedy;
//! use keyfade_file::list::List;
//!
//! # let scratch = tempfile::tempdir()?;
//! # let path = scratch.path().join("staff.csv");
//! std::fs::write(&path, "User ID,Email,Status\n1,al@x.org,active\n2,bo@x.org,gone\n")?;
//! let list = List::open(&path)?;
//! assert_eq!(list.identities().unwrap_err().remedy(), Some(Remedy::NameColumn));
//!
//! let active = list.column("email").rows_where("status", "active").identities()?;
//! assert_eq!(active, ["al@x.org".parse()?]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod changes;
mod columns;
pub(crate) mod entry;
mod filter;
mod headings;
pub(crate) mod kind;
mod layout;
pub(crate) mod removals;
mod rows;
#[cfg(test)]
mod tests;

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use keyfade_core::{DecodeError, text};
use keyfade_identity::Identity;
use keyfade_vault::files;

pub use self::changes::{Changes, Membership};
pub use self::entry::refuse_run_together;
use self::filter::Filter;
use self::kind::{Kind, Purpose};
use self::layout::{Layout, Top};
use crate::error::{Error, undecodable};

const MAX_FILE_LEN: usize = 128 << 20;
const MAX_LINE_LEN: usize = 1 << 16;
/// How xlsx and ods (zip), xls (a compound file), and their XML and HTML forms begin.
const WORKBOOKS: [&[u8]; 4] = [b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"<?xml", b"<html"];

/// A file with one member to a line or a table of them, and which part of it to read.
#[derive(Clone)]
pub struct List {
    path: PathBuf,
    /// Every line ends in `\n` alone.
    text: String,
    /// Whether the file's last line had no end of its own.
    ends_abruptly: bool,
    column: Option<String>,
    conditions: Vec<(String, String)>,
    allows_unknown: bool,
}

/// One row's member.
pub(crate) struct Entry<'a> {
    pub(crate) line: usize,
    pub(crate) text: &'a str,
    /// Whether the row meets the list's conditions. If not, its entry has not been checked.
    pub(crate) is_selected: bool,
}

impl List {
    /// Reads the file, which may be a pipe. It is UTF-8 text of up to 128 MiB.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        Self::from_bytes(path, &files::read(path, MAX_FILE_LEN)?)
            .map_err(|error| error.in_file(path))
    }

    /// Reads the column with this heading, ignoring case and spacing.
    pub fn column(self, heading: impl Into<String>) -> Self {
        Self { column: Some(heading.into()), ..self }
    }

    /// Reads only the rows with this value under this heading. A row must meet the conditions on all
    /// headings, and may have any of the values given for one. A value that no row has is an error.
    pub fn rows_where(mut self, heading: impl Into<String>, value: impl Into<String>) -> Self {
        self.conditions.push((heading.into(), value.into()));
        self
    }

    /// Lets a list of exceptions or revocations be empty, or have entries that match nobody.
    pub fn allow_unknown(self, is_allowed: bool) -> Self {
        Self { allows_unknown: is_allowed, ..self }
    }

    /// Whether the list has more than one column.
    pub fn is_table(&self) -> bool {
        Top::of(&self.text, None).widest().is_some_and(|row| row.filled() > 1)
    }

    /// Whether a column has this heading, ignoring case and spacing.
    pub fn has_column(&self, heading: &str) -> bool {
        Top::of(&self.text, Some(heading)).heading().is_some()
    }

    /// The headings that are usual for a column of members, such as `Email` or `User ID`.
    pub fn member_headings(&self) -> Vec<String> {
        let top = Top::of(&self.text, None);
        let cells = top.heading().into_iter().flat_map(|row| &row.cells);
        cells.filter(|cell| headings::identifies(cell)).cloned().collect()
    }

    /// The identities, each once, in order. A list of nobody is an error.
    pub fn identities(&self) -> Result<Vec<Identity>, Error> {
        let mut found = Vec::new();
        self.read(Kind::Names, Purpose::Admit, |entry| match entry.is_selected {
            true => entry.text.parse().map(|identity| found.push((start_of(&identity), identity))),
            false => Ok(()),
        })?;
        if found.is_empty() {
            return Err(self.lists_nobody());
        }
        found.sort_unstable();
        found.dedup();
        Ok(found.into_iter().map(|(_, identity)| identity).collect())
    }

    /// Gives each entry to `take`, and returns the lines that were skipped on a guess that they are a
    /// title or a heading. A failure names the file and the line.
    pub(crate) fn read<E: Display>(
        &self,
        kind: Kind,
        purpose: Purpose,
        mut take: impl FnMut(Entry<'_>) -> Result<(), E>,
    ) -> Result<Vec<(usize, String)>, Error> {
        let mut read = || {
            let (column, condition) = (self.column.as_deref(), self.conditions.first());
            let named = column.or(condition.map(|(heading, _)| heading.as_str()));
            let layout = Layout::of(&self.text, named, column, kind, purpose)?;
            let mut filter = Filter::new(&self.conditions, layout.heading.as_ref())?;
            for row in layout.body(&self.text) {
                let row = row?;
                let at = |problem: &dyn Display| Error::at_line(row.line, problem);
                let is_selected = filter.selects(&row);
                let text = match entry::in_row(&row, &layout) {
                    Ok(text) => text,
                    // The cells of a row that is too wide may have moved, so its conditions mean nothing.
                    Err(_) if !is_selected && row.cells.len() <= layout.width() => continue,
                    Err(problem) => return Err(at(&problem)),
                };
                take(Entry { line: row.line, text, is_selected }).map_err(|error| at(&error))?;
            }
            filter.finish()?;
            if let Some(heading) = &layout.heading {
                let (name, line) = (&heading.cells[layout.column], heading.line);
                tracing::info!(
                    "{:?}: read the column {name:?}, below line {line}{filter}",
                    self.path
                );
            }
            Ok(layout.skipped)
        };
        read().map_err(|error: Error| error.in_file(&self.path))
    }

    pub(crate) fn lists_nobody(&self) -> Error {
        Error::damaged(format_args!("{:?} lists nobody", self.path))
    }

    fn from_bytes(path: &Path, file: &[u8]) -> Result<Self, Error> {
        if WORKBOOKS.iter().any(|start| file.starts_with(start)) {
            return Err(Error::damaged(
                "it is a workbook or another document, and not a list; save the sheet as CSV in UTF-8",
            ));
        }
        if text::is_utf16(file) {
            return Err(undecodable(DecodeError::Utf16));
        }
        // Bytes that are not UTF-8 do no harm in other columns, and no entry can have their replacement.
        let decoded = String::from_utf8_lossy(file).replace('\u{feff}', "");
        let mut text = String::with_capacity(decoded.len() + 1);
        for (number, line) in (1..).zip(text::lines(&decoded)) {
            if line.len() > MAX_LINE_LEN {
                return Err(Error::at_line(number, "it is longer than the limit of 65,536 bytes"));
            }
            text.extend([line, "\n"]);
        }
        let path = path.to_owned();
        let ends_abruptly = !text::has_line_end(file);
        Ok(Self {
            path,
            text,
            ends_abruptly,
            column: None,
            conditions: Vec::new(),
            allows_unknown: false,
        })
    }
}

/// It orders identities as their text does, and spares a sort of millions most of its reads of memory.
fn start_of(identity: &Identity) -> u64 {
    let bytes = identity.as_str().as_bytes();
    u64::from_be_bytes(std::array::from_fn(|place| bytes.get(place).copied().unwrap_or(0)))
}

impl fmt::Debug for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("List").field("path", &self.path).finish_non_exhaustive()
    }
}
