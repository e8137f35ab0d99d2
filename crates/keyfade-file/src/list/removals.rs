//! Lists of exceptions and revocations, where an entry that matches nobody leaves somebody in.

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};

use keyfade_identity::Identity;

use super::List;
use super::kind::{Kind, Purpose};
use crate::error::{Error, Remedy};

/// The most unknown entries that a message repeats.
const MAX_LISTED: usize = 10;

pub(crate) struct Removals<'a, T> {
    list: &'a List,
    /// Each entry, and the first line that has it.
    entries: BTreeMap<T, usize>,
    /// Titles and headings that would also be valid as entries.
    skipped: Vec<(usize, T)>,
}

impl List {
    /// The identities to revoke or take back, each once, in order. One for which `is_member` is false
    /// is an error, or is left out after [`Self::allow_unknown`].
    pub fn members(&self, is_member: impl Fn(&Identity) -> bool) -> Result<Vec<Identity>, Error> {
        let removals = Removals::read(self, Kind::Names, str::parse::<Identity>)?;
        removals.check(&is_member, "is not a member")?;
        Ok(removals.entries().filter(|identity| is_member(identity)).cloned().collect())
    }
}

impl<'a, T: Ord + Debug> Removals<'a, T> {
    pub(crate) fn read<E: Display>(
        list: &'a List,
        kind: Kind,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Self, Error> {
        let mut entries = BTreeMap::new();
        let skipped = list.read(kind, Purpose::Remove, |entry| {
            if entry.is_selected {
                entries.entry(parse(entry.text)?).or_insert(entry.line);
            }
            Ok::<_, E>(())
        })?;
        let valid = skipped.into_iter().filter_map(|(line, text)| Some((line, parse(&text).ok()?)));
        Ok(Self { list, entries, skipped: valid.collect() })
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = &T> {
        self.entries.keys()
    }

    /// Refuses an empty list and entries that match nobody, unless the list allows that. `complaint`
    /// follows such an entry in the message.
    pub(crate) fn check(&self, matches: impl Fn(&T) -> bool, complaint: &str) -> Result<(), Error> {
        let (list, path) = (self.list, &self.list.path);
        if let Some((line, entry)) = self.skipped.iter().find(|(_, entry)| matches(entry)) {
            let problem = format!(
                "{entry:?} could be a heading or the member of that name; delete a heading, or put \
                 the heading \"member\" above a member"
            );
            return Err(Error::at_line(*line, problem).in_file(path));
        }
        if self.entries.is_empty() && !list.allows_unknown {
            return Err(list.lists_nobody().with(Remedy::AllowUnknown));
        }
        let unknown = self.entries.iter().filter(|(entry, _)| !matches(entry));
        let mut unknown: Vec<_> = unknown.map(|(entry, line)| (line, entry)).collect();
        unknown.sort();
        let Some(((line, entry), others)) = unknown.split_first() else { return Ok(()) };
        let mut message = format!("{path:?}: line {line}: {entry:?} {complaint}");
        for (index, (line, entry)) in others.iter().take(MAX_LISTED).enumerate() {
            let joint = if index == 0 { "; likewise" } else { "," };
            message += &format!("{joint} {entry:?} (line {line})");
        }
        if others.len() > MAX_LISTED {
            message += &format!(" and {} more", others.len() - MAX_LISTED);
        }
        if !list.allows_unknown {
            return Err(Error::local(message).with(Remedy::AllowUnknown));
        }
        tracing::info!("{message}");
        Ok(())
    }
}
