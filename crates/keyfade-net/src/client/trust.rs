//! Whom a client believes in a certificate handshake.

use std::io;
use std::path::Path;

use keyfade_core::hash;
use keyfade_flight::ServerKey;
use keyfade_flight::endpoint::Pin;
use openssl::ssl::SslRef;
use openssl::x509::X509VerifyResult;
use openssl::x509::store::{X509Store, X509StoreBuilder};

use crate::error::Internal;
use crate::{Error, ErrorKind, pem};

pub(super) enum Trust {
    /// OpenSSL verifies the chain and the name. The hash tells one CA file from another.
    Authorities([u8; 32]),
    /// The pins that the client was provisioned with.
    Pins(Vec<Pin>),
}

impl Trust {
    pub(super) fn new(
        ca_file: Option<&Path>,
        key: Option<&ServerKey>,
    ) -> Result<(Self, Option<X509Store>), Error> {
        let pins = key.map_or(&[][..], ServerKey::pins);
        if ca_file.is_none() && !pins.is_empty() {
            return Ok((Self::Pins(pins.to_vec()), None));
        }
        let system_file = || openssl_probe::probe().cert_file;
        let Some(path) = ca_file.map(Path::to_owned).or_else(system_file) else {
            let message = "this system lists no certificate authorities; name a CA file or the \
                           server's key";
            return Err(Error::new(ErrorKind::Local, message));
        };
        let mut store = X509StoreBuilder::new().or_fail()?;
        let mut id = [0; 32];
        for authority in pem::certificates(&path)? {
            id = hash::short("authorities", &[&id, &authority.to_der().or_fail()?]);
            store.add_cert(authority).or_fail()?;
        }
        Ok((Self::Authorities(id), Some(store.build())))
    }

    pub(super) fn id(&self) -> &[u8] {
        match self {
            Self::Authorities(id) => id,
            Self::Pins(pins) => pins.as_flattened(),
        }
    }

    /// Judges a handshake that has ended with `result`. Until this passes, send nothing.
    ///
    /// A refreshed key adds its pins to the provisioned ones and removes none, so that a thief of
    /// the certificate key cannot lock the spare out.
    pub(super) fn check<T>(
        &self,
        result: io::Result<T>,
        ssl: &SslRef,
        refreshed: Option<&ServerKey>,
    ) -> Result<(), Error> {
        let untrusted = |why: &dyn std::fmt::Display| {
            let message = format!("the server's certificate is not trusted: {why}");
            Err(Error::new(ErrorKind::Untrusted, message))
        };
        if matches!(self, Self::Authorities(_)) && ssl.verify_result() != X509VerifyResult::OK {
            let why = ssl.verify_result().error_string();
            return untrusted(&format_args!(
                "{why}; check the server's name, or name its CA or its server.pub"
            ));
        }
        result.map_err(Error::handshake)?;
        // An accepted PSK stands in for the certificate: only the key's owner could open it.
        if let (Self::Pins(provisioned), false) = (self, ssl.session_reused()) {
            let presented = ssl.peer_certificate().and_then(|leaf| leaf.public_key().ok());
            let presented = presented.and_then(|key| pem::pin(&key).ok());
            let mut pins = provisioned.iter().chain(refreshed.map_or(&[][..], ServerKey::pins));
            if !pins.any(|pin| Some(*pin) == presented) {
                return untrusted(
                    &"its key is not pinned in server.pub; check the address and that file",
                );
            }
        }
        Ok(())
    }
}
