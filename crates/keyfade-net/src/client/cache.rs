//! What a client remembers about its server between runs. Losing it costs one refresh.

use std::path::PathBuf;
use std::sync::{Arc, Once};

use data_encoding::HEXLOWER;
use keyfade_core::hash;
use keyfade_flight::known_path::{self, KnownPath};
use keyfade_flight::known_server::{KnownServer, TrustId};
use keyfade_flight::refresh;
use keyfade_vault::files;

#[derive(Clone)]
pub(super) struct Cache {
    directory: PathBuf,
    file: PathBuf,
    /// Where version 1 kept a key that was fetched under these authorities.
    version_1_file: PathBuf,
    authorities_id: TrustId,
    warning: Arc<Once>,
}

impl Cache {
    /// `origin` says which server is meant, and `pins` are those that the client trusts, if any.
    ///
    /// The authorities are no part of the file's name. If they were, a change to them would send the
    /// client back to its provisioned key, which may have been replaced.
    pub(super) fn new(
        directory: PathBuf,
        origin: [&[u8]; 3],
        pins: &[u8],
        authorities_id: TrustId,
    ) -> Self {
        let file = |last: &[u8]| {
            let name = hash::short::<32>("cache-name", &[&origin[..], &[last]].concat());
            directory.join(HEXLOWER.encode(&name))
        };
        let (file, version_1_file) = (file(pins), file(&authorities_id));
        Self { directory, file, version_1_file, authorities_id, warning: Arc::new(Once::new()) }
    }

    pub(super) fn load(&self) -> Option<KnownServer> {
        let read = |file| files::read(file, refresh::MAX_LEN).ok();
        let bytes = read(&self.file).or_else(|| read(&self.version_1_file))?;
        KnownServer::from_bytes(&bytes, self.authorities_id).ok()
    }

    pub(super) fn load_path(&self) -> Option<KnownPath> {
        KnownPath::from_bytes(&files::read(&self.path_file(), known_path::MAX_LEN).ok()?).ok()
    }

    /// Whether any write has failed.
    pub(super) fn has_failed(&self) -> bool {
        self.warning.is_completed()
    }

    pub(super) async fn store(&self, known: &KnownServer) {
        self.write(self.file.clone(), known.to_bytes()).await;
    }

    pub(super) async fn store_path(&self, path: &KnownPath) {
        self.write(self.path_file(), path.to_bytes()).await;
    }

    /// The path changes with each QUIC connection, so it has a small file of its own.
    fn path_file(&self) -> PathBuf {
        self.file.with_extension("path")
    }

    async fn write(&self, file: PathBuf, bytes: Vec<u8>) {
        let directory = self.directory.clone();
        let write = move || {
            files::create_private_dir(&directory)?;
            files::replace(&file, &bytes)
        };
        if let Ok(Err(error)) = tokio::task::spawn_blocking(write).await {
            self.warning.call_once(|| tracing::warn!("the server's key is not cached: {error}"));
        }
    }
}
