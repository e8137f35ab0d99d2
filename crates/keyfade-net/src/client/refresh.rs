//! Keeping the client's copy of the server's key, and its idea of the server's time, current.

use keyfade_flight::client::Purpose;
use keyfade_flight::endpoint::REFRESH_ALPN;
use keyfade_flight::{Reason, ServerKey, refresh};
use openssl::ssl::SslRef;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::transport::Transport;
use super::{Client, handshake_timeout};
use crate::error::{Error, ErrorKind};
use crate::quic::client::Quic;
use crate::stream::at_once;
use crate::{pem, tls};

impl Client {
    /// Fetches the server's current key and time now, under a certificate handshake.
    ///
    /// The client does this by itself on first contact, after a fallback, and before the key runs
    /// out. A long-running program can call it at start-up to spare its first connection that.
    pub async fn refresh(&self) -> Result<ServerKey, Error> {
        let _turn = self.0.refreshing.lock().await;
        self.fetch().await
    }

    /// Waits for any refresh that runs in the background. Call it before a short program exits,
    /// so that its next run finds the new key in the cache.
    pub async fn settle(&self) {
        drop(self.0.refreshing.lock().await);
    }

    pub(super) async fn key_or_fetched(&self) -> Result<ServerKey, Error> {
        let known = || self.protocol().key(self.now());
        if let Some(key) = known() {
            return Ok(key);
        }
        let _turn = self.0.refreshing.lock().await;
        match known() {
            Some(key) => Ok(key),
            None => self.fetch().await,
        }
    }

    pub(super) fn refresh_in_background(&self) {
        let Ok(turn) = self.0.refreshing.clone().try_lock_owned() else { return };
        let client = self.clone();
        tokio::spawn(async move {
            if let Err(error) = client.fetch().await {
                tracing::debug!("cannot refresh the server's key: {error}");
            }
            drop(turn);
        });
    }

    async fn fetch(&self) -> Result<ServerKey, Error> {
        match self.uses_quic() {
            true => self.fetch_over::<Quic>().await,
            false => self.fetch_over::<TcpStream>().await,
        }
    }

    async fn fetch_over<T: Transport>(&self) -> Result<ServerKey, Error> {
        let timeout = handshake_timeout(self.protocol().key(self.now()).as_ref());
        let socket = T::open(&self.0.address, timeout).await?;
        let ssl = self.0.tls.start(Some(REFRESH_ALPN), None)?;
        let purpose = Purpose::Handshake(Reason::NotOffered);
        let attempt = self.protocol().begin(purpose, self.0.trust, self.now());
        let (client, sent) = (self.clone(), attempt.send(self.0.clock.read().boot, true));
        let judge = move |result: std::io::Result<()>, ssl: &SslRef| {
            client.judge(&sent, result, ssl)?;
            if !tls::context::is_refresh(ssl) {
                let address = &client.0.address;
                let message = format!("{address:?} speaks TLS but is not a keyfade server");
                return Err(Error::new(ErrorKind::Network, message));
            }
            Ok(ssl
                .peer_certificate()
                .and_then(|certificate| pem::end_of(&certificate))
                .unwrap_or_default())
        };
        let (mut stream, valid_until) = socket.handshake(ssl, None, timeout, judge).await?;

        let mut bytes = Vec::new();
        let mut limited = (&mut stream).take(refresh::MAX_LEN as u64);
        let read = tokio::time::timeout(timeout, limited.read_to_end(&mut bytes)).await;
        read.unwrap_or_else(|late| Err(late.into())).map_err(|cause| {
            Error::caused(ErrorKind::Network, "cannot fetch the server's key", cause)
        })?;
        let wall = self.now();
        // Nothing depends on the server hearing this.
        let _ = at_once(stream.shutdown());
        T::close(stream).await;
        let key = self.protocol().refresh(&bytes, wall, valid_until).map_err(|cause| {
            Error::caused(ErrorKind::Damaged, "cannot use the key that the server sent", cause)
        })?;
        self.update_cache().await;
        Ok(key)
    }
}
