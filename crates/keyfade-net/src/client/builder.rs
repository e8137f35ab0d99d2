use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use keyfade_flight::ServerKey;
use keyfade_flight::client::{self as protocol, Trust};
use keyfade_flight::endpoint::Endpoint;
use keyfade_flight::server_key::KeyFields;
use keyfade_vault::Clock;

use super::cache::Cache;
use super::{Client, Inner, trust};
use crate::error::{Error, ErrorKind};
use crate::sockets::host_of;
use crate::tls;

/// The settings of a [`Client`].
///
/// The server's certificate is checked against the authorities of [`Self::ca_file`] if given,
/// else against the pins in [`Self::server_key`] if it has any, else against the system's.
#[derive(Clone, Debug)]
#[must_use]
pub struct ClientBuilder {
    address: String,
    key: Option<ServerKey>,
    ca_file: Option<PathBuf>,
    server_name: Option<String>,
    cache_directory: Option<PathBuf>,
    early_data: bool,
    idempotent: bool,
    quic: bool,
    clock: Clock,
}

impl Client {
    /// Starts configuring a client for the server at `address`, written as `host:port`.
    pub fn builder(address: impl Into<String>) -> ClientBuilder {
        ClientBuilder {
            address: address.into(),
            key: None,
            ca_file: None,
            server_name: None,
            cache_directory: None,
            early_data: true,
            idempotent: false,
            quic: false,
            clock: Clock::system(),
        }
    }
}

impl ClientBuilder {
    /// The server's public key. Without it, the first connection starts by fetching the key.
    pub fn server_key(mut self, key: ServerKey) -> Self {
        self.key = Some(key);
        self
    }

    /// A PEM file with the only certificate authorities to trust.
    pub fn ca_file(mut self, path: impl AsRef<Path>) -> Self {
        self.ca_file = Some(path.as_ref().to_owned());
        self
    }

    /// The name to ask for and to verify. The default is the key's, or else the address's host.
    pub fn server_name(mut self, name: impl Into<String>) -> Self {
        self.server_name = Some(name.into());
        self
    }

    /// Where to keep the fetched key and the clock's offset between runs. The default is nowhere.
    ///
    /// Whoever can write there can impersonate the server to this client.
    pub fn cache_directory(mut self, path: impl AsRef<Path>) -> Self {
        self.cache_directory = Some(path.as_ref().to_owned());
        self
    }

    /// Whether to send data in the first flight. The default is true.
    pub fn early_data(mut self, enabled: bool) -> Self {
        self.early_data = enabled;
        self
    }

    /// Declares that delivering a first flight twice does no harm. The client then sends it
    /// again without the server's clearance, on a second connection if the first one broke.
    pub fn idempotent(mut self, idempotent: bool) -> Self {
        self.idempotent = idempotent;
        self
    }

    /// Makes key refreshes and the [`tunnel`](crate::tunnel) functions use QUIC in place of TCP.
    /// With that and [`Client::connect_quic`], the client needs only UDP.
    pub fn quic(mut self, enabled: bool) -> Self {
        self.quic = enabled;
        self
    }

    /// Reads the time from `clock` in place of the system's clocks.
    #[cfg(feature = "testing")]
    pub fn clock(
        mut self,
        clock: impl Fn() -> keyfade_core::time::Reading + Send + Sync + 'static,
    ) -> Self {
        self.clock = Clock::new(clock);
        self
    }

    /// Reads the files that were named. Nothing connects yet.
    pub fn build(self) -> Result<Client, Error> {
        let host = host_of(&self.address)?;
        let published = self.key.as_ref().and_then(ServerKey::server_name);
        let name = self.server_name.as_deref().or(published).unwrap_or(host);
        if (Endpoint { server_name: Some(name.into()), ..Endpoint::default() }).check().is_err() {
            let message = format!("{name:?} is not a host name or an IP address");
            return Err(Error::new(ErrorKind::Usage, message));
        }

        tls::ffi::wipe_openssl_memory();
        let pins = self.key.as_ref().map_or(&[][..], ServerKey::pins);
        let (trust, authorities, trusted) = if self.ca_file.is_none() && !pins.is_empty() {
            (Trust::Pins, None, pins.concat())
        } else {
            let (store, id) = trust::authorities(self.ca_file.as_deref())?;
            (Trust::Authorities, Some(store), id.to_vec())
        };
        let cache = self.cache_directory.map(|directory| {
            let provisioned = self.key.as_ref().map(ServerKey::to_string).unwrap_or_default();
            let origin =
                [self.address.as_bytes(), name.as_bytes(), provisioned.as_bytes(), &trusted];
            Cache::new(directory, &origin)
        });
        Ok(Client(Arc::new(Inner {
            tls: tls::client::Context::new(name, authorities)?,
            trust,
            protocol: Mutex::new(protocol::Client::new(
                self.key,
                cache.as_ref().and_then(Cache::load),
            )),
            cache,
            refreshing: Arc::default(),
            address: self.address,
            early_data: self.early_data,
            idempotent: self.idempotent,
            quic: self.quic,
            clock: self.clock,
        })))
    }
}
