//! Files past a key's window: always refused, and erased once the clock can be believed.

use std::time::{Duration, SystemTime};

use keyfade_stanza::{Opened, Stanza};

use crate::clock_record::{self, ClockRecord};
use crate::error::{Error, ErrorKind};
use crate::key::Key;
use crate::key_state::KeyState;
use crate::selection::{Record, Selection};
use crate::typed_text::timestamp;

/// What has outlived a key's window, and is not yet erased.
#[derive(Clone, Debug)]
pub struct Expiry {
    selection: Selection,
    believed: Selection,
    believed_from: Option<SystemTime>,
}

impl Expiry {
    /// All of the expired intervals, if the clock is right.
    pub fn selection(&self) -> &Selection {
        &self.selection
    }

    /// The part of [`Self::selection`] that is expired by a clock that the key believes.
    pub fn believed(&self) -> &Selection {
        &self.believed
    }

    /// Whether some of it is held back, because the clock made a long step and may be wrong.
    pub fn is_suspect(&self) -> bool {
        self.believed_from.is_some()
    }

    /// If it is suspect, the time from which a use of the key will erase it.
    pub fn believed_from(&self) -> Option<SystemTime> {
        self.believed_from
    }
}

impl Key {
    /// When a file made at `time` expires.
    pub fn expiry_of(&self, time: SystemTime) -> Option<SystemTime> {
        self.expiry_of_interval(self.recipient().0.interval_at(time))
    }

    /// Selects what is older than the window.
    pub fn select_expired(&self, now: SystemTime) -> Expiry {
        self.expiry(now, self.clock_record().after_use(now, self.grace()))
    }

    /// Makes the key refuse what is older than the window, and erase it if it believes the clock, as
    /// every use of a key should. A failure to erase is logged, and leaves the key usable.
    ///
    /// The grace period is a day, or a quarter of the window if that is less. A step of up to that
    /// since the key's last use is believed at once. A longer one is believed at a use that is a
    /// grace period later, unless the clock has gone back meanwhile.
    pub fn expire(&mut self, now: SystemTime) {
        match self.erase_expired(now) {
            Err(error) if !self.select_expired(now).selection.is_empty() => {
                tracing::warn!("expired files are refused, but could not be erased: {error}")
            }
            _ => {}
        }
    }

    /// Like [`Self::expire`], but returns any failure, or else what was due.
    pub fn erase_expired(&mut self, now: SystemTime) -> Result<Expiry, Error> {
        let grace = self.grace();
        self.record_use(now, |stored| stored.after_use(now, grace))
    }

    /// Like [`Self::erase_expired`], but believes the clock however far it has stepped.
    pub fn erase_expired_trusting_clock(&mut self, now: SystemTime) -> Result<Expiry, Error> {
        self.record_use(now, |_| ClockRecord::believing(now))
    }

    /// For a use that erases nothing: if the clock has come back from a step that the key had noted,
    /// the step no longer counts as having lasted.
    pub fn notice_clock(&self, now: SystemTime) {
        let stored = self.clock_record();
        let record = stored.after_use(now, self.grace());
        if stored.noted.is_some_and(|noted| now < noted) && record.noted != stored.noted {
            // A key that cannot be written erases nothing either.
            let _ = record.store(self.path(), self.recipient().key_id());
        }
    }

    /// Opens the stanzas that are still within the window. An expired one is refused even if its
    /// interval is not erased yet.
    pub(crate) fn open_stanzas(&self, stanzas: &[Stanza]) -> Result<Vec<Opened>, Error> {
        let mut opened = self.state.unwrap(stanzas)?;
        let last_expiry = self.last_expiry(&opened);
        opened.retain(|stanza| {
            self.expiry_of_interval(stanza.id.interval()).is_none_or(|expiry| self.now() < expiry)
        });
        match last_expiry.filter(|_| opened.is_empty()) {
            None => Ok(opened),
            Some(expiry) => Err(Error::new(
                ErrorKind::Expired,
                format_args!(
                    "the file has expired: its window ended at {}, and this machine's clock says \
                     {}; it is not erased yet, so if that is wrong, correct the clock",
                    timestamp(expiry),
                    timestamp(self.now())
                ),
            )),
        }
    }

    /// A warning for a file in the last quarter of its window. Editors such as sops keep a file's
    /// first date, so it may be in daily use.
    pub(crate) fn expiry_notice(&self, opened: &[Opened]) -> Option<String> {
        let (expiry, window) = (self.last_expiry(opened)?, self.state.window()?);
        (expiry <= self.now() + window / 4).then(|| {
            format!(
                "this file expires at {}; to keep it, encrypt it afresh (`sops rotate` does that), \
                 since editing may not renew it",
                timestamp(expiry)
            )
        })
    }

    fn record_use(
        &mut self,
        now: SystemTime,
        next: impl FnOnce(ClockRecord) -> ClockRecord,
    ) -> Result<Expiry, Error> {
        self.now = Some(now);
        self.while_locked(|key| {
            let stored = key.clock_record();
            let record = next(stored);
            let expiry = key.expiry(now, record);
            key.forget(&expiry.believed)?;
            if key.state.window().is_some() && !record.is_near(&stored, key.grace()) {
                record.store(key.path(), key.recipient().key_id())?;
            }
            Ok(expiry)
        })
    }

    fn expiry(&self, now: SystemTime, record: ClockRecord) -> Expiry {
        let [selection, believed] =
            [now, record.believed.min(now)].map(|time| expired_by(&self.state, time));
        let is_held_back = selection.records() != believed.records();
        let believed_from = record.noted.filter(|_| is_held_back).map(|noted| noted + self.grace());
        Expiry { selection, believed, believed_from }
    }

    fn clock_record(&self) -> ClockRecord {
        let oldest_kept = self.recipient().0.start_of(self.state.expired_before);
        let erased_at = match self.state.window().filter(|_| self.state.expired_before > 0) {
            Some(window) => oldest_kept.checked_add(window).unwrap_or(oldest_kept),
            None => SystemTime::UNIX_EPOCH,
        };
        ClockRecord::load(self.path(), self.recipient().key_id(), erased_at)
    }

    fn grace(&self) -> Duration {
        clock_record::grace(self.state.window().unwrap_or(Duration::MAX))
    }

    fn last_expiry(&self, opened: &[Opened]) -> Option<SystemTime> {
        self.expiry_of_interval(opened.iter().map(|stanza| stanza.id.interval()).max()?)
    }

    fn expiry_of_interval(&self, interval: u64) -> Option<SystemTime> {
        self.recipient().0.start_of(interval + 1).checked_add(self.state.window()?)
    }
}

/// The intervals that have expired by `time` and are still in the key.
pub(crate) fn expired_by(state: &KeyState, time: SystemTime) -> Selection {
    let oldest_kept = state.window().and_then(|window| time.checked_sub(window));
    let end = oldest_kept.map(|oldest| state.recipient.0.interval_at(oldest));
    Selection::new(state, end.filter(|&end| end > state.expired_before).map(Record::ExpiredBefore))
}
