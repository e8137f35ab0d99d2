//! `server.pub`.

use std::fmt;
use std::str::FromStr;
use std::time::SystemTime;

use keyfade_core::encoding::{Kind, Reader, put_sized};
use keyfade_core::{DecodeError, Entropy, SharedSecret, text};
use keyfade_puncture::Error;
use keyfade_puncture::bfe::{PublicKey, Scheme};

use crate::catalog::Catalog;
use crate::endpoint::{Endpoint, MAX_EARLY_DATA, Pin};
use crate::ml_kem;
use crate::schedule::Schedule;

const LABEL: &str = "keyfade-server-";

// The tags of the extensions.
const QUIC: u8 = 1;
const ML_KEM: u8 = 2;
const READS_PROOFS: u8 = 3;

/// The contents of `server.pub`: all that a client needs to send data in its first flight.
///
/// `Display` writes it as one line of text, and `FromStr` reads that back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServerKey {
    kem: PublicKey,
    ml_kem: Option<ml_kem::PublicKey>,
    schedule: Schedule,
    max_early_data: u32,
    endpoint: Endpoint,
    /// Tagged fields, kept as they came: a later release may add some that this one ignores.
    extensions: Vec<u8>,
}

/// The parts of a [`ServerKey`] that keyfade's own crates use. They are not promised.
pub trait KeyFields {
    /// `endpoint` has passed its check.
    fn new(catalog: &Catalog, endpoint: Endpoint) -> Self;
    fn kem(&self) -> &PublicKey;
    fn ml_kem(&self) -> Option<&ml_kem::PublicKey>;
    fn reads_proofs(&self) -> bool;
    /// A flight's PSK identity and PSK.
    fn encapsulate(&self, epoch: u64, entropy: Entropy) -> Result<(Vec<u8>, SharedSecret), Error>;
    fn schedule(&self) -> Schedule;
    fn pins(&self) -> &[Pin];
    fn quic_parameters(&self) -> Option<&[u8]>;
}

#[deny(missing_docs)]
impl ServerKey {
    /// The longest file that [`Self::from_text`] reads.
    pub const MAX_TEXT_LEN: usize = 1 << 20;

    /// Reads a `server.pub` file as people save it: line ends, a byte-order mark, letter case,
    /// wrapping, a heading and `#` comments make no difference.
    pub fn from_text(file: &[u8]) -> Result<Self, DecodeError> {
        if file.len() > Self::MAX_TEXT_LEN {
            return Err(DecodeError::TooLong(Self::MAX_TEXT_LEN));
        }
        Self::from_bytes(&text::decode(LABEL, file)?)
    }

    /// The scheme of its first flights.
    pub fn scheme(&self) -> Scheme {
        self.kem.scheme()
    }

    /// Whether a quantum computer cannot read its first flights from a recording. That takes a
    /// post-quantum scheme, or an ML-KEM key beside the scheme's own.
    pub fn is_post_quantum(&self) -> bool {
        self.scheme().is_post_quantum() || self.ml_kem.is_some()
    }

    /// A hash that names the KEM key, and changes when the key is replaced. It is no fingerprint to pin.
    pub fn digest(&self) -> &[u8; 32] {
        self.kem.id()
    }

    /// How many bytes fit in a first flight.
    pub fn max_early_data(&self) -> usize {
        self.max_early_data as usize
    }

    /// The application protocol that the server speaks, if it names one.
    pub fn alpn(&self) -> Option<&str> {
        self.endpoint.alpn.as_deref()
    }

    /// The server's name, if it has one.
    pub fn server_name(&self) -> Option<&str> {
        self.endpoint.server_name.as_deref()
    }

    /// Whether the server takes first flights over QUIC.
    pub fn offers_quic(&self) -> bool {
        self.quic_parameters().is_some()
    }

    /// When the last epoch that it has ends.
    pub fn expires(&self) -> SystemTime {
        self.schedule.start_of(self.kem.epochs().end).into()
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Kind::ServerKey.header().to_vec();
        put_sized(&mut bytes, &self.kem.to_bytes());
        self.schedule.write(&mut bytes);
        bytes.extend(self.max_early_data.to_be_bytes());
        put_sized(&mut bytes, self.alpn().unwrap_or_default().as_bytes());
        put_sized(&mut bytes, self.server_name().unwrap_or_default().as_bytes());
        bytes.push(self.pins().len() as u8);
        bytes.extend(self.pins().as_flattened());
        put_sized(&mut bytes, &self.extensions);
        bytes
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::open(Kind::ServerKey, bytes)?;
        let kem = PublicKey::from_bytes(reader.sized()?)?;
        let schedule = Schedule::read(&mut reader)?;
        let max_early_data = reader.u32()?;
        if !(1..=MAX_EARLY_DATA).contains(&max_early_data) {
            return Err(DecodeError::Invalid("early data limit"));
        }
        let text =
            |field: &[u8]| (!field.is_empty()).then(|| String::from_utf8_lossy(field).into());
        let (alpn, server_name) = (text(reader.sized()?), text(reader.sized()?));
        let pins = (0..reader.u8()?).map(|_| reader.array().copied()).collect::<Result<_, _>>()?;
        let extensions = reader.sized()?.to_vec();
        let quic_parameters = extension(&extensions, QUIC).map(Vec::from);
        let reads_proofs = extension(&extensions, READS_PROOFS).is_some();
        let ml_kem =
            extension(&extensions, ML_KEM).map(ml_kem::PublicKey::from_bytes).transpose()?;
        let endpoint = Endpoint { alpn, server_name, pins, quic_parameters, reads_proofs };
        reader.finish()?;
        endpoint.check().map_err(DecodeError::Invalid)?;
        Ok(Self { kem, ml_kem, schedule, max_early_data, endpoint, extensions })
    }
}

impl KeyFields for ServerKey {
    fn new(catalog: &Catalog, endpoint: Endpoint) -> Self {
        let (ml_kem, mut extensions) = (catalog.ml_kem.current().cloned(), Vec::new());
        for (tag, field) in [
            (QUIC, endpoint.quic_parameters.as_deref()),
            (ML_KEM, ml_kem.as_ref().map(ml_kem::PublicKey::as_bytes)),
            (READS_PROOFS, endpoint.reads_proofs.then_some(&[])),
        ] {
            if let Some(field) = field {
                extensions.push(tag);
                put_sized(&mut extensions, field);
            }
        }
        let (kem, schedule) = (catalog.key.clone(), catalog.schedule);
        Self { kem, ml_kem, schedule, max_early_data: MAX_EARLY_DATA, endpoint, extensions }
    }

    fn kem(&self) -> &PublicKey {
        &self.kem
    }

    fn ml_kem(&self) -> Option<&ml_kem::PublicKey> {
        self.ml_kem.as_ref()
    }

    fn reads_proofs(&self) -> bool {
        // A cluster's keeper is upgraded last, so only its ML-KEM key shows that every server reads them.
        self.endpoint.reads_proofs && self.is_post_quantum()
    }

    fn encapsulate(
        &self,
        epoch: u64,
        mut entropy: Entropy,
    ) -> Result<(Vec<u8>, SharedSecret), Error> {
        let puncturable = self.kem.encapsulate(epoch, entropy.split())?;
        Ok(match &self.ml_kem {
            Some(key) => key.wrap(puncturable, entropy),
            None => puncturable,
        })
    }

    fn schedule(&self) -> Schedule {
        self.schedule
    }

    fn pins(&self) -> &[Pin] {
        &self.endpoint.pins
    }

    fn quic_parameters(&self) -> Option<&[u8]> {
        self.endpoint.quic_parameters.as_deref()
    }
}

/// The first field with this tag. Whatever does not read as a tag and a field ends the search.
fn extension(extensions: &[u8], wanted: u8) -> Option<&[u8]> {
    let mut reader = Reader::new(extensions);
    std::iter::from_fn(|| Some((reader.u8().ok()?, reader.sized().ok()?)))
        .find_map(|(tag, field)| (tag == wanted).then_some(field))
}

impl fmt::Display for ServerKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text::encode(LABEL, &self.to_bytes()))
    }
}

impl FromStr for ServerKey {
    type Err = DecodeError;

    fn from_str(text: &str) -> Result<Self, DecodeError> {
        Self::from_text(text.as_bytes())
    }
}
