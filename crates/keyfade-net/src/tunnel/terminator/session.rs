//! A client that was let in, from its receipt to the end of its connection to the upstream.

use std::collections::HashSet;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use keyfade_core::hosts::Permit;
use keyfade_core::lock;
use keyfade_flight::receipt::{self, Notice};
use keyfade_flight::{EarlyData, Refusal};
use keyfade_server::metrics::Counters;
use tokio::io::AsyncWriteExt;

use crate::error::Error;
use crate::opening::{Connection, Peer};
use crate::server::Admitted;
use crate::tunnel::limits::Limits;
use crate::tunnel::upstream::{Service, Upstream};

/// How long a client gets to take its refusal and close.
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(10);

/// What all clones of a terminator share.
#[derive(Debug)]
pub(super) struct Shared {
    pub(super) limits: Limits,
    /// The addresses of the upstreams whose last connection failed.
    down: Mutex<HashSet<String>>,
}

pub(super) struct Session {
    pub(super) upstream: Arc<Upstream>,
    /// What the upstream gets before the client's bytes.
    pub(super) header: Vec<u8>,
    /// Accounts for a TCP connection's descriptor until the session does.
    pub(super) handshake: Option<Permit>,
    admitted: Admitted,
    counters: Arc<Counters>,
    peer: SocketAddr,
}

impl Session {
    /// `fallback` is the upstream for a route that has none.
    pub(super) fn new(
        admitted: Admitted,
        fallback: &Option<Arc<Upstream>>,
        counters: Arc<Counters>,
        peer: SocketAddr,
    ) -> Result<Self, &'static str> {
        let upstream =
            admitted.upstream.clone().or(fallback.clone()).ok_or("the route has no upstream")?;
        Ok(Self { upstream, header: Vec::new(), handshake: None, admitted, counters, peer })
    }

    pub(super) fn log_start(&self, transport: &str, client: Option<&Peer>, outcome: EarlyData) {
        let reason = match outcome {
            EarlyData::Rejected(reason) | EarlyData::NotSent(reason) => Some(reason.name()),
            _ => None,
        };
        tracing::debug!(peer = %self.peer, transport, client = client.map(Peer::name), reason, "{outcome}");
    }

    /// After an error, abort the client.
    pub(super) async fn run(
        mut self,
        client: &mut impl Connection,
        shared: &Shared,
    ) -> io::Result<()> {
        let Some(_permit) = shared.limits.begin_session() else {
            let most = shared.limits.max_sessions;
            tracing::warn!(
                "refusing clients at {most} connections; allow more open files or memory"
            );
            return Box::pin(self.refuse(client, Refusal::Busy)).await;
        };
        self.handshake = None;
        let service = match Box::pin(shared.connect(&self.upstream)).await {
            Ok(service) => service,
            Err(error) => {
                tracing::warn!(peer = %self.peer, "the upstream is down: {error}");
                return Box::pin(self.refuse(client, Refusal::ServiceDown)).await;
            }
        };
        let receipt = receipt::encode(Ok(()));
        let greeting = match self.admitted.receipt {
            Some(Notice::Prompt) => client.write_all(&receipt).await.map(|()| &[][..])?,
            Some(Notice::Late) => &receipt,
            None => &[],
        };
        service.join(client, &self.header, greeting).await
    }

    async fn refuse(&self, client: &mut impl Connection, refusal: Refusal) -> io::Result<()> {
        self.counters.count_refusal(refusal);
        match tokio::time::timeout(REFUSAL_TIMEOUT, self.admitted.refuse(client, refusal)).await {
            Ok(true) => Ok(()),
            _ => Err(io::Error::other("aborted")),
        }
    }
}

impl Shared {
    async fn connect(&self, upstream: &Upstream) -> Result<Service, Error> {
        let connected = upstream.connect().await;
        match connected {
            Ok(_) => lock(&self.down).remove(&upstream.address),
            Err(_) => lock(&self.down).insert(upstream.address.clone()),
        };
        connected
    }

    #[cfg(feature = "internal")]
    pub(super) async fn probe(&self, upstream: &Upstream) -> Result<(), Error> {
        self.connect(upstream).await.map(Service::close)
    }

    #[cfg(feature = "internal")]
    pub(super) fn is_up(&self, upstream: &Upstream) -> bool {
        !lock(&self.down).contains(&upstream.address)
    }
}

impl Default for Shared {
    fn default() -> Self {
        Self { limits: Limits::of_this_process(), down: Mutex::default() }
    }
}
