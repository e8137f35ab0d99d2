//! What a client remembers about its server between runs. Losing it costs one refresh.

use std::path::PathBuf;

use data_encoding::HEXLOWER;
use keyfade_core::hash;
use keyfade_flight::refresh::{self, KnownServer};
use keyfade_vault::files;

#[derive(Clone)]
pub(super) struct Cache {
    directory: PathBuf,
    file: PathBuf,
}

impl Cache {
    /// `origin` is everything that decides which server is meant and whom the client trusts, so
    /// that a key fetched under one setting is never used under another.
    pub(super) fn new(directory: PathBuf, origin: &[&[u8]]) -> Self {
        let name = HEXLOWER.encode(&hash::short::<32>("cache-name", origin));
        Self { file: directory.join(name), directory }
    }

    pub(super) fn load(&self) -> Option<KnownServer> {
        KnownServer::from_bytes(&files::read(&self.file, refresh::MAX_LEN).ok()?).ok()
    }

    pub(super) async fn store(&self, known: &KnownServer) {
        let (cache, bytes) = (self.clone(), known.to_bytes());
        let write = move || {
            files::create_private_dir(&cache.directory)?;
            files::replace(&cache.file, &bytes)
        };
        if let Ok(Err(error)) = tokio::task::spawn_blocking(write).await {
            tracing::warn!("the server's key is not cached: {error}");
        }
    }
}
