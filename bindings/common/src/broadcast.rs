//! Broadcast encryption, with the public key in memory.

use std::io;
use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock, PoisonError, RwLock, RwLockWriteGuard};

use keyfade_broadcast::{self as broadcast, Parameters, Source, User};

use crate::handles::Object;
use crate::{Encapsulation, Error, Exported, Result, SharedSecret, entropy, exported, narrow};

#[derive(Debug)]
pub struct MasterKey {
    key: broadcast::MasterKey,
    /// Kept, since deriving it again costs as much as making the group.
    public: OnceLock<PublicKey>,
}

#[derive(Clone, Debug)]
pub struct PublicKey {
    key: broadcast::PublicKey,
    encoding: Encoding,
}

#[derive(Debug)]
pub struct UserKey(broadcast::UserKey);

#[derive(Debug, Default)]
pub struct Audience(RwLock<Users>);

#[derive(Debug, Default)]
struct Users {
    present: broadcast::Audience,
    /// Includes those who were taken out again, since removing one of them twice is no mistake.
    ever_added: broadcast::Audience,
}

#[derive(Clone, Debug)]
struct Encoding(Arc<Vec<u8>>);

impl MasterKey {
    pub fn generate(scheme: &str, capacity: u64) -> Result<Self> {
        let parameters = Parameters::new(scheme.parse()?, narrow(capacity, "a group's capacity")?)?;
        let mut encoding = room_for_public_key(parameters)?;
        let key = broadcast::MasterKey::generate(parameters, entropy()?, &mut encoding)?;
        Ok(Self { key, public: PublicKey::open(encoding)?.into() })
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(Self { key: broadcast::MasterKey::from_bytes(bytes)?, public: OnceLock::new() })
    }

    pub fn export(&self) -> Exported {
        exported(self.key.to_bytes())
    }

    pub fn public_key(&self) -> Result<PublicKey> {
        if let Some(public) = self.public.get() {
            return Ok(public.clone());
        }
        let mut encoding = room_for_public_key(self.key.parameters())?;
        self.key.write_public_key(&mut encoding)?;
        let public = PublicKey::open(encoding)?;
        Ok(self.public.get_or_init(|| public).clone())
    }

    pub fn issue(&self, user: u64) -> Result<UserKey> {
        Ok(UserKey(self.key.issue(&User::Number(narrow(user, "a user's number")?))?))
    }

    pub fn issue_name(&self, name: &str) -> Result<UserKey> {
        Ok(UserKey(self.key.issue(&User::Name(name.parse()?))?))
    }
}

impl PublicKey {
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::open(bytes.to_vec())
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.encoding.0.to_vec()
    }

    pub fn encapsulate(&self, audience: &Audience) -> Result<Encapsulation> {
        let audience = audience.0.read().unwrap_or_else(PoisonError::into_inner);
        Ok(self.key.encapsulate(&audience.present, entropy()?)?)
    }

    fn open(encoding: Vec<u8>) -> Result<Self> {
        let encoding = Encoding(Arc::new(encoding));
        Ok(Self { key: broadcast::PublicKey::open(encoding.clone())?, encoding })
    }
}

impl UserKey {
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(Self(broadcast::UserKey::from_bytes(bytes)?))
    }

    pub fn export(&self) -> Exported {
        exported(self.0.as_bytes())
    }

    pub fn decapsulate(&self, public: &PublicKey, ciphertext: &[u8]) -> Result<SharedSecret> {
        Ok(self.0.decapsulate(&public.key, ciphertext)?)
    }
}

impl Audience {
    pub fn add(&self, first: u64, last: u64) -> Result<()> {
        let (numbers, mut users) = (run(first, last)?, self.edit());
        users.ever_added.insert_range(numbers.clone());
        users.present.insert_range(numbers);
        Ok(())
    }

    pub fn add_name(&self, name: &str) -> Result<()> {
        let (user, mut users) = (User::Name(name.parse()?), self.edit());
        users.ever_added.insert(user.clone());
        users.present.insert(user);
        Ok(())
    }

    /// Fails if none of them was ever added, since a mistyped number would leave its user in.
    pub fn remove(&self, first: u64, last: u64) -> Result<()> {
        let (numbers, mut users) = (run(first, last)?, self.edit());
        if !users.ever_added.contains_any(numbers.clone()) {
            return Err(never_added(format_args!("no user from {first} to {last}")));
        }
        users.present.remove_all(&numbers.into());
        Ok(())
    }

    /// Fails if it was never added, since a mistyped name would leave its user in.
    pub fn remove_name(&self, name: &str) -> Result<()> {
        let (user, mut users) = (User::Name(name.parse()?), self.edit());
        if !users.ever_added.contains(&user) {
            return Err(never_added(format_args!("nobody named {name:?}")));
        }
        users.present.remove(&user);
        Ok(())
    }

    fn edit(&self) -> RwLockWriteGuard<'_, Users> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Source for Encoding {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.0.read_at(offset, buffer)
    }
}

fn never_added(nobody: std::fmt::Arguments<'_>) -> Error {
    Error::usage(format_args!(
        "{nobody} was added to the audience, so nobody is taken out; correct that, or if it is \
         expected, add the user first"
    ))
}

fn run(first: u64, last: u64) -> Result<RangeInclusive<u32>> {
    if first > last {
        return Err(Error::usage(format_args!(
            "the first user, {first}, is after the last, {last}"
        )));
    }
    Ok(narrow(first, "a user's number")?..=narrow(last, "a user's number")?)
}

/// A failed allocation would otherwise end the caller's process.
fn room_for_public_key(parameters: Parameters) -> Result<Vec<u8>> {
    let (len, mut room) = (parameters.public_key_len(), Vec::new());
    room.try_reserve_exact(len.try_into().unwrap_or(usize::MAX)).map_err(|_| {
        Error::other(format_args!(
            "the public key needs {len} bytes of memory; choose a smaller group or another scheme"
        ))
    })?;
    Ok(room)
}

impl Object for MasterKey {
    const NAME: &str = "broadcast master key";
}

impl Object for PublicKey {
    const NAME: &str = "broadcast public key";
}

impl Object for UserKey {
    const NAME: &str = "broadcast user key";
}

impl Object for Audience {
    const NAME: &str = "audience";
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn taking_out_somebody_who_was_never_added_is_an_error() {
        let audience = Audience::default();
        audience.add(1, 9).and_then(|()| audience.add_name("bo@x.org")).unwrap();
        assert!(audience.remove(13, 13).is_err() && audience.remove_name("bo@x.ogr").is_err());
        for _ in 0..2 {
            audience.remove(9, 20).and_then(|()| audience.remove_name("Bo@x.org")).unwrap();
        }
        assert_eq!(audience.edit().present, (1..=8).into());
    }
}
