//! A thief who holds the server's whole key and controls the network, against a device's request.

use keyfade_flight::admission::{Flight, Offer};
use keyfade_flight::catalog::Catalog;
use keyfade_lab::eavesdropper::{self, expand, extract};
use openssl::sha::sha256;
use openssl::symm::{self, Cipher};

use super::udp::*;
use super::*;

/// The proof of a P-256 device with one intermediate.
const PROOF_LEN: usize = 1024;
const INITIAL_SALT: &[u8] =
    b"\x38\x76\x2c\xf7\xf5\x59\x34\xb3\x4d\x17\x9a\xe6\xa4\xc8\x0c\xad\xcc\xbb\x7f\x0a";

struct Thief {
    catalog: Catalog,
    slots: Vec<Vec<u8>>,
}

/// A TLS or QUIC traffic secret, with the prefix of its labels.
struct Keys(Vec<u8>, &'static str);

impl Thief {
    fn rob(world: &World) -> Self {
        let (catalog, server) = (world.snapshot().catalog(), world.server());
        let slots =
            (1..=catalog.key.filter().slots()).map(|it| server.peek_slot(0, it).unwrap().to_vec());
        Self { slots: slots.collect(), catalog }
    }

    fn early_keys(&self, hello: &[u8], prefix: &'static str) -> Keys {
        let flight =
            Flight::check(&Offer::in_hello(hello).unwrap(), &self.catalog, &Default::default());
        let flight = flight.unwrap();
        let open =
            |&number: &u32| eavesdropper::psk(&flight, number, &self.slots[number as usize - 1]);
        let psk = flight.request().slots.iter().find_map(open).unwrap();
        let early_secret = extract(&[0; 32], psk.as_bytes()).unwrap();
        Keys(expand(&early_secret, "c e traffic", &sha256(hello), 32).unwrap(), prefix)
    }

    /// Replaces a TLS flight's early data with these records, and returns what it was.
    fn rewrite(
        &self,
        flight: &mut Vec<u8>,
        records: impl FnOnce(&[u8]) -> Vec<Vec<u8>>,
    ) -> Vec<u8> {
        let parts = Vec::from_iter(eavesdropper::records(flight));
        let (keys, (header, body)) = (self.early_keys(parts[0].1, ""), parts[2]);
        let mut plain = keys.open(0, header, body);
        assert_eq!(plain.pop(), Some(23));
        flight.truncate(flight.len() - header.len() - body.len());
        for (number, data) in (0..).zip(records(&plain)) {
            let header = [&[23, 3, 3][..], &(data.len() as u16 + 17).to_be_bytes()].concat();
            flight.extend(keys.seal(number, &header, &[&data[..], &[23]].concat()));
        }
        plain
    }

    /// A 0-RTT packet with `frames`, for the connection that these datagrams open.
    fn forge(&self, datagrams: &[Datagram], frames: &[u8]) -> Datagram {
        let first = &datagrams[0];
        let ids_end = 7 + usize::from(first[5]) + usize::from(first[6 + usize::from(first[5])]);
        let initial = extract(INITIAL_SALT, &first[6..][..first[5].into()]).unwrap();
        let initial = Keys(expand(&initial, "client in", &[], 32).unwrap(), "quic ");
        let hello =
            Vec::from_iter(datagrams.iter().flat_map(|it| initial.crypto_data(it, ids_end)));

        let keys = self.early_keys(&hello, "quic ");
        let length = (0x4000 | (1 + frames.len() as u16 + 16)).to_be_bytes();
        let header = [&[0xd0], &first[1..ids_end], &length, &[50]].concat();
        let mut packet = keys.seal(50, &header, frames);
        let mask = keys.mask(&packet[header.len() + 3..]);
        packet[0] ^= mask[0] & 15;
        packet[header.len() - 1] ^= mask[1];
        packet
    }
}

impl Keys {
    fn derive(&self, label: &str, len: u8) -> Vec<u8> {
        expand(&self.0, &format!("{}{label}", self.1), &[], len).unwrap()
    }

    fn nonce(&self, number: u8) -> Vec<u8> {
        let mut nonce = self.derive("iv", 12);
        nonce[11] ^= number;
        nonce
    }

    fn seal(&self, number: u8, header: &[u8], plain: &[u8]) -> Vec<u8> {
        let (key, nonce, mut tag) = (self.derive("key", 16), self.nonce(number), [0; 16]);
        let body =
            symm::encrypt_aead(Cipher::aes_128_gcm(), &key, Some(&nonce), header, plain, &mut tag);
        [header, &body.unwrap(), &tag].concat()
    }

    fn open(&self, number: u8, header: &[u8], body: &[u8]) -> Vec<u8> {
        let (key, nonce, (body, tag)) =
            (self.derive("key", 16), self.nonce(number), body.split_at(body.len() - 16));
        symm::decrypt_aead(Cipher::aes_128_gcm(), &key, Some(&nonce), header, body, tag).unwrap()
    }

    fn mask(&self, sample: &[u8]) -> Vec<u8> {
        symm::encrypt(Cipher::aes_128_ecb(), &self.derive("hp", 16), None, &sample[..16]).unwrap()
    }

    /// The one CRYPTO frame of an Initial packet with no token and a one-byte number.
    fn crypto_data(&self, datagram: &[u8], ids_end: usize) -> Vec<u8> {
        let varint = |bytes: &mut &[u8]| {
            let number = bytes.split_off(..1 << (bytes[0] >> 6)).unwrap();
            number[1..].iter().fold(usize::from(number[0] & 63), |n, &b| n << 8 | usize::from(b))
        };
        let (number_at, len) = (ids_end + 3, varint(&mut &datagram[ids_end + 1..]));
        let (mut header, mask) =
            (datagram[..=number_at].to_vec(), self.mask(&datagram[number_at + 4..]));
        header[0] ^= mask[0] & 15;
        header[number_at] ^= mask[1];
        let frames =
            self.open(header[number_at], &header, &datagram[number_at + 1..number_at + len]);
        let mut frame = &frames[frames.iter().position(|&kind| kind == 6).unwrap() + 1..];
        let (_offset, len) = (varint(&mut frame), varint(&mut frame));
        frame[..len].into()
    }
}

async fn fleet(pki: &Pki) -> World {
    World::with(|builder| builder.client_ca_file(pki.path("root.pem")).quic(true)).await
}

#[tokio::test]
async fn a_request_cannot_be_swapped_cut_or_extended() {
    let pki = Pki::new();
    let mut world = fleet(&pki).await;
    let (thief, device) = (Thief::rob(&world), pki.issue(Role::Client, "pump"));
    fn with_length(plain: &[u8], len: u8) -> Vec<u8> {
        let mut proof = keyfade_flight::proof::Proof::from_bytes(
            &plain[..PROOF_LEN],
            keyfade_flight::proof::Form::Early,
        )
        .unwrap();
        proof.data_len = len.into();
        proof.to_bytes(PROOF_LEN)
    }
    type Edit = fn(&[u8]) -> Vec<Vec<u8>>;
    let edits: [(Edit, _); 7] = [
        (|plain| vec![plain[..5].into(), plain[5..].into()], None),
        (|plain| vec![[&plain[..PROOF_LEN], b"pay 9"].concat()], Some(Refusal::BadSignature)),
        (|plain| vec![with_length(plain, 3), b"pay".into()], Some(Refusal::BadSignature)),
        (|plain| vec![with_length(plain, 6), b"pay 10".into()], Some(Refusal::BadSignature)),
        (|plain| vec![[plain, b"0"].concat()], Some(Refusal::UnsignedData)),
        (|plain| vec![plain.into(), b"0".into()], Some(Refusal::UnsignedData)),
        (|_| vec![b"pay 1, with no proof".into()], Some(Refusal::Malformed)),
    ];
    for (edit, refusal) in edits {
        let mut held = world.hold(&pki.present(world.provisioned(), &device), b"pay 1").await;
        thief.rewrite(&mut held.flight, edit);
        // The client's EndOfEarlyData follows its one record, so more records break its handshake.
        let is_one_record = eavesdropper::records(&held.flight).count() == 3;
        if is_one_record {
            let result = world.release(held, world.server()).await;
            assert_eq!(result.unwrap_err().refusal(), refusal);
        } else {
            let counted = |world: &World| world.server().metrics_snapshot().clients_refused;
            let before = counted(&world);
            world.deliver_only(&held.flight).await;
            let mut changed = counted(&world).into_iter().filter(|count| !before.contains(count));
            assert_eq!(changed.next().map(|(refusal, _)| refusal), refusal);
            held.client.abort();
        }
        assert_eq!(world.take_inbox(), if refusal.is_none() { &b"pay 1"[..] } else { b"" });
    }
}

#[tokio::test]
async fn early_data_that_comes_after_the_request_was_passed_on_breaks_the_connection() {
    let pki = Pki::new();
    let mut world = fleet(&pki).await;
    let client = pki.present(world.provisioned(), &pki.issue(Role::Client, "pump"));
    let mut flight = world.hold(&client, b"pay 1").await.flight;
    let honest_len = flight.len();
    Thief::rob(&world).rewrite(&mut flight, |plain| vec![plain.into(), b"0".into()]);

    let (mut near, far) = pipe();
    near.write_all(&flight[..honest_len]).await.unwrap();
    let mut stream = world.server().accept(far).await.unwrap().unwrap();
    near.write_all(&flight[honest_len..]).await.unwrap();
    let mut received = Vec::new();
    for _ in 0..2 {
        assert!(
            stream.read_to_end(&mut received).await.unwrap_err().to_string().contains("signed")
        );
    }
    assert_eq!(received, b"pay 1");
}

#[tokio::test]
async fn a_proof_moved_to_another_flight_or_server_fails() {
    let pki = Pki::new();
    let (mut one, mut two) = (fleet(&pki).await, fleet(&pki).await);
    let (device, accomplice) = (pki.issue(Role::Client, "pump"), pki.issue(Role::Client, "other"));
    let mut original = one.hold(&pki.present(one.provisioned(), &device), b"pay").await;
    let proved = Thief::rob(&one).rewrite(&mut original.flight, |_| vec![]);
    for world in [&mut one, &mut two] {
        let mut held = world.hold(&pki.present(world.provisioned(), &accomplice), b"pay").await;
        Thief::rob(world).rewrite(&mut held.flight, |_| vec![proved.clone()]);
        let result = world.release(held, world.server()).await;
        assert_eq!(result.unwrap_err().refusal(), Some(Refusal::BadSignature));
        assert_eq!(world.take_inbox(), b"");
    }
}

/// Sends 4,000 bytes over QUIC, and later "end". The thief adds a 0-RTT packet with `frames`, either amid
/// the flight or once the request has been passed on. Returns what the server got after the request, if
/// it got that.
async fn with_forged_packet(
    world: &World,
    finish: impl Fn(ClientBuilder) -> Client,
    (frames, is_amid): (Vec<u8>, bool),
) -> Option<Vec<u8>> {
    let (thief, network, shared) =
        (Thief::rob(world), quic::network(world).await, world.shared.clone());
    let (mut hello, mut forged, mut is_sent) = (Vec::new(), None, false);
    network.rule(move |way, datagram| {
        let kinds = kinds(&datagram);
        if way == Way::ToClient {
            let is_held = !is_amid && !is_sent && shared.inbox.lock().unwrap().len() < 4000;
            return if is_held { vec![] } else { vec![datagram] };
        }
        if !is_sent && forged.is_none() {
            hello.extend((kinds[0] == INITIAL).then(|| datagram.clone()));
            forged = kinds.contains(&ZERO_RTT).then(|| thief.forge(&hello, &frames));
        }
        let packet = forged.take_if(|_| is_amid || kinds.contains(&HANDSHAKE));
        is_sent |= packet.is_some();
        match is_amid {
            true => [datagram].into_iter().chain(packet).collect(),
            false => packet.into_iter().chain([datagram]).collect(),
        }
    });
    // A client gives up on a server that acknowledges a packet that it never sent.
    if let Ok(mut stream) = finish(network.provisioned(world)).connect_quic(&[7; 4000]).await {
        let _ = stream.read_exact(&mut [0; 4000]).await;
        let _ = (stream.write_all(b"end").await, stream.shutdown().await);
        let _ = stream.read_to_end(&mut Vec::new()).await;
    }
    let inbox = world.take_inbox();
    (!inbox.is_empty()).then(|| inbox[4000..].into())
}

#[tokio::test]
async fn forged_quic_packets_neither_extend_nor_end_a_request() {
    let frame = |kind: u8, offset: usize, data: &[u8]| {
        let offset = (0x4000 | offset as u16).to_be_bytes();
        [&[kind, 2][..], &offset, &[data.len() as u8], data].concat()
    };
    let pki = Pki::new();
    let (open, fleet) = (World::with(|builder| builder.quic(true)).await, fleet(&pki).await);
    let device = pki.issue(Role::Client, "pump");
    let (anonymous, certified) =
        (|it: ClientBuilder| it.build().unwrap(), |it| pki.present(it, &device));
    let end = PROOF_LEN + 4000;
    for is_amid in [true, false] {
        // The control: an anonymous client's request can be extended.
        let extended =
            with_forged_packet(&open, anonymous, (frame(0x0e, 4000, b"bad"), is_amid)).await;
        assert_eq!(extended.unwrap(), b"bad");

        for frames in [frame(0x0e, end, b"bad"), frame(0x0e, end + 1, b"x")] {
            let tail = with_forged_packet(&fleet, certified, (frames, is_amid)).await;
            assert_eq!(tail, (!is_amid).then(|| b"end".into()));
        }
        let ended = with_forged_packet(&fleet, certified, (frame(0x0f, end, b""), is_amid)).await;
        assert_eq!(ended.unwrap(), b"end");
    }
    let refused = fleet.server().metrics_snapshot().clients_refused;
    assert!(refused.contains(&(Refusal::UnsignedData, 2)), "{refused:?}");
}

#[tokio::test]
async fn an_accepted_flight_is_answered_with_a_fresh_hybrid_key_share() {
    const X25519_ML_KEM_768_SHARE: [u8; 8] = [0, 51, 0x04, 0x64, 0x11, 0xec, 0x04, 0x60];
    let mut world = World::new().await;
    let (flight, mut answer) = (world.hold(&world.client(), b"pay").await.flight, Vec::new());
    let transport = tokio::io::join(&flight[..], &mut answer);
    let outcome = world.server().accept(transport).await.unwrap().unwrap().early_data();
    let server_hello = eavesdropper::records(&answer).next().unwrap().1;
    assert!(server_hello.windows(8).any(|it| it == X25519_ML_KEM_768_SHARE));
    assert_eq!(outcome, EarlyData::Accepted);
}
