//! The conditions that choose a table's rows.

use std::fmt;

use super::entry::unquote;
use super::headings::{self, fold};
use super::rows::Row;
use crate::error::Error;

pub(super) struct Filter<'a> {
    conditions: Vec<Condition<'a>>,
    rows: usize,
    selected: usize,
}

struct Condition<'a> {
    given: &'a (String, String),
    column: usize,
    folded: String,
    was_met: bool,
}

impl<'a> Filter<'a> {
    /// `conditions` are pairs of a heading and a value.
    pub(super) fn new(
        conditions: &'a [(String, String)],
        heading: Option<&Row<'_>>,
    ) -> Result<Self, Error> {
        let condition = |given: &'a (String, String)| {
            let column = headings::find(heading, &given.0)?;
            Ok(Condition { given, column, folded: fold_value(&given.1), was_met: false })
        };
        let mut conditions: Vec<_> =
            conditions.iter().map(condition).collect::<Result<_, Error>>()?;
        conditions.sort_by_key(|condition| condition.column);
        Ok(Self { conditions, rows: 0, selected: 0 })
    }

    pub(super) fn selects(&mut self, row: &Row<'_>) -> bool {
        let mut is_selected = true;
        for alternatives in self.conditions.chunk_by_mut(|a, b| a.column == b.column) {
            let value = fold_value(row.cell(alternatives[0].column));
            let met = alternatives.iter_mut().filter(|condition| condition.folded == value);
            is_selected &= met.map(|condition| condition.was_met = true).count() > 0;
        }
        self.rows += 1;
        self.selected += usize::from(is_selected);
        is_selected
    }

    /// Refuses a value that no row has, since it is probably mistyped.
    pub(super) fn finish(&self) -> Result<(), Error> {
        match self.conditions.iter().find(|condition| !condition.was_met) {
            Some(Condition { given: (heading, value), .. }) => {
                Err(Error::usage(format_args!("no row has {value:?} under {heading:?}")))
            }
            None if self.selected == 0 && !self.conditions.is_empty() => {
                Err(Error::usage("no row meets all of the conditions"))
            }
            None => Ok(()),
        }
    }
}

/// A row that says "Late." is one of those that say "late". Signs such as the one in "A+" still count.
fn fold_value(value: &str) -> String {
    fold(unquote(value).unwrap_or(value).trim_end_matches(['.', ',', ';', '!']))
}

/// The end of the sentence that says what was read.
impl fmt::Display for Filter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.conditions.is_empty() {
            true => write!(f, ", in every row"),
            false => write!(f, ", in {} of {} rows", self.selected, self.rows),
        }
    }
}
