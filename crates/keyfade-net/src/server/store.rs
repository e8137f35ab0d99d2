use std::str::FromStr;

use keyfade_server::redis::Address;

use crate::error::{Error, ErrorKind};

/// Where a [`Server`](crate::Server) keeps the slots of its open epochs.
///
/// `FromStr` reads `memory`, `file`, or what [`Self::redis`] takes. `Debug` shows no password.
#[derive(Clone, Debug, Default)]
pub struct Store(pub(super) Kind);

#[derive(Clone, Debug, Default)]
pub(super) enum Kind {
    #[default]
    Memory,
    File,
    Redis(Box<Address>),
}

impl Store {
    /// Locked memory, which is the default. After a restart, early data waits for the next epoch.
    pub fn memory() -> Self {
        Self(Kind::Memory)
    }

    /// Memory and the state directory, so that epochs survive a restart. Each flight waits for
    /// the disk.
    pub fn file() -> Self {
        Self(Kind::File)
    }

    /// A Redis or Valkey that a `keyfade keeper` fills, shared with other servers.
    ///
    /// A URL is `redis://[USER:PASSWORD@]HOST:PORT`, or `rediss://` for TLS. For a Redis Cluster,
    /// give one or more nodes, separated by commas.
    pub fn redis(urls: &str) -> Result<Self, Error> {
        let address = Address::parse(urls).map_err(|why| Error::new(ErrorKind::Usage, why))?;
        Ok(Self(Kind::Redis(address.into())))
    }

    /// Logs in to Redis with this password, in place of any in the URL. Other stores ignore it.
    #[must_use]
    pub fn password(self, password: &str) -> Self {
        match self.0 {
            Kind::Redis(address) => Self(Kind::Redis(address.with_password(password).into())),
            _ => self,
        }
    }

    /// The Redis that this names, if any. It is for keyfade's other crates, and not promised.
    #[cfg(feature = "internal")]
    pub fn redis_address(&self) -> Option<Address> {
        match &self.0 {
            Kind::Redis(address) => Some(Address::clone(address)),
            _ => None,
        }
    }
}

impl FromStr for Store {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.trim().to_ascii_lowercase().as_str() {
            "memory" => Ok(Self::memory()),
            "file" => Ok(Self::file()),
            _ => Self::redis(text),
        }
    }
}
