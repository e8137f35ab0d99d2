//! Choosing what a key is to forget, and showing that before anything changes.

use std::collections::HashSet;
use std::io::{self, Read};
use std::ops::Range;
use std::time::SystemTime;

use crate::encrypted::{Encrypted, unread};
use crate::error::{Error, ErrorKind};
use crate::journal;
use crate::key::Key;
use crate::selection::{Record, Selection};

/// What a [`Selection`] covers, to show before it is forgotten.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// How many single files.
    pub files: usize,
    /// How many different tags.
    pub tags: usize,
    /// The spans of time in which every file goes.
    pub spans: Vec<Range<SystemTime>>,
    /// The date before which every file goes, because it had expired.
    pub expired_before: Option<SystemTime>,
}

/// How much of a file a [`Selection`] would shut.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Coverage {
    /// None of it.
    Untouched,
    /// Some of its stanzas for this key. Another, with other tags or another date, still opens it.
    Partial,
    /// Every stanza for this key.
    Whole,
}

impl Key {
    /// Selects one file, after authenticating all of it. A file that has expired but is not yet
    /// erased can be selected too.
    ///
    /// # Errors
    ///
    /// - [`ErrorKind::Forgotten`], [`ErrorKind::Expired`] or [`ErrorKind::Replaced`] if the key no
    ///   longer opens it.
    /// - [`ErrorKind::NotForKey`] if it is for other keys, and [`ErrorKind::Damaged`] if it is not
    ///   authentic.
    /// - [`ErrorKind::Local`] if reading fails.
    pub fn select_file(&self, file: Encrypted<impl Read>) -> Result<Selection, Error> {
        let opened = match file.authenticate(&self.state) {
            Err(error) if matches!(error.kind(), ErrorKind::Forgotten | ErrorKind::Expired) => {
                let read = self.payloads_read(file.stanzas());
                return Err(file.compare_with(&read, error));
            }
            opened => opened?,
        };
        let (_, payload) = file.decrypt_and_hash(&opened[0].file_key, io::sink())?;
        Ok(Selection::of_stanzas(&self.state, &opened, Some(unread(&payload))))
    }

    /// Selects the file that a header belongs to, whatever follows it here. Anyone can copy the
    /// header of a file that you have yet to read.
    ///
    /// # Errors
    ///
    /// Those of [`Self::select_file`], as far as they concern the header.
    pub fn select_header(&self, file: Encrypted<impl Read>) -> Result<Selection, Error> {
        Ok(Selection::of_stanzas(&self.state, &file.authenticate(&self.state)?, None))
    }

    /// Selects every file with `tag`, or every file at all, that is dated in `span`.
    ///
    /// Only whole intervals can be forgotten, so the span first shrinks as [`Self::whole_intervals`]
    /// shows. `None` means all time, the future included, and needs a tag.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Usage`] if the tag is empty, the span holds no whole interval, or neither is given.
    pub fn select(
        &self,
        tag: Option<&str>,
        span: Option<Range<SystemTime>>,
    ) -> Result<Selection, Error> {
        let intervals = span.map(|span| self.intervals_within(span));
        if intervals.as_ref().is_some_and(Range::is_empty) {
            return Err(Error::usage("that span holds no whole interval of this key; widen it"));
        }
        let Some(text) = tag else {
            let span = intervals.ok_or(Error::usage("name a tag or a span of time to forget"))?;
            return Ok(Selection::new(&self.state, [Record::Span(span)]));
        };
        let (tags, span) =
            (self.recipient().0.tags_for(text)?.into_iter(), intervals.unwrap_or(0..u64::MAX));
        Ok(Selection::new(&self.state, tags.map(|tag| Record::Tag(tag, span.clone()))))
    }

    /// The largest span of whole intervals inside `span`.
    pub fn whole_intervals(&self, span: Range<SystemTime>) -> Range<SystemTime> {
        let intervals = self.intervals_within(span);
        self.recipient().0.start_of(intervals.start)..self.recipient().0.start_of(intervals.end)
    }

    /// Selects everything in a copy of this key's `journal.txt`.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Damaged`] if it is cut off or has a damaged line, and [`ErrorKind::NotForKey`] if
    /// it is another key's.
    pub fn select_journal(&self, journal: &[u8]) -> Result<Selection, Error> {
        let records = journal::read(journal, Some(self.recipient()))?.into_iter();
        Ok(Selection::new(&self.state, records.map(|(record, _)| record)))
    }

    /// Whether forgetting `selection` would shut a file. One that is shut already is an error.
    pub fn would_forget(
        &self,
        selection: &Selection,
        file: Encrypted<impl Read>,
    ) -> Result<bool, Error> {
        Ok(self.coverage(selection, &file)? == Coverage::Whole)
    }

    /// Like [`Self::would_forget`], but tells a file that is only partly covered from one that is
    /// not covered at all.
    pub fn coverage(
        &self,
        selection: &Selection,
        file: &Encrypted<impl Read>,
    ) -> Result<Coverage, Error> {
        selection.check_key(&self.state)?;
        let opened = file.authenticate(&self.state)?;
        Ok(match opened.iter().filter(|stanza| selection.covers(stanza)).count() {
            0 => Coverage::Untouched,
            covered if covered < opened.len() => Coverage::Partial,
            _ => Coverage::Whole,
        })
    }

    /// Counts what a selection covers, whether or not the key has forgotten that already.
    pub fn summarise(&self, selection: &Selection) -> Summary {
        let (mut summary, time) = (Summary::default(), |at| self.recipient().0.start_of(at));
        let (mut files, mut tags) = (HashSet::new(), HashSet::new());
        for record in selection.records() {
            match record {
                Record::File(id, _) => summary.files += usize::from(files.insert(id)),
                Record::Tag(tag, _) => summary.tags += usize::from(tags.insert(tag)),
                Record::Span(span) => summary.spans.push(time(span.start)..time(span.end)),
                Record::ExpiredBefore(end) => {
                    summary.expired_before = summary.expired_before.max(Some(time(*end)))
                }
            }
        }
        summary
    }

    fn intervals_within(&self, span: Range<SystemTime>) -> Range<u64> {
        let recipient = &self.recipient().0;
        let first = recipient.interval_at(span.start);
        first + u64::from(recipient.start_of(first) < span.start)..recipient.interval_at(span.end)
    }
}
