//! Certificates, keys and revocation lists from files.

use std::path::Path;
use std::time::Duration;

use keyfade_core::DecodeError;
use keyfade_core::time::{DAY, WallTime};
use keyfade_flight::endpoint::Pin;
use keyfade_vault::files;
use openssl::asn1::{Asn1Time, Asn1TimeRef};
use openssl::error::ErrorStack;
use openssl::pkey::{HasPublic, PKey, PKeyRef, Private, Public};
use openssl::x509::{X509, X509Crl};

use crate::error::{Error, ErrorKind, Internal};

const MAX_FILE_LEN: usize = 16 << 20;

/// A private key, and the certificates that vouch for it.
#[derive(Clone)]
pub(crate) struct CertifiedKey {
    /// Never empty, and led by the certificate of `key`.
    pub(crate) chain: Vec<X509>,
    pub(crate) key: PKey<Private>,
}

impl CertifiedKey {
    pub(crate) fn load(chain_path: &Path, key_path: &Path) -> Result<Self, Error> {
        let loaded = Self { chain: certificates(chain_path)?, key: private_key(key_path)? };
        if !loaded.matches_key() {
            let message =
                format!("{key_path:?} is not the key of the first certificate in {chain_path:?}");
            return Err(Error::new(ErrorKind::Local, message));
        }
        Ok(loaded)
    }

    pub(crate) fn matches_key(&self) -> bool {
        self.chain[0].public_key().is_ok_and(|public| public.public_eq(&self.key))
    }
}

/// At least one revocation list: one in DER, or any number in PEM.
pub(crate) fn revocation_lists(path: &Path) -> Result<Vec<X509Crl>, Error> {
    const BEGIN: &str = "-----BEGIN X509 CRL-----";
    read(path, "revocation list", |bytes| {
        if let Ok(list) = X509Crl::from_der(bytes) {
            // Any bytes after the first list would be ignored, with the revocations in them.
            return (list.to_der().ok()?.len() == bytes.len()).then(|| vec![list]);
        }
        let text = String::from_utf8_lossy(bytes);
        let list = |(start, _)| X509Crl::from_pem(&text.as_bytes()[start..]).ok();
        text.match_indices(BEGIN)
            .map(list)
            .collect::<Option<Vec<_>>>()
            .filter(|all| !all.is_empty())
    })
}

/// At least one certificate, in the file's order.
pub(crate) fn certificates(path: &Path) -> Result<Vec<X509>, Error> {
    read(path, "certificate", |pem| X509::stack_from_pem(pem).ok().filter(|all| !all.is_empty()))
}

pub(crate) fn private_key(path: &Path) -> Result<PKey<Private>, Error> {
    // Without a callback, OpenSSL would prompt on the terminal for an encrypted key.
    read(path, "unencrypted private key", |pem| {
        PKey::private_key_from_pem_callback(pem, |_| Ok(0)).ok()
    })
}

pub(crate) fn public_key(path: &Path) -> Result<PKey<Public>, Error> {
    read(path, "public key", |pem| PKey::public_key_from_pem(pem).ok())
}

pub(crate) fn pin(key: &PKeyRef<impl HasPublic>) -> Result<Pin, ErrorStack> {
    Ok(openssl::sha::sha256(&key.public_key_to_der()?))
}

fn read<T>(path: &Path, what: &str, parse: impl FnOnce(&[u8]) -> Option<T>) -> Result<T, Error> {
    let bytes = files::read(path, MAX_FILE_LEN).or_fail()?;
    parse(&bytes).ok_or_else(|| {
        let problem = match keyfade_core::text::is_utf16(&bytes) {
            true => DecodeError::Utf16.to_string(),
            false => format!("it holds no {what} in PEM form, or a damaged one"),
        };
        Error::new(ErrorKind::Damaged, format_args!("cannot use {path:?}: {problem}"))
    })
}

/// When a certificate expires.
pub(crate) fn end_of(certificate: &X509) -> Option<WallTime> {
    wall_time(certificate.not_after())
}

pub(crate) fn wall_time(time: &Asn1TimeRef) -> Option<WallTime> {
    let since_1970 = Asn1Time::from_unix(0).ok()?.diff(time).ok()?;
    let (days, seconds) = (since_1970.days.try_into().ok()?, since_1970.secs.try_into().ok()?);
    Some(WallTime::ZERO + DAY.saturating_mul(days) + Duration::from_secs(seconds))
}
