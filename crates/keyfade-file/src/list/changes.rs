//! What must change to bring a register in line with today's list of everyone who belongs.

use keyfade_identity::Identity;

use super::List;
use super::rows::SEPARATORS;
use crate::error::{Error, Remedy};

/// Without a limit of the caller's, at most one in this many members may leave at once.
const LEAVER_SHARE: usize = 10;

/// Where someone stands in a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Membership {
    /// It has what it needs.
    Active,
    /// It is a member, but still needs an invitation or a key.
    Waiting,
    /// It was revoked only because it was missing from an earlier list.
    Left,
    /// It was revoked by name, which no list undoes.
    Revoked,
}

/// The differences between a list and a register. Each part is in order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Changes {
    /// Listed, and new or [waiting](Membership::Waiting).
    pub joiners: Vec<Identity>,
    /// Listed again, after they had [left](Membership::Left).
    pub returners: Vec<Identity>,
    /// Members who are not listed.
    pub leavers: Vec<Identity>,
    /// Listed, but [revoked](Membership::Revoked). They stay so.
    pub barred: Vec<Identity>,
    /// How many members there are before the changes.
    pub members: usize,
}

impl List {
    /// Compares the list with everyone that a register knows.
    ///
    /// A list of nobody is an error, and so is one that plainly ends in the middle of a member's row.
    pub fn changes(
        &self,
        register: impl IntoIterator<Item = (Identity, Membership)>,
    ) -> Result<Changes, Error> {
        let (listed, mut changes) = (self.identities()?, Changes::default());
        let mut is_new = vec![true; listed.len()];
        let mut next = 0;
        for (identity, membership) in register {
            // A register comes mostly in order, so the next name is usually the one.
            let place = if listed.get(next) == Some(&identity) {
                Ok(next)
            } else {
                listed.binary_search(&identity)
            };
            next = place.map_or_else(|at| at, |at| at + 1);
            let is_listed = place.map(|at| is_new[at] = false).is_ok();
            let is_member = matches!(membership, Membership::Active | Membership::Waiting);
            changes.members += usize::from(is_member);
            match (is_listed, membership) {
                (false, _) if is_member => changes.leavers.push(identity),
                (true, Membership::Waiting) => changes.joiners.push(identity),
                (true, Membership::Left) => changes.returners.push(identity),
                (true, Membership::Revoked) => changes.barred.push(identity),
                _ => {}
            }
        }
        let new = listed.into_iter().zip(is_new).filter(|(_, is_new)| *is_new);
        changes.joiners.extend(new.map(|(identity, _)| identity));
        let Changes { joiners, returners, leavers, barred, .. } = &mut changes;
        [joiners, returners, leavers, barred].into_iter().for_each(|part| part.sort());
        self.refuse_cut_row(&changes).map(|()| changes)
    }

    /// A last row that is cut short would revoke its member, and might invite a part of its name.
    fn refuse_cut_row(&self, changes: &Changes) -> Result<(), Error> {
        let mut rows = self
            .text
            .lines()
            .rev()
            .map(|row| Vec::from_iter(row.split(SEPARATORS.map(char::from))));
        let (Some(cells), true) = (rows.next(), self.ends_abruptly) else { return Ok(()) };
        let names = Vec::from_iter(
            cells.iter().map(|cell| cell.trim_matches('"').parse::<Identity>().ok()),
        );
        let last = names.last().cloned().flatten();
        let starts = |whole: &str| {
            last.as_ref().is_none_or(|it| whole.starts_with(it.as_str()) && whole != it.as_str())
        };
        let is_short = rows.next().is_some_and(|above| above.len() > cells.len())
            || self.conditions.iter().any(|(_, value)| starts(&value.to_lowercase()));
        let is_joiner = last.as_ref().is_some_and(|it| changes.joiners.contains(it));
        let is_cut = |leaver: &&Identity| {
            (is_joiner && starts(leaver.as_str()))
                || (is_short && names.iter().flatten().any(|it| it == *leaver))
        };
        match changes.leavers.iter().find(is_cut) {
            Some(member) => Err(Error::damaged(format_args!(
                "{:?} looks cut off in its last line, that of {member:?}; export it again, or if it is \
                 whole, end that line",
                self.path
            ))),
            None => Ok(()),
        }
    }
}

impl Changes {
    /// Whether the register is in line already.
    pub fn is_empty(&self) -> bool {
        self.joiners.is_empty() && self.returners.is_empty() && self.leavers.is_empty()
    }

    /// Refuses more leavers than `limit`, since that is what a cut-off list looks like. Without one, the
    /// limit is a tenth of the members, rounded up, and never all of them.
    pub fn check_leavers(&self, limit: Option<usize>) -> Result<(), Error> {
        let (leavers, members) = (self.leavers.len(), self.members);
        let limit = limit.unwrap_or(members.div_ceil(LEAVER_SHARE).min(members.saturating_sub(1)));
        if leavers <= limit {
            return Ok(());
        }
        Err(Error::damaged(format_args!(
            "the list would revoke {leavers} of {members} members, which is past the limit of {limit}, \
             so it may be cut off; nothing has changed, and if it is whole, raise the limit"
        ))
        .with(Remedy::AllowLeavers))
    }
}
