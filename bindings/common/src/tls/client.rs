use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use keyfade_core::lock;
use keyfade_flight::client::{self as protocol, Handshake, Outcome, Proof, Sent, Trust};
use keyfade_flight::endpoint::{Pin, REFRESH_ALPN};
use keyfade_flight::server_key::KeyFields;
use keyfade_flight::{Reason, ServerKey, answer};
use keyfade_vault::files;
use keyfade_vault::platform::read_clocks;

use super::Flight;
use crate::handles::Object;
use crate::{Error, Result, entropy};

/// What a program knows about one server.
#[derive(Debug)]
pub struct Client {
    provisioned: ServerKey,
    protocol: Mutex<protocol::Client>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Early data, if the key allows it now.
    Flight,
    Handshake,
    Refresh,
}

/// One handshake. Dropping it before it has passed [`Self::judge`] counts as a failure.
#[derive(Debug)]
pub struct Attempt {
    client: Arc<Client>,
    sent: Sent,
    outcome: Mutex<Option<Outcome>>,
}

impl Client {
    pub fn open(server_pub: &Path) -> Result<Self> {
        let key = ServerKey::from_text(&files::read(server_pub, ServerKey::MAX_TEXT_LEN)?)?;
        let protocol = Mutex::new(protocol::Client::new(Some(key.clone()), None));
        Ok(Self { provisioned: key, protocol })
    }

    pub fn wants_refresh(&self) -> bool {
        lock(&self.protocol).wants_refresh(read_clocks().wall)
    }

    /// With `verifies`, the TLS library judges certificates. Otherwise the key's pins do.
    pub fn start(self: Arc<Self>, purpose: Purpose, verifies: bool) -> Result<(Attempt, Flight)> {
        if !verifies && self.provisioned.pins().is_empty() {
            return Err(Error::usage("server.pub pins no certificate; turn certificate checks on"));
        }
        let trust = if verifies { Trust::Authorities } else { Trust::Pins };
        let carrying = match purpose {
            Purpose::Flight => protocol::Purpose::Flight,
            _ => protocol::Purpose::Handshake(Reason::NotOffered),
        };
        let now = read_clocks();
        let (key, attempt) = {
            let protocol = lock(&self.protocol);
            (protocol.key(now.wall), protocol.begin(carrying, trust, now.wall))
        };
        let alpn = match purpose {
            Purpose::Refresh => Some(REFRESH_ALPN),
            _ => key.as_ref().and_then(ServerKey::alpn),
        };
        let mut flight = Flight {
            alpn: alpn.unwrap_or_default().into(),
            // A fetched key has no say in whom the client trusts.
            server_name: self.provisioned.server_name().unwrap_or_default().into(),
            ..Flight::default()
        };
        if let Some((identity, secret)) = attempt.encapsulate(entropy()?)? {
            (flight.identity, flight.secret) = (identity, Some(secret));
            flight.extension = answer::REQUEST.into();
        }
        let sent = attempt.send(now.boot, false);
        Ok((Attempt { client: self, sent, outcome: Mutex::default() }, flight))
    }
}

impl Attempt {
    /// Judges a completed handshake. Success means that the server is trusted, and that early data
    /// which it did not accept may go again. There is no `pin` if the server proved that it had the PSK.
    pub fn judge(&self, pin: Option<&Pin>, accepted: bool, answer: &[u8]) -> Result<()> {
        let handshake = Handshake {
            proof: pin.map_or(Proof::Psk, |pin| Proof::Certificate(Some(*pin))),
            early_data_accepted: accepted,
            answer: answer::decode(answer).ok(),
        };
        let now = read_clocks();
        let outcome = Some(self.sent.judge(handshake, now.boot).map_err(Error::other)?);
        *lock(&self.outcome) = outcome;
        lock(&self.client.protocol).finish(&self.sent, outcome, now.wall);
        Ok(())
    }

    /// Takes in what the server sent after a handshake that has passed [`Self::judge`]. Its
    /// certificate has `seconds_left` to live.
    pub fn refresh(&self, bytes: &[u8], seconds_left: u64) -> Result<()> {
        let now = read_clocks().wall;
        lock(&self.client.protocol).refresh(bytes, now, now + Duration::from_secs(seconds_left))?;
        Ok(())
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        if lock(&self.outcome).is_none() {
            lock(&self.client.protocol).finish(&self.sent, None, read_clocks().wall);
        }
    }
}

impl Object for Client {
    const NAME: &str = "client";
}

impl Object for Attempt {
    const NAME: &str = "attempt";
}
