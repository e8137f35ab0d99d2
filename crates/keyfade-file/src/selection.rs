//! A list of things to forget, and applying it to a key in memory.

use std::collections::BTreeSet;
use std::ops::Range;

use keyfade_puncture::pfse::{MessageId, Tag};
use keyfade_stanza::Opened;

use crate::encrypted::PayloadHash;
use crate::error::{Error, entropy};
use crate::key_state::KeyState;

/// Things for one key to forget. Making a selection changes nothing; [`Key::forget`](crate::key::Key::forget) does.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    records: Vec<Record>,
    /// The keys that it was made with. For any other, the same records mean something else.
    key_ids: BTreeSet<[u8; 8]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Record {
    /// With the hash of its payload, if that was authenticated.
    File(MessageId, Option<PayloadHash>),
    Tag(Tag, Range<u64>),
    Span(Range<u64>),
    ExpiredBefore(u64),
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

    pub(crate) fn check_key(&self, state: &KeyState) -> Result<(), Error> {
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
        let secret = state.secret.puncturable_mut();
        // Erasing comes first, so that no puncture is made only to be dropped.
        let expired = self.records.iter().filter_map(|record| match *record {
            Record::ExpiredBefore(end) => Some(end),
            _ => None,
        });
        if let Some(end) = expired.max() {
            secret.erase(..end, entropy()?)?;
            state.expired_before = state.expired_before.max(end);
        }
        for record in self.records.iter().cloned() {
            match record {
                Record::File(id, _) => secret.puncture(id, entropy()?)?,
                Record::Tag(tag, span) => secret.puncture_tag(tag, span, entropy()?)?,
                Record::Span(span) => secret.erase(span, entropy()?)?,
                Record::ExpiredBefore(_) => {}
            }
        }
        Ok(())
    }

    pub(crate) fn covers(&self, Opened { id, label, .. }: &Opened) -> bool {
        self.records.iter().any(|record| match record {
            Record::File(forgotten, _) => forgotten == id,
            Record::Tag(tag, span) => span.contains(&id.interval()) && label.tags().contains(tag),
            Record::Span(span) => span.contains(&id.interval()),
            Record::ExpiredBefore(end) => id.interval() < *end,
        })
    }
}
