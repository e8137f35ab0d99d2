//! Invitations and credentials: 256 random bits each, of which the register keeps only a hash.

use std::fmt;
use std::path::Path;

use keyfade_core::encoding::{Kind, Reader, fields, read_whole, secret_object};
use keyfade_core::{DecodeError, hash, text};
use keyfade_identity::{AuthorityId, Identity};
use keyfade_vault::files;
use zeroize::Zeroizing;

use crate::error::entropy;
use crate::{Error, ErrorKind};

const MAX_FILE_LEN: usize = 1 << 20;

pub(crate) type Secret = Zeroizing<[u8; 32]>;

/// Lets its holder enrol once, as one identity. Keep it secret until it is used.
#[derive(Debug)]
pub struct Invitation(pub(crate) Token);

pub(crate) struct Token {
    role: Role,
    pub(crate) authority: [u8; 32],
    pub(crate) identity: Identity,
    pub(crate) secret: Box<Secret>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Role {
    Invitation,
    /// What a member renews with. It opens no file.
    Credential,
}

impl Invitation {
    /// Finds the invitation in a file as people save it.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        Token::read(Role::Invitation, path.as_ref()).map(Self)
    }

    /// Whom it is for.
    pub fn identity(&self) -> &Identity {
        &self.0.identity
    }

    /// One line of text, with its line end, in a buffer that is wiped on drop.
    pub fn to_text(&self) -> impl AsRef<[u8]> + use<> {
        self.0.to_text()
    }
}

impl Token {
    pub(crate) fn new(
        role: Role,
        authority: AuthorityId,
        identity: &Identity,
    ) -> Result<Self, Error> {
        let secret = Box::new(entropy()?.draw());
        Ok(Self { role, authority: *authority.as_bytes(), identity: identity.clone(), secret })
    }

    pub(crate) fn read(role: Role, path: &Path) -> Result<Self, Error> {
        let file = files::read(path, MAX_FILE_LEN)?;
        let decode = || {
            let bytes = Zeroizing::new(text::decode(&role.label(), &file)?);
            let [authority, identity, secret] = fields(role.kind(), &bytes)?;
            Ok(Self {
                role,
                authority: *read_whole(authority, Reader::array)?,
                identity: Identity::from_bytes(identity)?,
                secret: Box::new(Zeroizing::new(*read_whole(secret, Reader::array)?)),
            })
        };
        decode().map_err(|error| match error {
            DecodeError::WrongKind => {
                Error::new(ErrorKind::Damaged, format_args!("{path:?} holds no {}", role.name()))
            }
            error => keyfade_vault::Error::Damaged(path.to_owned(), error).into(),
        })
    }

    pub(crate) fn to_text(&self) -> Zeroizing<Vec<u8>> {
        let fields = [&self.authority, self.identity.as_str().as_bytes(), &self.secret[..]];
        let line = text::encode(&self.role.label(), &secret_object(self.role.kind(), &fields));
        Zeroizing::new([Zeroizing::new(line).as_bytes(), b"\n"].concat())
    }

    pub(crate) fn must_be_from(&self, authority: AuthorityId) -> Result<(), Error> {
        if self.authority != *authority.as_bytes() {
            let message = format!("the {} is not from authority {authority}", self.role.name());
            return Err(Error::new(ErrorKind::NotForKey, message));
        }
        Ok(())
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token").field("identity", &self.identity).finish_non_exhaustive()
    }
}

impl Role {
    /// What the register keeps. Looking it up leaks nothing that helps to find a secret.
    pub(crate) fn digest(self, identity: &Identity, secret: &[u8; 32]) -> [u8; 32] {
        hash::short(self.name(), &[identity.as_str().as_bytes(), secret])
    }

    fn name(self) -> &'static str {
        match self {
            Self::Invitation => "invitation",
            Self::Credential => "credential",
        }
    }

    fn label(self) -> String {
        format!("keyfade-{}-", self.name())
    }

    fn kind(self) -> Kind {
        match self {
            Self::Invitation => Kind::Invitation,
            Self::Credential => Kind::Credential,
        }
    }
}
