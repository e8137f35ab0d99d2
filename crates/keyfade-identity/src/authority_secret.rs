use std::time::SystemTime;

use keyfade_core::encoding::{Kind, Reader, fields, secret_object};
use keyfade_core::{DecodeError, Entropy};

use crate::edition::{Edition, SignedEdition};
use crate::ml_dsa::{Purpose, SigningKey};
use crate::{
    Address, Authority, Error, Generation, Period, PeriodKey, Periods, Scheme, Signer, hybrid,
};

/// An authority's master keys. Whoever holds them can decrypt for, and sign as, every identity.
#[derive(Debug)]
pub struct AuthoritySecret {
    authority: Authority,
    /// One for each generation.
    masters: Vec<Master>,
}

/// The certifier is a key of its own, so that signing never touches the lattice trapdoor.
#[derive(Debug)]
struct Master {
    kem: hybrid::MasterKey,
    certifier: SigningKey,
}

impl AuthoritySecret {
    /// How many keys one master key may issue. The bound comes from the sampler's precision.
    pub const MAX_ISSUED: u64 = keyfade_lattice::MasterKey::MAX_EXTRACTIONS;

    /// Makes a new authority.
    pub fn generate(scheme: Scheme, periods: Periods, entropy: Entropy) -> Self {
        let (master, first) = Master::generate(scheme, 1, periods.nth(0), false, entropy);
        Self { authority: Authority::new(first), masters: vec![master] }
    }

    /// The public key.
    pub fn authority(&self) -> &Authority {
        &self.authority
    }

    /// Adds a master key, signed by the last, that is in force from the period of `now`.
    pub fn rotate(
        &mut self,
        scheme: Scheme,
        now: SystemTime,
        entropy: Entropy,
    ) -> Result<(), Error> {
        let period = self.authority.periods().at(now);
        if period < self.authority.latest().first_period() {
            return Err(Error::Parameter("the last rotation lies in the future; check the clock"));
        }
        self.add_master(scheme, period, false, entropy)
    }

    /// Adds a master key, signed by the last, and declares all earlier ones stolen: they are stored
    /// together, so a thief has them all.
    ///
    /// The new key is in force for every period, past ones included, so that no clock or choice of
    /// time leads a sender to a stolen key. Stolen keys still issue decryption keys, for existing
    /// ciphertexts. They certify no signer, and their signatures no longer verify.
    pub fn rotate_stolen(&mut self, scheme: Scheme, entropy: Entropy) -> Result<(), Error> {
        self.add_master(scheme, self.authority.periods().nth(0), true, entropy)
    }

    /// The decryption key of an address, which is always the same.
    pub fn issue(&self, address: &Address) -> Result<PeriodKey, Error> {
        Ok(self.issue_many(std::slice::from_ref(address))?.remove(0))
    }

    /// [`Self::issue`] for each address, in order, on all cores.
    pub fn issue_many(&self, addresses: &[Address]) -> Result<Vec<PeriodKey>, Error> {
        addresses.iter().try_for_each(|address| self.authority.generation_of(address).map(drop))?;
        let mut keys = Vec::with_capacity(addresses.len());
        for (master, generation) in self.masters.iter().zip(self.authority.generations()) {
            let ours = || {
                let numbered = addresses.iter().enumerate();
                numbered.filter(|(_, address)| address.generation == generation.number())
            };
            let identities: Vec<_> = ours().map(|(_, address)| address.to_bytes()).collect();
            for ((place, address), key) in ours().zip(master.kem.extract_many(&identities)) {
                keys.push((place, PeriodKey::new(address.clone(), generation.kem.clone(), key)));
            }
        }
        keys.sort_by_key(|&(place, _)| place);
        Ok(keys.into_iter().map(|(_, key)| key).collect())
    }

    /// The signing key of an address, with its certificate. It is always the same.
    pub fn certify(&self, address: &Address) -> Result<Signer, Error> {
        let generation = self.authority.generation_of(address)?;
        let number = generation.number();
        if generation.is_stolen() {
            return Err(Error::Stolen(number));
        }
        Ok(Signer::certified(address, &self.masters[usize::from(number) - 1].certifier))
    }

    /// Signs an edition into [`Self::authority`], until the next rotation. It is not stored with the keys.
    pub fn publish(&mut self, edition: Edition) {
        let certifier = &self.masters[self.masters.len() - 1].certifier;
        self.authority.edition =
            Some(SignedEdition::sign(certifier, edition, self.authority.as_bytes()));
    }

    /// Signs a TLS channel binding, which proves to the peer that this end is the authority.
    pub fn vouch_for(&self, channel: &[u8], mut entropy: Entropy) -> Vec<u8> {
        let certifier = &self.masters[self.masters.len() - 1].certifier;
        certifier.sign(Purpose::Service, channel, &entropy.draw())
    }

    /// Encodes the keys, unencrypted, in a buffer that is wiped on drop.
    pub fn to_bytes(&self) -> impl AsRef<[u8]> + use<> {
        let encode = |master: &Master| {
            master.kem.with_fields(|[lattice, pairing]| {
                secret_object(Kind::GenerationSecret, &[lattice, pairing, master.certifier.seed()])
            })
        };
        let masters: Vec<_> = self.masters.iter().map(encode).collect();
        let mut fields = vec![self.authority.as_bytes()];
        fields.extend(masters.iter().map(|master| &master[..]));
        secret_object(Kind::AuthoritySecret, &fields)
    }

    /// Decodes the keys, checking each against its public key.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::open(Kind::AuthoritySecret, bytes)?;
        let authority = Authority::from_bytes(reader.sized()?)?;
        let read = |generation: &Generation| {
            let [lattice, pairing, seed] = fields(Kind::GenerationSecret, reader.sized()?)?;
            let certifier = SigningKey::from_seed(seed)?;
            if certifier.verifying_key() != generation.certifier {
                return Err(DecodeError::Invalid("signing key"));
            }
            let kem = hybrid::MasterKey::from_fields(&generation.kem, [lattice, pairing])?;
            Ok(Master { kem, certifier })
        };
        let masters = authority.generations().iter().map(read).collect::<Result<_, _>>()?;
        reader.finish()?;
        Ok(Self { authority, masters })
    }

    fn add_master(
        &mut self,
        scheme: Scheme,
        first_period: Period,
        follows_theft: bool,
        mut entropy: Entropy,
    ) -> Result<(), Error> {
        let number = self.authority.latest().number().checked_add(1);
        let number = number.ok_or(Error::Parameter("an authority has at most 255 master keys"))?;
        let (master, next) =
            Master::generate(scheme, number, first_period, follows_theft, entropy.split());
        let certifier = &self.masters[self.masters.len() - 1].certifier;
        self.authority.append(next, certifier, &entropy.draw());
        self.masters.push(master);
        Ok(())
    }
}

impl Master {
    fn generate(
        scheme: Scheme,
        number: u8,
        first_period: Period,
        follows_theft: bool,
        mut entropy: Entropy,
    ) -> (Self, Generation) {
        let certifier = keyfade_core::with_wiped_stack(|| SigningKey::new(&entropy.draw()));
        let (kem, public) = hybrid::MasterKey::generate(scheme, entropy);
        let generation =
            Generation::new(number, first_period, follows_theft, public, certifier.verifying_key());
        (Self { kem, certifier }, generation)
    }
}
