//! The certificate that authenticates the server whenever a flight does not.

use std::net::IpAddr;
use std::path::Path;

use keyfade_flight::endpoint::{Endpoint, Pin};
use keyfade_vault::files;
use openssl::pkey::{PKey, Private};
use openssl::x509::X509;
use zeroize::Zeroizing;

use crate::error::{Error, ErrorKind, Internal};
use crate::pem;
use crate::self_signed::{new_key, sign};

const CERTIFICATE: &str = "cert.pem";
const KEY: &str = "cert-key.pem";
const SPARE_KEY: &str = "spare-cert-key.pem";
const SPARE_PUBLIC_KEY: &str = "spare-cert-key.pub.pem";

/// The files by which all servers of a cluster present one self-signed certificate.
pub const SHARED_FILES: [&str; 3] = [CERTIFICATE, KEY, SPARE_PUBLIC_KEY];

/// Makes those files, and the spare key, where they are missing.
pub fn make_self_signed(directory: &Path) -> Result<(), Error> {
    if !directory.join(CERTIFICATE).exists() {
        Certificate::self_signed(directory, None, None)?;
    }
    spare_pin(directory).map(drop)
}

pub(super) struct Certificate {
    /// Never empty, and led by the certificate of `key`.
    pub(super) chain: Vec<X509>,
    pub(super) key: PKey<Private>,
}

impl Certificate {
    pub(super) fn load(chain_path: &Path, key_path: &Path) -> Result<Self, Error> {
        let loaded =
            Self { chain: pem::certificates(chain_path)?, key: pem::private_key(key_path)? };
        if !loaded.matches_key() {
            let message =
                format!("{key_path:?} is not the key of the first certificate in {chain_path:?}");
            return Err(Error::new(ErrorKind::Local, message));
        }
        Ok(loaded)
    }

    /// Keeps the directory's certificate while it fits the key and the name, or else makes one.
    pub(super) fn self_signed(
        directory: &Path,
        key_path: Option<&Path>,
        name: Option<&str>,
    ) -> Result<Self, Error> {
        let key =
            key_path.map_or_else(|| load_or_make_key(&directory.join(KEY)), pem::private_key)?;
        let path = directory.join(CERTIFICATE);
        let mut certificate = Self { chain: pem::certificates(&path).unwrap_or_default(), key };
        let fits = !certificate.chain.is_empty()
            && certificate.matches_key()
            && name.is_none_or(|name| certificate.names().iter().any(|known| known == name));
        if !fits {
            certificate.chain = vec![sign(&certificate.key, name).or_fail()?];
            files::replace(&path, &certificate.chain[0].to_pem().or_fail()?).or_fail()?;
        }
        Ok(certificate)
    }

    /// Adds what lets a client verify this certificate: pins if it is self-signed, or else a name.
    pub(super) fn complete(
        &self,
        mut endpoint: Endpoint,
        directory: &Path,
    ) -> Result<Endpoint, Error> {
        if self.chain[0].verify(&self.key).unwrap_or(false) {
            endpoint.pins = vec![pem::pin(&self.key).or_fail()?, spare_pin(directory)?];
            endpoint.pins.dedup();
            if endpoint.pins.len() == 1 {
                tracing::warn!(
                    "the spare certificate key is in use; delete {:?} and any {SPARE_KEY} beside \
                     it to get a new spare",
                    directory.join(SPARE_PUBLIC_KEY)
                );
            }
        } else if endpoint.server_name.is_none() {
            let named = |name| Endpoint { server_name: Some(name), ..endpoint.clone() };
            let usable = self.names().into_iter().map(named).find(|named| named.check().is_ok());
            endpoint = usable.unwrap_or(endpoint);
        }
        Ok(endpoint)
    }

    /// The host names and addresses that the certificate is for.
    pub(super) fn names(&self) -> Vec<String> {
        let names = self.chain[0].subject_alt_names().into_iter().flatten();
        let text = |name: openssl::x509::GeneralName| match name.ipaddress() {
            Some(&[a, b, c, d]) => Some(IpAddr::from([a, b, c, d]).to_string()),
            Some(octets) => Some(IpAddr::from(<[u8; 16]>::try_from(octets).ok()?).to_string()),
            None => name.dnsname().map(String::from),
        };
        names.filter_map(text).collect()
    }

    fn matches_key(&self) -> bool {
        self.chain[0].public_key().is_ok_and(|public| public.public_eq(&self.key))
    }
}

/// The spare's public half stays in the directory when its private half goes offline.
fn spare_pin(directory: &Path) -> Result<Pin, Error> {
    let (private, public) = (directory.join(SPARE_KEY), directory.join(SPARE_PUBLIC_KEY));
    if !public.exists() {
        let key = load_or_make_key(&private)?;
        files::replace(&public, &key.public_key_to_pem().or_fail()?).or_fail()?;
    }
    if private.exists() {
        tracing::info!(
            "move {private:?} off this machine: with it, clients will trust a server that has \
             lost this directory"
        );
    }
    pem::pin(&*pem::public_key(&public)?).or_fail()
}

fn load_or_make_key(path: &Path) -> Result<PKey<Private>, Error> {
    if !path.exists() {
        let text = new_key().and_then(|key| key.private_key_to_pem_pkcs8()).or_fail()?;
        files::replace(path, &Zeroizing::new(text)).or_fail()?;
    }
    pem::private_key(path)
}
