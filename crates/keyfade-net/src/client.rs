//! Drives [`keyfade_flight::client`] over TCP or QUIC.

pub(crate) mod builder;
mod cache;
mod connect;
mod credentials;
mod identity;
mod refresh;
pub(crate) mod transport;
mod trust;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use keyfade_core::lock;
use keyfade_core::time::Reading;
use keyfade_flight::ServerKey;
use keyfade_flight::capacity::Capacity;
use keyfade_flight::client::{self as protocol, Trust};
use keyfade_flight::server_key::KeyFields;
use keyfade_vault::Clock;

use self::cache::Cache;
use self::credentials::{Credentials, Files};

/// Connects to one server, sending data in the first flight.
///
/// It keeps the server's key fresh by itself. Keep one client and clone it: clones share that
/// knowledge, and tables that make later flights several times cheaper than the first.
#[derive(Clone)]
pub struct Client(Arc<Inner>);

struct Inner {
    address: String,
    server_name: String,
    trust: Trust,
    files: Files,
    /// Locked only while `protocol` is, so that an attempt has the credentials that it was begun for.
    credentials: Mutex<Credentials>,
    protocol: Mutex<protocol::Client>,
    cache: Option<Cache>,
    /// Held while the key is being fetched, or saved in the background.
    refreshing: Arc<tokio::sync::Mutex<()>>,
    /// Keeps an older state from being saved over a newer one.
    saving: tokio::sync::Mutex<()>,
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

    fn now(&self) -> Reading {
        self.0.clock.read()
    }

    async fn update_cache(&self) {
        let _turn = self.0.saving.lock().await;
        let known = self.protocol().take_unsaved();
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
