//! Making a self-signed certificate.

use std::net::IpAddr;

use openssl::asn1::Asn1Time;
use openssl::bn::{BigNum, MsbOption};
use openssl::ec::{EcGroup, EcKey};
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{Id, PKey, Private};
use openssl::x509::extension::SubjectAlternativeName;
use openssl::x509::{X509, X509Name};

pub(crate) fn new_key() -> Result<PKey<Private>, ErrorStack> {
    let group = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1)?;
    PKey::from_ec_key(EcKey::generate(&group)?)
}

/// Pins make the dates meaningless, so they are set wide enough for any client's clock.
pub(crate) fn sign(key: &PKey<Private>, name: Option<&str>) -> Result<X509, ErrorStack> {
    let mut subject = X509Name::builder()?;
    subject.append_entry_by_nid(Nid::COMMONNAME, "keyfade")?;
    let subject = subject.build();
    let mut serial = BigNum::new()?;
    serial.rand(127, MsbOption::ONE, false)?;
    let mut names = SubjectAlternativeName::new();
    for name in name.into_iter().chain(["localhost", "127.0.0.1", "::1"]) {
        match name.parse::<IpAddr>() {
            Ok(_) => names.ip(name),
            Err(_) => names.dns(name),
        };
    }

    let mut builder = X509::builder()?;
    builder.set_version(2)?;
    builder.set_serial_number(&*serial.to_asn1_integer()?)?;
    builder.set_subject_name(&subject)?;
    builder.set_issuer_name(&subject)?;
    builder.set_pubkey(key)?;
    builder.set_not_before(&*Asn1Time::from_unix(0)?)?;
    // RFC 5280, section 4.1.2.5: no well-defined expiry.
    builder.set_not_after(&*Asn1Time::from_str_x509("99991231235959Z")?)?;
    builder.append_extension(names.build(&builder.x509v3_context(None, None))?)?;
    let hashes_itself = [Id::ED25519, Id::ED448].contains(&key.id());
    builder
        .sign(key, if hashes_itself { MessageDigest::null() } else { MessageDigest::sha256() })?;
    Ok(builder.build())
}
