//! Choosing what a key is to forget, apart from forgetting it.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, Read};
use std::ops::Range;
use std::time::SystemTime;

use keyfade_puncture::pfse::{MessageId, Tag};

use crate::encrypted::PayloadHash;
use crate::error::entropy;
use crate::key_state::KeyState;
use crate::stanza::Opened;
use crate::{Encrypted, Error, ErrorKind, Key, journal, typed_text};

/// Things for one key to forget. Making a selection changes nothing; [`Key::forget`] does.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    records: Vec<Record>,
    /// The keys that it was made with. For any other, the same records mean something else.
    key_ids: BTreeSet<[u8; 8]>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Record {
    /// With the hash of its payload, if that was authenticated.
    File(MessageId, Option<PayloadHash>),
    Tag(Tag, Range<u64>),
    Span(Range<u64>),
    ExpiredBefore(u64),
}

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

    pub(crate) fn of_stanzas(
        state: &KeyState,
        opened: &[Opened],
        payload: Option<PayloadHash>,
    ) -> Self {
        Self::new(state, opened.iter().map(|stanza| Record::File(stanza.id, payload)))
    }

    pub(crate) fn new(state: &KeyState, records: impl IntoIterator<Item = Record>) -> Self {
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
                Record::File(id, _) => state.secret.puncture(id, entropy()?)?,
                Record::Tag(tag, span) => state.secret.puncture_tag(tag, span, entropy()?)?,
                Record::Span(span) => state.secret.erase(span, entropy()?)?,
                Record::ExpiredBefore(_) => {}
            }
        }
        Ok(())
    }

    fn covers(&self, Opened { id, label, .. }: &Opened) -> bool {
        self.records.iter().any(|record| match record {
            Record::File(forgotten, _) => forgotten == id,
            Record::Tag(tag, span) => span.contains(&id.interval()) && label.tags().contains(tag),
            Record::Span(span) => span.contains(&id.interval()),
            Record::ExpiredBefore(end) => id.interval() < *end,
        })
    }
}

impl Key {
    /// Selects one file, after authenticating all of it. A file that has expired but is not yet
    /// erased can be selected too.
    pub fn select_file(&self, file: Encrypted<impl Read>) -> Result<Selection, Error> {
        let opened = match file.authenticate(&self.state) {
            Err(error) if matches!(error.kind(), ErrorKind::Forgotten | ErrorKind::Expired) => {
                let read = self.payloads_read(file.stanzas());
                return Err(file.compare_with(&read, error));
            }
            opened => opened?,
        };
        let (_, payload) = file.decrypt_and_hash(&opened[0].file_key, io::sink())?;
        Ok(Selection::of_stanzas(&self.state, &opened, Some(payload)))
    }

    /// Selects the file that a header belongs to, whatever follows it here. Anyone can copy the
    /// header of a file that you have yet to read.
    pub fn select_header(&self, file: Encrypted<impl Read>) -> Result<Selection, Error> {
        Ok(Selection::of_stanzas(&self.state, &file.authenticate(&self.state)?, None))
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
        let Some(text) = tag else {
            let span = intervals.ok_or(Error::usage("name a tag or a span of time to forget"))?;
            return Ok(Selection::new(&self.state, [Record::Span(span)]));
        };
        let (names, span) = (typed_text::tag_names(text)?, intervals.unwrap_or(0..u64::MAX));
        let tags = names.iter().map(|name| self.recipient().kem.tag(name.as_bytes()));
        Ok(Selection::new(&self.state, tags.map(|tag| Record::Tag(tag, span.clone()))))
    }

    /// The largest span of whole intervals inside `span`.
    pub fn whole_intervals(&self, span: Range<SystemTime>) -> Range<SystemTime> {
        let intervals = self.intervals_within(span);
        self.recipient().start_of(intervals.start)..self.recipient().start_of(intervals.end)
    }

    /// Selects everything in a copy of this key's `journal.txt`. One that is cut off is an error.
    pub fn select_journal(&self, journal: &[u8]) -> Result<Selection, Error> {
        journal::read(journal, self.recipient()).map(|records| Selection::new(&self.state, records))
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
        let (mut summary, time) = (Summary::default(), |at| self.recipient().start_of(at));
        let (mut files, mut tags) = (HashSet::new(), HashSet::new());
        for record in &selection.records {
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
        let recipient = self.recipient();
        let first = recipient.interval_at(span.start);
        first + u64::from(recipient.start_of(first) < span.start)..recipient.interval_at(span.end)
    }
}
