use std::collections::BTreeSet;
use std::fmt;
use std::ops::{Range, RangeInclusive};

use keyfade_core::DecodeError;
use keyfade_core::encoding::{Reader, put_sized, read_whole};
use keyfade_identity::Identity;
use roaring::RoaringBitmap;

/// A member of a group.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum User {
    /// In most schemes: a number from 1 to the group's capacity.
    Number(u32),
    /// In identity-based schemes: any name.
    Name(Identity),
}

/// A set of users. Runs of numbers take almost no space.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Audience {
    pub(crate) numbers: RoaringBitmap,
    pub(crate) names: BTreeSet<Identity>,
}

impl User {
    /// A number follows a zero byte, which no name has.
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        match self {
            Self::Number(number) => [&[0][..], &number.to_be_bytes()].concat(),
            Self::Name(name) => name.as_str().into(),
        }
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        match bytes {
            [0, number @ ..] => read_whole(number, Reader::u32).map(Self::Number),
            name => Identity::from_bytes(name).map(Self::Name),
        }
    }
}

impl Audience {
    /// Adds a user, and returns whether it was new.
    pub fn insert(&mut self, user: User) -> bool {
        match user {
            User::Number(number) => self.numbers.insert(number),
            User::Name(name) => self.names.insert(name),
        }
    }

    /// Adds a run of numbered users.
    pub fn insert_range(&mut self, numbers: RangeInclusive<u32>) {
        self.numbers.insert_range(numbers);
    }

    /// Adds all of `others`.
    pub fn insert_all(&mut self, others: &Self) {
        self.numbers |= &others.numbers;
        self.names.extend(others.names.iter().cloned());
    }

    /// Takes a user out, and returns whether it was there.
    pub fn remove(&mut self, user: &User) -> bool {
        match user {
            User::Number(number) => self.numbers.remove(*number),
            User::Name(name) => self.names.remove(name),
        }
    }

    /// Takes all of `others` out.
    pub fn remove_all(&mut self, others: &Self) {
        self.numbers -= &others.numbers;
        self.names.retain(|name| !others.names.contains(name));
    }

    /// Whether it has this user.
    pub fn contains(&self, user: &User) -> bool {
        match user {
            User::Number(number) => self.numbers.contains(*number),
            User::Name(name) => self.names.contains(name),
        }
    }

    /// Whether it has any user of a run of numbers.
    pub fn contains_any(&self, numbers: RangeInclusive<u32>) -> bool {
        !numbers.is_empty() && self.numbers.range(numbers).next().is_some()
    }

    /// How many users it has.
    pub fn len(&self) -> u64 {
        self.numbers.len() + self.names.len() as u64
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Its users, in order.
    pub fn iter(&self) -> impl Iterator<Item = User> + Send + '_ {
        self.numbers.iter().map(User::Number).chain(self.names.iter().cloned().map(User::Name))
    }

    /// Its numbered users, as runs in order.
    pub fn ranges(&self) -> impl Iterator<Item = RangeInclusive<u32>> + '_ {
        let mut numbers = self.numbers.iter();
        std::iter::from_fn(move || numbers.next_range())
    }

    /// Its named users, in order.
    pub fn names(&self) -> impl Iterator<Item = &Identity> {
        self.names.iter()
    }

    /// Encodes the set, without a header.
    pub fn to_bytes(&self) -> Vec<u8> {
        let (mut numbers, mut bitmap, mut bytes) = (self.numbers.clone(), Vec::new(), Vec::new());
        if !numbers.is_empty() {
            numbers.optimize();
            numbers.serialize_into(&mut bitmap).expect("a Vec takes every write");
        }
        put_sized(&mut bytes, &bitmap);
        for name in self.names.iter().map(Identity::as_str) {
            bytes.push(name.len() as u8);
            bytes.extend(name.as_bytes());
        }
        bytes
    }

    /// Decodes [`Self::to_bytes`]. A set has several valid encodings, so hash or sign the bytes that
    /// were received, and not a new encoding.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        const INVALID: DecodeError = DecodeError::Invalid("set of users");
        let (mut reader, mut audience) = (Reader::new(bytes), Self::default());
        let mut bitmap = reader.sized()?;
        if !bitmap.is_empty() {
            audience.numbers = RoaringBitmap::deserialize_from(&mut bitmap).map_err(|_| INVALID)?;
            Reader::new(bitmap).finish()?;
        }
        let mut names = Vec::new();
        while !reader.is_finished() {
            let len = reader.u8()?;
            let name = Identity::from_bytes(reader.take(len.into())?)?;
            if names.last().is_some_and(|last| *last >= name) {
                return Err(INVALID);
            }
            names.push(name);
        }
        Ok(Self { names: names.into_iter().collect(), ..audience })
    }

    /// Users that are all in a group only if the whole set is.
    pub(crate) fn extremes(&self) -> impl Iterator<Item = User> {
        let numbers = [self.numbers.min(), self.numbers.max()].into_iter().flatten();
        numbers.map(User::Number).chain(self.names.first().cloned().map(User::Name))
    }

    /// The rows that have a member, when users 1 to `row_len` make row 0.
    pub(crate) fn rows(&self, row_len: u32) -> impl Iterator<Item = u32> + '_ {
        let row_from = move |first| Some((self.numbers.range(first..).next()? - 1) / row_len);
        std::iter::successors(row_from(1), move |&row| row_from(row_span(row, row_len).end))
    }
}

/// The users of a row. The last row's may run past the group's capacity.
pub(crate) fn row_span(row: u32, row_len: u32) -> Range<u32> {
    row * row_len + 1..(row + 1) * row_len + 1
}

impl From<RangeInclusive<u32>> for Audience {
    fn from(numbers: RangeInclusive<u32>) -> Self {
        let mut audience = Self::default();
        audience.insert_range(numbers);
        audience
    }
}

impl FromIterator<User> for Audience {
    fn from_iter<I: IntoIterator<Item = User>>(users: I) -> Self {
        let mut audience = Self::default();
        for user in users {
            audience.insert(user);
        }
        audience
    }
}

impl fmt::Display for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}

impl fmt::Debug for Audience {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Audience({} users)", self.len())
    }
}
