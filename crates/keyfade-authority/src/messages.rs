//! The service's protocol: a greeting, one request, its answer, and the authority's signed edition.

use std::collections::BTreeSet;

use keyfade_core::DecodeError;
use keyfade_core::encoding::{Kind, Reader, fields, object, read_whole, secret_object};
use keyfade_identity::{Authority, Identity, PeriodKey, Signer};
use zeroize::Zeroizing;

use crate::Refusal;
use crate::token::Secret;

pub(crate) const ALPN: &str = "keyfade-authority/1";
/// An answer with this many keys may have left more out.
pub(crate) const MAX_KEYS: usize = 256;
/// Room for the longest chain of master keys, and for a full answer of the largest scheme.
pub(crate) const MAX_SERVICE_MESSAGE_LEN: usize = 4 << 20;
/// Room to list every key of the largest key file.
pub(crate) const MAX_REQUEST_LEN: usize = 2 << 20;

/// The authority's current public key, and its signature on the channel.
pub(crate) struct Greeting {
    pub(crate) authority: Authority,
    pub(crate) proof: Vec<u8>,
}

pub(crate) struct Request {
    pub(crate) identity: Identity,
    pub(crate) credential: Secret,
    /// With one, the request enrols the credential first.
    pub(crate) invitation: Option<Secret>,
    /// The index of the earliest period wanted.
    pub(crate) first: u64,
    /// That of the latest, or else the current period.
    pub(crate) last: Option<u64>,
    /// The period index and master key fingerprint of each key that the member has already.
    pub(crate) held: BTreeSet<(u64, [u8; 8])>,
}

/// The signer is the current period's, and the keys are the oldest that were missing.
pub(crate) struct Granted {
    pub(crate) signer: Signer,
    pub(crate) keys: Vec<PeriodKey>,
}

impl Greeting {
    pub(crate) fn encode(authority: &Authority, proof: &[u8]) -> Vec<u8> {
        object(Kind::Greeting, &[authority.as_bytes(), proof])
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let [authority, proof] = fields(Kind::Greeting, bytes)?;
        Ok(Self { authority: Authority::from_bytes(authority)?, proof: proof.into() })
    }
}

impl Request {
    pub(crate) fn encode(&self) -> Zeroizing<Vec<u8>> {
        let periods: Vec<u8> =
            [self.first].into_iter().chain(self.last).flat_map(u64::to_be_bytes).collect();
        let held: Vec<u8> = (self.held.iter())
            .flat_map(|&(period, master)| period.to_be_bytes().into_iter().chain(master))
            .collect();
        let invitation = self.invitation.as_ref().map_or(&[][..], |secret| &secret[..]);
        let identity = self.identity.as_str().as_bytes();
        secret_object(
            Kind::KeyRequest,
            &[identity, &self.credential[..], invitation, &periods, &held],
        )
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let [identity, credential, invitation, periods, held] = fields(Kind::KeyRequest, bytes)?;
        let secret = |field| read_whole(field, Reader::array).map(|secret| Zeroizing::new(*secret));
        let (first, last) = read_whole(periods, |reader| {
            Ok((reader.u64()?, (!reader.is_finished()).then(|| reader.u64()).transpose()?))
        })?;
        let entry = |bytes| read_whole(bytes, |reader| Ok((reader.u64()?, *reader.array()?)));
        Ok(Self {
            identity: Identity::from_bytes(identity)?,
            credential: secret(credential)?,
            invitation: (!invitation.is_empty()).then(|| secret(invitation)).transpose()?,
            first,
            last,
            held: held.chunks(16).map(entry).collect::<Result<_, _>>()?,
        })
    }
}

pub(crate) fn encode_answer(answer: &Result<Granted, Refusal>) -> Zeroizing<Vec<u8>> {
    match answer {
        Ok(Granted { signer, keys }) => {
            let (signer, keys) =
                (signer.to_bytes(), Vec::from_iter(keys.iter().map(PeriodKey::to_bytes)));
            let mut fields = vec![&[0], signer.as_ref()];
            fields.extend(keys.iter().map(AsRef::as_ref));
            secret_object(Kind::KeyAnswer, &fields)
        }
        Err(reason) => secret_object(Kind::KeyAnswer, &[&[*reason as u8]]),
    }
}

pub(crate) fn decode_answer(bytes: &[u8]) -> Result<Result<Granted, Refusal>, DecodeError> {
    let mut reader = Reader::open(Kind::KeyAnswer, bytes)?;
    if let code @ 1.. = read_whole(reader.sized()?, Reader::u8)? {
        return Ok(Err(Refusal::from_code(code)));
    }
    let mut granted = Granted { signer: Signer::from_bytes(reader.sized()?)?, keys: Vec::new() };
    while !reader.is_finished() && granted.keys.len() < MAX_KEYS {
        granted.keys.push(PeriodKey::from_bytes(reader.sized()?)?);
    }
    reader.finish().map(|()| Ok(granted))
}

/// Lets a fuzzer reach the three decoders without a connection.
#[cfg(feature = "fuzzing")]
pub fn is_message(bytes: &[u8]) -> bool {
    Greeting::decode(bytes).is_ok()
        || Request::decode(bytes).is_ok()
        || decode_answer(bytes).is_ok()
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use keyfade_identity::{AuthoritySecret, Entropy, Periods, Scheme};

    use super::*;

    fn message(kind: u8, fields: &[&[u8]]) -> Vec<u8> {
        let sized = |field: &&[u8]| [&(field.len() as u32).to_be_bytes(), *field].concat();
        [b'k', b'f', kind, 1, 1].into_iter().chain(fields.iter().flat_map(sized)).collect()
    }

    /// The keys inside have frozen samples of their own.
    #[test]
    fn version_1_is_frozen() {
        let periods = b"\0\0\0\0\0\0\0\x03\0\0\0\0\0\0\0\x09";
        let held = b"\0\0\0\0\0\0\0\x04masterid";
        let bytes = message(0x5b, &[b"ann", &[1; 32], &[2; 32], periods, held]);
        let request = Request::decode(&bytes).unwrap();
        assert_eq!((request.identity.as_str(), *request.credential), ("ann", [1; 32]));
        assert_eq!((request.first, request.last), (3, Some(9)));
        assert_eq!((&request.held, &*request.encode()), (&[(4, *b"masterid")].into(), &bytes));

        let periods = Periods::every(std::time::Duration::from_secs(86_400)).unwrap();
        let secret =
            AuthoritySecret::generate(Scheme::BonehFranklin, periods, Entropy::from_seed(&[3; 32]));
        let authority = secret.authority();
        let bytes = message(0x5a, &[authority.as_bytes(), b"proof"]);
        let greeting = Greeting::decode(&bytes).unwrap();
        assert_eq!(Greeting::encode(&greeting.authority, &greeting.proof), bytes);

        let address = authority.address(&request.identity, UNIX_EPOCH);
        let (signer, key) = (secret.certify(&address).unwrap(), secret.issue(&address).unwrap());
        let bytes = message(0x5c, &[&[0], signer.to_bytes().as_ref(), key.to_bytes().as_ref()]);
        assert_eq!(*encode_answer(&decode_answer(&bytes).unwrap()), bytes);
        assert_eq!(decode_answer(&message(0x5c, &[&[4]])).unwrap().err(), Some(Refusal::Revoked));
    }
}
