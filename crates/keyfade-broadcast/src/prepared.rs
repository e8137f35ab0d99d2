use std::fmt;

use keyfade_core::{Entropy, SharedSecret, with_wiped_stack};

use crate::header::{self, Body};
use crate::systems::{Change, Encryptor, Probe};
use crate::{Audience, Error, GroupId, PublicKey, User};

/// An audience with its sums or polynomial worked out, for repeated broadcasts. It holds no secret.
pub struct Prepared {
    public: PublicKey,
    audience: Audience,
    encryptor: Box<dyn Encryptor>,
}

impl Prepared {
    /// The group that it is for.
    pub fn group(&self) -> GroupId {
        self.public.id()
    }

    /// Who is in it now.
    pub fn audience(&self) -> &Audience {
        &self.audience
    }

    /// Adds a user, and returns whether it was new. After an error nothing has changed.
    pub fn join(&mut self, user: &User) -> Result<bool, Error> {
        self.change(user, true)
    }

    /// Takes a user out, and returns whether it was there. After an error nothing has changed.
    pub fn leave(&mut self, user: &User) -> Result<bool, Error> {
        self.change(user, false)
    }

    /// As [`PublicKey::encapsulate`].
    pub fn encapsulate(&self, entropy: Entropy) -> Result<(Vec<u8>, SharedSecret), Error> {
        self.encapsulate_probe(Probe::Ordinary, entropy)
    }

    pub(crate) fn for_one_use(public: &PublicKey, audience: Audience) -> Result<Self, Error> {
        public.parameters().check_audience(&audience)?;
        let encryptor = public.parameters().system().prepare(&public.0, &audience)?;
        Ok(Self { public: public.clone(), audience, encryptor })
    }

    pub(crate) fn with_tables(mut self) -> Self {
        self.encryptor.build_tables();
        self
    }

    pub(crate) fn encapsulate_probe(
        &self,
        probe: Probe<'_>,
        mut entropy: Entropy,
    ) -> Result<(Vec<u8>, SharedSecret), Error> {
        let (tables, set) = (&*self.public.0, self.audience.to_bytes());
        if self.audience.is_empty() {
            return Err(Error::EmptyAudience);
        }
        with_wiped_stack(|| {
            let seed = entropy.draw();
            let sealed = matches!(probe, Probe::Everybody).then(|| entropy.draw());
            // Coins that came from the seed would let a decoder tell a tracer's headers from real ones.
            let coins = match tables.parameters.scheme().reencrypts() {
                true => header::coins(tables.id, &set, &seed),
                false => entropy,
            };
            let mut body = Body::new(tables, &seed, coins, probe);
            self.encryptor.encrypt(tables, &self.audience, &mut body)?;
            Ok(header::seal(tables.id, &set, &body.bytes, sealed.as_ref().unwrap_or(&seed)))
        })
    }

    fn change(&mut self, user: &User, joins: bool) -> Result<bool, Error> {
        let (tables, parameters) = (&*self.public.0, self.public.parameters());
        parameters.check_user(user)?;
        if self.audience.contains(user) == joins {
            return Ok(false);
        }
        let len = self.audience.len();
        if joins && len == parameters.capacity().into() {
            return Err(Error::TooManyRecipients(parameters.capacity()));
        }
        let change = Change { holder: tables.id.holder(user), joins, len_before: len as usize };
        self.encryptor.update(tables, change)?;
        Ok(if joins { self.audience.insert(user.clone()) } else { self.audience.remove(user) })
    }
}

impl fmt::Debug for Prepared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Prepared").field(&self.public).field(&self.audience).finish()
    }
}
