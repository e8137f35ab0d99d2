//! What a list holds and what it is for. Both decide how its lines are read.

/// What a list's entries are, which decides what can be a heading or a comment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Names,
    Numbers,
}

/// What a list does. A line that is wrongly skipped in one that removes lets somebody in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Admit,
    Remove,
}
