//! The answer to a client that asks for the server's key.

use std::time::Duration;

use keyfade_core::DecodeError;
use keyfade_core::encoding::{Kind, Reader};
use keyfade_core::time::{WallTime, millis};

use crate::schedule::END_OF_TIME;
use crate::server_key::ServerKey;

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

pub(crate) fn read_time(reader: &mut Reader<'_>) -> Result<WallTime, DecodeError> {
    Some(WallTime::from_millis(reader.u64()?))
        .filter(|&time| time <= END_OF_TIME)
        .ok_or(DecodeError::Invalid("time"))
}
