//! The certificates that a server presents, checked as its clients will check them.

use std::path::{Path, PathBuf};

use keyfade_flight::endpoint::{Endpoint, Names};
use keyfade_flight::server_key::KeyFields;
use keyfade_server::KeyRing;
use keyfade_vault::files;
use openssl::x509::{X509, X509PurposeId, X509VerifyResult};

use super::certificate::names_in;
use super::route::Route;
use crate::authorities::{self, Authorities};
use crate::error::{Error, ErrorKind, Internal};
use crate::pem::{self, CertifiedKey};

/// The last chain from a CA that was accepted. It shows which root and names clients rely on.
const LAST_CHAIN: &str = "last-chain.pem";
const LEAVE_BEHIND: &str =
    "to do without the clients that have the present server.pub, delete that file and restart";

/// Where a route's certificate comes from.
pub(super) struct Source<'a> {
    route: &'a Route,
    /// All routes share the self-signed key and its spare, which are here.
    state: &'a Path,
    directory: PathBuf,
    /// What clients have already, if anything. None of them may be stranded.
    published: Option<Endpoint>,
}

pub(super) struct Presentation {
    pub(super) certificate: CertifiedKey,
    /// The self-signed certificate from before a move to a CA's, for clients that pin its key.
    pub(super) pinned: Option<CertifiedKey>,
    pub(super) endpoint: Endpoint,
}

impl<'a> Source<'a> {
    pub(super) fn new(route: &'a Route, state: &'a Path) -> Self {
        let directory = route.directory(state);
        let published = KeyRing::published(&directory).map(|key| Endpoint {
            pins: key.pins().into(),
            server_name: key.server_name().map(String::from),
            ..Endpoint::default()
        });
        Self { route, state, directory, published }
    }

    /// Goes by what a running server has published, whatever has become of its file.
    pub(super) fn after(self, published: &Endpoint) -> Self {
        Self { published: Some(published.clone()), ..self }
    }

    pub(super) fn load(&self) -> Result<Presentation, Error> {
        files::create_private_dir(&self.directory).or_fail()?;
        let endpoint = self.route.endpoint();
        let certificate = match (&self.route.certificate, &self.route.certificate_key) {
            (Some(chain), Some(key)) => CertifiedKey::load(chain, key)?,
            (_, key) => {
                let (key, name) = (key.as_deref(), endpoint.server_name.as_deref());
                CertifiedKey::self_signed((self.state, &self.directory), key, name)?
            }
        };
        if !certificate.is_self_signed() {
            let presentation = self.with_issued(certificate)?;
            return self.remember(&presentation.certificate.chain).map(|()| presentation);
        }
        self.check_self_signed(&certificate)?;
        let pins = certificate.pins_with_spare(self.state)?;
        Ok(Presentation { certificate, pinned: None, endpoint: Endpoint { pins, ..endpoint } })
    }

    /// Fails where [`Self::load`] would for what the files hold, and writes nothing.
    pub(super) fn check(&self) -> Result<(), Error> {
        let certificate = match (&self.route.certificate, &self.route.certificate_key) {
            (Some(chain), Some(key)) => CertifiedKey::load(chain, key)?,
            (_, key) => CertifiedKey::trial(self.state, key.as_deref())?,
        };
        match certificate.is_self_signed() {
            true => self.check_self_signed(&certificate),
            false => self.with_issued(certificate).map(drop),
        }
    }

    fn check_self_signed(&self, certificate: &CertifiedKey) -> Result<(), Error> {
        // Pins take the place of every check but this one.
        if pem::end_of(&certificate.chain[0]) < Some(keyfade_vault::platform::read_clocks().wall) {
            return Err(refused("it has expired"));
        }
        match self.published.as_ref().map(|published| &published.pins[..]) {
            Some([]) => {
                Err(refused(format_args!("it is self-signed, and they trust a CA; {LEAVE_BEHIND}")))
            }
            Some(known) if !known.contains(&certificate.pin()?) => Err(refused(format_args!(
                "it is self-signed with a key that is not pinned; {LEAVE_BEHIND}"
            ))),
            _ => Ok(()),
        }
    }

    fn with_issued(&self, certificate: CertifiedKey) -> Result<Presentation, Error> {
        let published = self.published.as_ref();
        let (pins, known_name) =
            published.map_or((&[][..], None), |it| (&it.pins, it.server_name.as_deref()));
        let mut endpoint = Endpoint { pins: pins.into(), ..self.route.endpoint() };
        endpoint.server_name = endpoint.server_name.or(known_name.map(String::from));
        let last_chain =
            published.and_then(|_| pem::certificates(&self.directory.join(LAST_CHAIN)).ok());
        check_names(&certificate.chain[0], endpoint.server_name.as_deref(), last_chain.as_deref())?;
        let mut pinned = CertifiedKey::left_in(self.state, &self.directory)?;
        if pins.is_empty() {
            // With pins, no name is added. Pinned clients may ask for any, and must still get early data.
            let named = |name| Endpoint { server_name: Some(name), ..endpoint.clone() };
            let first = names_in(&certificate.chain[0])
                .into_iter()
                .map(named)
                .find(|it| it.check().is_ok());
            endpoint = first.filter(|_| endpoint.server_name.is_none()).unwrap_or(endpoint);
        } else {
            let is_pinned = |it: &CertifiedKey| it.pin().is_ok_and(|pin| pins.contains(&pin));
            pinned = pinned.filter(is_pinned);
            if pinned.is_none() && !is_pinned(&certificate) {
                return Err(refused(format_args!(
                    "they pin a key that this server lacks; have the certificate issued for that key or, \
                     {LEAVE_BEHIND}"
                )));
            }
        }
        self.check_chain(&certificate.chain, last_chain.as_deref())?;
        Ok(Presentation { certificate, pinned, endpoint })
    }

    /// Clients' roots are those that the operator named, or the system's. Otherwise they are private and
    /// unknown here, and the chain must at least reach the issuer at which the last one ended.
    fn check_chain(&self, chain: &[X509], last_chain: Option<&[X509]>) -> Result<(), Error> {
        let end = &chain[chain.len() - 1];
        let verify_under = |roots: Authorities| {
            Ok(authorities::verify(&*roots.store(X509PurposeId::SSL_SERVER).or_fail()?, chain))
        };
        let flaw = |error: X509VerifyResult| refused(error.error_string());
        if let Some(ca) = &self.route.ca {
            verify_under(Authorities::load(Some(ca), None)?)?.map_err(|error| {
                refused(format_args!("{error}; check its dates, and that its file has every intermediate up to {ca:?}"))
            })?;
        } else if !matches!(Authorities::load(None, None).and_then(verify_under), Ok(Ok(()))) {
            let store = authorities::store_trusting(end, X509PurposeId::SSL_SERVER).or_fail()?;
            authorities::verify(&store, chain).map_err(flaw)?;
            check_root(chain, last_chain.and_then(<[X509]>::last))?;
        }
        Ok(())
    }

    fn remember(&self, chain: &[X509]) -> Result<(), Error> {
        let text = chain.iter().map(|it| it.to_pem()).collect::<Result<Vec<_>, _>>().or_fail()?;
        if let Err(error) = files::replace(&self.directory.join(LAST_CHAIN), &text.concat()) {
            tracing::warn!("the next certificate cannot be compared with this one: {error}");
        }
        Ok(())
    }
}

/// Clients verify the published name. Without one, they verify some name of the last certificate.
fn check_names(
    certificate: &X509,
    published: Option<&str>,
    last_chain: Option<&[X509]>,
) -> Result<(), Error> {
    let wanted = match (published, last_chain) {
        (Some(name), _) => vec![name.into()],
        (None, last_chain) => last_chain.map(|last| names_in(&last[0])).unwrap_or_default(),
    };
    let names = Some(names_in(certificate)).filter(|names| !names.is_empty()).map(Names::new);
    match wanted.first() {
        Some(first) if !names.is_some_and(|names| wanted.iter().any(|name| names.cover(name))) => {
            Err(refused(format_args!("it lacks the name {first:?}, which they verify")))
        }
        _ => Ok(()),
    }
}

fn check_root(chain: &[X509], last_end: Option<&X509>) -> Result<(), Error> {
    let root = format!("{:?}", chain[chain.len() - 1].issuer_name());
    match last_end {
        Some(last) if chain.iter().any(|certificate| has_same_issuer(certificate, last)) => Ok(()),
        Some(last) => Err(refused(format_args!(
            "its chain ends at {root}, and the last one ended at {:?}; add the missing intermediate, or \
             name the CA that clients now trust",
            last.issuer_name()
        ))),
        None => {
            tracing::warn!(
                "the certificate's chain ends at {root}, which this system does not trust; if that is not \
                 the CA that clients have, the chain lacks an intermediate"
            );
            Ok(())
        }
    }
}

fn has_same_issuer(one: &X509, other: &X509) -> bool {
    let key_ids = one.authority_key_id().zip(other.authority_key_id());
    one.issuer_name().try_cmp(other.issuer_name()).is_ok_and(|order| order.is_eq())
        && key_ids.is_none_or(|(one, other)| one.as_slice() == other.as_slice())
}

fn refused(flaw: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Local, format_args!("clients would refuse the certificate: {flaw}"))
}
