//! What each column holds, and whether only one of them can be the members.

use super::headings::{self, Title};
use super::kind::Kind;
use super::rows::Row;

/// What a cell looks like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    Address,
    /// A number or a range, in any country's punctuation.
    Number,
    Word,
    /// Several words.
    Phrase,
}

/// How many of a column's cells have each [`Shape`].
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Census {
    counts: [usize; 4],
    has_digits: bool,
}

impl Shape {
    pub(super) fn of(cell: &str) -> Self {
        let is_dash = |c: char| "-\u{2013}\u{2014}".contains(c);
        let is_numeric = |c: char| c.is_numeric() || c.is_whitespace() || ".,'#".contains(c);
        if cell.contains('@') {
            Self::Address
        } else if cell.contains(char::is_numeric)
            && cell.splitn(2, is_dash).all(|part| part.chars().all(is_numeric))
        {
            Self::Number
        } else if cell.contains(char::is_whitespace) {
            Self::Phrase
        } else {
            Self::Word
        }
    }

    pub(super) fn is_text(self) -> bool {
        matches!(self, Self::Word | Self::Phrase)
    }
}

impl Census {
    /// One for each of the first `width` columns.
    pub(super) fn take<'a>(rows: impl Iterator<Item = Row<'a>>, width: usize) -> Vec<Self> {
        let mut columns = vec![Self::default(); width];
        for row in rows {
            for (column, cell) in columns.iter_mut().zip(&row.cells) {
                column.counts[Shape::of(cell) as usize] += usize::from(!cell.is_empty());
                column.has_digits |= cell.contains(char::is_numeric);
            }
        }
        columns
    }

    pub(super) fn count(&self, shape: Shape) -> usize {
        self.counts[shape as usize]
    }

    /// The commonest shape. Among equals it is the first in [`Shape`].
    pub(super) fn usual(&self) -> Shape {
        let shapes = [Shape::Phrase, Shape::Word, Shape::Number, Shape::Address];
        shapes.into_iter().max_by_key(|&shape| self.count(shape)).unwrap_or(Shape::Word)
    }

    fn has(&self, shape: Shape) -> bool {
        self.count(shape) > 0
    }

    fn has_text(&self) -> bool {
        self.has(Shape::Word) || self.has(Shape::Phrase)
    }
}

/// The column of members, if it has a usual heading and no other column could be meant.
pub(super) fn choose(heading: &Row<'_>, census: &[Census], kind: Kind) -> Option<usize> {
    let titles: Vec<_> = heading.cells.iter().map(|cell| headings::title(cell)).collect();
    let all = || 0..titles.len();
    let has_addresses = |column: usize| census[column].has(Shape::Address);
    if let Some(marked) = only(all().filter(|&column| titles[column] == Some(Title::Marked))) {
        // Beside addresses, a column headed "Member" usually holds people's names.
        let is_name = kind == Kind::Names && !has_addresses(marked) && all().any(has_addresses);
        return (!is_name).then_some(marked);
    }

    // A column without a digit cannot hold users' numbers, whatever its heading.
    let is_possible = |column: usize| {
        let is_empty = census[column].counts == [0; 4];
        kind == Kind::Names || census[column].has_digits || is_empty
    };
    let identifies =
        |&column: &usize| headings::identifies(&heading.cells[column]) && is_possible(column);
    let describes = |&column: &usize| titles[column] == Some(Title::Description);
    let chosen = match all().any(|column| identifies(&column)) || kind == Kind::Numbers {
        true => only(all().filter(identifies))?,
        false => only(all().filter(describes))?,
    };
    let usual = if kind == Kind::Numbers { Shape::Number } else { census[chosen].usual() };
    let is_rival = |column: usize| {
        let (cell, other) = (&heading.cells[column], &census[column]);
        let is_id = cell.split([' ', '_', '-']).any(|word| word.eq_ignore_ascii_case("id"));
        let is_alike = match usual {
            Shape::Address => false,
            // Where names are allowed, a column of numbers may be only the table's own key.
            Shape::Number => other.has(usual) || (kind == Kind::Names && other.has_text()),
            Shape::Word | Shape::Phrase => {
                other.has_text() && !describes(&column) && !headings::is_remark(cell)
            }
        };
        has_addresses(column) || is_alike || (is_id && is_possible(column))
    };
    (!all().any(|column| column != chosen && is_rival(column))).then_some(chosen)
}

fn only(mut columns: impl Iterator<Item = usize>) -> Option<usize> {
    columns.next().filter(|_| columns.next().is_none())
}
