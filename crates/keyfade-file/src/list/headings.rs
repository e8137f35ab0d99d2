//! The usual headings of a column of members. A heading is known as a whole, never by a word in it.

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;

use super::rows::Row;
use crate::error::{Error, Remedy};

/// Each is a heading alone, or before one of the `SUFFIXES`.
const MEMBERS: [&str; 9] =
    ["member", "identity", "user", "subscriber", "recipient", "device", "host", "serial", "vin"];
/// The same, but alone they are also likely as names in a plain list.
const ROLES: [&str; 6] = ["customer", "client", "account", "employee", "staff", "login"];
const SUFFIXES: [&str; 6] = ["", "id", "number", "no", "name", "list"];
const EMAILS: [&str; 5] = ["email", "emailaddress", "emailid", "emaillist", "mailaddress"];
const NAMES: [&str; 7] =
    ["name", "fullname", "firstname", "lastname", "surname", "displayname", "address"];
/// Columns with these headings say something about a member, and never name one.
const REMARKS: [&str; 5] = ["note", "remark", "comment", "description", "status"];
/// The most headings that an error repeats.
const MAX_LISTED: usize = 40;

/// What a known heading says about its column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Title {
    /// `member` or `identity`, the headings with which a list's author marks the column.
    Marked,
    Identifier,
    Email,
    /// One of the `ROLES` alone.
    Role,
    /// A person's name or address, which stands beside an identifier in most tables.
    Description,
    /// `No.`, which may just count the rows.
    Counter,
}

pub(super) fn title(heading: &str) -> Option<Title> {
    let word: String = heading.to_lowercase().chars().filter(|c| c.is_alphanumeric()).collect();
    if ["member", "identity"].contains(&&*word) && !heading.contains('@') {
        return Some(Title::Marked);
    }
    let word = word.replace("identities", "identity").replace("addresses", "address");
    let word = word.strip_suffix('s').filter(|rest| !rest.ends_with('s')).unwrap_or(&word);
    let mut after_noun = MEMBERS.iter().chain(&ROLES).filter_map(|noun| word.strip_prefix(noun));
    let is_email = |word| EMAILS.contains(&word);
    Some(match word {
        _ if heading.contains('@') => return None,
        "number" | "no" | "list" => Title::Counter,
        "id" | "idnumber" | "uid" => Title::Identifier,
        _ if ROLES.contains(&word) => Title::Role,
        _ if NAMES.contains(&word) => Title::Description,
        _ if is_email(word.strip_prefix("work").unwrap_or(word)) => Title::Email,
        _ if after_noun.clone().any(is_email) => Title::Email,
        _ if after_noun.any(|rest| SUFFIXES.contains(&rest)) => Title::Identifier,
        _ => return None,
    })
}

/// Whether the heading says that its column tells members apart.
pub(super) fn identifies(heading: &str) -> bool {
    title(heading).is_some_and(|title| !matches!(title, Title::Description | Title::Counter))
}

pub(super) fn is_remark(heading: &str) -> bool {
    let word = fold(heading);
    REMARKS.iter().any(|remark| matches!(word.strip_prefix(remark), Some("" | "s")))
}

/// Text without its case and spacing.
pub(super) fn fold(text: &str) -> String {
    text.chars().default_case_fold().nfkc().filter(|c| !c.is_whitespace()).collect()
}

/// The one column that has this heading.
pub(super) fn find(row: Option<&Row<'_>>, heading: &str) -> Result<usize, Error> {
    let (wanted, cells) = (fold(heading), row.map_or(&[][..], |row| &row.cells));
    let mut columns = (0..cells.len()).filter(|&column| fold(&cells[column]) == wanted);
    match (columns.next(), columns.next()) {
        (Some(column), None) => Ok(column),
        (Some(_), _) => {
            Err(Error::damaged(format_args!("two columns are headed {heading:?}; rename one")))
        }
        (None, _) => Err(missing(row, heading)),
    }
}

pub(super) fn missing(row: Option<&Row<'_>>, heading: &str) -> Error {
    let found = row.map_or("it has no headings".into(), listed);
    Error::usage(format_args!("no column is headed {heading:?}: {found}"))
}

pub(super) fn ambiguous(row: &Row<'_>) -> Error {
    let message = format!("cannot tell which column has the members: {}", listed(row));
    Error::damaged(message).with(Remedy::NameColumn)
}

fn listed(row: &Row<'_>) -> String {
    let filled = row.cells.iter().filter(|cell| !cell.is_empty());
    let quoted: Vec<_> = filled.take(MAX_LISTED).map(|cell| format!("{cell:?}")).collect();
    let more = if row.filled() > MAX_LISTED { " and more" } else { "" };
    format!("line {} has {}{more}", row.line, quoted.join(", "))
}
