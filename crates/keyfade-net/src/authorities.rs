//! The certificate authorities and revocation lists that judge a peer's certificate.

use std::path::Path;

use keyfade_core::hash;
use keyfade_flight::known_server::TrustId;
use openssl::asn1::Asn1Time;
use openssl::error::ErrorStack;
use openssl::stack::Stack;
use openssl::x509::store::{X509Store, X509StoreBuilder, X509StoreRef};
use openssl::x509::verify::{X509VerifyFlags, X509VerifyParam};
use openssl::x509::{X509, X509Crl, X509PurposeId, X509StoreContext, X509VerifyResult};

use crate::error::{Error, ErrorKind, Internal};
use crate::pem;
use crate::tls::ffi;

/// OpenSSL's level for 112 bits of security, which rules out SHA-1 and RSA keys under 2,048 bits.
const SECURITY_LEVEL: i32 = 2;

pub(crate) struct Authorities {
    certificates: Vec<X509>,
    revocation_lists: Vec<X509Crl>,
}

impl Authorities {
    /// Those in `ca_file`, or else the system's.
    pub(crate) fn load(ca_file: Option<&Path>, crl_file: Option<&Path>) -> Result<Self, Error> {
        let system_file = || openssl_probe::probe().cert_file;
        let Some(path) = ca_file.map(Path::to_owned).or_else(system_file) else {
            let message =
                "this system lists no certificate authorities; name a CA file or the server's key";
            return Err(Error::new(ErrorKind::Local, message));
        };
        let revocation_lists = crl_file.map_or(Ok(Vec::new()), current_revocation_lists)?;
        Ok(Self { certificates: pem::certificates(&path)?, revocation_lists })
    }

    /// A hash of the authorities alone, and one that also covers the revocation lists.
    pub(crate) fn ids(&self) -> Result<(TrustId, TrustId), ErrorStack> {
        let add =
            |id: TrustId, der: Result<Vec<u8>, _>| Ok(hash::short("authorities", &[&id, &der?]));
        let alone = self.certificates.iter().map(|it| it.to_der()).try_fold([0; 32], add)?;
        Ok((alone, self.revocation_lists.iter().map(|it| it.to_der()).try_fold(alone, add)?))
    }

    /// With revocation lists, a certificate needs a current one from its issuer. An intermediate is
    /// checked if there is a list from its own issuer.
    pub(crate) fn store(&self, purpose: X509PurposeId) -> Result<X509Store, ErrorStack> {
        let mut store = new_store(&self.certificates, purpose)?;
        if !self.revocation_lists.is_empty() {
            store.set_flags(X509VerifyFlags::CRL_CHECK | X509VerifyFlags::CRL_CHECK_ALL)?;
            ffi::x509::add_revocation_lists(&mut store, &self.revocation_lists)?;
        }
        Ok(store.build())
    }
}

/// A store in which `anchor` is trusted even though it is not a root.
pub(crate) fn store_trusting(
    anchor: &X509,
    purpose: X509PurposeId,
) -> Result<X509Store, ErrorStack> {
    let mut store = new_store(std::slice::from_ref(anchor), purpose)?;
    store.set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
    Ok(store.build())
}

/// Checks a chain, which starts with the peer's own certificate, against the system's clock.
pub(crate) fn verify(store: &X509StoreRef, chain: &[X509]) -> Result<(), X509VerifyResult> {
    let verify = || {
        let mut issuers = Stack::new()?;
        chain[1..].iter().try_for_each(|issuer| issuers.push(issuer.clone()))?;
        X509StoreContext::new()?.init(store, &chain[0], &issuers, |context| {
            Ok(if context.verify_cert()? { Ok(()) } else { Err(context.error()) })
        })
    };
    let verified = verify().unwrap_or(Err(X509VerifyResult::APPLICATION_VERIFICATION));
    // A failed check leaves errors on this thread, which the next TLS call would take for its own.
    drop(ErrorStack::get());
    verified
}

fn new_store(trusted: &[X509], purpose: X509PurposeId) -> Result<X509StoreBuilder, ErrorStack> {
    let (mut store, mut parameters) = (X509StoreBuilder::new()?, X509VerifyParam::new()?);
    parameters.set_auth_level(SECURITY_LEVEL);
    parameters.set_purpose(purpose)?;
    store.set_param(&parameters)?;
    trusted.iter().try_for_each(|certificate| store.add_cert(certificate.clone()))?;
    Ok(store)
}

fn current_revocation_lists(path: &Path) -> Result<Vec<X509Crl>, Error> {
    let (lists, now) = (pem::revocation_lists(path)?, Asn1Time::days_from_now(0).or_fail()?);
    if let Some(end) = lists.iter().filter_map(|list| list.next_update()).find(|&end| end < now) {
        let message = format!("a revocation list in {path:?} expired on {end}; get a current one");
        return Err(Error::new(ErrorKind::Local, message));
    }
    Ok(lists)
}
