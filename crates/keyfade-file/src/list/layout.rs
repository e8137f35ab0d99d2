//! Where a list's members are: its separator, its heading and their column.

use super::columns::{self, Census, Shape};
use super::headings::{self, Title};
use super::kind::{Kind, Purpose};
use super::rows::{Row, SEPARATORS, rows};
use crate::error::{Error, Remedy};

/// The separator and the heading are looked for in this many rows.
const TOP_LEN: usize = 50;

pub(super) struct Layout<'a> {
    separator: u8,
    pub(super) kind: Kind,
    pub(super) heading: Option<Row<'a>>,
    pub(super) column: usize,
    /// What that column's heading says about it.
    pub(super) title: Option<Title>,
    /// What that column holds.
    pub(super) census: Census,
    /// The line of the first row that is not a comment.
    pub(super) first_line: usize,
    /// The text in that column, down to the heading, that the caller did not call a heading.
    pub(super) skipped: Vec<(usize, String)>,
}

/// A list's first rows.
pub(super) struct Top<'a> {
    separator: u8,
    rows: Vec<Row<'a>>,
    /// A heading that the caller has named, folded.
    named: Option<String>,
}

impl<'a> Layout<'a> {
    /// `named` is any heading that the caller has named, and `column` the one above the members.
    pub(super) fn of(
        text: &'a str,
        named: Option<&str>,
        column: Option<&str>,
        kind: Kind,
        purpose: Purpose,
    ) -> Result<Self, Error> {
        let top = Top::of(text, named);
        let under = |heading: Option<&Row<'a>>| Self::under(heading, text, column, &top, kind);
        let Some(first) = top.rows.first() else { return under(None) };

        if let Some(heading) = top.heading() {
            let mut layout = under(Some(heading))?;
            let above = top.rows.iter().take_while(|row| row.line < heading.line);
            match above.clone().find(|row| !layout.is_title(row, heading, above.clone().count())) {
                None => {
                    let guessed = above.chain(Some(heading).filter(|_| named.is_none()));
                    layout.skipped =
                        guessed.map(|row| (row.line, row.cell(layout.column).into())).collect();
                    return Ok(layout);
                }
                // Far down a plain list, a word such as "host" is one more name.
                Some(_) if named.is_none() && heading.filled() == 1 && above.count() > 1 => {}
                Some(row) => {
                    let problem = format!(
                        "it stands above the heading on line {}, but could be a member; start a \
                         title with #, or move a member down",
                        heading.line
                    );
                    return Err(Error::at_line(row.line, problem));
                }
            }
        } else if let Some(named) = named {
            let usual = Top::of(text, None);
            return Err(headings::missing(usual.heading().or(usual.widest()), named));
        }

        let is_text = |row: &&Row<'_>| row.cells.iter().all(|cell| Shape::of(cell).is_text());
        if let Some(row) = top.widest().filter(|row| row.filled() > 1).filter(is_text)
            && top.rows.last().is_some_and(|last| last.filled() > 1)
        {
            return Err(headings::ambiguous(row));
        }
        let text = &first.cells[0];
        if first.filled() > 1 || text.contains(|c: char| c.is_numeric() || c == '@') {
            return under(None);
        }
        // What is left is a first line of unknown words.
        let is_phrase = Shape::of(text) == Shape::Phrase;
        let is_heading = match kind {
            Kind::Numbers if is_phrase || purpose == Purpose::Admit => true,
            Kind::Numbers if headings::title(text).is_some() => true,
            Kind::Numbers => {
                let problem = format!("{text:?} could be a heading or a mistyped user");
                return Err(Error::at_line(first.line, problem).with(Remedy::NameColumn));
            }
            Kind::Names => {
                text.split_whitespace().any(|word| headings::title(word) == Some(Title::Email))
            }
        };
        under(Some(first).filter(|_| is_heading))
    }

    /// The rows below the heading, without their comments.
    pub(super) fn body<'t>(
        &self,
        text: &'t str,
    ) -> impl Iterator<Item = Result<Row<'t>, Error>> + use<'t> {
        let (kind, width) = (self.kind, self.width());
        let heading_line = self.heading.as_ref().map_or(0, |heading| heading.line);
        rows(text, self.separator).filter_map(move |row| match row {
            Ok(row) if row.line <= heading_line => None,
            // `#12` may be a number, a ticket, or a member who was commented out.
            Ok(row) if row.starts_with_hash() => {
                let problem = if width > 1 && row.filled() > 1 {
                    "it could be a comment or a row; delete it, or put quotes around its first cell"
                } else if kind == Kind::Numbers
                    && Shape::of(&row.cells[0]) == Shape::Number
                    && !row.raw.starts_with("# ")
                {
                    "put a space after a comment's #"
                } else {
                    return None;
                };
                Some(Err(Error::at_line(row.line, problem)))
            }
            Ok(row) => {
                let row = row.without_comment(kind, width - 1);
                let row = if width == 1 { row.without_empty_cells() } else { row };
                (!row.cells.is_empty()).then_some(Ok(row))
            }
            Err(error) => Some(Err(error)),
        })
    }

    /// How many columns a row may have.
    pub(super) fn width(&self) -> usize {
        self.heading.as_ref().map_or(1, |heading| heading.cells.len())
    }

    fn under(
        heading: Option<&Row<'a>>,
        text: &str,
        column: Option<&str>,
        top: &Top<'a>,
        kind: Kind,
    ) -> Result<Self, Error> {
        let mut layout = Self {
            separator: top.separator,
            kind,
            heading: heading.cloned(),
            column: 0,
            title: None,
            census: Census::default(),
            first_line: top.rows.first().map_or(0, |row| row.line),
            skipped: Vec::new(),
        };
        let census = Census::take(layout.body(text).flatten(), layout.width());
        layout.column = match (heading, column) {
            (Some(_), Some(name)) => headings::find(heading, name)?,
            (Some(heading), None) if layout.width() > 1 => columns::choose(heading, &census, kind)
                .ok_or_else(|| headings::ambiguous(heading))?,
            _ => 0,
        };
        layout.title = heading.and_then(|heading| headings::title(heading.cell(layout.column)));
        layout.census = census[layout.column];
        Ok(layout)
    }

    /// Whether a row above the heading cannot be a member, even a mistyped one. There are `above` of them.
    fn is_title(&self, row: &Row<'_>, heading: &Row<'_>, above: usize) -> bool {
        let (cell, usual) = (row.cell(self.column), self.census.usual());
        let is_set_apart = heading.line - self.first_line > above;
        let is_table = self.width() > 1;
        // A row as full as the heading may be a member's, or the true heading.
        if is_table && row.filled() >= heading.filled() {
            return is_set_apart && Shape::of(&row.cells[0]).is_text() && Shape::of(cell) != usual;
        }
        match Shape::of(cell) {
            _ if cell.is_empty() || headings::title(cell).is_some() => true,
            Shape::Address | Shape::Number => false,
            Shape::Phrase => usual != Shape::Phrase || is_table,
            Shape::Word if usual.is_text() => is_table && is_set_apart,
            Shape::Word => cell.trim_end_matches(':').chars().all(char::is_alphabetic),
        }
    }
}

impl<'a> Top<'a> {
    /// Takes the separator that splits the most rows.
    pub(super) fn of(text: &'a str, named: Option<&str>) -> Self {
        let tops =
            SEPARATORS.into_iter().rev().map(|separator| Self::split(text, separator, named));
        let best = tops.filter(Self::is_plausible).max_by_key(|top| {
            let split = top.rows.iter().filter(|row| row.filled() > 1).count();
            let trailing = char::from(top.separator);
            (split, top.rows.iter().filter(|row| row.raw.ends_with(trailing)).count())
        });
        best.unwrap_or_else(|| Self::split(text, b',', named))
    }

    /// The widest row that has the named heading, or else a usual one.
    pub(super) fn heading(&self) -> Option<&Row<'a>> {
        let is_heading = |row: &&Row<'_>| {
            let is_wanted = |cell: &String| match &self.named {
                Some(named) => headings::fold(cell) == *named,
                None => {
                    headings::title(cell).is_some_and(|it| it != Title::Role || row.filled() > 1)
                }
            };
            let has_address = row.cells.iter().any(|cell| cell.contains('@'));
            row.cells.iter().any(is_wanted) && !has_address
        };
        let widest = self.rows.iter().filter(is_heading).rev().max_by_key(|row| row.filled())?;
        // A title such as "Members" may stand above a single column's heading.
        let mut below = self.rows.iter().filter(|row| row.line > widest.line);
        let may_be_title =
            widest.filled() == 1 && headings::title(widest.raw) != Some(Title::Marked);
        match (below.next().filter(is_heading), below.next()) {
            (Some(next), Some(row)) if may_be_title && !Shape::of(row.raw).is_text() => Some(next),
            _ => Some(widest),
        }
    }

    /// The first of the rows with the most cells.
    pub(super) fn widest(&self) -> Option<&Row<'a>> {
        self.rows.iter().rev().max_by_key(|row| row.filled())
    }

    fn split(text: &'a str, separator: u8, named: Option<&str>) -> Self {
        let rows =
            rows(text, separator).map_while(Result::ok).filter(|row| !row.starts_with_hash());
        let rows = rows.map(|row| match row.clone().without_comment(Kind::Names, 0) {
            single if single.filled() <= 1 => single.without_empty_cells(),
            _ => row,
        });
        let rows = rows.filter(|row| !row.cells.is_empty()).take(TOP_LEN).collect();
        Self { separator, rows, named: named.map(headings::fold) }
    }

    /// Names such as `github|17` exist, so a bar separates only under a heading or beside an address.
    fn is_plausible(&self) -> bool {
        let is_used = self.rows.iter().any(|row| row.raw.contains(char::from(self.separator)));
        let is_table = || {
            self.heading().is_some_and(|row| row.filled() > 1)
                || self.rows.iter().any(|row| row.filled() > 1 && row.raw.contains('@'))
        };
        is_used && (self.separator != b'|' || is_table())
    }
}
