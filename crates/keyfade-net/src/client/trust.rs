//! Gives OpenSSL the authorities to trust, and gives the protocol what a handshake proved.

use std::io;
use std::path::Path;

use keyfade_core::hash;
use keyfade_flight::client::{Failure, Handshake, Outcome, Proof, Sent, Trust};
use openssl::ssl::SslRef;
use openssl::x509::X509VerifyResult;
use openssl::x509::store::{X509Store, X509StoreBuilder};

use super::Client;
use crate::error::{Error, ErrorKind, Internal};
use crate::{pem, tls};

/// The authorities in `ca_file`, or else the system's, and a hash that tells one set from another.
pub(super) fn authorities(ca_file: Option<&Path>) -> Result<(X509Store, [u8; 32]), Error> {
    let system_file = || openssl_probe::probe().cert_file;
    let Some(path) = ca_file.map(Path::to_owned).or_else(system_file) else {
        let message =
            "this system lists no certificate authorities; name a CA file or the server's key";
        return Err(Error::new(ErrorKind::Local, message));
    };
    let mut store = X509StoreBuilder::new().or_fail()?;
    let mut id = [0; 32];
    for authority in pem::certificates(&path)? {
        id = hash::short("authorities", &[&id, &authority.to_der().or_fail()?]);
        store.add_cert(authority).or_fail()?;
    }
    Ok((store.build(), id))
}

impl Client {
    /// Judges a handshake that has ended with `result`. Until this passes, send nothing.
    pub(super) fn judge(
        &self,
        sent: &Sent,
        result: io::Result<()>,
        ssl: &SslRef,
    ) -> Result<Outcome, Error> {
        if self.0.trust == Trust::Authorities && ssl.verify_result() != X509VerifyResult::OK {
            let message = format!(
                "the server's certificate is not trusted: {}; check the server's name, or name its \
                 CA or its server.pub",
                ssl.verify_result().error_string()
            );
            return Err(Error::new(ErrorKind::Untrusted, message));
        }
        result.map_err(Error::handshake)?;
        let pin = || pem::pin(&*ssl.peer_certificate()?.public_key().ok()?).ok();
        let handshake = Handshake {
            proof: if ssl.session_reused() { Proof::Psk } else { Proof::Certificate(pin()) },
            early_data_accepted: tls::ffi::early_data_accepted(ssl),
            answer: tls::client::answer(ssl),
        };
        sent.judge(handshake, self.0.clock.read().boot).map_err(|failure| match failure {
            Failure::NotPinned => Error::new(ErrorKind::Untrusted, failure),
            Failure::Withheld(reason) => Error::withheld(reason),
        })
    }
}
