//! One row's entry, unless the row cannot be a member.

use super::columns::Shape;
use super::headings::Title;
use super::kind::Kind;
use super::layout::Layout;
use super::rows::Row;

/// Double quotation marks of several languages. No name starts or ends with one.
const DOUBLE_QUOTES: &str = "\"\u{201c}\u{201d}\u{201e}\u{ab}\u{bb}";
/// One of these alone is an apostrophe.
const SINGLE_QUOTES: &str = "'`\u{2018}\u{2019}\u{201a}";
const TOTALS: [&str; 5] = ["total", "totals", "subtotal", "grand total", "sum"];
/// What people and spreadsheets put in a cell that has no value.
const PLACEHOLDERS: [&str; 8] = ["n/a", "none", "null", "nan", "tbd", "#n/a", "#ref!", "#value!"];

/// Refuses an address that has a person's name, or another address, stuck to it.
pub fn refuse_run_together(entry: &str) -> Result<(), &'static str> {
    let (entry, signs) = (entry.trim(), entry.matches('@').count());
    let is_decorated = entry.contains(|c: char| c.is_whitespace() || "<>,;".contains(c));
    match signs > 1 || (signs == 1 && (is_decorated || entry.starts_with("mailto:"))) {
        true => Err("write one address alone, without a name, <> or another address"),
        false => Ok(()),
    }
}

/// Takes off one pair of quotation marks, which would otherwise become a part of a name.
pub(crate) fn unquote(entry: &str) -> Result<&str, &'static str> {
    let entry = entry.trim();
    let inside = [DOUBLE_QUOTES, SINGLE_QUOTES].into_iter().find_map(|quotes| {
        entry.strip_prefix(|c| quotes.contains(c))?.strip_suffix(|c| quotes.contains(c))
    });
    match inside {
        Some(inside) => Ok(inside.trim()),
        None if entry.trim_matches(|c| DOUBLE_QUOTES.contains(c)) == entry => Ok(entry),
        None => Err("a quotation mark is not closed"),
    }
}

pub(super) fn in_row<'a>(row: &'a Row<'_>, layout: &Layout<'_>) -> Result<&'a str, String> {
    let (cell, is_table) = (row.cell(layout.column), layout.width() > 1);
    let is_bare = !is_table && !row.raw.contains('"');
    if row.cells.len() > layout.width() || (is_bare && cell.contains([',', ';', '\t'])) {
        return Err(match is_table {
            true => "it has more cells than the heading; put quotes around one that has a comma",
            false => {
                "it has several columns; keep one entry to a line, put quotes around one that has \
                 a comma, or give the columns headings"
            }
        }
        .into());
    }
    let entry = unquote(cell)?;
    let repeats_heading = layout.heading.as_ref().is_some_and(|it| it.cell(layout.column) == entry);
    let problem = if is_total(row, layout) {
        "it is a row of totals, and not a member; delete it"
    } else if entry.is_empty() {
        "its member's column is empty"
    } else if entry.contains('\n') {
        "its member's cell has several lines"
    } else if repeats_heading && (is_table || !layout.census.usual().is_text()) {
        "it repeats the heading; delete it"
    } else if is_bare && entry.contains(" #") {
        "put a space after a comment's #, or quotes around a name with one"
    } else if layout.kind == Kind::Names && is_out_of_place(entry, row, layout) {
        return Err(format!(
            "{entry:?} is unlike the other entries; start a title or a note with #, or if it is a \
             member, head the column \"member\""
        ));
    } else {
        return Ok(refuse_run_together(entry).map(|()| entry)?);
    };
    Err(problem.into())
}

/// Its sum or count may stand in the members' column, where it would pass for a user's number.
fn is_total(row: &Row<'_>, layout: &Layout<'_>) -> bool {
    let Some(first) = row.cells.iter().find(|cell| !cell.is_empty()) else { return false };
    // The label may follow the count. There, "Sum" is more likely a person's name.
    let is_label = |cell: &String| cell.trim_end_matches(':').eq_ignore_ascii_case("total");
    if Shape::of(first) == Shape::Number && row.filled() == 2 && row.cells.iter().any(is_label) {
        return true;
    }
    let label = first.split([':', '(']).next().unwrap_or_default();
    let label = label
        .rsplit_once(' ')
        .filter(|(_, last)| Shape::of(last) == Shape::Number)
        .map_or(label, |(words, _)| words);
    // In a plain list, "sum" in lower case is more likely a machine's name.
    (layout.width() > 1 || first.starts_with(char::is_uppercase))
        && TOTALS.iter().any(|total| label.trim().eq_ignore_ascii_case(total))
}

/// Any text can be a name, so only its neighbours show that it is a title, a note or a gap.
fn is_out_of_place(entry: &str, row: &Row<'_>, layout: &Layout<'_>) -> bool {
    let (shape, usual) = (Shape::of(entry), layout.census.usual());
    let is_placeholder = || {
        !entry.contains(char::is_alphanumeric)
            || PLACEHOLDERS.iter().any(|placeholder| entry.eq_ignore_ascii_case(placeholder))
    };
    if shape == Shape::Address || layout.title == Some(Title::Marked) && layout.width() == 1 {
        return false;
    }
    if layout.heading.is_some() && is_placeholder() {
        return true;
    }
    if usual != Shape::Address || layout.title == Some(Title::Marked) {
        let is_note = layout.width() > 1 && row.filled() == 1 && shape == Shape::Phrase;
        return is_note && usual != Shape::Phrase;
    }
    let is_unknown_heading = row.line == layout.first_line
        && layout.census.count(Shape::Address) > 1
        && entry.starts_with(char::is_uppercase)
        && entry.chars().all(char::is_alphabetic);
    shape == Shape::Phrase
        || is_unknown_heading
        || (layout.title == Some(Title::Email) && entry.chars().all(char::is_alphanumeric))
        || row.cells.iter().any(|cell| cell.contains('@'))
}
