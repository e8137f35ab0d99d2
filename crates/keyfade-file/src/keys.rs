//! Gathering the keys to try on a file. One that cannot be used never blocks the others.

use std::collections::BTreeSet;
use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use age::DecryptError;
use keyfade_stanza::{FileKey, Opened};

use crate::encrypted::{Encrypted, decrypting};
use crate::error::{Error, ErrorKind};
use crate::identities::{self, Identity};
use crate::key::Key;
use crate::member_keys::MemberKeys;
use crate::typed_text::AskPassphrase;
use crate::{public_files, ssh};

/// The keys and age identities to try on a file.
#[derive(Default)]
pub struct Keys {
    /// In the order of their canonical paths, which is the order in which they are locked.
    pub(crate) ours: Vec<Key>,
    pub(crate) member: MemberKeys,
    pub(crate) plain: Vec<Box<dyn age::Identity>>,
    /// SSH keys that are read, and not yet among `plain`.
    ssh: Vec<ssh::PrivateKey>,
    /// Why each of the other keys that were named cannot be tried.
    pub(crate) unusable: Vec<Error>,
}

/// Whether to forget a file once it is decrypted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Afterwards {
    /// Only read-once keys forget it, and they insist on a file for the output.
    AsEachKeySays,
    /// Every key that opens it forgets it.
    Forget,
    /// No key does.
    Keep,
}

impl Afterwards {
    pub(crate) fn applies_to(self, key: &Key) -> bool {
        match self {
            Self::AsEachKeySays => key.is_read_once(),
            _ => self == Self::Forget,
        }
    }
}

/// A file's key, and for each of our keys the file's stanzas that it opens.
pub(crate) struct Unlocked {
    pub(crate) file_key: FileKey,
    pub(crate) opened: Vec<Vec<Opened>>,
}

impl Keys {
    /// Opens key directories, members' key files, SSH keys and age identities files, and lets each
    /// key [expire](Key::expire). No lock outlives the call.
    ///
    /// It fails only if none of them can be used. [`Self::open_for`] asks for fewer passphrases.
    pub fn open(
        paths: &[impl AsRef<Path>],
        now: SystemTime,
        ask: AskPassphrase<'_>,
    ) -> Result<Self, Error> {
        let (mut keys, directories) = Self::load(paths);
        directories.iter().for_each(|directory| keys.add(Key::open(directory, ask), now));
        keys.unlock_ssh(|_, _| true, ask);
        keys.unless_empty()
    }

    /// Like [`Self::open`], for one file. It asks for a key's passphrase only if the file is for
    /// that key, and either no other key opens it or that key has to forget it.
    pub fn open_for(
        file: &Encrypted<impl Read>,
        afterwards: Afterwards,
        paths: &[impl AsRef<Path>],
        now: SystemTime,
        ask: AskPassphrase<'_>,
    ) -> Result<Self, Error> {
        let ((mut keys, directories), mut locked) = (Self::load(paths), Vec::new());
        keys.unlock_ssh(|_, key| !key.needs_passphrase(), ask);
        for directory in directories {
            match Key::open_unless_locked(&directory).transpose() {
                Some(opened) => keys.add(opened, now),
                None => locked.push(directory),
            }
        }
        for directory in locked {
            let forgets = match afterwards {
                Afterwards::AsEachKeySays => public_files::look_read_once(&directory),
                _ => afterwards == Afterwards::Forget,
            };
            if !public_files::may_open(&directory, file.stanzas()) {
                keys.unusable.push(Error::new(
                    ErrorKind::NotForKey,
                    format_args!(
                        "the file is not for this key, going by the recipient.txt in {directory:?}; \
                         if that was replaced, inspect the key to write it again"
                    ),
                ));
            } else if forgets || keys.unlock(file).is_err() {
                keys.add(Key::open(&directory, ask), now);
            }
        }
        let is_for_ssh = file.other_recipients().iter().any(|kind| kind.starts_with("ssh-"));
        keys.unlock_ssh(|keys, _| is_for_ssh && keys.unlock(file).is_err(), ask);
        keys.ours.sort_by(|a, b| a.path().cmp(b.path()));
        // A file made with a passphrase needs none of these keys.
        if file.needs_passphrase() { Ok(keys) } else { keys.unless_empty() }
    }

    /// Also tries a passphrase, for a file that was made with one.
    pub fn add_passphrase(&mut self, passphrase: String) {
        self.plain.push(Box::new(age::scrypt::Identity::new(passphrase.into())));
    }

    /// Finds the file key. One key's failure never stops the others from being tried.
    pub(crate) fn unlock(&self, file: &Encrypted<impl Read>) -> Result<Unlocked, Error> {
        let mut failure = Error::from(keyfade_stanza::Error::NotForKey);
        let mut note = |error| failure = failure.clone().more_telling(error);
        let mut opened: Vec<_> = (self.ours.iter())
            .map(|key| key.open_stanzas(file.stanzas()).map_err(&mut note).unwrap_or_default())
            .collect();
        let plain: Vec<_> = (self.plain.iter())
            .filter_map(|identity| {
                identity
                    .unwrap_stanzas(file.stanzas())?
                    .map_err(plain_failure)
                    .map_err(&mut note)
                    .ok()
            })
            .collect();
        let named = self.member.keys.unwrap(file.stanzas()).map_err(Error::from);
        let named = named.map_err(&mut note).unwrap_or_default();
        self.most_telling_failure().filter(|_| !file.needs_passphrase()).map(note);

        let ours = opened.iter().flatten().map(|stanza| &stanza.file_key);
        let mut candidates = ours.chain(&plain).chain(&named).peekable();
        candidates.peek().ok_or(failure)?;
        let file_key = file.own_key(candidates)?;
        opened.iter_mut().for_each(|stanzas| stanzas.retain(|stanza| stanza.carries(&file_key)));
        Ok(Unlocked { file_key, opened })
    }

    /// Reads the identities files, and lists each key directory once.
    fn load(paths: &[impl AsRef<Path>]) -> (Self, BTreeSet<PathBuf>) {
        let (mut keys, mut directories) = (Self::default(), BTreeSet::new());
        for identity in paths.iter().flat_map(|path| identities::load_each(path.as_ref())) {
            match identity {
                Ok(Identity::Directory(path)) => drop(directories.insert(path)),
                Ok(Identity::Member(issued)) => keys.member.add(issued),
                Ok(Identity::Age(identity, _)) => keys.plain.push(identity),
                Ok(Identity::Ssh(key)) => keys.ssh.push(*key),
                // One cause is enough, and a file of junk would otherwise give one for each line.
                Err(_) if keys.unusable.len() > paths.len() => {}
                Err(error) => keys.unusable.push(error),
            }
        }
        (keys, directories)
    }

    fn unlock_ssh(
        &mut self,
        is_wanted: impl Fn(&Self, &ssh::PrivateKey) -> bool,
        ask: AskPassphrase<'_>,
    ) {
        for key in std::mem::take(&mut self.ssh) {
            if !is_wanted(self, &key) {
                self.ssh.push(key);
                continue;
            }
            match key.unlock(ask) {
                Ok(identity) => self.plain.push(identity),
                Err(error) => self.unusable.push(error),
            }
        }
    }

    fn add(&mut self, opened: Result<Key, Error>, now: SystemTime) {
        match opened {
            Ok(mut key) => {
                key.expire(now);
                key.unlock();
                self.ours.push(key);
            }
            Err(error) => self.unusable.push(error),
        }
    }

    fn unless_empty(self) -> Result<Self, Error> {
        let is_empty = self.ours.is_empty()
            && self.plain.is_empty()
            && self.ssh.is_empty()
            && self.member.addresses().next().is_none();
        match self.most_telling_failure().filter(|_| is_empty) {
            Some(error) => Err(error),
            None => Ok(self),
        }
    }

    pub(crate) fn most_telling_failure(&self) -> Option<Error> {
        self.unusable.iter().rev().cloned().reduce(Error::more_telling)
    }
}

impl From<Key> for Keys {
    fn from(mut key: Key) -> Self {
        key.unlock();
        Self { ours: vec![key], ..Self::default() }
    }
}

impl From<MemberKeys> for Keys {
    fn from(member: MemberKeys) -> Self {
        Self { member, ..Self::default() }
    }
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keys").field("keyfade", &self.ours).finish_non_exhaustive()
    }
}

fn plain_failure(error: DecryptError) -> Error {
    match error {
        DecryptError::DecryptionFailed => {
            Error::new(ErrorKind::NotForKey, "that is not the file's passphrase")
        }
        error => decrypting(error),
    }
}
