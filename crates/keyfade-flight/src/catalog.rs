//! The keys that a server answers for: the current one, and those before it.

use keyfade_core::DecodeError;
use keyfade_core::encoding::{Kind, Reader, put_sized};
use keyfade_core::time::WallTime;
use keyfade_puncture::bfe::PublicKey;
use zeroize::Zeroizing;

use crate::ml_kem::KeyPairs;
use crate::schedule::Schedule;

/// At least this many retired keys are kept, and up to 255 while they take under `RETIRED_BYTES`.
const MIN_RETIRED: usize = 16;
const RETIRED_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Catalog {
    pub key: PublicKey,
    pub schedule: Schedule,
    pub lineage: Lineage,
    /// The current key's ML-KEM keys. They are the catalog's only secret.
    pub ml_kem: KeyPairs,
    /// How many flights an epoch was sized for. It is zero until a running keeper has said.
    pub rated_flights: u64,
}

/// What came before a key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lineage {
    /// How many epochs all earlier keys spent.
    pub epochs: u64,
    /// Earlier keys, newest first. Their flights can be cleared, since their secrets are gone.
    pub retired: Vec<(PublicKey, Schedule)>,
}

impl Catalog {
    /// The current key, and then the retired ones.
    pub fn keys(&self) -> impl Iterator<Item = (&PublicKey, Schedule)> {
        let retired = self.lineage.retired.iter().map(|(key, schedule)| (key, *schedule));
        [(&self.key, self.schedule)].into_iter().chain(retired)
    }

    /// The first step of the store key that an open or future epoch needs. `settled` is the first
    /// epoch whose slots may still be installed.
    pub fn first_needed_step(&self, now: WallTime, settled: u64) -> u64 {
        self.step_of(self.schedule.first_open(now).min(settled))
    }

    /// When the key has no more epochs to list or to open.
    pub fn ends(&self) -> WallTime {
        self.schedule.start_of(self.key.lifetime())
    }

    /// An epoch's position among the epochs of all keys, which is its step of the store key's ratchet.
    pub fn step_of(&self, epoch: u64) -> u64 {
        self.lineage.epochs.saturating_add(epoch)
    }

    /// The lineage of the key that replaces this one, once it has spent so many epochs.
    pub fn retire(self, spent: u64) -> Lineage {
        let epochs = self.step_of(spent);
        let keys = [(self.key, self.schedule)].into_iter().chain(self.lineage.retired);
        let mut bytes = 0;
        let kept = keys.take(u8::MAX.into()).enumerate().take_while(|(count, (key, _))| {
            bytes += key.to_bytes().len();
            *count < MIN_RETIRED || bytes < RETIRED_BYTES
        });
        Lineage { epochs, retired: kept.map(|(_, retired)| retired).collect() }
    }

    /// Whether a keeper published this after `other`.
    pub fn supersedes(&self, other: &Self) -> bool {
        let age = |it: &Self| (it.lineage.epochs, it.key.epochs().end, it.ml_kem.rotated_at());
        let retires_it = self.lineage.retired.iter().any(|(key, _)| key.id() == other.key.id());
        retires_it || age(self) > age(other)
    }

    /// `seal` encrypts the ML-KEM keys, which it gets after the public bytes that precede them.
    pub fn to_bytes(&self, seal: impl FnOnce(&[u8], &[u8]) -> Vec<u8>) -> Vec<u8> {
        let mut bytes = Kind::Catalog.header().to_vec();
        put_sized(&mut bytes, &self.key.to_bytes());
        self.schedule.write(&mut bytes);
        self.lineage.write(&mut bytes);
        bytes.extend(self.rated_flights.to_be_bytes());
        let sealed = seal(&bytes, &self.ml_kem.to_bytes());
        [bytes, sealed].concat()
    }

    /// `unseal` undoes the `seal` of [`Self::to_bytes`].
    pub fn from_bytes(
        bytes: &[u8],
        unseal: impl FnOnce(&[u8], &[u8]) -> Option<Zeroizing<Vec<u8>>>,
    ) -> Result<Self, DecodeError> {
        let (mut reader, version) = Reader::open_versioned(Kind::Catalog, bytes)?;
        let (key, schedule) = read_key(&mut reader)?;
        let lineage = Lineage::read(&mut reader)?;
        let rated_flights = if version == 1 { 0 } else { reader.u64()? };
        let ml_kem = if version == 1 {
            reader.finish().map(|()| KeyPairs::default())?
        } else {
            let (public, sealed) = bytes.split_at(bytes.len() - reader.rest().len());
            KeyPairs::from_bytes(&unseal(public, sealed).ok_or(DecodeError::Invalid("seal"))?)?
        };
        Ok(Self { key, schedule, lineage, ml_kem, rated_flights })
    }
}

impl Lineage {
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        out.extend(self.epochs.to_be_bytes());
        out.push(self.retired.len() as u8);
        for (key, schedule) in &self.retired {
            put_sized(out, &key.to_bytes());
            schedule.write(out);
        }
    }

    pub(crate) fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let epochs = reader.u64()?;
        let retired = (0..reader.u8()?).map(|_| read_key(reader)).collect::<Result<_, _>>()?;
        Ok(Self { epochs, retired })
    }
}

fn read_key(reader: &mut Reader<'_>) -> Result<(PublicKey, Schedule), DecodeError> {
    Ok((PublicKey::from_bytes(reader.sized()?)?, Schedule::read(reader)?))
}
