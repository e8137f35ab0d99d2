//! All that a server makes from its certificate and its rules for clients, so that a handshake sees one
//! version of it.

use std::path::PathBuf;
use std::sync::Arc;

use keyfade_core::time::WallTime;
use keyfade_flight::access::Policy;
use keyfade_flight::endpoint::Names;

use super::certificate::names_in;
use super::client_authorities::ClientAuthorities;
use super::presentation::Presentation;
use crate::error::{Error, Internal};
use crate::quic::config;
use crate::tls::server::{Context, Settings};
use crate::{pem, tls};

/// Which clients a server lets in. Without `ca`, that is all of them.
#[derive(Clone, Debug, Default)]
pub(super) struct ClientRules {
    pub(super) ca: Option<PathBuf>,
    pub(super) crl: Option<PathBuf>,
    pub(super) allowed: Vec<String>,
}

pub(crate) struct Credentials {
    pub(super) presentation: Arc<Presentation>,
    pub(super) client_authorities: Option<Arc<ClientAuthorities>>,
    pub(crate) policy: Arc<Policy>,
    pub(super) tls: tls::server::Context,
    pub(crate) quic_tls: tls::server::Context,
    pub(super) expires: WallTime,
}

impl ClientRules {
    pub(super) fn load(&self) -> Result<Option<Arc<ClientAuthorities>>, Error> {
        let load = |ca| ClientAuthorities::load(ca, self.crl.as_deref()).map(Arc::new);
        self.ca.as_deref().map(load).transpose()
    }
}

impl Credentials {
    pub(super) fn new(
        presentation: Arc<Presentation>,
        client_authorities: Option<Arc<ClientAuthorities>>,
        rules: &ClientRules,
    ) -> Result<Arc<Self>, Error> {
        let Presentation { certificate, pinned, endpoint } = &*presentation;
        let names =
            [certificate].into_iter().chain(pinned).flat_map(|it| names_in(&it.chain[0])).collect();
        let policy = Arc::new(Policy {
            server_names: endpoint.names(names),
            client_names: rules.ca.as_ref().map(|_| Names::new(rules.allowed.clone())),
        });
        let settings = Settings {
            certificate,
            pinned: pinned.as_ref(),
            publishes_pins: !endpoint.pins.is_empty(),
            alpn: endpoint.alpn.as_deref(),
            policy: &policy,
            client_authorities: client_authorities.as_ref().map(|it| &it.authorities),
        };
        let tls = Context::new(settings).or_fail()?;
        let alpn = Some(config::alpn(settings.alpn));
        let quic_tls = Context::new(Settings { alpn, ..settings }).or_fail()?;
        let expires = pem::end_of(&certificate.chain[0]).unwrap_or_default();
        Ok(Arc::new(Self { presentation, client_authorities, policy, tls, quic_tls, expires }))
    }
}
