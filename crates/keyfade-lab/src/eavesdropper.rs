//! Reads a recorded first flight as an eavesdropper with a stolen secret would, by the TLS 1.3 key
//! schedule of RFC 8446, section 7, for `TLS_AES_128_GCM_SHA256`.

use keyfade_core::SharedSecret;
use keyfade_core::encoding::Reader;
use keyfade_flight::access::Policy;
use keyfade_flight::admission::{Flight, Offer, Slot};
use keyfade_flight::catalog::Catalog;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sha::sha256;
use openssl::sign::Signer;
use openssl::symm::{Cipher, decrypt_aead};

use crate::Result;

const HANDSHAKE: u8 = 22;
const APPLICATION_DATA: u8 = 23;

/// The flight in a recording, for a thief who has the server's `catalog`.
pub fn flight(recording: &[u8], catalog: &Catalog) -> Option<Flight> {
    let offer = Offer::in_hello(records(recording).next()?.1)?;
    Flight::check(&offer, catalog, &Policy::default()).ok()
}

/// The PSK that this slot gives, if any.
pub fn psk(flight: &Flight, number: u32, slot: &[u8]) -> Option<SharedSecret> {
    Slot { number, bytes: slot.to_vec().into() }.open(flight).accepted()
}

/// The flight's first record of early data, if `psk` decrypts it.
pub fn early_data(flight: &[u8], psk: &[u8]) -> Result<Option<Vec<u8>>> {
    let record = |kind| records(flight).find(|(header, _)| header[0] == kind);
    let (Some((_, hello)), Some((header, body))) = (record(HANDSHAKE), record(APPLICATION_DATA))
    else {
        return Ok(None);
    };
    let traffic = expand(&extract(&[0; 32], psk)?, "c e traffic", &sha256(hello), 32)?;
    let (key, nonce) = (expand(&traffic, "key", &[], 16)?, expand(&traffic, "iv", &[], 12)?);
    let (body, tag) = body.split_last_chunk::<16>().ok_or("a record is too short")?;
    let opened = decrypt_aead(Cipher::aes_128_gcm(), &key, Some(&nonce), header, body, tag).ok();
    // The last byte is the record's real type.
    Ok(opened.and_then(|plain| Some(plain.split_last()?.1.to_vec())))
}

/// Each whole TLS record, as its header and body.
pub fn records(bytes: &[u8]) -> impl Iterator<Item = (&[u8; 5], &[u8])> {
    let mut reader = Reader::new(bytes);
    std::iter::from_fn(move || {
        let header = reader.array::<5>().ok()?;
        Some((header, reader.take(u16::from_be_bytes([header[3], header[4]]).into()).ok()?))
    })
}

/// HKDF-Extract, which is HMAC-SHA-256.
pub fn extract(salt: &[u8], input: &[u8]) -> Result<Vec<u8>> {
    let key = PKey::hmac(salt)?;
    Ok(Signer::new(MessageDigest::sha256(), &key)?.sign_oneshot_to_vec(input)?)
}

/// HKDF-Expand-Label, for at most 32 bytes.
pub fn expand(secret: &[u8], label: &str, context: &[u8], len: u8) -> Result<Vec<u8>> {
    let label = format!("tls13 {label}");
    let lengths = [0, len, label.len() as u8];
    let info = [&lengths[..], label.as_bytes(), &[context.len() as u8], context, &[1]].concat();
    Ok(extract(secret, &info)?[..len.into()].to_vec())
}
