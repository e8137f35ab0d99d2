//! Drives [`keyfade_flight::client`] over TCP or QUIC.

pub(crate) mod builder;
mod cache;
mod connect;
mod refresh;
pub(crate) mod transport;
mod trust;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use keyfade_core::lock;
use keyfade_core::time::WallTime;
use keyfade_flight::ServerKey;
use keyfade_flight::capacity::Capacity;
use keyfade_flight::client::{self as protocol, Trust};
use keyfade_flight::server_key::KeyFields;
use keyfade_vault::Clock;

use self::cache::Cache;
use crate::tls;

/// Connects to one server, sending data in the first flight.
///
/// It keeps the server's key fresh by itself. Keep one client and clone it: clones share that
/// knowledge, and tables that make later flights several times cheaper than the first.
#[derive(Clone)]
pub struct Client(Arc<Inner>);

struct Inner {
    address: String,
    tls: tls::client::Context,
    trust: Trust,
    protocol: Mutex<protocol::Client>,
    cache: Option<Cache>,
    /// Held while the key is being fetched.
    refreshing: Arc<tokio::sync::Mutex<()>>,
    early_data: bool,
    idempotent: bool,
    quic: bool,
    clock: Clock,
}

impl Client {
    pub(crate) fn uses_quic(&self) -> bool {
        self.0.quic
    }

    fn protocol(&self) -> MutexGuard<'_, protocol::Client> {
        lock(&self.0.protocol)
    }

    fn now(&self) -> WallTime {
        self.0.clock.read().wall
    }

    async fn update_cache(&self) {
        let known = self.protocol().cached().cloned();
        if let Some((cache, known)) = self.0.cache.as_ref().zip(known) {
            cache.store(&known).await;
        }
    }
}

fn handshake_timeout(key: Option<&ServerKey>) -> Duration {
    let default = 3 * Capacity::DEFAULT.clearance_window;
    key.map_or(default, |key| key.schedule().timing.handshake_timeout())
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("address", &self.0.address).finish_non_exhaustive()
    }
}
