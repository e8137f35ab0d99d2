use std::fmt;

use data_encoding::HEXLOWER;
use keyfade_core::DecodeError;
use keyfade_core::encoding::Reader;

use crate::columns::Element;
use crate::systems::{self, System};
use crate::{Audience, Error, Identity, Scheme, User, header, tables, user_key};

pub(crate) const PLBE_REACHES_ALL: &str =
    "plbe always reaches every user; to leave some out, make a group with augbe";

/// A scheme and its capacity. They fix every size, and cannot change once a group exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameters {
    scheme: Scheme,
    capacity: u32,
    /// Users to a block in `zhandry`, and otherwise 0.
    block_len: u32,
}

/// The fingerprint of a group's public key.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct GroupId(pub(crate) [u8; 32]);

impl Parameters {
    /// The largest population of numbered users.
    pub const MAX_USERS: u32 = 1_000_000_000;
    /// The largest audience of named users.
    pub const MAX_RECIPIENTS: u32 = 10_000_000;
    pub(crate) const LEN: usize = 9;

    /// `capacity` is the number of users or, if the scheme is identity-based, the largest audience.
    pub fn new(scheme: Scheme, capacity: u32) -> Result<Self, Error> {
        let parameters = Self { scheme, capacity, block_len: 0 };
        match scheme.is_identity_based() {
            true if !(1..=Self::MAX_RECIPIENTS).contains(&capacity) => {
                Err(Error::Parameter("a group of named users allows 1 to 10,000,000 recipients"))
            }
            false if !(1..=Self::MAX_USERS).contains(&capacity) => {
                Err(Error::Parameter("a group has 1 to 1,000,000,000 users"))
            }
            _ if scheme == Scheme::Zhandry => parameters.with_trade_off(0.5),
            _ => Ok(parameters),
        }
    }

    /// For `zhandry`: headers grow as N^a and keys as N^(1-a). The default `a` is one half.
    pub fn with_trade_off(self, a: f64) -> Result<Self, Error> {
        if self.scheme != Scheme::Zhandry || !(0.0..=1.0).contains(&a) {
            return Err(Error::Parameter("only zhandry has a trade-off, which runs from 0 to 1"));
        }
        // The margin keeps a whole power, such as 1000^(1/3), from falling just short.
        let blocks = (f64::from(self.capacity).powf(a) * (1.0 + 1e-12)) as u32;
        Ok(Self { block_len: self.capacity.div_ceil(blocks.max(1)), ..self })
    }

    /// The scheme.
    pub fn scheme(self) -> Scheme {
        self.scheme
    }

    /// The number of users or, if the scheme is identity-based, the largest audience.
    pub fn capacity(self) -> u32 {
        self.capacity
    }

    /// Every user, unless users have names.
    pub fn everybody(self) -> Option<Audience> {
        (!self.scheme.is_identity_based()).then(|| Audience::from(1..=self.capacity))
    }

    /// The exact length of the public key.
    pub fn public_key_len(self) -> u64 {
        tables::encoded_len(&self.system().public_columns())
    }

    /// The exact length of a numbered user's key. A name takes its own length in place of 5 bytes.
    pub fn user_key_len(self) -> u64 {
        user_key::encoded_len(&self.system().key_columns())
    }

    /// The length of a header for that many recipients, apart from the list of them. It is exact
    /// when they are spread evenly, and can only be less when they are not.
    pub fn header_len(self, recipients: u64) -> u64 {
        let system = self.system();
        let rows = self.capacity.div_ceil(system.row_len().unwrap_or(self.capacity));
        header::FRAME_LEN as u64 + system.body_len(recipients, recipients.min(rows.into()))
    }

    /// A bound on the length of any header, with its list of recipients.
    pub fn max_header_len(self) -> u64 {
        let capacity = u64::from(self.capacity);
        let list = match self.scheme.is_identity_based() {
            true => capacity * (1 + Identity::MAX_LEN as u64),
            false => capacity / 4 + (1 << 14),
        };
        self.header_len(capacity) + 4 + list
    }

    /// How many elements of G1, G2 and GT the public key has, and then a user's key.
    pub fn element_counts(self) -> [[u64; 3]; 2] {
        [self.system().public_columns(), self.system().key_columns()].map(|columns| {
            [Element::G1, Element::G2, Element::Gt].map(|element| {
                let of_kind = columns.iter().filter(|column| column.element == element);
                of_kind.map(|column| column.len as u64).sum()
            })
        })
    }

    /// How many users share a row or block of the header, if it has such parts.
    pub fn row_len(self) -> Option<u32> {
        self.system().row_len()
    }

    /// Refuses a user that the group cannot have.
    pub fn check_user(self, user: &User) -> Result<(), Error> {
        match (user, self.scheme.is_identity_based()) {
            (User::Name(_), true) => Ok(()),
            (User::Number(number), false) if (1..=self.capacity).contains(number) => Ok(()),
            (_, true) => Err(Error::Parameter("this group's users have names, not numbers")),
            (_, false) => Err(Error::UnknownUser(user.clone(), self.capacity)),
        }
    }

    /// Refuses an audience that the group cannot encrypt to.
    pub fn check_audience(self, audience: &Audience) -> Result<(), Error> {
        audience.extremes().try_for_each(|user| self.check_user(&user))?;
        match audience.len() {
            0 => Err(Error::EmptyAudience),
            len if len > self.capacity.into() => Err(Error::TooManyRecipients(self.capacity)),
            len if len < self.capacity.into() && !self.scheme.can_revoke() => {
                Err(Error::Parameter(PLBE_REACHES_ALL))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn system(self) -> Box<dyn System> {
        systems::new(self.scheme, self.capacity, self.block_len)
    }

    pub(crate) fn to_bytes(self) -> Vec<u8> {
        [&[self.scheme as u8][..], &self.capacity.to_be_bytes(), &self.block_len.to_be_bytes()]
            .concat()
    }

    pub(crate) fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let (code, capacity, block_len) = (reader.u8()?, reader.u32()?, reader.u32()?);
        let scheme = Scheme::ALL.iter().find(|&&scheme| scheme as u8 == code);
        let scheme = *scheme.ok_or(DecodeError::Invalid("scheme"))?;
        let block_lens = if scheme == Scheme::Zhandry { 1..=capacity } else { 0..=0 };
        match Self::new(scheme, capacity) {
            Ok(parameters) if block_lens.contains(&block_len) => {
                Ok(Self { block_len, ..parameters })
            }
            _ => Err(DecodeError::Invalid("capacity")),
        }
    }
}

impl GroupId {
    /// The whole fingerprint.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    pub(crate) fn must_be(self, expected: Self) -> Result<(), Error> {
        if self == expected { Ok(()) } else { Err(Error::WrongGroup { found: self, expected }) }
    }
}

/// The first 128 bits, in hexadecimal.
impl fmt::Display for GroupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&HEXLOWER.encode(&self.0[..16]))
    }
}

impl fmt::Debug for GroupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GroupId({self})")
    }
}
