//! All that a server makes from its certificate, so that it can be replaced in one step.

use std::path::PathBuf;

use keyfade_core::time::WallTime;
use keyfade_flight::endpoint::{Endpoint, ServerNames};

use super::certificate::Certificate;
use crate::error::{Error, ErrorKind, Internal};
use crate::quic::config;
use crate::{pem, tls};

/// Where the certificate comes from, and the parts of the endpoint that were asked for.
#[derive(Clone, Debug)]
pub(super) struct Source {
    pub(super) directory: PathBuf,
    pub(super) chain: Option<PathBuf>,
    pub(super) key: Option<PathBuf>,
    pub(super) endpoint: Endpoint,
}

pub(super) struct Credentials {
    pub(super) tls: tls::server::Context,
    pub(super) quic_tls: tls::server::Context,
    pub(super) endpoint: Endpoint,
    pub(super) expires: WallTime,
    pub(super) names: ServerNames,
}

impl Source {
    pub(super) fn load(&self) -> Result<Credentials, Error> {
        let name = self.endpoint.server_name.as_deref();
        let certificate = match (&self.chain, &self.key) {
            (Some(chain), Some(key)) => Certificate::load(chain, key)?,
            (_, key) => Certificate::self_signed(&self.directory, key.as_deref(), name)?,
        };
        let endpoint = certificate.complete(self.endpoint.clone(), &self.directory)?;
        let names = endpoint.names(certificate.names());
        let context = |alpn| tls::server::Context::new(&certificate.chain, &certificate.key, alpn);
        Ok(Credentials {
            tls: context(endpoint.alpn.clone()).or_fail()?,
            quic_tls: context(Some(config::alpn(endpoint.alpn.as_deref()).into())).or_fail()?,
            expires: pem::end_of(&certificate.chain[0]).unwrap_or_default(),
            endpoint,
            names,
        })
    }
}

impl Credentials {
    /// Refuses a certificate that clients who know only `old` would not trust.
    pub(super) fn may_replace(&self, old: &Self, now: WallTime) -> Result<(), Error> {
        let (before, after) = (&old.endpoint, &self.endpoint);
        let flaw = match after.pins.first() {
            Some(pin) if !before.pins.contains(pin) => {
                "it is self-signed with a key that is not pinned"
            }
            None if !before.pins.is_empty() => "it is from a CA, and clients have pins",
            None if self.expires <= now => "it has expired",
            None if before.server_name.as_ref().is_some_and(|name| !self.names.cover(name)) => {
                "it lacks the name that clients know"
            }
            _ => return Ok(()),
        };
        let message =
            format!("clients would refuse the new certificate: {flaw}; restart to use it anyway");
        Err(Error::new(ErrorKind::Local, message))
    }
}
