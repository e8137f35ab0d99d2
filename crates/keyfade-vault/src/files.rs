//! Private files and directories, written so that a crash leaves the old or the new.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use keyfade_core::DecodeError;
use keyfade_core::time::WallTime;
use zeroize::Zeroizing;

use crate::Error;
pub use crate::ownership::keep_owner;

/// The path that stands for standard input. It is not `/dev/stdin`, because scripts name that to
/// read a redirected file from its start.
pub const STDIN: &str = "/dev/fd/0";
/// A buffer that grows leaves copies behind, so one for a pipe starts large enough for most keys.
const PIPE_BUFFER_LEN: usize = 1 << 20;

/// Makes a directory that only its owner can enter. One that already has contents keeps its mode, and so
/// does one of another user, such as a container's volume.
pub fn create_private_dir(path: &Path) -> Result<(), Error> {
    let create = || {
        let is_new = !path.exists();
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let user = rustix::process::geteuid();
        if is_empty_dir(path)? && (user.is_root() || path.metadata()?.uid() == user.as_raw()) {
            fs::set_permissions(path, Permissions::from_mode(0o700))?;
        }
        if is_new {
            let flags = rustix::fs::OFlags::NOFOLLOW.bits() as i32;
            keep_owner(&File::options().read(true).custom_flags(flags).open(path)?, path)?;
        }
        Ok(())
    };
    create().map_err(Error::io("create", path))
}

/// Whether a directory holds nothing but what a new file system has.
pub fn is_empty_dir(path: &Path) -> io::Result<bool> {
    Ok(fs::read_dir(path)?.all(|entry| entry.is_ok_and(|entry| entry.file_name() == "lost+found")))
}

/// Opens a file to read. [`STDIN`] is not opened by name, which fails for a socket and for a pipe
/// that another user made.
pub fn open(path: &Path) -> Result<File, Error> {
    let opened = if path == Path::new(STDIN) {
        io::stdin().as_fd().try_clone_to_owned().map(File::from)
    } else if path.is_dir() {
        Err(io::Error::other("it is a directory; name a file in it"))
    } else {
        File::open(path)
    };
    opened.map_err(Error::io("read", path))
}

/// Reads a whole file of at most `limit` bytes into one buffer, which is wiped on drop.
pub fn read(path: &Path, limit: usize) -> Result<Zeroizing<Vec<u8>>, Error> {
    let file = open(path)?;
    let read = || {
        let status = file.metadata()?;
        // Only a regular file's length says how much it holds.
        let len = if status.is_file() { status.len() } else { limit.min(PIPE_BUFFER_LEN) as u64 };
        if len > limit as u64 {
            return Ok(None);
        }
        let mut bytes = Zeroizing::new(Vec::new());
        bytes.try_reserve_exact(len as usize + 1)?;
        file.take(limit as u64 + 1).read_to_end(&mut bytes)?;
        Ok((bytes.len() <= limit).then_some(bytes))
    };
    let bytes = read().map_err(Error::io("read", path))?;
    bytes.ok_or_else(|| Error::Damaged(path.to_owned(), DecodeError::TooLong(limit)))
}

/// Replaces a file in one step, durably, with mode 0600.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let directory = parent(path);
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        keep_owner(file.as_file(), path)?;
        file.write_all(bytes)?;
        crate::platform::sync(file.as_file())?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(Error::io("write", path))?;
    sync(directory)
}

/// Opens a file to read and write, creating it with mode 0600 and never truncating it.
pub fn open_private(path: &Path) -> Result<File, Error> {
    let mut options = OpenOptions::new();
    options.read(true).write(true).mode(0o600);
    // Only a file that this call creates may change owner, never one that a link leads to.
    let opened = match options.clone().create_new(true).open(path) {
        Ok(new) => {
            keep_owner(&new, path).map(|()| new).inspect_err(|_| drop(fs::remove_file(path)))
        }
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => options.open(path),
        Err(cause) => Err(cause),
    };
    opened.map_err(Error::io("open", path))
}

/// Fails unless this process may write to `path`.
pub fn check_writable(path: &Path) -> Result<(), Error> {
    rustix::fs::access(path, rustix::fs::Access::WRITE_OK)
        .map_err(|cause| Error::io("write to", path)(cause.into()))
}

/// Whether two files are one, under any names.
pub fn is_same(a: &Metadata, b: &Metadata) -> bool {
    (a.dev(), a.ino()) == (b.dev(), b.ino())
}

/// Whether a file that records its own inode, and the time of its last write, is not a restored
/// copy. One moved into place has another inode, and one written in place a later status time.
pub fn is_original(status: &Metadata, inode: u64, stamp: WallTime) -> bool {
    const SLACK: std::time::Duration = std::time::Duration::from_millis(50);
    let changed_at = (status.ctime() * 1000 + status.ctime_nsec() / 1_000_000) as u64;
    status.ino() == inode && WallTime::from_millis(changed_at) <= stamp + SLACK
}

/// Where a symbolic link leads, so that replacing the file keeps the link.
pub fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// `path` with `suffix` added to its name.
pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Keeps other processes from updating a file, by a lock beside it that is gone afterwards.
#[derive(Debug)]
pub struct Claim(PathBuf, File);

impl Claim {
    pub fn new(path: &Path) -> Result<Self, Error> {
        let lock_path = with_suffix(&resolved(path), ".lock");
        let lock = open_private(&lock_path)?;
        // A holder removes the file before it unlocks, and a lock on a removed file guards nothing.
        match lock.try_lock().is_ok() && lock.metadata().is_ok_and(|status| status.nlink() > 0) {
            true => Ok(Self(lock_path, lock)),
            false => {
                Err(Error::io("update", path)(io::Error::other("another command is updating it")))
            }
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
        let _ = self.1.unlock();
    }
}

/// The directory that holds `path`.
pub fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(".".as_ref())
}

/// Makes a file's contents, or a directory's names, durable.
pub fn sync(path: &Path) -> Result<(), Error> {
    File::open(path).and_then(|file| crate::platform::sync(&file)).map_err(Error::io("sync", path))
}

/// Makes every file in a directory durable, with its name.
pub fn sync_all_in(directory: &Path) -> Result<(), Error> {
    let synced = File::open(directory).and_then(|file| crate::platform::sync_filesystem(&file));
    synced.map_err(Error::io("sync", directory))
}

/// Removes a file or a directory tree, if it is there, and makes its absence durable.
pub fn remove(path: &Path) -> Result<(), Error> {
    match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
            Err(Error::io("remove", path)(cause))
        }
        _ => sync(parent(path)),
    }
}
