use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use keyfade_core::lock;
use keyfade_flight::client::{
    self as protocol, Handshake, Outcome, Sent, ServerProof, Start, Trust,
};
use keyfade_flight::endpoint::{Pin, REFRESH_ALPN};
use keyfade_flight::server_key::KeyFields;
use keyfade_flight::{Reason, ServerKey, answer};
use keyfade_vault::files;
use keyfade_vault::platform::read_clocks;

use super::Flight;
use crate::handles::Object;
use crate::{Error, Kind, Result, entropy};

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
        let start = Start { provisioned: Some(key.clone()), ..Start::default() };
        let protocol = Mutex::new(protocol::Client::new(start, read_clocks()));
        Ok(Self { provisioned: key, protocol })
    }

    pub fn wants_refresh(&self) -> bool {
        lock(&self.protocol).wants_refresh(read_clocks())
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
            (protocol.key(), protocol.begin(carrying, trust, false, now))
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
        if let Some((identity, secret)) = attempt.hello(entropy()?)?.flight {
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
            proof: pin.map_or(ServerProof::Psk, |pin| ServerProof::Certificate(Some(*pin))),
            early_data_accepted: accepted,
            answer: answer::decode(answer).ok(),
        };
        let now = read_clocks();
        let outcome = Some(self.sent.judge(handshake, now.boot).map_err(Error::other)?);
        *lock(&self.outcome) = outcome;
        lock(&self.client.protocol).finish(&self.sent, outcome);
        Ok(())
    }

    /// Takes in what the server sent after a handshake that has passed [`Self::judge`]. Its
    /// certificate has `seconds_left` to live.
    pub fn refresh(&self, bytes: &[u8], seconds_left: u64) -> Result<()> {
        let now = read_clocks();
        let vouched = (Default::default(), now.wall + Duration::from_secs(seconds_left));
        let refreshed = lock(&self.client.protocol).refresh(bytes, vouched, now);
        refreshed
            .map(drop)
            .map_err(|error| Error::new(Kind::Damaged, format_args!("cannot use the key: {error}")))
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        if lock(&self.outcome).is_none() {
            lock(&self.client.protocol).finish(&self.sent, None);
        }
    }
}

impl Object for Client {
    const NAME: &str = "client";
}

impl Object for Attempt {
    const NAME: &str = "attempt";
}
