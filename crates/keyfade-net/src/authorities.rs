//! The certificate authorities and revocation lists that judge a peer's certificate.

use std::cmp::Ordering;
use std::ops::Range;
use std::path::{Path, PathBuf};

use keyfade_core::hash;
use keyfade_core::time::WallTime;
use keyfade_flight::known_server::TrustId;
use keyfade_flight::schedule::END_OF_TIME;
use keyfade_vault::platform;
use openssl::error::ErrorStack;
use openssl::stack::Stack;
use openssl::x509::store::{X509Store, X509StoreBuilder, X509StoreRef};
use openssl::x509::verify::{X509VerifyFlags, X509VerifyParam};
use openssl::x509::{X509, X509Crl, X509PurposeId, X509StoreContext, X509VerifyResult};

use crate::error::{Error, ErrorKind};
use crate::pem;
use crate::tls::ffi;

/// OpenSSL's level for 112 bits of security, which rules out SHA-1 and RSA keys under 2,048 bits.
const SECURITY_LEVEL: i32 = 2;

pub(crate) struct Authorities {
    certificates: Vec<X509>,
    /// In a file without a root, the intermediates are trusted in its place.
    has_root: bool,
    revocation_lists: Vec<X509Crl>,
}

impl Authorities {
    /// Those in `ca_file`, or else the system's.
    pub(crate) fn load(ca_file: Option<&Path>, crl_file: Option<&Path>) -> Result<Self, Error> {
        let certificates = ca_file.map_or_else(system_certificates, pem::certificates)?;
        let has_root = certificates.iter().any(|it| it.issued(it) == X509VerifyResult::OK);
        let has_authority = has_root || certificates.iter().any(ffi::x509::is_authority);
        if let Some(path) = ca_file.filter(|_| !has_authority) {
            let message =
                format!("{path:?} holds no authority's certificate; name the file of its issuer");
            return Err(Error::new(ErrorKind::Local, message));
        }
        let revocation_lists = crl_file.map_or(Ok(Vec::new()), pem::revocation_lists)?;
        let authorities = Self { certificates, has_root, revocation_lists };
        crl_file.map_or(Ok(()), |path| authorities.check_lists(path)).map(|()| authorities)
    }

    /// Whether any list's issuer is among the authorities. If not, no list's signature was checked.
    pub(crate) fn knows_a_list_s_issuer(&self) -> bool {
        self.revocation_lists.iter().any(|list| self.issuers_of(list).next().is_some())
    }

    /// The issuer and end of each list that has expired, or is in the last tenth of its life.
    pub(crate) fn ending_lists(&self, now: WallTime) -> impl Iterator<Item = (String, WallTime)> {
        self.revocation_lists.iter().filter_map(move |list| {
            let life = life_of(list);
            (now + life.end.since(life.start) / 10 >= life.end)
                .then(|| (format!("{:?}", list.issuer_name()), life.end))
        })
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
        if !self.has_root {
            store.set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
        }
        if !self.revocation_lists.is_empty() {
            store.set_flags(X509VerifyFlags::CRL_CHECK | X509VerifyFlags::CRL_CHECK_ALL)?;
            ffi::x509::add_revocation_lists(&mut store, &self.revocation_lists)?;
        }
        Ok(store.build())
    }

    /// Refuses a file under which no certificate could pass. One stale list among others is no reason,
    /// since that would keep the others' revocations from taking effect.
    fn check_lists(&self, path: &Path) -> Result<(), Error> {
        let is_forged = |list: &&X509Crl| {
            let signs = |issuer: &X509| {
                issuer.public_key().and_then(|key| list.verify(&key)).unwrap_or(false)
            };
            self.issuers_of(list).next().is_some() && !self.issuers_of(list).any(signs)
        };
        let now = platform::read_clocks().wall;
        let problem = if let Some(list) = self.revocation_lists.iter().find(is_forged) {
            format!("the list from {:?} is not signed by that authority's key", list.issuer_name())
        } else if !self.revocation_lists.iter().any(|list| life_of(list).contains(&now)) {
            "each list has expired or is not valid yet; get a current one".into()
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Local, format_args!("cannot use {path:?}: {problem}")))
    }

    fn issuers_of(&self, list: &X509Crl) -> impl Iterator<Item = &X509> {
        let is_issuer =
            |it: &&X509| it.subject_name().try_cmp(list.issuer_name()).is_ok_and(Ordering::is_eq);
        self.certificates.iter().filter(is_issuer)
    }
}

/// The system's bundle, which `SSL_CERT_FILE` may name, and the directories in `SSL_CERT_DIR`. As for
/// OpenSSL, only files that are named by `openssl rehash` count there.
fn system_certificates() -> Result<Vec<X509>, Error> {
    let is_hash = |text: &str| text.len() == 8 && text.bytes().all(|it| it.is_ascii_hexdigit());
    let is_hashed = |path: &PathBuf| {
        let parts = path.file_name().and_then(|name| name.to_str()?.split_once('.'));
        parts.is_some_and(|(hash, number)| is_hash(hash) && number.parse::<u32>().is_ok())
    };
    let directories = std::env::var_os("SSL_CERT_DIR").unwrap_or_default();
    let entries =
        std::env::split_paths(&directories).flat_map(std::fs::read_dir).flatten().flatten();
    let mut hashed = Vec::from_iter(entries.map(|entry| entry.path()).filter(is_hashed));
    hashed.sort();
    let bundle = openssl_probe::probe().cert_file;
    let mut certificates = bundle.map_or(Ok(Vec::new()), |path| pem::certificates(&path))?;
    certificates.extend(hashed.iter().flat_map(|path| pem::certificates(path)).flatten());
    if certificates.is_empty() {
        let message =
            "this system lists no certificate authorities; name a CA file or the server's key";
        return Err(Error::new(ErrorKind::Local, message));
    }
    Ok(certificates)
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

fn life_of(list: &X509Crl) -> Range<WallTime> {
    let end = list.next_update().and_then(pem::wall_time);
    pem::wall_time(list.last_update()).unwrap_or_default()..end.unwrap_or(END_OF_TIME)
}
