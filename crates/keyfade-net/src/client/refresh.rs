//! Keeping the client's copy of the server's key, and its idea of the server's time, current.

use keyfade_core::lock;
use keyfade_core::time::WallTime;
use keyfade_flight::client::{Attempt, Hello, Purpose, Sent};
use keyfade_flight::known_path::Transports;
use keyfade_flight::{Reason, ServerKey, refresh};
use openssl::ssl::SslRef;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::cache::Cache;
use super::credentials::Credentials;
use super::greeting::await_receipt;
use super::transport::{Bytes, Carrier};
use super::trust::Judged;
use super::{Client, handshake_timeout};
use crate::any_stream::ClientStream;
use crate::error::{Error, ErrorKind, Internal, entropy};
use crate::stream::at_once;
use crate::{pem, quic, tls};

/// One refresh, whose hello is about to leave.
struct Fetch {
    client: Client,
    credentials: Credentials,
    key: Option<ServerKey>,
    hello: Hello,
    sent: Sent,
}

/// A handshake's judgement, and when the server's certificate ends.
type Shaken<S> = (S, (Judged, WallTime));

impl Client {
    /// Fetches the server's current key and time now, under a certificate handshake.
    ///
    /// The client does this by itself after its first connection, weekly, after a fallback, and before
    /// the key runs out. A long-running program can call it at start-up to spare its first connection that.
    pub async fn refresh(&self) -> Result<ServerKey, Error> {
        let _turn = self.0.refreshing.lock().await;
        self.fetch(self.0.transports).await
    }

    /// Like [`Self::refresh`], over a connection to the server that the caller has made.
    pub async fn refresh_over<S>(&self, socket: S) -> Result<ServerKey, Error>
    where
        S: AsyncRead + AsyncWrite + Unpin,
    {
        let _turn = self.0.refreshing.lock().await;
        self.recorded(async {
            let fetch = Fetch::new(self, self.begin_fetch())?;
            fetch.read(fetch.send_on(Bytes(socket)).await?).await
        })
        .await
    }

    /// Whether a refresh is due. Only a program that uses [`Self::connect_over`] needs to ask.
    pub fn wants_refresh(&self) -> bool {
        let protocol = self.protocol();
        protocol.key().is_none() || protocol.wants_refresh(self.now())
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
        self.recorded(async {
            let begun = self.begin_fetch();
            let opened = self.open(transports, handshake_timeout(begun.2.as_ref())).await?;
            let fetch = Fetch::new(self, begun)?;
            fetch.read(self.race(opened, |socket| fetch.send_on(socket)).await?).await
        })
        .await
    }

    /// Notes that a refresh starts, and saves what came of it.
    async fn recorded<T>(&self, fetching: impl Future<Output = T>) -> T {
        self.protocol().begin_refresh(self.now().boot);
        let fetched = fetching.await;
        self.update_cache().await;
        fetched
    }

    fn begin_fetch(&self) -> (Credentials, Attempt, Option<ServerKey>) {
        let (protocol, credentials) = (self.protocol(), lock(&self.0.credentials).clone());
        let (purpose, has_certificate) =
            (Purpose::Handshake(Reason::NotOffered), credentials.identity.is_some());
        let attempt = protocol.begin(purpose, self.0.trust, has_certificate, self.now());
        (credentials, attempt, protocol.key())
    }
}

impl Fetch {
    fn new(
        client: &Client,
        (credentials, attempt, key): (Credentials, Attempt, Option<ServerKey>),
    ) -> Result<Self, Error> {
        let hello = attempt.hello(entropy()?).or_fail()?;
        Ok(Self {
            client: client.clone(),
            credentials,
            key,
            hello,
            sent: attempt.send(client.now(), true),
        })
    }

    async fn send_on<C: Carrier>(&self, socket: C) -> Result<Shaken<C::Stream>, Error> {
        let (client, sent) = (self.client.clone(), self.sent.clone());
        let judge = move |result: std::io::Result<()>, ssl: &SslRef| {
            let judged = client.judge(&sent, result, ssl)?;
            if !tls::context::is_refresh(ssl) {
                let address = &client.0.address;
                let message = format!("{address:?} speaks TLS but is not a keyfade server");
                return Err(Error::new(ErrorKind::Network, message));
            }
            Ok((judged, ssl.peer_certificate().and_then(|it| pem::end_of(&it)).unwrap_or_default()))
        };
        let service = self.key.as_ref().map(|key| quic::config::alpn(key.alpn()));
        let ssl = self.credentials.judge.tls.start_refresh(service, &self.hello)?;
        socket.handshake(ssl, None, handshake_timeout(self.key.as_ref()), judge).await
    }

    async fn read(&self, shaken: Shaken<impl ClientStream>) -> Result<ServerKey, Error> {
        let (Self { client, credentials, key, .. }, (mut stream, (judged, valid_until))) =
            (self, shaken);
        let timeout = handshake_timeout(key.as_ref());
        let proof = credentials.open_late(&mut stream, &judged)?;
        stream.queue(judged.outcome.early_data(), &proof)?;
        await_receipt(&mut stream, timeout).await?;

        let mut bytes = Vec::new();
        let mut limited = (&mut stream).take(refresh::MAX_LEN as u64);
        let read = tokio::time::timeout(timeout, limited.read_to_end(&mut bytes)).await;
        read.unwrap_or_else(|late| Err(late.into())).map_err(|cause| {
            Error::caused(ErrorKind::Network, "cannot fetch the server's key", cause)
        })?;
        let now = client.now();
        // Nothing depends on the server hearing this.
        let _ = at_once(stream.shutdown());
        stream.close().await;
        let refreshed = client.protocol().refresh(&bytes, (credentials.judge.id, valid_until), now);
        refreshed.map_err(|cause| {
            Error::caused(ErrorKind::Damaged, "cannot use the key that the server sent", cause)
        })
    }
}
