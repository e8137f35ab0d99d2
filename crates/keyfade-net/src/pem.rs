//! Certificates and keys from PEM files.

use std::path::Path;
use std::time::Duration;

use keyfade_core::DecodeError;
use keyfade_core::time::{DAY, WallTime};
use keyfade_flight::endpoint::Pin;
use keyfade_vault::files;
use openssl::asn1::Asn1Time;
use openssl::error::ErrorStack;
use openssl::pkey::{HasPublic, PKey, PKeyRef, Private, Public};
use openssl::x509::X509;

use crate::error::{Error, ErrorKind, Internal};

const MAX_FILE_LEN: usize = 16 << 20;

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
            false => format!("it holds no {what} in PEM form"),
        };
        Error::new(ErrorKind::Damaged, format_args!("cannot use {path:?}: {problem}"))
    })
}

/// When a certificate expires.
pub(crate) fn end_of(certificate: &X509) -> Option<WallTime> {
    let since_1970 = Asn1Time::from_unix(0).ok()?.diff(certificate.not_after()).ok()?;
    let (days, seconds) = (since_1970.days.try_into().ok()?, since_1970.secs.try_into().ok()?);
    Some(WallTime::ZERO + DAY.saturating_mul(days) + Duration::from_secs(seconds))
}
