use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use keyfade_core::hosts::server_name;
use keyfade_flight::ServerKey;
use keyfade_flight::client::{self as protocol, Start, Trust};
use keyfade_flight::known_path::{Transport, Transports};
use keyfade_flight::server_key::KeyFields;
use keyfade_vault::Clock;
use keyfade_vault::platform::{self, fast_open};
use tokio::sync::Semaphore;

use super::cache::Cache;
use super::credentials::{Credentials, Files};
use super::{Client, Inner};
use crate::error::{Error, ErrorKind};
use crate::sockets::host_of;
use crate::timers::TimerChoices;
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
    files: Files,
    server_name: Option<String>,
    cache_directory: Option<PathBuf>,
    early_data: bool,
    idempotent: bool,
    transports: Transports,
    compact: bool,
    fast_open: bool,
    timers: TimerChoices,
    clock: Clock,
}

impl Client {
    /// Starts configuring a client for the server at `address`, written as `host:port`.
    pub fn builder(address: impl Into<String>) -> ClientBuilder {
        ClientBuilder {
            address: address.into(),
            key: None,
            files: Files::default(),
            server_name: None,
            cache_directory: None,
            early_data: true,
            idempotent: false,
            transports: Transports::Only(Transport::Tcp),
            compact: false,
            fast_open: false,
            timers: TimerChoices::default(),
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
        self.files.ca = Some(path.as_ref().to_owned());
        self
    }

    /// A file of revocation lists, in PEM or DER, for the server's certificate. It must have a current
    /// one from that certificate's issuer. The client then sends no early data before its first refresh.
    pub fn crl_file(mut self, path: impl AsRef<Path>) -> Self {
        self.files.crl = Some(path.as_ref().to_owned());
        self
    }

    /// PEM files with the client's certificate, followed by any intermediates, and with its private key.
    ///
    /// The client proves this identity on every connection, encrypted and with no extra round trip. The
    /// proof takes 1, 2, 4 or 8 KiB of the first flight.
    pub fn certificate(mut self, chain: impl AsRef<Path>, key: impl AsRef<Path>) -> Self {
        self.files.certificate = Some((chain.as_ref().to_owned(), key.as_ref().to_owned()));
        self
    }

    /// The name to ask for and to verify. The default is the key's, or else the address's host.
    pub fn server_name(mut self, name: impl Into<String>) -> Self {
        self.server_name = Some(name.into());
        self
    }

    /// Where to keep the fetched key, the clock's offset and the way to the server between runs. The
    /// default is nowhere, and each run then starts from [`Self::server_key`], even if the server has replaced that key.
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
        self.transports = Transports::Only(if enabled { Transport::Quic } else { Transport::Tcp });
        self
    }

    /// Like [`Self::quic`], but falls back to TCP as [`Client::connect_auto`] does.
    pub fn quic_auto(mut self) -> Self {
        self.transports = Transports::QuicOrTcp;
        self
    }

    /// Saves about 3,400 bytes on each handshake by using X25519 and no ML-KEM.
    ///
    /// **This gives up post-quantum secrecy**: a quantum computer could read a recording. An old copy of
    /// the server's state directory could also read the early data of every later flight.
    pub fn compact(mut self, enabled: bool) -> Self {
        self.compact = enabled;
        self
    }

    /// Uses TCP Fast Open, which saves a round trip once this machine has connected before, if the flight
    /// fits in one packet. That takes [`Self::compact`].
    ///
    /// The data then leaves before the server has answered, so one that is out of reach gives
    /// [`DeliveryUnknown`](ErrorKind::DeliveryUnknown), as over QUIC.
    pub fn fast_open(mut self, enabled: bool) -> Self {
        self.fast_open = enabled;
        self
    }

    /// How long a connection is idle before the client pings the server, or `None` for never. The default
    /// is 25 seconds over QUIC and 5 minutes over TCP.
    pub fn keepalive(mut self, interval: Option<Duration>) -> Self {
        self.timers.keepalive = Some(interval);
        self
    }

    /// How long the server may be silent before a connection counts as broken.
    ///
    /// Over QUIC the server's limit applies if it is shorter. The default is 2 minutes or three keepalive
    /// times, and with no keepalive it is the server's limit. Over TCP it counts only while data or a ping
    /// goes unanswered or the server reads nothing, and the default is the system's.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.timers.idle_timeout = Some(timeout);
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
        let given_name = self.server_name.as_deref().or(published).unwrap_or(host);
        let name = server_name(given_name).map_err(|why| Error::new(ErrorKind::Usage, why))?;
        let timers = self.timers.check()?;
        if self.fast_open && !fast_open::is_on_for_clients() {
            tracing::warn!("{}", fast_open::OFF_FOR_CLIENTS);
        }

        tls::ffi::wipe_openssl_memory();
        let pins = self.key.as_ref().map_or(&[][..], ServerKey::pins);
        let pins = if self.files.ca.is_some() { Vec::new() } else { pins.concat() };
        let trust = if pins.is_empty() { Trust::Authorities } else { Trust::Pins };
        if trust == Trust::Pins && self.files.crl.is_some() {
            let message = "the server's key pins its certificate, which no revocation list can revoke; \
                           name the certificate's CA too";
            return Err(Error::new(ErrorKind::Usage, message));
        }
        let (judge, identity) =
            (self.files.load_judge(trust, name, self.compact)?, self.files.load_identity()?);
        let cache = self.cache_directory.map(|directory| {
            let provisioned = self.key.as_ref().map(ServerKey::to_string).unwrap_or_default();
            let origin = [self.address.as_bytes(), given_name.as_bytes(), provisioned.as_bytes()];
            Cache::new(directory, origin, &pins, judge.authorities_id)
        });
        let server_name = name.into();
        let start = Start {
            provisioned: self.key,
            cached: cache.as_ref().and_then(Cache::load),
            trust: judge.id,
            checks_first: self.files.crl.is_some(),
            boot_id: platform::boot_id().unwrap_or_default(),
        };
        let path = cache.as_ref().and_then(Cache::load_path).unwrap_or_default();
        Ok(Client(Arc::new(Inner {
            server_name,
            trust,
            files: self.files,
            credentials: Mutex::new(Credentials { judge, identity }),
            protocol: Mutex::new(protocol::Client::new(start, self.clock.read())),
            cache,
            saving: path.clone().into(),
            path: Arc::new(path.into()),
            refreshing: Arc::default(),
            handshakes: Semaphore::new(super::MAX_HANDSHAKES).into(),
            address: self.address,
            early_data: self.early_data,
            idempotent: self.idempotent,
            transports: self.transports,
            compact: self.compact,
            fast_open: self.fast_open,
            timers,
            clock: self.clock,
        })))
    }
}
