use std::fmt;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use keyfade_broadcast::{Audience, DecodeError, MasterKey, Parameters};
use keyfade_core::encoding::Kind;
use keyfade_vault::{KeyDirectory, Protection, files};

use super::public_file::Group;
use super::{records, stream};
use crate::error::{Error, Remedy, entropy};
use crate::file_names::PUBLIC_FILE;
use crate::output::Output;
use crate::typed_text::{self, AskPassphrase};

const REGISTER: &str = "register";
/// The longest user key, with room for `gw` at twenty million users.
pub(super) const MAX_KEY_LEN: usize = 2 << 30;

/// The settings of a new group.
#[derive(Debug)]
pub struct GroupOptions {
    parameters: Parameters,
    protection: Protection,
}

/// A group's master key, its public file, and its register of issued and revoked users.
///
/// It holds the directory's lock, so others wait until it is dropped.
pub struct GroupDirectory {
    path: PathBuf,
    pub(super) master: MasterKey,
    pub(super) group: Group,
    pub(super) issued: Audience,
    _lock: KeyDirectory,
}

/// Counts what passes through it.
struct Progress<W, F>(W, u64, F);

impl GroupOptions {
    /// A group without a passphrase.
    pub fn new(parameters: Parameters) -> Self {
        Self { parameters, protection: Protection::default() }
    }

    /// Encrypts the master key.
    pub fn passphrase(self, passphrase: String) -> Self {
        Self {
            protection: self.protection.passphrase(typed_text::normalise_passphrase(passphrase)),
            ..self
        }
    }

    /// Makes the group, unless it cannot fit on this machine. An existing key is never overwritten.
    /// `progress` hears how many bytes of the public key are done.
    pub fn create(
        self,
        path: impl AsRef<Path>,
        progress: impl FnMut(u64),
    ) -> Result<GroupDirectory, Error> {
        let (path, parameters) = (path.as_ref(), self.parameters);
        KeyDirectory::check_unused(path)?;
        // Revoking writes a second copy before it drops the first.
        require_disk(path, 2 * parameters.public_key_len(), "the public key and its spare copy")?;
        let needed = parameters.public_key_len() + 2 * parameters.user_key_len();
        let total = keyfade_vault::platform::memory_limit();
        if needed > total {
            return Err(too_large("using this group", needed, total, "memory"));
        }

        if parameters.user_key_len() + 256 > MAX_KEY_LEN as u64 {
            return Err(Error::damaged(
                "a user's key would be past the limit of 2 GiB for a key file",
            ));
        }
        stream::check_header_len(parameters.header_len(1))?;
        if let Err(error) =
            stream::check_header_len(parameters.header_len(parameters.capacity().into()))
        {
            tracing::warn!("for the largest audiences, {error}");
        }

        files::create_private_dir(path)?;
        let mut output = Output::shared(path.join(PUBLIC_FILE))?;
        let master =
            MasterKey::generate(parameters, entropy()?, Progress(&mut output, 0, progress))?;
        let key = master.to_bytes();
        let mut lock =
            KeyDirectory::begin_creation(path, PUBLIC_FILE, key.as_ref(), &self.protection)?;
        let nobody = Audience::default();
        write_register(path, &master, &nobody, &nobody)?;
        let group = finish_public_file(path, &master, output, &nobody)?;
        lock.finish_creation()?;
        Ok(GroupDirectory { path: path.to_owned(), master, group, issued: nobody, _lock: lock })
    }
}

impl GroupDirectory {
    /// Opens a group. It finishes an interrupted revocation, and writes a missing `group.pub` again.
    pub fn open(path: impl AsRef<Path>, ask: AskPassphrase<'_>) -> Result<Self, Error> {
        let path = path.as_ref();
        let passphrase =
            || ask(&format!("Passphrase for {path:?}")).map(typed_text::normalise_passphrase);
        let lock = KeyDirectory::open_with(path, passphrase)?;
        let master = MasterKey::from_bytes(lock.key()).map_err(|error| match error {
            DecodeError::WrongKind => {
                Error::usage(format_args!("{path:?} holds a key, but not a group's"))
            }
            error => keyfade_vault::Error::Damaged(path.to_owned(), error).into(),
        })?;
        let (register, public_file) = (path.join(REGISTER), path.join(PUBLIC_FILE));
        let (issued, mut revoked) = if register.exists() || !public_file.exists() {
            let sets = records::decode(
                Kind::GroupRegister,
                master.id(),
                &files::read(&register, records::MAX_LEN)?,
            );
            sets.map_err(|error| keyfade_vault::Error::Damaged(register, error))?.into()
        } else {
            tracing::warn!("{register:?} is missing, so the record of who has a key starts afresh");
            Default::default()
        };
        let group = if public_file.exists() {
            Group::open(&public_file)?
        } else {
            tracing::warn!("{public_file:?} is missing; writing it again");
            let mut output = Output::replacing(&public_file)?;
            master.write_public_key(&mut output)?;
            finish_public_file(path, &master, output, &revoked)?
        };
        if group.public.id() != master.id() {
            return Err(Error::damaged(format_args!(
                "{public_file:?} is another group's; move it away"
            )));
        }
        // Where the two files disagree, nobody is let back in.
        let registered = revoked.len();
        revoked.insert_all(&group.revoked);
        if revoked.len() > registered {
            write_register(path, &master, &issued, &revoked)?;
        }
        let mut directory = Self { path: path.to_owned(), master, group, issued, _lock: lock };
        directory.set_revoked(revoked)?;
        Ok(directory)
    }

    /// Its `group.pub`.
    pub fn group(&self) -> &Group {
        &self.group
    }

    /// Who has been issued a key, the revoked included.
    pub fn issued(&self) -> &Audience {
        &self.issued
    }

    /// Records in `group.pub` that these users are left out of every new file.
    pub fn revoke(&mut self, users: &Audience) -> Result<(), Error> {
        let parameters = self.master.parameters();
        if !parameters.scheme().can_revoke() {
            return Err(Error::usage(
                "plbe always reaches every user, and cannot revoke; augbe can",
            ));
        }
        let mut revoked = self.group.revoked.clone();
        revoked.insert_all(users);
        self.set_revoked(revoked)
    }

    /// Undoes a revocation. These users' old keys then open new files again.
    pub fn reinstate(&mut self, users: &Audience) -> Result<(), Error> {
        let mut revoked = self.group.revoked.clone();
        revoked.remove_all(users);
        self.set_revoked(revoked)
    }

    /// Gives up the lock, for long work that changes nothing.
    pub fn into_keys(self) -> (MasterKey, Group) {
        (self.master, self.group)
    }

    pub(super) fn record_issue(&mut self, users: &Audience) -> Result<(), Error> {
        self.issued.insert_all(users);
        write_register(&self.path, &self.master, &self.issued, &self.group.revoked)
    }

    fn set_revoked(&mut self, revoked: Audience) -> Result<(), Error> {
        if revoked == self.group.revoked {
            return Ok(());
        }
        write_register(&self.path, &self.master, &self.issued, &revoked)?;
        let (path, len) = (self.path.join(PUBLIC_FILE), self.master.parameters().public_key_len());
        let mut output = Output::replacing(&path)?;
        let mut copy = || {
            let mut buffered = BufWriter::with_capacity(1 << 20, &mut output);
            io::copy(&mut File::open(&path)?.take(len), &mut buffered)?;
            buffered.flush()
        };
        copy().map_err(keyfade_vault::Error::io("copy", &path))?;
        self.group = finish_public_file(&self.path, &self.master, output, &revoked)?;
        Ok(())
    }
}

impl fmt::Debug for GroupDirectory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GroupDirectory").field("path", &self.path).finish_non_exhaustive()
    }
}

impl<W: Write, F: FnMut(u64)> Write for Progress<W, F> {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        let len = self.0.write(data)?;
        self.1 += len as u64;
        (self.2)(self.1);
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Refuses a job that the filesystem of `path`, or of its nearest ancestor, has no room for.
pub(super) fn require_disk(path: &Path, needed: u64, what: &str) -> Result<(), Error> {
    let status =
        path.ancestors().chain([Path::new(".")]).find_map(|place| rustix::fs::statvfs(place).ok());
    match status.map(|status| status.f_bavail.saturating_mul(status.f_frsize)) {
        Some(free) if free < needed => Err(too_large(what, needed, free, "free disk")),
        _ => Ok(()),
    }
}

fn too_large(what: &str, needed: u64, available: u64, resource: &str) -> Error {
    Error::damaged(format_args!(
        "{what} would take {} MB, which does not fit in this machine's {} MB of {resource}; \
         another scheme may be smaller",
        needed.div_ceil(1_000_000),
        available / 1_000_000
    ))
    .with(Remedy::CompareSchemes)
}

fn write_register(
    directory: &Path,
    master: &MasterKey,
    issued: &Audience,
    revoked: &Audience,
) -> Result<(), Error> {
    let bytes = records::encode(Kind::GroupRegister, master.id(), [issued, revoked]);
    if bytes.len() > records::MAX_LEN {
        return Err(Error::damaged("the register would pass the limit of 256 MiB"));
    }
    Ok(files::replace(&directory.join(REGISTER), &bytes)?)
}

/// `output` has the public key already.
fn finish_public_file(
    directory: &Path,
    master: &MasterKey,
    mut output: Output,
    revoked: &Audience,
) -> Result<Group, Error> {
    output
        .write_all(&records::encode(Kind::Revocations, master.id(), [revoked]))
        .map_err(Error::writing)?;
    output.finish(true)?;
    Group::open(directory.join(PUBLIC_FILE))
}
