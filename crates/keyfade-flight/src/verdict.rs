//! The server's half of at-most-once delivery, as one pure function.
//!
//! A client sends its data again only with the server's *clearance*, which means "this flight
//! never was accepted and never will be". A store gathers the [`Findings`] and applies the
//! [`Verdict`] in one atomic step.

use crate::Reason;

/// What a store knows about a flight when it arrives.
#[derive(Clone, Copy, Debug)]
pub struct Findings {
    /// The taken set holds every flight whose client could still honour a clearance.
    pub record_complete: bool,
    /// The flight's tag is in the taken set.
    pub taken: bool,
    /// The flight's key is, or once was, this server's.
    pub key_is_ours: bool,
    /// The flight's epoch has started on the store's clock. Slots are installed only before that.
    pub epoch_started: bool,
    /// The epoch has durably left the secret key, so no restart derives its slots again.
    pub epoch_spent: bool,
    pub slots: Slots,
    /// Why the server accepts nothing at the moment, if so.
    pub declining: Option<Reason>,
}

/// The state of a flight's slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slots {
    /// At least one of them is live.
    Live,
    /// None is, for this reason.
    Gone(Reason),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Mark the tag taken, erase the slots, and release the early data.
    Accept,
    /// Erase any live slots, and let the client send again.
    Clear(Reason),
    /// Change nothing and promise nothing.
    Withhold(Reason),
}

pub fn decide(found: Findings) -> Verdict {
    if !found.record_complete {
        Verdict::Withhold(Reason::RecordLost)
    } else if found.taken {
        Verdict::Withhold(Reason::Replayed)
    } else if !found.key_is_ours {
        Verdict::Withhold(Reason::UnknownKey)
    } else if !found.epoch_started {
        // Even with its slots installed: a restored backup could still install them again.
        Verdict::Withhold(Reason::EpochAhead)
    } else if !found.epoch_spent {
        // A restart with the clock set back could still open this epoch.
        Verdict::Withhold(found.declining.unwrap_or(Reason::StoreFailed))
    } else {
        match (found.slots, found.declining) {
            (Slots::Live, None) => Verdict::Accept,
            (_, Some(reason)) | (Slots::Gone(reason), None) => Verdict::Clear(reason),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FRESH: Findings = Findings {
        record_complete: true,
        taken: false,
        key_is_ours: true,
        epoch_started: true,
        epoch_spent: true,
        slots: Slots::Live,
        declining: None,
    };

    #[test]
    fn a_settled_flight_is_accepted_or_cleared() {
        let full = Findings { slots: Slots::Gone(Reason::EpochFull), ..FRESH };
        let busy = Findings { declining: Some(Reason::Overloaded), ..FRESH };
        assert_eq!(decide(FRESH), Verdict::Accept);
        assert_eq!(decide(full), Verdict::Clear(Reason::EpochFull));
        assert_eq!(decide(busy), Verdict::Clear(Reason::Overloaded));
    }

    #[test]
    fn each_doubt_alone_withholds() {
        for slots in [Slots::Live, Slots::Gone(Reason::EpochFull)] {
            let base = Findings { slots, ..FRESH };
            for (found, reason) in [
                (Findings { record_complete: false, ..base }, Reason::RecordLost),
                (Findings { taken: true, ..base }, Reason::Replayed),
                (Findings { key_is_ours: false, ..base }, Reason::UnknownKey),
                (Findings { epoch_started: false, ..base }, Reason::EpochAhead),
                (Findings { epoch_spent: false, ..base }, Reason::StoreFailed),
            ] {
                assert_eq!(decide(found), Verdict::Withhold(reason));
                let busy = Findings { declining: Some(Reason::Overloaded), ..found };
                assert!(matches!(decide(busy), Verdict::Withhold(_)));
            }
        }
    }
}
