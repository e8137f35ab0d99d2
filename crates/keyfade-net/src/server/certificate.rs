//! The certificate that authenticates the server whenever a flight does not.

use std::net::IpAddr;
use std::path::Path;

use keyfade_flight::endpoint::Pin;
use keyfade_vault::files;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::x509::{GeneralName, X509Ref};
use zeroize::Zeroizing;

use crate::error::{Error, Internal};
use crate::pem::{self, CertifiedKey};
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
        CertifiedKey::self_signed((directory, directory), None, None)?;
    }
    spare_pin(directory).map(drop)
}

impl CertifiedKey {
    /// Keeps the certificate in `directory` while it fits the key and the name, or else makes one. By
    /// default the key is the one in `state`.
    pub(super) fn self_signed(
        (state, directory): (&Path, &Path),
        key_path: Option<&Path>,
        name: Option<&str>,
    ) -> Result<Self, Error> {
        let key = key_path.map_or_else(|| load_or_make_key(&state.join(KEY)), pem::private_key)?;
        let path = directory.join(CERTIFICATE);
        let mut certificate = Self { chain: pem::certificates(&path).unwrap_or_default(), key };
        let fits = !certificate.chain.is_empty()
            && certificate.matches_key()
            && name.is_none_or(|name| {
                names_in(&certificate.chain[0]).iter().any(|known| known == name)
            });
        if !fits {
            certificate.chain = vec![sign(&certificate.key, name).or_fail()?];
            files::replace(&path, &certificate.chain[0].to_pem().or_fail()?).or_fail()?;
        }
        Ok(certificate)
    }

    /// A certificate for the key that [`Self::self_signed`] would use. No file is changed.
    pub(super) fn trial(state: &Path, key_path: Option<&Path>) -> Result<Self, Error> {
        let own = Some(state.join(KEY)).filter(|path| path.exists());
        let key =
            key_path.or(own.as_deref()).map_or_else(|| new_key().or_fail(), pem::private_key)?;
        Ok(Self { chain: vec![sign(&key, None).or_fail()?], key })
    }

    /// A self-signed certificate for the key in `state`, if there is one. No file is changed.
    pub(super) fn left_in(state: &Path, directory: &Path) -> Result<Option<Self>, Error> {
        let Ok(key) = pem::private_key(&state.join(KEY)) else { return Ok(None) };
        // The one on disk has the name that pinned clients ask for.
        let on_disk = Self::load(&directory.join(CERTIFICATE), &state.join(KEY));
        Ok(Some(match on_disk.ok().filter(Self::is_self_signed) {
            Some(on_disk) => on_disk,
            None => Self { chain: vec![sign(&key, None).or_fail()?], key },
        }))
    }

    pub(super) fn is_self_signed(&self) -> bool {
        self.chain[0].verify(&self.key).unwrap_or(false)
    }

    pub(super) fn pin(&self) -> Result<Pin, Error> {
        pem::pin(&self.key).or_fail()
    }

    /// Its own pin, and that of the directory's spare key.
    pub(super) fn pins_with_spare(&self, directory: &Path) -> Result<Vec<Pin>, Error> {
        let mut pins = vec![self.pin()?, spare_pin(directory)?];
        pins.dedup();
        if pins.len() == 1 {
            tracing::warn!(
                "the spare certificate key is in use; delete {:?} and any {SPARE_KEY} beside it to \
                 get a new spare",
                directory.join(SPARE_PUBLIC_KEY)
            );
        }
        Ok(pins)
    }
}

/// The host names and addresses that a certificate is for. Without alternative names, OpenSSL falls back
/// on the common name.
pub(super) fn names_in(certificate: &X509Ref) -> Vec<String> {
    let Some(alternatives) = certificate.subject_alt_names() else {
        let entries = certificate.subject_name().entries_by_nid(Nid::COMMONNAME);
        return entries.filter_map(|entry| entry.data().to_string().ok()).collect();
    };
    let text = |name: GeneralName| match name.ipaddress() {
        Some(&[a, b, c, d]) => Some(IpAddr::from([a, b, c, d]).to_string()),
        Some(octets) => Some(IpAddr::from(<[u8; 16]>::try_from(octets).ok()?).to_string()),
        None => name.dnsname().map(String::from),
    };
    alternatives.into_iter().filter_map(text).collect()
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
