use std::time::SystemTime;

use keyfade_core::encoding::{Kind, Reader, put_sized};
use keyfade_core::{DecodeError, hash, text};

use crate::edition::{self, Edition, SignedEdition};
use crate::ml_dsa::{self, Purpose, SigningKey, VerifyingKey};
use crate::{
    Address, AuthorityId, Error, Identity, Message, Period, Periods, Recipient, Scheme, Signature,
    hybrid,
};

const LABEL: &str = "keyfade-authority-";
const EDITION_LABEL: &str = "keyfade-edition-";
/// Marks a master key that replaces stolen ones. It comes before the KEM key, which it never equals.
const THEFT: &[u8] = b"theft";

/// An authority's public key, as in `authority.pub`: its master keys, each signed by the one before.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Authority {
    id: AuthorityId,
    /// Never empty. The first master key, and each that follows a theft, serve from period 0.
    /// Between those, first periods never decrease.
    generations: Vec<Generation>,
    encoded: Vec<u8>,
    /// Of `encoded`, by the latest master key.
    pub(crate) edition: Option<SignedEdition>,
}

/// One of an authority's master keys.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Generation {
    number: u8,
    fingerprint: [u8; 8],
    first_period: Period,
    /// Whether its signed entry declares every earlier master key stolen.
    follows_theft: bool,
    /// Whether a later master key follows a theft.
    is_stolen: bool,
    pub(crate) kem: hybrid::PublicKey,
    pub(crate) certifier: VerifyingKey,
}

impl Authority {
    /// The longest text that [`Self::from_text`] reads.
    pub const MAX_TEXT_LEN: usize = 8 << 20;

    /// Its fingerprint.
    pub fn id(&self) -> AuthorityId {
        self.id
    }

    /// How it cuts time.
    pub fn periods(&self) -> Periods {
        self.latest().first_period.periods()
    }

    /// Its master keys, oldest first.
    pub fn generations(&self) -> &[Generation] {
        &self.generations
    }

    /// Its newest master key.
    pub fn latest(&self) -> &Generation {
        &self.generations[self.generations.len() - 1]
    }

    /// Its serial number and dates. Only the text form has them, and not that of an earlier release.
    pub fn edition(&self) -> Option<Edition> {
        self.edition.as_ref().map(SignedEdition::edition)
    }

    /// Fails if its owner has given it an expiry that has passed.
    pub fn check_unexpired(&self, now: SystemTime) -> Result<(), Error> {
        match self.edition().is_some_and(|edition| edition.has_expired(now)) {
            true => {
                Err(Error::Parameter("the authority's public key has expired; get the current one"))
            }
            false => Ok(()),
        }
    }

    /// The encoding of [`Self::edition`] with its signature, for [`Self::with_edition`].
    pub fn signed_edition(&self) -> Option<&[u8]> {
        self.edition.as_ref().map(SignedEdition::as_bytes)
    }

    /// Adds an edition, after checking that the latest master key signed it for exactly these keys.
    pub fn with_edition(self, signed: &[u8]) -> Result<Self, DecodeError> {
        let signed = SignedEdition::from_bytes(signed, &self.encoded)?;
        match signed.publisher() == edition::fingerprint(&self.latest().certifier) {
            true => Ok(Self { edition: Some(signed), ..self }),
            false => Err(DecodeError::Invalid("signed serial number")),
        }
    }

    /// Whether this is `older` after any number of rotations, none included.
    pub fn continues(&self, older: &Self) -> bool {
        self.encoded.starts_with(&older.encoded)
    }

    /// The address that senders use for `identity` at `time`. Its master key is never a stolen one.
    pub fn address(&self, identity: &Identity, time: SystemTime) -> Address {
        let period = self.periods().at(time);
        self.address_in(identity, period, self.in_force(period))
    }

    /// Every address that `identity` may get ciphertexts at in a period, newest master key first.
    /// Senders who have not heard of a rotation still use an older one, even a stolen one.
    pub fn addresses(&self, identity: &Identity, period: Period) -> Vec<Address> {
        let period = self.periods().at(period.start());
        let started = self.generations.iter().rev().filter(|one| one.first_period <= period);
        started.map(|generation| self.address_in(identity, period, generation)).collect()
    }

    /// All that a sender needs for `identity`, under the master key in force at `time`. That is
    /// never a stolen one.
    pub fn recipient(&self, identity: &Identity, time: SystemTime) -> Recipient {
        let generation = self.in_force(self.periods().at(time));
        let earliest = self.address_in(identity, generation.first_period, generation);
        Recipient::new(earliest, generation.kem.clone())
    }

    /// Checks that `from` signed `message`, with a key for the period that contains `time`.
    ///
    /// A signature under a stolen master key is refused at every `time`, since the thief can
    /// backdate it. The period is judged last, so [`Error::WrongPeriod`] means that all else is
    /// in order.
    pub fn verify(
        &self,
        signature: &Signature,
        from: &Identity,
        message: &Message,
        time: SystemTime,
    ) -> Result<(), Error> {
        let claimed = signature.address();
        let generation = self.generation_of(claimed)?;
        if !signature.is_genuine(&generation.certifier, message) {
            return Err(Error::Forged);
        }
        if generation.is_stolen {
            return Err(Error::Stolen(generation.number));
        }
        // A master key certifies nothing after the period in which it was replaced.
        let successor = self.generations.get(usize::from(generation.number));
        if successor.is_some_and(|next| claimed.period > next.first_period) {
            return Err(Error::Retired(generation.number));
        }
        claimed.must_be(&self.address_in(from, self.periods().at(time), generation))
    }

    /// Encodes any edition as a line of text, and the key as another. The last has no line end.
    pub fn to_text(&self) -> String {
        let edition = self.signed_edition().map(|signed| text::encode(EDITION_LABEL, signed));
        // The edition comes first, so that a copy which is cut short loses the key and not its expiry.
        edition.map(|line| line + "\n\n").unwrap_or_default() + &text::encode(LABEL, &self.encoded)
    }

    /// Finds the key in a file as people save it, and checks every rotation's signature.
    pub fn from_text(file: &[u8]) -> Result<Self, DecodeError> {
        if file.len() > Self::MAX_TEXT_LEN {
            return Err(DecodeError::TooLong(Self::MAX_TEXT_LEN));
        }
        let authority = Self::from_bytes(&text::decode(LABEL, file)?)?;
        match text::decode(EDITION_LABEL, file) {
            Err(DecodeError::WrongKind) => Ok(authority),
            signed => authority.with_edition(&signed?),
        }
    }

    /// The key's binary encoding.
    pub fn as_bytes(&self) -> &[u8] {
        &self.encoded
    }

    /// Decodes a key, and checks every rotation's signature.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::open(Kind::Authority, bytes)?;
        let first = Generation::read(&mut reader, 1)?;
        if first.first_period.index() != 0 {
            return Err(DecodeError::Invalid("first period"));
        }
        if first.follows_theft {
            return Err(DecodeError::Invalid("chain of master keys"));
        }
        let mut authority = Self::new(first);
        while !reader.is_finished() {
            let number = authority.latest().number.checked_add(1);
            let next = Generation::read(&mut reader, number.ok_or(DecodeError::TrailingBytes)?)?;
            let (signature, latest) = (reader.take(ml_dsa::SIGNATURE_LEN)?, authority.latest());
            let starts_in_order = match next.follows_theft {
                true => next.first_period.index() == 0,
                false => next.first_period >= latest.first_period,
            };
            let follows = next.first_period.periods() == authority.periods()
                && starts_in_order
                && latest.certifier.verifies(Purpose::Rotation, &authority.link(&next), signature);
            if !follows {
                return Err(DecodeError::Invalid("chain of master keys"));
            }
            authority.push(next, signature);
        }
        Ok(authority)
    }

    /// Whether this authority made `proof` for `channel`, with
    /// [`AuthoritySecret::vouch_for`](crate::AuthoritySecret::vouch_for).
    #[must_use]
    pub fn has_vouched_for(&self, channel: &[u8], proof: &[u8]) -> bool {
        self.latest().certifier.verifies(Purpose::Service, channel, proof)
    }

    pub(crate) fn new(first: Generation) -> Self {
        let encoded = [&Kind::Authority.header()[..], &first.to_bytes()].concat();
        let id = AuthorityId(hash::short("authority-id", &[&encoded]));
        Self { id, generations: vec![first], encoded, edition: None }
    }

    pub(crate) fn append(&mut self, next: Generation, latest: &SigningKey, randomness: &[u8; 32]) {
        let signature = latest.sign(Purpose::Rotation, &self.link(&next), randomness);
        self.push(next, &signature);
    }

    /// The master key of an address that this authority could have made.
    pub(crate) fn generation_of(&self, address: &Address) -> Result<&Generation, Error> {
        if address.authority != self.id {
            return Err(Error::WrongAuthority { found: address.authority, expected: self.id });
        }
        let is_named = |one: &&Generation| {
            (one.number, one.fingerprint) == (address.generation, address.master)
        };
        let generation = self.generations.iter().find(is_named);
        let generation = generation.ok_or(Error::WrongGeneration(address.generation))?;
        if address.period.periods() != self.periods() || address.period < generation.first_period {
            return Err(DecodeError::Invalid("period").into());
        }
        Ok(generation)
    }

    /// The search stops at the latest theft, whose master key serves from period 0.
    fn in_force(&self, period: Period) -> &Generation {
        let newest = self.generations.iter().rfind(|one| one.first_period <= period);
        newest.expect("the first master key serves from period 0")
    }

    fn address_in(&self, identity: &Identity, period: Period, generation: &Generation) -> Address {
        let (authority, master, generation) = (self.id, generation.fingerprint, generation.number);
        Address { authority, identity: identity.clone(), period, generation, master }
    }

    /// What the latest master key signs to appoint the next.
    fn link(&self, next: &Generation) -> Vec<u8> {
        [&self.id.0[..], &[next.number], &next.to_bytes()].concat()
    }

    fn push(&mut self, next: Generation, signature: &[u8]) {
        self.edition = None;
        self.encoded.extend(next.to_bytes());
        self.encoded.extend(signature);
        if next.follows_theft {
            self.generations.iter_mut().for_each(|earlier| earlier.is_stolen = true);
        }
        self.generations.push(next);
    }
}

impl Generation {
    /// Its place among the authority's master keys, counted from 1.
    pub fn number(&self) -> u8 {
        self.number
    }

    /// Its scheme.
    pub fn scheme(&self) -> Scheme {
        self.kem.scheme
    }

    /// The earliest period that it serves, which is that of its rotation. The first master key, and
    /// one that replaces stolen keys, serve all earlier time too.
    pub fn first_period(&self) -> Period {
        self.first_period
    }

    /// Whether a later rotation declared it stolen.
    pub fn is_stolen(&self) -> bool {
        self.is_stolen
    }

    pub(crate) fn new(
        number: u8,
        first_period: Period,
        follows_theft: bool,
        kem: hybrid::PublicKey,
        certifier: VerifyingKey,
    ) -> Self {
        let generation = Self {
            number,
            fingerprint: [0; 8],
            first_period,
            follows_theft,
            is_stolen: false,
            kem,
            certifier,
        };
        Self { fingerprint: hash::short("master-key-id", &[&generation.to_bytes()]), ..generation }
    }

    fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = self.first_period.to_bytes();
        if self.follows_theft {
            put_sized(&mut bytes, THEFT);
        }
        put_sized(&mut bytes, &self.kem.to_bytes());
        bytes.extend(self.certifier.as_bytes());
        bytes
    }

    fn read(reader: &mut Reader<'_>, number: u8) -> Result<Self, DecodeError> {
        let (first_period, field) = (Period::read(reader)?, reader.sized()?);
        let follows_theft = field == THEFT;
        let kem =
            hybrid::PublicKey::from_bytes(if follows_theft { reader.sized()? } else { field })?;
        let certifier = VerifyingKey::from_bytes(reader.take(ml_dsa::KEY_LEN)?)?;
        Ok(Self::new(number, first_period, follows_theft, kem, certifier))
    }
}
