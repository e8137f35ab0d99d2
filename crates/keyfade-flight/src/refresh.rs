//! Key refresh: what the server says, and what a client makes of it.

use std::time::Duration;

use keyfade_core::DecodeError;
use keyfade_core::encoding::{Kind, Reader};
use keyfade_core::time::{HOUR, WallTime, millis};

use crate::early_data::Reason;
use crate::schedule::{END_OF_TIME, RENEWAL_MARGIN};
use crate::server_key::{KeyFields, ServerKey};

/// The longest [`Refresh`] that a client reads.
pub const MAX_LEN: usize = ServerKey::MAX_TEXT_LEN;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refresh {
    /// The server's schedule clock.
    pub time: WallTime,
    /// For how long early data would be in vain.
    pub pause: Duration,
    /// The server cannot promise early data after the pause, so ask again first.
    pub ask_again: bool,
    pub key: ServerKey,
}

impl Refresh {
    pub fn to_bytes(&self) -> Vec<u8> {
        let (time, pause) = (self.time.as_millis().to_be_bytes(), millis(self.pause).to_be_bytes());
        [&Kind::Refresh.header()[..], &time, &pause, &[self.ask_again.into()], &self.key.to_bytes()]
            .concat()
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::open(Kind::Refresh, bytes)?;
        let (time, pause) =
            (read_time(&mut reader)?, read_time(&mut reader)?.since(WallTime::ZERO));
        let ask_again = reader.u8()? != 0;
        Ok(Self { time, pause, ask_again, key: ServerKey::from_bytes(reader.rest())? })
    }
}

/// What a client knows about a server. Every `wall` is the client's own clock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KnownServer {
    last: Refresh,
    /// When `last` arrived. Counting from its arrival leaves the client a little behind the
    /// server, which is the side where flights are cleared rather than left in doubt.
    received: WallTime,
    /// The end of the certificate that vouched for the key.
    valid_until: WallTime,
    stale: bool,
}

impl KnownServer {
    /// A key that was handed over. Both clocks are taken to agree.
    pub fn provisioned(key: ServerKey) -> Self {
        let last = Refresh { time: WallTime::ZERO, pause: Duration::ZERO, ask_again: false, key };
        Self::refreshed(last, WallTime::ZERO, END_OF_TIME)
    }

    pub fn refreshed(last: Refresh, wall: WallTime, valid_until: WallTime) -> Self {
        Self { last, received: wall, valid_until: valid_until.min(END_OF_TIME), stale: false }
    }

    pub fn key(&self) -> &ServerKey {
        &self.last.key
    }

    /// The epoch for a flight sent now, or why to send none.
    pub fn epoch(&self, wall: WallTime) -> Result<u64, Reason> {
        let epoch = self.key().schedule().pick(self.server_time(wall));
        if self.is_paused(wall) {
            Err(Reason::Paused)
        } else if self.must_refresh() || !self.key().kem().epochs().contains(&epoch) {
            Err(Reason::StaleKey)
        } else {
            Ok(epoch)
        }
    }

    /// Stops early data until the next refresh, after a flight was left in doubt.
    pub fn into_stale(self) -> Self {
        Self { stale: true, ..self }
    }

    pub fn wants_refresh(&self, wall: WallTime) -> bool {
        let epochs = self.key().kem().epochs();
        let [start, end] =
            [epochs.start, epochs.end].map(|epoch| self.key().schedule().start_of(epoch));
        let length = end.since(start);
        let running_out = self.server_time(wall) + RENEWAL_MARGIN.min(length / 4) >= end;
        (self.must_refresh() && !self.is_paused(wall))
            || (running_out && wall.abs_diff(self.received) >= HOUR.min(length / 8))
    }

    /// Whether the certificate that vouched for the key still lives. The server's clock has no say
    /// here, or the thief of a certificate could make it last.
    pub fn is_valid(&self, wall: WallTime) -> bool {
        wall < self.valid_until
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Kind::ClientCache.header().to_vec();
        bytes.extend(self.received.as_millis().to_be_bytes());
        bytes.extend(self.valid_until.as_millis().to_be_bytes());
        bytes.push(self.stale.into());
        bytes.extend(self.last.to_bytes());
        bytes
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::open(Kind::ClientCache, bytes)?;
        let (received, valid_until) = (read_time(&mut reader)?, read_time(&mut reader)?);
        let stale = reader.u8()? != 0;
        Ok(Self { last: Refresh::from_bytes(reader.rest())?, received, valid_until, stale })
    }

    fn is_paused(&self, wall: WallTime) -> bool {
        (self.received..self.received + self.last.pause).contains(&wall)
    }

    fn must_refresh(&self) -> bool {
        self.stale || self.last.ask_again
    }

    fn server_time(&self, wall: WallTime) -> WallTime {
        self.last.time + wall.since(self.received) - self.received.since(wall)
    }
}

fn read_time(reader: &mut Reader<'_>) -> Result<WallTime, DecodeError> {
    Some(WallTime::from_millis(reader.u64()?))
        .filter(|&time| time <= END_OF_TIME)
        .ok_or(DecodeError::Invalid("time"))
}
