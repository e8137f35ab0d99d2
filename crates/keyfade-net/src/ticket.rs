use std::fmt;
use std::path::Path;

use data_encoding::{BASE64, BASE64URL_NOPAD};
use keyfade_flight::ServerKey;
use keyfade_flight::server_key::KeyFields;
use keyfade_vault::{files, platform};
use zeroize::Zeroizing;

use crate::error::{Error, ErrorKind, Internal, entropy};
use crate::tls;

/// One flight's PSK, in the form that `openssl s_client` takes.
///
/// A ticket works once, and only until its epoch closes: with default settings, for at least
/// 20 seconds.
pub struct Ticket {
    identity: String,
    session_der: Zeroizing<Vec<u8>>,
}

impl Ticket {
    /// Makes a ticket for the current epoch, by this machine's clock.
    pub fn new(key: &ServerKey) -> Result<Self, Error> {
        let epoch = key.schedule().pick(platform::read_clocks().wall);
        if !key.kem().epochs().contains(&epoch) {
            let message = "the server's key has expired; get its current server.pub";
            return Err(Error::new(ErrorKind::Local, message));
        }
        let (ciphertext, secret) = key.encapsulate(epoch, entropy()?).or_fail()?;
        let session_der = Zeroizing::new(tls::client::session_der(&secret, key.alpn()).or_fail()?);
        Ok(Self { identity: BASE64URL_NOPAD.encode(&ciphertext), session_der })
    }

    /// The value for `-psk_identity`.
    pub fn identity(&self) -> &str {
        &self.identity
    }

    /// Writes `identity`, and `session.pem` for `-psk_session`, readable only by their owner.
    ///
    /// `session.pem` decrypts the flight's data, so delete it after use.
    pub fn write_to(&self, directory: impl AsRef<Path>) -> Result<(), Error> {
        let directory = directory.as_ref();
        let mut pem = Zeroizing::new(String::with_capacity(2 * self.session_der.len() + 100));
        pem.push_str("-----BEGIN SSL SESSION PARAMETERS-----\n");
        for line in self.session_der.chunks(48) {
            BASE64.encode_append(line, &mut pem);
            pem.push('\n');
        }
        pem.push_str("-----END SSL SESSION PARAMETERS-----\n");

        files::create_private_dir(directory).or_fail()?;
        files::replace(&directory.join("session.pem"), pem.as_bytes()).or_fail()?;
        files::replace(&directory.join("identity"), self.identity.as_bytes()).or_fail()
    }
}

impl fmt::Debug for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ticket").finish_non_exhaustive()
    }
}
