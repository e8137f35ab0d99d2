//! The keys that one server answers for, and each of its `server.pub` files.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use keyfade_core::lock;
use keyfade_flight::catalog::Catalog;
use keyfade_flight::endpoint::Endpoint;
use keyfade_flight::server_key::{KeyFields, ServerKey};
use keyfade_vault::files;

use crate::error::Error;

const PUBLIC_KEY: &str = "server.pub";

/// Each service's endpoint, with the directory for its `server.pub`. There is at least one.
pub type Endpoints = Vec<(PathBuf, Endpoint)>;

#[derive(Debug)]
pub struct KeyRing {
    catalog: Mutex<Arc<Catalog>>,
    endpoints: Mutex<Endpoints>,
    /// Whether files may be written: not before the key has its schedule, nor once the directory is
    /// another's. The lock keeps an older key from being written over a newer one.
    is_public: Mutex<bool>,
}

impl KeyRing {
    pub(crate) fn new(catalog: Catalog, endpoints: Endpoints) -> Self {
        let (catalog, endpoints) = (Mutex::new(Arc::new(catalog)), Mutex::new(endpoints));
        Self { catalog, endpoints, is_public: Mutex::new(false) }
    }

    /// The `server.pub` that an earlier run left in `directory`, if it can be read.
    pub fn published(directory: &Path) -> Option<ServerKey> {
        let file = files::read(&directory.join(PUBLIC_KEY), ServerKey::MAX_TEXT_LEN).ok()?;
        ServerKey::from_text(&file).ok()
    }

    /// The key of the first endpoint.
    pub fn key(&self) -> ServerKey {
        let endpoint = lock(&self.endpoints)[0].1.clone();
        ServerKey::new(&self.catalog(), endpoint)
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        lock(&self.catalog).clone()
    }

    pub fn set_endpoints(&self, endpoints: Endpoints) -> Result<(), Error> {
        let is_public = lock(&self.is_public);
        *lock(&self.endpoints) = endpoints;
        if *is_public { self.write() } else { Ok(()) }
    }

    pub(crate) fn set_catalog(&self, catalog: Catalog) -> Result<(), Error> {
        *lock(&self.catalog) = Arc::new(catalog);
        self.publish()
    }

    pub(crate) fn publish(&self) -> Result<(), Error> {
        let mut is_public = lock(&self.is_public);
        *is_public = true;
        self.write()
    }

    pub(crate) fn stop_publishing(&self) {
        *lock(&self.is_public) = false;
    }

    /// A file that is right already is left alone, which needs no room on the disk.
    fn write(&self) -> Result<(), Error> {
        let (catalog, endpoints) = (self.catalog(), lock(&self.endpoints).clone());
        let write = |(directory, endpoint): (PathBuf, Endpoint)| {
            let text = format!("{}\n", ServerKey::new(&catalog, endpoint));
            let path = directory.join(PUBLIC_KEY);
            let is_current = files::read(&path, text.len()).is_ok_and(|it| *it == text.as_bytes());
            if is_current { Ok(()) } else { files::replace(&path, text.as_bytes()) }
        };
        Ok(endpoints.into_iter().map(write).fold(Ok(()), Result::and)?)
    }
}
