use std::collections::HashSet;
use std::fmt;
use std::io::Write;

use keyfade_core::encoding::{Kind, Reader, fields, read_whole, secret_object};
use keyfade_core::{DecodeError, Entropy, with_wiped_stack};
use keyfade_identity::Publisher;
use rayon::prelude::*;
use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

use crate::columns::Secrets;
use crate::{Audience, Error, GroupId, Parameters, PublicKey, User, UserKey, tables};

/// How far into a leaked file a key's first secret may start.
const SEARCHED_LEN: usize = 1 << 16;

/// The secret from which a group's public key and every user's key come. It can read everything.
pub struct MasterKey {
    parameters: Parameters,
    id: GroupId,
    seed: Box<Zeroizing<[u8; 32]>>,
}

impl MasterKey {
    /// Makes a group, and streams its public key to `public_key`, in bounded memory.
    pub fn generate(
        parameters: Parameters,
        mut entropy: Entropy,
        public_key: impl Write,
    ) -> Result<Self, Error> {
        let seed = with_wiped_stack(|| Box::new(entropy.draw()));
        let id = tables::write(parameters, &Secrets::of_master(&seed), public_key)?;
        Ok(Self { parameters, id, seed })
    }

    /// Its scheme and capacity.
    pub fn parameters(&self) -> Parameters {
        self.parameters
    }

    /// The fingerprint of its public key.
    pub fn id(&self) -> GroupId {
        self.id
    }

    /// Writes the same public key again.
    pub fn write_public_key(&self, out: impl Write) -> Result<(), Error> {
        let id = tables::write(self.parameters, &self.secrets(), out)?;
        (id == self.id).then_some(()).ok_or(DecodeError::Invalid("seed").into())
    }

    /// The key that signs the group's revocations. It is always the same.
    pub fn publisher(&self) -> Publisher {
        Publisher::derive(&self.seed)
    }

    /// A user's key, which is always the same.
    pub fn issue(&self, user: &User) -> Result<UserKey, Error> {
        self.parameters.check_user(user)?;
        UserKey::make(self.parameters, self.id, user, &self.secrets_for(user))
    }

    /// Whose key a leaked key file holds, whatever its label and checksum have been changed to.
    ///
    /// That is its labelled user if it really decrypts as that user, or else the one of `suspects` with
    /// the same first secret. A key that was both disguised by algebra and relabelled is nobody's.
    pub fn owner_of(
        &self,
        public: &PublicKey,
        leaked: &[u8],
        suspects: &Audience,
        entropy: Entropy,
    ) -> Result<Option<User>, Error> {
        public.id().must_be(self.id)?;
        if let Some(key) = UserKey::as_labelled(self.parameters, self.id, leaked) {
            let alone = self
                .parameters
                .scheme()
                .can_revoke()
                .then(|| Audience::from_iter([key.user().clone()]));
            let audience = alone.or(self.parameters.everybody()).unwrap_or_default();
            if key.decapsulate(public, &public.encapsulate(&audience, entropy)?.0).is_ok() {
                return Ok(Some(key.user().clone()));
            }
        }
        // Digests, so that no lookup depends on the bytes of an innocent suspect's key.
        let first_column = self.parameters.system().key_columns().remove(0);
        let windows = leaked.windows(first_column.element.len()).take(SEARCHED_LEN);
        let digests: HashSet<_> = windows.map(tables::block_digest).collect();
        let is_owner = |user: &User| {
            self.parameters.check_user(user).is_ok()
                && digests.contains(&tables::block_digest(
                    &first_column.encode_part(&self.secrets_for(user), 0..1),
                ))
        };
        Ok(suspects.iter().par_bridge().find_any(is_owner))
    }

    /// Encodes the key, unencrypted, in a buffer that is wiped on drop.
    pub fn to_bytes(&self) -> impl AsRef<[u8]> + use<> {
        let parameters = self.parameters.to_bytes();
        let checksum = self.checksum();
        secret_object(Kind::GroupMasterKey, &[&parameters, &self.id.0, &self.seed[..], &checksum])
    }

    /// Decodes a key.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        let [parameters, id, seed, checksum] = fields(Kind::GroupMasterKey, bytes)?;
        let mut key = Self {
            parameters: read_whole(parameters, Parameters::read)?,
            id: GroupId(*read_whole(id, Reader::array)?),
            seed: Box::default(),
        };
        key.seed.copy_from_slice(read_whole(seed, Reader::array::<32>)?);
        bool::from(key.checksum().ct_eq(checksum)).then_some(key).ok_or(DecodeError::Checksum)
    }

    pub(crate) fn secrets(&self) -> Secrets<'_> {
        Secrets::of_master(&self.seed)
    }

    fn secrets_for(&self, user: &User) -> Secrets<'_> {
        Secrets::for_user(&self.seed, user, self.id.holder(user))
    }

    fn checksum(&self) -> [u8; 8] {
        let fields = [&self.parameters.to_bytes()[..], &self.id.0, &self.seed[..]];
        with_wiped_stack(|| keyfade_core::hash::short("group-master-checksum", &fields))
    }
}

impl fmt::Debug for MasterKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MasterKey").field("id", &self.id).finish_non_exhaustive()
    }
}
