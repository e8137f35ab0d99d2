use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use keyfade_core::lock;
use keyfade_flight::client::{
    self as protocol, Failure, Handshake, Outcome, Sent, ServerProof, Start, Trust,
};
use keyfade_flight::endpoint::{Pin, REFRESH_ALPN};
use keyfade_flight::proof::{Binding, MAX_CERTIFICATES, Proof, SIZES};
use keyfade_flight::server_key::KeyFields;
use keyfade_flight::{Reason, ServerKey, answer, receipt};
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
    is_used: AtomicBool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Early data, if the key allows it now.
    Flight,
    Handshake,
    Refresh,
}

/// A client's certificates in DER, starting with its own. The key stays with the caller.
#[derive(Debug)]
pub struct Identity {
    chain: Vec<Vec<u8>>,
    /// The size of each proof.
    size: usize,
}

/// One handshake. Dropping it before it has passed [`Self::judge`] counts as a failure.
#[derive(Debug)]
pub struct Attempt {
    client: Arc<Client>,
    sent: Sent,
    flight_key: Option<ServerKey>,
    identity: Option<Identity>,
    outcome: Mutex<Option<Outcome>>,
}

impl Client {
    pub fn open(server_pub: &Path) -> Result<Self> {
        let key = ServerKey::from_text(&files::read(server_pub, ServerKey::MAX_TEXT_LEN)?)?;
        let start = Start { provisioned: Some(key.clone()), ..Start::default() };
        let protocol = Mutex::new(protocol::Client::new(start, read_clocks()));
        Ok(Self { provisioned: key, protocol, is_used: AtomicBool::new(false) })
    }

    /// The first check of the certificate waits for the first connection, so as not to delay its flight.
    pub fn wants_refresh(&self) -> bool {
        let (protocol, now) = (lock(&self.protocol), read_clocks());
        let next = || protocol.begin(protocol::Purpose::Flight, Trust::Pins, false, now);
        protocol.wants_refresh(now)
            && (self.is_used.load(Ordering::Relaxed) || next().flight_key().is_none())
    }

    /// With `verifies`, the TLS library judges certificates. Otherwise the key's pins do.
    pub fn start(
        self: Arc<Self>,
        purpose: Purpose,
        verifies: bool,
        identity: Option<Identity>,
    ) -> Result<(Attempt, Flight)> {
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
            let mut protocol = lock(&self.protocol);
            if purpose == Purpose::Refresh {
                protocol.begin_refresh(now.boot);
            }
            (protocol.key(), protocol.begin(carrying, trust, identity.is_some(), now))
        };
        self.is_used.store(true, Ordering::Relaxed);
        let hello = attempt.hello(entropy()?)?;
        let alpn = match purpose {
            Purpose::Refresh => Some(REFRESH_ALPN),
            _ => key.as_ref().and_then(ServerKey::alpn),
        };
        let mut flight = Flight {
            alpn: alpn.unwrap_or_default().into(),
            // A fetched key has no say in whom the client trusts.
            server_name: self.provisioned.server_name().unwrap_or_default().into(),
            options: hello.options.to_bytes(),
            ..Flight::default()
        };
        if let Some((ciphertext, secret)) = hello.flight {
            (flight.identity, flight.secret) = (ciphertext, Some(secret));
            flight.extension = answer::REQUEST.into();
        }
        let (flight_key, sent) = (attempt.flight_key().cloned(), attempt.send(now, false));
        Ok((
            Attempt { client: self, sent, flight_key, identity, outcome: Mutex::default() },
            flight,
        ))
    }
}

impl Identity {
    pub fn new(chain: &[&[u8]], max_signature_len: usize) -> Result<Self> {
        let size = Proof::size_for(chain, max_signature_len).ok_or_else(|| {
            Error::usage(format_args!(
                "a client's chain may have {MAX_CERTIFICATES} certificates, and {} bytes with its \
                 signature; leave out the root",
                SIZES[SIZES.len() - 1]
            ))
        })?;
        Ok(Self { chain: chain.iter().map(|der| der.to_vec()).collect(), size })
    }

    fn chain(&self) -> Vec<&[u8]> {
        self.chain.iter().map(Vec::as_slice).collect()
    }
}

impl Attempt {
    /// How much early data fits behind the proof, if there is one.
    pub fn room(&self) -> usize {
        let proof_len = self.identity.as_ref().map_or(0, |identity| identity.size);
        self.flight_key.as_ref().map_or(0, |key| key.max_early_data().saturating_sub(proof_len))
    }

    /// The message that the client signs. The key's digest comes from the flight, not `binding`.
    pub fn message(&self, binding: Binding<'_>, data: &[u8]) -> Result<Vec<u8>> {
        let key_digest = self.flight_key.as_ref().map_or(&[][..], |key| key.digest());
        Ok(Binding { key_digest, ..binding }.message(&self.identity()?.chain(), data))
    }

    /// The proof that carries the signature on that message, which covers `data_len` bytes of data.
    pub fn proof(&self, data_len: usize, signature: &[u8]) -> Result<Vec<u8>> {
        let identity = self.identity()?;
        Ok(Proof { chain: identity.chain(), data_len, signature }.to_bytes(identity.size))
    }

    /// Stops early data until a refresh succeeds, because the server's certificate was refused.
    pub fn distrust(&self) {
        lock(&self.client.protocol).stop_early_data();
    }

    /// Judges a completed handshake. Success means that the server is trusted, and that early data
    /// which it did not accept may go again. There is no `pin` if the server proved that it had the PSK.
    pub fn judge(&self, pin: Option<&Pin>, accepted: bool, answer: &[u8]) -> Result<()> {
        let handshake = Handshake {
            proof: pin.map_or(ServerProof::Psk, |pin| ServerProof::Certificate(Some(*pin))),
            early_data_accepted: accepted,
            answer: answer::decode(answer).ok(),
        };
        let judged = self.sent.judge(handshake, read_clocks());
        *lock(&self.outcome) = judged.ok();
        if judged == Err(Failure::NotPinned) {
            self.distrust();
        }
        let outcome = judged.map_err(Error::other)?;
        lock(&self.client.protocol).finish(&self.sent, Some(outcome));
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

    fn identity(&self) -> Result<&Identity> {
        self.identity.as_ref().ok_or_else(|| Error::usage("the client has no certificate"))
    }
}

/// The server's decision in a receipt. The outer error means that the receipt is damaged.
pub fn read_receipt(bytes: &[u8]) -> Result<Result<()>> {
    let decision = receipt::decode(bytes).map_err(|damage| {
        Error::other(format_args!("cannot read the server's receipt: {damage}"))
    })?;
    Ok(decision
        .map_err(|why| Error::other(format_args!("the server refused the connection: {why}"))))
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
