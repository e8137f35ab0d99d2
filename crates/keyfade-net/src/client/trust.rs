//! Gives the protocol what a handshake proved, and changes whom a running client trusts.

use std::io;

use keyfade_core::lock;
use keyfade_flight::Refusal;
use keyfade_flight::access::refusal_for;
use keyfade_flight::client::{Failure, Handshake, Outcome, Sent, ServerProof, Trust};
use keyfade_flight::receipt::Notice;
use openssl::ssl::SslRef;
use openssl::x509::X509VerifyResult;

use super::Client;
use crate::error::{Error, ErrorKind};
use crate::{pem, tls};

/// What the rest of a connection needs from its handshake.
pub(super) struct Judged {
    pub(super) outcome: Outcome,
    pub(super) receipt: Option<Notice>,
    pub(super) alpn: Vec<u8>,
}

impl Client {
    /// Reads the authorities, the revocation lists and the client's certificate again, for all later
    /// connections. If the first two have changed, early data waits for a refresh under them.
    ///
    /// # Errors
    ///
    /// If a file is unusable, the old authorities and lists, or the old certificate, stay in force. The
    /// other of the two is reloaded all the same.
    pub fn reload(&self) -> Result<(), Error> {
        let judge = self.0.files.load_judge(self.0.trust, &self.0.server_name, self.0.compact);
        let identity = self.0.files.load_identity();
        let (mut protocol, mut credentials) = (self.protocol(), lock(&self.0.credentials));
        let judge = judge.map(|judge| {
            protocol.set_trust(judge.id);
            credentials.judge = judge;
        });
        judge.and(identity.map(|identity| credentials.identity = identity))
    }

    /// Judges a handshake that has ended with `result`. Until this passes, send nothing.
    pub(super) fn judge(
        &self,
        sent: &Sent,
        result: io::Result<()>,
        ssl: &SslRef,
    ) -> Result<Judged, Error> {
        let untrusted = |message: String| {
            self.protocol().stop_early_data();
            Error::new(ErrorKind::Untrusted, message)
        };
        if self.0.trust == Trust::Authorities && ssl.verify_result() != X509VerifyResult::OK {
            let advice = match refusal_for(ssl.verify_result().as_raw()) {
                Refusal::Expired => "check this machine's clock, or have the certificate renewed",
                Refusal::Revoked => "the server needs a new one",
                Refusal::NoRevocationList => "get a current revocation list from its issuer",
                _ => "check the server's name, or name its CA or its server.pub",
            };
            let cause = ssl.verify_result().error_string();
            return Err(untrusted(format!(
                "the server's certificate is not trusted: {cause}; {advice}"
            )));
        }
        result.map_err(Error::handshake)?;
        let pin = || pem::pin(&*ssl.peer_certificate()?.public_key().ok()?).ok();
        let handshake = Handshake {
            proof: if ssl.session_reused() {
                ServerProof::Psk
            } else {
                ServerProof::Certificate(pin())
            },
            early_data_accepted: tls::ffi::early_data_accepted(ssl),
            answer: tls::client::answer(ssl),
        };
        let outcome = sent.judge(handshake, self.now()).map_err(|failure| match failure {
            Failure::NotPinned => untrusted(failure.to_string()),
            Failure::Withheld(reason) => Error::withheld(reason),
        })?;
        let alpn = ssl.selected_alpn_protocol().unwrap_or_default().into();
        Ok(Judged { outcome, receipt: tls::client::notice(ssl), alpn })
    }
}
