//! The keys that one server answers for, and its `server.pub`.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use keyfade_core::lock;
use keyfade_flight::catalog::Catalog;
use keyfade_flight::endpoint::Endpoint;
use keyfade_flight::server_key::{KeyFields, ServerKey};
use keyfade_vault::files;

use crate::error::Error;

const PUBLIC_KEY: &str = "server.pub";

#[derive(Debug)]
pub struct KeyRing {
    path: PathBuf,
    current: Mutex<(Arc<Catalog>, Endpoint)>,
    /// Keeps an older key from being written over a newer one.
    writing: Mutex<()>,
}

impl KeyRing {
    pub(crate) fn new(directory: &Path, catalog: Catalog, endpoint: Endpoint) -> Self {
        let current = Mutex::new((Arc::new(catalog), endpoint));
        Self { path: directory.join(PUBLIC_KEY), current, writing: Mutex::default() }
    }

    /// The `server.pub` that an earlier run left in `directory`, if it can be read.
    pub fn published(directory: &Path) -> Option<ServerKey> {
        let file = files::read(&directory.join(PUBLIC_KEY), ServerKey::MAX_TEXT_LEN).ok()?;
        ServerKey::from_text(&file).ok()
    }

    pub fn key(&self) -> ServerKey {
        let (catalog, endpoint) = lock(&self.current).clone();
        ServerKey::new(&catalog, endpoint)
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        lock(&self.current).0.clone()
    }

    pub fn set_endpoint(&self, endpoint: Endpoint) -> Result<(), Error> {
        lock(&self.current).1 = endpoint;
        self.write()
    }

    pub(crate) fn set_catalog(&self, catalog: Catalog) -> Result<(), Error> {
        lock(&self.current).0 = Arc::new(catalog);
        self.write()
    }

    pub(crate) fn write(&self) -> Result<(), Error> {
        let _turn = lock(&self.writing);
        Ok(files::replace(&self.path, format!("{}\n", self.key()).as_bytes())?)
    }
}
