use std::net::IpAddr;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use keyfade_core::lock;
use keyfade_flight::access::{Policy, is_usable_name};
use keyfade_flight::admission::Offer;
use keyfade_flight::budget::Source;
use keyfade_flight::capacity::Choices;
use keyfade_flight::endpoint::{Endpoint, Names, Pin};
use keyfade_flight::offer::Greeting;
use keyfade_flight::{EarlyData, answer};
use keyfade_server::{Gate, Overrides, Settings, lock_for_serving};
use keyfade_vault::Clock;

use super::{Applicant, Flight};
use crate::forgetful::Forgetful;
use crate::handles::Object;
use crate::{Error, Result};

/// The options of `keyfade serve` that have the same names.
#[derive(Debug, Default)]
pub struct Options<'a> {
    pub server_name: Option<&'a str>,
    pub alpn: Option<&'a str>,
    pub scheme: Option<&'a str>,
    pub rate: Option<f64>,
    pub epoch: Option<Duration>,
    pub clearance_window: Option<Duration>,
    pub new_key: bool,
    pub trust_clock: bool,
}

/// What the caller does with clients' proofs of identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proofs {
    /// It knows nothing of them, so clients must send none.
    Unread,
    /// It takes them off the stream, and lets anyone in.
    Stripped,
    Required,
}

#[derive(Debug)]
pub struct Server {
    /// Used only while `owner` is locked, which fails in a forked child.
    gate: Arc<Gate>,
    owner: Forgetful<()>,
    endpoint: Endpoint,
    proofs: Proofs,
    rules: Mutex<Rules>,
}

#[derive(Debug, Default)]
struct Rules {
    certificate_names: Vec<String>,
    allowed_clients: Vec<String>,
    /// Made from the two lists when a connection first needs it.
    policy: Option<Arc<Policy>>,
}

impl Server {
    /// `pins` are those of certificates for which no authority vouches.
    pub fn start(
        directory: &Path,
        options: Options,
        pins: Vec<Pin>,
        proofs: Proofs,
    ) -> Result<Self> {
        let endpoint = Endpoint {
            alpn: options.alpn.map(Into::into),
            server_name: options.server_name.map(Into::into),
            pins,
            reads_proofs: proofs != Proofs::Unread,
            ..Endpoint::default()
        };
        endpoint.check_settings().map_err(Error::usage)?;
        let choices = Choices {
            scheme: options.scheme.map(str::parse).transpose()?.unwrap_or_default(),
            rate: options.rate,
            epoch: options.epoch,
            clearance_window: options.clearance_window,
            ..Choices::default()
        };
        let settings = Settings {
            directory: directory.to_owned(),
            sizing: choices.capacity().sizing()?,
            clock: Clock::system(),
            overrides: Overrides { trust_clock: options.trust_clock, new_key: options.new_key },
        };
        let endpoints = vec![(directory.into(), endpoint.clone())];
        let gate = Gate::alone(settings, lock_for_serving(directory)?.into(), endpoints, false)?;
        gate.wait_for_key()?;
        let (owner, rules) = (Forgetful::new(()), Mutex::default());
        Ok(Self { gate: Arc::new(gate), owner, endpoint, proofs, rules })
    }

    /// Tells the server of a name that its certificate is for, which may be a wildcard.
    pub fn add_name(&self, name: &str) -> Result<()> {
        let _owner = self.owner.read()?;
        let rules = &mut *lock(&self.rules);
        rules.certificate_names.push(name.into());
        rules.policy = None;
        Ok(())
    }

    /// Lets in only clients with this name, or another that is given in this way.
    pub fn allow_client(&self, name: &str) -> Result<()> {
        let _owner = self.owner.read()?;
        if self.proofs != Proofs::Required {
            return Err(Error::usage("allowed names need a server that requires certificates"));
        } else if !is_usable_name(name) {
            return Err(Error::usage(format_args!("no client can have the name {name:?}")));
        }
        let rules = &mut *lock(&self.rules);
        rules.allowed_clients.push(name.into());
        rules.policy = None;
        Ok(())
    }

    /// Reads a connection's first ClientHello, and decides its flight if it has one. After an error,
    /// drop the connection.
    pub fn greet<'a>(
        &self,
        extension: impl Fn(u16) -> Option<&'a [u8]>,
        address: Option<IpAddr>,
    ) -> Result<(Applicant, Flight)> {
        let _owner = self.owner.read()?;
        let (greeting, policy) = (Greeting::in_extensions(&extension), self.policy());
        let Some(offer) = Offer::in_extensions(extension) else {
            return Ok((Applicant::new(policy, greeting, None), Flight::default()));
        };
        let source = address.map_or(Source::Unknown, Source::Address);
        let decision = self.gate.admit_blocking(&offer, &policy, source).for_client(&offer);
        let decision = decision.map_err(|reason| Error::other(EarlyData::Rejected(reason)))?;
        let (verdict, key) = (decision.verdict(), offer.checked_key(&self.gate.keys().catalog()));
        let flight = Flight {
            identity: offer.identity,
            secret: decision.accepted(),
            alpn: self.endpoint.alpn.clone().unwrap_or_default(),
            extension: answer::encode(verdict.after_handshake(true)),
            extension_if_dropped: answer::encode(verdict.after_handshake(false)),
            ..Flight::default()
        };
        Ok((Applicant::new(policy, greeting, key), flight))
    }

    /// What to send to a client that asks for the key.
    pub fn refresh(&self) -> Result<Vec<u8>> {
        let _owner = self.owner.read()?;
        Ok(self.gate.refresh(self.endpoint.clone()).to_bytes())
    }

    fn policy(&self) -> Arc<Policy> {
        let Rules { certificate_names, allowed_clients, policy } = &mut *lock(&self.rules);
        let make = || Policy {
            server_names: self.endpoint.names(certificate_names.clone()),
            client_names: (self.proofs == Proofs::Required)
                .then(|| Names::new(allowed_clients.clone())),
        };
        policy.get_or_insert_with(|| make().into()).clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // In a forked child, the gate would wait for a thread that only the parent has.
        if self.owner.read().is_err() {
            std::mem::forget(self.gate.clone());
        }
    }
}

impl Object for Server {
    const NAME: &str = "server";
}
