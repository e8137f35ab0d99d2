//! Users' key files: issuing them, reading them, and naming the owner of a leaked one.

use std::io::Write;
use std::path::Path;

use keyfade_broadcast::{Audience, DecodeError, User, UserKey};
use keyfade_vault::files;
use rayon::prelude::*;
use subtle::ConstantTimeEq;

use super::directory::{GroupDirectory, MAX_KEY_LEN, require_disk};
use crate::error::{Error, ErrorKind, Remedy, entropy};
use crate::key_file_name::key_file_name;
use crate::output::Output;

/// A larger key keeps all cores busy by itself.
const MAX_SMALL_KEY_LEN: u64 = 1 << 18;
/// What a filesystem usually takes for the smallest file.
const DISK_BLOCK_LEN: u64 = 4096;

/// Reads a user's key file.
pub fn read_user_key(path: impl AsRef<Path>) -> Result<UserKey, Error> {
    let path = path.as_ref();
    let not_one = || {
        Error::new(
            ErrorKind::NotForKey,
            format_args!("{path:?} is not the key of a group's user; get one from the group"),
        )
        .with(Remedy::IssueUserKey)
    };
    if path.is_dir() {
        crate::wrong_key::refuse_issuer(path)?;
        return Err(not_one());
    }
    UserKey::from_bytes(&files::read(path, limit_for(path))?).map_err(|error| match error {
        DecodeError::WrongKind => not_one(),
        error => keyfade_vault::Error::Damaged(path.to_owned(), error).into(),
    })
}

impl GroupDirectory {
    /// Writes one user's key file, after recording that in the register. No other file is replaced.
    pub fn issue(&mut self, user: &User, key_file: impl AsRef<Path>) -> Result<(), Error> {
        let (users, path) = (Audience::from_iter([user.clone()]), key_file.as_ref());
        self.check_issue(&users, files::parent(path))?;
        let draft = self.draft_key(user, path)?;
        self.record_issue(&users)?;
        draft.map_or(Ok(()), |output| output.finish(false))
    }

    /// Writes `USER.key`, or `ADDRESS.key` for a user who has one, in `directory`, on all cores. `done` is called after each.
    pub fn issue_all(
        &mut self,
        users: &Audience,
        directory: impl AsRef<Path>,
        done: impl Fn() + Sync,
    ) -> Result<(), Error> {
        let directory = directory.as_ref();
        self.check_issue(users, directory)?;
        files::create_private_dir(directory)?;
        self.record_issue(users)?;
        self.write_keys(users, directory, done)
    }

    pub(super) fn write_keys(
        &self,
        users: &Audience,
        directory: &Path,
        done: impl Fn() + Sync,
    ) -> Result<(), Error> {
        let write = |user: User| {
            let name = match (&user, self.group.address_of(&user)?) {
                (User::Name(name), _) | (_, Some(name)) => key_file_name(name),
                (number, None) => format!("{number}.key"),
            };
            let draft = self.draft_key(&user, &directory.join(name))?;
            draft.map_or(Ok(()), |output| output.finish(false)).map(|()| done())
        };
        match self.master.parameters().user_key_len() <= MAX_SMALL_KEY_LEN {
            true => users.iter().par_bridge().try_for_each(write),
            false => users.iter().try_for_each(write),
        }
    }

    /// Whose key a file holds, whatever its label says. See [`MasterKey::owner_of`].
    ///
    /// [`MasterKey::owner_of`]: keyfade_broadcast::MasterKey::owner_of
    pub fn owner_of(&self, key_file: impl AsRef<Path>) -> Result<Option<User>, Error> {
        let leaked = files::read(key_file.as_ref(), limit_for(key_file.as_ref()))?;
        let found = self.master.owner_of(&self.group.public, &leaked, self.issued(), entropy()?);
        found.map_err(|error| self.group.explain(error))
    }

    pub(super) fn check_issue(&self, users: &Audience, place: &Path) -> Result<(), Error> {
        let parameters = self.master.parameters();
        let (mut allowed, mut revoked) = (users.clone(), users.clone());
        allowed.remove_all(&self.group.revoked);
        revoked.remove_all(&allowed);
        if let Some(user) = revoked.iter().next() {
            return Err(Error::local(format_args!("user {user} is revoked; undo that first"))
                .with(Remedy::Reinstate));
        }
        let each = parameters.user_key_len().next_multiple_of(DISK_BLOCK_LEN);
        require_disk(place, each.saturating_mul(users.len()), "the key files")?;
        Ok(users.iter().try_for_each(|user| parameters.check_user(&user))?)
    }

    /// Nothing if the file has this key already.
    pub(super) fn draft_key(&self, user: &User, path: &Path) -> Result<Option<Output>, Error> {
        let key = self.master.issue(user)?;
        if path.metadata().is_ok_and(|status| status.is_file() && status.len() > 0) {
            let old = files::read(path, key.as_bytes().len());
            return match old.is_ok_and(|old| old.ct_eq(key.as_bytes()).into()) {
                true => Ok(None),
                false => Err(Error::usage(format_args!(
                    "{path:?} exists, and is not the key of user {user}; name another"
                ))),
            };
        }
        let mut output = Output::private(path)?;
        output.write_all(key.as_bytes()).map_err(Error::writing)?;
        Ok(Some(output))
    }
}

/// A pipe or a device has no length to refuse it by, so it gets a lower limit.
fn limit_for(path: &Path) -> usize {
    if path.is_file() { MAX_KEY_LEN } else { 100 << 20 }
}
