//! A server with no certificate that claims to accept the PSK. It is written out by hand, since
//! no TLS library lets a caller choose the early secret.

use keyfade_flight::admission::Verdict;
use keyfade_flight::capacity::Capacity;
use keyfade_flight::catalog::Catalog;
use keyfade_flight::endpoint::Endpoint;
use keyfade_flight::schedule::Schedule;
use keyfade_flight::server_key::KeyFields;
use keyfade_flight::{Reason, ServerKey, answer};
use keyfade_lab::eavesdropper::{expand, extract};
use keyfade_puncture::Entropy;
use keyfade_puncture::bfe::SecretKey;
use openssl::derive::Deriver;
use openssl::pkey::{Id, PKey};
use openssl::sha::sha256;
use openssl::symm::{Cipher, encrypt_aead};

use super::*;

/// The key_share extension's start, with one X25519MLKEM768 share.
const KEY_SHARE: [u8; 10] = [0, 51, 0x04, 0xc6, 0x04, 0xc4, 0x11, 0xec, 0x04, 0xc0];

fn sized(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u16).to_be_bytes(), body].concat()
}

fn extension(kind: u16, body: &[u8]) -> Vec<u8> {
    [&kind.to_be_bytes()[..], &sized(body)].concat()
}

fn message(kind: u8, body: &[u8]) -> Vec<u8> {
    [&[kind, 0][..], &sized(body)].concat()
}

/// The server's whole first flight, built on `early_secret`.
fn answer(hello: &[u8], early_secret: &[u8], encrypted_extension: &[u8]) -> Vec<u8> {
    let share = &hello[memchr::memmem::find(hello, &KEY_SHARE).unwrap() + KEY_SHARE.len()..];
    let (ciphertext, lattice_secret) =
        libcrux_ml_kem::mlkem768::encapsulate(&share[..1184].try_into().unwrap(), [7; 32]);
    let ours = PKey::generate_x25519().unwrap();
    let theirs = PKey::public_key_from_raw_bytes(&share[1184..1216], Id::X25519).unwrap();
    let mut deriver = Deriver::new(&ours).unwrap();
    deriver.set_peer(&theirs).unwrap();
    let shared = [&lattice_secret[..], &deriver.derive_to_vec().unwrap()].concat();
    let share = [ciphertext.as_slice(), &ours.raw_public_key().unwrap()[..]].concat();

    let extensions =
        [extension(43, &[3, 4]), extension(51, &extension(0x11ec, &share)), extension(41, &[0, 0])];
    let session_id = &hello[38..39 + usize::from(hello[38])];
    let body = [&[3, 3][..], &[9; 32], session_id, &[0x13, 1, 0], &sized(&extensions.concat())];
    let server_hello = message(2, &body.concat());

    let salt = expand(early_secret, "derived", &sha256(b""), 32).unwrap();
    let mut transcript = [hello, &server_hello].concat();
    let traffic =
        expand(&extract(&salt, &shared).unwrap(), "s hs traffic", &sha256(&transcript), 32)
            .unwrap();
    let from_traffic = |label, len| expand(&traffic, label, &[], len).unwrap();
    let encrypted_extensions = message(8, &sized(encrypted_extension));
    transcript.extend(&encrypted_extensions);
    let finished =
        message(20, &extract(&from_traffic("finished", 32), &sha256(&transcript)).unwrap());

    let plain = [&encrypted_extensions[..], &finished, &[22]].concat();
    let header = [&[23, 3, 3][..], &(plain.len() as u16 + 16).to_be_bytes()].concat();
    let (key, nonce, mut tag) = (from_traffic("key", 16), from_traffic("iv", 12), [0; 16]);
    let sealed =
        encrypt_aead(Cipher::aes_128_gcm(), &key, Some(&nonce), &header, &plain, &mut tag).unwrap();
    [&[22, 3, 3][..], &sized(&server_hello), &header, &sealed, &tag].concat()
}

/// What `connect` says to an impostor whose early secret comes from the flight's true PSK.
fn meet(early_secret: fn(&[u8]) -> Vec<u8>, encrypted_extension: &[u8]) -> Ran {
    let entropy = || Entropy::from_os().unwrap();
    let sizing = Capacity { rate: 0.1, ..Capacity::DEFAULT }.sizing().unwrap();
    let mut secret_key = SecretKey::generate(sizing.scheme, sizing.tree, sizing.filter, entropy());
    // Far in the future, so that the client picks the first epoch.
    let schedule = Schedule {
        start: keyfade_core::time::WallTime::from_millis(1 << 47),
        timing: sizing.timing,
    };
    let endpoint = Endpoint { pins: vec![[0; 32]], ..Endpoint::default() };
    let (key, lineage, ml_kem) =
        (secret_key.public_key().clone(), Default::default(), Default::default());
    let key =
        ServerKey::new(&Catalog { key, schedule, lineage, ml_kem, rated_flights: 0 }, endpoint);
    let mut epoch = secret_key.take_epoch(0, entropy()).unwrap().open(entropy()).unwrap();

    let (scratch, listener) = (Scratch::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    std::fs::write(scratch.path("server.pub"), key.to_string()).unwrap();
    let line =
        format!("keyfade connect {} --server-key server.pub", listener.local_addr().unwrap());
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let (mut socket, _) = listener.accept().unwrap();
            drop(listener);
            let mut header = [0; 5];
            socket.read_exact(&mut header).unwrap();
            let mut hello = vec![0; u16::from_be_bytes([header[3], header[4]]).into()];
            socket.read_exact(&mut hello).unwrap();
            let identity = &hello[memchr::memmem::find(&hello, b"kf\x12\x01\x01").unwrap()..];
            let psk = epoch.decapsulate(&identity[..key.kem().ciphertext_len()]).unwrap();

            socket
                .write_all(&answer(&hello, &early_secret(psk.as_bytes()), encrypted_extension))
                .unwrap();
            socket.shutdown(std::net::Shutdown::Write).unwrap();
            let _ = socket.read_to_end(&mut Vec::new());
        });
        scratch.run(&line, b"secret")
    })
}

#[test]
fn a_handshake_without_an_answer_clears_nothing() {
    meet(|psk| extract(&[0; 32], psk).unwrap(), &[]).ends(6, "no keyfade answer");
}

#[test]
fn only_the_true_psk_finishes_a_handshake() {
    let cleared = answer::encode(Verdict::Clear(Reason::EpochFull));
    for (claim, believed) in [
        (extension(42, &[]), "keyfade: early data accepted"),
        (extension(answer::EXTENSION, &cleared), "keyfade: early data rejected: the epoch is full"),
    ] {
        // The control: with the PSK, this same code is believed.
        let genuine = meet(|psk| extract(&[0; 32], psk).unwrap(), &claim);
        assert!(genuine.stderr.contains(believed), "{genuine:?}");

        for guess in [|_: &[u8]| vec![0; 32], |_: &[u8]| extract(&[0; 32], &[0; 32]).unwrap()] {
            let refused = meet(guess, &claim).ends(6, "the TLS handshake failed");
            assert!(!refused.stderr.contains(believed));
        }
    }
}
