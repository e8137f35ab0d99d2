//! What a client hands to either transport for one handshake.

use std::io;

use keyfade_flight::ServerKey;
use openssl::ssl::SslRef;
use zeroize::Zeroizing;

use crate::error::Error;

/// Sees how a handshake ended. If it objects, the handshake's last message is never sent, so the
/// server starts no session.
pub(crate) trait Judge<T>:
    FnOnce(io::Result<()>, &SslRef) -> Result<T, Error> + Send + Sync + 'static
{
}

impl<T, F> Judge<T> for F where
    F: FnOnce(io::Result<()>, &SslRef) -> Result<T, Error> + Send + Sync + 'static
{
}

/// A flight's key and its early data.
pub(crate) struct EarlyFlight<'a> {
    pub(crate) key: &'a ServerKey,
    pub(crate) data: &'a [u8],
    /// Makes the client's proof, if it has a certificate, from TLS's early export.
    pub(crate) prove: Option<&'a Prove<'a>>,
}

type Prove<'a> = dyn Fn([u8; 32]) -> Result<Vec<u8>, Error> + Send + Sync + 'a;

impl EarlyFlight<'_> {
    /// All that goes in the flight. `export` is called only for a proof.
    pub(crate) fn bytes(
        &self,
        export: impl FnOnce() -> io::Result<[u8; 32]>,
    ) -> Result<Zeroizing<Vec<u8>>, Error> {
        let proof = self.prove.map(|prove| prove(export().map_err(Error::handshake)?));
        Ok([&proof.transpose()?.unwrap_or_default(), self.data].concat().into())
    }
}
