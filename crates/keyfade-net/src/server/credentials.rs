//! All that a server makes from one route's certificate and rules for clients, so that a handshake sees
//! one version of it.

use std::path::Path;
use std::sync::Arc;

use keyfade_core::time::WallTime;
use keyfade_flight::access::Policy;
use keyfade_flight::endpoint::Names;

use super::certificate::names_in;
use super::client_authorities::ClientAuthorities;
use super::presentation::{Presentation, Source};
use super::route::Route;
use crate::error::{Error, Internal};
use crate::quic::config;
use crate::tls::server::{Context, Settings};
use crate::{pem, tls};

pub(crate) struct Credentials {
    pub(crate) route: Route,
    pub(super) presentation: Arc<Presentation>,
    pub(super) client_authorities: Option<Arc<ClientAuthorities>>,
    pub(crate) policy: Arc<Policy>,
    pub(super) tls: tls::server::Context,
    pub(crate) quic_tls: tls::server::Context,
    pub(super) expires: WallTime,
}

impl Credentials {
    /// Reads the route's files, and makes those that the state directory lacks.
    pub(super) fn load(route: &Route, state: &Path) -> Result<Arc<Self>, Error> {
        if let Some(name) = route.allowed_clients.iter().find(|name| name.contains(',')) {
            tracing::warn!("{name:?} is taken as one allowed name; give several names one by one");
        }
        let load = || {
            let client_authorities = load_client_authorities(route)?;
            Self::new(route, Source::new(route, state).load()?.into(), client_authorities)
        };
        load().map_err(|error| route.blame(error))
    }

    /// Fails where [`Self::load`] would for what the files hold, and writes nothing.
    pub(super) fn check(route: &Route, state: &Path) -> Result<(), Error> {
        let checked =
            load_client_authorities(route).and_then(|_| Source::new(route, state).check());
        checked.map_err(|error| route.blame(error))
    }

    /// Reads the same files again. If the certificate or the authorities are unusable, that part stays.
    pub(super) fn reload(self: &Arc<Self>, state: &Path) -> (Arc<Self>, Result<(), Error>) {
        let (route, mut presentation) = (&self.route, self.presentation.clone());
        let mut authorities = self.client_authorities.clone();
        let source = Source::new(route, state).after(&presentation.endpoint);
        let certified = source.load().map(|new| presentation = new.into());
        let authorised = load_client_authorities(route).map(|new| authorities = new);
        let (new, result) = match Self::new(route, presentation, authorities) {
            Ok(new) => (new, authorised.and(certified)),
            Err(error) => (self.clone(), Err(error)),
        };
        (new, result.map_err(|error| route.blame(error)))
    }

    fn new(
        route: &Route,
        presentation: Arc<Presentation>,
        client_authorities: Option<Arc<ClientAuthorities>>,
    ) -> Result<Arc<Self>, Error> {
        let Presentation { certificate, pinned, endpoint } = &*presentation;
        let certified =
            [certificate].into_iter().chain(pinned).flat_map(|it| names_in(&it.chain[0]));
        let policy = Arc::new(Policy {
            server_names: endpoint.names(certified.chain(route.server_names.clone()).collect()),
            client_names: route
                .client_ca
                .as_ref()
                .map(|_| Names::new(route.allowed_clients.clone())),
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
        let (route, expires) =
            (route.clone(), pem::end_of(&certificate.chain[0]).unwrap_or_default());
        Ok(Arc::new(Self {
            route,
            presentation,
            client_authorities,
            policy,
            tls,
            quic_tls,
            expires,
        }))
    }
}

fn load_client_authorities(route: &Route) -> Result<Option<Arc<ClientAuthorities>>, Error> {
    let load = |ca| ClientAuthorities::load(ca, route.client_crl.as_deref()).map(Arc::new);
    route.client_ca.as_deref().map(load).transpose()
}
