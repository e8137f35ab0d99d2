//! The lock that readers and writers of a key directory share.

use std::fs::File;
use std::io::ErrorKind::{NotFound, PermissionDenied, ReadOnlyFilesystem};
use std::path::Path;
use std::thread;
use std::time::Duration;

use crate::{Error, files};

/// The file is never replaced, so every process locks the same inode.
pub(crate) const LOCK: &str = "lock";

/// Held until it is dropped. It has no file if the directory is read-only and lacks one.
pub(crate) struct Lock(Option<File>);

impl Lock {
    /// Waits for the lock. A process that cannot write the lock file gets a shared lock, because
    /// NFS grants an exclusive one only to writers.
    pub(crate) fn take(directory: &Path) -> Result<Self, Error> {
        let path = directory.join(LOCK);
        let (file, is_writable) = match files::open_private(&path) {
            Ok(file) => (file, true),
            Err(Error::Io { cause, .. })
                if matches!(cause.kind(), PermissionDenied | ReadOnlyFilesystem) =>
            {
                match File::open(&path) {
                    Err(missing) if missing.kind() == NotFound => return Ok(Self(None)),
                    opened => (opened.map_err(Error::io("open", &path))?, false),
                }
            }
            Err(error) => return Err(error),
        };
        let try_lock = if is_writable { File::try_lock } else { File::try_lock_shared };
        // Most waits are over in a moment, so only one of over two seconds is logged.
        for _ in 0..200 {
            if try_lock(&file).is_ok() {
                return Ok(Self(Some(file)));
            }
            thread::sleep(Duration::from_millis(10));
        }
        tracing::warn!("waiting for another command to finish with the key in {directory:?}");
        if is_writable { file.lock() } else { file.lock_shared() }
            .map_err(Error::io("lock", &path))?;
        Ok(Self(Some(file)))
    }
}

impl Drop for Lock {
    // Closing is not enough: a child that was forked meanwhile has the file open too.
    fn drop(&mut self) {
        let _ = self.0.as_ref().map(File::unlock);
    }
}
