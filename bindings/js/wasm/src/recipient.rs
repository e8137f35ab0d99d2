//! The two kinds of recipient that a browser can send to.

use std::time::SystemTime;

use keyfade_core::typed;
use keyfade_stanza::{Entropy, FileKey, Stanza, name};

pub(crate) type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

pub(crate) enum Recipient {
    Key(keyfade_stanza::Recipient),
    Name(Box<keyfade_identity::Recipient>),
}

impl Recipient {
    /// The one recipient in a text. No message quotes the text, which may be a secret given by mistake.
    pub(crate) fn find(file: &[u8]) -> Result<Self> {
        if is_secret(file) {
            return Err(
                "that is a secret key; give its recipient, which starts with age1keyfade1".into()
            );
        }
        let found = match &typed::recipients(&typed::split_signatures(file).0)?[..] {
            [] => return Err("there is no recipient; one starts with age1keyfade1".into()),
            [(_, one)] => one.clone(),
            _ => return Err("there must be one recipient and nothing else".into()),
        };
        if !keyfade_stanza::Recipient::is_meant_by(&found) {
            return Err(match found.starts_with("age1") {
                true => {
                    "that is an age recipient, but not keyfade's, which start with age1keyfade1"
                        .into()
                }
                false => "that is not a recipient; one starts with age1keyfade1".into(),
            });
        }
        match name::parse_recipient(&found) {
            Some(name) => Ok(Self::Name(name?.into())),
            None => Ok(Self::Key(found.parse()?)),
        }
    }

    pub(crate) fn with_tag(self, tag: &str) -> Result<Self> {
        match self {
            Self::Key(key) => Ok(Self::Key(key.with_tag(tag)?)),
            Self::Name(_) => Err("a file for a name cannot have tags".into()),
        }
    }

    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Key(key) => format!("{key}\n{}\n", key.fingerprint()),
            Self::Name(to) => {
                let address = to.address(SystemTime::UNIX_EPOCH);
                let (text, fingerprint) = (name::recipient_text(to), name::fingerprint(to));
                format!("{text}\n{fingerprint}\n{}", address.identity().as_str())
            }
        }
    }

    pub(crate) fn wrap(
        &self,
        file_key: &FileKey,
        now: SystemTime,
        entropy: Entropy,
    ) -> Result<Stanza> {
        match self {
            Self::Key(key) => Ok(key.wrap(file_key, now, entropy)?),
            Self::Name(to) => Ok(name::wrap(to, file_key, now, entropy)),
        }
    }
}

fn is_secret(file: &[u8]) -> bool {
    let file = String::from_utf8_lossy(file).to_ascii_lowercase();
    file.contains("age-secret-key-") || file.contains("age-plugin-keyfade-1")
}
