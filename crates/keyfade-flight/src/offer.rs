//! Reading a ClientHello: its flight, and what it says about its sender.

use data_encoding::BASE64URL_NOPAD;
use keyfade_core::encoding::{Kind, Reader};

use crate::admission::Offer;
use crate::answer;
use crate::endpoint::REFRESH_ALPN;
use crate::options::{self, Options};

const SERVER_NAME: u16 = 0;
const SUPPORTED_GROUPS: u16 = 10;
const ALPN: u16 = 16;
const PRE_SHARED_KEY: u16 = 41;
const EARLY_DATA: u16 = 42;
const X25519_ML_KEM_768: &[u8] = &[0x11, 0xec];

/// What any ClientHello says about its sender, with or without a flight.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Greeting {
    pub options: Option<Options>,
    /// As it was sent. Empty if the hello names no server.
    pub server_name: Vec<u8>,
    /// The ALPN list, as it was sent.
    protocols: Vec<u8>,
    is_keyfade: bool,
}

impl Greeting {
    pub fn in_extensions<'a>(extension: impl Fn(u16) -> Option<&'a [u8]>) -> Self {
        let list = |kind| vector(&mut Reader::new(extension(kind)?));
        let options = extension(options::EXTENSION).and_then(|it| Options::from_bytes(it).ok());
        let server_name =
            list(SERVER_NAME).and_then(|names| vector(&mut Reader::new(names.get(1..)?)));
        // Other clients offer several groups.
        let is_keyfade = list(SUPPORTED_GROUPS) == Some(X25519_ML_KEM_768)
            || extension(answer::EXTENSION).is_some()
            || list(ALPN).is_some_and(|offered| find_protocol(offered, REFRESH_ALPN).is_some());
        let [server_name, protocols] =
            [server_name, list(ALPN)].map(|bytes| bytes.unwrap_or_default().into());
        Self { options, server_name, protocols, is_keyfade }
    }

    /// Reads a whole ClientHello message, which no TLS library has checked.
    pub fn in_hello(message: &[u8]) -> Self {
        extensions_of(message).map(Self::in_extensions).unwrap_or_default()
    }

    /// The ALPN protocols that the client offers.
    pub fn protocols(&self) -> impl Iterator<Item = &[u8]> {
        let mut list = Reader::new(&self.protocols);
        std::iter::from_fn(move || short_vector(&mut list))
    }

    /// Whether the client needs a certificate with a pinned key. A keyfade client that does not say is
    /// taken to need one if `server.pub` has pins.
    pub fn needs_pinned_key(&self, publishes_pins: bool) -> bool {
        self.options.map_or(self.is_keyfade && publishes_pins, |it| !it.trusts_authorities)
    }
}

impl Offer {
    /// What keyfade's own client offers, with early data and no server name.
    pub fn of(ciphertext: Vec<u8>) -> Self {
        let identity = ciphertext.clone();
        Self {
            identity,
            ciphertext,
            server_name: None,
            asks_for_clearance: true,
            reads_dates: true,
            has_early_data: true,
            key_check: None,
        }
    }

    /// Reads a whole ClientHello message, which no TLS library has checked.
    pub fn in_hello(message: &[u8]) -> Option<Self> {
        Self::in_extensions(extensions_of(message)?)
    }

    /// Only the first identity counts, since only it can carry early data. Any other kind of
    /// identity, such as another server's session ticket, leaves an ordinary handshake. So does a
    /// refresh.
    pub fn in_extensions<'a>(extension: impl Fn(u16) -> Option<&'a [u8]>) -> Option<Self> {
        let list = |kind| vector(&mut Reader::new(extension(kind)?));
        if list(ALPN).is_some_and(|offered| find_protocol(offered, REFRESH_ALPN).is_some()) {
            return None;
        }
        let identity = vector(&mut Reader::new(list(PRE_SHARED_KEY)?))?.to_vec();
        // Stock programs take an identity only as text.
        let ciphertext = BASE64URL_NOPAD.decode(&identity).unwrap_or_else(|_| identity.clone());
        let Greeting { options, server_name, .. } = Greeting::in_extensions(&extension);
        let kinds = [Kind::MlKemFlight, Kind::TbBfeCiphertext, Kind::BfeCiphertext];
        kinds.iter().any(|kind| kind.labels(&ciphertext)).then(|| Self {
            identity,
            ciphertext,
            server_name: (!server_name.is_empty())
                .then(|| String::from_utf8_lossy(&server_name).into()),
            key_check: options.and_then(|options| options.key_check),
            asks_for_clearance: extension(answer::EXTENSION) == Some(&answer::REQUEST),
            reads_dates: options.is_some(),
            has_early_data: extension(EARLY_DATA).is_some(),
        })
    }
}

/// The first handshake message in a client's TLS records, or `None` while more bytes are needed. For
/// bytes that are no handshake, it is empty.
pub fn hello_in_records(bytes: &[u8]) -> Option<Vec<u8>> {
    const HANDSHAKE: u8 = 22;
    let (records, mut message) = (&mut Reader::new(bytes), Vec::new());
    loop {
        if records.u8().ok()? != HANDSHAKE {
            return Some(Vec::new());
        }
        let _version = records.u16().ok()?;
        message.extend(vector(records)?);
        if let [_, a, b, c, body @ ..] = &message[..]
            && body.len() >= u32::from_be_bytes([0, *a, *b, *c]) as usize
        {
            return Some(message);
        }
    }
}

fn extensions_of<'a>(message: &'a [u8]) -> Option<impl Fn(u16) -> Option<&'a [u8]>> {
    let reader = &mut Reader::new(message);
    let _type_length_version_and_random = reader.take(38).ok()?;
    let _session_id = short_vector(reader)?;
    let _cipher_suites = vector(reader)?;
    let _compression = short_vector(reader)?;
    let extensions = vector(reader)?;
    Some(move |wanted| {
        let list = &mut Reader::new(extensions);
        std::iter::from_fn(|| Some((list.u16().ok()?, vector(list)?)))
            .find_map(|(kind, body)| (kind == wanted).then_some(body))
    })
}

/// `wanted`, as it stands in an ALPN list.
pub fn find_protocol<'a>(offered: &'a [u8], wanted: &str) -> Option<&'a [u8]> {
    let list = &mut Reader::new(offered);
    std::iter::from_fn(|| short_vector(list)).find(|protocol| *protocol == wanted.as_bytes())
}

/// A TLS vector with a two-byte length.
fn vector<'a>(reader: &mut Reader<'a>) -> Option<&'a [u8]> {
    reader.u16().and_then(|len| reader.take(len.into())).ok()
}

fn short_vector<'a>(reader: &mut Reader<'a>) -> Option<&'a [u8]> {
    reader.u8().and_then(|len| reader.take(len.into())).ok()
}
