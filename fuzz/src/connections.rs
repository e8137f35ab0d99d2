//! The Bloom filter KEMs, and what servers and clients store or tell each other.

use std::fs;
use std::os::unix::fs::MetadataExt;

use data_encoding::HEXLOWER;
use ed25519_dalek::{Signer, SigningKey};
use keyfade_core::encoding::HEADER_LEN;
use keyfade_core::time::{BootTime, Reading, WallTime};
use keyfade_core::{hash, text};
use keyfade_flight::admission::{Flight, Offer, Request, Verdict};
use keyfade_flight::catalog::{Catalog, Lineage};
use keyfade_flight::known_path::{KnownPath, Transports};
use keyfade_flight::known_server::KnownServer;
use keyfade_flight::options::{KeyCheck, Options};
use keyfade_flight::proof::{Form, Proof};
use keyfade_flight::refresh::Refresh;
use keyfade_flight::server_key::KeyFields;
use keyfade_flight::server_state::ServerState;
use keyfade_flight::{Reason, Refusal, ServerKey, answer, receipt};
use keyfade_puncture::bfe::{Ciphertext, PublicKey, Scheme, SecretKey};
use keyfade_puncture::tb_bfe;
use keyfade_server::local::{ReplayRecord, SlotFiles, SlotTable};
use keyfade_server::slots::SlotArray;
use keyfade_server::store_key::{self, StoreKey};

use crate::Cases;
use crate::support::*;

const SERVER_LABEL: &str = "keyfade-server-";
const TRUST: [u8; 32] = [0; 32];
const READING: Reading = Reading { boot: BootTime::from_millis(1000), wall: NOW };

pub fn cases() -> Cases {
    let mut cases = Cases::default();
    kem_keys(&mut cases);
    Scheme::ALL.iter().for_each(|&scheme| ciphertexts(&mut cases, scheme));
    signed_ciphertexts(&mut cases);
    announcements(&mut cases);
    identities(&mut cases);
    replay_records(&mut cases);
    slot_files(&mut cases);
    let urls = ["redis://127.0.0.1:6379", "rediss://ann:p%40ss@localhost:1/2,rediss://[::1]:7"];
    cases.add("store-address", urls.map(Vec::from), |bytes| {
        str::from_utf8(bytes).ok()?.parse::<keyfade_net::Store>().ok().map(drop)
    });
    cases
}

fn sample(scheme: Scheme, part: &str) -> Vec<u8> {
    frozen("keyfade-puncture", &format!("{scheme}-1.{part}"))
}

fn kem_keys(cases: &mut Cases) {
    let samples = |part| Vec::from_iter(Scheme::ALL.iter().map(|&scheme| sample(scheme, part)));
    cases.add("kem-public-key", samples("public-key"), |bytes| {
        let key = PublicKey::from_bytes(bytes).ok()?;
        assert!(key.to_bytes() == bytes);
        let (ciphertext, _) = key.encapsulate(key.epochs().start, entropy()).ok()?;
        assert_eq!(ciphertext.len(), key.ciphertext_len());
        Ciphertext::verify(&key, &ciphertext).unwrap();
        Some(())
    });
    cases.add("kem-secret-key", samples("secret-key"), |bytes| {
        let mut key = SecretKey::from_bytes(bytes).ok()?;
        assert!(key.to_bytes().as_ref() == bytes);
        key.take_epoch(key.next_epoch(), entropy()).ok()?;
        SecretKey::from_bytes(key.to_bytes().as_ref()).unwrap();
        Some(())
    });
}

/// Tries each ciphertext with the right slot, as if none were ever erased.
fn opener(scheme: Scheme) -> impl Fn(&[u8]) -> Option<[u8; 32]> {
    let mut key = SecretKey::from_bytes(&sample(scheme, "secret-key")).unwrap();
    let public = key.public_key().clone();
    let epoch = Ciphertext::verify(&public, &sample(scheme, "ciphertext")).unwrap().epoch();
    let mut slots = vec![0; public.filter().slots() as usize * scheme.slot_len()];
    key.take_epoch(epoch, entropy()).unwrap().write_slots(&mut slots, entropy()).unwrap();
    move |bytes| {
        let ciphertext = Ciphertext::verify(&public, bytes).ok()?;
        let number = ciphertext.slots()[0];
        let slot = slots.chunks(scheme.slot_len()).nth(number as usize - 1).unwrap();
        Some(*ciphertext.open(number, slot).ok()?.as_bytes())
    }
}

fn ciphertexts(cases: &mut Cases, scheme: Scheme) {
    let (open, genuine) = (opener(scheme), sample(scheme, "ciphertext"));
    cases.add(format!("{scheme}-ciphertext"), [genuine.clone()], move |bytes| {
        open(bytes).map(|_| assert!(bytes == genuine, "a changed ciphertext opened"))
    });
}

/// Anyone can sign a tb-bfe ciphertext, so its points must be safe to read.
fn signed_ciphertexts(cases: &mut Cases) {
    const TAG_AT: usize = HEADER_LEN + 8 + 8;
    let (open, genuine) = (opener(Scheme::TbBfe), sample(Scheme::TbBfe, "ciphertext"));
    let public = tb_bfe::PublicKey::from_bytes(&sample(Scheme::TbBfe, "public-key")).unwrap();
    let (signer, secret) = (SigningKey::from_bytes(&[2; 32]), sample(Scheme::TbBfe, "secret"));
    cases.add("signed-ciphertext", [genuine[..genuine.len() - 64].to_vec()], move |bytes| {
        let mut bytes = bytes.to_vec();
        bytes.get_mut(TAG_AT..TAG_AT + 32)?.copy_from_slice(signer.verifying_key().as_bytes());
        let message = hash::wide("tb-bfe/signature", &[public.digest(), &bytes]);
        bytes.extend(signer.sign(&message).to_bytes());
        open(&bytes).map(|opened| assert_ne!(opened[..], secret))
    });
}

fn announcements(cases: &mut Cases) {
    let sample = |name| frozen("keyfade-flight", name);
    let server_key = |file: &[u8]| {
        let key = ServerKey::from_text(file).ok()?;
        assert_eq!(key.to_string().parse().as_ref(), Ok(&key));
        let _ = (key.expires(), key.quic_parameters());
        consult(KnownServer::provisioned(key, TRUST, READING))
    };
    cases.add("server-key-text", [sample("server-1.pub")], server_key);
    let seeds = ["server-1.pub", "server-ml-kem-1.pub"]
        .map(|name| text::decode(SERVER_LABEL, &sample(name)).unwrap());
    cases.add("server-key", seeds, move |bytes| {
        server_key(text::encode(SERVER_LABEL, bytes).as_bytes())
    });
    cases.add("refresh", [sample("refresh-1")], |bytes| {
        consult(KnownServer::refreshed(Refresh::from_bytes(bytes).ok()?, TRUST, NOW, READING))
    });
    cases.add("client-cache", [sample("client-cache-1"), sample("client-cache-2")], |bytes| {
        consult(KnownServer::from_bytes(bytes, TRUST).ok()?)
    });
    let (server, mut path) = (([10, 0, 0, 1], 443).into(), KnownPath::default());
    path.add_token(server, b"token");
    cases.add("path-cache", [path.to_bytes()], move |bytes| {
        let path = KnownPath::from_bytes(bytes).ok()?;
        let _ = (path.flight_delay(), path.routes(Transports::QuicOrTcp, vec![server], NOW));
        assert_eq!(KnownPath::from_bytes(&path.to_bytes()), Ok(path));
        Some(())
    });
    let verdicts = [
        Verdict::Accept,
        Verdict::Clear(Reason::Negotiation),
        Verdict::ClearDated(Reason::EpochFull, keyfade_core::time::HOUR),
    ];
    cases.add("answer", verdicts.map(answer::encode), |bytes| answer::decode(bytes).ok().map(drop));

    let state = ServerState::from_bytes(&sample("server-state-2")).unwrap();
    cases.add("server-state", [sample("server-state-1"), sample("server-state-2")], |bytes| {
        plan(ServerState::from_bytes(bytes).ok()?.catalog())
    });
    cases.add("catalog", [state.catalog().to_bytes(in_clear)], |bytes| {
        plan(Catalog::from_bytes(bytes, from_clear).ok()?)
    });
}

fn identities(cases: &mut Cases) {
    let proof = Proof { chain: vec![b"leaf", b"issuer"], data_len: 9, signature: b"signature" };
    cases.add("client-proof", [proof.to_bytes(1024)], |bytes| {
        let proof = Proof::from_bytes(bytes, Form::Early).ok()?;
        assert!(proof.to_bytes(bytes.len()) == bytes);
        Some(())
    });
    let receipts = [Ok(()), Err(Refusal::Revoked)].map(|decision| receipt::encode(decision).into());
    cases.add("receipt", receipts, |bytes| receipt::decode(bytes).ok().map(drop));
    let key_check = Some(KeyCheck::new(&[1; 32], b"flight"));
    let options =
        Options { has_proof: true, trusts_authorities: true, reads_late_receipt: true, key_check };
    cases.add("hello-options", [options.to_bytes()], |bytes| {
        let options = Options::from_bytes(bytes).ok()?;
        assert_eq!(Options::from_bytes(&options.to_bytes()), Ok(options));
        Some(())
    });
    let catalog =
        ServerState::from_bytes(&frozen("keyfade-flight", "server-state-2")).unwrap().catalog();
    cases.add("ml-kem-flight", [frozen("keyfade-flight", "ml-kem-flight-1")], move |bytes| {
        Flight::check(&Offer::of(bytes.into()), &catalog, &Default::default()).ok().map(drop)
    });
}

fn consult(known: KnownServer) -> Option<()> {
    for wall in [WallTime::ZERO, NOW] {
        let now = Reading { wall, ..READING };
        let _ =
            (known.epoch(&TRUST, now), known.needs_refresh(&TRUST, now), known.is_check_due(now));
    }
    assert_eq!(KnownServer::from_bytes(&known.to_bytes(), TRUST).map(drop), Ok(()));
    Some(())
}

fn in_clear(_: &[u8], secret: &[u8]) -> Vec<u8> {
    secret.into()
}

fn from_clear(_: &[u8], sealed: &[u8]) -> Option<zeroize::Zeroizing<Vec<u8>>> {
    Some(sealed.to_vec().into())
}

fn plan(catalog: Catalog) -> Option<()> {
    let schedule = catalog.schedule;
    let _ = (catalog.ends(), catalog.step_of(schedule.first_open(NOW)));
    let _ = (schedule.close_of(schedule.pick(NOW)), schedule.first_ahead(NOW));
    assert_eq!(Catalog::from_bytes(&catalog.to_bytes(in_clear), from_clear).map(drop), Ok(()));
    Some(())
}

/// Writes a file with its own inode at `inode_at`, without which it is distrusted unread.
fn write_as_original(name: &str, bytes: &[u8], inode_at: usize) -> Option<()> {
    let inode = fs::metadata(scratch_file(name, &[])).unwrap().ino();
    let mut bytes = bytes.to_vec();
    bytes.get_mut(inode_at..inode_at + 8)?.copy_from_slice(&inode.to_be_bytes());
    scratch_file(name, &bytes);
    Some(())
}

fn replay_records(cases: &mut Cases) {
    const STAMP_AT: usize = 56;
    let catalog = sample_catalog();
    let open = move || {
        let record =
            ReplayRecord::open(&scratch("taken"), Some([1; 16]), READING.boot, false).unwrap();
        let is_trusted = fs::metadata(scratch("taken")).unwrap().len() > 0;
        let mut table = SlotTable::new(record, READING, Some(NOW), false);
        let key = catalog.key.id();
        table.mark_spent(&catalog, 1);
        table
            .claim(Request { key, epoch: 0, tag: &[3; 32], slots: &[1], declining: None }, READING);
        table.pause(key, READING);
        table.sweep(READING);
        is_trusted.then_some(())
    };
    open();
    let mut seed =
        [fs::read(scratch("taken")).unwrap(), vec![0; 8], vec![3; 32], vec![0; 24]].concat();
    seed[STAMP_AT] = 1;
    cases.add("replay-record", [seed], move |bytes| {
        write_as_original("taken", bytes, HEADER_LEN + 16)?;
        open()
    });
}

fn slot_files(cases: &mut Cases) {
    const INODE_AT: usize = HEADER_LEN + 8 + 16;
    let (catalog, state) = (sample_catalog(), scratch("state"));
    let key = StoreKey::open_or_create(&state, entropy()).unwrap();
    cases.add("store-key", [key_in(&state.join(store_key::DIRECTORY))], |bytes| {
        directory_with(&format!("other-state/{}", store_key::DIRECTORY), bytes);
        StoreKey::open(&scratch("other-state")).ok().map(drop)
    });

    let slots = SlotArray::new(catalog.key.filter().slots(), catalog.key.scheme().slot_len());
    let (files, _) = SlotFiles::open(&state, key, &catalog, 1).unwrap();
    assert!(files.add(&catalog, 0, slots.unwrap(), &[0; 16], |_| true).unwrap());
    let name = format!("state/slots/{}-0", HEXLOWER.encode(&catalog.key.id()[..8]));
    let mut seed = fs::read(scratch(&name)).unwrap();
    // A write in the far future is never older than the file's status.
    seed[INODE_AT + 8] = 1;
    cases.add("slot-file", [seed], move |bytes| {
        write_as_original(&name, bytes, INODE_AT)?;
        let key = StoreKey::open(&state).unwrap();
        SlotFiles::open(&state, key, &catalog, 1).unwrap().1.pop().map(drop)
    });
}

fn sample_catalog() -> Catalog {
    let key = ServerKey::from_text(&frozen("keyfade-flight", "server-1.pub")).unwrap();
    let (tree, filter) =
        (key.kem().tree().unwrap(), keyfade_puncture::Filter::new(2, 0.1, 2).unwrap());
    let small = SecretKey::generate(Scheme::TbBfe, tree, filter, entropy()).public_key().clone();
    Catalog {
        key: small,
        schedule: key.schedule(),
        lineage: Lineage::default(),
        ml_kem: Default::default(),
        rated_flights: 2,
    }
}
