//! The client's half of at-most-once delivery: whom it trusts, when it sends a flight, and when it
//! may send that flight's data again.
//!
//! A connection is [begun](Client::begin), [sent](Attempt::send), [judged](Sent::judge) once its
//! handshake is over, and [reported](Client::finish).

use std::time::Duration;

use keyfade_core::time::{BootTime, Reading, WallTime};
use keyfade_core::{Entropy, SharedSecret};

use crate::admission::Verdict;
use crate::early_data::{EarlyData, Reason};
use crate::endpoint::Pin;
use crate::known_server::{BootId, KnownServer, RefreshError, TrustId};
use crate::options::{KeyCheck, Options};
use crate::refresh::Refresh;
use crate::server_key::{KeyFields, ServerKey};

/// How long a client waits before it tries a routine check of the certificate again.
const BETWEEN_CHECKS: Duration = Duration::from_secs(60);

/// What a client knows about one server.
#[derive(Debug)]
pub struct Client {
    /// A fetched key adds pins and removes none of these, so that a thief of the certificate key cannot
    /// lock the spare key out.
    provisioned_pins: Vec<Pin>,
    known: Option<KnownServer>,
    /// `known` has changed since it was last [taken](Self::take_unsaved).
    is_unsaved: bool,
    trust: TrustId,
    boot_id: BootId,
    /// A flight was cleared since the last refresh, so the key or the clock may be out of date.
    was_cleared: bool,
    next_check: BootTime,
}

/// What a client starts from.
#[derive(Clone, Debug, Default)]
pub struct Start {
    pub provisioned: Option<ServerKey>,
    /// What an earlier run with the same provisioned key [saved](Client::take_unsaved).
    pub cached: Option<KnownServer>,
    pub trust: TrustId,
    pub boot_id: BootId,
    /// The client has revocation lists, so it checks the certificate before its first flight.
    pub checks_first: bool,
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
    has_certificate: bool,
    uses_ml_kem: bool,
}

/// What an [`Attempt`] puts in its ClientHello.
#[derive(Debug)]
pub struct Hello {
    /// The flight's PSK identity and PSK, if it has one.
    pub flight: Option<(Vec<u8>, SharedSecret)>,
    pub options: Options,
}

/// One connection whose ClientHello may have left.
#[derive(Clone, Debug)]
pub struct Sent {
    attempt: Attempt,
    at: Reading,
    may_repeat: bool,
}

/// What TLS reports about a completed handshake.
#[derive(Clone, Copy, Debug)]
pub struct Handshake {
    pub proof: ServerProof,
    pub early_data_accepted: bool,
    /// The clearance extension, if the server sent one that decodes.
    pub answer: Option<Verdict>,
}

/// How the server proved who it is.
#[derive(Clone, Copy, Debug)]
pub enum ServerProof {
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
    /// A cached key comes before the provisioned one for good, since it may have replaced that.
    pub fn new(
        Start { provisioned, cached, trust, boot_id, checks_first }: Start,
        now: Reading,
    ) -> Self {
        let provisioned_pins = provisioned.iter().flat_map(KeyFields::pins).copied().collect();
        let mut known = cached.or(provisioned.map(|key| KnownServer::provisioned(key, trust, now)));
        known
            .iter_mut()
            .filter(|it| checks_first && !it.is_fetched())
            .for_each(KnownServer::mark_stale);
        let is_unsaved = known.as_mut().is_some_and(|known| known.resume(boot_id, now));
        let (was_cleared, next_check) = (false, BootTime::ZERO);
        Self { provisioned_pins, known, is_unsaved, trust, boot_id, was_cleared, next_check }
    }

    pub fn has_unsaved(&self) -> bool {
        self.is_unsaved
    }

    /// What to keep for a later run, if that has changed.
    pub fn take_unsaved(&mut self) -> Option<KnownServer> {
        std::mem::take(&mut self.is_unsaved).then(|| self.known.clone())?
    }

    /// After a change of authorities or revocation lists, early data waits for a refresh under them.
    pub fn set_trust(&mut self, trust: TrustId) {
        self.trust = trust;
    }

    /// The server's key. Without one, the first connection must be a refresh.
    pub fn key(&self) -> Option<ServerKey> {
        self.known.as_ref().map(|known| known.key().clone())
    }

    /// Whether to fetch the server's key and time. Connections still work until then.
    pub fn wants_refresh(&self, now: Reading) -> bool {
        let wants = |known: &KnownServer| {
            known.needs_refresh(&self.trust, now)
                || (known.is_check_due(now) && now.boot >= self.next_check)
        };
        self.was_cleared || self.known.as_ref().is_none_or(wants)
    }

    /// With `has_certificate`, the client will [prove](crate::proof) who it is.
    pub fn begin(
        &self,
        purpose: Purpose,
        trust: Trust,
        has_certificate: bool,
        now: Reading,
    ) -> Attempt {
        let flight = match (purpose, &self.known) {
            (Purpose::Handshake(reason), _) => Err(reason),
            (Purpose::Flight, Some(known)) if !has_certificate || known.key().reads_proofs() => {
                known.epoch(&self.trust, now).map(|epoch| (known.key().clone(), epoch))
            }
            (Purpose::Flight, _) => Err(Reason::StaleKey),
        };
        let fetched_pins = self.known.iter().flat_map(|known| known.key().pins());
        let pins = self.provisioned_pins.iter().chain(fetched_pins).copied();
        let pins = (trust == Trust::Pins).then(|| pins.collect());
        Attempt { flight, pins, has_certificate, uses_ml_kem: true }
    }

    /// Learns from a connection's outcome, which is `None` if it failed or was abandoned.
    ///
    /// After a flight with neither acceptance nor clearance, no more are sent until a refresh.
    pub fn finish(&mut self, sent: &Sent, outcome: Option<Outcome>) {
        self.was_cleared |= matches!(outcome, Some(Outcome::Cleared(_)));
        if sent.has_flight() && matches!(outcome, None | Some(Outcome::Repeatable(_))) {
            self.stop_early_data();
        }
    }

    /// Sends no more flights until a refresh succeeds. Call it when the server's certificate is refused.
    pub fn stop_early_data(&mut self) {
        self.known.iter_mut().for_each(KnownServer::mark_stale);
        self.is_unsaved = true;
    }

    /// Call it when a refresh begins, so that a routine one that fails is not repeated at once.
    pub fn begin_refresh(&mut self, now: BootTime) {
        self.next_check = now + BETWEEN_CHECKS;
    }

    /// Takes in the answer to a refresh, from a server whose certificate was accepted under `trust` and
    /// ends at `certificate_end`.
    pub fn refresh(
        &mut self,
        answer: &[u8],
        (trust, certificate_end): (TrustId, WallTime),
        now: Reading,
    ) -> Result<ServerKey, RefreshError> {
        let refresh = Refresh::from_bytes(answer).map_err(RefreshError::Damaged)?;
        let mut known = KnownServer::refreshed(refresh, trust, certificate_end, now);
        known.resume(self.boot_id, now);
        if let Some(earlier) = &self.known {
            known = known.succeed(earlier)?;
        }
        (self.is_unsaved, self.was_cleared, self.next_check) = (true, false, BootTime::ZERO);
        Ok(self.known.insert(known).key().clone())
    }
}

impl Attempt {
    /// The key that its flight is for, if it has one.
    pub fn flight_key(&self) -> Option<&ServerKey> {
        self.flight.as_ref().ok().map(|(key, _)| key)
    }

    /// Leaves ML-KEM out of the flight, as a client with a key from before ML-KEM does.
    pub fn without_ml_kem(self) -> Self {
        Self { uses_ml_kem: false, ..self }
    }

    /// Makes the flight, if it has one. That takes a few milliseconds.
    ///
    /// One hello may be sent on several routes. A server takes each copy after the first for a replay.
    pub fn hello(&self, entropy: Entropy) -> Result<Hello, keyfade_puncture::Error> {
        let flight = self.flight.as_ref().ok().map(|(key, epoch)| match self.uses_ml_kem {
            true => key.encapsulate(*epoch, entropy),
            false => key.kem().encapsulate(*epoch, entropy),
        });
        let flight = flight.transpose()?;
        let key_check = (self.flight_key().zip(flight.as_ref()))
            .map(|(key, (ciphertext, _))| KeyCheck::new(key.digest(), ciphertext));
        let (has_proof, trusts_authorities) = (self.has_certificate, self.pins.is_none());
        let options = Options { has_proof, trusts_authorities, key_check, ..Options::default() };
        Ok(Hello { flight, options })
    }

    /// Call it before the ClientHello leaves. With `may_repeat`, delivering the early data twice does
    /// no harm, as when there is none.
    pub fn send(self, now: Reading, may_repeat: bool) -> Sent {
        Sent { attempt: self, at: now, may_repeat }
    }
}

impl Sent {
    pub fn has_flight(&self) -> bool {
        self.attempt.flight.is_ok()
    }

    /// Judges a completed handshake. Until this succeeds, send nothing more.
    pub fn judge(&self, handshake: Handshake, now: Reading) -> Result<Outcome, Failure> {
        let is_trusted = match (handshake.proof, &self.attempt.pins) {
            (ServerProof::Psk, _) => self.has_flight(),
            (ServerProof::Certificate(_), None) => true,
            (ServerProof::Certificate(pin), Some(pins)) => {
                pin.is_some_and(|pin| pins.contains(&pin))
            }
        };
        if !is_trusted {
            return Err(Failure::NotPinned);
        }
        let timing = match &self.attempt.flight {
            Ok((key, _)) => key.schedule().timing,
            Err(reason) => return Ok(Outcome::NotSent(*reason)),
        };
        if handshake.early_data_accepted {
            return Ok(Outcome::Accepted);
        }
        // The server's record reaches back only so far, and says nothing of a flight that left earlier.
        // The boot clock of a virtual machine can stand still while its host sleeps.
        let waited = now.boot.since(self.at.boot).max(now.wall.since(self.at.wall));
        let doubt = match handshake.answer {
            Some(Verdict::Clear(reason)) if waited <= timing.clearance_window => {
                return Ok(Outcome::Cleared(reason));
            }
            Some(Verdict::ClearDated(reason, covered)) if with_margin(waited) < covered => {
                return Ok(Outcome::Cleared(reason));
            }
            Some(Verdict::ClearDated(_, covered)) if covered < timing.retention => {
                Reason::RecordLost
            }
            Some(Verdict::Clear(_) | Verdict::ClearDated(..)) => Reason::LateClearance,
            Some(Verdict::Withhold(reason)) => reason,
            Some(Verdict::Accept) | None => Reason::NoAnswer,
        };
        if self.may_repeat { Ok(Outcome::Repeatable(doubt)) } else { Err(Failure::Withheld(doubt)) }
    }
}

/// The longest that a server's clock can count while the client's counts `waited`. A time daemon may
/// slew a clock by a twelfth, and both sides round to milliseconds.
fn with_margin(waited: Duration) -> Duration {
    waited + waited / 5 + Duration::from_millis(2)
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
