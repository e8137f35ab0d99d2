//! A journal's entries, as people read them.

use std::ops::Range;
use std::time::SystemTime;

use crate::error::Error;
use crate::journal;
use crate::recipient::Recipient;
use crate::selection::Record;

/// One thing that a key has forgotten.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct JournalEntry {
    /// When, by the clock of the key's machine, if the entry says. Nothing vouches for this date.
    pub date: Option<SystemTime>,
    /// What it was.
    pub forgotten: Forgotten,
    /// The dates of the files that it covers. It is `None` for all time, and without the recipient.
    pub span: Option<Range<SystemTime>>,
}

/// The kinds of [`JournalEntry`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Forgotten {
    /// One file.
    File,
    /// The files with the tag that has this hash.
    Tag(Vec<u8>),
    /// Every file in a span of time.
    Span,
    /// Every file that had expired.
    Expired,
}

/// The entries of a `journal.txt`, or only those for `tag`. Spans and tags need the key's recipient.
///
/// It fails as [`Key::select_journal`](crate::Key::select_journal) does.
pub fn read_journal(
    journal: &[u8],
    recipient: Option<&Recipient>,
    tag: Option<&str>,
) -> Result<Vec<JournalEntry>, Error> {
    let wanted = match (tag, recipient) {
        (Some(text), Some(recipient)) => Some(recipient.0.tags_for(text)?),
        (Some(_), None) => return Err(Error::usage("a tag can be found only with its key")),
        (None, _) => None,
    };
    let is_wanted = |(record, _): &journal::Dated| match (&wanted, record) {
        (Some(tags), Record::Tag(tag, _)) => tags.contains(tag),
        _ => wanted.is_none(),
    };
    let entry = |(record, date)| {
        let (forgotten, intervals) = match record {
            Record::File(id, _) => {
                (Forgotten::File, id.interval()..id.interval().saturating_add(1))
            }
            Record::Tag(tag, intervals) => (Forgotten::Tag(tag.as_bytes().to_vec()), intervals),
            Record::Span(intervals) => (Forgotten::Span, intervals),
            Record::ExpiredBefore(end) => (Forgotten::Expired, 0..end),
        };
        let recipient = recipient.filter(|_| intervals != (0..u64::MAX));
        let span = recipient.map(|it| it.0.start_of(intervals.start)..it.0.start_of(intervals.end));
        JournalEntry { date, forgotten, span }
    };
    Ok(journal::read(journal, recipient)?.into_iter().filter(is_wanted).map(entry).collect())
}
