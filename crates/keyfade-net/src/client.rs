//! Drives [`keyfade_flight::client`] over TCP or QUIC.

pub(crate) mod builder;
mod cache;
mod connect;
mod credentials;
pub(crate) mod flight;
mod greeting;
mod identity;
mod refresh;
mod routes;
#[cfg(feature = "internal")]
pub(crate) mod shared;
mod transport;
mod trust;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use keyfade_core::lock;
use keyfade_core::time::Reading;
use keyfade_flight::ServerKey;
use keyfade_flight::capacity::Capacity;
use keyfade_flight::client::{self as protocol, Trust};
use keyfade_flight::known_path::{KnownPath, Transports};
use keyfade_flight::server_key::KeyFields;
use keyfade_vault::Clock;
use tokio::sync::Semaphore;

use self::cache::Cache;
use self::credentials::{Credentials, Files};
use crate::timers::TimerChoices;

/// With more at once, each would take so long that the server might give up on it, with its flight in doubt.
const MAX_HANDSHAKES: usize = 256;

/// Connects to one server, sending data in the first flight.
///
/// It keeps the server's key fresh by itself. Keep one client and clone it: clones share that
/// knowledge, and tables that make later flights several times cheaper than the first. Together they
/// run up to 256 handshakes at once. Further connections wait for their turn, and send nothing until then.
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
    path: Arc<Mutex<KnownPath>>,
    cache: Option<Cache>,
    /// Held while the key is being fetched, or saved in the background.
    refreshing: Arc<tokio::sync::Mutex<()>>,
    /// Keeps an older state from being saved over a newer one. It holds the path as last saved.
    saving: tokio::sync::Mutex<KnownPath>,
    handshakes: Arc<Semaphore>,
    early_data: bool,
    idempotent: bool,
    transports: Transports,
    compact: bool,
    fast_open: bool,
    timers: TimerChoices,
    clock: Clock,
}

impl Client {
    pub(crate) fn transports(&self) -> Transports {
        self.0.transports
    }

    fn protocol(&self) -> MutexGuard<'_, protocol::Client> {
        lock(&self.0.protocol)
    }

    fn now(&self) -> Reading {
        self.0.clock.read()
    }

    async fn update_cache(&self) {
        let mut saved_path = self.0.saving.lock().await;
        let (known, path) = (self.protocol().take_unsaved(), lock(&self.0.path).clone());
        let Some(cache) = &self.0.cache else { return };
        if let Some(known) = known {
            cache.store(&known).await;
        }
        if path != *saved_path {
            cache.store_path(&path).await;
            *saved_path = path;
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
