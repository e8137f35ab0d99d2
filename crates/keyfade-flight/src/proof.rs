//! A client's proof of identity, which starts its stream. The server answers with a [receipt](crate::receipt).
//!
//! TLS 1.3 allows no client certificate in a PSK handshake, and one would come a round trip too late.
//! So the client sends its chain and a signature as the first bytes of its stream, on every path. The
//! construction is ours, modelled on TLS's CertificateVerify (RFC 8446, section 4.4.3).

use keyfade_core::encoding::{HEADER_LEN, Kind, Reader};
use keyfade_core::{DecodeError, hash};

use crate::endpoint::MAX_EARLY_DATA;
use crate::refusal::Refusal;

/// A proof is padded to one of these, so that its length says little about the client.
pub const SIZES: [usize; 4] = [1024, 2048, 4096, 8192];
pub const MAX_CERTIFICATES: usize = 8;
/// The bytes that give a proof's [size](Proof::size).
pub const PREFIX_LEN: usize = HEADER_LEN + 2;

/// When a proof travels. The server picks the form from what TLS did with the early data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// In accepted early data. It uses TLS's early exporter, and signs the early data too.
    Early,
    /// After the handshake, once the client trusts the server. It uses the ordinary exporter.
    Late,
}

/// What ties a proof to one connection.
#[derive(Clone, Copy, Debug)]
pub struct Binding<'a> {
    pub form: Form,
    /// TLS's export for the form's [label](Form::label), with an empty context.
    pub exported: [u8; 32],
    /// The digest of the flight's KEM key. The late form ignores it, since either side may lack the key.
    pub key_digest: &'a [u8],
    /// As in the ClientHello. Empty if it names no server.
    pub server_name: &'a [u8],
    pub alpn: &'a [u8],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proof<'a> {
    /// In DER, starting with the client's own certificate. Never empty.
    pub chain: Vec<&'a [u8]>,
    /// How many bytes of early data follow the proof. The server takes no others.
    pub data_len: usize,
    pub signature: &'a [u8],
}

impl Form {
    pub fn label(self) -> &'static str {
        match self {
            Self::Early => "EXPORTER-keyfade-early-proof",
            Self::Late => "EXPORTER-keyfade-late-proof",
        }
    }
}

impl Binding<'_> {
    /// The message that the client signs. `data` is the early data, and empty in the late form.
    pub fn message(&self, chain: &[&[u8]], data: &[u8]) -> Vec<u8> {
        let (context, key_digest) = match self.form {
            Form::Early => (&b"keyfade, early client proof\0"[..], self.key_digest),
            Form::Late => (&b"keyfade, late client proof\0"[..], &[][..]),
        };
        let (chain, data_len) = (hash::wide("proof/chain", chain), data.len() as u64);
        let (data, data_len) = (hash::wide("proof/data", &[data]), data_len.to_be_bytes());
        let fields =
            [&self.exported[..], key_digest, self.server_name, self.alpn, &chain, &data_len, &data];
        [&[b' '; 64][..], context, &hash::wide("proof", &fields)].concat()
    }
}

impl<'a> Proof<'a> {
    /// The size of a proof with this chain and a signature of at most this length, if it has one.
    pub fn size_for(chain: &[&[u8]], max_signature_len: usize) -> Option<usize> {
        let chain_len: usize = chain.iter().map(|certificate| 2 + certificate.len()).sum();
        let len = PREFIX_LEN + 1 + chain_len + 2 + 2 + max_signature_len;
        let fits = (1..=MAX_CERTIFICATES).contains(&chain.len());
        SIZES.into_iter().find(|&size| fits && len <= size)
    }

    /// `size` is from [`Self::size_for`].
    pub fn to_bytes(&self, size: usize) -> Vec<u8> {
        let number = |value: usize| (value as u16).to_be_bytes();
        let mut bytes = [&Kind::ClientProof.header()[..], &number(size)].concat();
        bytes.push(self.chain.len() as u8);
        for certificate in &self.chain {
            bytes.extend([&number(certificate.len())[..], certificate].concat());
        }
        bytes.extend(
            [&number(self.data_len), &number(self.signature.len()), self.signature].concat(),
        );
        bytes.resize(size, 0);
        bytes
    }

    /// The size of the proof that starts with these bytes.
    pub fn size(prefix: &[u8]) -> Result<usize, Refusal> {
        let size = Reader::open(Kind::ClientProof, prefix).and_then(|mut reader| reader.u16());
        size.ok().map(usize::from).filter(|size| SIZES.contains(size)).ok_or(Refusal::Malformed)
    }

    /// Reads a whole proof. Nothing in it has been verified.
    pub fn from_bytes(bytes: &'a [u8], form: Form) -> Result<Self, Refusal> {
        let size = Self::size(bytes)?;
        let read = || {
            let reader = &mut Reader::new(&bytes[PREFIX_LEN..]);
            let field =
                |reader: &mut Reader<'a>| reader.u16().and_then(|len| reader.take(len.into()));
            let chain = (0..reader.u8()?).map(|_| field(reader)).collect::<Result<_, _>>()?;
            let proof = Self { chain, data_len: reader.u16()?.into(), signature: field(reader)? };
            Ok::<_, DecodeError>(proof)
        };
        let max_data_len = if form == Form::Early { MAX_EARLY_DATA as usize - size } else { 0 };
        let is_valid = |proof: &Self| {
            (1..=MAX_CERTIFICATES).contains(&proof.chain.len())
                && proof.data_len <= max_data_len
                && proof.to_bytes(size) == bytes
        };
        read().ok().filter(is_valid).ok_or(Refusal::Malformed)
    }
}

#[cfg(test)]
mod tests {
    use data_encoding::HEXLOWER;

    use super::*;

    const BINDING: Binding<'_> = Binding {
        form: Form::Early,
        exported: [1; 32],
        key_digest: &[2; 32],
        server_name: b"example.test",
        alpn: b"mqtt",
    };

    fn encoded(certificates: usize, data_len: usize) -> Vec<u8> {
        Proof { chain: vec![b"der"; certificates], data_len, signature: b"sig" }.to_bytes(1024)
    }

    #[test]
    fn the_wire_is_frozen() {
        let bytes = encoded(1, 7);
        assert_eq!(&bytes[..21], b"kf\x2c\x01\x01\x04\x00\x01\0\x03der\0\x07\0\x03sig\0");
        let message = BINDING.message(&[b"der"], b"data");
        assert_eq!(message[..92], [&[32; 64][..], b"keyfade, early client proof\0"].concat());
        assert_eq!(HEXLOWER.encode(&message[92..][..16]), "024beafa3c8458bf9fb84592262ced69");
    }

    #[test]
    fn the_message_covers_every_field() {
        let (chain, data) = (&[&b"a"[..], b"b"][..], b"data");
        let mut messages = vec![
            BINDING.message(chain, data),
            BINDING.message(&[b"ab"], data),
            BINDING.message(chain, b"date"),
            BINDING.message(chain, b"data\0"),
            Binding { form: Form::Late, ..BINDING }.message(chain, data),
            Binding { exported: [3; 32], ..BINDING }.message(chain, data),
            Binding { key_digest: &[3; 32], ..BINDING }.message(chain, data),
            Binding { server_name: b"", ..BINDING }.message(chain, data),
            Binding { alpn: b"", ..BINDING }.message(chain, data),
        ];
        messages.sort();
        messages.dedup();
        assert_eq!(messages.len(), 9);
    }

    #[test]
    fn limits_are_enforced() {
        let reads = |bytes: &[u8], form| Proof::from_bytes(bytes, form).is_ok();
        assert!(reads(&encoded(8, 15_360), Form::Early) && reads(&encoded(1, 0), Form::Late));
        assert!(!reads(&encoded(9, 0), Form::Early) && !reads(&encoded(0, 0), Form::Early));
        assert!(!reads(&encoded(1, 15_361), Form::Early) && !reads(&encoded(1, 1), Form::Late));
        let mut padded = encoded(1, 0);
        padded[1023] = 1;
        assert!(!reads(&padded, Form::Late));
        assert_eq!(Proof::size(b"kf\x2c\x01\x01\x40\x00"), Err(Refusal::Malformed));
        let size = |len| Proof::size_for(&[&vec![0; len]], 64);
        assert_eq!([946, 947, 8114, 8115].map(size), [Some(1024), Some(2048), Some(8192), None]);
    }
}
