use std::fmt;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use keyfade_core::DecodeError;
use keyfade_file::{AskPassphrase, normalise_passphrase};
use keyfade_identity::{Authority, AuthoritySecret, Edition, Identity, Periods, Scheme};
use keyfade_vault::{KeyDirectory, Protection, files};
use zeroize::Zeroizing;

use crate::error::entropy;
use crate::{
    Error, ErrorKind, PUBLIC_FILE, Register, key_file, read_authority_even_if_stale,
    write_authority,
};

/// The most periods that one call issues to a member.
const MAX_PERIODS: u64 = 3000;
/// Bounds memory, and the time that a running service waits for the register.
const KEYS_PER_BATCH: usize = 512;

/// An authority's directory with its master keys loaded.
pub struct Issuer {
    directory: PathBuf,
    pub(crate) secret: Arc<AuthoritySecret>,
    pub(crate) register: Register,
    /// As they were when `secret` was read.
    file_marks: FileMarks,
    /// Kept to read the keys again after a rotation.
    passphrase: Option<Zeroizing<String>>,
}

/// The length and the time of last change of the sealed master keys, and of the public key.
type FileMarks = [Option<(u64, SystemTime)>; 2];

/// Why a master key is added.
enum Cause {
    Routine(SystemTime),
    Theft,
}

/// The settings of a new authority. By default: the hybrid scheme, 30-day periods, no passphrase.
#[derive(Default)]
pub struct AuthorityOptions {
    scheme: Scheme,
    periods: Periods,
    passphrase: Option<Zeroizing<String>>,
}

/// Whose key files to add to, and for which periods.
#[derive(Clone, Debug)]
pub struct Order {
    members: Vec<(Identity, PathBuf)>,
    times: RangeInclusive<SystemTime>,
    now: SystemTime,
}

impl AuthorityOptions {
    /// The scheme of its first master key.
    pub fn scheme(self, scheme: Scheme) -> Self {
        Self { scheme, ..self }
    }

    /// How it cuts time. This can never change.
    pub fn periods(self, periods: Periods) -> Self {
        Self { periods, ..self }
    }

    /// Encrypts the master keys.
    pub fn passphrase(self, passphrase: String) -> Self {
        Self { passphrase: Some(Zeroizing::new(normalise_passphrase(passphrase))), ..self }
    }

    /// Makes the authority. An existing key is never overwritten, but an interrupted call can be
    /// repeated.
    pub fn create(self, directory: impl AsRef<Path>) -> Result<Issuer, Error> {
        let (Self { scheme, periods, passphrase }, directory) = (self, directory.as_ref());
        let protection = passphrase.iter().fold(Protection::default(), |so_far, passphrase| {
            so_far.passphrase(passphrase.as_str())
        });
        KeyDirectory::check_unused(directory)?;
        let mut secret = AuthoritySecret::generate(scheme, periods, entropy()?);
        let key = secret.to_bytes();
        let mut stored =
            KeyDirectory::begin_creation(directory, PUBLIC_FILE, key.as_ref(), &protection)?;
        let edition = Edition::first(SystemTime::now());
        Register::create_for(directory, secret.authority())?.set_edition(edition)?;
        secret.publish(edition);
        write_authority(directory.join(PUBLIC_FILE), secret.authority())?;
        stored.finish_creation()?;
        Issuer::with_secret(directory, secret, passphrase)
    }
}

impl Order {
    /// An order for the period of `now`, with no members yet.
    pub fn new(now: SystemTime) -> Self {
        Self { members: Vec::new(), times: now..=now, now }
    }

    /// Adds a member, and the key file to make or add to.
    pub fn member(mut self, identity: Identity, key_file: impl Into<PathBuf>) -> Self {
        self.members.push((identity, key_file.into()));
        self
    }

    /// Asks instead for every period that `times` touches. Future keys cannot be taken back.
    pub fn during(self, times: RangeInclusive<SystemTime>) -> Self {
        Self { times, ..self }
    }
}

impl Issuer {
    /// Loads the master keys, and writes `authority.pub` again if it is missing or out of date.
    pub fn open(directory: impl AsRef<Path>, ask: AskPassphrase<'_>) -> Result<Self, Error> {
        let (directory, mut passphrase) = (directory.as_ref(), None);
        let stored = KeyDirectory::open_with(directory, || {
            let typed = normalise_passphrase(ask(&format!("Passphrase for {directory:?}"))?);
            Ok(passphrase.insert(Zeroizing::new(typed)).to_string())
        })?;
        Self::with_secret(directory, decode(&stored, directory)?, passphrase)
    }

    /// The public key.
    pub fn authority(&self) -> &Authority {
        self.secret.authority()
    }

    /// The register.
    pub fn register(&mut self) -> &mut Register {
        &mut self.register
    }

    /// Adds a master key, signed by the last and in force at once. It keeps the last one's scheme
    /// unless `scheme` names another.
    ///
    /// After a disk error, the message and [`Self::authority`] tell whether the key was stored.
    pub fn rotate(&mut self, scheme: Option<Scheme>, now: SystemTime) -> Result<(), Error> {
        self.add_master_key(scheme, Cause::Routine(now))
    }

    /// Like [`Self::rotate`], after a theft of the directory or of a backup. It voids every credential
    /// and invitation, and records in the public key that all earlier master keys are stolen.
    ///
    /// Whoever has the new public key refuses their signatures, and never encrypts under them.
    /// Members still get their decryption keys, for existing files.
    pub fn rotate_stolen(&mut self, scheme: Option<Scheme>) -> Result<(), Error> {
        self.add_master_key(scheme, Cause::Theft)
    }

    /// Signs a new edition of `authority.pub`, after `adjust` has changed its validity or serial number.
    /// Each later edition is valid for as long.
    pub fn publish(
        &mut self,
        now: SystemTime,
        adjust: impl FnOnce(Edition) -> Edition,
    ) -> Result<(), Error> {
        let stored = self.lock()?;
        let mut secret = decode(&stored, &self.directory)?;
        publish(&self.directory, &mut secret, &mut self.register, |previous| {
            let next = Edition::after(previous, now);
            Some(adjust(next).at_least(next.serial()))
        })?;
        (self.secret, self.file_marks) = (Arc::new(secret), file_marks(&self.directory));
        Ok(())
    }

    /// Carries out an order. `progress` hears how many files are done.
    ///
    /// Nothing is issued if a member is revoked, or a file exists and is not that member's.
    pub fn issue(&mut self, order: &Order, mut progress: impl FnMut(usize)) -> Result<(), Error> {
        self.refresh()?;
        self.register.check_current()?;
        let (members, times, now) = (&order.members, &order.times, order.now);
        let (secret, authority) = (&self.secret, self.secret.authority());
        let [first, last] =
            [times.start(), times.end()].map(|&time| authority.periods().at(time).index());
        if last.checked_sub(first).is_none_or(|more| more >= MAX_PERIODS) {
            let message = format!("the span must run forwards, over at most {MAX_PERIODS} periods");
            return Err(Error::new(ErrorKind::Usage, message));
        }
        for (identity, path) in members {
            self.register.refuse_revoked(identity)?;
            key_file::open(path, authority.id(), identity)?;
            files::parent(path).metadata().map_err(keyfade_vault::Error::io("write", path))?;
        }
        let periods = || (first..=last).map(|index| authority.periods().nth(index));
        let addresses_of =
            |identity| periods().flat_map(move |period| authority.addresses(identity, period));
        let Some(keys_each) = members.first().map(|(identity, _)| addresses_of(identity).count())
        else {
            return Ok(());
        };
        let mut done = 0;
        for batch in members.chunks(KEYS_PER_BATCH.div_ceil(keys_each)) {
            let identities: Vec<_> = batch.iter().map(|(identity, _)| identity.clone()).collect();
            let keys = secret
                .issue_many(&Vec::from_iter(batch.iter().flat_map(|(one, _)| addresses_of(one))))?;
            self.register.record(&identities, &keys, None, now)?;
            for ((identity, path), keys) in batch.iter().zip(keys.chunks(keys_each)) {
                let _claim = files::Claim::new(path)?;
                let mut file = key_file::open(path, authority.id(), identity)?;
                keys.iter().for_each(|key| file.insert(key));
                for period in periods().filter(|period| *period >= authority.periods().at(now)) {
                    file.insert_signer(
                        &secret.certify(&authority.address(identity, period.start()))?,
                    );
                }
                file.drop_past_signers(now);
                file.write(path)?;
                done += 1;
                progress(done);
            }
        }
        Ok(())
    }

    /// Notices a replaced register, a new edition, and a rotation by another process, even one that failed
    /// to write the public key.
    pub(crate) fn refresh(&mut self) -> Result<(), Error> {
        if self.register.is_replaced() {
            self.register = Register::open_for(&self.directory, self.authority())?;
        }
        if self.file_marks != file_marks(&self.directory) {
            let stored = self.lock()?;
            let mut secret = decode(&stored, &self.directory)?;
            publish(&self.directory, &mut secret, &mut self.register, |_| None)?;
            (self.secret, self.file_marks) = (Arc::new(secret), file_marks(&self.directory));
            tracing::info!(
                "reloaded the keys, of which master key {} is the newest",
                self.authority().latest().number()
            );
        }
        Ok(())
    }

    fn add_master_key(&mut self, scheme: Option<Scheme>, cause: Cause) -> Result<(), Error> {
        // Read afresh under the lock, so that a rotation by another process is not lost.
        let mut stored = self.lock()?;
        let mut secret = decode(&stored, &self.directory)?;
        let scheme = scheme.unwrap_or(secret.authority().latest().scheme());
        let not_stored = match cause {
            Cause::Routine(now) => {
                secret.rotate(scheme, now, entropy()?)?;
                "no master key was added"
            }
            Cause::Theft => {
                secret.rotate_stolen(scheme, entropy()?)?;
                // Before the key is stored, so that a crash cannot leave old credentials good for it.
                self.register.void_credentials()?;
                "credentials and invitations are void, but the theft is not recorded; rotate again"
            }
        };
        let (bytes, number) = (secret.to_bytes(), secret.authority().latest().number());
        let replaced = (self.register.note_master_key(number))
            .and_then(|()| Ok(stored.replace(bytes.as_ref())?));
        // A late disk error leaves the new key in place.
        if stored.key() != bytes.as_ref() {
            return replaced.map_err(|error| error.with_outcome(not_stored));
        }
        let next = |previous| Some(Edition::after(previous, SystemTime::now()));
        let published =
            replaced.and_then(|()| publish(&self.directory, &mut secret, &mut self.register, next));
        self.secret = Arc::new(secret);
        published.map_err(|error| {
            error.with_outcome(format_args!(
                "master key {number} is stored and in force, but {PUBLIC_FILE} may lack it until \
                 keys are next issued or served"
            ))
        })?;
        self.file_marks = file_marks(&self.directory);
        Ok(())
    }

    fn with_secret(
        directory: &Path,
        mut secret: AuthoritySecret,
        passphrase: Option<Zeroizing<String>>,
    ) -> Result<Self, Error> {
        let (opened, path) =
            (Register::open_for(directory, secret.authority()), directory.join(PUBLIC_FILE));
        // A lost register can be replaced only with the public key at hand.
        if opened.is_err() && !path.exists() {
            write_authority(path, secret.authority())?;
        }
        let mut register = opened?;
        publish(directory, &mut secret, &mut register, |_| None)?;
        let (secret, file_marks) = (Arc::new(secret), file_marks(directory));
        Ok(Self { directory: directory.to_owned(), secret, register, file_marks, passphrase })
    }

    fn lock(&self) -> Result<KeyDirectory, Error> {
        let passphrase = || Ok(self.passphrase.as_deref().cloned().unwrap_or_default());
        Ok(KeyDirectory::open_with(&self.directory, passphrase)?)
    }
}

impl fmt::Debug for AuthorityOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AuthorityOptions").field("scheme", &self.scheme).finish_non_exhaustive()
    }
}

impl fmt::Debug for Issuer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Issuer").field("directory", &self.directory).finish_non_exhaustive()
    }
}

fn file_marks(directory: &Path) -> FileMarks {
    let mark = |status: std::fs::Metadata| Some((status.len(), status.modified().ok()?));
    ["key", PUBLIC_FILE].map(|name| directory.join(name).metadata().ok().and_then(mark))
}

/// Brings `authority.pub` up to date, and gives `secret` its edition. The caller holds the lock.
/// `next` may ask for a new edition, given the latest so far.
fn publish(
    directory: &Path,
    secret: &mut AuthoritySecret,
    register: &mut Register,
    next: impl FnOnce(Option<Edition>) -> Option<Edition>,
) -> Result<(), Error> {
    let path = directory.join(PUBLIC_FILE);
    let published = read_authority_even_if_stale(&path).ok();
    // A file that is ahead of the keys is evidence, and stays.
    if published.as_ref().is_some_and(|published| !secret.authority().continues(published)) {
        return Err(Error::new(
            ErrorKind::Damaged,
            format_args!(
                "{path:?} names a master key that this directory lacks; restore the whole directory \
                 from a backup made after the last rotation"
            ),
        ));
    }
    let registered = register.edition()?;
    let latest = registered.max(published.as_ref().and_then(Authority::edition));
    // A rotation that stopped before its edition was registered still needs one.
    let is_behind =
        |it: &Authority| it.latest() != secret.authority().latest() && it.edition() == latest;
    let after_rotation = published
        .as_ref()
        .is_some_and(is_behind)
        .then(|| Edition::after(latest, SystemTime::now()));
    if let Some(edition) = next(latest).or(after_rotation).or(latest) {
        if registered != Some(edition) {
            register.set_edition(edition)?;
        }
        secret.publish(edition);
    }
    match published.as_ref() == Some(secret.authority()) {
        true => Ok(()),
        false => write_authority(path, secret.authority()),
    }
}

fn decode(stored: &KeyDirectory, directory: &Path) -> Result<AuthoritySecret, Error> {
    AuthoritySecret::from_bytes(stored.key()).map_err(|error| match error {
        DecodeError::WrongKind => Error::new(
            ErrorKind::Usage,
            format_args!("{directory:?} holds a key, but not an authority's"),
        ),
        error => keyfade_vault::Error::Damaged(directory.to_owned(), error).into(),
    })
}
