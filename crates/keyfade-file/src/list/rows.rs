//! A list's rows as CSV has them, with their line numbers and comments.

use super::kind::Kind;
use crate::error::Error;

/// Of two that split a file equally well the earlier is taken, since it is rarer in ordinary text.
pub(super) const SEPARATORS: [u8; 4] = *b"\t;|,";

/// A row that is not empty.
#[derive(Clone, Debug)]
pub(super) struct Row<'a> {
    pub(super) line: usize,
    /// The row as it is written.
    pub(super) raw: &'a str,
    /// Trimmed, and without the empty ones at the end.
    pub(super) cells: Vec<String>,
}

/// The rows of `text`, without empty ones and without lines that are plainly comments.
pub(super) fn rows(text: &str, separator: u8) -> impl Iterator<Item = Result<Row<'_>, Error>> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true);
    let (mut reader, mut record) = (builder.from_reader(text.as_bytes()), csv::StringRecord::new());
    let (mut start, mut next_line) = (0, 1);
    std::iter::from_fn(move || {
        loop {
            match reader.read_record(&mut record) {
                Ok(true) => {}
                Ok(false) => return None,
                Err(cause) => return Some(Err(Error::at_line(next_line, cause))),
            }
            // The reader counts the empty lines before a record as a part of it.
            let end = reader.position().byte() as usize;
            let (read, raw) = (&text[start..end], text[start..end].trim_start_matches('\n'));
            let line = next_line + read.len() - raw.len();
            (start, next_line) = (end, line + raw.matches('\n').count());

            let raw = raw.trim();
            let is_comment = raw.strip_prefix('#').is_some_and(starts_with_space);
            if !has_closed_quotes(&record, raw) || (is_comment && raw.contains('\n')) {
                return Some(Err(Error::at_line(line, "a quotation mark is not closed")));
            }
            let cells = record.iter().map(|cell| cell.trim().to_owned()).collect();
            let row = Row { line, raw, cells }.trimmed();
            // Excel reads and keeps a line such as `sep=;`.
            let is_hint = raw.len() <= "sep=;".len() && raw.starts_with("sep=");
            // In a table, `# 1 Fan Club,3` may be a row, so the layout has to judge it. No cell
            // holds a lone hash sign, or one before an address.
            let is_no_cell = |cell: &String| cell == "#" || cell.contains('@');
            let is_comment =
                is_comment && (row.filled() == 1 || row.cells.first().is_some_and(is_no_cell));
            if !is_comment && !is_hint && !row.cells.is_empty() {
                return Some(Ok(row));
            }
        }
    })
}

/// The `csv` crate lets a stray quotation mark swallow the rows below it, so each cell of several
/// lines must be written just as CSV would write it.
fn has_closed_quotes(record: &csv::StringRecord, mut raw: &str) -> bool {
    record.iter().filter(|cell| cell.contains('\n')).all(|cell| {
        let written = format!("\"{}\"", cell.replace('"', "\"\""));
        raw.split_once(&written).map(|(_, rest)| raw = rest).is_some()
    })
}

fn starts_with_space(text: &str) -> bool {
    text.chars().next().is_none_or(char::is_whitespace)
}

impl Row<'_> {
    /// How many cells are not empty.
    pub(super) fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    pub(super) fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    /// Whether it starts with `#` and no space: a comment, or a row whose first cell is like `#12`.
    /// A `#` that is a whole cell is the heading of the rows' numbers.
    pub(super) fn starts_with_hash(&self) -> bool {
        self.raw.starts_with('#') && (self.cells[0] != "#" || self.filled() == 1)
    }

    /// Cuts off a comment that starts in `first_column` or later. In earlier columns a `#` is text.
    pub(super) fn without_comment(mut self, kind: Kind, first_column: usize) -> Self {
        if !self.raw.contains('#') {
            return self;
        }
        // The cells have the same `#` signs as the raw text, in order, but only that shows the quotes.
        let mut is_quoted = false;
        let mut signs = self.raw.char_indices().filter_map(|(at, c)| {
            is_quoted ^= c == '"';
            // A separator right after it makes it the end of a cell, as in `Customer #`.
            let is_spaced = |rest: &str| starts_with_space(rest) && !rest.starts_with('\t');
            (c == '#').then(|| (is_quoted, is_spaced(&self.raw[at + 1..])))
        });
        let follows_number = kind == Kind::Numbers && first_column == 0;
        let start = self.cells.iter().enumerate().find_map(|(column, cell)| {
            let (at, _) = cell.match_indices('#').find(|&(at, _)| {
                let starts_word = at == 0 || cell[..at].ends_with(char::is_whitespace);
                signs.next().is_some_and(|(is_quoted, is_spaced)| {
                    !is_quoted
                        && column >= first_column
                        && (follows_number || (starts_word && is_spaced))
                })
            })?;
            Some((column, cell[..at].trim_end().len()))
        });
        if let Some((column, len)) = start {
            self.cells.truncate(column + 1);
            self.cells[column].truncate(len);
        }
        self.trimmed()
    }

    /// For a list of one column, where separators only indent or end an entry.
    pub(super) fn without_empty_cells(mut self) -> Self {
        self.cells.retain(|cell| !cell.is_empty());
        self
    }

    fn trimmed(mut self) -> Self {
        while self.cells.pop_if(|cell| cell.is_empty()).is_some() {}
        self
    }
}
