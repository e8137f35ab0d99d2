//! Identity-based encryption under an authority. Times are seconds since 1970.

use std::time::{Duration, SystemTime};

use keyfade_identity::{Authority, AuthoritySecret, DecodeError, PeriodKey, Periods};

use crate::handles::Object;
use crate::{Encapsulation, Error, Exported, Result, SharedSecret, entropy, exported};

#[derive(Debug)]
pub struct MasterKey(AuthoritySecret);

#[derive(Debug)]
pub struct PublicKey(Authority);

#[derive(Debug)]
pub struct UserKey(PeriodKey);

impl MasterKey {
    /// A period of 0 never ends.
    pub fn generate(scheme: &str, period: u64) -> Result<Self> {
        let periods = match period {
            0 => Periods::ENDLESS,
            seconds => Periods::every(Duration::from_secs(seconds))?,
        };
        Ok(Self(AuthoritySecret::generate(scheme.parse()?, periods, entropy()?)))
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(Self(AuthoritySecret::from_bytes(bytes)?))
    }

    pub fn export(&self) -> Exported {
        exported(self.0.to_bytes())
    }

    pub fn public_key(&self) -> PublicKey {
        PublicKey(self.0.authority().clone())
    }

    pub fn issue(&self, identity: &str, time: u64) -> Result<UserKey> {
        let address = self.0.authority().address(&identity.parse()?, moment(time)?);
        Ok(UserKey(self.0.issue(&address)?))
    }
}

impl PublicKey {
    /// Also takes the text of an `authority.pub`.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(Self(match Authority::from_bytes(bytes) {
            Err(DecodeError::WrongKind) => Authority::from_text(bytes),
            binary => binary,
        }?))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.as_bytes().to_vec()
    }

    pub fn encapsulate(&self, identity: &str, time: u64) -> Result<Encapsulation> {
        let time = moment(time)?;
        self.0.check_unexpired(SystemTime::now())?;
        Ok(self.0.recipient(&identity.parse()?, time).encapsulate(time, entropy()?))
    }
}

impl UserKey {
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(Self(PeriodKey::from_bytes(bytes)?))
    }

    pub fn export(&self) -> Exported {
        exported(self.0.to_bytes())
    }

    pub fn decapsulate(&self, ciphertext: &[u8]) -> Result<SharedSecret> {
        Ok(self.0.decapsulate(ciphertext)?)
    }
}

fn moment(seconds: u64) -> Result<SystemTime> {
    (SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds)))
        .ok_or_else(|| Error::usage(format_args!("{seconds} seconds from 1970 is not a time")))
}

impl Object for MasterKey {
    const NAME: &str = "identity master key";
}

impl Object for PublicKey {
    const NAME: &str = "identity public key";
}

impl Object for UserKey {
    const NAME: &str = "identity user key";
}
