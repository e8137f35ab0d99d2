//! The binary framing of every stored or sent object. Integers are big-endian.

use zeroize::Zeroizing;

/// Length of the header that starts every object.
pub const HEADER_LEN: usize = 5;

const MAGIC: [u8; 2] = *b"kf";
/// BLS12-381, SHA-512, Ed25519 and ChaCha20-Poly1305.
const SUITE: u8 = 1;

/// What an object is. A number is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    KeyFile = 0x01,
    Anchor = 0x02,
    TbBfePublicKey = 0x10,
    TbBfeSecretKey = 0x11,
    TbBfeCiphertext = 0x12,
    BfePublicKey = 0x14,
    BfeSecretKey = 0x15,
    BfeCiphertext = 0x16,
    PfsePublicKey = 0x18,
    PfseSecretKey = 0x19,
    PfseCiphertext = 0x1a,
    PfseHelperKey = 0x1b,
    PfseHelperAnswer = 0x1c,
    ServerKey = 0x20,
    ServerState = 0x21,
    ReplayRecord = 0x22,
    ClearanceRequest = 0x23,
    Answer = 0x24,
    Refresh = 0x25,
    ClientCache = 0x26,
    StoreKey = 0x27,
    SlotFile = 0x28,
    Catalog = 0x29,
    MlKemFlight = 0x2a,
    HelloOptions = 0x2b,
    ClientProof = 0x2c,
    Receipt = 0x2d,
    PathCache = 0x2e,
    ShardRecord = 0x2f,
    Recipient = 0x30,
    FileSecretKey = 0x31,
    IdentityPath = 0x32,
    JournalEntry = 0x33,
    ClockRecord = 0x34,
    FileKeyBackup = 0x35,
    BackupList = 0x36,
    NtruPublicKey = 0x40,
    NtruMasterKey = 0x41,
    NtruUserKey = 0x42,
    NtruCiphertext = 0x43,
    BonehFranklinPublicKey = 0x44,
    BonehFranklinMasterKey = 0x45,
    BonehFranklinUserKey = 0x46,
    BonehFranklinCiphertext = 0x47,
    HibePublicKey = 0x48,
    HibeSecretKey = 0x49,
    HibeCiphertext = 0x4a,
    Authority = 0x50,
    AuthoritySecret = 0x51,
    NameRecipient = 0x52,
    NameCiphertext = 0x53,
    PeriodKey = 0x54,
    Signer = 0x55,
    Signature = 0x56,
    GenerationSecret = 0x57,
    Invitation = 0x58,
    Credential = 0x59,
    Greeting = 0x5a,
    KeyRequest = 0x5b,
    KeyAnswer = 0x5c,
    Edition = 0x5d,
    GroupPublicKey = 0x60,
    GroupMasterKey = 0x61,
    GroupUserKey = 0x62,
    GroupHeader = 0x63,
    GroupFile = 0x64,
    Revocations = 0x65,
    GroupRegister = 0x66,
}

impl Kind {
    /// The bytes that start an object of this kind.
    pub const fn header(self) -> [u8; HEADER_LEN] {
        [MAGIC[0], MAGIC[1], self as u8, self.version(), SUITE]
    }

    /// The version that this release writes. It reads every earlier one too.
    const fn version(self) -> u8 {
        match self {
            Self::ServerState | Self::ClientCache | Self::Catalog => 2,
            Self::Revocations | Self::GroupRegister => 2,
            _ => 1,
        }
    }

    /// Whether `bytes` claim to be of this kind, in any version and suite.
    pub fn labels(self, bytes: &[u8]) -> bool {
        bytes.starts_with(&self.header()[..3])
    }
}

/// Why bytes or text are not the object that was asked for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// The input is some other kind of object, or not keyfade's at all.
    #[error("it is not the expected kind of keyfade data")]
    WrongKind,
    /// The format version or suite is unknown to this release.
    #[error("it uses format version {version}, suite {suite}; upgrade keyfade to read it")]
    #[non_exhaustive]
    Unsupported {
        /// The version found.
        version: u8,
        /// The suite found.
        suite: u8,
    },
    /// The input ends early.
    #[error("it is cut short")]
    Truncated,
    /// The input goes on after the object's end.
    #[error("it has extra bytes at the end")]
    TrailingBytes,
    /// The named field holds a value that is not allowed.
    #[error("its {0} is not valid")]
    Invalid(&'static str),
    /// The text was changed or cut after it was written.
    #[error("its checksum does not match, so it was changed or cut short; copy it again")]
    Checksum,
    /// The text is UTF-16, as Windows PowerShell's `>` writes it.
    #[error("it is UTF-16 text; save it as UTF-8")]
    Utf16,
    /// The text holds several different keys.
    #[error("it holds more than one key; keep just one")]
    SeveralKeys,
    /// The input is longer than the limit, in bytes.
    #[error("it is longer than the limit of {0} bytes")]
    TooLong(usize),
}

/// A cursor that never reads past its input and never allocates.
pub struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    /// Reads bytes that have no header.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// Checks the header and stops after it.
    pub fn open(kind: Kind, bytes: &'a [u8]) -> Result<Self, DecodeError> {
        Self::open_versioned(kind, bytes).map(|(reader, _)| reader)
    }

    /// Like [`Self::open`], for a kind that has several versions. Also returns the version.
    pub fn open_versioned(kind: Kind, bytes: &'a [u8]) -> Result<(Self, u8), DecodeError> {
        let mut reader = Self(bytes);
        let [.., version, suite] = *reader.array::<HEADER_LEN>()?;
        if !kind.labels(bytes) {
            return Err(DecodeError::WrongKind);
        }
        if !(1..=kind.version()).contains(&version) || suite != SUITE {
            return Err(DecodeError::Unsupported { version, suite });
        }
        Ok((reader, version))
    }

    pub fn take(&mut self, len: usize) -> Result<&'a [u8], DecodeError> {
        self.0.split_off(..len).ok_or(DecodeError::Truncated)
    }

    pub fn array<const N: usize>(&mut self) -> Result<&'a [u8; N], DecodeError> {
        let (head, rest) = self.0.split_first_chunk().ok_or(DecodeError::Truncated)?;
        self.0 = rest;
        Ok(head)
    }

    pub fn u8(&mut self) -> Result<u8, DecodeError> {
        Ok(u8::from_be_bytes(*self.array()?))
    }

    pub fn u16(&mut self) -> Result<u16, DecodeError> {
        Ok(u16::from_be_bytes(*self.array()?))
    }

    pub fn u32(&mut self) -> Result<u32, DecodeError> {
        Ok(u32::from_be_bytes(*self.array()?))
    }

    pub fn u64(&mut self) -> Result<u64, DecodeError> {
        Ok(u64::from_be_bytes(*self.array()?))
    }

    /// Reads a field written by [`put_sized`].
    pub fn sized(&mut self) -> Result<&'a [u8], DecodeError> {
        let len = self.u32()?;
        self.take(len as usize)
    }

    pub fn is_finished(&self) -> bool {
        self.0.is_empty()
    }

    /// Everything not yet read.
    pub fn rest(self) -> &'a [u8] {
        self.0
    }

    /// Fails unless the whole input was read.
    pub fn finish(self) -> Result<(), DecodeError> {
        match self.0 {
            [] => Ok(()),
            _ => Err(DecodeError::TrailingBytes),
        }
    }
}

// The input may be a secret key.
impl std::fmt::Debug for Reader<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Reader({} bytes left)", self.0.len())
    }
}

/// Appends `field` after its length as four bytes.
pub fn put_sized(out: &mut Vec<u8>, field: &[u8]) {
    let len = u32::try_from(field.len()).expect("every field's limit is far below 4 GiB");
    out.extend(len.to_be_bytes());
    out.extend(field);
}

/// The header, then each field after its length, in one allocation that is wiped on drop.
pub fn secret_object(kind: Kind, fields: &[&[u8]]) -> Zeroizing<Vec<u8>> {
    let len = HEADER_LEN + fields.iter().map(|field| 4 + field.len()).sum::<usize>();
    let mut bytes = Zeroizing::new(Vec::with_capacity(len));
    bytes.extend(kind.header());
    fields.iter().for_each(|field| put_sized(&mut bytes, field));
    bytes
}

/// Like [`secret_object`], for public data.
pub fn object(kind: Kind, fields: &[&[u8]]) -> Vec<u8> {
    std::mem::take(&mut secret_object(kind, fields))
}

/// The fields of an [`object`] that has exactly `N`.
pub fn fields<const N: usize>(kind: Kind, bytes: &[u8]) -> Result<[&[u8]; N], DecodeError> {
    let (mut reader, mut fields) = (Reader::open(kind, bytes)?, [&[][..]; N]);
    for field in &mut fields {
        *field = reader.sized()?;
    }
    reader.finish().map(|()| fields)
}

/// Reads all of a field that has no header.
pub fn read_whole<'a, T>(
    field: &'a [u8],
    read: impl FnOnce(&mut Reader<'a>) -> Result<T, DecodeError>,
) -> Result<T, DecodeError> {
    let mut reader = Reader::new(field);
    let value = read(&mut reader)?;
    reader.finish().map(|()| value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn header_faults_are_told_apart() {
        let open = |bytes: &[u8]| Reader::open(Kind::Anchor, bytes).map(drop);
        assert_eq!(open(b"kf\x02\x01\x01"), Ok(()));
        assert_eq!(open(b"kf\x02\x01"), Err(DecodeError::Truncated));
        assert_eq!(open(b"kf\x01\x01\x01"), Err(DecodeError::WrongKind));
        let newer = DecodeError::Unsupported { version: 2, suite: 1 };
        assert_eq!(open(b"kf\x02\x02\x01"), Err(newer));
    }

    #[test]
    fn a_length_past_the_input_is_truncation() {
        let mut reader = Reader::new(&[0xff, 0xff, 0xff, 0xff, 1]);
        assert_eq!(reader.sized(), Err(DecodeError::Truncated));
    }
}
