//! Encrypting and decrypting with a group's public file.

use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use keyfade_broadcast::{Audience, DecodeError, Label, Prepared, PublicKey, UserKey};
use keyfade_core::encoding::Kind;

use super::{records, stream};
use crate::error::{Error, ErrorKind, entropy};
use crate::file_names::PUBLIC_FILE;

/// A `group.pub`: the public key, and who had been revoked when the file was written.
#[derive(Debug)]
pub struct Group {
    path: PathBuf,
    pub(super) public: PublicKey,
    pub(super) revoked: Audience,
}

impl Group {
    /// Opens the file, which stays open. Only the parts that are needed are ever read.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let reading = || keyfade_vault::Error::io("read", path);
        let mut file = keyfade_vault::files::open(path)?;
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
        let [revoked] = records::decode(Kind::Revocations, public.id(), &rest).map_err(damaged)?;
        Ok(Self { path: path.to_owned(), public, revoked })
    }

    /// The public key, which knows nothing of revocation.
    pub fn public_key(&self) -> &PublicKey {
        &self.public
    }

    /// Whom [`Self::encrypt`] always leaves out.
    pub fn revoked(&self) -> &Audience {
        &self.revoked
    }

    /// Streams `input` into a file for those of `audience` who are not revoked.
    pub fn encrypt(
        &self,
        audience: &Audience,
        input: impl Read,
        output: impl Write,
    ) -> Result<(), Error> {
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

/// What anyone can read from the start of a group's file.
pub fn read_label(input: impl Read) -> Result<Label, Error> {
    Ok(Label::of(&stream::read_header(input)?)?)
}
