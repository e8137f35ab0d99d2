//! A group's users from lists, and as people write them: a number, a range such as `10-500`, or an
//! identity, which in a numbered group is an address on its roster.

use std::fmt;
use std::ops::RangeInclusive;
use std::path::Path;

use keyfade_broadcast::{Audience, Identity, Parameters, User};

use super::directory::GroupDirectory;
use super::public_file::Group;
use super::register::Roster;
use crate::error::{Error, Remedy};
use crate::list::kind::{Kind, Purpose};
use crate::list::removals::Removals;
use crate::list::{List, entry};

/// In a group of named users, each number of a range becomes a name.
const MAX_RANGE_OF_NAMES: u32 = 1_000_000;

/// The users that one entry stands for.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Users {
    /// From the first number to the last.
    Numbers(u32, u32),
    /// The same, in a group of named users.
    NumericNames(u32, u32),
    Name(Identity),
}

/// What decides the meaning of an entry.
struct Reading<'a> {
    parameters: Parameters,
    roster: &'a Roster,
}

impl Group {
    /// The users of a members file, or else everybody, without the revoked and those in `except`.
    ///
    /// This is [`Self::audience_from`] for lists that need no options.
    pub fn audience(
        &self,
        members: Option<&Path>,
        except: &[impl AsRef<Path>],
    ) -> Result<Audience, Error> {
        let members = members.map(List::open).transpose()?;
        let except = except.iter().map(List::open).collect::<Result<Vec<_>, _>>()?;
        self.audience_from(members.as_ref(), &except)
    }

    /// The users of a list, or else everybody, without the revoked and those in `except`.
    ///
    /// An exception that is neither in some row of `members` nor revoked is probably mistyped, and would
    /// let its user in. It is an error, as is an empty list of them, unless [`List::allow_unknown`] is set.
    pub fn audience_from(
        &self,
        members: Option<&List>,
        except: &[List],
    ) -> Result<Audience, Error> {
        let (parameters, mut excluded) = (self.public.parameters(), self.revoked.clone());
        let exceptions = except.iter().map(|list| self.removals(list));
        let exceptions =
            exceptions.collect::<Result<Vec<_>, _>>().map_err(|error| match error.remedy() {
                Some(Remedy::NameColumn) => error.with(Remedy::NameExceptionsColumn),
                _ => error,
            })?;
        exceptions.iter().flat_map(Removals::entries).for_each(|users| users.add_to(&mut excluded));

        let (mut audience, unselected) = match members {
            Some(list) => self.members(list, &excluded)?,
            None => {
                let everybody = parameters.everybody().ok_or(
                    Error::usage(
                        "this group's users have names, so it cannot know everybody; list them",
                    )
                    .with(Remedy::ListMembers),
                )?;
                (everybody, Audience::default())
            }
        };
        let is_known = |users: &Users| {
            [&audience, &unselected, &self.revoked].iter().any(|set| users.meet(set))
        };
        for removals in &exceptions {
            removals.check(is_known, "is not among the members, so it leaves nobody out")?;
        }

        let listed = audience.len();
        audience.remove_all(&self.revoked);
        if members.is_some() && audience.len() < listed {
            tracing::info!(
                "leaving out {} of the members, who are revoked",
                listed - audience.len()
            );
        }
        audience.remove_all(&excluded);
        if audience.is_empty() {
            let problem = "the set is empty: everybody in it is revoked or excepted";
            return Err(Error::damaged(problem));
        }
        parameters.check_audience(&audience)?;
        Ok(audience)
    }

    /// The users in a file, as people type it or save it from a spreadsheet. They may be users to leave
    /// out, so a file of nobody is an error, and so is a first line that could be a mistyped user.
    pub fn read_users(&self, path: impl AsRef<Path>) -> Result<Audience, Error> {
        let list = List::open(path)?;
        let users = union(self.removals(&list)?.entries());
        if users.is_empty() { Err(list.lists_nobody()) } else { Ok(users) }
    }

    /// The users in a list of those to issue keys to. A list of nobody is an error.
    pub fn users_in(&self, list: &List) -> Result<Audience, Error> {
        let (reading, mut users) = (self.reading()?, Audience::default());
        list.read(reading.kind(), Purpose::Admit, |entry| match entry.is_selected {
            true => reading.listed(entry.text).map(|listed| listed.add_to(&mut users)),
            false => Ok(()),
        })?;
        if users.is_empty() { Err(list.lists_nobody()) } else { Ok(users) }
    }

    /// The users that one number, range or identity stands for. Quotes around it are no part of it.
    pub fn parse_users(&self, entry: &str) -> Result<Audience, Error> {
        let entry = entry::unquote(entry).map_err(Error::usage)?;
        entry::refuse_run_together(entry).map_err(Error::usage)?;
        Ok(union([&self.reading()?.single(entry).map_err(Error::usage)?]))
    }

    /// The users in the rows that the list selects, and those in its other rows. It stops as soon as
    /// those who are not `excluded` are too many for one file.
    fn members(&self, list: &List, excluded: &Audience) -> Result<(Audience, Audience), Error> {
        let (parameters, mut recipients) = (self.public.parameters(), 0);
        let (mut selected, mut others) = (Audience::default(), Audience::default());
        let reading = self.reading()?;
        list.read(reading.kind(), Purpose::Admit, |entry| {
            match reading.listed(entry.text) {
                users if !entry.is_selected => users.iter().for_each(|it| it.add_to(&mut others)),
                Ok(users @ Users::Numbers(..)) => users.add_to(&mut selected),
                users => {
                    let is_new =
                        |user: &User| selected.insert(user.clone()) && !excluded.contains(user);
                    recipients += users?.names().filter(is_new).count();
                }
            }
            match recipients > parameters.capacity() as usize {
                true => {
                    Err(keyfade_broadcast::Error::TooManyRecipients(parameters.capacity())
                        .to_string())
                }
                false => Ok(()),
            }
        })?;
        if selected.is_empty() { Err(list.lists_nobody()) } else { Ok((selected, others)) }
    }

    fn removals<'a>(&self, list: &'a List) -> Result<Removals<'a, Users>, Error> {
        let reading = self.reading()?;
        Removals::read(list, reading.kind(), |entry| match reading.listed(entry) {
            // Such an entry matches nobody, which the list may allow.
            Err(_) if reading.has_addresses() && !is_numeric(entry) => Users::parse_names(entry),
            users => users,
        })
    }

    fn reading(&self) -> Result<Reading<'_>, Error> {
        Ok(Reading { parameters: self.public.parameters(), roster: self.roster()? })
    }
}

impl Reading<'_> {
    fn kind(&self) -> Kind {
        let has_names = self.parameters.scheme().is_identity_based() || self.has_addresses();
        if has_names { Kind::Names } else { Kind::Numbers }
    }

    fn has_addresses(&self) -> bool {
        !self.roster.entries().is_empty()
    }

    fn single(&self, entry: &str) -> Result<Users, String> {
        if !self.has_addresses() || is_numeric(entry) {
            return Users::parse(self.parameters, entry);
        }
        let address = entry.parse::<Identity>().map_err(|error| error.to_string())?;
        let number = self.roster.number_of(&address);
        let unknown = || format!("{address:?} is not on the group's roster; sync the group first");
        number.map(|number| Users::Numbers(number, number)).ok_or_else(unknown)
    }

    /// A list's numbers are more likely its own, such as customer numbers, than those that were given
    /// out with the addresses.
    fn listed(&self, entry: &str) -> Result<Users, String> {
        let users = self.single(entry)?;
        if let Users::Numbers(first, last) = users
            && is_numeric(entry)
            && let Some((address, number)) = self.roster.first_among(first, last)
        {
            return Err(format!(
                "user {number} is {address:?}; list such users by their addresses"
            ));
        }
        Ok(users)
    }
}

impl GroupDirectory {
    /// The users in a list of those to revoke or take back.
    ///
    /// An entry none of whose users has been issued a key or revoked is probably mistyped. It is an
    /// error, as is an empty list, unless [`List::allow_unknown`] is set.
    pub fn known_users(&self, list: &List) -> Result<Audience, Error> {
        let removals = self.group.removals(list)?;
        let is_known = |users: &Users| users.meet(self.issued()) || users.meet(&self.group.revoked);
        removals.check(is_known, "has not been issued a key")?;
        let is_named = self.master.parameters().scheme().is_identity_based();
        Ok(union(removals.entries().filter(|it| is_named || matches!(it, Users::Numbers(..)))))
    }
}

impl Users {
    fn parse(parameters: Parameters, entry: &str) -> Result<Self, String> {
        if parameters.scheme().is_identity_based() {
            return Self::parse_names(entry);
        }
        let capacity = parameters.capacity();
        match numbers(entry) {
            None if entry.contains('@') => Err(format!(
                "{entry:?} is not a user's number; addresses need the register of a group that was \
                 synced, beside its public file"
            )),
            None => Err(format!("{entry:?} is not a user's number, or a range such as 10-500")),
            Some(numbers) if numbers.is_empty() => {
                Err(format!("the range {entry:?} runs backwards"))
            }
            Some(numbers) if *numbers.start() == 0 || *numbers.end() > capacity => Err(format!(
                "{entry:?} names an unknown user: the group's are numbered 1 to {capacity}"
            )),
            Some(numbers) => Ok(Self::Numbers(*numbers.start(), *numbers.end())),
        }
    }

    fn parse_names(entry: &str) -> Result<Self, String> {
        let is_plain =
            |&(first, last): &(u32, u32)| first <= last && entry == format!("{first}-{last}");
        match range(entry).map(RangeInclusive::into_inner).filter(is_plain) {
            Some((first, last)) if last - first >= MAX_RANGE_OF_NAMES => {
                Err(format!("the range {entry:?} has over a million names"))
            }
            Some((first, last)) => Ok(Self::NumericNames(first, last)),
            None => entry.parse().map(Self::Name).map_err(|error| error.to_string()),
        }
    }

    fn add_to(&self, audience: &mut Audience) {
        match *self {
            Self::Numbers(first, last) => audience.insert_range(first..=last),
            _ => self.names().for_each(|user| _ = audience.insert(user)),
        }
    }

    /// Whether any of them is in `audience`.
    fn meet(&self, audience: &Audience) -> bool {
        match *self {
            Self::Numbers(first, last) => audience.contains_any(first..=last),
            _ => self.names().any(|user| audience.contains(&user)),
        }
    }

    fn names(&self) -> impl Iterator<Item = User> + use<> {
        let (numbers, name) = match self {
            Self::Numbers(..) => (None, None),
            Self::NumericNames(first, last) => (Some(*first..=*last), None),
            Self::Name(name) => (None, Some(name.clone())),
        };
        let numeric = numbers.into_iter().flatten().flat_map(|number| number.to_string().parse());
        numeric.chain(name).map(User::Name)
    }
}

/// As an error message shows an entry.
impl fmt::Debug for Users {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Numbers(first, last) if first == last => write!(f, "user {first}"),
            Self::Numbers(first, last) | Self::NumericNames(first, last) => {
                write!(f, "the range {first}-{last}")
            }
            Self::Name(name) => name.fmt(f),
        }
    }
}

fn union<'a>(entries: impl IntoIterator<Item = &'a Users>) -> Audience {
    let mut audience = Audience::default();
    entries.into_iter().for_each(|users| users.add_to(&mut audience));
    audience
}

/// Whether a numbered group takes this entry for a number or a range.
pub(super) fn is_numeric(entry: &str) -> bool {
    numbers(entry).is_some()
}

fn numbers(entry: &str) -> Option<RangeInclusive<u32>> {
    // Spreadsheets export whole numbers as 17.0.
    let whole = entry
        .split_once('.')
        .filter(|(_, zeros)| ["0", "00"].contains(zeros))
        .map_or(entry, |(whole, _)| whole);
    number(whole).map(|one| one..=one).or_else(|| range(entry))
}

/// Word processors turn the hyphen into a dash.
fn range(text: &str) -> Option<RangeInclusive<u32>> {
    let (first, last) = text.split_once(['-', '\u{2013}', '\u{2014}'])?;
    Some(number(first.trim())?..=number(last.trim())?)
}

/// One too large to hold is no group's user either.
fn number(text: &str) -> Option<u32> {
    let is_number = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    is_number.then(|| text.parse().unwrap_or(u32::MAX))
}
