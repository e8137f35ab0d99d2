use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use keyfade_core::lock;
use keyfade_flight::access::Policy;
use keyfade_flight::admission::Offer;
use keyfade_flight::budget::Source;
use keyfade_flight::capacity::Choices;
use keyfade_flight::endpoint::{Endpoint, Pin};
use keyfade_flight::{EarlyData, answer};
use keyfade_server::{Gate, Overrides, Settings, lock_for_serving};
use keyfade_vault::Clock;

use super::Flight;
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

#[derive(Debug)]
pub struct Server {
    /// Used only while `owner` is locked, which fails in a forked child.
    gate: Arc<Gate>,
    owner: Forgetful<()>,
    endpoint: Endpoint,
    certificate_names: Mutex<Vec<String>>,
}

impl Server {
    /// `pins` are those of certificates for which no authority vouches.
    pub fn start(directory: &Path, options: Options, pins: Vec<Pin>) -> Result<Self> {
        let endpoint = Endpoint {
            alpn: options.alpn.map(Into::into),
            server_name: options.server_name.map(Into::into),
            pins,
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
        let gate = Gate::alone(settings, lock_for_serving(directory)?, endpoint.clone(), false)?;
        let (owner, certificate_names) = (Forgetful::new(()), Mutex::default());
        Ok(Self { gate: Arc::new(gate), owner, endpoint, certificate_names })
    }

    /// Tells the server of a name that its certificate is for, which may be a wildcard.
    pub fn add_name(&self, name: &str) -> Result<()> {
        let _owner = self.owner.read()?;
        lock(&self.certificate_names).push(name.into());
        Ok(())
    }

    /// Decides the flight in a connection's first ClientHello, if it has one. After an error, drop
    /// the connection.
    pub fn admit<'a>(&self, extension: impl Fn(u16) -> Option<&'a [u8]>) -> Result<Flight> {
        let _owner = self.owner.read()?;
        let Some(offer) = Offer::in_extensions(extension) else { return Ok(Flight::default()) };
        let server_names = self.endpoint.names(lock(&self.certificate_names).clone());
        let policy = Policy { server_names, client_names: None };
        let decision =
            self.gate.admit_blocking(&offer, &policy, Source::Unknown).for_client(&offer);
        let decision = decision.map_err(|reason| Error::other(EarlyData::Rejected(reason)))?;
        let verdict = decision.verdict();
        Ok(Flight {
            identity: offer.identity,
            secret: decision.accepted(),
            alpn: self.endpoint.alpn.clone().unwrap_or_default(),
            extension: answer::encode(verdict.after_handshake(true)),
            extension_if_dropped: answer::encode(verdict.after_handshake(false)),
            ..Flight::default()
        })
    }

    /// What to send to a client that asks for the key.
    pub fn refresh(&self) -> Result<Vec<u8>> {
        let _owner = self.owner.read()?;
        Ok(self.gate.refresh().to_bytes())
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
