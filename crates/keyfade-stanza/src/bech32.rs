//! Bech32 without a length limit, as age writes keys.

use ::bech32::Hrp;
use age_core::primitives::{bech32_decode, bech32_encode_to_fmt};
use keyfade_core::DecodeError;
use zeroize::Zeroizing;

const CHECKSUM_LEN: usize = 6;

/// Encodes in lower case. `label` must be a valid human-readable part.
pub fn encode(label: &str, bytes: &[u8]) -> String {
    // The text may be a secret, and a string that grows leaves copies behind.
    let mut text = String::with_capacity(encoded_len(label, bytes));
    let _ = bech32_encode_to_fmt(&mut text, Hrp::parse_unchecked(label), bytes);
    text
}

/// The length of [`encode`]'s result.
pub fn encoded_len(label: &str, bytes: &[u8]) -> usize {
    label.len() + "1".len() + (8 * bytes.len()).div_ceil(5) + CHECKSUM_LEN
}

/// Decodes text in any letter case. It fails if the checksum is wrong or the label is another.
pub fn decode(label: &str, text: &str) -> Result<Zeroizing<Vec<u8>>, DecodeError> {
    bech32_decode(
        &Zeroizing::new(text.to_ascii_lowercase()),
        |_| DecodeError::Checksum,
        |found| if found.as_str() == label { Ok(()) } else { Err(DecodeError::WrongKind) },
        |_, bytes| {
            let mut decoded = Zeroizing::new(Vec::with_capacity(text.len()));
            decoded.extend(bytes);
            Ok(decoded)
        },
    )
}
