//! Bringing a group in line with today's list of its users.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use keyfade_broadcast::{Audience, Identity, User};
use keyfade_identity::Edition;
use keyfade_vault::files;

use super::directory::GroupDirectory;
use super::members::is_numeric;
use super::register::{Register, Roster};
use crate::error::Error;
use crate::key_file_name::key_file_name;
use crate::list::{Changes, List, Membership};

impl GroupDirectory {
    /// Compares a list of everyone who should be a user with the register. It changes nothing.
    ///
    /// In a numbered group the list has addresses, or any other names that are not numbers, and users
    /// who were issued a key by number alone are left as they are.
    pub fn changes(&self, list: &List) -> Result<Changes, Error> {
        self.check_newest()?;
        let Register { issued, revoked, left, roster, .. } = &self.register;
        let membership = |user: &User| match (revoked.contains(user), left.contains(user)) {
            (true, true) => Membership::Left,
            (true, false) => Membership::Revoked,
            _ if issued.contains(user) => Membership::Active,
            _ => Membership::Waiting,
        };
        let named = issued
            .names()
            .chain(revoked.names().filter(|it| !issued.contains(&User::Name((*it).clone()))));
        let named = named.map(|name| (name.clone(), User::Name(name.clone())));
        let numbered =
            roster.entries().iter().map(|(it, number)| (it.clone(), User::Number(*number)));
        let unaccounted = self.unaccounted();
        let lost =
            unaccounted.iter().filter_map(|user| Some((user.to_string().parse().ok()?, user)));
        let changes = list
            .changes(named.chain(numbered).chain(lost).map(|(it, user)| (it, membership(&user))))?;

        if !changes.leavers.is_empty() {
            self.check_can_revoke()?;
        }
        self.with_numbers_for(&changes.joiners).map(|_| changes)
    }

    /// Makes the [`Self::changes`] in one transaction, and writes each joiner's key in `directory`.
    /// `done` is called after each key. A `group.pub` that can expire is renewed.
    ///
    /// After an interruption, the changes that are then found finish the job.
    pub fn sync(
        &mut self,
        changes: &Changes,
        directory: impl AsRef<Path>,
        now: SystemTime,
        done: impl Fn() + Sync,
    ) -> Result<(), Error> {
        let (directory, mut next) = (directory.as_ref(), self.with_numbers_for(&changes.joiners)?);
        let [joiners, returners, leavers] =
            [&changes.joiners, &changes.returners, &changes.leavers].map(|names| {
                Audience::from_iter(names.iter().filter_map(|it| self.user(&next, it)))
            });
        if !leavers.is_empty() {
            self.check_can_revoke()?;
        }
        // The changes may be from before a revocation by name.
        let returners = Audience::from_iter(returners.iter().filter(|it| next.left.contains(it)));
        let leavers = Audience::from_iter(leavers.iter().filter(|it| !next.revoked.contains(it)));
        for set in [&mut next.revoked, &mut next.left] {
            set.remove_all(&returners);
            set.insert_all(&leavers);
        }
        let expires = next.edition.is_some_and(|edition| edition.expires().is_some());
        if expires || !joiners.is_empty() || next.revoked != self.register.revoked {
            next.edition = Some(Edition::after(next.edition, now));
        }
        if joiners.is_empty() {
            return self.commit(next);
        }
        self.check_issue(&joiners, directory)?;
        for name in &changes.joiners {
            let path = directory.join(key_file_name(name));
            if let Some(user) = self.user(&next, name).filter(|_| path.exists()) {
                self.draft_key(&user, &path)
                    .map_err(|error| error.and("nothing has changed, so use a new directory"))?;
            }
        }
        files::create_private_dir(directory)?;
        self.commit(next)?;
        // A joiner counts as one until its key is safe, so that the next run writes any that is missing.
        let mut issue = || {
            self.write_keys(&joiners, directory, &done)?;
            files::sync_all_in(directory)?;
            self.record_issue(&joiners)
        };
        issue()
            .map_err(|error| error.and("the leavers are revoked, and another run writes the keys"))
    }

    /// Numbers that were given to addresses which a restored register lacks. Nobody could ever revoke
    /// their keys by address, so they count as leavers, and their owners as joiners.
    fn unaccounted(&self) -> Audience {
        let Register { issued, revoked, roster, last_given, .. } = &self.register;
        let mut numbers = Audience::from(1..=*last_given);
        [issued, revoked].into_iter().for_each(|known| numbers.remove_all(known));
        let has_address =
            |user: &User| matches!(*user, User::Number(it) if roster.first_among(it, it).is_some());
        numbers.iter().filter(|user| !has_address(user)).collect()
    }

    /// The register, with a number that was never used for each of `joiners` who needs one.
    fn with_numbers_for(&self, joiners: &[Identity]) -> Result<Register, Error> {
        let (mut next, parameters) = (self.register.clone(), self.master.parameters());
        let new = Vec::from_iter(joiners.iter().filter(|it| next.roster.number_of(it).is_none()));
        if parameters.scheme().is_identity_based() {
            return Ok(next);
        }
        if let Some(number) = joiners.iter().find(|name| is_numeric(name.as_str())) {
            return Err(Error::usage(format_args!(
                "{number:?} could be taken for a user's number, and those are given out here; list \
                 addresses, or other names that are not numbers"
            )));
        }
        let is_free = |&number: &u32| {
            [&next.issued, &next.revoked].iter().all(|set| !set.contains(&User::Number(number)))
        };
        let free = (next.last_given + 1..=parameters.capacity()).filter(is_free);
        let numbers = Vec::from_iter(free.take(new.len()));
        if numbers.len() < new.len() {
            return Err(Error::damaged(format_args!(
                "{} joiners need a number, and the group has {} left of its {}, since none is ever \
                 used twice; nothing has changed, so make a larger group",
                new.len(),
                numbers.len(),
                parameters.capacity()
            )));
        }
        if let Some(&last) = numbers.last() {
            let entries = next.roster.entries().iter().cloned();
            let entries = entries.chain(new.into_iter().cloned().zip(numbers)).collect();
            (next.roster, next.last_given) = (Arc::new(Roster::new(entries)), last);
        }
        Ok(next)
    }

    fn user(&self, register: &Register, name: &Identity) -> Option<User> {
        if self.master.parameters().scheme().is_identity_based() {
            return Some(User::Name(name.clone()));
        }
        register.roster.number_of(name).or(name.as_str().parse().ok()).map(User::Number)
    }
}
