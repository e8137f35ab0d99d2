//! SSH keys as recipients and identities, through the `age` crate.
#![expect(deprecated, reason = "many people have no other public key")]

use std::path::{Path, PathBuf};

use age::ssh::{EncryptedKey, Identity, ParseRecipientKeyError, Recipient};

use crate::error::{Error, ErrorKind};
use crate::typed_text::AskPassphrase;

/// A private key file.
pub(crate) struct PrivateKey {
    path: PathBuf,
    identity: Identity,
    pub(crate) recipient: String,
}

pub(crate) fn recipient(text: &str) -> Result<Box<dyn age::Recipient>, Error> {
    Ok(Box::new(text.parse::<Recipient>().map_err(unusable)?))
}

impl PrivateKey {
    pub(crate) fn starts_with(line: &str) -> bool {
        line.starts_with("-----BEGIN ") && line.ends_with("PRIVATE KEY-----")
    }

    /// `lines` are those of the file, without space or comments.
    pub(crate) fn new(path: &Path, lines: &[&str]) -> Result<Self, Error> {
        let lines = lines.iter().skip_while(|line| !Self::starts_with(line));
        let parts = Vec::from_iter(lines.flat_map(|line| [*line, "\n"]));
        let text = zeroize::Zeroizing::new(parts.concat());
        let identity = Identity::from_buffer(text.as_bytes(), None).map_err(|cause| {
            Error::damaged("it is damaged, or not a private key in OpenSSH's format")
                .caused_by(cause)
        })?;
        let recipient = Recipient::try_from(identity.clone()).map_err(unusable)?.to_string();
        Ok(Self { path: path.to_owned(), identity, recipient })
    }

    pub(crate) fn needs_passphrase(&self) -> bool {
        matches!(self.identity, Identity::Encrypted(_))
    }

    pub(crate) fn unlock(self, ask: AskPassphrase<'_>) -> Result<Box<dyn age::Identity>, Error> {
        let Identity::Encrypted(key) = &self.identity else { return Ok(Box::new(self.identity)) };
        let path = &self.path;
        let typed = ask(&format!("Passphrase for {path:?}"))
            .map_err(|cause| keyfade_vault::Error::NoPassphrase(path.clone(), cause))?;
        let key = EncryptedKey::decrypt(key, typed.into())
            .map_err(|_| keyfade_vault::Error::WrongPassphrase(path.clone()))?;
        Ok(Box::new(Identity::from(key)))
    }
}

fn unusable(error: ParseRecipientKeyError) -> Error {
    let problem = match error {
        ParseRecipientKeyError::Invalid(_) => "the SSH key is damaged; its letter case matters",
        ParseRecipientKeyError::RsaModulusTooSmall | ParseRecipientKeyError::RsaModulusTooLarge => {
            "an ssh-rsa key must have from 2,048 to 4,096 bits"
        }
        _ => "of SSH keys, only ssh-ed25519 and ssh-rsa in OpenSSH's format can be used",
    };
    Error::new(ErrorKind::Damaged, problem)
}
