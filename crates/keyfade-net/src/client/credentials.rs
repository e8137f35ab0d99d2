//! Whom a client trusts and who it is, from files that it can read again.

use std::path::PathBuf;
use std::sync::Arc;

use keyfade_flight::client::Trust;
use keyfade_flight::known_server::TrustId;
use openssl::x509::X509PurposeId;

use super::identity::Identity;
use crate::authorities::Authorities;
use crate::error::{Error, Internal};
use crate::tls;

#[derive(Clone, Debug, Default)]
pub(super) struct Files {
    pub(super) ca: Option<PathBuf>,
    pub(super) crl: Option<PathBuf>,
    /// The chain and its key.
    pub(super) certificate: Option<(PathBuf, PathBuf)>,
}

#[derive(Clone)]
pub(super) struct Credentials {
    pub(super) judge: Arc<CertificateJudge>,
    pub(super) identity: Option<Arc<Identity>>,
}

/// OpenSSL, set up to judge the server's certificate.
pub(super) struct CertificateJudge {
    pub(super) tls: tls::client::Context,
    pub(super) id: TrustId,
    /// The same hash without the revocation lists.
    pub(super) authorities_id: TrustId,
}

impl Files {
    pub(super) fn load_judge(
        &self,
        trust: Trust,
        name: &str,
        compact: bool,
    ) -> Result<Arc<CertificateJudge>, Error> {
        let (mut store, (mut authorities_id, mut id)) = Default::default();
        if trust == Trust::Authorities {
            let authorities = Authorities::load(self.ca.as_deref(), self.crl.as_deref())?;
            store = Some(authorities.store(X509PurposeId::SSL_SERVER).or_fail()?);
            (authorities_id, id) = authorities.ids().or_fail()?;
        }
        Ok(Arc::new(CertificateJudge {
            tls: tls::client::Context::new(name, store, compact)?,
            id,
            authorities_id,
        }))
    }

    pub(super) fn load_identity(&self) -> Result<Option<Arc<Identity>>, Error> {
        self.certificate
            .as_ref()
            .map(|(chain, key)| Identity::load(chain, key).map(Arc::new))
            .transpose()
    }
}
