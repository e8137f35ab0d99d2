//! Keeping the client's copy of the server's key, and its idea of the server's time, current.

use keyfade_core::lock;
use keyfade_flight::client::Purpose;
use keyfade_flight::known_path::Transports;
use keyfade_flight::{Reason, ServerKey, refresh};
use openssl::ssl::SslRef;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::cache::Cache;
use super::connect::await_receipt;
use super::transport::Socket;
use super::{Client, handshake_timeout};
use crate::error::{Error, ErrorKind, Internal, entropy};
use crate::stream::at_once;
use crate::{pem, quic, tls};

impl Client {
    /// Fetches the server's current key and time now, under a certificate handshake.
    ///
    /// The client does this by itself after its first connection, weekly, after a fallback, and before
    /// the key runs out. A long-running program can call it at start-up to spare its first connection that.
    pub async fn refresh(&self) -> Result<ServerKey, Error> {
        let _turn = self.0.refreshing.lock().await;
        self.fetch(self.0.transports).await
    }

    /// Brings the cache up to date, and waits for any refresh that runs in the background. Call it before a
    /// short program exits, so that its next run finds the new key and the way to the server.
    pub async fn settle(&self) {
        self.update_cache().await;
        drop(self.0.refreshing.lock().await);
    }

    /// Waits for the refresh that follows a failure. Returns whether it succeeded and could not be cached.
    pub(super) async fn has_learnt_in_vain(&self) -> bool {
        if !self.0.cache.as_ref().is_some_and(Cache::has_failed) {
            return false;
        }
        self.settle().await;
        !self.protocol().wants_refresh(self.now())
    }

    /// A refresh uses the builder's transport, unless the connection that calls for it may use either.
    pub(super) fn for_refresh(&self, connection: Transports) -> Transports {
        if connection == Transports::QuicOrTcp { connection } else { self.0.transports }
    }

    pub(super) async fn key_or_fetched(&self, transports: Transports) -> Result<ServerKey, Error> {
        let known = || self.protocol().key();
        if let Some(key) = known() {
            return Ok(key);
        }
        let _turn = self.0.refreshing.lock().await;
        match known() {
            Some(key) => Ok(key),
            None => self.fetch(self.for_refresh(transports)).await,
        }
    }

    /// Brings the cache up to date, and then refreshes if told how. That order lets the next run count
    /// from the key's first use even if the refresh is stalled. After a failure, which the caller has
    /// heard of, it logs no warning.
    pub(super) fn maintain_in_background(&self, refresh: Option<Transports>, after_failure: bool) {
        let Ok(turn) = self.0.refreshing.clone().try_lock_owned() else { return };
        let client = self.clone();
        tokio::spawn(async move {
            client.update_cache().await;
            let Some(transports) = refresh else { return };
            match client.fetch(transports).await.err() {
                Some(error)
                    if !after_failure
                        && matches!(error.kind(), ErrorKind::Untrusted | ErrorKind::Damaged) =>
                {
                    tracing::warn!("cannot refresh the server's key: {error}");
                }
                Some(error) => tracing::debug!("cannot refresh the server's key: {error}"),
                None => {}
            }
            drop(turn);
        });
    }

    async fn fetch(&self, transports: Transports) -> Result<ServerKey, Error> {
        self.protocol().begin_refresh(self.now().boot);
        let fetched = self.fetch_over(transports).await;
        self.update_cache().await;
        fetched
    }

    async fn fetch_over(&self, transports: Transports) -> Result<ServerKey, Error> {
        let (credentials, attempt, key) = {
            let (protocol, credentials) = (self.protocol(), lock(&self.0.credentials).clone());
            let (purpose, has_certificate) =
                (Purpose::Handshake(Reason::NotOffered), credentials.identity.is_some());
            let attempt = protocol.begin(purpose, self.0.trust, has_certificate, self.now());
            (credentials, attempt, protocol.key())
        };
        let timeout = handshake_timeout(key.as_ref());
        let service = key.as_ref().map(|key| quic::config::alpn(key.alpn()));
        let opened = self.open(transports, timeout).await?;
        let hello = attempt.hello(entropy()?).or_fail()?;
        let (client, sent) = (self.clone(), attempt.send(self.now(), true));
        let judge = move |result: std::io::Result<()>, ssl: &SslRef| {
            let judged = client.judge(&sent, result, ssl)?;
            if !tls::context::is_refresh(ssl) {
                let address = &client.0.address;
                let message = format!("{address:?} speaks TLS but is not a keyfade server");
                return Err(Error::new(ErrorKind::Network, message));
            }
            Ok((judged, ssl.peer_certificate().and_then(|it| pem::end_of(&it)).unwrap_or_default()))
        };
        let handshake = |socket: Socket| async {
            let ssl = credentials.judge.tls.start_refresh(service, &hello)?;
            socket.handshake(ssl, None, timeout, judge.clone()).await
        };
        let (mut stream, (judged, valid_until)) = self.race(opened, handshake).await?;
        let proof = credentials.open_late(&mut stream, &judged)?;
        stream.queue(judged.outcome.early_data(), &proof)?;
        await_receipt(&mut stream, timeout).await?;

        let mut bytes = Vec::new();
        let mut limited = (&mut stream).take(refresh::MAX_LEN as u64);
        let read = tokio::time::timeout(timeout, limited.read_to_end(&mut bytes)).await;
        read.unwrap_or_else(|late| Err(late.into())).map_err(|cause| {
            Error::caused(ErrorKind::Network, "cannot fetch the server's key", cause)
        })?;
        let now = self.now();
        // Nothing depends on the server hearing this.
        let _ = at_once(stream.shutdown());
        stream.close().await;
        let refreshed = self.protocol().refresh(&bytes, (credentials.judge.id, valid_until), now);
        refreshed.map_err(|cause| {
            Error::caused(ErrorKind::Damaged, "cannot use the key that the server sent", cause)
        })
    }
}
