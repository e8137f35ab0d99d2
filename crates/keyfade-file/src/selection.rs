//! Choosing what a key is to forget, apart from forgetting it.

use std::collections::BTreeSet;
use std::io::Read;
use std::ops::Range;
use std::time::{Duration, SystemTime};

use keyfade_puncture::pfse::{MessageId, Tag};

use crate::error::entropy;
use crate::key_state::KeyState;
use crate::stanza::Opened;
use crate::{Encrypted, Error, Key, journal};

/// Things for one key to forget. Making a selection changes nothing; [`Key::forget`] does.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    records: Vec<Record>,
    /// The keys that it was made with. For any other, the same records mean something else.
    key_ids: BTreeSet<[u8; 8]>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Record {
    File(MessageId),
    Tag(Tag, Range<u64>),
    Span(Range<u64>),
    ExpiredBefore(u64),
}

/// What has outlived a key's window.
#[derive(Clone, Debug)]
pub struct Expiry {
    pub(crate) selection: Selection,
    suspect: bool,
}

impl Selection {
    /// Whether there is nothing to forget.
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// Adds another selection for the same key, so that one update forgets both.
    pub fn add(&mut self, other: Self) {
        self.records.extend(other.records);
        self.key_ids.extend(other.key_ids);
    }

    pub(crate) fn of_stanzas(state: &KeyState, opened: &[Opened]) -> Self {
        Self::new(state, opened.iter().map(|stanza| Record::File(stanza.id)))
    }

    fn new(state: &KeyState, records: impl IntoIterator<Item = Record>) -> Self {
        Self { records: records.into_iter().collect(), key_ids: [state.recipient.key_id()].into() }
    }

    fn check_key(&self, state: &KeyState) -> Result<(), Error> {
        match self.key_ids.iter().all(|id| *id == state.recipient.key_id()) {
            true => Ok(()),
            false => Err(Error::usage("the selection was made with another key")),
        }
    }

    pub(crate) fn records(&self) -> &[Record] {
        &self.records
    }

    pub(crate) fn apply(&self, state: &mut KeyState) -> Result<(), Error> {
        self.check_key(state)?;
        // Erasing comes first, so that no puncture is made only to be dropped.
        let expired = self.records.iter().filter_map(|record| match *record {
            Record::ExpiredBefore(end) => Some(end),
            _ => None,
        });
        if let Some(end) = expired.max() {
            state.secret.erase(..end, entropy()?)?;
            state.expired_before = state.expired_before.max(end);
        }
        for record in self.records.iter().cloned() {
            match record {
                Record::File(id) => state.secret.puncture(id, entropy()?)?,
                Record::Tag(tag, span) => state.secret.puncture_tag(tag, span, entropy()?)?,
                Record::Span(span) => state.secret.erase(span, entropy()?)?,
                Record::ExpiredBefore(_) => {}
            }
        }
        Ok(())
    }

    fn covers(&self, Opened { id, label, .. }: &Opened) -> bool {
        self.records.iter().any(|record| match record {
            Record::File(forgotten) => forgotten == id,
            Record::Tag(tag, span) => span.contains(&id.interval()) && label.tags().contains(tag),
            Record::Span(span) => span.contains(&id.interval()),
            Record::ExpiredBefore(end) => id.interval() < *end,
        })
    }
}

impl Expiry {
    /// The expired intervals, if any.
    pub fn selection(&self) -> &Selection {
        &self.selection
    }

    /// Whether this is overdue by more than a quarter of the window, so that the clock may be wrong.
    pub fn is_suspect(&self) -> bool {
        self.suspect
    }

    pub(crate) fn new(state: &KeyState, now: SystemTime) -> Self {
        let window = state.window.map(Duration::from_secs);
        let due = window.and_then(|window| {
            let oldest_kept = now.checked_sub(window)?;
            let overdue = oldest_kept
                .duration_since(state.recipient.start_of(state.expired_before + 1))
                .ok()?;
            Some((
                Record::ExpiredBefore(state.recipient.interval_at(oldest_kept)),
                overdue > window / 4,
            ))
        });
        let suspect = due.as_ref().is_some_and(|(_, suspect)| *suspect);
        Self { selection: Selection::new(state, due.map(|(record, _)| record)), suspect }
    }
}

impl Key {
    /// Selects one file, after checking that its header and the start of its payload are authentic.
    pub fn select_file(&self, file: Encrypted<impl Read>) -> Result<Selection, Error> {
        let opened = file.authenticate(&self.state)?;
        file.check_first_chunk(&opened[0].file_key)?;
        Ok(Selection::of_stanzas(&self.state, &opened))
    }

    /// Selects the file that a header belongs to, whatever follows it here. Anyone can copy the
    /// header of a file that you have yet to read.
    pub fn select_header(&self, file: Encrypted<impl Read>) -> Result<Selection, Error> {
        Ok(Selection::of_stanzas(&self.state, &file.authenticate(&self.state)?))
    }

    /// Selects every file with `tag`, or every file at all, that is dated in `span`.
    ///
    /// Only whole intervals can be forgotten, so the span first shrinks as [`Self::whole_intervals`]
    /// shows. `None` means all time, the future included, and needs a tag.
    pub fn select(
        &self,
        tag: Option<&str>,
        span: Option<Range<SystemTime>>,
    ) -> Result<Selection, Error> {
        let intervals = span.map(|span| self.intervals_within(span));
        if intervals.as_ref().is_some_and(Range::is_empty) {
            return Err(Error::usage("that span holds no whole interval of this key; widen it"));
        }
        let record = match (tag, intervals) {
            (Some(tag), span) => {
                Record::Tag(self.recipient().tag(tag)?, span.unwrap_or(0..u64::MAX))
            }
            (None, Some(span)) => Record::Span(span),
            (None, None) => return Err(Error::usage("name a tag or a span of time to forget")),
        };
        Ok(Selection::new(&self.state, [record]))
    }

    /// The largest span of whole intervals inside `span`.
    pub fn whole_intervals(&self, span: Range<SystemTime>) -> Range<SystemTime> {
        let intervals = self.intervals_within(span);
        self.recipient().start_of(intervals.start)..self.recipient().start_of(intervals.end)
    }

    /// Selects what is older than the window.
    pub fn select_expired(&self, now: SystemTime) -> Expiry {
        Expiry::new(&self.state, now)
    }

    /// Selects everything in a copy of this key's `journal.txt`.
    pub fn select_journal(&self, journal: &[u8]) -> Result<Selection, Error> {
        journal::read(journal, self.recipient()).map(|records| Selection::new(&self.state, records))
    }

    /// Whether forgetting `selection` would shut a file. One that is shut already is an error.
    pub fn would_forget(
        &self,
        selection: &Selection,
        file: Encrypted<impl Read>,
    ) -> Result<bool, Error> {
        selection.check_key(&self.state)?;
        Ok(file.authenticate(&self.state)?.iter().all(|stanza| selection.covers(stanza)))
    }

    fn intervals_within(&self, span: Range<SystemTime>) -> Range<u64> {
        let recipient = self.recipient();
        let first = recipient.interval_at(span.start);
        first + u64::from(recipient.start_of(first) < span.start)..recipient.interval_at(span.end)
    }
}
