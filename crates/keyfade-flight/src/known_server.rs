//! What a client remembers about a server: its key, its time, and when its certificate was last checked.

use std::fmt;
use std::time::Duration;

use keyfade_core::encoding::{Kind, Reader};
use keyfade_core::time::{BootTime, DAY, HOUR, Reading, WallTime};
use keyfade_core::{DecodeError, hash};

use crate::early_data::Reason;
use crate::refresh::{Refresh, read_time};
use crate::schedule::{END_OF_TIME, RENEWAL_MARGIN};
use crate::server_key::{KeyFields, ServerKey};

/// An accepted flight skips the certificate, so a client checks that by a refresh this often.
const CHECK_EVERY: Duration = DAY.saturating_mul(7);
/// After this long without a check, it sends no early data.
const MAX_UNCHECKED: Duration = DAY.saturating_mul(30);
/// About five years of weekly keys. The first key that was replaced is remembered for good.
const MAX_REPLACED: usize = 255;

/// Names one boot of a machine. Zeros stand for an unknown boot, which equals no other.
pub type BootId = [u8; 16];

/// A hash of the authorities and revocation lists that judge certificates. Zeros stand for pins.
pub type TrustId = [u8; 32];

/// Names a KEM key together with its ML-KEM key.
type KeyName = [u8; 16];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KnownServer {
    last: Refresh,
    /// When `last` arrived, or else when the provisioned key was first used. Counting from its arrival
    /// leaves the client a little behind the server, where flights are cleared and not left in doubt.
    received: WallTime,
    /// The end of the certificate that vouched for the key.
    valid_until: WallTime,
    is_stale: bool,
    /// False for a provisioned key, with which the client knows no time but its own.
    is_fetched: bool,
    /// A reading of both clocks in the boot `boot_id`. Time is counted from it on the boot clock.
    anchor: Reading,
    boot_id: BootId,
    trust: TrustId,
    replaced: Vec<KeyName>,
}

/// Why a client does not take the key that a trusted server sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RefreshError {
    Damaged(DecodeError),
    /// The key lacks post-quantum protection that the known one has.
    Downgrade,
    Replaced,
}

impl KnownServer {
    /// A key that was handed over, and is used for the first time `now`.
    pub fn provisioned(key: ServerKey, trust: TrustId, now: Reading) -> Self {
        Self {
            last: Refresh { time: now.wall, pause: Duration::ZERO, ask_again: false, key },
            received: now.wall,
            valid_until: END_OF_TIME,
            is_stale: false,
            is_fetched: false,
            anchor: now,
            boot_id: BootId::default(),
            trust,
            replaced: Vec::new(),
        }
    }

    /// The answer to a refresh, under a certificate that `trust` accepted and that ends at `valid_until`.
    pub fn refreshed(last: Refresh, trust: TrustId, valid_until: WallTime, now: Reading) -> Self {
        let known = Self::provisioned(last.key.clone(), trust, now);
        Self { last, valid_until: valid_until.min(END_OF_TIME), is_fetched: true, ..known }
    }

    /// Takes the place of `earlier`, unless that would be a step back.
    pub fn succeed(mut self, earlier: &Self) -> Result<Self, RefreshError> {
        let strength = |key: &ServerKey| (key.scheme().is_post_quantum(), key.is_post_quantum());
        let (name, earlier_name) = (name_of(self.key()), name_of(earlier.key()));
        if strength(self.key()) < strength(earlier.key()) {
            return Err(RefreshError::Downgrade);
        } else if earlier.replaced.contains(&name) {
            return Err(RefreshError::Replaced);
        }
        self.replaced = earlier.replaced.clone();
        self.replaced.extend((name != earlier_name).then_some(earlier_name));
        if self.replaced.len() > MAX_REPLACED {
            self.replaced.remove(1);
        }
        // An unchanged key keeps the tables that were built for it.
        if self.key() == earlier.key() {
            self.last.key = earlier.key().clone();
        }
        Ok(self)
    }

    /// Continues in the boot `boot_id`. The time between two boots can only be taken from the wall
    /// clock. Returns whether that changed anything.
    pub fn resume(&mut self, boot_id: BootId, now: Reading) -> bool {
        let is_same_boot = self.boot_id == boot_id && boot_id != BootId::default();
        if !is_same_boot {
            (self.boot_id, self.anchor) = (boot_id, now);
        }
        !is_same_boot
    }

    pub fn key(&self) -> &ServerKey {
        &self.last.key
    }

    /// The epoch for a flight sent now, or why to send none.
    pub fn epoch(&self, trust: &TrustId, now: Reading) -> Result<u64, Reason> {
        let epoch = self.key().schedule().pick(self.server_time(now));
        if self.is_paused(now) {
            Err(Reason::Paused)
        } else if self.must_refresh(trust, now) || !self.key().kem().epochs().contains(&epoch) {
            Err(Reason::StaleKey)
        } else {
            Ok(epoch)
        }
    }

    /// Stops early data until the next refresh, after a flight was left in doubt or the certificate was
    /// refused.
    pub fn mark_stale(&mut self) {
        self.is_stale = true;
    }

    /// Whether the key came from a refresh, and so under a certificate that was checked.
    pub fn is_fetched(&self) -> bool {
        self.is_fetched
    }

    /// Whether early data waits for a refresh, or soon will.
    pub fn needs_refresh(&self, trust: &TrustId, now: Reading) -> bool {
        let epochs = self.key().kem().epochs();
        let [start, end] =
            [epochs.start, epochs.end].map(|epoch| self.key().schedule().start_of(epoch));
        let length = end.since(start);
        let running_out = self.server_time(now) + RENEWAL_MARGIN.min(length / 4) >= end;
        (self.must_refresh(trust, now) && !self.is_paused(now))
            || (running_out && (!self.is_fetched || self.age(now) >= HOUR.min(length / 8)))
    }

    /// Whether it is time to check the certificate, or to learn the server's time again because the
    /// wall clock has leapt.
    pub fn is_check_due(&self, now: Reading) -> bool {
        let steady = self.steady_time(now);
        let leap = steady.abs_diff(now.wall).max(self.received.since(steady));
        !self.is_fetched
            || self.age(now) >= CHECK_EVERY
            || leap > self.key().schedule().timing.lag / 4
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Kind::ClientCache.header().to_vec();
        bytes.extend(self.received.as_millis().to_be_bytes());
        bytes.extend(self.valid_until.as_millis().to_be_bytes());
        bytes.extend([u8::from(self.is_stale), self.is_fetched.into()]);
        bytes.extend(self.anchor.wall.as_millis().to_be_bytes());
        bytes.extend(self.anchor.boot.as_millis().to_be_bytes());
        bytes.extend([&self.boot_id[..], &self.trust, &[self.replaced.len() as u8]].concat());
        bytes.extend(self.replaced.as_flattened());
        bytes.extend(self.last.to_bytes());
        bytes
    }

    /// Version 1 does not say who judged the certificate, so `trust` stands in.
    pub fn from_bytes(bytes: &[u8], trust: TrustId) -> Result<Self, DecodeError> {
        let (mut reader, version) = Reader::open_versioned(Kind::ClientCache, bytes)?;
        let (received, valid_until) = (read_time(&mut reader)?, read_time(&mut reader)?);
        let is_stale = reader.u8()? != 0;
        if version == 1 {
            let anchor = Reading { boot: BootTime::ZERO, wall: received };
            let last = Refresh::from_bytes(reader.rest())?;
            return Ok(Self { is_stale, ..Self::refreshed(last, trust, valid_until, anchor) });
        }
        let is_fetched = reader.u8()? != 0;
        let (wall, boot) = (read_time(&mut reader)?, BootTime::from_millis(reader.u64()?));
        let (anchor, boot_id, trust) = (Reading { boot, wall }, *reader.array()?, *reader.array()?);
        let replaced =
            (0..reader.u8()?).map(|_| reader.array().copied()).collect::<Result<_, _>>()?;
        let last = Refresh::from_bytes(reader.rest())?;
        Ok(Self {
            last,
            received,
            valid_until,
            is_stale,
            is_fetched,
            anchor,
            boot_id,
            trust,
            replaced,
        })
    }

    fn is_paused(&self, now: Reading) -> bool {
        (self.received..self.received + self.last.pause).contains(&self.steady_time(now))
    }

    fn must_refresh(&self, trust: &TrustId, now: Reading) -> bool {
        // The server's clock has no say here, or the thief of a certificate could make it last.
        let is_vouched_for = self.trust == *trust
            && self.steady_time(now).max(now.wall) < self.valid_until
            && self.age(now) < MAX_UNCHECKED;
        self.is_stale || self.last.ask_again || !is_vouched_for
    }

    /// The time since `received`, by whichever clock counts more.
    fn age(&self, now: Reading) -> Duration {
        self.steady_time(now).abs_diff(self.received).max(now.wall.since(self.received))
    }

    fn server_time(&self, now: Reading) -> WallTime {
        let steady = self.steady_time(now);
        match self.is_fetched {
            true => self.last.time + steady.since(self.received) - self.received.since(steady),
            false => now.wall,
        }
    }

    /// What the wall clock would say if it had not leapt in this boot.
    fn steady_time(&self, now: Reading) -> WallTime {
        self.anchor.wall + now.boot.since(self.anchor.boot)
    }
}

fn name_of(key: &ServerKey) -> KeyName {
    hash::short("key-name", &[key.digest(), key.ml_kem().map_or(&[][..], |key| key.digest())])
}

impl fmt::Display for RefreshError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let flaw = match self {
            Self::Damaged(error) => return error.fmt(f),
            Self::Downgrade => "it has less post-quantum protection than the key before it",
            Self::Replaced => "the server had replaced it already",
        };
        write!(f, "{flaw}; if that is intended, get its server.pub and empty the client's cache")
    }
}

impl std::error::Error for RefreshError {}
