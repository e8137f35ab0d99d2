//! A group's `register`: who has a key, who is revoked, and which address has which number.

use std::path::Path;
use std::sync::Arc;

use keyfade_broadcast::{Audience, DecodeError, GroupId, Identity};
use keyfade_core::encoding::{Kind, Reader, read_whole};
use keyfade_identity::Edition;
use keyfade_vault::files;

use super::records;
use crate::error::Error;

pub(super) const FILE_NAME: &str = "register";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Register {
    pub(super) issued: Audience,
    pub(super) revoked: Audience,
    /// Those of the revoked who were only missing from a list.
    pub(super) left: Audience,
    /// That of the `group.pub` with these revocations, unless an earlier release wrote it.
    pub(super) edition: Option<Edition>,
    /// No address is ever given this number, or a lower one, again.
    pub(super) last_given: u32,
    pub(super) roster: Arc<Roster>,
}

/// The users of a numbered group who are known by an address. An entry is never changed or removed,
/// since a number's key is always the same.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Roster {
    /// In the order of the addresses.
    entries: Vec<(Identity, u32)>,
    /// Each number and its entry's place, in the order of the numbers.
    places: Vec<(u32, u32)>,
}

impl Register {
    pub(super) fn read(directory: &Path, group: GroupId) -> Result<Self, keyfade_vault::Error> {
        let path = directory.join(FILE_NAME);
        let bytes = files::read(&path, records::MAX_LEN)?;
        Self::decode(&bytes, group).map_err(|error| keyfade_vault::Error::Damaged(path, error))
    }

    pub(super) fn write(&self, directory: &Path, group: GroupId) -> Result<(), Error> {
        let [issued, revoked, left] =
            [&self.issued, &self.revoked, &self.left].map(Audience::to_bytes);
        let edition = self.edition.map(|edition| edition.to_bytes()).unwrap_or_default();
        let (last_given, roster) = (self.last_given.to_be_bytes(), self.roster.to_bytes());
        let fields = [&issued[..], &revoked, &left, &edition, &last_given, &roster];
        let bytes = records::encode(Kind::GroupRegister, group, &fields);
        if bytes.len() > records::MAX_LEN {
            return Err(Error::damaged("the register would pass the limit of 256 MiB"));
        }
        Ok(files::replace(&directory.join(FILE_NAME), &bytes)?)
    }

    fn decode(bytes: &[u8], group: GroupId) -> Result<Self, DecodeError> {
        let ([issued, revoked], later) = records::decode(Kind::GroupRegister, group, bytes)?;
        let (issued, revoked) = (Audience::from_bytes(issued)?, Audience::from_bytes(revoked)?);
        let Some([left, edition, last_given, roster]) = later else {
            return Ok(Self { issued, revoked, ..Self::default() });
        };
        Ok(Self {
            issued,
            revoked,
            left: Audience::from_bytes(left)?,
            edition: (!edition.is_empty()).then(|| Edition::from_bytes(edition)).transpose()?,
            last_given: read_whole(last_given, Reader::u32)?,
            roster: Arc::new(Roster::from_bytes(roster)?),
        })
    }
}

impl Roster {
    pub(super) fn new(mut entries: Vec<(Identity, u32)>) -> Self {
        entries.sort();
        let mut places = Vec::from_iter(entries.iter().map(|&(_, number)| number).zip(0..));
        places.sort_unstable();
        Self { entries, places }
    }

    pub(super) fn entries(&self) -> &[(Identity, u32)] {
        &self.entries
    }

    pub(super) fn number_of(&self, address: &Identity) -> Option<u32> {
        let place = self.entries.binary_search_by(|(other, _)| other.cmp(address));
        place.ok().map(|place| self.entries[place].1)
    }

    /// The entry with the lowest number from `first` to `last`.
    pub(super) fn first_among(&self, first: u32, last: u32) -> Option<&(Identity, u32)> {
        let start = self.places.partition_point(|&(number, _)| number < first);
        let found = self.places.get(start).filter(|&&(number, _)| number <= last);
        found.map(|&(_, place)| &self.entries[place as usize])
    }

    fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (address, number) in &self.entries {
            bytes.extend(number.to_be_bytes());
            bytes.push(address.as_str().len() as u8);
            bytes.extend(address.as_str().as_bytes());
        }
        bytes
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        let (mut reader, mut entries) = (Reader::new(bytes), Vec::new());
        while !reader.is_finished() {
            let (number, len) = (reader.u32()?, reader.u8()?);
            entries.push((Identity::from_bytes(reader.take(len.into())?)?, number));
        }
        Ok(Self::new(entries))
    }
}
