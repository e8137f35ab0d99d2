//! Packet protection with AES-128-GCM and SHA-256 (RFC 9001, section 5).
//!
//! quinn takes keys in pairs, and OpenSSL gives a receiving secret later than its sending one, so
//! a key can be handed over empty and filled later. quinn also leaves no room for errors. A key
//! that is empty, or whose cipher fails, opens nothing and seals to zeros.

use std::sync::{Arc, Mutex, OnceLock};

use bytes::BytesMut;
use hkdf::Hkdf;
use keyfade_core::{lock, with_wiped_stack};
use openssl::cipher::Cipher;
use openssl::cipher_ctx::CipherCtx;
use openssl::error::ErrorStack;
use quinn::Side;
use quinn::crypto::{CryptoError, HeaderKey, KeyPair, Keys, PacketKey};
use sha2::Sha256;
use zeroize::Zeroizing;

pub(super) const TAG_LEN: usize = 16;
pub(super) const SAMPLE_LEN: usize = 16;

const INITIAL_SALT: &[u8; 20] =
    b"\x38\x76\x2c\xf7\xf5\x59\x34\xb3\x4d\x17\x9a\xe6\xa4\xc8\x0c\xad\xcc\xbb\x7f\x0a";
const RETRY_KEY: &[u8; 16] = b"\xbe\x0c\x69\x0b\x9f\x66\x57\x5a\x1d\x76\x6b\x54\xe3\x68\xc8\x4e";
const RETRY_NONCE: &[u8; 12] = b"\x46\x15\x99\xd3\x5d\x63\x2b\xf2\x23\x98\x25\xbb";

/// What one direction's keys are derived from.
pub(super) struct Secret(pub(super) Box<Zeroizing<[u8; 32]>>);

impl Secret {
    pub(super) fn extract(salt: &[u8], input: &[u8]) -> Self {
        let extract = || Zeroizing::new(Hkdf::<Sha256>::extract(Some(salt), input).0.into());
        Self(with_wiped_stack(|| Box::new(extract())))
    }

    /// What `sender` protects its Initial packets with. Anyone can compute it.
    pub(super) fn initial(connection_id: &[u8], sender: Side) -> Self {
        let label = if sender.is_client() { "client in" } else { "server in" };
        Self(Self::extract(INITIAL_SALT, connection_id).expand(label))
    }

    /// The secret after a key update.
    pub(super) fn next(&self) -> Self {
        Self(self.expand("quic ku"))
    }

    /// TLS 1.3's `HKDF-Expand-Label`, with no context.
    fn expand<const N: usize>(&self, label: &str) -> Box<Zeroizing<[u8; N]>> {
        let lengths = [0, N as u8, 6 + label.len() as u8];
        let mut output = Box::new(Zeroizing::new([0; N]));
        with_wiped_stack(|| {
            Hkdf::<Sha256>::from_prk(&self.0[..])
                .expect("a secret is as long as a hash")
                .expand_multi_info(&[&lengths, b"tls13 ", label.as_bytes(), &[0]], &mut output[..])
                .expect("no output is longer than a hash");
        });
        output
    }
}

/// Both keys of one direction at one level. Clones are filled together.
#[derive(Clone, Default)]
pub(super) struct Protection {
    pub(super) header: HeaderCipher,
    pub(super) packet: PacketCipher,
}

impl Protection {
    pub(super) fn initial(connection_id: &[u8], sender: Side) -> Self {
        let protection = Self::default();
        protection.fill(&Secret::initial(connection_id, sender));
        protection
    }

    pub(super) fn fill(&self, secret: &Secret) {
        self.header.fill(secret);
        self.packet.fill(secret);
    }
}

pub(super) fn initial_keys(connection_id: &[u8], side: Side) -> Keys {
    let [local, remote] = [side, !side].map(|sender| Protection::initial(connection_id, sender));
    Keys {
        header: KeyPair { local: Box::new(local.header), remote: Box::new(remote.header) },
        packet: KeyPair { local: Box::new(local.packet), remote: Box::new(remote.packet) },
    }
}

/// The integrity tag of a Retry packet, which is given without it.
pub(super) fn retry_tag(original_id: &[u8], packet: &[u8]) -> Option<[u8; TAG_LEN]> {
    let pseudo_packet = [&[original_id.len() as u8], original_id, packet].concat();
    let mut tag = [0; TAG_LEN];
    Aead::new(RETRY_KEY, RETRY_NONCE).ok()?.seal(0, &pseudo_packet, &mut tag).map(|()| tag)
}

#[derive(Clone, Default)]
pub(super) struct PacketCipher(Arc<OnceLock<Mutex<Aead>>>);

impl PacketCipher {
    pub(super) fn from_secret(secret: &Secret) -> Self {
        let cipher = Self::default();
        cipher.fill(secret);
        cipher
    }

    pub(super) fn fill(&self, secret: &Secret) {
        if let Ok(aead) = Aead::new(&secret.expand("quic key"), &secret.expand("quic iv")) {
            self.0.get_or_init(|| Mutex::new(aead));
        }
    }

    /// `body` ends in room for the tag.
    pub(super) fn seal(&self, number: u64, header: &[u8], body: &mut [u8]) {
        if self.0.get().and_then(|aead| lock(aead).seal(number, header, body)).is_none() {
            body.fill(0);
        }
    }

    /// Returns the length of the plaintext, which then starts `body`.
    pub(super) fn open(&self, number: u64, header: &[u8], body: &mut [u8]) -> Option<usize> {
        lock(self.0.get()?).open(number, header, body)
    }
}

impl PacketKey for PacketCipher {
    fn encrypt(&self, number: u64, packet: &mut [u8], header_len: usize) {
        let (header, body) = packet.split_at_mut(header_len);
        self.seal(number, header, body);
    }

    fn decrypt(&self, number: u64, header: &[u8], body: &mut BytesMut) -> Result<(), CryptoError> {
        self.open(number, header, body).map(|len| body.truncate(len)).ok_or(CryptoError)
    }

    fn tag_len(&self) -> usize {
        TAG_LEN
    }

    // Both limits are from RFC 9001, section 6.6.
    fn confidentiality_limit(&self) -> u64 {
        1 << 23
    }

    fn integrity_limit(&self) -> u64 {
        1 << 52
    }
}

struct Aead {
    context: CipherCtx,
    iv: Zeroizing<[u8; 12]>,
}

impl Aead {
    fn new(key: &[u8; 16], iv: &[u8; 12]) -> Result<Self, ErrorStack> {
        let mut context = CipherCtx::new()?;
        context.encrypt_init(Some(Cipher::aes_128_gcm()), Some(key), None)?;
        Ok(Self { context, iv: Zeroizing::new(*iv) })
    }

    fn seal(&mut self, number: u64, header: &[u8], body: &mut [u8]) -> Option<()> {
        let (text, tag) = body.split_last_chunk_mut::<TAG_LEN>()?;
        let nonce = self.nonce(number);
        self.context.encrypt_init(None, None, Some(&nonce)).ok()?;
        self.run(header, text)?;
        self.context.tag(tag).ok()
    }

    fn open(&mut self, number: u64, header: &[u8], body: &mut [u8]) -> Option<usize> {
        let (text, tag) = body.split_last_chunk_mut::<TAG_LEN>()?;
        let nonce = self.nonce(number);
        self.context.decrypt_init(None, None, Some(&nonce)).ok()?;
        self.context.set_tag(tag).ok()?;
        self.run(header, text).map(|()| text.len())
    }

    fn run(&mut self, header: &[u8], text: &mut [u8]) -> Option<()> {
        self.context.cipher_update(header, None).ok()?;
        self.context.cipher_update_inplace(text, text.len()).ok()?;
        self.context.cipher_final(&mut []).ok().map(drop)
    }

    fn nonce(&self, number: u64) -> [u8; 12] {
        let number = u128::from(number).to_be_bytes();
        std::array::from_fn(|i| self.iv[i] ^ number[4 + i])
    }
}

#[derive(Clone, Default)]
pub(super) struct HeaderCipher(Arc<OnceLock<Mutex<CipherCtx>>>);

impl HeaderCipher {
    fn fill(&self, secret: &Secret) {
        let key = secret.expand::<16>("quic hp");
        let Ok(mut context) = CipherCtx::new() else { return };
        if context.encrypt_init(Some(Cipher::aes_128_ecb()), Some(&key[..]), None).is_ok() {
            self.0.get_or_init(|| Mutex::new(context));
        }
    }

    /// Masks or unmasks the first byte's low bits and the packet number.
    fn toggle(&self, number_at: usize, packet: &mut [u8], is_masked: bool) -> Option<()> {
        let sample = packet.get(number_at + 4..)?.get(..SAMPLE_LEN)?;
        // OpenSSL asks for a block to spare.
        let mut mask = [0; 2 * SAMPLE_LEN];
        lock(self.0.get()?).cipher_update(sample, Some(&mut mask)).ok()?;

        let before = packet[0];
        packet[0] ^= mask[0] & if before & 0x80 == 0 { 0x1f } else { 0x0f };
        let last = usize::from(if is_masked { packet[0] } else { before } & 3);
        for i in 0..4 {
            packet[number_at + i] ^= mask[1 + i] * u8::from(i <= last);
        }
        Some(())
    }
}

impl HeaderKey for HeaderCipher {
    fn decrypt(&self, number_at: usize, packet: &mut [u8]) {
        self.toggle(number_at, packet, true);
    }

    fn encrypt(&self, number_at: usize, packet: &mut [u8]) {
        self.toggle(number_at, packet, false);
    }

    fn sample_size(&self) -> usize {
        SAMPLE_LEN
    }
}

/// The vectors are from RFC 9001, appendix A.
#[cfg(test)]
mod tests {
    use super::*;

    const ID: &[u8] = b"\x83\x94\xc8\xf0\x3e\x51\x57\x08";

    fn hex(text: &str) -> Vec<u8> {
        data_encoding::HEXLOWER.decode(text.as_bytes()).unwrap()
    }

    #[test]
    fn the_client_s_initial_keys_match() {
        let secret = Secret::initial(ID, Side::Client);
        assert_eq!(secret.expand::<16>("quic key")[..], hex("1f369613dd76d5467730efcbe3b1a22d"));
        assert_eq!(secret.expand::<12>("quic iv")[..], hex("fa044b2f42a3fd3b46fb255c"));
        assert_eq!(secret.expand::<16>("quic hp")[..], hex("9f50449e04a0e810283a1e9933adedd2"));
    }

    #[test]
    fn the_server_s_initial_packet_matches_and_any_changed_byte_is_refused() {
        let header = hex("c1000000010008f067a5502a4262b50040750001");
        let text = hex("02000000000600405a020000560303eefce7f7b37ba1d1632e96677825ddf739\
                        88cfc79825df566dc5430b9a045a1200130100002e00330024001d00209d3c94\
                        0d89690b84d08a60993c144eca684d1081287c834d5311bcf32bb9da1a002b00\
                        020304");
        let sealed = hex("cf000000010008f067a5502a4262b5004075c0d95a482cd0991cd25b0aac406a\
                          5816b6394100f37a1c69797554780bb38cc5a99f5ede4cf73c3ec2493a1839b3\
                          dbcba3f6ea46c5b7684df3548e7ddeb9c3bf9c73cc3f3bded74b562bfb19fb84\
                          022f8ef4cdd93795d77d06edbb7aaf2f58891850abbdca3d20398c276456cbc4\
                          2158407dd074ee");
        let server = initial_keys(ID, Side::Server);
        let mut packet = [&header[..], &text, &[0; TAG_LEN]].concat();
        server.packet.local.encrypt(1, &mut packet, header.len());
        server.header.local.encrypt(18, &mut packet);
        assert_eq!(packet, sealed);

        let client = initial_keys(ID, Side::Client);
        let open = |mut packet: Vec<u8>| {
            client.header.remote.decrypt(18, &mut packet);
            let mut body = BytesMut::from(&packet[20..]);
            client.packet.remote.decrypt(1, &packet[..20], &mut body).ok().map(|()| body.to_vec())
        };
        for position in 0..sealed.len() {
            let mut changed = sealed.clone();
            changed[position] ^= 1;
            assert_eq!(open(changed), None);
        }
        assert_eq!(open(sealed), Some(text));
    }

    #[test]
    fn the_retry_tag_matches() {
        let tag = retry_tag(ID, &hex("ff000000010008f067a5502a4262b5746f6b656e")).unwrap();
        assert_eq!(tag[..], hex("04a265ba2eff4d829058fb3f0f2496ba"));
    }

    #[test]
    fn the_key_update_matches() {
        let bytes = hex("9ac312a7f877468ebe69422748ad00a15443f18203a07d6060f688f30f21632b");
        let next = Secret(Box::new(Zeroizing::new(bytes.try_into().unwrap()))).next();
        assert_eq!(
            next.0[..],
            hex("1223504755036d556342ee9361d253421a826c9ecdf3c7148684b36b714881f9")
        );
    }

    #[test]
    fn an_empty_key_opens_nothing_and_lets_no_plaintext_out() {
        let (empty, mut body) = (PacketCipher::default(), [7; 40]);
        empty.seal(0, b"header", &mut body);
        assert_eq!((body, empty.open(0, b"header", &mut body)), ([0; 40], None));
    }
}
