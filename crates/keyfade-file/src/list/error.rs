use std::fmt::{self, Display};
use std::path::Path;

use crate::{Error, ErrorKind};

/// Why a list was refused, and which choice would let it be read.
#[derive(Clone, Debug)]
pub struct ListError {
    error: Error,
    remedy: Option<Remedy>,
}

/// A choice that only the list's owner can make.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Remedy {
    /// Say which [column](super::List::column) has the members.
    NameColumn,
    /// The same, for one of an audience's lists of exceptions.
    NameExceptionsColumn,
    /// Correct the list, or [say that this is expected](super::List::allow_unknown).
    AllowUnknown,
}

impl ListError {
    /// The class of this error.
    pub fn kind(&self) -> ErrorKind {
        self.error.kind()
    }

    /// What would let the list be read as it is, if anything.
    pub fn remedy(&self) -> Option<Remedy> {
        self.remedy
    }

    pub(crate) fn with(self, remedy: Remedy) -> Self {
        Self { remedy: Some(remedy), ..self }
    }

    pub(super) fn at(line: usize, problem: impl Display) -> Self {
        Error::damaged(format_args!("line {line}: {problem}")).into()
    }

    pub(super) fn within(self, path: &Path) -> Self {
        Self { error: self.error.within(format_args!("{path:?}")), ..self }
    }
}

impl Display for ListError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl std::error::Error for ListError {}

impl From<Error> for ListError {
    fn from(error: Error) -> Self {
        Self { error, remedy: None }
    }
}

impl From<ListError> for Error {
    fn from(refusal: ListError) -> Self {
        refusal.error
    }
}
