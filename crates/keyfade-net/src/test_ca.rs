//! A throwaway certificate authority, for tests and benchmarks. It is not promised.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use openssl::asn1::Asn1Time;
use openssl::bn::{BigNum, MsbOption};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::x509::extension::{
    AuthorityKeyIdentifier, BasicConstraints, CrlNumber, ExtendedKeyUsage, SubjectAlternativeName,
    SubjectKeyIdentifier,
};
use openssl::x509::{X509, X509CrlBuilder, X509Name, X509RevokedBuilder};

/// A certificate and its private key.
#[derive(Clone, Debug)]
pub struct Issued {
    /// Its certificate and then any intermediates. Only a root's own chain has the root.
    pub chain: Vec<X509>,
    /// The key of the first certificate.
    pub key: PKey<Private>,
}

/// What to put in a certificate.
#[derive(Clone, Debug)]
pub struct Request<'a> {
    /// Its common name.
    pub name: &'a str,
    /// What it is for.
    pub role: Role,
    /// A negative number gives a certificate that has expired.
    pub days_left: i64,
    /// The default is a new P-256 key.
    pub key: Option<PKey<Private>>,
}

/// What a certificate is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Issuing other certificates.
    Authority,
    /// Server authentication. The name is also its DNS name.
    Server,
    /// Client authentication.
    Client,
}

impl<'a> Request<'a> {
    /// A certificate that lasts for ten years.
    pub fn new(role: Role, name: &'a str) -> Self {
        Self { name, role, days_left: 3650, key: None }
    }
}

impl Issued {
    /// A self-signed authority with a P-256 key.
    pub fn root(name: &str) -> io::Result<Self> {
        make(Request::new(Role::Authority, name), None)
    }

    /// A certificate from this authority.
    pub fn issue(&self, request: Request<'_>) -> io::Result<Self> {
        make(request, Some(self))
    }

    /// This authority's revocation list, in PEM.
    pub fn revocation_list(&self, revoked: &[&Self], days_left: i64) -> io::Result<Vec<u8>> {
        let mut list = X509CrlBuilder::new()?;
        list.set_issuer_name(self.chain[0].subject_name())?;
        list.set_last_update(&*in_days(-30)?)?;
        list.set_next_update(&*in_days(days_left)?)?;
        let builder = X509::builder()?;
        let context = builder.x509v3_context(Some(&self.chain[0]), None);
        list.append_extension(AuthorityKeyIdentifier::new().keyid(true).build(&context)?)?;
        list.append_extension(CrlNumber::new(BigNum::from_u32(1)?)?.build()?)?;
        for issued in revoked {
            let mut entry = X509RevokedBuilder::new()?;
            entry.set_serial_number(issued.chain[0].serial_number())?;
            entry.set_revocation_date(&*in_days(-1)?)?;
            list.add_revoked(entry.build())?;
        }
        list.sign(&self.key, MessageDigest::sha256())?;
        Ok(list.build()?.to_pem()?)
    }

    /// Writes the chain to `STEM.pem` and the key to `STEM-key.pem`, and returns those paths.
    pub fn write(&self, directory: &Path, stem: &str) -> io::Result<(PathBuf, PathBuf)> {
        let [chain, key] = ["", "-key"].map(|end| directory.join(format!("{stem}{end}.pem")));
        let certificates = self.chain.iter().map(|certificate| certificate.to_pem());
        std::fs::write(&chain, certificates.collect::<Result<Vec<_>, _>>()?.concat())?;
        std::fs::write(&key, self.key.private_key_to_pem_pkcs8()?)?;
        Ok((chain, key))
    }
}

fn make(request: Request<'_>, issuer: Option<&Issued>) -> io::Result<Issued> {
    crate::wipe_openssl_memory();
    let key = request.key.map_or_else(|| PKey::ec_gen("P-256"), Ok)?;
    let (mut subject, mut serial) = (X509Name::builder()?, BigNum::new()?);
    subject.append_entry_by_nid(Nid::COMMONNAME, request.name)?;
    serial.rand(127, MsbOption::ONE, false)?;
    let (subject, above) = (subject.build(), issuer.map(|issuer| &*issuer.chain[0]));

    let mut builder = X509::builder()?;
    builder.set_version(2)?;
    builder.set_serial_number(&*serial.to_asn1_integer()?)?;
    builder.set_subject_name(&subject)?;
    builder.set_issuer_name(above.map_or(&subject, |above| above.subject_name()))?;
    builder.set_pubkey(&key)?;
    builder.set_not_before(&*in_days(-365)?)?;
    builder.set_not_after(&*in_days(request.days_left)?)?;
    let context = builder.x509v3_context(above, None);
    let mut extensions = match request.role {
        Role::Authority => vec![
            BasicConstraints::new().critical().ca().build()?,
            SubjectKeyIdentifier::new().build(&context)?,
        ],
        Role::Server => vec![
            ExtendedKeyUsage::new().server_auth().build()?,
            SubjectAlternativeName::new().dns(request.name).build(&context)?,
        ],
        Role::Client => vec![ExtendedKeyUsage::new().client_auth().build()?],
    };
    if above.is_some() {
        extensions.push(AuthorityKeyIdentifier::new().keyid(true).build(&context)?);
    }
    extensions.into_iter().try_for_each(|extension| builder.append_extension(extension))?;
    builder.sign(issuer.map_or(&key, |issuer| &issuer.key), MessageDigest::sha256())?;

    let is_root = |it: &&X509| it.issued(it) == openssl::x509::X509VerifyResult::OK;
    let intermediates = issuer.iter().flat_map(|issuer| &issuer.chain).filter(|it| !is_root(it));
    Ok(Issued { chain: [builder.build()].into_iter().chain(intermediates.cloned()).collect(), key })
}

fn in_days(days: i64) -> io::Result<Asn1Time> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Ok(Asn1Time::from_unix(now.as_secs() as i64 + days * 86_400)?)
}
