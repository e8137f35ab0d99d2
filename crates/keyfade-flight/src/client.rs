//! The client's half of at-most-once delivery: whom it trusts, when it sends a flight, and when it
//! may send that flight's data again.
//!
//! A connection is [begun](Client::begin), [sent](Attempt::send), [judged](Sent::judge) once its
//! handshake is over, and [reported](Client::finish).

use keyfade_core::time::{BootTime, WallTime};
use keyfade_core::{DecodeError, Entropy, SharedSecret};

use crate::admission::Verdict;
use crate::early_data::{EarlyData, Reason};
use crate::endpoint::Pin;
use crate::refresh::{KnownServer, Refresh};
use crate::server_key::{KeyFields, ServerKey};

/// What a client knows about one server.
#[derive(Debug)]
pub struct Client {
    provisioned: Option<ServerKey>,
    fetched: Option<KnownServer>,
    /// A flight was cleared since the last refresh, so the key or the clock may be out of date.
    was_cleared: bool,
}

/// Who judges the server's certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    /// The TLS library has verified the chain and the name before a handshake is judged here.
    Authorities,
    /// The certificate's key must be pinned in the server's key.
    Pins,
}

/// What a connection is to carry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Early data, if the key allows it now.
    Flight,
    /// An ordinary handshake, for this reason.
    Handshake(Reason),
}

/// One connection, before anything has left.
#[derive(Clone, Debug)]
pub struct Attempt {
    /// The key and the epoch for its flight, or why it has none.
    flight: Result<(ServerKey, u64), Reason>,
    /// `None` if authorities vouch for the server.
    pins: Option<Vec<Pin>>,
}

/// One connection whose ClientHello may have left.
#[derive(Clone, Debug)]
pub struct Sent {
    attempt: Attempt,
    at: BootTime,
    may_repeat: bool,
}

/// What TLS reports about a completed handshake.
#[derive(Clone, Copy, Debug)]
pub struct Handshake {
    pub proof: Proof,
    pub early_data_accepted: bool,
    /// The clearance extension, if the server sent one that decodes.
    pub answer: Option<Verdict>,
}

/// How the server proved who it is.
#[derive(Clone, Copy, Debug)]
pub enum Proof {
    /// It knew the flight's secret, which only the key's owner can recover.
    Psk,
    /// It signed with the certificate key that has this pin, if that could be read.
    Certificate(Option<Pin>),
}

/// A handshake after which the connection may go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    NotSent(Reason),
    Accepted,
    /// The data may be sent again, because the server cleared it.
    Cleared(Reason),
    /// Clearance was withheld, but the caller said that sending again does no harm.
    Repeatable(Reason),
}

/// A handshake after which nothing more may be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    NotPinned,
    Withheld(Reason),
}

impl Client {
    /// `cached` is an earlier run's [`Self::cached`].
    pub fn new(provisioned: Option<ServerKey>, cached: Option<KnownServer>) -> Self {
        Self { provisioned, fetched: cached, was_cleared: false }
    }

    /// What to keep for a later run.
    pub fn cached(&self) -> Option<&KnownServer> {
        self.fetched.as_ref()
    }

    /// The server's key. Without one, the first connection must be a refresh.
    pub fn key(&self, now: WallTime) -> Option<ServerKey> {
        self.known(now).map(|known| known.key().clone())
    }

    /// Whether to fetch the server's key and time. Connections still work until then.
    pub fn wants_refresh(&self, now: WallTime) -> bool {
        self.was_cleared || self.known(now).is_none_or(|known| known.wants_refresh(now))
    }

    pub fn begin(&self, purpose: Purpose, trust: Trust, now: WallTime) -> Attempt {
        let known = self.known(now);
        let flight = match (purpose, &known) {
            (Purpose::Handshake(reason), _) => Err(reason),
            (Purpose::Flight, None) => Err(Reason::StaleKey),
            (Purpose::Flight, Some(known)) => known.epoch(now).map(|it| (known.key().clone(), it)),
        };
        // A fetched key adds pins and removes none, so that a thief of the certificate key cannot
        // lock the spare key out.
        let keys = self.provisioned.iter().chain(known.as_ref().map(KnownServer::key));
        let pins =
            (trust == Trust::Pins).then(|| keys.flat_map(KeyFields::pins).copied().collect());
        Attempt { flight, pins }
    }

    /// Learns from a connection's outcome, which is `None` if it failed or was abandoned. Returns
    /// whether [`Self::cached`] has changed.
    ///
    /// After a flight with neither acceptance nor clearance, no more are sent until a refresh.
    pub fn finish(&mut self, sent: &Sent, outcome: Option<Outcome>, now: WallTime) -> bool {
        self.was_cleared |= matches!(outcome, Some(Outcome::Cleared(_)));
        let is_in_doubt =
            sent.has_flight() && matches!(outcome, None | Some(Outcome::Repeatable(_)));
        if is_in_doubt {
            self.fetched = self.known(now).map(KnownServer::into_stale);
        }
        is_in_doubt
    }

    /// Takes in the answer to a refresh, from a server whose certificate was trusted and ends at
    /// `certificate_end`.
    pub fn refresh(
        &mut self,
        answer: &[u8],
        now: WallTime,
        certificate_end: WallTime,
    ) -> Result<ServerKey, DecodeError> {
        let mut refresh = Refresh::from_bytes(answer)?;
        // An unchanged key keeps the tables that were built for it.
        let key = self.key(now).filter(|old| *old == refresh.key).unwrap_or(refresh.key);
        refresh.key = key.clone();
        self.fetched = Some(KnownServer::refreshed(refresh, now, certificate_end));
        self.was_cleared = false;
        Ok(key)
    }

    /// A fetched key lasts only as long as the certificate that vouched for it.
    fn known(&self, now: WallTime) -> Option<KnownServer> {
        let fetched = self.fetched.clone().filter(|known| known.is_valid(now));
        fetched.or_else(|| self.provisioned.clone().map(KnownServer::provisioned))
    }
}

impl Attempt {
    /// The key that its flight is for, if it has one.
    pub fn flight_key(&self) -> Option<&ServerKey> {
        self.flight.as_ref().ok().map(|(key, _)| key)
    }

    /// The flight's PSK identity and PSK, if it has one.
    pub fn encapsulate(
        &self,
        entropy: Entropy,
    ) -> Result<Option<(Vec<u8>, SharedSecret)>, keyfade_puncture::Error> {
        let flight = self.flight.as_ref().ok();
        flight.map(|(key, epoch)| key.kem().encapsulate(*epoch, entropy)).transpose()
    }

    /// Call it before the ClientHello leaves. With `may_repeat`, delivering the early data twice does
    /// no harm, as when there is none.
    pub fn send(self, now: BootTime, may_repeat: bool) -> Sent {
        Sent { attempt: self, at: now, may_repeat }
    }
}

impl Sent {
    pub fn has_flight(&self) -> bool {
        self.attempt.flight.is_ok()
    }

    /// Judges a completed handshake. Until this succeeds, send nothing more.
    pub fn judge(&self, handshake: Handshake, now: BootTime) -> Result<Outcome, Failure> {
        let is_trusted = match (handshake.proof, &self.attempt.pins) {
            (Proof::Psk, _) => self.has_flight(),
            (Proof::Certificate(_), None) => true,
            (Proof::Certificate(pin), Some(pins)) => pin.is_some_and(|pin| pins.contains(&pin)),
        };
        if !is_trusted {
            return Err(Failure::NotPinned);
        }
        let window = match &self.attempt.flight {
            Ok((key, _)) => key.schedule().timing.clearance_window,
            Err(reason) => return Ok(Outcome::NotSent(*reason)),
        };
        if handshake.early_data_accepted {
            return Ok(Outcome::Accepted);
        }
        // The server remembers a flight only for so long, so a late clearance proves nothing.
        let doubt = match handshake.answer {
            Some(Verdict::Clear(reason)) if now.since(self.at) <= window => {
                return Ok(Outcome::Cleared(reason));
            }
            Some(Verdict::Clear(_)) => Reason::LateClearance,
            Some(Verdict::Withhold(reason)) => reason,
            Some(Verdict::Accept) | None => Reason::NoAnswer,
        };
        if self.may_repeat { Ok(Outcome::Repeatable(doubt)) } else { Err(Failure::Withheld(doubt)) }
    }
}

impl Outcome {
    /// What to tell the application. Unless this is `Accepted`, the data follows the handshake.
    pub fn early_data(self) -> EarlyData {
        match self {
            Self::NotSent(reason) => EarlyData::NotSent(reason),
            Self::Accepted => EarlyData::Accepted,
            Self::Cleared(reason) | Self::Repeatable(reason) => EarlyData::Rejected(reason),
        }
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {
            Self::NotPinned => f.write_str(
                "the server's certificate is not trusted: its key is not pinned in server.pub; \
                 check the address and that file",
            ),
            Self::Withheld(reason) => EarlyData::Rejected(reason).fmt(f),
        }
    }
}
