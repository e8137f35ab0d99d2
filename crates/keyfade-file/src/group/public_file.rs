//! Encrypting and decrypting with a group's public file.

use std::io::ErrorKind::{NotFound, PermissionDenied};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use keyfade_broadcast::{
    Audience, DecodeError, GroupId, Identity, Label, MasterKey, Prepared, PublicKey, User, UserKey,
};
use keyfade_core::encoding::{Kind, Reader, read_whole};
use keyfade_core::hash;
use keyfade_identity::{Edition, SignedEdition};
use keyfade_vault::files;

use super::register::{Register, Roster};
use super::{records, stream};
use crate::editions::Editions;
use crate::error::{Error, ErrorKind, entropy};
use crate::file_names::PUBLIC_FILE;

/// A `group.pub`: the public key, and who had been revoked when the file was written.
#[derive(Debug)]
pub struct Group {
    path: PathBuf,
    pub(super) public: PublicKey,
    pub(super) revoked: Audience,
    /// As in the register, which may be lost or restored while this file is not.
    pub(super) last_given: u32,
    /// With the hash of what it signs.
    pub(super) signed: Option<(SignedEdition, [u8; 32])>,
    /// Addresses are private, so they come from the register, if that lies beside this file.
    pub(super) roster: OnceLock<Arc<Roster>>,
    pub(super) editions: Editions,
}

impl Group {
    /// Opens the file, which stays open. Only the parts that are needed are ever read.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let reading = || keyfade_vault::Error::io("read", path);
        let mut file = files::open(path)?;
        if !file.metadata().map_err(reading())?.is_file() {
            return Err(Error::usage(format_args!(
                "{path:?} cannot be a pipe, because a group's public key is read in parts; save it \
                 as a file"
            )));
        }
        let public =
            PublicKey::open(file.try_clone().map_err(reading())?).map_err(|error| match error {
                keyfade_broadcast::Error::Damaged(DecodeError::WrongKind) => Error::damaged(
                    format_args!("{path:?} is not a group's public key; use its {PUBLIC_FILE}"),
                ),
                error => Error::from(error).in_file(path),
            })?;
        let damaged = |error| keyfade_vault::Error::Damaged(path.to_owned(), error);
        let key_len = public.parameters().public_key_len();
        let limit = key_len + records::MAX_LEN as u64;
        if file.metadata().map_err(reading())?.len() > limit {
            return Err(damaged(DecodeError::TooLong(limit as usize)).into());
        }
        let mut rest = Vec::new();
        file.seek(SeekFrom::Start(key_len))
            .and_then(|_| file.take(records::MAX_LEN as u64).read_to_end(&mut rest))
            .map_err(reading())?;
        Self::with_revocations(path, public, &rest).map_err(|error| damaged(error).into())
    }

    /// Remembers the newest edition in `editions`, and not in the default place.
    pub fn with_editions(self, editions: Editions) -> Self {
        Self { editions, ..self }
    }

    /// Fails as [`Editions::check_authority`] does for an authority, and if the signer differs from
    /// that of an earlier edition. Encrypting does this itself.
    pub fn check_current(&self) -> Result<(), Error> {
        let checked =
            self.editions.check_group(self.public.id(), self.signed.as_ref(), SystemTime::now());
        checked.map_err(|error| error.in_file(&self.path))
    }

    /// Its serial number and dates, unless an earlier release wrote it.
    pub fn edition(&self) -> Option<Edition> {
        self.signed.as_ref().map(|(signed, _)| signed.edition())
    }

    /// The address under which [`GroupDirectory::sync`](super::GroupDirectory::sync) gave a user its
    /// number. Only the group's register knows it, so that must lie beside this file.
    pub fn address_of(&self, user: &User) -> Result<Option<&Identity>, Error> {
        let &User::Number(number) = user else { return Ok(None) };
        Ok(self.roster()?.first_among(number, number).map(|(address, _)| address))
    }

    /// Every such address with its user's number, in the order of the addresses.
    pub fn addresses(&self) -> Result<&[(Identity, u32)], Error> {
        self.roster().map(Roster::entries)
    }

    /// The public key, which knows nothing of revocation.
    pub fn public_key(&self) -> &PublicKey {
        &self.public
    }

    /// Whom [`Self::encrypt`] always leaves out.
    pub fn revoked(&self) -> &Audience {
        &self.revoked
    }

    /// Streams `input` into a file for those of `audience` who are not revoked. It fails if this
    /// file is [stale](Self::check_current).
    pub fn encrypt(
        &self,
        audience: &Audience,
        input: impl Read,
        output: impl Write,
    ) -> Result<(), Error> {
        self.check_current()?;
        let mut audience = audience.clone();
        audience.remove_all(&self.revoked);
        // The header is shortest if the recipients fill whole rows. If even that is too long, stop now.
        let (parameters, row_len) = (self.public.parameters(), self.public.parameters().row_len());
        stream::check_header_len(
            parameters.header_len(audience.len().div_ceil(row_len.unwrap_or(1).into())),
        )?;
        let (header, secret) =
            self.public.encapsulate(&audience, entropy()?).map_err(|error| self.explain(error))?;
        stream::write(&header, &secret, input, output)
    }

    /// Like [`Self::encrypt`], for an audience that [`PublicKey::prepare`] has worked out. One that
    /// still has a revoked user is refused.
    pub fn encrypt_prepared(
        &self,
        prepared: &Prepared,
        input: impl Read,
        output: impl Write,
    ) -> Result<(), Error> {
        self.check_current()?;
        if let Some(user) = self.revoked.iter().find(|user| prepared.audience().contains(user)) {
            return Err(Error::usage(format_args!(
                "user {user} is revoked; make it leave the audience"
            )));
        }
        if prepared.group() != self.public.id() {
            return Err(Error::usage("the audience was prepared for another group"));
        }
        let (header, secret) =
            prepared.encapsulate(entropy()?).map_err(|error| self.explain(error))?;
        stream::write(&header, &secret, input, output)
    }

    /// Streams the plaintext, with the first of `keys` that is a recipient's. Each chunk is
    /// authenticated before it is written.
    ///
    /// # Errors
    ///
    /// - [`ErrorKind::NotForKey`] if no key is a recipient's, or the file is not for this group.
    /// - [`ErrorKind::Damaged`] if the file, a key or the public key is damaged. `output` may then
    ///   have the chunks before the damage, so discard it.
    /// - [`ErrorKind::Local`] if reading or writing fails.
    pub fn decrypt(
        &self,
        keys: &[UserKey],
        mut input: impl Read,
        output: impl Write,
    ) -> Result<(), Error> {
        let (header, id) = (stream::read_header(&mut input)?, self.public.id());
        let mut failure = Error::new(ErrorKind::NotForKey, "no key was given");
        for key in keys {
            let error = match key.decapsulate(&self.public, &header) {
                Ok(secret) => return stream::read_body(&secret, input, output),
                Err(keyfade_broadcast::Error::WrongGroup { found, .. }) => {
                    let what = if key.group() == id { "file" } else { "key" };
                    let message = format!(
                        "the {what} is for group {found}, and {:?} is group {id}",
                        self.path
                    );
                    Error::new(ErrorKind::NotForKey, message)
                }
                Err(error) => self.explain(error),
            };
            failure = failure.more_telling(error);
        }
        Err(failure)
    }

    pub(super) fn roster(&self) -> Result<&Roster, Error> {
        if let Some(roster) = self.roster.get() {
            return Ok(roster);
        }
        let directory = files::parent(&self.path);
        let register = (self.last_given > 0).then(|| Register::read(directory, self.public.id()));
        let roster = match register {
            None => Arc::default(),
            Some(Err(keyfade_vault::Error::Io { cause, .. }))
                if matches!(cause.kind(), NotFound | PermissionDenied) =>
            {
                tracing::warn!(
                    "this group's users have addresses, but its register is not beside {:?}, so a \
                     number stands for the group's own user of that number",
                    self.path
                );
                Arc::default()
            }
            Some(Ok(register)) if register.last_given < self.last_given => {
                return Err(Error::new(
                    ErrorKind::Stale,
                    format_args!(
                        "the register beside {:?} is older than that file, and lacks some addresses; \
                         get the current one from the group's owner",
                        self.path
                    ),
                ));
            }
            Some(register) => register?.roster,
        };
        Ok(self.roster.get_or_init(|| roster))
    }

    /// What follows the public key in the file.
    pub(super) fn revocations(
        master: &MasterKey,
        register: &Register,
        edition: Edition,
    ) -> Vec<u8> {
        let (revoked, last_given) =
            (register.revoked.to_bytes(), register.last_given.to_be_bytes());
        let signed =
            master.publisher().sign(edition, &contents(master.id(), &revoked, &last_given));
        records::encode(Kind::Revocations, master.id(), &[&revoked, &last_given, signed.as_bytes()])
    }

    fn with_revocations(path: &Path, public: PublicKey, bytes: &[u8]) -> Result<Self, DecodeError> {
        let ([revoked], later) = records::decode(Kind::Revocations, public.id(), bytes)?;
        let (mut last_given, mut signed) = (0, None);
        if let Some([number, edition]) = later {
            let contents = contents(public.id(), revoked, number);
            signed = Some((SignedEdition::from_bytes(edition, &contents)?, contents));
            last_given = read_whole(number, Reader::u32)?;
        }
        let (revoked, roster) = (Audience::from_bytes(revoked)?, OnceLock::new());
        let (path, editions) = (path.to_owned(), Editions::default());
        Ok(Self { path, public, revoked, last_given, signed, roster, editions })
    }

    /// Says which file is at fault.
    pub(super) fn explain(&self, error: keyfade_broadcast::Error) -> Error {
        use keyfade_broadcast::Error::{Damaged, Forged, Io, NotRecipient};
        match error {
            Forged | NotRecipient(_) | Damaged(DecodeError::Unsupported { .. }) => {
                Error::from(error).within("cannot decrypt the file")
            }
            Damaged(_) | Io(_) => Error::from(error).within(format_args!("{:?}", self.path)),
            error => error.into(),
        }
    }
}

fn contents(group: GroupId, revoked: &[u8], last_given: &[u8]) -> [u8; 32] {
    hash::short("group-edition", &[group.as_bytes(), revoked, last_given])
}

/// What anyone can read from the start of a group's file.
pub fn read_label(input: impl Read) -> Result<Label, Error> {
    Ok(Label::of(&stream::read_header(input)?)?)
}
