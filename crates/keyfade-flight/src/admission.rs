//! The server's half of at-most-once delivery. Every verdict on a flight is made in this file.
//!
//! A client sends its data again only with the server's *clearance*, which means "this flight never
//! was accepted and never will be". A clearance is *dated*: it says how far back the server's record
//! reaches, and the client checks that its flight left later. A flight passes through these steps, each
//! of which takes the result of the one before:
//!
//! 1. [`Flight::check`] finds its key and checks its signature and server name. Its source is then
//!    [charged](crate::budget::Budgets::charge).
//! 2. The slot store reports its [`Findings`], and erases the flight's slots in the same atomic step.
//! 3. [`Flight::claim`] judges those findings, and [`Slot::open`] decrypts with a slot that was taken.
//! 4. [`Decision::for_client`] lets the handshake go on, or not.
//! 5. [`Verdict::after_handshake`] gives the answer that is sent, once TLS has dealt with the data.

use std::sync::Arc;
use std::time::Duration;

use keyfade_core::SharedSecret;
use keyfade_puncture::bfe::{Ciphertext, PublicKey};
use zeroize::Zeroizing;

use crate::access::Policy;
use crate::catalog::Catalog;
use crate::early_data::{EarlyData, Reason};
use crate::ml_kem;
use crate::options::KeyCheck;
use crate::schedule::Schedule;

/// Names one of a server's KEM keys.
pub type KeyDigest = [u8; 32];

/// Sets one flight apart from all others.
pub type Tag = [u8; 32];

/// What a ClientHello offers a server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offer {
    /// The PSK's identity as it was sent.
    pub identity: Vec<u8>,
    pub ciphertext: Vec<u8>,
    pub server_name: Option<String>,
    pub asks_for_clearance: bool,
    pub reads_dates: bool,
    pub has_early_data: bool,
    pub key_check: Option<KeyCheck>,
}

/// A flight for one of the server's keys, whose signature has been checked.
#[derive(Debug)]
pub struct Flight {
    key: PublicKey,
    schedule: Schedule,
    ciphertext: Ciphertext,
    ml_kem: Option<MlKemPart>,
    declining: Option<Reason>,
    reads_dates: bool,
}

#[derive(Debug)]
struct MlKemPart {
    key: Arc<ml_kem::KeyPair>,
    ciphertext: ml_kem::Ciphertext,
    /// The bytes of the puncturable ciphertext, which the PSK covers.
    inner: Vec<u8>,
}

/// What a slot store needs to know about a flight.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub key: &'a KeyDigest,
    pub epoch: u64,
    pub tag: &'a Tag,
    pub slots: &'a [u32],
    /// If set, the store hands over no slot.
    pub declining: Option<Reason>,
}

/// What a store does to a flight about which it has no [doubt](History::doubt).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handling {
    /// Erase its slots. If one was live, record its tag and hand that slot over.
    Accept,
    /// Erase its slots.
    Erase,
    /// Record its tag, and leave its slots for other flights. The tag must last as long as they do.
    Record,
}

/// What a store knew of a flight when it arrived.
///
/// Unless there is a [doubt](History::doubt), the store has carried out the flight's [`Handling`].
#[derive(Debug)]
pub struct Findings {
    pub history: History,
    /// The store's own reason to accept nothing, if it has one.
    pub declining: Option<Reason>,
    /// The last copy of a slot, if the store has recorded the flight's tag. Otherwise, why not.
    pub slot: Result<Slot, Reason>,
}

/// Whether the store can speak for the flight's past and future.
#[derive(Clone, Copy, Debug)]
pub struct History {
    /// If this flight was accepted within so long, on a monotonic clock, it is in the replay record.
    pub covered: Duration,
    /// The flight's tag is in the replay record.
    pub replayed: bool,
    /// The flight's key is, or once was, this server's.
    pub key_is_ours: bool,
    /// The flight's epoch has started on the store's clock. Slots are installed only before that.
    pub epoch_started: bool,
    /// No slots of the epoch can be installed any more, by this run of the keeper or a later one.
    pub epoch_spent: bool,
}

/// The store could not be reached, or could not make its erasure durable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StoreFailed;

/// A one-use key that the store has erased and handed over.
pub struct Slot {
    pub number: u32,
    pub bytes: Zeroizing<Vec<u8>>,
}

/// A flight's fate. It can be accepted only with a `T`: first its slot, and then its secret.
#[derive(Debug)]
pub enum Admission<T> {
    Accept(T),
    Clear(Reason),
    ClearDated(Reason, Duration),
    Withhold(Reason),
}

pub type Claim = Admission<Slot>;
pub type Decision = Admission<SharedSecret>;

/// What the server tells the client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The early data goes to the application.
    Accept,
    /// It never has and never will, so the client may send it again. This holds for a flight that left
    /// within the key's clearance window.
    Clear(Reason),
    /// The same, for a flight that left within this long.
    ClearDated(Reason, Duration),
    /// The server promises nothing.
    Withhold(Reason),
}

impl Offer {
    /// The key whose whole digest the sender has shown that it knows.
    pub fn checked_key(&self, catalog: &Catalog) -> Option<KeyDigest> {
        let (check, mut digests) = (self.key_check?, catalog.keys().map(|(key, _)| *key.id()));
        digests.find(|digest| check.matches(digest, &self.ciphertext))
    }
}

impl Flight {
    /// Checks a flight against the current and retired keys. A failure is final, except that a server
    /// of a cluster may try an [unknown key](Decision::is_unknown_key) again with a newer catalog.
    pub fn check(offer: &Offer, catalog: &Catalog, policy: &Policy) -> Result<Self, Decision> {
        // Only certified clients get the public key, so its check keeps strangers from its slots.
        let checked_key = match policy.requires_certificate() {
            true if offer.key_check.is_none() => {
                return Err(Admission::Withhold(Reason::Anonymous));
            }
            true => {
                Some(offer.checked_key(catalog).ok_or(Admission::Withhold(Reason::UnknownKey))?)
            }
            false => None,
        };
        let mut keys =
            catalog.keys().filter(|(key, _)| checked_key.is_none_or(|it| it == *key.id()));
        let damaged = Admission::Withhold(Reason::Damaged);
        let Ok((ml_kem, inner)) = ml_kem::Ciphertext::split(&offer.ciphertext) else {
            return Err(damaged);
        };
        let verified = keys.find_map(|(key, schedule)| match Ciphertext::verify(key, inner) {
            Err(keyfade_puncture::Error::WrongKey) => None,
            result => Some((key.clone(), schedule, result)),
        });
        let (key, schedule, ciphertext) =
            verified.ok_or(Admission::Withhold(Reason::UnknownKey))?;
        let ciphertext = ciphertext.map_err(|_| damaged)?;

        let reads_dates = offer.reads_dates;
        let mut flight =
            Self { key, schedule, ciphertext, ml_kem: None, declining: None, reads_dates };
        if let Some(ciphertext) = ml_kem {
            match catalog.ml_kem.find(&ciphertext) {
                Some(key) => {
                    flight.ml_kem = Some(MlKemPart { key, ciphertext, inner: inner.into() })
                }
                None => flight.decline(Reason::KeyRetired),
            }
        }
        // TLS libraries do not compare server names for an external PSK.
        if offer.server_name.as_ref().is_some_and(|name| !policy.server_names.cover(name)) {
            flight.decline(Reason::Negotiation);
        }
        Ok(flight)
    }

    /// Whether the flight is for the catalog's current key, with an ML-KEM key that the catalog lacks.
    /// A server of a cluster may check it again with a newer catalog.
    pub fn lacks_ml_kem_key(&self, catalog: &Catalog) -> bool {
        self.declining == Some(Reason::KeyRetired) && self.key.id() == catalog.key.id()
    }

    /// Makes sure that the flight is not accepted, as when the server is overloaded. Call it before
    /// the store is asked.
    pub fn decline(&mut self, reason: Reason) {
        self.declining.get_or_insert(reason);
    }

    /// Declines the flight so that it erases no slots, whatever else is wrong with it.
    pub fn spare_slots(&mut self) {
        self.declining = Some(Reason::OverBudget);
    }

    pub fn key(&self) -> &PublicKey {
        &self.key
    }

    pub fn schedule(&self) -> Schedule {
        self.schedule
    }

    /// How many flights like this one are worth opening together.
    pub fn batch_len(&self) -> usize {
        self.ciphertext.batch_len()
    }

    pub fn request(&self) -> Request<'_> {
        let Self { key, ciphertext, declining, .. } = self;
        let (epoch, tag, slots) = (ciphertext.epoch(), ciphertext.tag(), ciphertext.slots());
        Request { key: key.id(), epoch, tag, slots, declining: *declining }
    }

    /// Judges what the store found for [`Self::request`].
    pub fn claim(&self, findings: Result<Findings, StoreFailed>) -> Claim {
        match claim(findings, self.declining) {
            Admission::ClearDated(reason, covered) if !self.reads_dates => {
                match covered >= self.schedule.timing.retention {
                    true => Admission::Clear(reason),
                    false => Admission::Withhold(Reason::RecordLost),
                }
            }
            claim => claim,
        }
    }
}

impl Request<'_> {
    pub fn handling(&self) -> Handling {
        match self.declining {
            None => Handling::Accept,
            Some(Reason::OverBudget) => Handling::Record,
            Some(_) => Handling::Erase,
        }
    }
}

impl History {
    /// Why the server cannot promise anything about the flight, if so. The store then changes nothing.
    pub fn doubt(&self) -> Option<Reason> {
        if self.replayed {
            Some(Reason::Replayed)
        } else if !self.key_is_ours {
            Some(Reason::UnknownKey)
        } else if !self.epoch_started {
            // Even if its slots are installed, because a restored backup could install them again.
            Some(Reason::EpochAhead)
        } else if !self.epoch_spent {
            // A restart with the clock set back could still open this epoch.
            Some(Reason::StoreFailed)
        } else {
            None
        }
    }
}

fn claim(findings: Result<Findings, StoreFailed>, declining: Option<Reason>) -> Claim {
    let Ok(findings) = findings else { return Admission::Withhold(Reason::StoreFailed) };
    let declining = findings.declining.or(declining);
    match (findings.history.doubt(), declining, findings.slot) {
        // A reason to decline, such as a clock jump, is also why the epoch is still in the key.
        (Some(Reason::StoreFailed), Some(reason), _) => Admission::Withhold(reason),
        (Some(reason), ..) => Admission::Withhold(reason),
        (None, Some(reason), _) | (None, None, Err(reason)) => {
            Admission::ClearDated(reason, findings.history.covered)
        }
        // A live slot needs no record to vouch for it: acceptance erases all of a flight's slots, and a
        // store never keeps spared ones without their tag.
        (None, None, Ok(slot)) => Admission::Accept(slot),
    }
}

impl Claim {
    /// The slot to [open](Slot::open) the flight with, or else the decision.
    pub fn into_slot(self) -> Result<Slot, Decision> {
        match self {
            Self::Accept(slot) => Ok(slot),
            Self::Clear(reason) => Err(Admission::Clear(reason)),
            Self::ClearDated(reason, covered) => Err(Admission::ClearDated(reason, covered)),
            Self::Withhold(reason) => Err(Admission::Withhold(reason)),
        }
    }
}

impl Slot {
    /// Decrypts the flight that took this slot. That takes about a millisecond.
    pub fn open(self, flight: &Flight) -> Decision {
        Self::open_each(vec![(self, flight)]).remove(0)
    }

    /// Like [`Self::open`] for each. See [`Flight::batch_len`].
    pub fn open_each(all: Vec<(Self, &Flight)>) -> Vec<Decision> {
        let parts =
            all.iter().map(|(slot, flight)| (&flight.ciphertext, slot.number, &slot.bytes[..]));
        let secrets = Ciphertext::open_each(&Vec::from_iter(parts));
        let decide = |((_, flight), secret): (&(Self, &Flight), _)| match secret {
            Ok(secret) => Admission::Accept(match &flight.ml_kem {
                Some(part) => part.key.unwrap(&part.ciphertext, (&part.inner, &secret)),
                None => secret,
            }),
            // This connection holds the tag and will release no data, so it may give clearance.
            Err(_) => Admission::Clear(Reason::Damaged),
        };
        all.iter().zip(secrets).map(decide).collect()
    }
}

impl std::fmt::Debug for Slot {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Slot").field("number", &self.number).finish_non_exhaustive()
    }
}

impl<T> Admission<T> {
    pub fn verdict(&self) -> Verdict {
        match *self {
            Self::Accept(_) => Verdict::Accept,
            Self::Clear(reason) => Verdict::Clear(reason),
            Self::ClearDated(reason, covered) => Verdict::ClearDated(reason, covered),
            Self::Withhold(reason) => Verdict::Withhold(reason),
        }
    }

    /// What an accepted flight comes with.
    pub fn accepted(self) -> Option<T> {
        if let Self::Accept(value) = self { Some(value) } else { None }
    }
}

impl Decision {
    /// For a flight whose [`Slot::open`], or whose store, never answered.
    pub fn interrupted() -> Self {
        Self::Withhold(Reason::StoreFailed)
    }

    pub fn is_unknown_key(&self) -> bool {
        self.verdict() == Verdict::Withhold(Reason::UnknownKey)
    }

    /// Fails if the connection must be dropped. A stock client does not ask for clearance, and would
    /// send its data again after any completed handshake.
    pub fn for_client(self, offer: &Offer) -> Result<Self, Reason> {
        match self {
            Self::Withhold(reason) if !offer.asks_for_clearance => Err(reason),
            decision => Ok(decision),
        }
    }
}

impl Verdict {
    /// The verdict to send, given whether TLS took the early data. It may drop an accepted flight's
    /// data, as after a HelloRetryRequest. This connection holds the tag, so it alone can clear that.
    pub fn after_handshake(self, tls_took_data: bool) -> Self {
        match self {
            Self::Accept if !tls_took_data => Self::Clear(Reason::Negotiation),
            verdict => verdict,
        }
    }

    /// What to tell the server's application about a flight with this final verdict.
    pub fn early_data(self, offer: &Offer) -> EarlyData {
        match self {
            _ if !offer.has_early_data => EarlyData::NotSent(Reason::NotOffered),
            Self::Accept => EarlyData::Accepted,
            Self::Clear(reason) | Self::ClearDated(reason, _) | Self::Withhold(reason) => {
                EarlyData::Rejected(reason)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CERTAIN: History = History {
        covered: Duration::from_secs(7),
        replayed: false,
        key_is_ours: true,
        epoch_started: true,
        epoch_spent: true,
    };

    fn verdict(history: History, has_slot: bool, declining: Option<Reason>) -> Verdict {
        let slot = Slot { number: 1, bytes: Zeroizing::default() };
        let slot = has_slot.then_some(slot).ok_or(Reason::EpochFull);
        claim(Ok(Findings { history, declining: None, slot }), declining).verdict()
    }

    #[test]
    fn a_flight_without_doubt_is_accepted_or_cleared() {
        let busy = Reason::Overloaded;
        assert_eq!(verdict(CERTAIN, true, None), Verdict::Accept);
        assert_eq!(
            verdict(CERTAIN, false, None),
            Verdict::ClearDated(Reason::EpochFull, CERTAIN.covered)
        );
        assert_eq!(verdict(CERTAIN, true, Some(busy)), Verdict::ClearDated(busy, CERTAIN.covered));
    }

    #[test]
    fn each_doubt_alone_withholds() {
        for (history, reason) in [
            (History { replayed: true, ..CERTAIN }, Reason::Replayed),
            (History { key_is_ours: false, ..CERTAIN }, Reason::UnknownKey),
            (History { epoch_started: false, ..CERTAIN }, Reason::EpochAhead),
            (History { epoch_spent: false, ..CERTAIN }, Reason::StoreFailed),
        ] {
            for has_slot in [false, true] {
                assert_eq!(verdict(history, has_slot, None), Verdict::Withhold(reason));
                let busy = verdict(history, has_slot, Some(Reason::Overloaded));
                assert!(matches!(busy, Verdict::Withhold(_)));
            }
        }
        assert_eq!(claim(Err(StoreFailed), None).verdict(), Verdict::Withhold(Reason::StoreFailed));
    }
}
