use std::fmt;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use keyfade_broadcast::{Audience, DecodeError, MasterKey, Parameters};
use keyfade_identity::Edition;
use keyfade_vault::{KeyDirectory, Protection, files};

use super::public_file::Group;
use super::register::{self, Register};
use super::stream;
use crate::editions::Editions;
use crate::error::{Error, Remedy, entropy};
use crate::file_names::PUBLIC_FILE;
use crate::output::Output;
use crate::typed_text::{self, AskPassphrase};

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
/// It holds the directory's lock, so others wait until it is dropped. Each change is remembered in
/// [`Editions`], and a directory that is behind them, such as a restored backup, refuses every change.
pub struct GroupDirectory {
    path: PathBuf,
    pub(super) master: MasterKey,
    pub(super) group: Group,
    pub(super) register: Register,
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
        let edition = Edition::first(SystemTime::now());
        let register = Register { edition: Some(edition), ..Register::default() };
        register.write(path, master.id())?;
        let group = finish_public_file(path, &master, output, &register, edition)?;
        lock.finish_creation()?;
        Ok(GroupDirectory { path: path.to_owned(), master, group, register, _lock: lock })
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
        let (register_file, public_file) = (path.join(register::FILE_NAME), path.join(PUBLIC_FILE));
        let mut register = if register_file.exists() || !public_file.exists() {
            Register::read(path, master.id())?
        } else {
            tracing::warn!(
                "{register_file:?} is missing, so the record of who has a key starts afresh"
            );
            Register::default()
        };
        let group = if public_file.exists() {
            Group::open(&public_file)?
        } else {
            tracing::warn!("{public_file:?} is missing; writing it again");
            let mut output = Output::replacing(&public_file)?;
            master.write_public_key(&mut output)?;
            let edition = register.edition.unwrap_or(Edition::after(None, SystemTime::now()));
            if register.edition.replace(edition).is_none() {
                register.write(path, master.id())?;
            }
            finish_public_file(path, &master, output, &register, edition)?
        };
        let publisher = group.signed.as_ref().map(|(signed, _)| signed.publisher());
        let is_forged = publisher.is_some_and(|it| it != master.publisher().fingerprint());
        if group.public.id() != master.id() || is_forged {
            return Err(Error::damaged(format_args!(
                "{public_file:?} is another group's, or is forged; move it away"
            )));
        }
        let mut directory = Self { path: path.to_owned(), master, group, register, _lock: lock };
        directory.reconcile()?;
        Ok(directory)
    }

    /// Remembers the newest edition in `editions`, and not in the default place.
    pub fn with_editions(self, editions: Editions) -> Self {
        Self { group: self.group.with_editions(editions), ..self }
    }

    /// Its `group.pub`.
    pub fn group(&self) -> &Group {
        &self.group
    }

    /// Who has been issued a key, the revoked included.
    pub fn issued(&self) -> &Audience {
        &self.register.issued
    }

    /// Those of the revoked whom [`Self::sync`] takes back if they are listed again.
    pub fn left(&self) -> &Audience {
        &self.register.left
    }

    /// Records in `group.pub` that these users are left out of every new file.
    pub fn revoke(&mut self, users: &Audience) -> Result<(), Error> {
        self.check_can_revoke()?;
        let mut next = self.register.clone();
        next.revoked.insert_all(users);
        next.left.remove_all(users);
        self.commit(next)
    }

    /// Undoes a revocation. These users' old keys then open new files again.
    pub fn reinstate(&mut self, users: &Audience) -> Result<(), Error> {
        let mut next = self.register.clone();
        next.revoked.remove_all(users);
        next.left.remove_all(users);
        self.commit(next)
    }

    /// Signs a new edition of `group.pub`, after `adjust` has changed its validity or serial number.
    /// Each later change is valid for as long.
    pub fn publish(
        &mut self,
        now: SystemTime,
        adjust: impl FnOnce(Edition) -> Edition,
    ) -> Result<(), Error> {
        let next = Edition::after(self.register.edition, now);
        self.commit(Register {
            edition: Some(adjust(next).at_least(next.serial())),
            ..self.register.clone()
        })
    }

    /// Gives up the lock, for long work that changes nothing.
    pub fn into_keys(self) -> (MasterKey, Group) {
        (self.master, self.group)
    }

    pub(super) fn check_can_revoke(&self) -> Result<(), Error> {
        match self.master.parameters().scheme().can_revoke() {
            true => Ok(()),
            false => {
                Err(Error::usage("plbe always reaches every user, and cannot revoke; augbe can"))
            }
        }
    }

    pub(super) fn record_issue(&mut self, users: &Audience) -> Result<(), Error> {
        let mut next = self.register.clone();
        next.issued.insert_all(users);
        self.commit(next)
    }

    /// Enough changes would make a restored directory look current, so it may make none.
    pub(super) fn check_newest(&self) -> Result<(), Error> {
        let (Group { editions, signed, .. }, id) = (&self.group, self.master.id());
        // Expiry does not matter here, since the owner must be able to renew.
        editions.check_group(id, signed.as_ref(), SystemTime::UNIX_EPOCH).map_err(|error| {
            let message = format!(
                "{:?} lacks changes that were seen here, as a restored backup does, so it could let \
                 revoked users back in or give out a key twice; copy the newest {PUBLIC_FILE} into \
                 it, from any sender, or if no copy is left, delete {:?}",
                self.path,
                editions.directory_of("group", id.as_bytes())
            );
            Error::new(error.kind(), message)
        })
    }

    pub(super) fn commit(&mut self, next: Register) -> Result<(), Error> {
        self.check_newest()?;
        self.store(next)?;
        // This remembers the new edition.
        self.check_newest()
    }

    /// Replacing the register is the transaction. `group.pub` follows from it, if need be at the next use.
    fn store(&mut self, mut next: Register) -> Result<(), Error> {
        // Barring a user who has left changes nothing for senders, but a restore must not undo it unseen.
        let is_public_change = next.revoked != self.group.revoked
            || next.last_given != self.group.last_given
            || next.left.len() < self.register.left.len();
        if is_public_change && next.edition <= self.group.edition() {
            next.edition = Some(Edition::after(self.group.edition(), SystemTime::now()));
        }
        if next != self.register {
            next.write(&self.path, self.master.id())?;
            self.register = next;
        }
        self.group.roster = self.register.roster.clone().into();
        let edition = self.register.edition;
        let Some(edition) = edition.filter(|_| edition != self.group.edition()) else {
            return Ok(());
        };
        self.rewrite_public_file(edition).map_err(|error| {
            error.and(format_args!(
                "the register has the change, and {PUBLIC_FILE} gets it at the group's next use"
            ))
        })
    }

    /// Brings the register and `group.pub` in line. Unless the register is the newer, nobody is let back in.
    fn reconcile(&mut self) -> Result<(), Error> {
        let (mut next, published) = (self.register.clone(), self.group.edition());
        if next.edition < published {
            tracing::warn!(
                "the register is older than {PUBLIC_FILE}; every revoked key stays revoked until you \
                 undo that, but the register lacks the users who were added since, so a sync gives \
                 those who are listed new keys, even if you had revoked them"
            );
            // Someone who had left may since have been revoked by name.
            next.left = Audience::default();
        }
        if next.edition <= published {
            next.revoked.insert_all(&self.group.revoked);
            (next.edition, next.last_given) =
                (published, next.last_given.max(self.group.last_given));
        }
        self.store(next)
    }

    fn rewrite_public_file(&mut self, edition: Edition) -> Result<(), Error> {
        let (path, len) = (self.path.join(PUBLIC_FILE), self.master.parameters().public_key_len());
        let mut output = Output::replacing(&path)?;
        let mut copy = || {
            let mut buffered = BufWriter::with_capacity(1 << 20, &mut output);
            io::copy(&mut File::open(&path)?.take(len), &mut buffered)?;
            buffered.flush()
        };
        copy().map_err(keyfade_vault::Error::io("copy", &path))?;
        let group = finish_public_file(&self.path, &self.master, output, &self.register, edition)?;
        self.group = group.with_editions(self.group.editions.clone());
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

/// `output` has the public key already.
fn finish_public_file(
    directory: &Path,
    master: &MasterKey,
    mut output: Output,
    register: &Register,
    edition: Edition,
) -> Result<Group, Error> {
    output.write_all(&Group::revocations(master, register, edition)).map_err(Error::writing)?;
    output.finish(true)?;
    let mut group = Group::open(directory.join(PUBLIC_FILE))?;
    group.roster = register.roster.clone().into();
    Ok(group)
}
