//! One service's settings. A server has one route, or several that share its key and its slots.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use keyfade_core::hosts::server_name;
use keyfade_flight::access::is_usable_name;
use keyfade_flight::endpoint::Endpoint;
use keyfade_flight::routing::Pattern;

use crate::error::{Error, ErrorKind};
use crate::quic::config::published_parameters;
use crate::tunnel::upstream::Upstream;

/// The route whose files are in the state directory itself.
pub const DEFAULT_ROUTE: &str = "default";

/// The fields are as the methods of [`ServerBuilder`](crate::ServerBuilder) describe them.
#[allow(missing_docs, reason = "the type is internal")]
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Route {
    pub name: String,
    /// The first that is no wildcard is published.
    pub server_names: Vec<String>,
    pub alpn: Option<String>,
    pub quic: bool,
    pub certificate: Option<PathBuf>,
    pub certificate_key: Option<PathBuf>,
    pub ca: Option<PathBuf>,
    pub client_ca: Option<PathBuf>,
    pub client_crl: Option<PathBuf>,
    pub allowed_clients: Vec<String>,
    /// In place of the terminator's own.
    pub upstream: Option<Arc<Upstream>>,
}

/// Where a connection came in.
#[derive(Clone, Debug, Default)]
pub(crate) struct Entrance {
    /// The names of the routes that it leads to, or none for all.
    pub(crate) routes: Arc<[String]>,
    /// A terminator takes the connection on, and sends the receipt.
    pub(crate) has_upstream: bool,
}

impl Route {
    /// Where its `server.pub` is, and its certificate if that is self-signed.
    pub fn directory(&self, state: &Path) -> PathBuf {
        match self.name.as_str() {
            DEFAULT_ROUTE => state.into(),
            name => state.join("routes").join(name),
        }
    }

    pub(super) fn pattern(&self) -> Pattern<'_> {
        Pattern { server_names: &self.server_names, alpn: self.alpn.as_deref() }
    }

    /// The parts of the endpoint that do not depend on the certificate.
    pub(super) fn endpoint(&self) -> Endpoint {
        Endpoint {
            alpn: self.alpn.clone(),
            server_name: self.server_names.iter().find(|name| !name.starts_with("*.")).cloned(),
            pins: Vec::new(),
            quic_parameters: self.quic.then(published_parameters),
            reads_proofs: true,
        }
    }

    /// Says which route an error is about, unless it is the default one.
    pub(super) fn blame(&self, error: Error) -> Error {
        match self.name.as_str() {
            DEFAULT_ROUTE => error,
            name => Error::caused(error.kind(), format_args!("route {name:?}"), error),
        }
    }

    fn check(&self) -> Result<(), String> {
        let is_plain =
            |it: u8| it.is_ascii_lowercase() || it.is_ascii_digit() || b"-_".contains(&it);
        if !(1..=64).contains(&self.name.len()) || !self.name.bytes().all(is_plain) {
            return Err("its name must be 1 to 64 small letters, digits, - and _".into());
        }
        self.endpoint().check_settings()?;
        for name in &self.server_names {
            server_name(name.strip_prefix("*.").unwrap_or(name))?;
        }
        let allowed = &self.allowed_clients;
        let has_stray_star = |name: &&String| name.strip_prefix("*.").unwrap_or(name).contains('*');
        if self.certificate.is_some() && self.certificate_key.is_none() {
            Err("a certificate needs its private key".into())
        } else if self.client_ca.is_none() && (self.client_crl.is_some() || !allowed.is_empty()) {
            Err("revocation lists and allowed names need the clients' authorities".into())
        } else if let Some(name) = allowed.iter().find(|name| !is_usable_name(name)) {
            Err(format!("no client can have the name {name:?}"))
        } else if let Some(name) = allowed.iter().find(has_stray_star) {
            Err(format!(
                "in the allowed name {name:?}, a * can only be the first label, as in *.example.com"
            ))
        } else {
            Ok(())
        }
    }
}

/// Refuses settings that are wrong whatever their files hold.
pub(super) fn check_all(routes: &[Route]) -> Result<(), Error> {
    if routes.is_empty() {
        return Err(Error::new(ErrorKind::Usage, "a server needs a route"));
    }
    let check =
        |route: &Route| route.check().map_err(|why| route.blame(Error::new(ErrorKind::Usage, why)));
    routes.iter().try_for_each(check)
}
