use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use keyfade_core::encoding::Kind;
use keyfade_core::text;
use keyfade_vault::{files, platform};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use subtle::ConstantTimeEq;
use tempfile::TempPath;
use zeroize::Zeroizing;

use crate::error::{Error, ErrorKind, Remedy};

const READER_WAIT: Duration = Duration::from_secs(2);
const READER_POLL: Timespec = Timespec { tv_sec: 0, tv_nsec: 2_000_000 };

/// Where a result goes. A file appears whole at [`Self::finish`], or not at all.
#[derive(Debug)]
pub struct Output {
    file: File,
    staged: Option<Staged>,
    existing: Existing,
}

/// What happens to a file that is in the way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Existing {
    Replaced,
    /// Unless nothing would be lost, because it is empty or has the same contents.
    Kept,
    ReplacedByForce,
}

#[derive(Debug)]
struct Staged {
    /// Its directory is canonical.
    target: PathBuf,
    /// Only where the filesystem has no nameless files, which even `kill -9` cannot leave behind.
    temporary_name: Option<TempPath>,
}

impl Output {
    /// Standard output.
    pub fn stdout() -> Result<Self, Error> {
        let file = io::stdout().as_fd().try_clone_to_owned().map_err(Error::writing)?.into();
        Ok(Self::new(file, None))
    }

    /// A file that only its owner can read, for plaintext.
    pub fn private(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::create(path.as_ref(), 0o600, holds_a_key)
    }

    /// A file with the usual permissions, for ciphertext.
    pub fn shared(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::create(path.as_ref(), 0o666, holds_a_key)
    }

    /// Like [`Self::shared`], for a new version of a public key.
    #[doc(hidden)]
    pub fn replacing(path: &Path) -> Result<Self, Error> {
        let output = Self::create(path, 0o666, |_| false)?;
        files::keep_owner(&output.file, path).map_err(keyfade_vault::Error::io("write", path))?;
        Ok(output)
    }

    /// Lets even the plaintext of a file that is then forgotten replace an existing file. Keys are
    /// still never replaced.
    #[must_use]
    pub fn force(self) -> Self {
        Self { existing: Existing::ReplacedByForce, ..self }
    }

    /// Fails if this would replace or extend the file that `input` reads, under any name.
    pub fn apart_from(self, input: &File) -> Result<Self, Error> {
        let written = match &self.staged {
            Some(staged) => staged.target.metadata(),
            None => self.file.metadata(),
        };
        match (written, input.metadata()) {
            (Ok(written), Ok(read)) if read.is_file() && files::is_same(&written, &read) => {
                Err(Error::usage("the output would replace the input; name another file"))
            }
            _ => Ok(self),
        }
    }

    /// Whether it is a terminal.
    pub fn is_terminal(&self) -> bool {
        self.file.is_terminal()
    }

    /// Puts the file in place. With `durable`, it survives a power cut once this returns.
    pub fn finish(self, durable: bool) -> Result<(), Error> {
        // A power cut must not leave an empty file in place of an old one either.
        if durable || self.staged.as_ref().is_some_and(|staged| staged.target.exists()) {
            self.sync()?;
        }
        let Some(Staged { target, temporary_name }) = self.staged else { return Ok(()) };
        let directory = files::parent(&target);
        let may_replace =
            self.existing != Existing::Kept || loses_nothing(&self.file, &target).unwrap_or(false);
        let link = |name: &Path| platform::name_file(&self.file, name);
        let place = || match temporary_name {
            Some(name) if may_replace => Ok(name.persist(&target)?),
            Some(name) => Ok(name.persist_noclobber(&target)?),
            None => link(&target).or_else(|cause| match may_replace {
                true => Ok(tempfile::Builder::new().make_in(directory, link)?.persist(&target)?),
                false => Err(cause),
            }),
        };
        place().map_err(|cause| match cause.kind() {
            io::ErrorKind::AlreadyExists => Error::new(
                ErrorKind::OutputExists,
                format_args!("{target:?} exists, and may be the only copy of what it holds"),
            )
            .with(Remedy::ForceOutput),
            _ => keyfade_vault::Error::io("write", &target)(cause).into(),
        })?;
        if durable {
            files::sync(directory).map_err(|error| {
                Error::from(error)
                    .within(format_args!("{target:?} is written, but may not survive a power cut"))
            })?;
        }
        Ok(())
    }

    /// A private file in a canonical `directory`, for [`Self::finish_as_new`].
    pub(crate) fn private_in(directory: &Path) -> Result<Self, Error> {
        let (file, temporary_name) =
            draft_in(directory, 0o600).map_err(keyfade_vault::Error::io("write to", directory))?;
        Ok(Self::new(file, Some(Staged { target: directory.join("draft"), temporary_name })))
    }

    /// Gives the file the first of `paths` that is free, and replaces nothing, not even a link. A file
    /// there with the same contents counts as this one. The caller syncs the directory.
    pub(crate) fn finish_as_new(self, paths: &[PathBuf]) -> Result<PathBuf, Error> {
        self.sync()?;
        let mut temporary_name = self.staged.and_then(|staged| staged.temporary_name);
        for path in paths {
            let placed = match temporary_name.take() {
                None => platform::name_file(&self.file, path),
                Some(name) => name.persist_noclobber(path).map_err(|failure| {
                    temporary_name = Some(failure.path);
                    failure.error
                }),
            };
            let is_plain = || path.symlink_metadata().is_ok_and(|status| status.is_file());
            match placed {
                Ok(()) => return Ok(path.clone()),
                Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => {
                    return Err(keyfade_vault::Error::io("write", path)(cause).into());
                }
                Err(_) if is_plain() && is_equal(&self.file, path).unwrap_or(false) => {
                    return Ok(files::sync(path).map(|()| path.clone())?);
                }
                Err(_) => {}
            }
        }
        Err(Error::new(ErrorKind::OutputExists, "every name for its output is taken"))
    }

    /// Makes the contents durable, without putting the file in place.
    pub(crate) fn sync(&self) -> Result<(), Error> {
        match self.file.metadata().map_err(Error::writing)?.is_file() {
            true => platform::sync(&self.file).map_err(Error::writing),
            false => Ok(()),
        }
    }

    /// If it is a pipe, fails if its reader leaves without taking everything. A reader that is still
    /// there after the wait is trusted, since it may be waiting for this process to end.
    pub(crate) fn await_reader(&self) -> Result<(), Error> {
        if !self.file.metadata().map_err(Error::writing)?.file_type().is_fifo() {
            return Ok(());
        }
        let is_unread = || rustix::io::ioctl_fionread(&self.file).is_ok_and(|len| len > 0);
        let start = Instant::now();
        while is_unread() && start.elapsed() < READER_WAIT {
            // A pipe without a reader reports an error, whatever events are asked for.
            let mut pipe = [PollFd::new(&self.file, PollFlags::empty())];
            let has_left = poll(&mut pipe, Some(&READER_POLL)).is_ok_and(|ready| ready > 0);
            if has_left && is_unread() {
                return Err(Error::writing(io::ErrorKind::BrokenPipe.into()));
            }
        }
        Ok(())
    }

    /// Replaces no other contents, unless it was [forced](Self::force).
    pub(crate) fn keep_existing(&mut self) {
        if self.existing == Existing::Replaced {
            self.existing = Existing::Kept;
        }
    }

    pub(crate) fn is_file(&self) -> bool {
        self.staged.is_some()
    }

    pub(crate) fn is_inside(&self, directory: &Path) -> bool {
        let directory = directory.canonicalize();
        self.staged
            .as_ref()
            .is_some_and(|staged| directory.is_ok_and(|path| files::parent(&staged.target) == path))
    }

    fn new(file: File, staged: Option<Staged>) -> Self {
        Self { file, staged, existing: Existing::Replaced }
    }

    fn create(path: &Path, mode: u32, is_precious: fn(&Path) -> bool) -> Result<Self, Error> {
        let create = || {
            // Devices and pipes cannot be replaced, and `/dev/stdout` must not be.
            let is_special = path.starts_with("/dev/fd") || path == Path::new("/dev/stdout");
            if is_special || fs::metadata(path).is_ok_and(|status| !status.is_file()) {
                return Ok(Self::new(OpenOptions::new().append(true).open(path)?, None));
            }
            let name =
                path.file_name().filter(|_| !path.as_os_str().as_encoded_bytes().ends_with(b"/"));
            let name = name.ok_or(io::ErrorKind::IsADirectory)?;
            let target = path
                .canonicalize()
                .or_else(|_| files::parent(path).canonicalize().map(|parent| parent.join(name)))?;
            if is_precious(&target) {
                return Err(io::Error::other(
                    "it holds a key or its records, and keys are never overwritten",
                ));
            }

            let (file, temporary_name) = draft_in(files::parent(&target), mode)?;
            if target.exists() {
                // Where that is not allowed, the new file is this user's, as with any other program.
                let _ = files::keep_owner(&file, &target);
            }
            Ok(Self::new(file, Some(Staged { target, temporary_name })))
        };
        Ok(create().map_err(keyfade_vault::Error::io("write", path))?)
    }
}

/// A file that is not yet in place, and its temporary name if it needs one.
fn draft_in(directory: &Path, mode: u32) -> io::Result<(File, Option<TempPath>)> {
    if let Ok(file) = platform::nameless_file(directory, mode) {
        return Ok((file, None));
    }
    let mut builder = tempfile::Builder::new();
    let named = builder.permissions(Permissions::from_mode(mode)).tempfile_in(directory)?;
    let (file, name) = named.into_parts();
    Ok((file, Some(name)))
}

/// Whether the file at `target` is empty, or has the same contents as `new`.
fn loses_nothing(new: &File, target: &Path) -> io::Result<bool> {
    Ok(target.metadata()?.len() == 0 || is_equal(new, target)?)
}

fn is_equal(new: &File, target: &Path) -> io::Result<bool> {
    const CHUNK_LEN: u64 = 64 << 10;
    let old = File::open(target)?;
    let len = old.metadata()?.len();
    if len != new.metadata()?.len() {
        return Ok(false);
    }
    for offset in (0..len).step_by(CHUNK_LEN as usize) {
        let chunk = |file: &File| {
            let mut chunk = Zeroizing::new(vec![0; CHUNK_LEN.min(len - offset) as usize]);
            file.read_exact_at(&mut chunk, offset).map(|()| chunk)
        };
        if !bool::from(chunk(&old)?.ct_eq(&chunk(new)?)) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Whether a file is a key of any kind, an anchor, a credential, a journal or a register.
fn holds_a_key(path: &Path) -> bool {
    let mut start = Zeroizing::new(Vec::with_capacity(8192));
    let _ = File::open(path).and_then(|file| file.take(8192).read_to_end(&mut start));
    let labels = [
        "AGE-SECRET-KEY-",
        "AGE-PLUGIN-",
        "keyfade-credential-",
        "keyfade-backups-",
        "keyfade-forgot-",
        "# keyfade journal",
        "keyfade-server-",
        "keyfade-authority-",
        "keyfade-edition-",
    ];
    let is_key = |line: &[u8]| {
        labels.iter().any(|label| line.starts_with(label.as_bytes()))
            || line.trim_ascii_end().ends_with(b"PRIVATE KEY-----")
    };
    // SQLite keeps an application's mark at this offset.
    let is_register = start.get(68..72) == Some(b"kfre");
    [Kind::KeyFile, Kind::GroupPublicKey, Kind::GroupUserKey, Kind::GroupRegister]
        .iter()
        .any(|kind| kind.labels(&start))
        || is_register
        || start.chunks(4096).any(|slot| Kind::Anchor.labels(slot))
        || text::byte_lines(&start).any(is_key)
}

impl Write for Output {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        self.file.write(data)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
